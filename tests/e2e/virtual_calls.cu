// Objects that one kernel constructs and another calls, through either of two bases.
#include "check.cuh"

#include <new>

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ virtual ~Shape()
    {
    }
};

struct Scalable {
    __device__ virtual void scale(int factor) = 0;
};

__device__ u32 squares_destroyed;

struct Square : Shape, Scalable {
    int side;

    __device__ explicit Square(int size) : side(size)
    {
    }
    __device__ int area() const override
    {
        return side * side;
    }
    __device__ void scale(int factor) override
    {
        side *= factor;
    }
    __device__ ~Square() override
    {
        atomicAdd(&squares_destroyed, 1);
    }
};

struct Ring : Square {
    using Square::Square;

    __device__ int area() const override
    {
        return Square::area() - 1;
    }
    __device__ void scale(int factor) override
    {
        side += factor;
    }
};

struct Holder {
    alignas(Ring) char storage[sizeof(Ring)];
    Shape *shape;
    Scalable *scalable;
};

__global__ void construct(Holder *holders)
{
    Holder &holder = holders[threadIdx.x];
    Square *square =
        threadIdx.x % 3 ? new (holder.storage) Square(threadIdx.x) : new (holder.storage) Ring(threadIdx.x);
    holder.shape = square;
    holder.scalable = square;
}

__global__ void use(const Holder *holders, int *areas)
{
    const Holder &holder = holders[threadIdx.x];
    holder.scalable->scale(2);
    areas[threadIdx.x] = holder.shape->area();
    holder.shape->~Shape();
}

int main()
{
    Array<Holder> holders(80);
    Array<int> areas(80);
    u32 destroyed = 0;
    construct<<<1, 80>>>(holders);
    use<<<1, 80>>>(holders, areas);
    EXPECT_EACH(areas.read(), i % 3 ? 4 * i * i : (i + 2) * (i + 2) - 1);
    CUDA(cudaMemcpyFromSymbol(&destroyed, squares_destroyed, sizeof destroyed));
    EXPECT(destroyed == 80);
    return finish();
}

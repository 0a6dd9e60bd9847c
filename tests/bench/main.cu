// usage: bench [--list] [--quick] [ROW...]
// Prints a line for each row: kind, name, unit, and the figure or "wrong". tests/bench/run compares drivers.
#include "bench.cuh"

#include <algorithm>
#include <chrono>

static bool quick;

static std::vector<Row> &rows()
{
    static std::vector<Row> all;
    return all;
}

int add_row(Row row)
{
    rows().push_back(row);
    return rows().size();
}

u32 sized(u32 full, u32 small)
{
    return quick ? small : full;
}

double now()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static double time_batch(const std::function<void()> &work, u32 calls)
{
    double start = now();
    for (u32 i = 0; i < calls; i++)
        work();
    wait_for_device();
    return (now() - start) * 1e3 / calls;
}

double milliseconds(const std::function<void()> &work)
{
    time_batch(work, 1);
    if (quick)
        return time_batch(work, 2);
    // Batches of 10 ms or more hide the one wait at their end.
    u32 calls = 1;
    while (time_batch(work, calls) * calls < 10)
        calls *= 2;
    double times[5];
    for (double &time : times)
        time = time_batch(work, calls);
    std::sort(times, times + 5);
    return times[2];
}

__global__ void fill_floats(float *values, u32 count, u32 seed)
{
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        values[i] = uniform(seed + i);
}

__global__ void fill_words(u32 *values, u32 count, u32 seed, u32 mask)
{
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        values[i] = mix(seed + i) & mask;
}

void fill(const Array<float> &values, u32 seed)
{
    fill_floats<<<blocks_for(values.count, 256), 256>>>(values, values.count, seed);
}

void fill(const Array<u32> &values, u32 seed, u32 mask)
{
    fill_words<<<blocks_for(values.count, 256), 256>>>(values, values.count, seed, mask);
}

int main(int argc, char **argv)
{
    bool list = false;
    std::vector<Row> chosen;
    for (char **argument = argv + 1; *argument; argument++) {
        auto row =
            std::find_if(rows().begin(), rows().end(), [&](Row r) { return !strcmp(r.name, *argument); });
        if (!strcmp(*argument, "--quick"))
            quick = true;
        else if (!strcmp(*argument, "--list"))
            list = true;
        else if (row != rows().end())
            chosen.push_back(*row);
        else {
            fprintf(stderr, "no row is named %s\nusage: bench [--list] [--quick] [ROW...]\n", *argument);
            return 2;
        }
    }
    for (const Row &row : chosen.empty() ? rows() : chosen) {
        if (quick && row.is_large && chosen.empty())
            continue;
        int before = failures;
        char figure[32] = "";
        if (!list)
            snprintf(figure, sizeof figure, "%.6g", row.run());
        printf("%-7s %-26s %-5s %s\n", row.kind, row.name, row.unit, failures == before ? figure : "wrong");
        fflush(stdout);
    }
    return finish();
}

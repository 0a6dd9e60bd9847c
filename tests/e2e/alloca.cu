// Stack space of a size that differs by lane, which each return gives back.
#include "twin.cuh"

#include <alloca.h>

HD __noinline__ u32 shuffle_on_stack(u32 seed, u32 count)
{
    u32 *words = (u32 *)alloca(count * sizeof(u32));
    unsigned char *order = (unsigned char *)alloca(count);
    for (u32 i = 0; i < count; i++) {
        words[i] = mix(seed + i);
        order[i] = words[i] % count;
    }
    u32 result = 0;
    for (u32 i = 0; i < count; i++)
        result = 3 * result + words[order[i]];
    return result;
}

HD void on_stack(Log &log, u32 t)
{
    u32 value = t;
    for (u32 round = 0; round < 200; round++)
        value = shuffle_on_stack(value, 1 + (t + round) % 60);
    SAME(value);
}

int main()
{
    TWIN(on_stack, 2, 64);
    return finish();
}

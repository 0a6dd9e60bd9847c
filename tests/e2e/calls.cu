// Direct calls that nvcc does not inline: structures by value, results by pointer, calls within calls.
#include "twin.cuh"

struct Record {
    char tag;
    u64 wide;
    short parts[5];
    float weight;
};

HD __noinline__ Record make_record(u32 seed, signed char tag)
{
    Record record = {tag, mix64(seed), {}, uniform(seed)};
    for (u32 i = 0; i < 5; i++)
        record.parts[i] = mix(seed + i);
    return record;
}

// Changes its own copy, which the caller must not see.
HD __noinline__ s64 digest(Record record, u32 index)
{
    record.parts[index % 5] ^= 0x7070;
    return record.tag + (s64)(record.wide >> 8) + record.parts[index / 5 % 5] + (int)(record.weight * 64);
}

HD __noinline__ bool find_factor(u32 number, u32 *factor)
{
    for (u32 candidate = 2; candidate * candidate <= number; candidate++)
        if (number % candidate == 0) {
            *factor = candidate;
            return true;
        }
    return false;
}

HD __noinline__ u32 largest_factor(u32 number)
{
    u32 factor;
    while (find_factor(number, &factor))
        number /= factor;
    return number;
}

HD __noinline__ double many(char a, short b, int c, s64 d, float e, double f, bool g, uchar2 h, float4 i)
{
    return g ? a + b + c + d + h.y + f : e - i.z;
}

HD void direct(Log &log, u32 t)
{
    Record record = make_record(t, t);
    SAME(digest(record, t));
    SAME(digest(record, t + 1) - digest(make_record(~t, -5), t));
    SAME(record.parts[t % 5]);
    SAME(t % 3 ? largest_factor(t * 37 + 2) : largest_factor(t + 2) + 1);
    SAME(many(t, -t, 3 * t, -5LL * t, t, 0.5, t % 2, make_uchar2(1, t), make_float4(1, 2, uniform(t), 4)));
}

int main()
{
    TWIN(direct, 3, 96);
    return finish();
}

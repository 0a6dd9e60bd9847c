#include "tests/conformance/video.h"

#include <string.h>

#include "common/util.h"
#include "tests/conformance/random.h"

__extension__ typedef __int128 wide;

// An operand: which of its bits count, and how.
typedef struct part {
    unsigned bits, shift;
    bool is_signed, negated;
} part;

static wide extract(uint64_t word, part which)
{
    wide value = low_bits(word >> which.shift, which.bits), sign = (wide)which.is_signed << (which.bits - 1);
    return (value ^ sign) - sign;
}

static wide saturate(wide value, unsigned bits, bool is_signed)
{
    wide low = is_signed ? -((wide)1 << (bits - 1)) : 0, high = low + ((wide)1 << bits) - 1;
    return TW_MAX(low, TW_MIN(value, high));
}

// Reads a text such as "vadd.s32.u32.s32.sat >.b1, <.h0, -<, <" into the parts of d, a, b and c.
static void read_parts(const char *ptx, part *parts)
{
    const char *at = ptx;
    for (int i = 0; i < 4 && (at = strpbrk(at + 1, "<>")); i++) {
        unsigned bits = at[1] != '.' ? 32 : at[2] == 'h' ? 16 : 8;
        parts[i] = (part){bits, bits < 32 ? bits * (unsigned)(at[3] - '0') : 0, .negated = at[-1] == '-'};
    }
    const char *types = strchr(ptx, '.') + 1;
    for (int i = strstr(ptx, "vset") ? 1 : 0; i < 3; i++, types += strlen("u32."))
        parts[i].is_signed = *types == 's';
}

static wide multiply_add(const char *ptx, const part *parts, wide product, uint64_t c)
{
    bool negated = parts[1].negated != parts[2].negated;
    bool is_signed = parts[1].is_signed || parts[2].is_signed || negated || parts[3].negated;
    wide addend = extract(c, (part){32, .is_signed = is_signed});
    wide sum =
        (negated ? -product : product) + (parts[3].negated ? -addend : addend) + (strstr(ptx, ".po") != NULL);
    sum >>= strstr(ptx, ".shr7") ? 7 : strstr(ptx, ".shr15") ? 15 : 0;
    return strstr(ptx, ".sat") ? saturate(sum, 32, is_signed) : sum;
}

static wide first_operation(const char *ptx, wide a, wide b)
{
    unsigned count = strstr(ptx, ".clamp") ? (unsigned)TW_MIN(b, 32) % 64 : (unsigned)b % 32;
    const struct {
        const char *name;
        wide result;
    } operations[] = {{"vadd", a + b},        {"vsub", a - b},        {"vabsdiff", a > b ? a - b : b - a},
                      {"vmin", TW_MIN(a, b)}, {"vmax", TW_MAX(a, b)}, {"vshl", a * ((wide)1 << count)},
                      {"vshr", a >> count},   {".eq", a == b},        {".ne", a != b},
                      {".lt", a < b},         {".le", a <= b},        {".gt", a > b}};
    for (size_t i = 0; i < TW_COUNT(operations); i++)
        if (strstr(ptx, operations[i].name))
            return operations[i].result;
    return a >= b;
}

uint32_t video_result(const form *one, const uint64_t *inputs)
{
    const char *ptx = one->ptx;
    part parts[4] = {{.bits = 32}, {.bits = 32}, {.bits = 32}, {.bits = 32}};
    read_parts(ptx, parts);
    wide a = extract(inputs[0], parts[1]), b = extract(inputs[1], parts[2]);
    uint64_t third = one->inputs.count > 2 ? inputs[2] : 0;
    if (strstr(ptx, "vmad"))
        return (uint32_t)multiply_add(ptx, parts, a * b, third);
    wide result = first_operation(ptx, a, b), c = extract(third, (part){32, .is_signed = parts[0].is_signed});
    if (strstr(ptx, ".sat"))
        result = saturate(result, parts[0].bits, parts[0].is_signed);
    if (strstr(ptx, ".add"))
        result += c;
    else if (strstr(ptx, ".min") || strstr(ptx, ".max"))
        result = strstr(ptx, ".min") ? TW_MIN(result, c) : TW_MAX(result, c);
    uint64_t mask = low_bits(UINT64_MAX, parts[0].bits) << parts[0].shift;
    return (uint32_t)((third & ~mask) | ((uint64_t)result << parts[0].shift & mask));
}

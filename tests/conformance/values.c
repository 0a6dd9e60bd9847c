#include "tests/conformance/values.h"

#include <math.h>
#include <string.h>

#include "common/util.h"
#include "tests/conformance/random.h"

// clang-format off
static const kind all_kinds[] = {
    {"pred", "pred", 8, RANGE, 0, 0, 0, 1},
    {"reg8", "b8", 8, INTEGER, 0, 0, 0, 0},
    // Compilers keep 8-bit values in 16-bit registers.
    {"b8", "b16", 16, INTEGER, 0, 0, 0, 0},
    {"u8", "b16", 16, INTEGER, 0, 0, 0, 0},
    {"s8", "b16", 16, INTEGER, 0, 0, 0, 0},
    {"b16", "b16", 16, INTEGER, 0, 0, 0, 0},
    {"u16", "u16", 16, INTEGER, 0, 0, 0, 0},
    {"s16", "s16", 16, INTEGER, 0, 0, 0, 0},
    {"b32", "b32", 32, INTEGER, 0, 0, 0, 0},
    {"u32", "u32", 32, INTEGER, 0, 0, 0, 0},
    {"s32", "s32", 32, INTEGER, 0, 0, 0, 0},
    {"b64", "b64", 64, INTEGER, 0, 0, 0, 0},
    {"u64", "u64", 64, INTEGER, 0, 0, 0, 0},
    {"s64", "s64", 64, INTEGER, 0, 0, 0, 0},
    {"f16", "b16", 16, FLOAT, 5, 10, 0, 0},
    {"f16x2", "b32", 32, FLOAT, 5, 10, 0, 0},
    {"bf16", "b16", 16, FLOAT, 8, 7, 0, 0},
    {"bf16x2", "b32", 32, FLOAT, 8, 7, 0, 0},
    {"tf32", "b32", 32, FLOAT, 8, 23, 0, 0},
    {"f32", "f32", 32, FLOAT, 8, 23, 0, 0},
    {"f64", "f64", 64, FLOAT, 11, 52, 0, 0},
    {"bit", "b32", 32, RANGE, 0, 0, 0, 1},
    {"lane", "b32", 32, RANGE, 0, 0, 0, 31},
    {"byte", "b32", 32, RANGE, 0, 0, 0, 255},
    {"field", "b32", 32, RANGE, 0, 0, 0, 67},
    {"offset", "b32", 32, RANGE, 0, 0, -33, 33},
    {"few32", "b32", 32, RANGE, 0, 0, -2, 2},
    {"few64", "b64", 64, RANGE, 0, 0, -2, 2},
    {"count", "b32", 32, COUNT, 0, 0, 0, 70},
    {"wholef16", "b32", 32, WHOLE, 5, 10, -4, 4},
    {"wholebf16", "b32", 32, WHOLE, 8, 7, -4, 4},
    {"wholetf32", "b32", 32, WHOLE, 8, 23, -4, 4},
    {"wholef32", "f32", 32, WHOLE, 8, 23, -64, 64},
    {"wholef64", "f64", 64, WHOLE, 11, 52, -64, 64},
    // Where the two elements out of four of a sparse matrix stand, and the same for one tf32 out of two.
    {"sparse", "b32", 32, NIBBLES, 0, 0, 0, 1 << 4 | 1 << 8 | 1 << 9 | 1 << 12 | 1 << 13 | 1 << 14},
    {"sparsetf32", "b32", 32, NIBBLES, 0, 0, 0, 1 << 4 | 1 << 14},
};

// Limits of the integer types, of the narrower formats, and ties of each rounding.
static const long double landmarks[] = {
    0.5, 1.5, 2.5, 127, 127.5, 128, 255, 255.5, 256, 32767.5, 32768, 65504, 65520, 65535.5, 65536,
    0x1p23, 0x1p24, 0x1p31, 0x1.fffffffep30, 0x1p32, 0x1p52, 0x1p53, 0x1p63, 0x1p64,
    0x1p-14, 0x1.ffcp-15, 0x1p-24, 0x1.8p-24, 0x1p-25, 0x1p-126, 0x1.ffffffp-127, 0x1.fffffep-127, 0x1p-133, 0x1p-134,
    0x1p-149, 0x1p-150, 0x1p126, 0x1.ffp127, 0x1.ffep127, 0x1.fffffep127, 0x1.ffffffp127,
    0x1.01p0, 0x1.03p0, 0x1.002p0, 0x1.006p0, 0x1.000001p0, 0x1.000003p0, 0x1.921fb54442d18p1,
};

static const uint32_t counts[] = {
    0, 1, 7, 8, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 128, 255, 256, 257, 0x10001, 0x80000000, 0xffffffff,
};
// clang-format on

// The first CORE edges of two operands are tried in all combinations.
enum {
    CORE = 22,
    FLOAT_SPECIALS = CORE + 4
};

const kind *kind_named(const char *name, size_t length)
{
    for (size_t i = 0; i < TW_COUNT(all_kinds); i++)
        if (strlen(all_kinds[i].name) == length && !memcmp(all_kinds[i].name, name, length))
            return &all_kinds[i];
    return NULL;
}

static uint64_t infinity(const kind *format)
{
    return low_bits(UINT64_MAX, format->exponent) << format->mantissa;
}

static uint64_t with_sign(const kind *format, uint64_t magnitude, bool negative)
{
    return low_bits(magnitude, float_bits(format) - 1) | (uint64_t)negative << (float_bits(format) - 1);
}

long double float_value(const kind *format, uint64_t bits)
{
    uint64_t magnitude = with_sign(format, bits, false), fraction = low_bits(bits, format->mantissa);
    int exponent = (int)(magnitude >> format->mantissa);
    long double value = fraction ? NAN : INFINITY;
    if (magnitude < infinity(format))
        value = ldexpl((long double)(fraction | (uint64_t)(exponent > 0) << format->mantissa),
                       TW_MAX(exponent, 1) - float_bias(format) - (int)format->mantissa);
    return bits >> (float_bits(format) - 1) & 1 ? -value : value;
}

// Rounds towards zero. What is too large, or no number, becomes infinite.
static uint64_t float_from(const kind *format, long double value)
{
    if (value == 0)
        return 0;
    if (!isfinite(value) || ilogbl(value) > float_bias(format))
        return infinity(format);
    int exponent = TW_MAX(ilogbl(value), 1 - float_bias(format));
    uint64_t digits = (uint64_t)ldexpl(fabsl(value), (int)format->mantissa - exponent);
    return with_sign(format, ((uint64_t)(exponent + float_bias(format) - 1) << format->mantissa) + digits,
                     value < 0);
}

static uint64_t float_edge(const kind *format, uint32_t index)
{
    uint64_t normal = (uint64_t)1 << format->mantissa, one = float_from(format, 1), inf = infinity(format);
    const uint64_t specials[FLOAT_SPECIALS / 2] = {
        0,       1,   normal - 1,           normal,  one - normal,    one - 1, one, one + 1,
        inf - 1, inf, inf | normal / 2 | 5, inf + 1, inf + normal - 1};
    if (index < FLOAT_SPECIALS)
        return with_sign(format, specials[index / 2], index & 1);
    uint32_t rest = (index - FLOAT_SPECIALS) / 2;
    return with_sign(format, float_from(format, landmarks[rest / 3]) + rest % 3 - 1, index & 1);
}

static uint64_t integer_edge(const kind *type, uint32_t index)
{
    uint64_t top = (uint64_t)1 << (type->bits - 1), half = (uint64_t)1 << type->bits / 2;
    const uint64_t core[CORE / 2] = {
        0, 1, 2, 7, 0x80, 0xff, half / 2, half - 1, half, top - 1, 0x807f01ff7f80fe02};
    if (index < CORE)
        return index & 1 ? ~core[index / 2] : core[index / 2];
    uint32_t rest = (index - CORE) / 2;
    uint64_t value = ((uint64_t)1 << (rest / 3 / 2 * 8 + 7 + rest / 3 % 2) % type->bits) + rest % 3 - 1;
    return index & 1 ? -value : value;
}

static uint32_t edge_count(const kind *type)
{
    switch (type->family) {
    case INTEGER:
        return CORE + type->bits / 8 * 12;
    case FLOAT:
        return FLOAT_SPECIALS + TW_COUNT(landmarks) * 6;
    case COUNT:
        return TW_COUNT(counts);
    default:
        return 0;
    }
}

static uint64_t edge(const kind *type, uint32_t index)
{
    if (type->family == COUNT)
        return counts[index];
    return type->family == FLOAT ? float_edge(type, index) : integer_edge(type, index);
}

// Long runs of equal bits lead to carries and to ties in rounding, which uniform bits hardly ever do.
static uint64_t random_pattern(uint64_t *state, unsigned bits)
{
    uint64_t value = random_next(state);
    switch (random_below(state, 4)) {
    case 0:
        value = 0;
        for (int i = 0; i < 4; i++)
            value ^= low_bits(UINT64_MAX, random_below(state, bits + 1));
        break;
    case 1:
        value <<= random_below(state, bits);
        break;
    default:
        break;
    }
    return low_bits(value, bits);
}

static uint64_t random_float(uint64_t *state, const kind *format)
{
    int bias = float_bias(format), width = (int)format->mantissa + 2;
    const int ranges[][2] = {{bias - 3, bias + 3},
                             {bias - 3, bias + 9},
                             {bias - width, bias + width},
                             {bias - 26, bias + 65},
                             {0, 2},
                             {bias / 2 - width / 2, bias / 2 + 2},
                             {2 * bias - 2, 2 * bias},
                             {0, 2 * bias},
                             {bias - 152, bias - 122}};
    const int *range = ranges[random_below(state, TW_COUNT(ranges))];
    int low = TW_MAX(range[0], 0), high = TW_MIN(TW_MAX(range[1], width), 2 * bias);
    uint64_t exponent = (uint64_t)low + random_below(state, (uint64_t)(high - low) + 1);
    uint64_t magnitude = exponent << format->mantissa | random_pattern(state, format->mantissa);
    return with_sign(format, magnitude, one_in(state, 2));
}

static uint64_t random_nibbles(uint64_t *state, const kind *type)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < type->bits;) {
        uint64_t nibble = random_below(state, 16);
        if (type->high >> nibble & 1) {
            value |= nibble << shift;
            shift += 4;
        }
    }
    return value;
}

static uint64_t random_element(uint64_t *state, const kind *type)
{
    if (edge_count(type) && one_in(state, 8))
        return edge(type, random_below(state, edge_count(type)));
    if (type->family == FLOAT)
        return random_float(state, type);
    if (type->family == NIBBLES)
        return random_nibbles(state, type);
    if (type->family == INTEGER) {
        uint64_t value =
            random_pattern(state, one_in(state, 2) ? type->bits : 1 + random_below(state, type->bits));
        return one_in(state, 3) ? ~value : value;
    }
    int64_t value = type->low + (int64_t)random_below(state, (uint64_t)(type->high - type->low) + 1);
    return type->family == WHOLE ? float_from(type, (long double)value) : (uint64_t)value;
}

// Near the operand before it, or near the product of the two before it: sums cancel and comparisons are
// close.
static uint64_t related(uint64_t *state, const kind *type, const uint64_t *values, unsigned index)
{
    uint64_t value = values[index - 1];
    if (type->family == FLOAT && index == 2)
        value = float_from(type, float_value(type, values[0]) * float_value(type, values[1]));
    value += (uint64_t)random_below(state, 3) - 1;
    return type->family == FLOAT ? with_sign(type, value, one_in(state, 2)) : value;
}

static unsigned element_bits(const kind *type)
{
    return type->exponent ? float_bits(type) : type->bits;
}

// Even rows go through the edges, in an order that spreads them so that any number of rows is a fair sample.
static void row_elements(const kind *const *kinds, unsigned count, uint32_t row, uint64_t seed,
                         uint64_t *values)
{
    uint64_t state = seed << 32 | row;
    unsigned with_edges = 0;
    for (unsigned i = 0; i < count; i++)
        with_edges += edge_count(kinds[i]) > 0;
    uint32_t combinations = with_edges > 1 ? CORE * CORE : 0;
    for (unsigned i = 0; i < count && with_edges == 1; i++)
        combinations += edge_count(kinds[i]);
    bool on_edge = row % 2 == 0 && row / 2 < combinations;
    uint32_t place = with_edges > 1 ? row / 2 * 211 % (CORE * CORE) : row / 2;
    for (unsigned i = 0, crossed = 0; i < count; i++) {
        const kind *type = kinds[i];
        if (on_edge && with_edges == 1 && edge_count(type)) {
            values[i] = edge(type, place);
        } else if (on_edge && edge_count(type)) {
            uint32_t index = crossed++ < 2 ? place % CORE : random_below(&state, CORE);
            values[i] = edge(type, index % edge_count(type));
            place /= CORE;
        } else if (i && type->family <= FLOAT && type == kinds[i - 1] && one_in(&state, 5)) {
            values[i] = related(&state, type, values, i);
        } else {
            values[i] = random_element(&state, type);
        }
        values[i] = low_bits(values[i], element_bits(type));
    }
}

void row_values(const kind *const *kinds, unsigned count, uint32_t row, uint64_t *values)
{
    uint64_t upper[MAX_OPERANDS];
    row_elements(kinds, count, row, 1, values);
    row_elements(kinds, count, row ^ 38, 2, upper);
    for (unsigned i = 0; i < count; i++)
        if (element_bits(kinds[i]) < kinds[i]->bits)
            values[i] |= upper[i] << 16;
}

// Samples a texture as NVIDIA's GPUs do: positions in fixed point, and weights in 256ths that add up to one.
//
// Simple textures get straight code. The rest share one loop over levels and corners, which stays small.
#include "translate/front/texel.h"

// A weighted sum in two parts. The upper bits' products and their sum are mostly exact, so the result is
// rounded once, and a flat image gives back its own value.
typedef struct blend {
    tw_four high, low;
} blend;

static blend start_blend(tw_ir *ir)
{
    return (blend){tw_four_from(ir, F32(-0.0)), tw_four_from(ir, F32(-0.0))};
}

// The products here are exact, so it is only quicker to fuse them.
static tw_value *add_product(tw_ir *ir, tw_value *sum, tw_value *x, tw_value *y)
{
    const bool fuses = tw_fuses32(&ir->caps);
    return fuses ? FMA(x, y, sum) : FADD(sum, FMUL(x, y));
}

// A texel with no weight does not count, even if it is NaN.
static void add_to_blend(tw_ir *ir, const blend *sum, tw_value *weight, tw_value *const texel[TW_CHANNELS])
{
    enum {
        LOW_BITS = 12
    };
    tw_value *share = FMUL(tw_convert(ir, TW_S2F, TW_F32, weight, TW_NEAREST), F32(1.0 / TW_WEIGHT_ONE));
    for (unsigned c = 0; c < TW_CHANNELS; c++) {
        tw_value *bits = SELECT(EQ(weight, 0), I32(INT32_MIN), texel[c]);
        tw_value *high = BITCAST(TW_F32, AND(bits, ~tw_ones(LOW_BITS)));
        SET(sum->high.at[c], add_product(ir, GET(sum->high.at[c]), share, high));
        SET(sum->low.at[c],
            add_product(ir, GET(sum->low.at[c]), FNEG(share), FSUB(high, BITCAST(TW_F32, bits))));
    }
}

static void end_blend(tw_ir *ir, const blend *sum, tw_value *result[TW_CHANNELS])
{
    for (unsigned c = 0; c < TW_CHANNELS; c++) {
        tw_value *high = GET(sum->high.at[c]);
        // The nudge sends ties away from zero. An infinity leaves NaN in the lower part.
        tw_value *x = FADD(high, add_product(ir, GET(sum->low.at[c]), high, F32(0x1p-34)));
        result[c] = SELECT(FEQ(x, x), BITS(FLUSH(x)), SELECT(FEQ(high, high), BITS(high), I32(INT32_MAX)));
    }
}

// The bits of an f32, rounded to an f16's precision with ties away from zero.
static tw_value *round_as_half(tw_ir *ir, tw_value *bits)
{
    enum {
        LOST_BITS = 13
    };
    tw_value *x = BITCAST(TW_F32, bits), *sign = AND(bits, INT32_MIN);
    tw_value *normal =
        AND(ADD(UMIN(AND(bits, INT32_MAX), INT32_MAX & ~tw_ones(LOST_BITS)), 1 << (LOST_BITS - 1)),
            ~tw_ones(LOST_BITS));
    tw_value *steps = tw_unary(ir, TW_FROUND, FADD(FMUL(FABS(x), F32(0x1p24)), F32(0.5)), TW_DOWN);
    return OR(SELECT(FLT(FABS(x), F32(0x1p-14)), BITS(FMUL(steps, F32(0x1p-24))), normal), sign);
}

static tw_value *has_bit(tw_ir *ir, tw_value *corner, unsigned axis)
{
    return NE(AND(corner, 1U << axis), 0);
}

// Splits `weight` along z, x and y in turn. Bit N of a corner says that it is the further one on axis N.
static tw_value *corner_weight(tw_ir *ir, tw_value *weight, tw_value *const fraction[3], tw_value *corner)
{
    static const unsigned order[] = {2, 0, 1};
    for (unsigned i = 0; i < TW_COUNT(order); i++) {
        const unsigned axis = order[i];
        if (!fraction[axis])
            continue;
        // In the nearer column, a tie goes to the nearer row.
        tw_value *half = axis == 1 ? ADD(AND(corner, 1), TW_WEIGHT_ONE / 2 - 1) : I32(TW_WEIGHT_ONE / 2);
        tw_value *further = SHR(ADD(MUL(weight, fraction[axis]), half), TW_WEIGHT_BITS);
        weight = SELECT(has_bit(ir, corner, axis), further, SUB(weight, further));
    }
    return weight;
}

// The position of the nearer of two texels' centres, rounded to the weights' bits.
static tw_value *between_centres(tw_ir *ir, tw_value *position)
{
    return SAR(ADD(position, 1 - TW_WEIGHT_ONE), 1);
}

static void sample_simply(tw_ir *ir, const tw_site *site, const tw_picture *picture, const tw_four *result)
{
    tw_value *position[2] = {I32(0), I32(0)}, *fraction[3] = {0}, *addresses[4], *texels[4][TW_CHANNELS];
    tw_value *nearest[3] = {I32(0), I32(0), I32(0)}, *last[2], *pairs[2][2] = {{0}, {I32(0), I32(0)}};
    for (unsigned axis = 0; axis < site->axes; axis++) {
        tw_value *x = site->at[axis], *limit = F32(0x1p18);
        x = SELECT(FLT(F32(0), x), SELECT(FLT(x, limit), x, limit), F32(0));
        position[axis] = tw_convert(ir, TW_F2S, TW_I32, FMUL(x, F32(1 << TW_POSITION_BITS)), 0);
        last[axis] = SUB(picture->size[axis], 1);
        nearest[axis] = UMIN(SHR(position[axis], TW_POSITION_BITS), last[axis]);
    }
    tw_block *skip = tw_if(ir, NOT(HAS_FLAG(picture, TW_TEXTURE_LINEAR)));
    addresses[0] = tw_texel_address(ir, picture, nearest);
    tw_load_word_texels(ir, picture, addresses, 1, texels);
    tw_four_set(ir, result, texels[0]);
    skip = tw_else(ir, skip);
    for (unsigned axis = 0; axis < site->axes; axis++) {
        tw_value *between = SMAX(between_centres(ir, position[axis]), 0);
        fraction[axis] = AND(between, TW_WEIGHT_ONE - 1);
        for (unsigned far = 0; far < 2; far++)
            pairs[axis][far] = UMIN(ADD(SHR(between, TW_WEIGHT_BITS), far), last[axis]);
    }
    const unsigned corners = 1U << site->axes;
    for (unsigned i = 0; i < corners; i++)
        addresses[i] =
            tw_texel_address(ir, picture, (tw_value *[]){pairs[0][i % 2], pairs[1][i / 2], I32(0)});
    tw_load_word_texels(ir, picture, addresses, corners, texels);
    const blend sum = start_blend(ir);
    for (unsigned i = 0; i < corners; i++)
        add_to_blend(ir, &sum, corner_weight(ir, I32(TW_WEIGHT_ONE), fraction, I32(i)), texels[i]);
    end_blend(ir, &sum, texels[0]);
    tw_four_set(ir, result, texels[0]);
    tw_end(ir, skip);
}

// The texels of one level that a sample touches. A line that is no layer is filtered as a plane one
// texel high.
typedef struct footprint {
    tw_picture picture;
    unsigned axes;
    tw_value *corners; // how many
    tw_value *first[3], *fraction[3];
    tw_value *period[3], *reflection[3], *clamps[3];
} footprint;

static tw_value *position_on(tw_ir *ir, tw_value *axis, tw_value *x)
{
    x = tw_tame(ir, x, REAL_FIELD(axis, tw_axis, limit));
    tw_value *turns = tw_unary(ir, TW_FROUND, FMUL(x, REAL_FIELD(axis, tw_axis, turns)), TW_TO_ZERO);
    tw_value *fixed = tw_floor(ir, FMUL(FSUB(x, FADD(turns, turns)), REAL_FIELD(axis, tw_axis, scale)));
    fixed = tw_resize(ir, AND(fixed, FIELD(axis, tw_axis, mask)), TW_I64, true);
    return LOW(SAR(MUL(fixed, ZEXT(FIELD(axis, tw_axis, multiplier))), TW_MULTIPLIER_BITS));
}

// The same offset, as one that is less than a period forwards.
static tw_value *within_period(tw_ir *ir, tw_value *offset, tw_value *period)
{
    enum {
        LARGEST_OFFSET = 32
    };
    tw_value *divisor = UMAX(period, 1), *forwards = ADD(offset, MUL(divisor, LARGEST_OFFSET));
    return SELECT(EQ(period, 0), offset, SUB(forwards, MUL(UDIV(forwards, divisor), divisor)));
}

static footprint find_footprint(tw_ir *ir, const tw_sample *sample, tw_value *level)
{
    footprint print = {tw_load_picture(ir, sample->site.texture, level),
                       .axes = TW_MAX(sample->site.axes, sample->site.layer ? 1 : 2)};
    tw_value *is_linear = sample->gathered >= 0 ? BOOL(true) : HAS_FLAG(&print.picture, TW_TEXTURE_LINEAR);
    print.corners = SELECT(is_linear, I32(1U << print.axes), I32(1));
    for (unsigned a = 0; a < print.axes; a++) {
        tw_value *axis = ADD(print.picture.level, offsetof(tw_level, axes) + a * sizeof(tw_axis));
        tw_value *position = a < sample->site.axes ? position_on(ir, axis, sample->site.at[a]) : I32(0);
        tw_value *between = between_centres(ir, position);
        print.period[a] = FIELD(axis, tw_axis, period);
        print.reflection[a] = FIELD(axis, tw_axis, reflection);
        print.clamps[a] = NE(FIELD(axis, tw_axis, clamps), 0);
        print.first[a] = SELECT(is_linear, SAR(between, TW_WEIGHT_BITS), SAR(position, TW_POSITION_BITS));
        if (sample->offset[a])
            print.first[a] = ADD(print.first[a], within_period(ir, sample->offset[a], print.period[a]));
        // Where clamping makes both texels one, it gets all the weight, which tells in the later splits.
        tw_value *is_held = AND(AND(print.clamps[a], EQ(print.period[a], 0)),
                                UGE(print.first[a], SUB(print.picture.size[a], 1)));
        if (sample->face)
            is_held = AND(is_held, NOT(HAS_FLAG(&print.picture, TW_TEXTURE_SEAMLESS)));
        print.fraction[a] = SELECT(AND(is_linear, NOT(is_held)), AND(between, TW_WEIGHT_ONE - 1), I32(0));
    }
    return print;
}

static tw_value *corner_address(tw_ir *ir, const tw_sample *sample, const footprint *print, tw_value *corner)
{
    const tw_picture *picture = &print->picture;
    tw_value *at[3] = {I32(0), I32(0), I32(0)}, *is_shown = BOOL(true), *face = sample->face;
    for (unsigned a = 0; a < print->axes; a++)
        at[a] = ADD(print->first[a], AND(SHR(corner, a), 1));
    if (face) {
        tw_value *crossed[2] = {at[0], at[1]}, *is_seamless = HAS_FLAG(picture, TW_TEXTURE_SEAMLESS);
        face = SELECT(is_seamless, tw_cross_edge(ir, face, picture->size[0], crossed), face);
        for (unsigned a = 0; a < 2; a++)
            at[a] = SELECT(is_seamless, crossed[a], at[a]);
    }
    for (unsigned a = 0; a < print->axes; a++) {
        tw_value *period = print->period[a];
        tw_value *i = SELECT(SLT(at[a], 0), ADD(at[a], period), UMIN(at[a], SUB(at[a], period)));
        i = SMIN(i, SUB(print->reflection[a], i));
        is_shown = AND(is_shown, OR(print->clamps[a], ULT(i, picture->size[a])));
        at[a] = SMAX(SMIN(i, SUB(picture->size[a], 1)), 0);
    }
    if (sample->site.layer)
        at[2] = UMIN(sample->site.layer, FIELD(picture->texture, tw_texture, last_layer));
    // The instruction may have another geometry than the texture.
    if (face)
        at[2] = UMIN(ADD(MUL(at[2], TW_CUBE_FACES), face), SUB(picture->size[2], 1));
    return SELECT(is_shown, tw_texel_address(ir, picture, at),
                  ADD(picture->texture, offsetof(tw_texture, border)));
}

// Three faces meet at a cube's corner, so their texels share the weight of the fourth.
static tw_value *seamless_weight(tw_ir *ir, const footprint *print, tw_value *whole, tw_value *corner,
                                 tw_value *weight)
{
    tw_value *last = SUB(print->picture.size[0], 1), *x = print->first[0], *y = print->first[1];
    tw_value *is_short = AND(HAS_FLAG(&print->picture, TW_TEXTURE_SEAMLESS), AND(UGE(x, last), UGE(y, last)));
    tw_value *missing = OR(BIT(SGE(x, 0)), SHL(BIT(SGE(y, 0)), 1)), *other = XOR(corner, missing);
    tw_value *third = UDIV(ADD(corner_weight(ir, whole, print->fraction, missing), SUB(other, 1)), 3);
    return SELECT(is_short, SELECT(EQ(other, 0), I32(0), ADD(weight, third)), weight);
}

// Adds a level's share to the sum. `kept` gets the last texel, or the channels gathered.
static void visit_corners(tw_ir *ir, const tw_sample *sample, tw_value *level, tw_value *share,
                          const blend *sum, const tw_four *kept)
{
    static const unsigned gathered_corners[] = {2, 3, 1, 0};
    const footprint print = find_footprint(ir, sample, level);
    tw_variable *next = tw_variable_from(ir, I32(0));
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_value *corner = GET(next), *texel[TW_CHANNELS];
    tw_load_texel(ir, &print.picture, corner_address(ir, sample, &print, corner), texel);
    tw_value *weight = corner_weight(ir, share, print.fraction, corner);
    add_to_blend(ir, sum, sample->face ? seamless_weight(ir, &print, share, corner, weight) : weight, texel);
    for (unsigned c = 0; c < TW_CHANNELS; c++)
        SET(kept->at[c], sample->gathered < 0 ? texel[c]
                                              : SELECT(EQ(corner, gathered_corners[c]),
                                                       texel[sample->gathered], GET(kept->at[c])));
    SET(next, ADD(corner, 1));
    tw_jump_if(ir, ULT(GET(next), print.corners), top);
}

static void visit_levels(tw_ir *ir, const tw_sample *sample, const blend *sum, const tw_four *kept)
{
    tw_value *texture = sample->site.texture, *rounding = FIELD(texture, tw_texture, level_rounding);
    tw_value *detail = ADD(sample->detail ? sample->detail : I32(0), FIELD(texture, tw_texture, bias));
    detail = SMAX(SMIN(detail, FIELD(texture, tw_texture, coarsest)), FIELD(texture, tw_texture, finest));
    tw_value *fraction = SELECT(EQ(rounding, 0), AND(detail, TW_WEIGHT_ONE - 1), I32(0));
    tw_value *finer = SHR(ADD(detail, rounding), TW_WEIGHT_BITS);
    tw_variable *level = tw_variable_from(ir, finer);
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_value *is_first = EQ(GET(level), finer);
    visit_corners(ir, sample, GET(level), SELECT(is_first, SUB(I32(TW_WEIGHT_ONE), fraction), fraction), sum,
                  kept);
    SET(level, ADD(finer, 1));
    tw_jump_if(ir, AND(is_first, NE(fraction, 0)), top);
}

static void sample_fully(tw_ir *ir, const tw_sample *sample, const tw_picture *picture, const tw_four *result)
{
    const blend sum = start_blend(ir);
    tw_value *texel[TW_CHANNELS];
    if (sample->gathered >= 0) {
        visit_corners(ir, sample, I32(0), I32(TW_WEIGHT_ONE), &sum, result);
    } else {
        visit_levels(ir, sample, &sum, result);
        tw_block *skip = tw_if(ir, HAS_FLAG(picture, TW_TEXTURE_BLENDS));
        tw_value *is_half = EQ(FIELD(picture->texture, tw_texture, encoding), TW_ENCODING_HALF);
        end_blend(ir, &sum, texel);
        for (unsigned c = 0; c < TW_CHANNELS; c++)
            SET(result->at[c], SELECT(is_half, round_as_half(ir, texel[c]), texel[c]));
        tw_end(ir, skip);
    }
    tw_four_get(ir, result, texel);
    tw_finish_texel(ir, picture->texture, sample->gathered, texel);
    tw_four_set(ir, result, texel);
}

void tw_build_sample(tw_ir *ir, const tw_sample *sample, tw_value *result[TW_CHANNELS])
{
    const tw_site *site = &sample->site;
    const tw_picture picture = tw_load_picture(ir, site->texture, I32(0));
    const tw_four channels = tw_four_from(ir, I32(0));
    tw_block *end = tw_block_new(ir);
    if (site->axes <= 2 && !site->layer && !sample->face && !sample->offset[0] && !sample->detail &&
        sample->gathered < 0) {
        tw_block *otherwise = tw_if(ir, HAS_FLAG(&picture, TW_TEXTURE_SIMPLE));
        sample_simply(ir, site, &picture, &channels);
        end = tw_else(ir, otherwise);
    }
    sample_fully(ir, sample, &picture, &channels);
    tw_end(ir, end);
    tw_four_get(ir, &channels, result);
}

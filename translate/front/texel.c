// Finds texels and decodes them. Each channel is computed on its own, so that unused ones cost nothing.
#include "translate/front/texel.h"

static tw_access read_only(uint8_t bytes)
{
    return (tw_access){.space = TW_GLOBAL, .bytes = bytes, .order = TW_READ_ONLY};
}

tw_value *tw_descriptor_word(tw_ir *ir, tw_value *address)
{
    return tw_load(ir, read_only(4), address);
}

tw_four tw_four_from(tw_ir *ir, tw_value *x)
{
    tw_four four;
    for (unsigned c = 0; c < TW_CHANNELS; c++)
        four.at[c] = tw_variable_from(ir, x);
    return four;
}

void tw_four_set(tw_ir *ir, const tw_four *four, tw_value *const values[TW_CHANNELS])
{
    for (unsigned c = 0; c < TW_CHANNELS; c++)
        SET(four->at[c], values[c]);
}

void tw_four_get(tw_ir *ir, const tw_four *four, tw_value *values[TW_CHANNELS])
{
    for (unsigned c = 0; c < TW_CHANNELS; c++)
        values[c] = GET(four->at[c]);
}

tw_value *tw_tame(tw_ir *ir, tw_value *x, tw_value *limit)
{
    enum {
        SMALLEST_NORMAL = 0x00800000,
        INFINITE = 0x7F800000
    };
    tw_value *magnitude = AND(BITS(x), INT32_MAX);
    tw_value *is_number = ULT(SUB(magnitude, SMALLEST_NORMAL), INFINITE - SMALLEST_NORMAL + 1);
    return BITCAST(TW_F32,
                   SELECT(is_number, OR(UMIN(magnitude, BITS(limit)), AND(BITS(x), INT32_MIN)), I32(0)));
}

tw_value *tw_floor(tw_ir *ir, tw_value *x)
{
    return tw_convert(ir, TW_F2S, TW_I32, tw_unary(ir, TW_FROUND, x, TW_DOWN), 0);
}

tw_value *tw_level_address(tw_ir *ir, tw_value *texture, tw_value *level)
{
    return ADD(ADD(texture, ZEXT(MUL(level, sizeof(tw_level)))), offsetof(tw_texture, levels));
}

tw_picture tw_load_picture(tw_ir *ir, tw_value *texture, tw_value *level)
{
    tw_value *address = tw_level_address(ir, texture, level), *words[8];
    tw_load_words(ir, read_only(16), address, words);
    tw_load_words(ir, read_only(16), ADD(address, 16), words + 4);
#define WORDS(field) (words + offsetof(tw_level, field) / 4)
    return (tw_picture){.texture = texture,
                        .level = address,
                        .texels = PACK(WORDS(texels)[0], WORDS(texels)[1]),
                        .pitch = *WORDS(pitch),
                        .texel_bytes = *WORDS(texel_bytes),
                        .size = {WORDS(size)[0], WORDS(size)[1], WORDS(size)[2]},
                        .flags = *WORDS(flags)};
#undef WORDS
}

tw_value *tw_row_address(tw_ir *ir, const tw_picture *picture, tw_value *y, tw_value *z)
{
    return ADD(picture->texels, MUL(ZEXT(ADD(MUL(z, picture->size[1]), y)), ZEXT(picture->pitch)));
}

tw_value *tw_texel_address(tw_ir *ir, const tw_picture *picture, tw_value *const at[3])
{
    return ADD(tw_row_address(ir, picture, at[1], at[2]), ZEXT(MUL(at[0], picture->texel_bytes)));
}

void tw_load_word_texels(tw_ir *ir, const tw_picture *picture, tw_value *const *addresses, unsigned count,
                         tw_value *texels[][TW_CHANNELS])
{
    tw_four loaded[4];
    for (unsigned i = 0; i < count; i++)
        loaded[i] = tw_four_from(ir, I32(0));
    tw_block *skip = tw_if(ir, EQ(picture->texel_bytes, 16));
    for (unsigned i = 0; i < count; i++) {
        tw_load_words(ir, read_only(16), addresses[i], texels[i]);
        tw_four_set(ir, &loaded[i], texels[i]);
    }
    skip = tw_else(ir, skip);
    tw_value *second = SUB(picture->texel_bytes, 4);
    for (unsigned i = 0; i < count; i++) {
        SET(loaded[i].at[0], tw_load(ir, read_only(4), addresses[i]));
        SET(loaded[i].at[1],
            SELECT(EQ(second, 0), I32(0), tw_load(ir, read_only(4), ADD(addresses[i], ZEXT(second)))));
    }
    tw_end(ir, skip);
    for (unsigned i = 0; i < count; i++)
        tw_four_get(ir, &loaded[i], texels[i]);
}

// Channels of 8 or 16 bits, extended.
static void load_narrow(tw_ir *ir, const tw_picture *picture, tw_value *address, tw_value *texel[TW_CHANNELS])
{
    tw_value *bytes = FIELD(picture->texture, tw_texture, channel_bytes);
    tw_value *spare = AND(SUB(I32(32), SHL(bytes, 3)), 31), *start = AND(LOW(address), 3);
    tw_value *first = tw_load(ir, read_only(4), AND(address, ~3));
    tw_value *second =
        tw_load(ir, read_only(4), ADD(AND(address, ~3), ZEXT(SHR(AND(picture->texel_bytes, 8), 1))));
    for (unsigned c = 0; c < TW_CHANNELS; c++) {
        tw_value *skipped = SHL(AND(ADD(start, MUL(bytes, c)), 3), 3);
        tw_value *mask = FIELD(ADD(picture->texture, c * 4), tw_texture, masks);
        texel[c] = AND(SAR(SHL(SHR(c < 2 ? first : second, skipped), spare), spare), mask);
    }
}

static tw_value *is_srgb(tw_ir *ir, tw_value *texture, unsigned channel)
{
    return ULT(I32(channel), FIELD(texture, tw_texture, srgb_channels));
}

void tw_load_texel(tw_ir *ir, const tw_picture *picture, tw_value *address, tw_value *texel[TW_CHANNELS])
{
    const tw_four result = tw_four_from(ir, I32(0));
    tw_value *words[1][TW_CHANNELS];
    tw_block *skip = tw_if(ir, HAS_FLAG(picture, TW_TEXTURE_WORDS));
    tw_load_word_texels(ir, picture, &address, 1, words);
    tw_four_set(ir, &result, words[0]);
    skip = tw_else(ir, skip);
    load_narrow(ir, picture, address, texel);
    tw_value *encoding = FIELD(picture->texture, tw_texture, encoding);
    for (unsigned c = 0; c < TW_CHANNELS; c++) {
        tw_value *half = tw_convert(ir, TW_FROM_HALF, TW_F32, texel[c], 0);
        tw_value *number = tw_convert(ir, TW_S2F, TW_F32, texel[c], TW_NEAREST);
        SET(result.at[c], SELECT(EQ(encoding, TW_ENCODING_INTEGER), texel[c],
                                 BITS(SELECT(EQ(encoding, TW_ENCODING_HALF), half, number))));
    }
    tw_block *is_plain = tw_if(ir, is_srgb(ir, picture->texture, 0));
    for (unsigned c = 0; c < TW_CHANNELS - 1; c++) {
        tw_value *light = FIELD(ADD(picture->texture, ZEXT(SHL(texel[c], 2))), tw_texture, srgb);
        SET(result.at[c], SELECT(is_srgb(ir, picture->texture, c), light, GET(result.at[c])));
    }
    tw_end(ir, is_plain);
    tw_end(ir, skip);
    tw_four_get(ir, &result, texel);
}

void tw_finish_texel(tw_ir *ir, tw_value *texture, int only, tw_value *texel[TW_CHANNELS])
{
    const tw_four result = tw_four_from(ir, I32(0));
    tw_four_set(ir, &result, texel);
    tw_block *skip = tw_if(ir, EQ(FIELD(texture, tw_texture, encoding), TW_ENCODING_NORMALIZED));
    tw_value *gain = REAL_FIELD(texture, tw_texture, gain);
    tw_value *high = REAL_FIELD(texture, tw_texture, unit_high),
             *low = REAL_FIELD(texture, tw_texture, unit_low);
    for (unsigned c = 0; c < TW_CHANNELS; c++) {
        tw_value *steps =
            tw_unary(ir, TW_FROUND, FADD(FMUL(BITCAST(TW_F32, texel[c]), gain), F32(0.5)), TW_DOWN);
        tw_value *x = FADD(FMUL(steps, high), FMUL(steps, low));
        x = BITS(SELECT(FLT(x, F32(-1)), F32(-1), x));
        SET(result.at[c], SELECT(is_srgb(ir, texture, only < 0 ? c : (unsigned)only), texel[c], x));
    }
    tw_end(ir, skip);
    tw_four_get(ir, &result, texel);
}

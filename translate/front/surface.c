// Surfaces: plain accesses to an array's memory, with its bounds checked.
#include "translate/front/texel.h"

typedef enum boundary {
    TRAP,
    CLAMP,
    ZERO
} boundary;

// Code that runs for an access that is not dropped.
typedef struct guarded {
    tw_picture picture;
    tw_value *address;
    tw_block *skip;
    boundary boundary;
} guarded;

// An access has `bytes`, or for 0 a texel's. Its x counts bytes, unless it is formatted.
static guarded begin_access(tw_front *f, uint32_t operand, unsigned bytes, bool is_formatted)
{
    tw_ir *ir = f->ir;
    const tw_site site = tw_read_site(f, operand, TW_B32);
    const int mode = tw_choose(f, "trap clamp zero");
    guarded access = {tw_load_picture(ir, site.texture, I32(0)), .boundary = (boundary)TW_MAX(mode, TRAP)};
    const tw_picture *picture = &access.picture;
    if (site.is_cube)
        tw_invalid(f, "a cubemap's surface is addressed as layers");
    const unsigned shift = bytes ? (unsigned)__builtin_ctz(bytes) : 0;
    tw_value *across = bytes ? SHR(MUL(picture->size[0], picture->texel_bytes), shift) : picture->size[0];
    tw_value *const size[3] = {across, picture->size[1], picture->size[2]};
    tw_value *at[3] = {SAR(site.at[0], is_formatted ? 0 : shift), site.at[1],
                       site.layer ? site.layer : site.at[2]};
    tw_value *is_inside = BOOL(true);
    for (unsigned a = 0; a < 3; a++) {
        if (a && tw_is_const(at[a], 0))
            continue;
        // A layer's index has no sign.
        if (access.boundary == CLAMP)
            at[a] = UMIN(a == 2 && site.layer ? at[a] : SMAX(at[a], 0), SUB(size[a], 1));
        is_inside = AND(is_inside, ULT(at[a], size[a]));
    }
    access.skip = tw_if(ir, is_inside);
    access.address = ADD(tw_row_address(ir, picture, at[1], at[2]),
                         ZEXT(MUL(at[0], bytes ? I32(bytes) : picture->texel_bytes)));
    return access;
}

// After a trap the thread goes on, since an exit would make every barrier of the kernel dearer.
static void end_access(tw_ir *ir, const guarded *access)
{
    tw_block *end = access->skip;
    if (access->boundary == TRAP) {
        end = tw_else(ir, end);
        tw_note_fault(ir, TW_FAULT_SURFACE);
    }
    tw_end(ir, end);
}

static tw_access plain(unsigned bytes)
{
    return (tw_access){.space = TW_GLOBAL, .bytes = (uint8_t)bytes};
}

// Gives the number of elements, or 0 after an error.
static unsigned take_vector(tw_front *f)
{
    const unsigned count = 1U << (tw_choose(f, "v2 v4") + 1);
    if (count * f->types[0].bits > 128)
        tw_invalid(f, "a vector takes 16 bytes at most");
    return f->error->status ? 0 : count;
}

void tw_surface_load(tw_front *f, tw_ir *ir)
{
    const tw_data type = f->types[0];
    tw_require(f, "b");
    tw_take(f, "ca cg cs cv");
    const unsigned count = take_vector(f), bytes = count * type.bits / 8;
    if (!count)
        return;
    const tw_four loaded = tw_four_from(ir, I32(0));
    tw_value *words[4] = {I32(0), I32(0), I32(0), I32(0)};
    const guarded access = begin_access(f, 1, bytes, false);
    tw_load_words(ir, plain(bytes), access.address, words);
    tw_four_set(ir, &loaded, words);
    end_access(ir, &access);
    tw_four_get(ir, &loaded, words);
    tw_write_vector(f, 0, type, count, words);
}

static tw_value *encode_channel(tw_ir *ir, const tw_picture *picture, tw_value *bits, tw_value *x)
{
    tw_value *encoding = FIELD(picture->texture, tw_texture, encoding), *real = BITCAST(TW_F32, x);
    tw_value *is_signed = HAS_FLAG(picture, TW_TEXTURE_SIGNED), *ones = SUB(SHL(I32(1), bits), 1);
    tw_value *most = SHR(ones, BIT(is_signed)), *is_normalized = EQ(encoding, TW_ENCODING_NORMALIZED);
    tw_value *scaled = FMUL(tw_tame(ir, real, F32(1)), tw_convert(ir, TW_S2F, TW_F32, most, TW_NEAREST));
    scaled = tw_convert(ir, TW_F2S, TW_I32, tw_unary(ir, TW_FROUND, scaled, TW_NEAREST), 0);
    x = SELECT(is_normalized, SELECT(is_signed, scaled, SMAX(scaled, 0)), x);
    x = SELECT(is_signed, SMAX(SMIN(x, most), INVERT(most)), UMIN(x, most));
    tw_value *half = tw_convert(ir, TW_TO_HALF, TW_I32, real, TW_TO_ZERO);
    return AND(SELECT(EQ(encoding, TW_ENCODING_HALF), half, x), ones);
}

// Converts the channels to the surface's format, and stores as many as it has.
static void store_formatted(tw_ir *ir, const guarded *access, tw_value *words[TW_CHANNELS])
{
    const tw_picture *picture = &access->picture;
    const tw_four texel = tw_four_from(ir, I32(0));
    tw_four_set(ir, &texel, words);
    tw_block *skip = tw_if(ir, NOT(HAS_FLAG(picture, TW_TEXTURE_WORDS)));
    tw_value *bits = SHL(FIELD(picture->texture, tw_texture, channel_bytes), 3), *packed = I64(0);
    for (unsigned c = 0; c < TW_CHANNELS; c++)
        packed = OR(packed, SHL(ZEXT(encode_channel(ir, picture, bits, words[c])), MUL(bits, c)));
    SET(texel.at[0], LOW(packed));
    SET(texel.at[1], HIGH(packed));
    tw_end(ir, skip);
    tw_four_get(ir, &texel, words);
    for (unsigned bytes = 1; bytes <= 16; bytes *= 2) {
        skip = tw_if(ir, EQ(picture->texel_bytes, bytes));
        tw_value *const parts[] = {AND(words[0], tw_ones(TW_MIN(bytes, 4) * 8)), words[1], words[2],
                                   words[3]};
        tw_store_words(ir, plain(bytes), access->address, parts);
        tw_end(ir, skip);
    }
}

void tw_surface_store(tw_front *f, tw_ir *ir)
{
    const tw_data type = f->types[0];
    const bool is_formatted = tw_require(f, "b p");
    tw_take(f, "wb cg cs wt");
    if (is_formatted && type.bits != 32)
        tw_invalid(f, "a formatted store takes .b32");
    const unsigned count = take_vector(f), bytes = count * type.bits / 8;
    if (!count)
        return;
    tw_value *words[4];
    tw_read_vector(f, 1, type, count, words);
    const guarded access = begin_access(f, 0, is_formatted ? 0 : bytes, is_formatted);
    if (is_formatted)
        store_formatted(ir, &access, words);
    else
        tw_store_words(ir, plain(bytes), access.address, words);
    end_access(ir, &access);
}

void tw_surface_reduce(tw_front *f, tw_ir *ir)
{
    static const tw_atomic unsigned_ops[] = {TW_ATOMIC_ADD, TW_ATOMIC_AND, TW_ATOMIC_OR, TW_ATOMIC_UMIN,
                                             TW_ATOMIC_UMAX};
    const tw_data type = f->types[0];
    const bool is_formatted = tw_require(f, "b p");
    const tw_atomic op = unsigned_ops[tw_require(f, "add and or min max")];
    if (type.bits < 32) {
        tw_invalid(f, "the type is too narrow");
        return;
    }
    tw_value *x = tw_read(f, 1, type);
    const guarded access = begin_access(f, 0, type.bits / 8U, is_formatted);
    tw_block *end = tw_block_new(ir);
    if (op == TW_ATOMIC_UMIN || op == TW_ATOMIC_UMAX) {
        tw_block *otherwise =
            tw_if(ir, is_formatted ? HAS_FLAG(&access.picture, TW_TEXTURE_SIGNED) : BOOL(type.kind == 's'));
        tw_atomic_op(ir, plain(type.bits / 8U), op == TW_ATOMIC_UMIN ? TW_ATOMIC_SMIN : TW_ATOMIC_SMAX,
                     access.address, x, NULL);
        end = tw_else(ir, otherwise);
    }
    tw_atomic_op(ir, plain(type.bits / 8U), op, access.address, x, NULL);
    tw_end(ir, end);
    end_access(ir, &access);
}

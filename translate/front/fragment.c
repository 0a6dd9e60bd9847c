// Where the elements of a matrix are, in registers and in memory.
#include "translate/front/fragment.h"

tw_fragment tw_fragment_of(tw_role role, tw_data type, tw_matrix_shape shape)
{
    return (tw_fragment){.type = type,
                         .lines = role == TW_RIGHT ? shape.n : shape.m,
                         .length = role == TW_ACCUMULATOR ? shape.n : shape.k,
                         .piece_bits = role == TW_ACCUMULATOR ? type.bits * 2U : TW_MAX(type.bits, 32U),
                         .stacked = role != TW_RIGHT && shape.m > TW_TILE_LINES ? 2 : 1};
}

unsigned tw_fragment_words(const tw_fragment *fragment)
{
    return fragment->lines * fragment->length * fragment->type.bits / (32 * TW_WARP_LANES);
}

unsigned tw_tiles_across(const tw_fragment *fragment)
{
    return fragment->length * fragment->type.bits / (fragment->piece_bits * TW_TILE_PIECES);
}

unsigned tw_tile_at(const tw_fragment *fragment, unsigned down, unsigned across)
{
    const unsigned stack = down / fragment->stacked * tw_tiles_across(fragment) + across;
    return (stack * fragment->stacked + down % fragment->stacked) * fragment->piece_bits / 32;
}

tw_value *tw_own_line(tw_ir *ir)
{
    return UDIV(LANE(), TW_TILE_PIECES);
}

tw_value *tw_own_piece(tw_ir *ir)
{
    return AND(THREAD(), TW_TILE_PIECES - 1);
}

tw_value *tw_holder(tw_ir *ir, tw_value *line, tw_value *piece)
{
    return ADD(MUL(line, TW_TILE_PIECES), piece);
}

tw_value *tw_element(tw_ir *ir, tw_data type, tw_value *const *words, unsigned index)
{
    if (type.kind == 'b')
        return words[index];
    const unsigned at = index * type.bits / 32, shift = index * type.bits % 32;
    switch (type.kind) {
    case 'u':
        return AND(SHR(words[at], shift), tw_ones(type.bits));
    case 's':
        return SAR(SHL(words[at], 32 - type.bits - shift), 32 - type.bits);
    case 't':
        return BITCAST(TW_F32, AND(words[at], ~tw_ones(13)));
    case 'f':
        return BITCAST(tw_type_of(type), type.bits == 64 ? PACK(words[at], words[at + 1]) : words[at]);
    default:
        return tw_widen(ir, type, words[at], shift / 16, false);
    }
}

void tw_put_element(tw_ir *ir, tw_data type, tw_value **words, unsigned index, tw_value *x)
{
    const unsigned at = index * type.bits / 32, shift = index * type.bits % 32;
    x = type.kind == 'h' ? tw_narrow(ir, type, x, TW_NEAREST) : BITS(x);
    words[at] = shift ? OR(words[at], SHL(x, shift)) : tw_resize(ir, x, TW_I32, false);
    if (type.bits == 64)
        words[at + 1] = HIGH(x);
}

// On CUDA these accesses are made by the whole warp at once, and programs leave out the __syncwarp around
// them.
static void keep_in_step(tw_ir *ir)
{
    if (!tw_has(&ir->caps, TW_HAS_WARP32))
        tw_effect(ir, TW_WARP_SYNC, I32(-1));
}

// Moves the bits from `bit` on. Loads fill a word in rising order.
static void move_bits(tw_ir *ir, tw_pointer at, tw_value **words, unsigned bit, bool stores)
{
    tw_value **first = words + bit / 32;
    if (bit % 32 == 0 && stores)
        tw_store_words(ir, at.access, at.address, first);
    else if (bit % 32 == 0)
        tw_load_words(ir, at.access, at.address, first);
    else if (stores)
        tw_store(ir, at.access, at.address, SHR(*first, bit % 32));
    else
        *first = OR(*first, SHL(tw_load(ir, at.access, at.address), bit % 32));
}

void tw_move_fragment(tw_ir *ir, tw_fragment *fragment, tw_pointer at, tw_value *stride, bool is_crosswise,
                      bool stores)
{
    const tw_type type = at.address->type;
    const unsigned bits = fragment->type.bits, access_bits = is_crosswise ? bits : fragment->piece_bits;
    const unsigned accesses = fragment->piece_bits / access_bits;
    tw_value *far = tw_resize(ir, stride, type, false), *near = CONSTANT(type, access_bits / 8);
    far = bits < 8 ? UDIV(far, 8 / bits) : MUL(far, bits / 8);
    tw_value *per_line = is_crosswise ? near : far, *per_access = is_crosswise ? far : near;
    tw_value *start = ADD(at.address, MUL(per_line, tw_resize(ir, tw_own_line(ir), type, false)));
    start = ADD(start, MUL(per_access, tw_resize(ir, MUL(tw_own_piece(ir), accesses), type, false)));
    at.access.bytes = (uint8_t)(access_bits / 8);
    keep_in_step(ir);
    for (unsigned down = 0; down < fragment->lines / TW_TILE_LINES; down++) {
        tw_value *line = ADD(start, MUL(per_line, down * TW_TILE_LINES));
        for (unsigned across = 0; across < tw_tiles_across(fragment); across++) {
            for (unsigned i = 0; i < accesses; i++) {
                at.address = ADD(line, MUL(per_access, across * TW_TILE_PIECES * accesses + i));
                move_bits(ir, at, fragment->words + tw_tile_at(fragment, down, across), i * access_bits,
                          stores);
            }
        }
    }
    keep_in_step(ir);
}

void tw_load_rows(tw_ir *ir, tw_value *row, bool transposes, unsigned count, tw_value **words)
{
    const unsigned accesses = transposes ? 2 : 1;
    tw_value *first = transposes ? MUL(tw_own_piece(ir), 2) : tw_own_line(ir), *rows[TW_FRAGMENT_WORDS];
    tw_value *offset = transposes ? MUL(tw_own_line(ir), 2) : MUL(tw_own_piece(ir), 4);
    for (unsigned i = 0; i < count * accesses; i++)
        rows[i] = tw_shuffle(ir, I32(-1), row, ADD(first, i / accesses * TW_TILE_LINES + i % accesses));
    for (unsigned i = 0; i < count * accesses; i++) {
        const tw_pointer at = {{.space = TW_SHARED, .bytes = (uint8_t)(4 / accesses)}, ADD(rows[i], offset)};
        move_bits(ir, at, words, i * 32 / accesses, false);
    }
    keep_in_step(ir);
}

tw_value *tw_transpose(tw_ir *ir, tw_value *word)
{
    tw_value *line = MUL(tw_own_piece(ir), 2), *column = tw_own_line(ir);
    tw_value *piece = SHR(column, 1), *shift = MUL(AND(column, 1), 16);
    tw_value *low = tw_shuffle(ir, I32(-1), word, tw_holder(ir, line, piece));
    tw_value *high = tw_shuffle(ir, I32(-1), word, tw_holder(ir, ADD(line, 1), piece));
    return OR(AND(SHR(low, shift), 0xFFFF), SHL(SHR(high, shift), 16));
}

// Matrix products from shuffles. Each lane fetches the rows of A and the columns of B that meet in its
// elements of D, with all shuffles in one run, and sums their products in rising order of k.
#include "translate/front/fragment.h"

enum {
    MAX_LINES = 8,
    MAX_LINE_WORDS = 16,
    MAX_LINE_ELEMENTS = 64
};

typedef struct line {
    tw_value *words[MAX_LINE_WORDS];
    tw_value *elements[MAX_LINE_ELEMENTS]; // each is unpacked when it is first needed
    tw_value *places[2];                   // of a sparse row: a word of metadata for each of its tiles
} line;

static unsigned term_count(const tw_fragment *a)
{
    return a->type.kind == 'b' ? a->length / 32 : a->length;
}

static tw_value *element_of(tw_ir *ir, tw_data type, line *l, unsigned index)
{
    if (!l->elements[index])
        l->elements[index] = tw_element(ir, type, l->words, index);
    return l->elements[index];
}

// Fetches from each tile this lane's own line, or with a count of 2 the lines that its piece of D stands in.
// The order of a sum of integers is free, so there each lane starts with its own piece, which saves a
// shuffle.
static void fetch_lines(tw_ir *ir, const tw_product *p, const tw_fragment *from, unsigned count, line *lines)
{
    const unsigned piece_words = from->piece_bits / 32;
    const bool is_rotated = p->d.type.kind == 's' && !p->metadata;
    tw_value *first = count == 1 ? tw_own_line(ir) : MUL(tw_own_piece(ir), count);
    tw_value *rotation = is_rotated ? tw_own_piece(ir) : I32(0), *lanes[2][TW_TILE_PIECES];
    for (unsigned i = 0; i < count * TW_TILE_PIECES; i++)
        lanes[i % count][i / count] = tw_holder(ir, ADD(first, i % count), XOR(rotation, i / count));
    for (unsigned down = 0; down < from->lines / TW_TILE_LINES; down++) {
        for (unsigned held = 0; held < tw_tiles_across(from) * piece_words; held++) {
            const unsigned across = held / piece_words, within = held % piece_words;
            tw_value *word = from->words[tw_tile_at(from, down, across) + within];
            for (unsigned i = 0; i < count * TW_TILE_PIECES; i++) {
                const unsigned piece = i / count,
                               at = (across * TW_TILE_PIECES + piece) * piece_words + within;
                lines[down * count + i % count].words[at] =
                    is_rotated && count == 1 && !piece
                        ? word
                        : tw_shuffle(ir, I32(-1), word, lanes[i % count][piece]);
            }
        }
    }
}

// A sparse A keeps two of each four units, and the metadata has two bits for the place of each.
static unsigned unit_bits(const tw_product *p)
{
    return p->a.type.bits < 16 ? 8 : 16;
}

// The metadata of a tile's line takes half a word or a whole one. They follow each other through the four
// lanes of that line in the order of A's registers, and the selector says in which lane they start.
static void fetch_places(tw_ir *ir, const tw_product *p, line *rows)
{
    const unsigned per_word = unit_bits(p) / 8, tiles = tw_fragment_words(&p->a);
    tw_value *own = tw_own_line(ir), *word = NULL;
    for (unsigned i = 0; i < tiles; i++) {
        if (i % per_word == 0)
            word = tw_shuffle(ir, I32(-1), p->metadata,
                              tw_holder(ir, own, I32((p->selector * tiles + i) / per_word)));
        rows[i % 2].places[i / 2] = SHR(word, i % per_word * 16);
    }
}

// The element of B that meets this one of a sparse row. Each word of the row stands for two of the column.
static tw_value *sparse_partner(tw_ir *ir, const tw_product *p, const line *row, const line *column,
                                unsigned index)
{
    const unsigned bit = index * p->a.type.bits, size = unit_bits(p), tile_bits = TW_TILE_PIECES * 32;
    tw_value *place = AND(SHR(row->places[bit / tile_bits], bit % tile_bits / size * 2), 3);
    tw_value *const *pair = column->words + bit / 32 * 2;
    tw_value *four = size == 8 ? pair[bit % 32 / 16] : PACK(pair[0], pair[1]);
    tw_value *word = tw_resize(ir, SHR(four, ADD(MUL(place, size), bit % size)), TW_I32, false);
    return tw_element(ir, p->b.type, &word, 0);
}

static tw_value *add_term(tw_ir *ir, const tw_product *p, tw_value *sum, tw_value *x, tw_value *y)
{
    if (p->a.type.kind == 'b')
        return ADD(sum, tw_unary(ir, TW_POPCOUNT, tw_binary(ir, p->bit_op, x, y), 0));
    if (sum->type == TW_I32)
        return ADD(sum, MUL(x, y));
    // Products of the narrow types are exact in f32, so an fma is not worth emulating.
    if (sum->type == TW_F32 && !tw_has(&ir->caps, TW_HAS_FMA32) && !tw_has(&ir->caps, TW_HAS_CONTRACT32))
        return FADD(sum, FMUL(x, y));
    return tw_rounded(ir, TW_FMA, p->rounding, x, y, sum);
}

static tw_value *dot_product(tw_ir *ir, const tw_product *p, line *row, line *column, tw_value *addend)
{
    tw_value *sum = p->saturates ? I32(0) : addend;
    for (unsigned i = 0; i < term_count(&p->a); i++) {
        tw_value *x = element_of(ir, p->a.type, row, i);
        sum = add_term(ir, p, sum, x,
                       p->metadata ? sparse_partner(ir, p, row, column, i)
                                   : element_of(ir, p->b.type, column, i));
    }
    if (!p->saturates)
        return sum;
    tw_value *least = SUB(I32(INT32_MIN), SMIN(sum, 0)), *most = SUB(I32(INT32_MAX), SMAX(sum, 0));
    return ADD(SMIN(SMAX(addend, least), most), sum);
}

void tw_multiply(tw_ir *ir, tw_product *p)
{
    line rows[MAX_LINES] = {0}, columns[MAX_LINES] = {0};
    fetch_lines(ir, p, &p->a, 1, rows);
    fetch_lines(ir, p, &p->b, 2, columns);
    if (p->metadata)
        fetch_places(ir, p, rows);
    for (unsigned down = 0; down < p->d.lines / TW_TILE_LINES; down++) {
        for (unsigned i = 0; i < tw_tiles_across(&p->d) * 2; i++) {
            tw_value *addend = tw_element(ir, p->c.type, p->c.words + tw_tile_at(&p->c, down, i / 2), i % 2);
            tw_put_element(ir, p->d.type, p->d.words + tw_tile_at(&p->d, down, i / 2), i % 2,
                           dot_product(ir, p, &rows[down], &columns[i], addend));
        }
    }
}

// In m8n8k4, each eight lanes make a product of their own: four in a row, and the four that are 16 further
// on.
static tw_value *from_member(tw_ir *ir, tw_value *word, tw_value *member)
{
    return tw_shuffle(ir, I32(-1), word, OR(AND(THREAD(), 12), OR(AND(member, 3), SHL(AND(member, 4), 2))));
}

// A member holds its own line, or else one element from each of the four lines of its half.
static void fetch_short_line(tw_ir *ir, const tw_fragment *from, bool holds_lines, tw_value *index, line *l)
{
    for (unsigned i = 0; holds_lines && i < 2; i++)
        l->words[i] = from_member(ir, from->words[i], index);
    for (unsigned k = 0; !holds_lines && k < 4; k++) {
        tw_value *member = OR(AND(index, 4), k), *low = from_member(ir, from->words[0], member);
        tw_value *word = LOW(SHR(PACK(low, from_member(ir, from->words[1], member)), MUL(AND(index, 3), 16)));
        l->elements[k] = tw_element(ir, from->type, &word, 0);
    }
}

// A member holds a row of an f16 accumulator. Of an f32 one it holds rows r and r + 2, and there the columns
// c, c + 1, c + 4 and c + 5, where r and c come from its number.
void tw_multiply_by_eights(tw_ir *ir, tw_product *p, bool a_is_by_rows, bool b_is_by_rows)
{
    const bool is_wide = p->d.type.bits == 32;
    const unsigned row_bits = is_wide ? 2 : 0; // of an element's index; the others choose its column
    tw_value *member = OR(AND(THREAD(), 3), AND(SHR(THREAD(), 2), 4));
    tw_value *first_row = AND(member, ~row_bits), *first_column = AND(member, row_bits);
    line rows[MAX_LINES] = {0}, columns[MAX_LINES] = {0};
    for (unsigned i = 0; i < MAX_LINES; i++) {
        if (!(i & ~row_bits))
            fetch_short_line(ir, &p->a, a_is_by_rows, OR(first_row, i), &rows[i]);
        if (!(i & row_bits))
            fetch_short_line(ir, &p->b, !b_is_by_rows, OR(first_column, i), &columns[i]);
    }
    tw_value *addends[4];
    for (unsigned i = 0; is_wide && p->c.type.bits == 16 && i < 4; i++) {
        tw_value *const *pair = p->c.words + (i & 2), *row = OR(first_row, i % 2 * 2);
        tw_value *left = from_member(ir, pair[0], row);
        addends[i] = SELECT(EQ(first_column, 0), left, from_member(ir, pair[1], row));
    }
    for (unsigned i = 0; i < MAX_LINES; i++) {
        tw_value *addend =
            tw_element(ir, p->c.type, is_wide && p->c.type.bits == 16 ? addends : p->c.words, i);
        tw_put_element(ir, p->d.type, p->d.words, i,
                       dot_product(ir, p, &rows[i & row_bits], &columns[i & ~row_bits], addend));
    }
}

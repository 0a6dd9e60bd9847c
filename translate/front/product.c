// Matrix products from shuffles. Each lane fetches the rows of A and the columns of B that meet in its
// elements of D. It does so in four steps, each of which covers one piece of every tile.
#include "translate/front/fragment.h"
#include "translate/matrices.h"

enum {
    MAX_LINES = 8,
    MAX_SUMS = 8,
    MAX_STEP_WORDS = 4,
    MAX_STEP_ELEMENTS = 16,
    // Once a kernel has this many operations, short code counts for more than the loop costs.
    LARGE_KERNEL = 16000
};

// What one step sees of a line.
typedef struct line {
    tw_value *words[MAX_STEP_WORDS];
    tw_value *elements[MAX_STEP_ELEMENTS]; // each is unpacked when it is first needed
    tw_value *places[MAX_STEP_WORDS];      // of a sparse row: the metadata of each word
} line;

typedef struct step {
    line rows[MAX_LINES], columns[MAX_LINES];
} step;

static tw_value *element_of(tw_ir *ir, tw_data type, line *l, unsigned index)
{
    if (!l->elements[index])
        l->elements[index] = tw_element(ir, type, l->words, index);
    return l->elements[index];
}

static tw_value *from_lane(tw_ir *ir, tw_value *word, tw_value *lane)
{
    return lane ? tw_shuffle(ir, I32(-1), word, lane) : word;
}

// Fetches what `lane` has of a fragment into every `spacing`th line. NULL stands for this lane.
static void fetch(tw_ir *ir, const tw_fragment *from, tw_value *lane, line *lines, unsigned spacing)
{
    const unsigned piece_words = from->piece_bits / 32;
    for (unsigned down = 0; down < from->lines / TW_TILE_LINES; down++)
        for (unsigned i = 0; i < tw_tiles_across(from) * piece_words; i++)
            lines[down * spacing].words[i] =
                from_lane(ir, from->words[tw_tile_at(from, down, i / piece_words) + i % piece_words], lane);
}

// A sparse A keeps two of each four units, and the metadata has two bits for the place of each.
static unsigned unit_bits(const tw_product *p)
{
    return p->a.type.bits < 16 ? 8 : 16;
}

// The metadata of a tile's line takes half a word or a whole one. These follow each other through the four
// lanes of that line in the order of A's registers, and the selector says in which lane they start.
// Each word of A stands for two of B, so a piece of A meets half of one tile in each pair.
static void fetch_sparse(tw_ir *ir, const tw_product *p, tw_value *piece, step *s)
{
    const unsigned per_word = unit_bits(p) / 8, tiles = tw_fragment_words(&p->a);
    tw_value *word = NULL, *halves[TW_FRAGMENT_WORDS];
    for (unsigned i = 0; i < tiles; i += 2)
        halves[i] = halves[i + 1] = SELECT(ULT(piece, 2), p->b.words[i], p->b.words[i + 1]);
    for (unsigned i = 0; i < tiles; i++) {
        tw_value *holder = tw_holder(ir, tw_own_line(ir), I32((p->selector * tiles + i) / per_word));
        word = i % per_word ? SHR(word, 16) : from_lane(ir, p->metadata, holder);
        s->rows[i % 2].places[i / 2] = SHR(word, MUL(piece, 8 / per_word));
        for (unsigned j = 0; j < 2; j++)
            s->columns[j].words[i] =
                from_lane(ir, halves[i],
                          tw_holder(ir, ADD(MUL(tw_own_piece(ir), 2), j), ADD(MUL(AND(piece, 1), 2), i % 2)));
    }
}

// The order of a sum of integers is free, so there each lane starts with its own piece, which saves shuffles.
static void fetch_step(tw_ir *ir, const tw_product *p, tw_value *number, step *s)
{
    const bool is_rotated = p->d.type.kind == 's' && !p->metadata;
    tw_value *piece = is_rotated ? XOR(tw_own_piece(ir), number) : number;
    fetch(ir, &p->a, is_rotated && tw_is_const(number, 0) ? NULL : tw_holder(ir, tw_own_line(ir), piece),
          s->rows, 1);
    if (p->metadata)
        fetch_sparse(ir, p, piece, s);
    for (unsigned j = 0; j < 2 && !p->metadata; j++)
        fetch(ir, &p->b, tw_holder(ir, ADD(MUL(tw_own_piece(ir), 2), j), piece), s->columns + j, 2);
}

// The element of B that meets this one of a sparse row.
static tw_value *sparse_partner(tw_ir *ir, const tw_product *p, const line *row, const line *column,
                                unsigned index)
{
    const unsigned bit = index * p->a.type.bits, size = unit_bits(p);
    tw_value *place = AND(SHR(row->places[bit / 32], bit % 32 / size * 2), 3);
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
    if (sum->type == TW_F32 && !tw_fuses32(&ir->caps))
        return FADD(sum, FMUL(x, y));
    return tw_rounded(ir, TW_FMA, p->rounding, x, y, sum);
}

static tw_value *add_terms(tw_ir *ir, const tw_product *p, unsigned count, line *row, line *column,
                           tw_value *sum)
{
    for (unsigned i = 0; i < count; i++) {
        tw_value *x = element_of(ir, p->a.type, row, i);
        sum = add_term(ir, p, sum, x,
                       p->metadata ? sparse_partner(ir, p, row, column, i)
                                   : element_of(ir, p->b.type, column, i));
    }
    return sum;
}

// The sums are in the order of D's elements.
static void add_step(tw_ir *ir, const tw_product *p, step *s, tw_variable *const *sums)
{
    const unsigned count = p->a.length / TW_TILE_PIECES / (p->a.type.kind == 'b' ? 32 : 1);
    for (unsigned down = 0; down < p->d.lines / TW_TILE_LINES; down++) {
        for (unsigned i = 0; i < tw_tiles_across(&p->d) * 2; i++) {
            tw_variable *sum = sums[tw_tile_at(&p->d, down, i / 2) * 32 / p->d.type.bits + i % 2];
            SET(sum, add_terms(ir, p, count, &s->rows[down], &s->columns[i], GET(sum)));
        }
    }
}

// Emulated shuffles are accesses between barriers. With the steps in a loop, lavapipe compiles those five to
// nine times faster.
static void add_all_steps(tw_ir *ir, const tw_product *p, tw_variable *const *sums)
{
    step steps[TW_TILE_PIECES] = {0};
    if (tw_has(&ir->caps, TW_HAS_WARP32) && ir->value_count < LARGE_KERNEL) {
        for (unsigned i = 0; i < TW_TILE_PIECES; i++)
            fetch_step(ir, p, I32(i), &steps[i]);
        for (unsigned i = 0; i < TW_TILE_PIECES; i++)
            add_step(ir, p, &steps[i], sums);
        return;
    }
    tw_variable *number = tw_variable_from(ir, I32(0));
    tw_block *top = tw_end(ir, tw_block_new(ir));
    fetch_step(ir, p, GET(number), steps);
    add_step(ir, p, steps, sums);
    SET(number, ADD(GET(number), tw_opaque_one(ir)));
    tw_jump_if(ir, ULT(GET(number), TW_TILE_PIECES), top);
}

static tw_value *saturated_sum(tw_ir *ir, tw_value *x, tw_value *y)
{
    tw_value *least = SUB(I32(INT32_MIN), SMIN(y, 0)), *most = SUB(I32(INT32_MAX), SMAX(y, 0));
    return ADD(SMIN(SMAX(x, least), most), y);
}

// The product's place in tw_native_products, or -1 if it has to be emulated.
static int find_native(const tw_ir *ir, const tw_product *p)
{
    if (!tw_has(&ir->caps, TW_HAS_MATRICES) || !tw_has(&ir->caps, TW_HAS_WARP32) ||
        ir->threads % TW_WARP_LANES || p->metadata || p->a.type.kind != p->b.type.kind ||
        p->c.type.bits != p->d.type.bits)
        return -1;
    for (size_t i = 0; i < TW_COUNT(tw_native_products); i++) {
        const tw_native_product *native = &tw_native_products[i];
        if (p->a.type.kind == (native->kind == 'f' ? 'h' : native->kind) &&
            p->a.type.bits == native->factor_bits && p->d.type.bits == native->sum_bits)
            return (int)i;
    }
    return -1;
}

// The words of `downs` by `acrosses` tiles as a v4, row by row. Zeros make up for those that a small shape
// lacks.
static tw_value *block_of(tw_ir *ir, const tw_fragment *from, unsigned down, unsigned downs, unsigned across,
                          unsigned acrosses)
{
    const unsigned piece_words = from->piece_bits / 32;
    tw_value block = {.op = TW_VECTOR, .type = TW_V4};
    for (unsigned i = 0; i < TW_COUNT(block.arg); i++) {
        const unsigned tile = i / piece_words, y = down + tile / acrosses, x = across + tile % acrosses;
        const bool exists =
            tile < downs * acrosses && y < from->lines / TW_TILE_LINES && x < tw_tiles_across(from);
        block.arg[i] = exists ? from->words[tw_tile_at(from, y, x) + i % piece_words] : I32(0);
    }
    return tw_emit(ir, block);
}

static void multiply_natively(tw_ir *ir, tw_product *p, unsigned native)
{
    for (unsigned down = 0; down < p->d.lines / TW_TILE_LINES; down += 2) {
        for (unsigned across = 0; across < tw_tiles_across(&p->d); across++) {
            tw_value *sums =
                tw_emit(ir, (tw_value){.op = TW_MMA,
                                       .type = TW_V4,
                                       .arg = {block_of(ir, &p->a, down, 2, 0, 2),
                                               block_of(ir, &p->b, across, 1, 0, 2),
                                               block_of(ir, &p->c, down, p->saturates ? 0 : 2, across, 1)},
                                       .imm = native});
            const unsigned first = tw_tile_at(&p->d, down, across);
            for (unsigned i = 0; i < p->d.stacked * p->d.piece_bits / 32; i++)
                p->d.words[first + i] = p->saturates
                                            ? saturated_sum(ir, p->c.words[first + i], EXTRACT(sums, i))
                                            : EXTRACT(sums, i);
        }
    }
}

void tw_multiply(tw_ir *ir, tw_product *p)
{
    const int native = find_native(ir, p);
    if (native >= 0) {
        multiply_natively(ir, p, (unsigned)native);
        return;
    }
    const unsigned count = p->d.lines * p->d.length / TW_WARP_LANES;
    tw_variable *sums[MAX_SUMS] = {0};
    for (unsigned i = 0; i < count; i++)
        sums[i] = tw_variable_from(ir, p->saturates ? I32(0) : tw_element(ir, p->c.type, p->c.words, i));
    add_all_steps(ir, p, sums);
    for (unsigned i = 0; i < count; i++)
        tw_put_element(ir, p->d.type, p->d.words, i,
                       p->saturates ? saturated_sum(ir, p->c.words[i], GET(sums[i])) : GET(sums[i]));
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
                       add_terms(ir, p, 4, &rows[i & row_bits], &columns[i & ~row_bits], addend));
    }
}

// How a warp holds a matrix, and the product of such matrices.
//
// A matrix is a stack of lines: the rows of A and of an accumulator, and the columns of B. It is cut into
// tiles of 8 lines by 4 pieces, and lane 4 * line + piece holds that piece of every tile. A piece is one
// register of a factor, or two elements of an accumulator.
#ifndef TW_TRANSLATE_FRONT_FRAGMENT_H
#define TW_TRANSLATE_FRONT_FRAGMENT_H

#include "translate/front/front.h"

enum {
    TW_TILE_LINES = 8,
    TW_TILE_PIECES = 4,
    TW_FRAGMENT_WORDS = 8
};

typedef struct tw_matrix_shape {
    unsigned m, n, k;
} tw_matrix_shape;

typedef enum tw_role {
    TW_LEFT,
    TW_RIGHT,
    TW_ACCUMULATOR
} tw_role;

// One lane's share of a matrix.
typedef struct tw_fragment {
    tw_data type;
    unsigned lines, length; // the length of a line counts elements
    unsigned piece_bits;
    unsigned stacked; // how many tiles, one below the other, come before the next to the right
    tw_value *words[TW_FRAGMENT_WORDS];
} tw_fragment;

// One with no words yet.
tw_fragment tw_fragment_of(tw_role role, tw_data type, tw_matrix_shape shape);
unsigned tw_fragment_words(const tw_fragment *fragment);
unsigned tw_tiles_across(const tw_fragment *fragment);
// The index of the first word of a tile.
unsigned tw_tile_at(const tw_fragment *fragment, unsigned down, unsigned across);
// The line and the piece that this lane holds in each tile.
tw_value *tw_own_line(tw_ir *ir);
tw_value *tw_own_piece(tw_ir *ir);
// The lane that holds this piece of this line.
tw_value *tw_holder(tw_ir *ir, tw_value *line, tw_value *piece);
// An element of packed words, as an i32, an f32 or an f64. For b1 it is a whole word.
tw_value *tw_element(tw_ir *ir, tw_data type, tw_value *const *words, unsigned index);
// The reverse, for accumulators. The elements of a word are put in rising order.
void tw_put_element(tw_ir *ir, tw_data type, tw_value **words, unsigned index, tw_value *x);

// D = A * B + C.
typedef struct tw_product {
    tw_fragment a, b, c, d;
    tw_rounding rounding; // of f64
    tw_op bit_op;         // of b1
    bool saturates;
    tw_value *metadata; // where the elements of a sparse A stand, or NULL
    unsigned selector;  // which lanes hold it
} tw_product;

// Fills in the words of D.
void tw_multiply(tw_ir *ir, tw_product *p);
// The same for m8n8k4 in f16, which has layouts of its own. In those a lane may hold a row or a column.
void tw_multiply_by_eights(tw_ir *ir, tw_product *p, bool a_is_by_rows, bool b_is_by_rows);

// Loads or stores a fragment. `stride` counts elements, from line to line unless `is_crosswise`.
void tw_move_fragment(tw_ir *ir, tw_fragment *fragment, tw_pointer at, tw_value *stride, bool is_crosswise,
                      bool stores);
// Loads one 8 x 8 matrix of 16-bit elements into each word. `row` is the shared address that this lane gives.
void tw_load_rows(tw_ir *ir, tw_value *row, bool transposes, unsigned count, tw_value **words);
tw_value *tw_transpose(tw_ir *ir, tw_value *word);

#endif

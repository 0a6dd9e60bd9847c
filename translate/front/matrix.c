// The forms of mma, wmma, ldmatrix and movmatrix.
#include "translate/front/fragment.h"

enum {
    DENSE,
    SPARSE,
    WMMA,
    FAMILIES
};

typedef struct element_type {
    const char *name;
    tw_data data;
    const char *accumulators; // of its products
    const char *shapes[FAMILIES];
} element_type;

#define SHAPES_OF_16 "m16n16k16 m8n32k16 m32n8k16"
#define BYTE_SHAPES                                                    \
    {                                                                  \
        "m8n8k16 m16n8k16 m16n8k32", "m16n8k32 m16n8k64", SHAPES_OF_16 \
    }
#define NIBBLE_SHAPES                                                \
    {                                                                \
        "m8n8k32 m16n8k32 m16n8k64", "m16n8k64 m16n8k128", "m8n8k32" \
    }
#define ACCUMULATORS "f16 f32 f64 s32"
#define FACTORS "f16 bf16 tf32 f64 s8 u8 s4 u4 b1"

static const element_type types[] = {
    {"f16", {'h', 16, false}, "f16 f32", {"m8n8k4 m16n8k8 m16n8k16", "m16n8k16 m16n8k32", SHAPES_OF_16}},
    {"bf16", {'B', 16, false}, "f32", {"m16n8k8 m16n8k16", "m16n8k16 m16n8k32", SHAPES_OF_16}},
    {"tf32", {'t', 32, false}, "f32", {"m16n8k4 m16n8k8", "m16n8k8 m16n8k16", "m16n16k8"}},
    {"f64", {'f', 64, false}, "f64", {"m8n8k4", NULL, "m8n8k4"}},
    {"s8", {'s', 8, false}, "s32", BYTE_SHAPES},
    {"u8", {'u', 8, false}, "s32", BYTE_SHAPES},
    {"s4", {'s', 4, false}, "s32", NIBBLE_SHAPES},
    {"u4", {'u', 4, false}, "s32", NIBBLE_SHAPES},
    {"b1", {'b', 1, false}, "s32", {"m8n8k128 m16n8k128 m16n8k256", NULL, "m8n8k128"}},
    {"f32", {'f', 32, false}, NULL, {[WMMA] = SHAPES_OF_16 " m16n16k8"}},
    {"s32", {'s', 32, false}, NULL, {[WMMA] = SHAPES_OF_16 " m8n8k32 m8n8k128"}},
};

static bool is_among(const char *name, const char *choices)
{
    return choices && tw_word_among((tw_word){name, (uint32_t)strlen(name)}, choices) >= 0;
}

// Not all of these types are known to other instructions, so they are taken afresh, in order.
static void take_preamble(tw_front *f)
{
    f->modifiers_taken = 0;
    tw_require(f, "sync");
    tw_take(f, "aligned");
}

// Takes the next type, which must be among `choices`.
static const element_type *take_type(tw_front *f, const char *choices)
{
    const int place = tw_choose(f, FACTORS " f32 s32");
    if (place >= 0 && is_among(types[place].name, choices))
        return &types[place];
    tw_invalid(f, "expected one of the types %s", choices);
    return types;
}

static tw_matrix_shape take_shape(tw_front *f, const element_type *type, int family)
{
#define SHAPE(m, n, k)        \
    {                         \
        "m" #m "n" #n "k" #k, \
        {                     \
            m, n, k           \
        }                     \
    }
    static const struct {
        const char *name;
        tw_matrix_shape shape;
    } shapes[] = {SHAPE(8, 8, 4),    SHAPE(8, 8, 16),  SHAPE(8, 8, 32),  SHAPE(8, 8, 128), SHAPE(16, 8, 4),
                  SHAPE(16, 8, 8),   SHAPE(16, 8, 16), SHAPE(16, 8, 32), SHAPE(16, 8, 64), SHAPE(16, 8, 128),
                  SHAPE(16, 8, 256), SHAPE(16, 16, 8), SHAPE(8, 32, 16), SHAPE(32, 8, 16), SHAPE(16, 16, 16)};
#undef SHAPE
    for (size_t i = 0; i < TW_COUNT(shapes); i++)
        if (is_among(shapes[i].name, type->shapes[family]) && tw_take(f, shapes[i].name))
            return shapes[i].shape;
    tw_invalid(f, "the shapes for .%s are: %s", type->name,
               type->shapes[family] ? type->shapes[family] : "none");
    return (tw_matrix_shape){0};
}

// The f16 factors of wmma always take eight registers, and repeat themselves to fill them.
static unsigned register_count(const tw_fragment *fragment, bool is_wmma_factor)
{
    if (is_wmma_factor && fragment->type.kind == 'h')
        return TW_FRAGMENT_WORDS;
    return tw_fragment_words(fragment) / (fragment->type.bits == 64 ? 2 : 1);
}

static tw_data register_type(const tw_fragment *fragment)
{
    return fragment->type.kind == 'f' ? fragment->type : TW_B32;
}

static void read_fragment(tw_front *f, uint32_t index, tw_fragment *fragment, bool is_wmma_factor)
{
    tw_ir *ir = f->ir;
    const unsigned count = register_count(fragment, is_wmma_factor);
    const tw_data type = register_type(fragment);
    const tw_operand *items = tw_items(f, tw_operand_at(f, index), count);
    for (unsigned i = 0; i < count; i++)
        tw_put_element(ir, type, fragment->words, i, tw_read_operand(f, &items[i], type));
}

static void write_fragment(tw_front *f, const tw_fragment *fragment, bool is_wmma_factor)
{
    const unsigned count = register_count(fragment, is_wmma_factor);
    const tw_data type = register_type(fragment);
    const tw_operand *items = tw_items(f, tw_operand_at(f, 0), count);
    for (unsigned i = 0; i < count; i++)
        tw_write_operand(f, &items[i], type,
                         tw_element(f->ir, type, fragment->words, i % tw_fragment_words(fragment)));
}

// CUDA computes m8n32k16 as the transpose of m32n8k16, so there the factors change places.
static bool turn_over(tw_matrix_shape *shape)
{
    const bool is_wide = shape->n > shape->m;
    if (is_wide)
        *shape = (tw_matrix_shape){shape->n, shape->m, shape->k};
    return is_wide;
}

static void take_arithmetic(tw_front *f, tw_product *p)
{
    if (p->a.type.kind == 'b') {
        p->bit_op = tw_require(f, "xor and") ? TW_AND : TW_XOR;
        tw_require(f, "popc");
    } else if (p->d.type.kind == 's') {
        p->saturates = tw_take(f, "satfinite");
    } else if (p->d.type.bits == 64) {
        p->rounding = tw_take_rounding(f, TW_NEAREST);
    }
}

// Takes the types of D, A, B and C, and the shape. The f16 forms of wmma name only D and C.
static tw_matrix_shape take_types(tw_front *f, int family, tw_product *p)
{
    const bool has_factors = family != WMMA || f->types[2].kind || f->types[0].kind == 's';
    const element_type *d = take_type(f, ACCUMULATORS);
    const element_type *a = has_factors ? take_type(f, FACTORS) : types;
    const element_type *b = has_factors ? take_type(f, FACTORS) : types;
    const element_type *c = take_type(f, a->accumulators);
    const tw_matrix_shape shape = take_shape(f, a, family);
    const bool may_mix = family == WMMA || (shape.m == 8 && c->data.bits < d->data.bits);
    if (!is_among(d->name, a->accumulators) || (c != d && !may_mix) ||
        (a != b && (a->data.bits != b->data.bits || d->data.kind != 's' || family == WMMA)))
        tw_invalid(f, "these types do not go together");
    p->a.type = a->data;
    p->b.type = b->data;
    p->c.type = c->data;
    p->d.type = d->data;
    return shape;
}

static void read_metadata(tw_front *f, tw_product *p)
{
    const unsigned lanes = tw_fragment_words(&p->a) / (p->a.type.bits < 16 ? 1 : 2);
    const uint64_t selector = tw_immediate(f, 5);
    if (selector >= TW_TILE_PIECES / lanes)
        tw_invalid(f, "the selector must be below %u", TW_TILE_PIECES / lanes);
    p->metadata = tw_read(f, 4, TW_B32);
    p->selector = (unsigned)selector;
}

static void multiply(tw_front *f, int family)
{
    tw_product p = {0};
    tw_matrix_shape shape = take_types(f, family, &p);
    const bool is_by_eights = p.a.type.kind == 'h' && shape.k == 4;
    const bool has_layouts = is_by_eights || (family == WMMA && p.a.type.bits >= 8);
    const bool a_is_by_rows = !tw_require(f, has_layouts ? "row col" : "row");
    const bool b_is_by_rows = tw_require(f, has_layouts ? "col row" : "col");
    take_arithmetic(f, &p);
    if (f->error->status)
        return;
    const bool is_turned = turn_over(&shape);
    // Four products side by side take the registers of one that has four times the lines.
    const unsigned copies = is_by_eights ? 4 : 1;
    p.a = tw_fragment_of(
        TW_LEFT, p.a.type,
        (tw_matrix_shape){shape.m * copies, shape.n, family == SPARSE ? shape.k / 2 : shape.k});
    p.b = tw_fragment_of(TW_RIGHT, p.b.type, (tw_matrix_shape){shape.m, shape.n * copies, shape.k});
    shape.m *= copies;
    p.c = tw_fragment_of(TW_ACCUMULATOR, p.c.type, shape);
    p.d = tw_fragment_of(TW_ACCUMULATOR, p.d.type, shape);
    read_fragment(f, is_turned ? 2 : 1, &p.a, family == WMMA);
    read_fragment(f, is_turned ? 1 : 2, &p.b, family == WMMA);
    read_fragment(f, 3, &p.c, false);
    if (family == SPARSE)
        read_metadata(f, &p);
    if (is_by_eights)
        tw_multiply_by_eights(f->ir, &p, a_is_by_rows, b_is_by_rows);
    else
        tw_multiply(f->ir, &p);
    write_fragment(f, &p.d, false);
}

static void mma(tw_front *f, tw_ir *ir)
{
    (void)ir;
    take_preamble(f);
    multiply(f, tw_take(f, "sp sp::ordered_metadata") ? SPARSE : DENSE);
}

static int take_matrix_space(tw_front *f)
{
    const int space = tw_take_space(f);
    if (space >= 0 && space != TW_SYMBOL_SHARED && space != TW_SYMBOL_GLOBAL)
        tw_invalid(f, "the matrix cannot be in this space");
    return space;
}

static void load_or_store(tw_front *f, tw_ir *ir, bool stores)
{
    tw_role role = (tw_role)tw_require(f, stores ? "- - d" : "a b c");
    const element_type *type = take_type(f, role == TW_ACCUMULATOR ? ACCUMULATORS : FACTORS);
    tw_matrix_shape shape = take_shape(f, type, WMMA);
    bool is_crosswise = tw_require(f, "row col") != (role == TW_RIGHT);
    if (is_crosswise && type->data.bits < 8)
        tw_invalid(f, "with this type, A is stored by rows and B by columns");
    const tw_pointer at = tw_read_pointer(f, !stores, take_matrix_space(f));
    if (at.access.space > TW_SHARED || at.access.order == TW_READ_ONLY)
        tw_invalid(f, "the matrix must be in global or shared memory");
    if (f->error->status)
        return;
    if (turn_over(&shape)) {
        is_crosswise ^= role == TW_ACCUMULATOR;
        role = role == TW_LEFT ? TW_RIGHT : role == TW_RIGHT ? TW_LEFT : role;
    }
    tw_fragment fragment = tw_fragment_of(role, type->data, shape);
    tw_value *stride = f->at->operand_count > 2 ? tw_read(f, 2, TW_B32)
                                                : I32(is_crosswise ? fragment.lines : fragment.length);
    if (stores)
        read_fragment(f, 1, &fragment, false);
    tw_move_fragment(ir, &fragment, at, stride, is_crosswise, stores);
    if (!stores)
        write_fragment(f, &fragment, role != TW_ACCUMULATOR);
}

static void wmma(tw_front *f, tw_ir *ir)
{
    enum {
        LOAD,
        STORE,
        MULTIPLY
    };
    take_preamble(f);
    const int action = tw_require(f, "load store mma");
    if (action == MULTIPLY)
        multiply(f, WMMA);
    else
        load_or_store(f, ir, action == STORE);
}

// Takes the modifiers of ldmatrix and movmatrix, and tells whether .trans is among them.
static bool take_square(tw_front *f)
{
    take_preamble(f);
    tw_require(f, "m8n8");
    tw_require(f, "b16");
    return tw_take(f, "trans");
}

static void load_matrix(tw_front *f, tw_ir *ir)
{
    const bool transposes = take_square(f);
    const unsigned count = 1U << tw_require(f, "x1 x2 x4");
    tw_fragment rows =
        tw_fragment_of(TW_RIGHT, (tw_data){'b', 16, false}, (tw_matrix_shape){8, 8 * count, 8});
    tw_load_rows(ir, tw_read_shared_offset(f, 1, tw_take_space(f)), transposes, count, rows.words);
    write_fragment(f, &rows, false);
}

static void move_matrix(tw_front *f, tw_ir *ir)
{
    if (!take_square(f))
        tw_invalid(f, "needs the modifier trans");
    tw_write(f, 0, TW_B32, tw_transpose(ir, tw_read(f, 1, TW_B32)));
}

const tw_form tw_matrix_forms[] = {
    {"mma", "hfs", mma, 0},
    {"wmma", "hfsuBt-", wmma, 0},
    {"ldmatrix", "b", load_matrix, 0},
    {"movmatrix", "b", move_matrix, 0},
    {0},
};

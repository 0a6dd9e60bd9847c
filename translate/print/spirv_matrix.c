// TW_MMA on cooperative matrices. Their elements are read and written in place, which costs nothing where the
// driver keeps them in the same registers as CUDA does.
#include "translate/matrices.h"
#include "translate/print/spirv.h"

// SPV_KHR_cooperative_matrix is newer than the headers of the oldest system that we build on.
enum {
    TYPE_MATRIX = 4456,
    LOAD_MATRIX = 4457,
    MULTIPLY_ADD = 4459,
    CAPABILITY = 6022,
    ALL_SIGNED = 0xF
};

enum {
    USE_A,
    USE_B,
    USE_ACCUMULATOR
};

enum {
    ROW_MAJOR,
    COLUMN_MAJOR
};

typedef struct matrix {
    uint32_t type, element_type;
    uint32_t word_type; // the elements that fill 32 bits
    uint32_t per_word, words;
} matrix;

static matrix declare(tw_spirv *s, const tw_native_product *product, uint32_t use)
{
    const uint32_t bits = use == USE_ACCUMULATOR ? product->sum_bits : product->factor_bits;
    const uint32_t depth = TW_NATIVE_LINE_BITS / product->factor_bits;
    const uint32_t rows = use == USE_B ? depth : TW_NATIVE_ROWS,
                   columns = use == USE_A ? depth : TW_NATIVE_COLUMNS;
    matrix m = {.per_word = 32 / bits, .words = rows * columns * bits / (32 * TW_WARP_LANES)};
    tw_spirv_require(s, CAPABILITY, "SPV_KHR_cooperative_matrix");
    if (bits < 32)
        tw_spirv_require(s, bits == 8 ? SpvCapabilityInt8 : SpvCapabilityFloat16, NULL);
    if (product->kind == 'f')
        m.element_type = bits == 32 ? TYPE(TW_F32) : UNIQUE(SpvOpTypeFloat, 0, bits);
    else
        m.element_type = UNIQUE(SpvOpTypeInt, 0, bits, product->kind == 's');
    m.word_type = bits < 32 ? UNIQUE(SpvOpTypeVector, 0, m.element_type, m.per_word) : m.element_type;
    uint32_t *type = tw_spirv_memo(s, TW_WORDS(TYPE_MATRIX, m.element_type, use));
    if (!*type)
        *type = tw_spirv_result(
            s, TW_GLOBALS, (SpvOp)TYPE_MATRIX, 0,
            TW_WORDS(m.element_type, WORD(SpvScopeSubgroup), WORD(rows), WORD(columns), WORD(use)));
    m.type = *type;
    return m;
}

static uint32_t from_words(tw_spirv *s, matrix m, uint32_t words)
{
    uint32_t whole = 0;
    for (uint32_t i = 0; i < m.words; i++) {
        const uint32_t word =
            COMPUTE(SpvOpBitcast, m.word_type, COMPUTE(SpvOpCompositeExtract, TYPE(TW_I32), words, i));
        for (uint32_t j = 0; j < m.per_word; j++) {
            const uint32_t element =
                m.per_word > 1 ? COMPUTE(SpvOpCompositeExtract, m.element_type, word, j) : word;
            whole = whole ? COMPUTE(SpvOpCompositeInsert, m.type, element, whole, i * m.per_word + j)
                          : COMPUTE(SpvOpCompositeConstruct, m.type, element);
        }
    }
    return whole;
}

static uint32_t to_words(tw_spirv *s, matrix m, uint32_t whole)
{
    uint32_t words[] = {WORD(0), WORD(0), WORD(0), WORD(0)};
    for (uint32_t i = 0; i < m.words; i++) {
        uint32_t elements[4] = {0};
        for (uint32_t j = 0; j < m.per_word; j++)
            elements[j] = COMPUTE(SpvOpCompositeExtract, m.element_type, whole, i * m.per_word + j);
        const uint32_t word = m.per_word > 1 ? tw_spirv_result(s, TW_CODE, SpvOpCompositeConstruct,
                                                               m.word_type, elements, m.per_word)
                                             : elements[0];
        words[i] = COMPUTE(SpvOpBitcast, TYPE(TW_I32), word);
    }
    return tw_spirv_result(s, TW_CODE, SpvOpCompositeConstruct, TYPE(TW_V4), words, TW_COUNT(words));
}

// The words serve a product that has to get the factor through a variable.
uint32_t tw_spirv_tile(tw_spirv *s, const tw_value *value, const uint32_t *memory, size_t count)
{
    const tw_access tile = value->access;
    const matrix m = declare(s, &tw_native_products[tile.product], tile.is_right ? USE_B : USE_A);
    uint32_t words[7] = {memory[0], WORD(tile.is_right == tile.is_crosswise ? ROW_MAJOR : COLUMN_MAJOR),
                         WORD(tile.tile_stride)};
    for (size_t i = 1; i < count; i++)
        words[i + 2] = memory[i];
    s->tiles[value->id] = tw_spirv_result(s, TW_CODE, (SpvOp)LOAD_MATRIX, m.type, words, count + 2);
    return to_words(s, m, s->tiles[value->id]);
}

uint32_t tw_spirv_product(tw_spirv *s, const tw_value *value, const uint32_t *operands)
{
    const tw_native_product *product = &tw_native_products[value->imm];
    uint32_t words[] = {0, 0, 0, product->kind == 's' ? ALL_SIGNED : 0};
    for (uint32_t use = USE_A; use <= USE_ACCUMULATOR; use++) {
        const uint32_t loaded = s->tiles[value->arg[use]->id];
        words[use] = loaded ? loaded : from_words(s, declare(s, product, use), operands[use]);
    }
    const matrix sum = declare(s, product, USE_ACCUMULATOR);
    return to_words(s, sum,
                    tw_spirv_result(s, TW_CODE, (SpvOp)MULTIPLY_ADD, sum.type, words, TW_COUNT(words)));
}

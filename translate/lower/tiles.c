// Finds the factors of products that are loaded from evenly spaced rows of shared memory, and has the device
// load each as a whole. That takes one instruction, where ldmatrix otherwise takes up to twenty, and NVIDIA
// takes nine more for each word of bytes that goes into a cooperative matrix.
#include <string.h>

#include "translate/ir/flow.h"
#include "translate/ir/lanes.h"
#include "translate/lower/sync.h"
#include "translate/matrices.h"

enum {
    MAX_PARTS = 8,
    ROW_ALIGNMENT = 16,
    HALF_LINE_BYTES = TW_NATIVE_LINE_BITS / 16
};

// The loads behind a factor: one for each word or, if its lines run across the rows, for each element.
typedef struct factor {
    tw_value *loads[MAX_PARTS];
    tw_access tile;
} factor;

typedef struct finder {
    tw_ir *ir;
    tw_spreads divergence;
    tw_tabulator tabulator;
    uint32_t *stretches; // by value id: values with the same number have no effect between them
    tw_map tiles;
} finder;

static bool is_plain_load(const tw_value *value, unsigned bytes)
{
    return value->op == TW_LOAD && value->access.bytes == bytes && value->access.order == TW_PLAIN &&
           (value->access.space == TW_SHARED || value->access.space == TW_SPILLED);
}

// Gives the number of loads, or 0.
static unsigned find_loads(const tw_value *words, factor *f)
{
    const unsigned count = f->tile.is_right ? 2 : 4;
    const bool has_halves = tw_native_products[f->tile.product].factor_bits == 16;
    f->tile.is_crosswise = has_halves && words->arg[0]->op == TW_OR;
    const unsigned parts = f->tile.is_crosswise ? 2 : 1;
    for (unsigned i = 0; i < count; i++) {
        tw_value *word = f->loads[i * parts] = words->arg[i];
        if (parts == 1)
            continue;
        if (word->op != TW_OR || word->arg[1]->op != TW_SHL || !tw_is_const(word->arg[1]->arg[1], 16))
            return 0;
        f->loads[i * 2] = word->arg[0];
        f->loads[i * 2 + 1] = word->arg[1]->arg[0];
    }
    for (unsigned i = 0; i < count * parts; i++)
        if (!is_plain_load(f->loads[i], 4 / parts) || f->loads[i]->access.space != f->loads[0]->access.space)
            return 0;
    return count * parts;
}

// Where a lane's part lies, from the tile's start.
static uint32_t offset_of(const factor *f, unsigned part, unsigned lane, uint32_t stride)
{
    const unsigned word = f->tile.is_crosswise ? part / 2 : part;
    const uint32_t line = lane / 4 + word / 2 * 8, byte = lane % 4 * 4 + word % 2 * HALF_LINE_BYTES;
    return f->tile.is_crosswise ? (byte / 2 + part % 2) * stride + line * 2 : line * stride + byte;
}

// The bytes from one row to the next, or 0 if the loads are no tile.
static uint32_t find_stride(finder *s, const factor *f, unsigned count)
{
    tw_by_thread at[MAX_PARTS] = {0};
    for (unsigned i = 0; i < count; i++) {
        at[i] = tw_tabulate(&s->tabulator, f->loads[i]->arg[0]);
        if (!at[i].words || at[i].rest != at[0].rest ||
            s->stretches[f->loads[i]->id] != s->stretches[f->loads[0]->id])
            return 0;
    }
    if (!count || (at->rest && at->rest_zeros < (uint32_t)__builtin_ctz(ROW_ALIGNMENT)))
        return 0;
    const uint32_t stride =
        (f->tile.is_crosswise ? tw_in_thread(at + 1, 0) : tw_in_thread(at, 4)) - tw_in_thread(at, 0);
    for (uint32_t thread = 0; thread < s->ir->threads; thread++) {
        const uint32_t lane = thread % TW_WARP_LANES, start = tw_in_thread(at, thread - lane);
        for (unsigned i = 0; i < count; i++)
            if (start % ROW_ALIGNMENT ||
                tw_in_thread(at + i, thread) != start + offset_of(f, i, lane, stride))
                return 0;
    }
    return stride % ROW_ALIGNMENT || stride < 2 * ROW_ALIGNMENT || stride / ROW_ALIGNMENT > UINT8_MAX
               ? 0
               : stride;
}

static void load_whole(finder *s, tw_value *product, bool is_right)
{
    factor f;
    memset(&f, 0, sizeof f);
    f.tile.is_right = is_right;
    f.tile.product = product->imm & 3;
    const unsigned count =
        product->arg[is_right]->op == TW_VECTOR ? find_loads(product->arg[is_right], &f) : 0;
    if (!count)
        return;
    // The whole warp has to be at the loads together.
    const tw_block *block = f.loads[0]->block;
    if (!block->region || block->region->runs_in_rounds || block->region->emulates_warps ||
        (block != product->block && s->divergence.blocks[block->id] == TW_VARIES))
        return;
    void **tile = tw_map_slot(&s->tiles, s->ir->arena, &f, sizeof f);
    const uint32_t stride = *tile ? 0 : find_stride(s, &f, count);
    if (stride) {
        tw_value *place = f.loads[0], *start = tw_value_in_lane(&s->tabulator, place->arg[0], 0);
        f.tile.space = f.loads[0]->access.space;
        f.tile.bytes = ROW_ALIGNMENT;
        f.tile.tile_stride = (uint8_t)(stride / ROW_ALIGNMENT);
        *tile = tw_insert(s->ir, place->block, place,
                          (tw_value){.op = TW_LOAD, .type = TW_V4, .arg = {start}, .access = f.tile});
    }
    if (*tile)
        product->arg[is_right] = *tile;
}

void tw_lower_tiles(tw_ir *ir)
{
    // Elsewhere each address is kept within bounds by itself.
    if (!tw_has(&ir->caps, TW_HAS_TILE_LOADS) || !tw_has(&ir->caps, TW_HAS_PRIVATE_CHIP) ||
        ir->threads > ir->caps.group_threads)
        return;
    finder s = {.ir = ir, .stretches = tw_new(ir->arena, uint32_t, ir->value_count)};
    tw_values products = {0};
    uint32_t stretch = 0;
    tw_each (i, ir->blocks) {
        stretch++;
        tw_each_value (value, ir->blocks.at[i]) {
            s.stretches[value->id] = stretch += tw_class_of(value->op) == TW_CLASS_EFFECT;
            if (value->op == TW_MMA)
                tw_push(ir->arena, products, value);
        }
    }
    if (!products.count)
        return;
    tw_find_dominators(ir);
    tw_find_post_dominators(ir);
    s.divergence = tw_propagate(ir, tw_divergence);
    s.tabulator = tw_tabulator_new(ir, &s.divergence);
    tw_each (i, products) {
        load_whole(&s, products.at[i], false);
        load_whole(&s, products.at[i], true);
    }
    tw_simplify(ir);
}

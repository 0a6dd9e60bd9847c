// Cuts a kernel into the regions between the barriers that all its threads reach together.
#include "translate/ir/flow.h"
#include "translate/lower/sync.h"

typedef struct cutter {
    const bool *cuts;
    tw_blocks barriers;
} cutter;

static tw_value *isolate(tw_ir *ir, tw_value *value, void *user)
{
    cutter *c = user;
    if (value->op != TW_BARRIER || !c->cuts[value->block->id])
        return NULL;
    tw_push(ir->arena, c->barriers, tw_end(ir, tw_block_new(ir)));
    tw_value *barrier = tw_effect(ir, TW_BARRIER, NULL);
    tw_end(ir, tw_block_new(ir));
    return barrier;
}

static void claim(tw_ir *ir, tw_blocks *work, tw_block *block, tw_region *region)
{
    if (!block->region) {
        block->region = region;
        tw_push(ir->arena, *work, block);
    }
}

void tw_find_regions(tw_ir *ir, const bool *cuts)
{
    cutter c = {.cuts = cuts};
    tw_region border;
    tw_blocks work = {0};
    tw_jump(ir, tw_begin_entry(ir));
    tw_rewrite(ir, isolate, &c);
    tw_push(ir->arena, c.barriers, ir->entry);
    tw_push(ir->arena, c.barriers, ir->exit);
    tw_each (i, c.barriers)
        c.barriers.at[i]->region = &border;
    tw_each (i, ir->blocks) {
        if (!ir->blocks.at[i]->region)
            claim(ir, &work, ir->blocks.at[i], tw_new(ir->arena, tw_region, 1));
        while (work.count) {
            const tw_block *block = work.at[--work.count];
            for (unsigned s = 0; s < tw_successors(block); s++)
                claim(ir, &work, block->next[s], block->region);
            tw_each (p, block->previous)
                claim(ir, &work, block->previous.at[p], block->region);
        }
    }
    tw_each (i, c.barriers)
        c.barriers.at[i]->region = NULL;
}

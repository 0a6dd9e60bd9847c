// Where threads part at a branch, pass equally many barriers on every way and then rejoin, their first
// barriers become one, and so do their second. All threads reach those together, so the kernel needs no
// rounds.
#include "translate/ir/flow.h"
#include "translate/lower/sync.h"

enum {
    MAX_BRANCHES = 64 // each costs a walk over its arms
};

typedef struct gathering {
    tw_block *start; // of the one barrier
    tw_variable *way;
    tw_blocks pauses, resumes;
} gathering;

typedef struct joiner {
    const tw_block **owners; // by block id: the branch in whose arms it was last found
    uint32_t *passed;        // by block id: the barriers between that branch and the block
    gathering **gatherings;  // by the id of a barrier
    tw_list(gathering *) all;
} joiner;

// Lists the blocks of the arms, and gives the barriers on each way through them, or 0 if those differ.
static uint32_t count_barriers(tw_ir *ir, joiner *j, tw_block *branch, tw_blocks *blocks)
{
    const tw_block *end = branch->backward.dominator;
    tw_push(ir->arena, *blocks, branch);
    tw_each (i, *blocks) {
        const tw_block *block = blocks->at[i];
        uint32_t passed = 0;
        if (block != branch) {
            passed = j->passed[block->id];
            tw_each_value (value, block)
                passed += value->op == TW_BARRIER;
        }
        for (unsigned s = 0; s < tw_successors(block); s++) {
            tw_block *next = block->next[s];
            if (next == branch || (j->owners[next->id] == branch && j->passed[next->id] != passed))
                return 0;
            if (j->owners[next->id] != branch && next != end)
                tw_push(ir->arena, *blocks, next);
            j->owners[next->id] = branch;
            j->passed[next->id] = passed;
        }
    }
    // Threads that come from elsewhere would be counted wrongly.
    for (uint32_t i = 1; i < blocks->count; i++)
        tw_each (p, blocks->at[i]->previous)
            if (blocks->at[i]->previous.at[p] != branch &&
                (j->owners[blocks->at[i]->previous.at[p]->id] != branch ||
                 blocks->at[i]->previous.at[p] == end))
                return 0;
    return j->owners[end->id] == branch ? j->passed[end->id] : 0;
}

static void plan(tw_ir *ir, joiner *j, tw_block *branch)
{
    tw_blocks blocks = {0};
    const uint32_t count = count_barriers(ir, j, branch, &blocks);
    gathering *gatherings = tw_new(ir->arena, gathering, count);
    for (uint32_t i = 0; i < count; i++) {
        gatherings[i] = (gathering){.start = tw_block_new(ir), .way = tw_variable_new(ir, TW_I32)};
        tw_push(ir->arena, j->all, gatherings + i);
    }
    for (uint32_t i = 1; count && i < blocks.count; i++) {
        uint32_t place = j->passed[blocks.at[i]->id];
        tw_each_value (value, blocks.at[i])
            if (value->op == TW_BARRIER && place < count)
                j->gatherings[value->id] = gatherings + place++;
    }
}

static tw_value *add_pause(tw_ir *ir, tw_value *value, void *user)
{
    gathering *g = value->op == TW_BARRIER ? ((joiner *)user)->gatherings[value->id] : NULL;
    if (!g)
        return NULL;
    tw_value *done = SET(g->way, I32(g->resumes.count));
    // The edge to the resume point stays until the rewrite is over, which follows edges.
    tw_push(ir->arena, g->pauses, ir->here);
    tw_push(ir->arena, g->resumes, tw_end(ir, tw_block_new(ir)));
    return done;
}

static bool *find_those_over_barriers(const tw_ir *ir, const tw_spreads *divergence)
{
    bool *is_over = tw_new(ir->arena, bool, ir->block_count);
    // By block id: itself or the nearest dominator, which all threads reach together.
    const tw_block **uniform = tw_new(ir->arena, const tw_block *, ir->block_count);
    tw_each (i, ir->blocks) {
        const tw_block *block = ir->blocks.at[i];
        const tw_block *above = uniform[block->id] =
            divergence->blocks[block->id] ? uniform[block->forward.dominator->id] : block;
        tw_each_value (value, block)
            if (value->op == TW_BARRIER && above != block)
                is_over[above->id] = above->condition && divergence->values[above->condition->id];
    }
    return is_over;
}

bool tw_join_barriers(tw_ir *ir)
{
    tw_find_dominators(ir);
    tw_find_post_dominators(ir);
    const tw_spreads divergence = tw_propagate(ir, tw_divergence);
    const bool *is_over = find_those_over_barriers(ir, &divergence);
    joiner j = {.owners = tw_new(ir->arena, const tw_block *, ir->block_count),
                .passed = tw_new(ir->arena, uint32_t, ir->block_count),
                .gatherings = tw_new(ir->arena, gathering *, ir->value_count)};
    for (uint32_t i = 0, tried = 0; i < ir->blocks.count && tried < MAX_BRANCHES; i++) {
        if (is_over[ir->blocks.at[i]->id]) {
            plan(ir, &j, ir->blocks.at[i]);
            tried++;
        }
    }
    if (!j.all.count)
        return false;
    tw_rewrite(ir, add_pause, &j);
    tw_each (i, j.all) {
        const gathering *g = j.all.at[i];
        tw_each (p, g->pauses)
            g->pauses.at[p]->next[0] = g->start;
        ir->here = g->start;
        tw_effect(ir, TW_BARRIER, NULL);
        tw_switch(ir, GET(g->way), g->resumes.at, g->resumes.count);
    }
    return true;
}

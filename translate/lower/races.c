// Adds the barrier that many programs lack between reading shared memory and filling it anew. On CUDA the
// reads win that race, since they follow a barrier closely. They lose it under another compiler, and always
// on a CPU.
//
// Only loads that all threads make count, at addresses that follow from their numbers, so a program that is
// right hardly ever gets a barrier.
#include "translate/ir/flow.h"
#include "translate/ir/lanes.h"
#include "translate/lower/sync.h"

// The threads that have read a word since the last barrier.
typedef struct readers {
    uint32_t barriers, warp_syncs; // how many came before
    uint16_t least, most;
} readers;

typedef struct watcher {
    tw_ir *ir;
    tw_spreads divergence;
    tw_tabulator tabulator;
    readers *words;
    uint32_t word_count, barriers, warp_syncs;
} watcher;

static bool is_plain_shared(const tw_value *value)
{
    return (value->op == TW_LOAD || value->op == TW_STORE) && value->access.space == TW_SHARED &&
           value->access.order == TW_PLAIN && value->access.bytes >= 4;
}

static void note_reader(const watcher *w, readers *r, uint16_t thread)
{
    const bool is_first = r->barriers != w->barriers;
    *r = (readers){w->barriers, w->warp_syncs, is_first ? thread : TW_MIN(r->least, thread),
                   is_first ? thread : TW_MAX(r->most, thread)};
}

static bool has_other_reader(const watcher *w, const readers *r, uint32_t thread)
{
    const bool warp_is_in_step = tw_has(&w->ir->caps, TW_HAS_WARP32) || r->warp_syncs != w->warp_syncs;
    const uint32_t team = warp_is_in_step ? TW_WARP_LANES : 1;
    return r->barriers == w->barriers &&
           (r->least / team != thread / team || r->most / team != thread / team);
}

// Notes a load, or tells whether a store may overtake one.
static bool races(watcher *w, const tw_value *value)
{
    if (value->op == TW_LOAD && w->divergence.blocks[value->block->id])
        return false;
    const tw_by_thread at = tw_tabulate(&w->tabulator, value->arg[0]);
    for (uint32_t thread = 0; at.words && thread < w->ir->threads; thread++) {
        const uint32_t first = tw_in_thread(&at, thread) / 4;
        for (uint32_t word = first; word < TW_MIN(first + value->access.bytes / 4, w->word_count); word++) {
            if (value->op == TW_LOAD)
                note_reader(w, &w->words[word], (uint16_t)thread);
            else if (has_other_reader(w, &w->words[word], thread))
                return true;
        }
    }
    return false;
}

// Puts it after `before`, or as late before that as all threads come.
static void add_barrier(watcher *w, tw_block *block, tw_value *before)
{
    while (w->divergence.blocks[block->id]) {
        block = block->forward.dominator;
        before = block->last;
    }
    tw_insert(w->ir, block, before, (tw_value){.op = TW_BARRIER});
    w->barriers++;
}

// A second look at a loop's start is for the loads of its last turn, and ends at the first barrier.
static void scan(watcher *w, tw_block *block, bool is_second_look)
{
    const uint32_t barriers = w->barriers;
    tw_value *before = NULL;
    tw_each_value (value, block) {
        w->barriers += value->op == TW_BARRIER;
        w->warp_syncs += tw_is_warp_op(value);
        if (is_second_look && w->barriers != barriers)
            return;
        if (is_plain_shared(value) && races(w, value))
            add_barrier(w, block, before);
        before = value;
    }
}

static void scan_next_turn(watcher *w, const tw_loop *loop)
{
    const uint32_t barriers = w->barriers;
    for (uint32_t order = loop->header->forward.order;
         order <= loop->latch->forward.order && barriers == w->barriers; order++)
        if (tw_loop_contains(loop, w->ir->blocks.at[order - 1]))
            scan(w, w->ir->blocks.at[order - 1], true);
}

// A thread that waits in any other way might wait for one that a new barrier holds back.
static bool waits_only_at_barriers(const tw_ir *ir)
{
    bool has_barrier = false;
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i]) {
            if ((value->op == TW_LOAD && value->access.order >= TW_RELAXED) ||
                (value->op == TW_ATOMIC && value->uses))
                return false;
            has_barrier |= value->op == TW_BARRIER;
        }
    }
    return has_barrier;
}

void tw_settle_races(tw_ir *ir)
{
    if (!waits_only_at_barriers(ir))
        return;
    tw_find_dominators(ir);
    tw_find_post_dominators(ir);
    watcher w = {.ir = ir, .divergence = tw_propagate(ir, tw_divergence), .barriers = 1};
    // Threads at a new barrier could meet those at an old one.
    if (tw_has_divergent_barrier(ir, &w.divergence))
        return;
    w.tabulator = tw_tabulator_new(ir, NULL);
    w.word_count = (ir->shared_bytes + ir->shape.dynamic_shared) / 4;
    w.words = tw_new(ir->arena, readers, w.word_count);
    tw_each (i, ir->blocks) {
        tw_block *block = ir->blocks.at[i];
        scan(&w, block, false);
        if (block->loop && block->loop->latch == block && !w.divergence.blocks[block->id])
            scan_next_turn(&w, block->loop);
    }
}

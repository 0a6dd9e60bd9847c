// A block's barriers.
#include "translate/front/front.h"

static void wait_at(tw_ir *ir, tw_value *id, tw_value *threads, bool waits)
{
    if (threads)
        tw_emit(ir, (tw_value){.op = TW_NAMED_BARRIER, .arg = {id, threads}, .imm = waits});
    else
        tw_effect(ir, TW_BARRIER, NULL);
}

// Each thread takes back what it added, which leaves the sum at zero for the next time.
static tw_value *count_at(tw_front *f, tw_value *id, tw_value *threads, tw_value *condition)
{
    tw_ir *ir = f->ir;
    const tw_access word = {.space = TW_CONTROL, .bytes = 4, .order = TW_RELAXED, .scope = TW_SCOPE_BLOCK};
    if (!f->barrier_sums)
        f->barrier_sums = tw_control_words(ir, TW_BARRIERS) + 1;
    tw_value *address = ADD(SHL(id, 2), f->barrier_sums - 1);
    tw_block *skip = tw_if(ir, condition);
    tw_atomic_op(ir, word, TW_ATOMIC_ADD, address, I32(1), NULL);
    tw_end(ir, skip);
    wait_at(ir, id, threads, true);
    tw_value *count = tw_load(ir, (tw_access){.space = TW_CONTROL, .bytes = 4}, address);
    wait_at(ir, id, threads, true);
    skip = tw_if(ir, condition);
    tw_atomic_op(ir, word, TW_ATOMIC_ADD, address, I32(-1), NULL);
    tw_end(ir, skip);
    return count;
}

static void barrier(tw_front *f, tw_ir *ir)
{
    enum {
        SYNC,
        ARRIVE,
        REDUCE
    };
    enum {
        COUNT,
        ALL,
        ANY
    };
    if (tw_take(f, "warp")) {
        tw_require(f, "sync");
        tw_effect(ir, TW_WARP_SYNC, tw_read(f, 0, TW_B32));
        return;
    }
    tw_take(f, "aligned");
    // A cluster is one block. Its threads meet where they wait, by when all have arrived.
    if (tw_choose(f, "cluster cta") == 0) {
        tw_take(f, "release relaxed acquire");
        if (tw_require(f, "arrive wait"))
            tw_effect(ir, TW_BARRIER, NULL);
        return;
    }
    const int mode = tw_require(f, "sync arrive red");
    const uint32_t first = mode == REDUCE, has_count = mode == ARRIVE || f->at->operand_count > 2 * first + 1;
    tw_value *id = AND(tw_read(f, first, TW_B32), TW_BARRIERS - 1);
    tw_value *threads = has_count ? tw_read(f, first + 1, TW_B32) : NULL;
    if (mode != REDUCE) {
        wait_at(ir, id, threads, mode == SYNC);
        return;
    }
    const int reduction = tw_require(f, "popc and or");
    tw_value *condition = tw_read(f, 2 + has_count, TW_PRED);
    tw_value *count = count_at(f, id, threads, reduction == ALL ? NOT(condition) : condition);
    if (reduction == COUNT)
        tw_write(f, 0, TW_B32, count);
    else
        tw_write(f, 0, TW_PRED, reduction == ALL ? EQ(count, 0) : NE(count, 0));
}

const tw_form tw_barrier_forms[] = {
    {"bar", "up-", barrier, 0},
    {"barrier", "up-", barrier, 0},
    {0},
};

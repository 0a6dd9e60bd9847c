// A block's barriers, and the barrier objects that programs keep in shared memory.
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
    tw_take(f, "cta");
    tw_take(f, "aligned");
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

// An mbarrier is two words: the arrivals still pending, with the phase in the top bit, and those that a phase
// expects. Its state, as a thread gets it, is the first word before the arrival, in the upper half, where
// NVIDIA's headers look for the phase.
enum {
    COUNT_MASK = (1 << 20) - 1,
    PHASE_SHIFT = 31
};

static tw_pointer read_object(tw_front *f, uint32_t index)
{
    tw_ir *ir = f->ir;
    const tw_pointer at = tw_read_pointer(f, index, tw_take_space(f));
    return (tw_pointer){{.space = TW_SHARED, .bytes = 4, .order = TW_RELAXED, .scope = TW_SCOPE_BLOCK},
                        tw_resize(ir, at.address, TW_I32, false)};
}

static tw_value *arrive(tw_ir *ir, tw_pointer object, tw_value *count, bool drops)
{
    if (drops)
        tw_atomic_op(ir, object.access, TW_ATOMIC_ADD, ADD(object.address, 4), NEGATE(count), NULL);
    tw_fence(ir, TW_SCOPE_BLOCK);
    tw_value *old = tw_atomic_op(ir, object.access, TW_ATOMIC_ADD, object.address, NEGATE(count), NULL);
    tw_block *skip = tw_if(ir, EQ(AND(old, COUNT_MASK), count));
    tw_fence(ir, TW_SCOPE_BLOCK);
    tw_value *expected = tw_load(ir, object.access, ADD(object.address, 4));
    tw_atomic_op(ir, object.access, TW_ATOMIC_ADD, object.address, OR(expected, INT32_MIN), NULL);
    tw_end(ir, skip);
    return PACK(I32(0), old);
}

void tw_arrive_after_copies(tw_front *f)
{
    tw_require(f, "arrive");
    const tw_pointer object = read_object(f, 0);
    if (tw_take(f, "noinc"))
        arrive(f->ir, object, tw_leaf(f->ir, TW_CONST, TW_I32, 1), false);
}

static void barrier_object(tw_front *f, tw_ir *ir)
{
    enum {
        INIT,
        INVALIDATE,
        ARRIVE,
        DROP,
        TEST,
        TRY,
        PENDING
    };
    const int action = tw_require(f, "init inval arrive arrive_drop test_wait try_wait pending_count");
    while (tw_take(f, "release acquire relaxed cta noComplete"))
        continue;
    if (action == PENDING) {
        tw_write(f, 0, TW_B32, AND(HIGH(tw_read(f, 1, TW_B64)), COUNT_MASK));
        return;
    }
    const tw_pointer object = read_object(f, action > INVALIDATE);
    if (action == INIT) {
        tw_store(ir, object.access, object.address, tw_read(f, 1, TW_B32));
        tw_store(ir, object.access, ADD(object.address, 4), tw_read(f, 1, TW_B32));
    } else if (action == ARRIVE || action == DROP) {
        tw_write(
            f, 0, TW_B64,
            arrive(ir, object, f->at->operand_count > 2 ? tw_read(f, 2, TW_B32) : I32(1), action == DROP));
    } else if (action != INVALIDATE) {
        tw_value *phase =
            tw_take(f, "parity") ? SHL(tw_read(f, 2, TW_B32), PHASE_SHIFT) : HIGH(tw_read(f, 2, TW_B64));
        tw_write(f, 0, TW_PRED, SLT(XOR(tw_load(ir, object.access, object.address), phase), 0));
        tw_fence(ir, TW_SCOPE_BLOCK);
        if (f->at->operand_count > 3)
            tw_read(f, 3, TW_B32); // a time limit, which a test that never waits keeps
    }
}

const tw_form tw_barrier_forms[] = {
    {"bar", "up-", barrier, 0},
    {"barrier", "up-", barrier, 0},
    {"mbarrier", "b", barrier_object, 0},
    {0},
};

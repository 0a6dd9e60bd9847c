// The barrier objects that programs keep in shared memory.
//
// An object is two words, since not every device has wider atomics there. From the top, they hold:
//
//   first   the phase; the upper 9 bits of the arrivals that a phase expects; in 21 bits, those still pending
//   second  the lower 11 bits of the expected arrivals; in 21 bits, the outstanding transactions plus a bias
//
// While transactions are outstanding they count as one more pending arrival, so the first word alone says
// when a phase is over. The state that a thread gets is that word before its arrival, in the upper half,
// where NVIDIA's headers look for the phase.
#include "translate/front/front.h"

enum {
    COUNT_BITS = 21,
    COUNT_MASK = (1 << COUNT_BITS) - 1,
    LOWER_BITS = 32 - COUNT_BITS,
    UPPER_MASK = (1 << 9) - 1,
    NO_TRANSACTIONS = 1 << 20,
    PHASE_SHIFT = 31
};

static const tw_access word = {.space = TW_SHARED, .bytes = 4, .order = TW_RELAXED, .scope = TW_SCOPE_BLOCK};

static tw_value *add_to(tw_ir *ir, tw_value *address, tw_value *x)
{
    return tw_atomic_op(ir, word, TW_ATOMIC_ADD, address, x, NULL);
}

static void initialise(tw_ir *ir, tw_value *object, tw_value *count)
{
    tw_store(ir, word, object, OR(SHL(SHR(count, LOWER_BITS), COUNT_BITS), count));
    tw_store(ir, word, ADD(object, 4), OR(SHL(count, COUNT_BITS), NO_TRANSACTIONS));
}

static void expect_fewer(tw_ir *ir, tw_value *object, tw_value *count)
{
    tw_value *lower = SHL(count, COUNT_BITS);
    tw_value *borrow = BIT(ULT(add_to(ir, ADD(object, 4), NEGATE(lower)), lower));
    add_to(ir, object, NEGATE(SHL(ADD(SHR(count, LOWER_BITS), borrow), COUNT_BITS)));
}

// A count of zero is for a thread that leaves its arrival to transactions.
static tw_value *arrive(tw_ir *ir, tw_value *object, tw_value *count)
{
    tw_fence(ir, TW_SCOPE_BLOCK);
    tw_value *old = add_to(ir, object, NEGATE(count));
    tw_block *skip = tw_if(ir, EQ(AND(old, COUNT_MASK), count));
    tw_fence(ir, TW_SCOPE_BLOCK);
    tw_value *lower = SHR(tw_load(ir, word, ADD(object, 4)), COUNT_BITS);
    add_to(ir, object, OR(OR(SHL(AND(SHR(old, COUNT_BITS), UPPER_MASK), LOWER_BITS), lower), INT32_MIN));
    tw_end(ir, skip);
    return PACK(I32(0), old);
}

// The thread's own arrival keeps the phase from ending until the transactions are counted.
static tw_value *arrive_with_transactions(tw_ir *ir, tw_value *object, tw_value *change)
{
    tw_fence(ir, TW_SCOPE_BLOCK);
    tw_value *before = AND(add_to(ir, ADD(object, 4), change), COUNT_MASK);
    tw_value *had_some = BIT(NE(before, NO_TRANSACTIONS)),
             *has_none = BIT(EQ(ADD(before, change), NO_TRANSACTIONS));
    return arrive(ir, object, ADD(had_some, has_none));
}

void tw_expect_transactions(tw_ir *ir, tw_value *object, tw_value *change)
{
    add_to(ir, object, I32(1));
    arrive_with_transactions(ir, object, change);
}

void tw_arrive_after_copies(tw_front *f)
{
    tw_ir *ir = f->ir;
    tw_require(f, "arrive");
    tw_value *object = tw_read_shared_offset(f, 0, tw_take_space(f));
    if (tw_take(f, "noinc"))
        arrive(ir, object, I32(1));
}

static void build_arrival(tw_front *f, tw_value *object, bool drops)
{
    tw_ir *ir = f->ir;
    const bool has_transactions = tw_take(f, "expect_tx");
    tw_value *count = !has_transactions && f->at->operand_count > 2 ? tw_read(f, 2, TW_B32) : I32(1);
    if (drops)
        expect_fewer(ir, object, count);
    tw_write(f, 0, TW_B64,
             has_transactions ? arrive_with_transactions(ir, object, tw_read(f, 2, TW_B32))
                              : arrive(ir, object, count));
}

static void build_test(tw_front *f, tw_value *object)
{
    tw_ir *ir = f->ir;
    tw_value *phase =
        tw_take(f, "parity") ? SHL(tw_read(f, 2, TW_B32), PHASE_SHIFT) : HIGH(tw_read(f, 2, TW_B64));
    tw_write(f, 0, TW_PRED, SLT(XOR(tw_load(ir, word, object), phase), 0));
    tw_fence(ir, TW_SCOPE_BLOCK);
    if (f->at->operand_count > 3)
        tw_read(f, 3, TW_B32); // a time limit, which a test that never waits keeps
}

static void barrier_object(tw_front *f, tw_ir *ir)
{
    enum {
        INIT,
        INVALIDATE,
        EXPECT,
        COMPLETE,
        ARRIVE,
        DROP,
        TEST,
        TRY,
        PENDING
    };
    const int action =
        tw_require(f, "init inval expect_tx complete_tx arrive arrive_drop test_wait try_wait pending_count");
    while (tw_take(f, "release acquire relaxed cta cluster noComplete"))
        continue;
    if (action == PENDING) {
        tw_write(f, 0, TW_B32, AND(HIGH(tw_read(f, 1, TW_B64)), COUNT_MASK));
        return;
    }
    tw_value *object = tw_read_shared_offset(f, action >= ARRIVE, tw_take_space(f));
    if (action == INIT)
        initialise(ir, object, tw_read(f, 1, TW_B32));
    else if (action == EXPECT || action == COMPLETE)
        tw_expect_transactions(ir, object, MUL(tw_read(f, 1, TW_B32), action == EXPECT ? 1 : -1));
    else if (action == ARRIVE || action == DROP)
        build_arrival(f, object, action == DROP);
    else if (action != INVALIDATE)
        build_test(f, object);
}

// A block may ask to take over the work of one that has not started. It may always be refused, and here it
// is.
static void control_launch(tw_front *f, tw_ir *ir)
{
    enum {
        ANSWER_BYTES = 16
    };
    tw_require(f, "b128");
    if (tw_require(f, "query_cancel try_cancel")) {
        tw_require(f, "async");
        tw_require(f, "mbarrier::complete_tx::bytes");
        tw_take(f, "multicast::cluster::all");
        const int space = tw_take_space(f);
        tw_read_shared_offset(f, 0, space);
        tw_expect_transactions(ir, tw_read_shared_offset(f, 1, space), I32(-ANSWER_BYTES));
        return;
    }
    tw_items(f, tw_operand_at(f, 1), 2);
    tw_value *const zeros[] = {I32(0), I32(0), I32(0), I32(0)};
    if (!tw_require(f,
                    "is_canceled get_first_ctaid get_first_ctaid::x get_first_ctaid::y get_first_ctaid::z"))
        tw_write(f, 0, TW_PRED, BOOL(false));
    else
        tw_write_vector(f, 0, TW_B32, tw_take(f, "v4") ? 4 : 1, zeros);
}

const tw_form tw_mbarrier_forms[] = {
    {"mbarrier", "b", barrier_object, 0},
    {"clusterlaunchcontrol", "bp-", control_launch, 0},
    {0},
};

// Atomics that a device lacks: by compare-and-swap, or under a lock where it has none that wide.
#include "translate/lower/lower.h"

// What the word becomes.
static tw_value *updated(tw_ir *ir, const tw_value *atomic, tw_value *old)
{
    static const tw_op ops[] = {TW_ADD, TW_AND, TW_OR, TW_XOR, TW_UMIN, TW_UMAX, TW_SMIN, TW_SMAX};
    tw_value *x = atomic->arg[1];
    switch (atomic->access.atomic) {
    case TW_ATOMIC_EXCHANGE:
        return x;
    case TW_ATOMIC_CAS:
        return SELECT(EQ(old, atomic->arg[2]), x, old);
    case TW_ATOMIC_INC:
        return SELECT(ULT(old, x), ADD(old, 1), CONSTANT(x->type, 0));
    case TW_ATOMIC_DEC:
        return UMIN(SUB(old, 1), x);
    case TW_ATOMIC_FADD:
        old = BITCAST(x->type, old);
        // CUDA flushes subnormals here in global memory, and not in shared.
        if (x->type == TW_F32 && atomic->access.space == TW_GLOBAL)
            return BITS(FLUSH(FADD(FLUSH(old), FLUSH(x))));
        return BITS(FADD(old, x));
    default:
        return tw_binary(ir, ops[atomic->access.atomic], old, x);
    }
}

static tw_value *update_in_place(tw_ir *ir, const tw_value *atomic, tw_order order)
{
    tw_access access = atomic->access;
    access.order = (uint8_t)order;
    tw_value *old = tw_load(ir, access, atomic->arg[0]);
    tw_store(ir, access, atomic->arg[0], updated(ir, atomic, old));
    return BITCAST(atomic->type, old);
}

static bool has_float_add(const tw_ir *ir, const tw_value *atomic)
{
    if (atomic->access.space != TW_SHARED && atomic->access.space != TW_SPILLED)
        return tw_has(&ir->caps, atomic->type == TW_F32 ? TW_HAS_ATOMIC_ADD_F32 : TW_HAS_ATOMIC_ADD_F64);
    return atomic->access.space == TW_SHARED && atomic->type == TW_F32 &&
           tw_has(&ir->caps, TW_HAS_SHARED_ATOMIC_ADD_F32) && tw_has(&ir->caps, TW_HAS_SHARED_VIEWS);
}

tw_value *tw_lower_atomic(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    if (value->op != TW_ATOMIC)
        return NULL;
    if (value->access.space == TW_LOCAL)
        return update_in_place(ir, value, TW_PLAIN);
    if (value->access.atomic == TW_ATOMIC_INC && tw_is_const(value->arg[1], UINT32_MAX))
        return tw_atomic_op(ir, value->access, TW_ATOMIC_ADD, value->arg[0], CONSTANT(value->type, 1), NULL);
    if (value->access.atomic < TW_ATOMIC_FADD ||
        (value->access.atomic == TW_ATOMIC_FADD && has_float_add(ir, value)))
        return NULL;
    const tw_update update = tw_update_begin(ir, value->access, value->arg[0]);
    return BITCAST(value->type, tw_update_end(ir, &update, updated(ir, value, update.old)));
}

// A lock counts its uses, and is held while that is odd.
static const tw_access lock_word = {.space = TW_DEVICE, .bytes = 4, .order = TW_RELAXED};

static tw_value *lock_of(tw_ir *ir, tw_value *address)
{
    ir->needs.flags |= TW_NEEDS_LOG;
    tw_value *which = SHL(AND(SHR(address, 3), TW_LOCKS - 1), 2);
    return ADD(ADD(HEADER(log), which), offsetof(tw_log_header, locks));
}

// The holder of the lock finishes inside the loop, so lanes that move in step cannot starve it.
static tw_value *write_under_lock(tw_ir *ir, const tw_value *value)
{
    tw_value *lock = lock_of(ir, value->arg[0]);
    tw_variable *old = tw_variable_from(ir, I64(0)), *held = tw_variable_new(ir, TW_I32);
    tw_block *top = tw_end(ir, tw_block_new(ir));
    SET(held, I32(0));
    tw_block *skip = tw_if(ir, EQ(AND(tw_atomic_op(ir, lock_word, TW_ATOMIC_OR, lock, I32(1), NULL), 1), 0));
    tw_fence(ir, TW_SCOPE_DEVICE);
    if (value->op == TW_ATOMIC)
        SET(old, update_in_place(ir, value, TW_RELAXED));
    else
        tw_store(ir, value->access, value->arg[0], value->arg[1]);
    tw_fence(ir, TW_SCOPE_DEVICE);
    // Leaving depends on what the unlock reads, so no compiler can move the critical section past the loop.
    SET(held, tw_atomic_op(ir, lock_word, TW_ATOMIC_ADD, lock, I32(1), NULL));
    tw_end(ir, skip);
    tw_jump_if(ir, EQ(GET(held), 0), top);
    return GET(old);
}

// Readers take no lock, since many may be polling. They read again if a writer came between.
static tw_value *read_between_writes(tw_ir *ir, const tw_value *value)
{
    tw_value *lock = lock_of(ir, value->arg[0]);
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_value *before = AND(tw_load(ir, lock_word, lock), ~1);
    tw_fence(ir, TW_SCOPE_DEVICE);
    tw_value *result = tw_load(ir, value->access, value->arg[0]);
    tw_fence(ir, TW_SCOPE_DEVICE);
    tw_jump_if(ir, NE(tw_load(ir, lock_word, lock), before), top);
    return result;
}

// Programs take a relaxed vector for atomic, as CUB does with a sum and its flag. It is, on GPUs like
// NVIDIA's.
static bool may_tear(const tw_ir *ir, tw_access access)
{
    if (access.order < TW_RELAXED || tw_has(&ir->caps, TW_HAS_WARP32) ||
        tw_has(&ir->caps, TW_HAS_INDEPENDENT_LANES))
        return false;
    return access.bytes > (tw_has(&ir->caps, TW_HAS_ATOMIC64) ? 8 : 4);
}

tw_value *tw_lower_wide_atomic(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    if (!tw_is_access(value) || value->access.space != TW_DEVICE)
        return NULL;
    if (value->op == TW_ATOMIC ? value->type != TW_I64 || tw_has(&ir->caps, TW_HAS_ATOMIC64)
                               : !may_tear(ir, value->access))
        return NULL;
    return value->op == TW_LOAD ? read_between_writes(ir, value) : write_under_lock(ir, value);
}

// A kernel's side of common/board.h. Only what it does to memory that relays carry costs more than a test.
#include "common/board.h"
#include "translate/ir/flow.h"
#include "translate/lower/lower.h"

#define LOG_FIELD(field) ADD(HEADER(log), offsetof(tw_log_header, field))

static bool is_device_fence(const tw_value *value)
{
    return value->op == TW_FENCE && value->access.scope == TW_SCOPE_DEVICE;
}

static bool is_strong(const tw_value *value)
{
    return tw_is_access(value) && value->access.space <= TW_GLOBAL &&
           value->access.scope == TW_SCOPE_DEVICE &&
           (value->op == TW_ATOMIC || value->access.order >= TW_RELAXED);
}

bool tw_may_signal(tw_ir *ir)
{
    tw_order_blocks(ir);
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            if (is_device_fence(value) || is_strong(value))
                return true;
    return false;
}

// What a loop after the fence writes is data.
bool tw_mark_releases(tw_ir *ir, tw_error *error)
{
    if (!ir->shape.relaying)
        return true;
    if (!tw_find_loops(ir, error))
        return false;
    tw_find_dominators(ir);
    // By block id: that of the nearest fence before its end.
    const tw_block **fenced = tw_new(ir->arena, const tw_block *, ir->block_count);
    tw_each (i, ir->blocks) {
        const tw_block *block = ir->blocks.at[i], **fence = &fenced[block->id];
        *fence = i                                        ? fenced[block->forward.dominator->id]
                 : ir->shape.relaying == TW_RELAYED_ALONE ? block
                                                          : NULL;
        tw_each_value (value, block) {
            if (is_device_fence(value))
                *fence = block;
            else if (tw_is_access(value) && value->op != TW_LOAD && *fence)
                value->access.is_release = tw_loop_contains(block->loop, *fence);
        }
    }
    return true;
}

static tw_access device_access(uint8_t bytes, tw_order order)
{
    return (tw_access){.space = TW_DEVICE, .bytes = bytes, .order = (uint8_t)order};
}

static tw_value *is_watched(tw_ir *ir, tw_value *pointer)
{
    tw_value *granule = AND(LOW(SHR(pointer, TW_GRANULE_BITS)), TW_GRANULES - 1);
    tw_value *bits = tw_load(ir, device_access(8, TW_READ_ONLY), LOG_FIELD(watched));
    tw_value *word = tw_load(ir, device_access(4, TW_READ_ONLY), ADD(bits, ZEXT(MUL(SHR(granule, 5), 4))));
    return NE(AND(SHR(word, AND(granule, 31)), 1), 0);
}

static tw_value *on_board(tw_ir *ir, size_t offset)
{
    return ADD(tw_load(ir, device_access(8, TW_READ_ONLY), LOG_FIELD(board)), offset);
}

static void stamp(tw_ir *ir, tw_value *pointer, tw_access access)
{
    tw_block *skip = tw_if(ir, is_watched(ir, pointer));
    tw_value *number =
        tw_atomic_op(ir, device_access(4, TW_RELAXED), TW_ATOMIC_ADD, LOG_FIELD(stamps), I32(1), NULL);
    tw_value *table = on_board(ir, access.is_release ? offsetof(tw_board, stamps[TW_RELEASED])
                                                     : offsetof(tw_board, stamps[TW_SHOWN]));
    for (unsigned offset = 0; offset < access.bytes; offset += 8) {
        tw_value *at = ADD(pointer, offset), *slot = UREM(LOW(SHR(at, 2)), TW_STAMP_SLOTS);
        tw_value *tag = OR(AND(LOW(at), ~3), tw_stamp_tag(0, access.bytes));
        tw_store(ir, device_access(8, TW_RELAXED), ADD(table, ZEXT(MUL(slot, 8))), PACK(tag, number));
    }
    tw_fence(ir, TW_SCOPE_DEVICE);
    tw_end(ir, skip);
}

static void await_landing(tw_ir *ir, tw_value *pointer)
{
    const tw_access word = device_access(4, TW_RELAXED);
    ir->needs.flags |= TW_NEEDS_HOST_WRITES;
    tw_block *skip = tw_if(ir, is_watched(ir, pointer));
    tw_fence(ir, TW_SCOPE_DEVICE);
    tw_value *slot = UREM(LOW(SHR(pointer, TW_ARRIVAL_BITS)), TW_ARRIVAL_SLOTS);
    tw_value *arrival =
        tw_load(ir, word, ADD(on_board(ir, offsetof(tw_board, arrivals)), ZEXT(MUL(slot, 4))));
    tw_value *counter = on_board(ir, offsetof(tw_board, landed));
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_value *landed = tw_load(ir, word, counter);
    tw_fence(ir, TW_SCOPE_DEVICE);
    tw_jump_if(ir, EQ(ADD(landed, 1), arrival), top);
    tw_end(ir, skip);
}

// Atomics that only gather, with no fence before them, are data.
static bool may_be_flag(const tw_value *value)
{
    return value->access.is_release ||
           (is_strong(value) && (value->op == TW_STORE ||
                                 (value->op == TW_ATOMIC && value->access.atomic == TW_ATOMIC_EXCHANGE)));
}

static tw_value *lower_signal(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    if (!tw_is_access(value) || value->access.space != TW_GLOBAL)
        return NULL;
    if (may_be_flag(value))
        stamp(ir, value->arg[0], value->access);
    const bool reads = value->op == TW_LOAD || (value->op == TW_ATOMIC && value->uses);
    if (!reads || !is_strong(value) || !tw_has(&ir->caps, TW_HAS_HOST_WRITES))
        return NULL;
    tw_value *seen = tw_access_at(ir, value, TW_GLOBAL, value->arg[0]);
    await_landing(ir, value->arg[0]);
    return seen;
}

void tw_lower_signals(tw_ir *ir)
{
    if (ir->shape.relaying)
        tw_rewrite(ir, lower_signal, NULL);
}

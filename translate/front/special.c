// The special registers.
#include "translate/front/front.h"

enum {
    WARPS_PER_MULTIPROCESSOR = 64,
    CLOCK_STEP = 1024
};

tw_value *tw_thread_index(tw_ir *ir, unsigned axis)
{
    const uint32_t *block = ir->shape.block;
    return UREM(UDIV(THREAD(), (axis > 0 ? block[0] : 1) * (axis > 1 ? block[1] : 1)), block[axis]);
}

tw_value *tw_block_index(tw_ir *ir, unsigned axis)
{
    tw_value *first = axis == 0   ? HEADER(first_block_x)
                      : axis == 1 ? HEADER(first_block_y)
                                  : HEADER(first_block_z);
    return ADD(first, tw_leaf(ir, TW_GROUP, TW_I32, axis));
}

static tw_value *with_axis(tw_front *f, int which, tw_word selector)
{
    enum {
        THREAD_ID,
        BLOCK_SIZE,
        BLOCK_ID,
        GRID_SIZE,
        // A cluster is one block.
        CLUSTER_ID,
        CLUSTERS,
        PLACE_IN_CLUSTER,
        CLUSTER_SIZE
    };
    tw_ir *ir = f->ir;
    const int axis = tw_word_among(selector, "x y z w");
    if (axis < 0)
        tw_invalid(f, "this special register needs .x, .y or .z");
    if (axis < 0 || axis == 3)
        return I32(0);
    switch (which) {
    case THREAD_ID:
        return tw_thread_index(ir, (unsigned)axis);
    case BLOCK_SIZE:
        return I32(ir->shape.block[axis]);
    case BLOCK_ID:
    case CLUSTER_ID:
        return tw_block_index(ir, (unsigned)axis);
    case PLACE_IN_CLUSTER:
    case CLUSTER_SIZE:
        return I32(which == CLUSTER_SIZE);
    default:
        return axis == 0 ? HEADER(grid_x) : axis == 1 ? HEADER(grid_y) : HEADER(grid_z);
    }
}

// Where the device has no clock, time passes with each look at it, so that a timed wait still ends.
static tw_value *read_clock(tw_front *f)
{
    tw_ir *ir = f->ir;
    if (tw_has(&ir->caps, TW_HAS_CLOCK))
        return tw_emit(ir, (tw_value){.op = TW_CLOCK, .type = TW_I64});
    SET(f->clock, ADD(GET(f->clock), CLOCK_STEP));
    return GET(f->clock);
}

static tw_value *lane_mask(tw_ir *ir, int which)
{
    tw_value *own = SHL(I32(1), LANE()), *below = SUB(own, 1);
    tw_value *const masks[] = {own, below, OR(below, own), INVERT(below), INVERT(OR(below, own))};
    return masks[which];
}

// Cooperative groups finds its grid barrier through two of the environment registers.
tw_value *tw_grid_workspace(tw_ir *ir)
{
    tw_value *pointer = SUB(ADD(HEADER(log), offsetof(tw_log_header, grid_barrier)), HEADER(bias));
    ir->needs.flags |= TW_NEEDS_GRID_BARRIER;
    return SELECT(EQ(HEADER(is_cooperative), 0), I64(0), pointer);
}

tw_value *tw_special_register(tw_front *f, const tw_operand *operand)
{
    tw_ir *ir = f->ir;
    const tw_word name = operand->name;
    int which;
    if ((which = tw_word_among(
             name, "%tid %ntid %ctaid %nctaid %clusterid %nclusterid %cluster_ctaid %cluster_nctaid")) >= 0)
        return with_axis(f, which, operand->selector);
    if ((which = tw_word_among(name, "%lanemask_eq %lanemask_lt %lanemask_le %lanemask_ge %lanemask_gt")) >=
        0)
        return lane_mask(ir, which);
    if ((which = tw_word_among(name, "%cluster_ctarank %cluster_nctarank")) >= 0)
        return I32(which);
    if (tw_word_among(name, "%clock %clock64 %globaltimer %globaltimer_lo") >= 0)
        return read_clock(f);
    if (tw_word_among(name, "%clock_hi %globaltimer_hi") >= 0)
        return HIGH(read_clock(f));
    if ((which = tw_word_among(name, "%envreg1 %envreg2")) >= 0)
        return which ? LOW(tw_grid_workspace(ir)) : HIGH(tw_grid_workspace(ir));
    if ((which = tw_word_among(name, "%laneid %warpid %nwarpid %smid %nsmid %gridid %dynamic_smem_size "
                                     "%total_smem_size")) >= 0) {
        tw_value *dynamic = HEADER(dynamic_shared);
        tw_value *const values[] = {LANE(), SHR(THREAD(), 5), I32(WARPS_PER_MULTIPROCESSOR), I32(0), I32(1),
                                    I64(1), dynamic,          ADD(dynamic, ir->shared_bytes)};
        return values[which];
    }
    if (tw_word_among(name, "%reserved_smem_offset_end %reserved_smem_offset_cap") >= 0)
        return I32(TW_RESERVED_SHARED);
    if (!tw_word_starts(name, "%envreg") && !tw_word_starts(name, "%pm") &&
        !tw_word_is(name, "%current_graph_exec") && !tw_word_starts(name, "%reserved_smem_offset"))
        tw_invalid(f, "'%.*s' is not declared", TW_WORD(name));
    return I32(0);
}

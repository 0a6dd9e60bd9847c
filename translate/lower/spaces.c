// Finds the space behind each generic address, and tests for it at run time where that fails. Also reads the
// kernel's parameters from wherever they travel.
#include "translate/lower/lower.h"

// What an i64 may point into.
typedef enum target {
    UNKNOWN_YET,
    NO_WINDOW, // a global pointer, or no pointer at all
    SHARED,
    LOCAL,
    ANYTHING
} target;

typedef struct inference {
    uint8_t *values, *variables, *targets; // by id: of values, of variables, and of accesses' addresses
    bool has_window[ANYTHING];
} inference;

static target window_of(uint64_t upper_half)
{
    return upper_half == TW_SHARED_WINDOW ? SHARED : upper_half == TW_LOCAL_WINDOW ? LOCAL : NO_WINDOW;
}

static target join(target a, target b)
{
    return a == UNKNOWN_YET || a == b ? b : b == UNKNOWN_YET ? a : ANYTHING;
}

static target of_arithmetic(const tw_value *value, target x, target y)
{
    const tw_value *right = value->arg[1];
    const bool is_small = right->range.most <= UINT32_MAX;
    if (x == UNKNOWN_YET || y == UNKNOWN_YET)
        return UNKNOWN_YET;
    if (value->op == TW_ADD && (x == NO_WINDOW || y == NO_WINDOW))
        return x == NO_WINDOW ? y : x;
    if (value->op == TW_SUB && x == y && x != ANYTHING)
        return NO_WINDOW;
    if (value->op == TW_SUB && y == NO_WINDOW)
        return x;
    if (value->op == TW_AND && right->op == TW_CONST && (right->imm | UINT32_MAX) == UINT64_MAX)
        return x;
    if ((value->op == TW_OR || value->op == TW_XOR) && is_small)
        return x;
    return x == NO_WINDOW && y == NO_WINDOW && (value->op != TW_SHL || right->range.most < 32) ? NO_WINDOW
                                                                                               : ANYTHING;
}

static target infer(const inference *in, const tw_value *value)
{
    if (value->op == TW_UNDEF)
        return UNKNOWN_YET;
    if (value->type != TW_I64 || value->range.most <= UINT32_MAX)
        return NO_WINDOW;
    switch (value->op) {
    case TW_CONST:
        return window_of(value->imm >> 32);
    case TW_SEXT:
        return NO_WINDOW;
    case TW_GET:
        return in->variables[value->variable->id];
    case TW_SELECT:
        return join(in->values[value->arg[1]->id], in->values[value->arg[2]->id]);
    case TW_LOAD:
        return value->access.order == TW_READ_ONLY ? NO_WINDOW : ANYTHING;
    case TW_PACK:
        if (value->arg[1]->op == TW_CONST)
            return window_of(value->arg[1]->imm);
        return value->arg[1]->op == TW_ARGUMENT ? NO_WINDOW : ANYTHING;
    default:
        if (value->op < TW_ADD || value->op > TW_SMAX)
            return ANYTHING;
        return of_arithmetic(value, in->values[value->arg[0]->id], in->values[value->arg[1]->id]);
    }
}

static bool visit(inference *in, const tw_value *value)
{
    const bool is_set = value->op == TW_SET;
    uint8_t *known = is_set ? &in->variables[value->variable->id] : &in->values[value->id];
    const target now = join(*known, is_set ? in->values[value->arg[0]->id] : infer(in, value));
    const bool has_changed = now != *known;
    *known = (uint8_t)now;
    if (now == SHARED || now == LOCAL)
        in->has_window[now] = true;
    return has_changed;
}

static inference infer_all(tw_ir *ir)
{
    inference in = {tw_new(ir->arena, uint8_t, ir->value_count),
                    tw_new(ir->arena, uint8_t, ir->variable_count),
                    NULL,
                    {0}};
    tw_each (i, ir->leaves) {
        const tw_value *leaf = ir->leaves.at[i];
        visit(&in, leaf);
        // An address may have been made and taken apart again.
        if (leaf->op == TW_CONST)
            in.has_window[window_of(leaf->imm)] = true;
    }
    for (bool changed = true; changed;) {
        changed = false;
        tw_each (i, ir->blocks)
            tw_each_value (value, ir->blocks.at[i])
                changed |= visit(&in, value);
    }
    return in;
}

static tw_value *access_in(tw_ir *ir, const tw_value *value, target where)
{
    const tw_space space = where == SHARED ? TW_SHARED : where == LOCAL ? TW_LOCAL : TW_GLOBAL;
    return tw_access_at(ir, value, space, space == TW_GLOBAL ? value->arg[0] : LOW(value->arg[0]));
}

static tw_value *resolve_generic(tw_ir *ir, tw_value *value, void *user)
{
    const inference *in = user;
    if (!tw_is_access(value) || value->access.space != TW_GENERIC)
        return NULL;
    const target where = in->targets[value->id];
    if (where != ANYTHING)
        return access_in(ir, value, where);
    tw_variable *result = value->type ? tw_variable_new(ir, value->type) : NULL;
    tw_block *end = tw_block_new(ir);
    for (target window = LOCAL; window >= NO_WINDOW; window--) {
        if (window != NO_WINDOW && !in->has_window[window])
            continue;
        tw_value *upper_half = I32(window == SHARED ? TW_SHARED_WINDOW : TW_LOCAL_WINDOW);
        tw_block *other = window == NO_WINDOW ? end : tw_if(ir, EQ(HIGH(value->arg[0]), upper_half));
        tw_value *done = access_in(ir, value, window);
        if (result)
            SET(result, done);
        tw_jump(ir, end);
        ir->here = other;
    }
    return result ? GET(result) : I32(0);
}

static bool reads_parameter(const tw_value *value)
{
    return value->op == TW_LOAD && value->access.space == TW_PARAMETER;
}

// Where a parameter that is read from the arguments ends in them, or 0 if it has to come from memory.
static uint32_t end_in_arguments(const tw_ir *ir, const tw_value *load)
{
    const uint64_t room =
        TW_MIN(ir->caps.argument_bytes, tw_align_up(sizeof(tw_launch_header) + ir->parameter_bytes, 8));
    const uint64_t end = tw_align_up(sizeof(tw_launch_header) + load->arg[0]->imm + load->access.bytes, 8);
    return load->arg[0]->op == TW_CONST && end <= room ? (uint32_t)end : 0;
}

static tw_value *read_parameter(tw_ir *ir, const tw_value *load)
{
    const uint32_t end = end_in_arguments(ir, load);
    ir->needs.argument_bytes = TW_MAX(ir->needs.argument_bytes, end);
    ir->needs.flags |= end ? 0 : TW_NEEDS_PARAMETERS_IN_MEMORY;
    if (!end)
        return tw_load(ir,
                       (tw_access){.space = TW_DEVICE, .bytes = load->access.bytes, .order = TW_READ_ONLY},
                       ADD(HEADER(parameters), ZEXT(load->arg[0])));
    const size_t offset = sizeof(tw_launch_header) + load->arg[0]->imm;
    if (load->type != TW_V4)
        return tw_header(ir, offset, load->access.bytes);
    tw_value vector = {.op = TW_VECTOR, .type = TW_V4};
    for (unsigned i = 0; i < 4; i++)
        vector.arg[i] = tw_header(ir, offset + i * 4, 4);
    return tw_emit(ir, vector);
}

// printf returns the number of conversions in its format, or -1 when there is no format.
static tw_value *count_formats(tw_ir *ir, tw_value *format)
{
    tw_variable *count = tw_variable_from(ir, SELECT(EQ(format, 0), I32(-1), I32(0)));
    tw_variable *at = tw_variable_from(ir, format), *is_open = tw_variable_from(ir, BOOL(false));
    tw_block *skip = tw_if(ir, NE(format, 0)), *top = tw_end(ir, tw_block_new(ir));
    tw_value *letter = tw_load(ir, (tw_access){.space = TW_GENERIC, .bytes = 1}, GET(at));
    SET(count, ADD(GET(count), BIT(AND(GET(is_open), NE(letter, '%')))));
    SET(is_open, AND(EQ(letter, '%'), NOT(GET(is_open))));
    SET(at, ADD(GET(at), 1));
    tw_jump_if(ir, NE(letter, 0), top);
    tw_end(ir, skip);
    return GET(count);
}

static tw_value *lower_inputs(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    if (value->op == TW_COUNT_FORMATS)
        return count_formats(ir, value->arg[0]);
    return reads_parameter(value) ? read_parameter(ir, value) : NULL;
}

void tw_lower_spaces(tw_ir *ir)
{
    ir->needs.argument_bytes = sizeof(tw_launch_header);
    tw_rewrite(ir, lower_inputs, NULL);
    inference in = infer_all(ir);
    // The rewrite replaces addresses by new values, so each access keeps what was known of its own.
    in.targets = tw_new(ir->arena, uint8_t, ir->value_count);
    tw_each (i, ir->blocks)
        tw_each_value (value, ir->blocks.at[i])
            if (tw_is_access(value))
                in.targets[value->id] = in.values[value->arg[0]->id];
    tw_rewrite(ir, resolve_generic, &in);
}

// A block has few threads, so what depends only on their numbers is simply computed for each.
#include "translate/ir/lanes.h"

#include "translate/ir/build.h"

enum {
    MAX_STEPS = 250,
    MAX_DEPTH = 40,
    MAX_TABLES = 8192
};

tw_tabulator tw_tabulator_new(tw_ir *ir, const tw_spreads *divergence)
{
    return (tw_tabulator){.ir = ir,
                          .divergence = divergence,
                          .known = tw_new(ir->arena, tw_by_thread, ir->value_count),
                          .zeros = tw_new(ir->arena, uint32_t, ir->threads)};
}

static uint32_t evaluate(tw_op op, uint32_t x, uint32_t y)
{
    switch (op) {
    case TW_ADD:
        return x + y;
    case TW_SUB:
        return x - y;
    case TW_MUL:
        return x * y;
    case TW_SHL:
        return y < 32 ? x << y : 0;
    case TW_UDIV:
        return y ? x / y : 0;
    case TW_UREM:
        return y ? x % y : 0;
    case TW_AND:
        return x & y;
    case TW_OR:
        return x | y;
    case TW_XOR:
        return x ^ y;
    case TW_SHR:
        return x >> (y & 31);
    default:
        return (uint32_t)((int32_t)x >> (y & 31));
    }
}

// Whether the operation on the tables gives the result's table. If so, describes its rest.
static bool carries_over(const tw_value *value, const tw_by_thread *x, const tw_by_thread *y,
                         tw_by_thread *result)
{
    const tw_op op = value->op;
    const bool is_sum = op == TW_ADD || op == TW_SUB, is_product = op == TW_MUL || op == TW_SHL;
    if (op == TW_SHUFFLE || (op == TW_ADD && !(x->rest && y->rest))) {
        result->rest = x->rest | y->rest;
        result->rest_zeros = x->rest_zeros | y->rest_zeros;
        return op == TW_ADD || (tw_is_const(value->arg[0], UINT32_MAX) && !y->rest);
    }
    if (!x->rest && !y->rest)
        return is_sum || is_product || (value->type == TW_I32 && op != TW_SDIV);
    const uint32_t factor = evaluate(op, 1, y->offset);
    result->rest = value->id + 1;
    result->rest_zeros = is_sum ? TW_MIN(x->rest ? x->rest_zeros : 32, y->rest ? y->rest_zeros : 32)
                                : x->rest_zeros + (factor ? (uint32_t)__builtin_ctz(factor) : 32);
    return is_sum || (is_product && value->arg[1]->op == TW_CONST);
}

static tw_by_thread combine(tw_tabulator *t, const tw_value *value, tw_by_thread x, tw_by_thread y)
{
    const uint32_t threads = t->ir->threads;
    tw_by_thread result = {.steps = x.steps + y.steps + 1};
    if (!x.words || !y.words || result.steps > MAX_STEPS || !carries_over(value, &x, &y, &result))
        return (tw_by_thread){0};
    if (value->op == TW_ADD && (x.words == t->zeros || y.words == t->zeros)) {
        result.words = x.words == t->zeros ? y.words : x.words;
        result.offset = x.offset + y.offset;
        return result;
    }
    if (++t->tables > MAX_TABLES)
        return (tw_by_thread){0};
    uint32_t *words = tw_new(t->ir->arena, uint32_t, threads);
    for (uint32_t i = 0; i < threads; i++) {
        const uint32_t operand = tw_in_thread(&y, i), lane = i % TW_WARP_LANES;
        if (value->op != TW_SHUFFLE)
            words[i] = evaluate(value->op, tw_in_thread(&x, i), operand);
        else if (operand < TW_WARP_LANES && operand == tw_in_thread(&y, lane) && i - lane + operand < threads)
            words[i] = tw_in_thread(&x, i - lane + operand);
        else
            return (tw_by_thread){0};
    }
    result.words = words;
    return result;
}

static tw_by_thread tabulate(tw_tabulator *t, const tw_value *value, unsigned depth);

static tw_by_thread derive(tw_tabulator *t, const tw_value *value, unsigned depth)
{
    const tw_op op = value->op;
    if (op == TW_CONST)
        return (tw_by_thread){.words = t->zeros, .offset = (uint32_t)value->imm};
    if (op == TW_THREAD) {
        uint32_t *words = tw_new(t->ir->arena, uint32_t, t->ir->threads);
        for (uint32_t i = 0; i < t->ir->threads; i++)
            words[i] = i;
        return (tw_by_thread){.words = words};
    }
    if (!depth || value->type == TW_BOOL)
        return (tw_by_thread){0};
    if (op == TW_ZEXT || op == TW_SEXT || op == TW_LOW || (op == TW_PACK && value->arg[1]->op == TW_CONST))
        return tabulate(t, value->arg[0], depth - 1);
    if (op != TW_SHUFFLE && (op < TW_ADD || op > TW_SAR))
        return (tw_by_thread){0};
    tw_value *const *operands = value->arg + (op == TW_SHUFFLE);
    const tw_by_thread x = tabulate(t, operands[0], depth - 1);
    return x.words ? combine(t, value, x, tabulate(t, operands[1], depth - 1)) : x;
}

static bool is_same_in_warp(const tw_tabulator *t, const tw_value *value)
{
    return t->divergence && t->divergence->values[value->id] != TW_VARIES;
}

static tw_by_thread tabulate(tw_tabulator *t, const tw_value *value, unsigned depth)
{
    tw_by_thread *known = &t->known[value->id];
    if (known->steps)
        return *known;
    *known = derive(t, value, depth);
    if (!known->words && is_same_in_warp(t, value))
        *known = (tw_by_thread){.words = t->zeros, .rest = value->id + 1};
    known->steps++;
    return *known;
}

tw_by_thread tw_tabulate(tw_tabulator *t, const tw_value *value)
{
    return tabulate(t, value, MAX_DEPTH);
}

tw_value *tw_value_in_lane(tw_tabulator *t, tw_value *value, uint32_t lane)
{
    tw_ir *ir = t->ir;
    if (value->op == TW_CONST || is_same_in_warp(t, value))
        return value;
    if (value->op == TW_SHUFFLE)
        return tw_value_in_lane(t, value->arg[1], tw_in_thread(&t->known[value->arg[2]->id], lane));
    const uint32_t key[] = {value->id, lane};
    tw_value *twin = tw_map_get(&t->twins, key, sizeof key);
    if (twin)
        return twin;
    tw_value model = {.op = value->op, .type = value->type};
    tw_each_arg (a, value)
        model.arg[a] = tw_value_in_lane(t, value->arg[a], lane);
    tw_value *before = value;
    if (value->op == TW_THREAD) {
        model = (tw_value){.op = TW_AND, .type = TW_I32, .arg = {value, I32(-TW_WARP_LANES)}};
        before = tw_insert(ir, ir->entry, NULL, model);
        model = (tw_value){.op = TW_ADD, .type = TW_I32, .arg = {before, I32(lane)}};
    }
    twin = tw_insert(ir, before->block, before, model);
    *tw_map_slot(&t->twins, ir->arena, key, sizeof key) = twin;
    return twin;
}

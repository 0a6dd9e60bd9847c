// Control flow, and the choice of statements.
//
// A branch is as uniform as the scope inside it says. So a barrier or a shuffle, which stands only in a scope
// that is uniform enough, is reached by all its threads the same number of times. Every cycle counts down.
#include "tests/generated/builder.h"

enum {
    MAX_DEPTH = 4,
    MAX_REPEATS = 24, // no loop starts where a thread may come more often than this
    MAX_NODES = 5,
};

static void add_body(builder *build, const scope *here)
{
    for (uint32_t count = 1 + below(build, 4); count && build->budget > 0; count--)
        add_statement(build, here);
}

// A number below 8 that is the same in all the threads of the scope.
static value any_digit(builder *build, const scope *here)
{
    value source = here->uniform;
    if (here->level == THREAD)
        source = any_word(build);
    else
        assign(build, MAD, source, source, constant(1664525), constant(1013904223));
    return op2(build, AND, op2(build, SHR, source, constant(8 + below(build, 20))), constant(7));
}

static value any_condition(builder *build, const scope *here)
{
    if (here->level == THREAD && chance(build, 3)) {
        if (chance(build, 2))
            return op1(build, OPPOSITE, PICK(build, build->flags));
        return op2(build, BELOW, build->thread, constant(below(build, build->code->threads + 1)));
    }
    value digit = any_digit(build, here);
    return op2(build, BELOW, digit, constant(2 + below(build, 5)));
}

static void branch_if(builder *build, const scope *here, value label, value condition, bool unless)
{
    instruction *new = branch(build, label, condition, unless);
    if (here->level == BLOCK && chance(build, 2))
        new->ptx = "bra.uni";
}

static scope group_scope(builder *build, const scope *outer, value mask, value identity)
{
    value uniform = op3(build, MAD, identity, constant(0x632be5ab), outer->uniform);
    return (scope){GROUP, uniform, mask, .depth = outer->depth + 1, .repeats = outer->repeats};
}

// The scope inside a new construct: as uniform as the one outside, or less.
static scope inner_scope(builder *build, const scope *outer)
{
    scope inner = *outer;
    inner.depth++;
    if (outer->level == THREAD || (has(build, WITH(barrier)) && outer->level == BLOCK && chance(build, 3)))
        return inner;
    if (!has(build, WITH(warp)) || chance(build, 3))
        return chance(build, 6) ? inner : (scope){THREAD, .depth = inner.depth, .repeats = inner.repeats};
    if (chance(build, 4)) {
        uint32_t width = 4U << below(build, 3);
        value first = op2(build, AND, build->lane, constant(32 - width));
        value tile = op2(build, AND, op2(build, SHL, constant((1U << width) - 1), first), outer->mask);
        return group_scope(build, outer, tile,
                           op2(build, SHR, build->thread, constant((unsigned)__builtin_ctz(width))));
    }
    return outer->level == GROUP
               ? inner
               : group_scope(build, outer, outer->mask, op2(build, SHR, build->thread, constant(5)));
}

static value new_target(builder *build, scope *inner)
{
    return inner->targets[inner->target_count++] = fresh(build, 'L');
}

static void add_arms(builder *build, scope *inner, value condition)
{
    value end = new_target(build, inner), other = chance(build, 2) ? fresh(build, 'L') : end;
    branch(build, other, condition, true);
    add_body(build, inner);
    if (other.number != end.number) {
        branch(build, end, NOTHING, false)->ptx = "bra.uni";
        place(build, other);
        add_body(build, inner);
    }
    place(build, end);
}

static void add_if(builder *build, const scope *here)
{
    scope inner = inner_scope(build, here);
    add_arms(build, &inner, any_condition(build, &inner));
}

// The lanes part by a condition of their own, and a ballot tells each side who is with it.
static void add_split(builder *build, const scope *here)
{
    value side = any_condition(build, &(scope){.level = THREAD}), ballot = fresh(build, 'r');
    emit(build, BALLOT, "vote.sync.ballot.b32", ballot, side, here->mask, NOTHING);
    value mask = op3(build, SELECT, ballot, op2(build, XOR, ballot, here->mask), side);
    scope inner = group_scope(build, here, mask, mask);
    if (chance(build, 4))
        add_body(build, &inner);
    else
        add_arms(build, &inner, side);
}

static void add_loop(builder *build, const scope *here)
{
    scope inner = inner_scope(build, here);
    inner.repeats *= 4;
    value top = fresh(build, 'L'), next = new_target(build, &inner), end = new_target(build, &inner);
    value left = chance(build, 4) ? op1(build, MOVE, constant(3))
                                  : op2(build, SHR, any_digit(build, &inner), constant(1));
    bool tests_first = chance(build, 2);
    place(build, top);
    if (tests_first)
        branch_if(build, &inner, end, op2(build, EQUAL, left, constant(0)), false);
    add_body(build, &inner);
    place(build, next);
    assign(build, SUB, left, left, constant(1), NOTHING);
    branch_if(build, &inner, top, tests_first ? NOTHING : op2(build, GREATER, left, constant(UINT32_MAX)),
              false);
    place(build, end);
}

// Nodes with edges between any two, which mostly makes loops with several entries. Each chance to go back
// costs fuel.
static void add_tangle(builder *build, const scope *here)
{
    scope inner = inner_scope(build, here);
    uint32_t count = 2 + below(build, MAX_NODES - 1), turns = 3 + below(build, 4);
    inner.repeats *= turns;
    value nodes[MAX_NODES + 1], fuel = op1(build, MOVE, constant(turns));
    for (uint32_t i = 0; i <= count; i++)
        nodes[i] = i < count ? fresh(build, 'L') : new_target(build, &inner);
    value entry = nodes[1 + below(build, count - 1)];
    branch_if(build, &inner, entry, any_condition(build, &inner), false);
    for (uint32_t i = 0; i < count; i++) {
        place(build, nodes[i]);
        add_statement(build, &inner);
        uint32_t to = below(build, i + 1 < count ? count + 1 : i);
        value condition = any_condition(build, &inner);
        if (to <= i) {
            assign(build, SUB, fuel, fuel, constant(1), NOTHING);
            condition = op2(build, BOTH, condition, op2(build, GREATER, fuel, constant(0)));
        }
        branch_if(build, &inner, nodes[to], condition, false);
        if (chance(build, 6))
            branch(build, nodes[i + 1 + below(build, count - i)], NOTHING, false);
    }
    place(build, nodes[count]);
}

static void add_switch(builder *build, const scope *here)
{
    scope inner = inner_scope(build, here);
    value index = op2(build, AND, any_digit(build, &inner), constant(3)), end = new_target(build, &inner),
          cases[4];
    instruction *new = emit(build, SWITCH, NULL, NOTHING, index, NOTHING, NOTHING);
    for (int i = 0; i < 4; i++)
        new->operands[1 + i] = cases[i] = fresh(build, 'L');
    for (int i = 0; i < 4; i++) {
        place(build, cases[i]);
        if (!chance(build, 4))
            add_statement(build, &inner);
        if (!chance(build, 3))
            branch(build, end, NOTHING, false);
    }
    place(build, end);
}

// A break, a continue or an early return, across any number of constructs.
static void add_jump(builder *build, const scope *here)
{
    if (!here->target_count)
        return;
    value target = here->targets[below(build, here->target_count)];
    branch_if(build, here, target, any_condition(build, here), false);
}

// Any thread may exit anywhere: from then on nobody waits for it.
static void add_exit(builder *build, const scope *here)
{
    if (!build->from->wild && here->depth)
        return;
    uint32_t threads = build->code->threads, way = build->from->wild ? below(build, 3) : 2;
    value leaves = chance(build, 3) ? op2(build, GREATER, build->thread,
                                          constant(threads / 2 + below(build, threads / 2 + 1)))
                                    : op2(build, BELOW, any_word(build), constant(1U << 29));
    value stay = build->from->wild && chance(build, 2) ? fresh(build, 'L') : NOTHING;
    if (stay.type)
        branch(build, stay, leaves, true);
    store_results(build);
    if (build->in_kernel && way == 0)
        branch(build, build->end, stay.type ? NOTHING : leaves, false);
    else if (build->in_kernel && way == 1)
        emit_bare(build, RETURN, "ret")->guard = stay.type ? NOTHING : leaves;
    else
        emit_bare(build, EXIT, "exit")->guard = stay.type ? NOTHING : leaves;
    if (stay.type)
        place(build, stay);
}

typedef struct statement {
    void (*add)(builder *build, const scope *here);
    uint32_t weight, needs;
    level level;
    bool nests, repeats;
} statement;

static const statement statements[] = {
    {add_arithmetic, 12, 0, THREAD, false, false},
    {add_float, 1, WITH(float), THREAD, false, false},
    {add_access, 12, 0, THREAD, false, false},
    {add_pointer_use, 6, WITH(generic), THREAD, false, false},
    {add_atomic, 4, WITH(atomic), THREAD, false, false},
    {add_jump, 3, 0, THREAD, false, false},
    {add_exit, 2, WITH(exit), THREAD, false, false},
    {add_call, 3, WITH(call), THREAD, false, true},
    {add_shuffle, 5, WITH(warp), GROUP, false, false},
    {add_vote, 4, WITH(warp), GROUP, false, false},
    {add_barrier, 2, WITH(barrier), BLOCK, false, false},
    {add_exchange, 5, WITH(barrier), BLOCK, false, false},
    {add_if, 7, 0, THREAD, true, false},
    {add_split, 2, WITH(warp), GROUP, true, false},
    {add_switch, 1, WITH(tangle), THREAD, true, false},
    {add_loop, 6, 0, THREAD, true, true},
    {add_tangle, 3, WITH(tangle), THREAD, true, true},
};

static uint32_t weight_of(const builder *build, const scope *here, const statement *one)
{
    bool fits = has(build, one->needs) && here->level <= one->level &&
                (!one->nests || (here->depth < MAX_DEPTH && build->budget > 0)) &&
                (!one->repeats || here->repeats <= MAX_REPEATS);
    return fits ? one->weight : 0;
}

// Nothing outside a statement uses its new registers and labels, so any statement can be dropped.
void add_statement(builder *build, const scope *here)
{
    uint32_t total = 0, number = build->code->statements++, start = build->code->code.count;
    build->budget--;
    for (size_t i = 0; i < TW_COUNT(statements); i++)
        total += weight_of(build, here, &statements[i]);
    const statement *chosen = statements;
    for (uint32_t left = below(build, total); left >= weight_of(build, here, chosen); chosen++)
        left -= weight_of(build, here, chosen);
    chosen->add(build, here);
    if (build->from->dropped && build->from->dropped[number])
        build->code->code.count = start;
}

// Statements that the threads of a block, or the lanes of a group, run together.
#include "tests/generated/builder.h"

void barrier(builder *build)
{
    static const char *const spellings[] = {"bar.sync", "bar.sync", "barrier.sync", "barrier.sync.aligned"};
    const char *ptx = PICK(build, spellings);
    emit(build, BARRIER, ptx, NOTHING, constant(chance(build, 8) ? 1 + below(build, 3) : 0), NOTHING,
         NOTHING);
}

// A predicate that is true in about half of the threads, in very few, or in nearly all.
static value any_opinion(builder *build)
{
    static const uint32_t limits[] = {1, 8, 128, 248, 255};
    value bits = op2(build, AND, any_word(build), constant(255));
    return op2(build, BELOW, bits, constant(PICK(build, limits)));
}

// A result that all the threads share may steer them later.
static void absorb_uniform(builder *build, const scope *here, value result)
{
    absorb(build, result);
    if (result.type == 'p')
        result = op3(build, SELECT, constant(0x5bd1e995), constant(0), result);
    assign(build, ADD, here->uniform, here->uniform, result, NOTHING);
}

void add_barrier(builder *build, const scope *here)
{
    static const char *const spellings[] = {"bar.red.popc.u32", "bar.red.and.pred", "bar.red.or.pred"};
    if (chance(build, 2)) {
        barrier(build);
        return;
    }
    uint32_t way = below(build, 3);
    value opinion = any_opinion(build), result = fresh(build, way ? 'p' : 'r');
    emit(build, (opcode)(BARRIER_COUNT + way), spellings[way], result, constant(0), opinion, NOTHING);
    absorb_uniform(build, here, result);
}

void add_exchange(builder *build, const scope *here)
{
    (void)here;
    barrier(build);
    for (uint32_t count = 1 + below(build, 2); count; count--)
        read_others(build);
    barrier(build);
}

// Whether the lane that a shuffle read took part in it. Otherwise what it gave is unspecified.
static value source_is_there(builder *build, const scope *here, const instruction *shuffle, uint32_t width)
{
    static const opcode sources[] = {SUB, ADD, XOR};
    value lane = build->lane, distance = shuffle->operands[1], source;
    if (shuffle->op == SHUFFLE_INDEX) {
        value first = op2(build, AND, lane, constant(32 - width));
        source = op2(build, OR, first, op2(build, AND, distance, constant(width - 1)));
    } else {
        source = op2(build, sources[shuffle->op - SHUFFLE_UP], lane, distance);
    }
    source = op3(build, SELECT, source, lane, shuffle->results[1]);
    value yes = op2(build, EQUAL, lane, lane), present = fresh(build, 'r');
    emit(build, BALLOT, "vote.sync.ballot.b32", present, yes, here->mask, NOTHING);
    return op2(build, EQUAL, op2(build, AND, op2(build, SHR, present, source), constant(1)), constant(1));
}

void add_shuffle(builder *build, const scope *here)
{
    static const char *const modes[] = {"up", "down", "bfly", "idx"};
    uint32_t mode = below(build, 4), width = chance(build, 2) ? 32 : 2U << below(build, 4);
    value distance =
        chance(build, 3) ? op2(build, AND, any_word(build), constant(31)) : constant(below(build, width));
    value bounds = constant((32 - width) << 8 | (mode ? 31 : 0)), word = any_word(build),
          result = fresh(build, 'r');
    const char *ptx = spell(build, "shfl.sync.%s.b32", modes[mode]);
    instruction *new = emit(build, (opcode)(SHUFFLE_UP + mode), ptx, result, word, distance, bounds);
    new->operands[3] = here->mask;
    new->results[1] = fresh(build, 'p');
    instruction shuffle = *new;
    if (here->mask.type != '#' || has(build, WITH(exit)) || build->code->threads % 32)
        result = op3(build, SELECT, result, constant(7), source_is_there(build, here, &shuffle, width));
    absorb(build, result);
    if (chance(build, 4))
        absorb(build, shuffle.results[1]);
}

void add_vote(builder *build, const scope *here)
{
    static const struct {
        const char *ptx;
        opcode op, combine;
        char type;
    } votes[] = {
        {"vote.sync.ballot.b32", BALLOT, ADD, 'r'},    {"vote.sync.ballot.b32", BALLOT, ADD, 'r'},
        {"vote.sync.all.pred", VOTE_ALL, ADD, 'p'},    {"vote.sync.any.pred", VOTE_ANY, ADD, 'p'},
        {"match.any.sync.b32", MATCH, ADD, 'r'},       {"redux.sync.add.u32", WARP_REDUCE, ADD, 'r'},
        {"redux.sync.min.s32", WARP_REDUCE, MIN, 'r'},
    };
    if (chance(build, 8)) {
        emit(build, WARP_SYNC, "bar.warp.sync", NOTHING, here->mask, NOTHING, NOTHING);
        return;
    }
    uint32_t which = below(build, TW_COUNT(votes));
    opcode op = votes[which].op;
    value operand = op < MATCH ? any_opinion(build) : any_word(build),
          result = fresh(build, votes[which].type);
    if (op == MATCH)
        operand = op2(build, AND, operand, constant(6));
    emit(build, op, votes[which].ptx, result, operand, here->mask, NOTHING)->combine = votes[which].combine;
    if (here->level == GROUP && op != MATCH)
        absorb_uniform(build, here, result);
    else
        absorb(build, result);
}

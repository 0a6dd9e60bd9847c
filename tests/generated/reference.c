// Evaluates a program on the host. Each thread runs until it must wait for others; the programs have no
// races, so this order gives what any order gives.
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/random.h"
#include "tests/generated/program.h"

enum {
    WARP = 32,
    OWN_BYTES = 64,
    MAX_STEPS = 1 << 20, // of one thread; far more than the generator's loops allow
};

typedef struct thread {
    uint64_t *registers;
    uint32_t specials[SPECIAL_COUNT];
    uint32_t next, steps, depth, returns[MAX_FUNCTIONS];
    const instruction *waiting;
    bool exited;
    uint8_t own[MEMORY_COUNT - ARGUMENTS][OWN_BYTES];
} thread;

typedef struct machine {
    const program *code;
    uint32_t *labels;
    thread *threads; // of one block, filled up to whole warps with threads that have exited
    struct {
        uint8_t *bytes;
        size_t size;
    } memories[ARGUMENTS];
} machine;

static int64_t s32(uint64_t bits)
{
    return (int32_t)bits;
}

typedef union number {
    uint64_t bits;
    float single;
    double twice;
} number;

static float f32(uint64_t bits)
{
    return (number){bits}.single;
}

static double f64(uint64_t bits)
{
    return (number){bits}.twice;
}

static uint64_t f32_bits(float single)
{
    number result = {0};
    result.single = single;
    return result.bits;
}

static uint64_t f64_bits(double twice)
{
    return (number){.twice = twice}.bits;
}

static uint64_t compute(opcode op, uint64_t a, uint64_t b, uint64_t c)
{
    switch (op) {
#define X(name, ptx, types, result) \
    case name:                      \
        return (uint64_t)(result);
        COMPUTATIONS(X) // NOLINT(clang-analyzer-core.DivideZero): the generator makes no zero divisor
#undef X
    default:
        abort();
    }
}

static uint64_t get(const thread *self, value from)
{
    if (from.type == 'r' || from.type == 'x' || from.type == 'p')
        return self->registers[from.number];
    return from.type == '%' ? self->specials[from.number] : from.number;
}

static void set(thread *self, value to, uint64_t bits)
{
    if (to.type)
        self->registers[to.number] = to.type == 'x' ? bits : (uint32_t)bits;
}

static unsigned count_values(const value *values, unsigned most)
{
    unsigned count = 0;
    while (count < most && values[count].type)
        count++;
    return count;
}

static uint8_t *locate(const machine *host, thread *self, uint64_t address, size_t size)
{
    uint64_t which = address >> OFFSET_BITS, offset = low_bits(address, OFFSET_BITS);
    if (which >= MEMORY_COUNT || offset % size ||
        offset + size > (which < ARGUMENTS ? host->memories[which].size : OWN_BYTES))
        errx(EXIT_FAILURE, "the generator made a stray or misaligned access");
    return offset + (which < ARGUMENTS ? host->memories[which].bytes : self->own[which - ARGUMENTS]);
}

static void access_memory(const machine *host, thread *self, const instruction *at)
{
    unsigned count = count_values(at->op == LOAD ? at->results : at->operands + 2, 4);
    uint64_t address = get(self, at->operands[0]) + get(self, at->operands[1]);
    uint8_t *bytes = locate(host, self, address, (size_t)TW_MAX(count, 1) * at->width);
    for (unsigned i = 0; i < count; i++, bytes += at->width) {
        uint64_t old = 0, new = get(self, at->operands[2 + i]);
        uint64_t sign = (uint64_t)at->is_signed << (at->width * 8 - 1);
        memcpy(&old, bytes, at->width);
        set(self, at->results[i], (old ^ sign) - sign);
        if (at->op == ATOMIC)
            new = compute(at->combine, old, new, 0);
        if (at->op != LOAD)
            memcpy(bytes, &new, at->width);
    }
}

static void step(const machine *host, thread *self, const instruction *at)
{
    const value *in = at->operands;
    if (at->op < SHUFFLE_UP) {
        set(self, at->results[0], compute(at->op, get(self, in[0]), get(self, in[1]), get(self, in[2])));
    } else if (at->op < LOAD) {
        self->waiting = at;
    } else if (at->op <= ATOMIC) {
        access_memory(host, self, at);
    } else if (at->op == BRANCH || at->op == SWITCH || at->op == CALL) {
        if (at->op == CALL)
            self->returns[self->depth++] = self->next;
        self->next = host->labels[in[at->op == SWITCH ? 1 + get(self, in[0]) : 0].number];
    } else if (at->op == RETURN && self->depth) {
        self->next = self->returns[--self->depth];
    } else if (at->op == RETURN || at->op == EXIT) {
        self->exited = true;
    }
}

static void run_thread(const machine *host, thread *self)
{
    while (!self->exited && !self->waiting) {
        const instruction *at = &host->code->code.at[self->next++];
        if (++self->steps > MAX_STEPS)
            errx(EXIT_FAILURE, "the generator made a kernel that does not end");
        if (!at->guard.type || (get(self, at->guard) != 0) != at->unless)
            step(host, self, at);
    }
}

static uint32_t mask_of(const thread *self)
{
    const value *in = self->waiting->operands;
    return (uint32_t)get(self, in[count_values(in, TW_COUNT(self->waiting->operands)) - 1]);
}

// The lanes that take part in this lane's operation, or 0 while some have yet to arrive.
static uint32_t arrived(const thread *warp, const thread *self)
{
    if (!self->waiting || self->waiting->op >= BARRIER)
        return 0;
    uint32_t mask = mask_of(self), members = 0;
    for (unsigned lane = 0; lane < WARP; lane++) {
        if (!(mask >> lane & 1) || warp[lane].exited)
            continue;
        if (warp[lane].waiting != self->waiting || mask_of(&warp[lane]) != mask)
            return 0;
        members |= 1U << lane;
    }
    return members;
}

static void shuffle(thread *warp, int lane, uint32_t members)
{
    const instruction *at = warp[lane].waiting;
    int b = (int)(get(&warp[lane], at->operands[1]) & 31),
        c = (int)(get(&warp[lane], at->operands[2]) & 0x1f1f);
    int segment = c >> 8, limit = (lane & segment) | (c & 31 & ~segment);
    const int sources[] = {lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
    int source = sources[at->op - SHUFFLE_UP];
    bool inside = at->op == SHUFFLE_UP ? source >= limit : source <= limit;
    source = inside ? source : lane;
    // What an absent lane gives is unspecified. A program that used this value would differ from CUDA.
    set(&warp[lane], at->results[0], members >> source & 1 ? get(&warp[source], at->operands[0]) : 0xbadbad);
    set(&warp[lane], at->results[1], inside);
}

static uint64_t gather(const thread *warp, const thread *self, uint32_t members)
{
    const instruction *at = self->waiting;
    uint64_t mine = get(self, at->operands[0]), total = mine;
    uint32_t ballot = 0;
    for (unsigned lane = 0; lane < WARP; lane++) {
        if (!(members >> lane & 1))
            continue;
        uint64_t theirs = get(&warp[lane], at->operands[0]);
        ballot |= (uint32_t)(at->op == MATCH ? theirs == mine : theirs != 0) << lane;
        if (at->op == WARP_REDUCE && &warp[lane] != self)
            total = compute(at->combine, total, theirs, 0);
    }
    if (at->op == VOTE_ALL || at->op == VOTE_ANY)
        return at->op == VOTE_ALL ? ballot == members : ballot != 0;
    return at->op == WARP_REDUCE ? total : ballot;
}

// The results of these operations are new registers, so writing one lane's never changes another's operands.
static bool release_lanes(thread *warp)
{
    uint32_t released = 0;
    for (int lane = 0; lane < WARP; lane++) {
        uint32_t members = arrived(warp, &warp[lane]);
        if (members && warp[lane].waiting->op <= SHUFFLE_INDEX)
            shuffle(warp, lane, members);
        else if (members)
            set(&warp[lane], warp[lane].waiting->results[0], gather(warp, &warp[lane], members));
        released |= members;
    }
    for (int lane = 0; lane < WARP; lane++)
        if (released >> lane & 1)
            warp[lane].waiting = NULL;
    return released;
}

// False when every thread has exited.
static bool release_barrier(const machine *host)
{
    const instruction *at = NULL;
    uint32_t live = 0, count = 0;
    for (thread *self = host->threads; self < host->threads + host->code->threads; self++) {
        if (self->exited)
            continue;
        if (self->waiting->op < BARRIER || (at && self->waiting != at))
            errx(EXIT_FAILURE, "the generator made a deadlock");
        at = self->waiting;
        live++;
        count += get(self, at->operands[1]) != 0;
    }
    for (thread *self = host->threads; at && self < host->threads + host->code->threads; self++) {
        set(self, at->results[0],
            at->op == BARRIER_COUNT ? count
            : at->op == BARRIER_ALL ? count == live
                                    : count > 0);
        self->waiting = NULL;
    }
    return at;
}

static void spread(uint32_t *specials, uint32_t index, const unsigned *sizes)
{
    for (int axis = 0; axis < 3; axis++) {
        specials[axis] = index % sizes[axis];
        specials[3 + axis] = sizes[axis];
        index /= sizes[axis];
    }
}

static void run_block(const machine *host, uint32_t block)
{
    const program *code = host->code;
    for (uint32_t i = 0; i < tw_align_up(code->threads, WARP); i++) {
        thread *self = &host->threads[i];
        *self = (thread){.registers = self->registers, .next = code->entry, .exited = i >= code->threads};
        spread(self->specials + TID, i, code->launch.block);
        spread(self->specials + CTAID, block, code->launch.grid);
        self->specials[LANEID] = i % WARP;
    }
    do {
        for (thread *warp = host->threads; warp < host->threads + code->threads; warp += WARP)
            do {
                for (int lane = 0; lane < WARP; lane++)
                    run_thread(host, &warp[lane]);
            } while (release_lanes(warp));
    } while (release_barrier(host));
}

static void add_memory(machine *host, tw_arena *arena, memory which, const void *contents, size_t size)
{
    host->memories[which].bytes = tw_arena_alloc(arena, size);
    host->memories[which].size = size;
    if (contents)
        memcpy(host->memories[which].bytes, contents, size);
}

const uint8_t *program_evaluate(program *code)
{
    tw_arena *arena = &code->arena;
    machine host = {.code = code,
                    .labels = tw_new(arena, uint32_t, code->names),
                    .threads = tw_new(arena, thread, code->threads + WARP)};
    tw_each (i, code->code)
        if (code->code.at[i].op == LABEL)
            host.labels[code->code.at[i].operands[0].number] = i;
    for (uint32_t i = 0; i < code->threads; i++)
        host.threads[i].registers = tw_new(arena, uint64_t, code->names);
    uint64_t pointer = (uint64_t)BUFFER << OFFSET_BITS;
    add_memory(&host, arena, BUFFER, code->launch.buffer, code->launch.size);
    add_memory(&host, arena, BUFFER_POINTER, &pointer, sizeof pointer);
    add_memory(&host, arena, PARAMETERS, code->launch.bytes, sizeof code->launch.bytes);
    add_memory(&host, arena, CONSTANTS, code->table, sizeof code->table);
    add_memory(&host, arena, VARIABLES, code->table, sizeof code->table);
    add_memory(&host, arena, SHARED_SLOTS, NULL, code->slot_bytes);
    add_memory(&host, arena, SHARED_REST, NULL, code->rest_bytes);
    for (uint32_t block = 0; block < code->blocks; block++)
        run_block(&host, block);
    return host.memories[BUFFER].bytes;
}

// What the parts of the generator share.
//
// A seed must give the same program with every compiler, so no expression has two parts that draw random
// numbers or emit instructions.
#ifndef TW_TESTS_GENERATED_BUILDER_H
#define TW_TESTS_GENERATED_BUILDER_H

#include "tests/conformance/random.h"
#include "tests/generated/program.h"

// Which threads are sure to come this way together, unless they have exited.
typedef enum level {
    BLOCK,
    GROUP,
    THREAD
} level;

enum {
    MAX_TARGETS = 12,
    CELLS = 48, // words of 8 bytes for atomics from many threads
};

#define CELL_START 0x3ff00f003f80f000

typedef struct scope {
    level level;
    value uniform; // the same in all those threads
    value mask;    // their lanes
    unsigned depth;
    uint32_t repeats;           // at most how often a thread comes this way
    value targets[MAX_TARGETS]; // labels around it that are as uniform as it is
    unsigned target_count;
} scope;

// Memory that no two threads race for: each has its own part, or none writes, or all use commuting atomics.
typedef struct area {
    const char *space;
    value base; // a variable, or nothing for the buffer
    uint32_t offset, size;
    bool per_thread;
    uint32_t needs; // features
} area;

enum {
    GLOBAL_SLOT,
    SHARED_SLOT,
    LOCAL_SLOT,
    GLOBAL_BYTES,
    SHARED_BYTES,
    FIRST_READ_ONLY,
    INPUT = FIRST_READ_ONLY,
    CONSTANT_TABLE,
    VARIABLE_TABLE,
    PARAMETER_BYTES,
    GLOBAL_CELLS,
    SHARED_CELLS,
    RESULT_SLOT,
    AREA_COUNT
};

typedef struct function {
    value label;
    level level;
    bool returns_pair;
} function;

typedef struct builder {
    program *code;
    const recipe *from;
    uint64_t random;
    uint32_t features;
    int budget; // of statements
    area areas[AREA_COUNT];
    function functions[MAX_FUNCTIONS];
    unsigned current;
    bool in_kernel;
    // The registers of the current function. Statements read and change the last four lists.
    value buffer, thread, first_thread, lane, end;
    value words[6], longs[2], flags[3], pointers[2];
} builder;

#define NOTHING ((value){0})
#define PICK(build, array) (array)[below(build, TW_COUNT(array))]

static inline uint32_t below(builder *build, uint64_t limit)
{
    return random_below(&build->random, limit);
}

static inline bool chance(builder *build, uint32_t count)
{
    return one_in(&build->random, count);
}

static inline bool has(const builder *build, uint32_t features)
{
    return (build->features & features) == features;
}

static inline value constant(uint64_t number)
{
    return (value){.type = '#', .number = number};
}

static inline value variable(const char *name, memory which, uint32_t offset)
{
    return (value){'&', (uint64_t)which << OFFSET_BITS | offset, name};
}

// builder.c. A pointer to an instruction is good until the next is emitted.
value fresh(builder *build, char type);
const char *spell(builder *build, const char *format, ...) TW_PRINTF(2);
instruction *emit(builder *build, opcode op, const char *ptx, value result, value a, value b, value c);
instruction *emit_bare(builder *build, opcode op, const char *ptx);
instruction *assign(builder *build, opcode op, value result, value a, value b, value c);
value op1(builder *build, opcode op, value a);
value op2(builder *build, opcode op, value a, value b);
value op3(builder *build, opcode op, value a, value b, value c);
void place(builder *build, value label);
instruction *branch(builder *build, value label, value guard, bool unless);
void maybe_guard(builder *build, instruction *last);
value any_word(builder *build);
// Mixes a result into the registers that are stored at the end.
void absorb(builder *build, value result);
void add_arithmetic(builder *build, const scope *here);
void add_float(builder *build, const scope *here);

// memory.c
instruction *emit_access(builder *build, opcode op, const char *space, value address, uint32_t offset,
                         unsigned width, const value *data, unsigned count);
value load(builder *build, const char *space, value address, uint32_t offset, unsigned width);
value part_of(builder *build, const area *where, value thread);
value own_pointer(builder *build);
void read_others(builder *build);
void store_results(builder *build);
void add_access(builder *build, const scope *here);
void add_pointer_use(builder *build, const scope *here);
void add_atomic(builder *build, const scope *here);

// together.c
void barrier(builder *build);
void add_barrier(builder *build, const scope *here);
void add_exchange(builder *build, const scope *here);
void add_shuffle(builder *build, const scope *here);
void add_vote(builder *build, const scope *here);

// control.c
void add_statement(builder *build, const scope *here);

// generate.c
void add_call(builder *build, const scope *here);

#endif

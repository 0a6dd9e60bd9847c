// A generated program: a flat list of instructions, which can be printed as PTX and evaluated on the host.
#ifndef TW_TESTS_GENERATED_PROGRAM_H
#define TW_TESTS_GENERATED_PROGRAM_H

#include "common/arena.h"
#include "tests/conformance/gpu.h"

// Each row: a name, the PTX, the types of the result and the operands, and the result in terms of a, b and c.
// Types are r for 32 bits, x for 64 and p for a predicate; n is a shift count, d and D are divisors.
#define ARITHMETIC(X)                                                    \
    X(ADD, "add.s32", "rrr", a + b)                                      \
    X(SUB, "sub.s32", "rrr", a - b)                                      \
    X(MUL, "mul.lo.s32", "rrr", (a) * (b))                               \
    X(MAD, "mad.lo.s32", "rrrr", (a) * (b) + c)                          \
    X(MUL_HIGH, "mul.hi.u32", "rrr", (a) * (b) >> 32)                    \
    X(DIVIDE, "div.s32", "rrd", s32(a) / s32(b))                         \
    X(REMAINDER, "rem.u32", "rrd", a % b)                                \
    X(MIN, "min.s32", "rrr", s32(a) < s32(b) ? a : b)                    \
    X(MAX, "max.u32", "rrr", a > b ? a : b)                              \
    X(AND, "and.b32", "rrr", (a) & (b))                                  \
    X(OR, "or.b32", "rrr", a | b)                                        \
    X(XOR, "xor.b32", "rrr", a ^ b)                                      \
    X(NOT, "not.b32", "rr", ~a)                                          \
    X(SHL, "shl.b32", "rrn", b < 32 ? a << b : 0)                        \
    X(SHR, "shr.u32", "rrn", b < 32 ? a >> b : 0)                        \
    X(SHR_SIGNED, "shr.s32", "rrn", s32(a) >> TW_MIN(b, 31))             \
    X(FUNNEL, "shf.r.wrap.b32", "rrrr", (b << 32 | a) >> (c & 31))       \
    X(POPC, "popc.b32", "rr", __builtin_popcountll(a))                   \
    X(SELECT, "selp.b32", "rrrp", c ? a : b)                             \
    X(EXTEND8, "cvt.s32.s8", "rr", (int8_t)a)                            \
    X(NARROW, "cvt.u32.u64", "rx", a)                                    \
    X(WIDEN, "cvt.u64.u32", "xr", a)                                     \
    X(WIDEN_SIGNED, "cvt.s64.s32", "xr", s32(a))                         \
    X(MUL_WIDE, "mul.wide.u32", "xrr", (a) * (b))                        \
    X(MAD_WIDE, "mad.wide.s32", "xrrx", (uint64_t)(s32(a) * s32(b)) + c) \
    X(ADD64, "add.s64", "xxx", a + b)                                    \
    X(MAD64, "mad.lo.s64", "xxxx", (a) * (b) + c)                        \
    X(REMAINDER64, "rem.u64", "xxD", a % b)                              \
    X(MIN64, "min.s64", "xxx", (int64_t)a < (int64_t)b ? a : b)          \
    X(MAX64, "max.u64", "xxx", a > b ? a : b)                            \
    X(XOR64, "xor.b64", "xxx", a ^ b)                                    \
    X(SHL64, "shl.b64", "xxn", b < 64 ? a << b : 0)                      \
    X(SHR64, "shr.u64", "xxn", b < 64 ? a >> b : 0)                      \
    X(SELECT64, "selp.b64", "xxxp", c ? a : b)                           \
    X(BELOW, "setp.lo.u32", "prr", a < b)                                \
    X(GREATER, "setp.gt.s32", "prr", s32(a) > s32(b))                    \
    X(LESS64, "setp.lt.s64", "pxx", (int64_t)a < (int64_t)b)             \
    X(BOTH, "and.pred", "ppp", (a) & (b))                                \
    X(DIFFERENT, "xor.pred", "ppp", a ^ b)                               \
    X(OPPOSITE, "not.pred", "pp", !a)

// Operations that are not chosen at random, as they need operands of a certain sort.
#define OTHER_COMPUTATIONS(X)                                                \
    X(MOVE, "mov.b32", "rr", a)                                              \
    X(MOVE64, "mov.b64", "xx", a)                                            \
    X(EQUAL, "setp.eq.u32", "prr", a == b)                                   \
    X(SECOND, "", "xxx", b)                                                  \
    X(INCREMENT, "", "rrr", a >= b ? 0 : a + 1)                              \
    X(TO_F32, "cvt.rn.f32.s32", "rr", f32_bits((float)s32(a)))               \
    X(TO_F64, "cvt.rn.f64.s32", "xr", f64_bits((double)s32(a)))              \
    X(ADD_F32, "add.rn.f32", "rrr", f32_bits(f32(a) + f32(b)))               \
    X(ADD_F64, "add.rn.f64", "xxx", f64_bits(f64(a) + f64(b)))               \
    X(FMA_F32, "fma.rn.f32", "rrrr", f32_bits(fmaf(f32(a), f32(b), f32(c)))) \
    X(FMA_F64, "fma.rn.f64", "xxxx", f64_bits(fma(f64(a), f64(b), f64(c))))  \
    X(IS_GLOBAL, "isspacep.global", "px", a >> OFFSET_BITS == BUFFER)        \
    X(IS_LOCAL, "isspacep.local", "px", a >> OFFSET_BITS >= LOCALS)

#define COMPUTATIONS(X) ARITHMETIC(X) OTHER_COMPUTATIONS(X)

typedef enum opcode {
#define X(name, ptx, types, result) name,
    COMPUTATIONS(X)
#undef X
    // Lanes wait for each other at these. The mask is the last operand.
    SHUFFLE_UP,
    SHUFFLE_DOWN,
    SHUFFLE_XOR,
    SHUFFLE_INDEX,
    BALLOT,
    VOTE_ALL,
    VOTE_ANY,
    MATCH,
    WARP_REDUCE,
    WARP_SYNC,
    // And the whole block waits at these.
    BARRIER,
    BARRIER_COUNT,
    BARRIER_ALL,
    BARRIER_ANY,
    // An address, an offset, and what is stored.
    LOAD,
    STORE,
    ATOMIC,
    // Labels are operands, and SWITCH has an index before them.
    LABEL,
    BRANCH,
    SWITCH,
    CALL,
    RETURN,
    EXIT,
    TEXT, // a declaration or a brace, with no effect on the host
} opcode;

enum {
    MAX_FUNCTIONS = 4, // with the kernel
    OFFSET_BITS = 24,  // on the host, an address is the number of a memory and an offset of this many bits
    TABLE_BYTES = 256,
    LOCAL_BYTES = 32,
    RESULT_BYTES = 48,
};

typedef enum memory {
    BUFFER = 1,
    BUFFER_POINTER,
    PARAMETERS,
    CONSTANTS,
    VARIABLES,
    SHARED_SLOTS,
    SHARED_REST,
    // Each thread has its own of these. There is no recursion, so every function needs only one frame.
    ARGUMENTS,
    LOCALS,
    MEMORY_COUNT = LOCALS + MAX_FUNCTIONS
} memory;

typedef struct value {
    // r, x or p: a register. '#': a constant. 'L': a label. '&': a variable, whose address is the number.
    // '%': a special register. 0: nothing.
    char type;
    uint64_t number;
    const char *name; // of a variable or a special register
} value;

// The numbers of special registers. The first four have an x, a y and a z.
enum {
    TID = 0,
    NTID = 3,
    CTAID = 6,
    NCTAID = 9,
    LANEID = 12,
    SPECIAL_COUNT
};

typedef struct instruction {
    opcode op;
    const char *ptx;
    value guard;
    bool unless;
    value results[4], operands[6];
    unsigned width; // of each element in memory, in bytes
    bool is_signed;
    opcode combine; // what ATOMIC and WARP_REDUCE compute
} instruction;

typedef struct program {
    tw_arena arena;
    tw_list(instruction) code; // whole functions, the kernel last
    uint32_t entry;
    uint32_t names; // registers and labels are numbered below this
    gpu_launch launch;
    uint32_t threads, blocks;
    uint32_t results_offset; // in the buffer, where each thread leaves RESULT_BYTES
    uint32_t slot_bytes, rest_bytes;
    uint8_t table[TABLE_BYTES]; // the contents of both the constants and the variables
    uint32_t statements;
} program;

#define FEATURES(X) \
    X(shared) X(local) X(generic) X(barrier) X(warp) X(atomic) X(call) X(exit) X(tangle) X(float)

enum {
#define X(name) BIT_##name,
    FEATURES(X)
#undef X
};

#define WITH(name) (1U << BIT_##name)

typedef struct recipe {
    uint64_t seed;
    uint32_t size;    // about this many statements
    uint32_t without; // features
    bool wild;        // else exits stand only at the top of the kernel, and tangles only where nothing waits
    const bool *dropped; // NULL, or a flag for each statement; the others stay exactly as they were
} recipe;

// Free it with tw_arena_free.
void program_generate(program *new, const recipe *from);
const char *program_print(program *code);
// Runs it over a copy of its buffer, and returns that. A deadlock or a stray access ends the process.
const uint8_t *program_evaluate(program *code);

#endif

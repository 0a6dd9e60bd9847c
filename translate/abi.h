// What a translated kernel and the code that launches it agree on.
#ifndef TW_TRANSLATE_ABI_H
#define TW_TRANSLATE_ABI_H

#include <stdint.h>

#include "common/cuda_limits.h"

// The start of every kernel's arguments. The first of the CUDA parameters follow it, and the kernel may want
// all of them in memory as well. A "device address" is the back end's own; a "pointer" is what the program
// sees.
//
// One CUDA block is one one-dimensional work-group. A grid may be cut into several dispatches: the group
// with id (x, y, z) runs block first_block + (x, y, z).
typedef struct tw_launch_header {
    uint64_t bias;      // added to a pointer, gives its device address; but see below
    uint64_t variables; // pointer to the module's variables
    uint64_t log;       // device address of the tw_log_header
    uint64_t
        parameters; // device address of the parameters when they are in memory, aligned as they ask and to 16
    uint64_t scratch; // device address of scratch_bytes for each group of this dispatch, aligned to 256
    uint32_t grid_x;
    uint32_t first_block_x;
    uint16_t grid_y, grid_z;
    uint16_t first_block_y, first_block_z;
    uint32_t dynamic_shared; // as the program asked for it
    uint32_t is_cooperative; // 1 when all blocks run at once, so that they may wait for each other
} tw_launch_header;

// A kernel that is compiled as relocated finds each pointer's bias in a table, whose device address is `bias`
// less TW_TABLE_MARK. The table has 64 bits for each granule of the window, in the order of the pointers' low
// 40 bits. With TW_IS_LEAF, the rest of them is the offset in the table of a bias for each page of the
// granule. The mark makes negative the pointers that a kernel derives from device addresses, which take
// `bias` itself.
enum {
    TW_PAGE_BITS = 12,
    TW_GRANULE_BITS = 21,
    TW_GRANULES = 1 << (40 - TW_GRANULE_BITS),
    TW_IS_LEAF = 1,
};

#define TW_GRANULE_BYTES ((uint64_t)1 << TW_GRANULE_BITS)
#define TW_TABLE_MARK ((uint64_t)1 << 62)

typedef enum tw_fault {
    TW_FAULT_NONE,
    TW_FAULT_TRAP,
    TW_FAULT_ASSERT,
    TW_FAULT_STACK,   // a thread's call stack is full
    TW_FAULT_SURFACE, // an access beyond a surface's edge
    TW_FAULT_FREE,    // of what malloc did not give
} tw_fault;

enum {
    TW_LOCKS = 256,
    TW_HEAP_UNIT = 16,
};

// The heap of device malloc. The host sets the first two fields before a kernel needs them.
typedef struct tw_heap_header {
    uint64_t blocks; // pointer to the units, followed by a bit for each; the bits start as zeros
    uint32_t units;  // a multiple of 32
    uint32_t asked;  // units in blocks, or being looked for
    uint32_t held;   // units in blocks
    uint32_t unused[3];
} tw_heap_header;

// Device memory in which kernels leave output and faults. Records follow the header. The host zeroes
// `used` after reading them.
typedef struct tw_log_header {
    uint32_t fault;           // a tw_fault
    uint32_t used;            // records asked for; those past TW_LOG_RECORDS were dropped
    uint32_t grid_barrier[2]; // cooperative groups' workspace; starts as zeros
    uint32_t locks[TW_LOCKS]; // for atomics wider than the device's; start as zeros
    tw_heap_header heap;
    // For kernels that are compiled as relayed.
    uint64_t stamps;  // the low half counts them
    uint64_t board;   // device address of the tw_board
    uint64_t watched; // device address of a bit for each granule: whether a relay carries any of it
} tw_log_header;

enum {
    TW_LOG_RECORDS = 1 << 15,
    TW_LOG_ARGUMENT_BYTES = 256
};

typedef enum tw_record_kind {
    TW_RECORD_PRINTF = 1,
    TW_RECORD_ASSERT
} tw_record_kind;

typedef struct tw_log_record {
    uint32_t kind; // a tw_record_kind
    uint32_t size; // bytes of `arguments` that were written; may be more than the format needs
    uint64_t text; // pointer to the format, or to the asserted expression
    union {
        // printf's, each aligned to its own size: 4 bytes for an int, 8 for a long, double or pointer.
        uint8_t arguments[TW_LOG_ARGUMENT_BYTES];
        struct {
            uint64_t file, function; // pointers to text
            uint32_t line;
            uint32_t block[3], thread[3];
        } assertion;
    };
} tw_log_record;
_Static_assert(TW_LOG_RECORDS * sizeof(tw_log_record) == TW_PRINTF_BYTES, "clients report this size");

#endif

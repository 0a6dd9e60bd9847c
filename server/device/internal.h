// The parts of a context, as the files of the shared layer see each other.
#ifndef TW_SERVER_DEVICE_INTERNAL_H
#define TW_SERVER_DEVICE_INTERNAL_H

#include <sys/queue.h>

#include "common/map.h"
#include "server/device/backend.h"
#include "server/device/cache.h"

enum {
    TW_STAGING_BYTES = 128 << 10, // for each batch
    TW_READ_PAGES = 16,
    TW_READ_PAGE_BYTES = 16 << 10,
    TW_UNORDERED_STREAMS = 32,
    TW_BOUNCE_BYTES = 4 << 20,
    TW_POOL_OWN_BYTES = 16 << 20, // the part of the pool that is kept for the log and the parameters
};

struct tw_segment {
    tw_memory memory;
    uint64_t offset; // of its first byte in `memory`
    uint64_t size;
    bool imported;
};

// The part of the window for host memory whose address is our own choice.
#define TW_HOST_RANGE_BYTES (TW_WINDOW_BYTES / 8)

// A kernel compiled for one shape.
typedef struct tw_variant {
    tw_shape shape;
    tw_launch_needs needs;
    tw_pipeline *pipeline;
    struct tw_variant *next; // in its program
} tw_variant;

struct tw_kernel {
    tw_program *program;
    const char *name;
    tw_kernel_info info;
    tw_map variants;
};

struct tw_program {
    LIST_ENTRY(tw_program) link;
    tw_arena arena;
    tw_source *sources;
    size_t source_count;
    tw_key key; // of the sources; zero until a kernel is compiled
    tw_module *module;
    tw_segment *variables; // NULL when there are none
    uint64_t variables_pointer;
    tw_map kernels;
    tw_variant *variants;
};

typedef struct tw_batch {
    uint32_t commands;
    uint32_t staged_bytes;
    uint32_t timestamp_count;
    bool uses_log;
    uint64_t mark;
    uint64_t *timestamps[TW_BATCH_TIMESTAMPS];
} tw_batch;

typedef struct tw_queue {
    uint64_t submitted, finished; // serials; the open batch is submitted + 1
    uint64_t finished_mark;
    bool log_waits; // a finished kernel has written to the log
    // What was recorded since the last barrier.
    bool needs_barrier; // whatever the next command's stream
    uint32_t stream_count;
    uint32_t streams[TW_UNORDERED_STREAMS];
    tw_batch batches[TW_BATCHES];
} tw_queue;

typedef struct tw_claim {
    uint64_t start, end;
} tw_claim;

struct tw_context {
    tw_device_info info;
    const tw_backend *backend;
    tw_device *device;
    tw_progress progress;
    tw_queue queue;
    tw_cache cache;

    uint64_t lowest_address;      // the one that the window's start stands for
    uint64_t lowest_host_address; // for tw_claim_host_address
    uint64_t bias;
    bool bound;

    tw_arena arena;
    tw_list(tw_segment *) segments; // by address
    uint64_t allocated_bytes;
    tw_list(tw_memory) strays; // outside the window, and kept so that the driver cannot offer them again
    tw_list(tw_claim) claims;  // addresses of our own choice, in order
    tw_memory pool;            // all device memory, where there are no addresses
    LIST_HEAD(, tw_reservation) reservations;
    LIST_HEAD(, tw_pages) pages;
    LIST_HEAD(, tw_program) programs;
    tw_program *mover; // the kernels that copy and fill

    tw_memory staging;     // TW_STAGING_BYTES for each slot
    tw_memory log;         // a tw_log_header and its records
    tw_memory log_headers; // for each slot, a copy of the header, where the host cannot see the log
    tw_memory read_pages;  // for tw_reader
    tw_memory parameters;  // where kernels cannot reach `staging`
    tw_memory bounce;      // for copies to foreign memory
    tw_memory scratch;
    bool has_heap;
};

static inline tw_place tw_place_add(tw_place place, uint64_t bytes)
{
    return (tw_place){place.memory, place.offset + bytes};
}

static inline uint64_t tw_place_address(tw_place place)
{
    return place.memory->address + place.offset;
}

static inline bool tw_kernels_reach(const tw_context *context, const tw_memory *memory)
{
    return !memory->host || context->info.maps_host_memory;
}

// context.c

// False, with the reason, before tw_context_bind and after a fault.
bool tw_context_usable(const tw_context *context, tw_error *error);

// memory.c

typedef enum tw_memory_kind {
    TW_DEVICE_MEMORY,
    TW_HOST_MEMORY,
    TW_MAPPED_MEMORY, // near the device if it can be, else host memory
} tw_memory_kind;

// The memory is zeroed by the time later work runs.
bool tw_memory_allocate(tw_context *context, tw_memory_kind kind, uint64_t size, tw_memory *memory,
                        tw_error *error);
// Waits for all work. Does nothing to memory that is all zeros, and leaves it so.
void tw_memory_release(tw_context *context, tw_memory *memory);
// Makes the scratch memory at least this large.
bool tw_scratch_reserve(tw_context *context, uint64_t size, tw_error *error);
// Makes a segment, which does not count as allocated, of the driver's memory. Releases that when it fails.
tw_segment *tw_segment_adopt(tw_context *context, tw_memory *memory, tw_error *error);
// Where a pointer leads. Gives the bytes from there to the end of its segment, or 0 if it is in none.
uint64_t tw_pointer_find(const tw_context *context, uint64_t pointer, tw_place *place);

// pool.c

// Finds room in the pool, which grows if it must. The bytes are not zeroed.
bool tw_pool_allocate(tw_context *context, tw_memory *memory, tw_error *error);
// Gives host memory an address in the window, for copies alone.
bool tw_claim_host_address(tw_context *context, tw_memory *memory, tw_error *error);
// Gives back the addresses that either of those chose.
void tw_unclaim(tw_context *context, const tw_memory *memory);

// virtual.c

void tw_virtual_close(tw_context *context);

// queue.c

typedef enum tw_order {
    TW_AFTER,  // the stream's earlier work
    TW_BESIDE, // the previous command, which was of the same stream
} tw_order;

// Readies the open batch for one command, which may stage up to `staged_bytes`. False after a fault.
bool tw_queue_step(tw_context *context, uint32_t stream, tw_order order, size_t staged_bytes);
// Keeps a copy of the bytes, aligned to 16, for the command of the last step.
tw_place tw_queue_stage(tw_context *context, const void *bytes, size_t size);
// Says that the command of the last step may write to the log.
void tw_queue_use_log(tw_context *context);
// Waits for all work.
void tw_queue_finish(tw_context *context);

// transfer.c

void tw_write_bytes(tw_context *context, uint32_t stream, tw_place to, const void *bytes, uint64_t size);
// Byte N of the memory gets byte N % 4 of `word`.
void tw_fill_bytes(tw_context *context, uint32_t stream, tw_order order, tw_place to, uint64_t size,
                   uint32_t word);

// mover.c

// Copies with a kernel or, when `rows->from` is 0, fills as tw_fill_bytes does.
bool tw_move_rows(tw_context *context, uint32_t stream, const tw_copy *rows, uint32_t word, tw_error *error);

// pipeline.c

// Finds or builds the variant for a valid launch.
const tw_variant *tw_variant_get(tw_context *context, const tw_launch *launch, tw_error *error);

// output.c

// Moves the log's output and fault into the context's progress, and empties the log. The device is idle.
void tw_output_collect(tw_context *context);

// Reads memory that does not change meanwhile, and remembers the last few pages. Zeros but for `context`.
typedef struct tw_reader {
    tw_context *context;
    tw_place pages[TW_READ_PAGES];
    uint32_t next;
} tw_reader;

// Waits for all work where it must copy. False after a fault.
bool tw_read_bytes(tw_reader *reader, tw_place from, void *bytes, size_t size);

#endif

// The parts of a context, as the files of the shared layer see each other.
#ifndef TW_SERVER_DEVICE_INTERNAL_H
#define TW_SERVER_DEVICE_INTERNAL_H

#include <sys/queue.h>

#include "common/map.h"
#include "server/device/cache.h"
#include "server/device/queue.h"
#include "server/device/snapshot.h"

enum {
    TW_READ_PAGES = 8,
    TW_READ_PAGE_BYTES = 128 << 10, // copying this takes a sixth of a wait for the device
    TW_BOUNCE_BYTES = 4 << 20,
    TW_POOL_OWN_BYTES = 16 << 20, // the part of the pool that is kept for the log and the parameters
};

// Positions count bytes from the start of the window.
#define TW_ANY_POSITION UINT64_MAX

typedef enum tw_charge {
    TW_FREE_OF_CHARGE,
    TW_DEVICE_CHARGE,
    TW_HOST_CHARGE,
} tw_charge;

// How memory is shared with other contexts. All zeros is not at all.
typedef struct tw_sharing {
    bool is_shared, is_offered;
    tw_offer name;
} tw_sharing;

struct tw_segment {
    tw_memory memory;
    uint64_t offset; // of its first byte in `memory`
    uint64_t size;
    uint64_t position;
    tw_charge charge;
    uint64_t surcharge; // bytes of host memory
    uint64_t serial;
    bool is_imported;
    bool is_reserved;   // it is a part of a reservation
    bool is_for_copies; // no kernel of the program's may use it
    tw_sharing sharing;
    void *evicted; // its bytes, while it has no memory
};

// A kernel compiled for one shape.
typedef struct tw_variant {
    tw_shape shape;
    tw_launch_needs needs;
    tw_pipeline *pipeline;
    uint32_t wave;            // the most blocks that may be running at once
    tw_cost cost;             // of a wave
    struct tw_variant *next;  // in its program
    struct tw_variant *older; // of the same kernel
} tw_variant;

struct tw_kernel {
    tw_program *program;
    const char *name;
    tw_kernel_info info;
    tw_map variants;
    tw_variant *newest;
};

struct tw_program {
    LIST_ENTRY(tw_program) link;
    tw_arena arena;
    tw_source *sources;
    size_t source_count;
    tw_key key; // of the sources; zero until a kernel is compiled
    tw_module *module;
    tw_segment *variables; // NULL when there are none
    tw_map kernels;
    tw_variant *variants;
    bool takes_addresses; // in place of pointers
};

typedef struct tw_claim {
    uint64_t start, end;
} tw_claim;

// The memory of a segment that was released.
typedef struct tw_spare {
    tw_memory memory;
    uint64_t offset, size;
    uint64_t end; // the time at which it goes
} tw_spare;

typedef struct tw_spares {
    tw_spare at[8];
    uint32_t count;
    uint64_t bytes;
} tw_spares;

// What a context has once relays carry some of its host memory.
typedef struct tw_signals {
    tw_board *board;
    bool is_relayed, is_stale;
    tw_memory imported, watched; // the board, and the log's bits; made when they are first needed
} tw_signals;

struct tw_context {
    tw_device_info info;
    const tw_backend *backend;
    tw_device *device;
    tw_progress progress;
    tw_queue queue;
    tw_cache cache;

    tw_warden warden;
    uint64_t epoch; // grows when memory or a pipeline goes; the device is idle then

    uint64_t window;
    uint64_t lowest_address;  // the one that the window's start stands for
    uint64_t spare_positions; // where the driver is least likely to put anything
    bool bound;
    // Once memory that kernels use is not at its position from `lowest_address`, they look up each pointer.
    bool is_relocated, table_is_stale;
    tw_memory table;
    bool is_evicted;
    bool has_exposed_memory; // it has had some that kernels write and the host or another process reads
    tw_signals signals;

    tw_arena arena;
    tw_list(tw_segment *) segments; // by position
    uint64_t segments_made;
    uint64_t allocated_bytes;
    tw_spares spares;
    tw_list(tw_memory) strays; // outside the window, and kept so that the driver cannot offer them again
    tw_list(tw_claim) claims;  // of the pool, in order
    tw_memory pool;            // all device memory, where there are no addresses
    LIST_HEAD(, tw_reservation) reservations;
    LIST_HEAD(, tw_pages) pages;
    LIST_HEAD(, tw_program) programs;
    LIST_HEAD(, tw_tape) tapes, forgotten_tapes;
    tw_program *mover;          // the kernels that copy and fill
    struct tw_kept_plan *plans; // of Fourier transforms, the newest first

    tw_memory staging;     // TW_BATCH_STAGING_BYTES for each slot
    tw_memory log;         // a tw_log_header and its records
    tw_memory log_headers; // for each slot, a copy of the header, where the host cannot see the log
    tw_memory read_pages;  // for tw_reader
    tw_memory parameters;  // where kernels cannot reach `staging`
    tw_memory bounce;      // for copies to foreign memory, and for tw_ferry_out and tw_ferry_in
    tw_memory scratch;
    tw_segment *heap;     // for device malloc
    uint32_t cooperating; // the most blocks that a cooperative launch has had
};

static inline tw_place tw_place_add(tw_place place, uint64_t bytes)
{
    return (tw_place){place.memory, place.offset + bytes};
}

static inline bool tw_kernels_reach(const tw_context *context, const tw_memory *memory)
{
    return !memory->host || context->info.maps_host_memory;
}

// context.c

// False, with the reason, before tw_context_bind and after a fault.
bool tw_context_usable(const tw_context *context, tw_error *error);

// Asks the warden, and counts device memory against the device's own size.
bool tw_context_charge(tw_context *context, tw_charge charge, uint64_t bytes, tw_error *error);
void tw_context_refund(tw_context *context, tw_charge charge, uint64_t bytes);

// memory.c

typedef enum tw_memory_kind {
    TW_DEVICE_MEMORY,
    TW_HOST_MEMORY,
    TW_MAPPED_MEMORY, // near the device if it can be, else host memory
} tw_memory_kind;

// The memory is zeroed by the time later work runs.
bool tw_memory_allocate(tw_context *context, tw_memory_kind kind, uint64_t size, tw_memory *memory,
                        tw_error *error);
// Gives the segment zeroed device memory, at the address for its position if that can be had.
bool tw_memory_supply(tw_context *context, tw_segment *segment, tw_error *error);
bool tw_memory_import(tw_context *context, void *pages, uint64_t size, tw_memory *memory, tw_error *error);
// Waits for all work. Does nothing to memory that is all zeros, and leaves it so.
void tw_memory_release(tw_context *context, tw_memory *memory);
// The same without waiting, for memory that no work or tape uses.
void tw_memory_free(tw_context *context, tw_memory *memory);
// Makes the scratch memory at least this large.
bool tw_scratch_reserve(tw_context *context, uint64_t size, tw_error *error);
void tw_scratch_release(tw_context *context);

// segment.c

// Makes a segment like the model, whose position may be TW_ANY_POSITION, and charges for it. A model without
// memory gets device memory. The model's memory is released when this fails.
tw_segment *tw_segment_add(tw_context *context, tw_segment model, tw_error *error);
// The same for whole pages of the worker's, which become the model's memory.
tw_segment *tw_segment_import(tw_context *context, tw_segment model, void *pages, tw_error *error);
// Checks `*position` or, when that is TW_ANY_POSITION, chooses it for memory at the address, which may be 0.
bool tw_position_choose(tw_context *context, uint64_t address, uint64_t size, uint64_t *position,
                        tw_error *error);
// Comes after the segment got memory.
void tw_segment_settle(tw_context *context, const tw_segment *segment);
// How many segments start at or below the position.
uint32_t tw_segments_up_to(const tw_context *context, uint64_t position);
// Where a pointer leads. Gives the bytes from there to the end of its segment, or 0 if it is in none.
uint64_t tw_pointer_find(const tw_context *context, uint64_t pointer, tw_place *place);

static inline tw_place tw_segment_place(const tw_segment *segment)
{
    return (tw_place){&segment->memory, segment->offset};
}

// spare.c

// Takes over the memory and the charge of a segment that no work uses, if that seems worth it.
bool tw_spare_keep(tw_context *context, const tw_segment *segment);
// Gives one of this size to the caller, with its charge and its old bytes.
bool tw_spare_take(tw_context *context, uint64_t size, tw_spare *spare);
// Releases those whose end has come by this time.
void tw_spares_release(tw_context *context, uint64_t time);

// table.c

// Tells a relocated context's table of the segment.
void tw_table_enter(tw_context *context, const tw_segment *segment);
// Comes before a launch.
bool tw_table_refresh(tw_context *context, tw_error *error);

// signals.c

// Comes when a segment gets a surcharge, which is for a relay's twin, and when such a segment goes.
void tw_signals_change(tw_context *context);
tw_relaying tw_relaying_of(const tw_context *context, const tw_launch *launch);
// Comes before a relayed kernel, and before a tape that may have one.
bool tw_signals_refresh(tw_context *context, tw_error *error);
// Comes before a command writes these bytes, and stamps them if they may be a flag.
bool tw_signals_stamp(tw_context *context, uint32_t stream, uint64_t pointer, uint64_t size, tw_error *error);

// pool.c

// Finds room in the pool, which grows if it must. The bytes are not zeroed.
bool tw_pool_allocate(tw_context *context, tw_memory *memory, tw_error *error);
void tw_pool_release(tw_context *context, const tw_memory *memory);

// share.c

// Offers what the descriptor stands for, which may be -1 after an error, and closes it.
bool tw_sharing_offer(tw_context *context, tw_sharing *sharing, int descriptor, uint64_t bytes,
                      tw_error *error);
// The descriptor of another context's offer, or -1.
int tw_sharing_accept(tw_context *context, const tw_offer *name, uint64_t *bytes, tw_error *error);
void tw_sharing_end(tw_context *context, const tw_sharing *sharing);
// Fails where memory cannot be shared.
bool tw_sharing_begin(tw_context *context, tw_error *error);

// ferry.c

// Takes or gives the next piece. When it gives one, it may instead say that the piece is all zeros.
typedef struct tw_porter {
    bool (*carry)(void *data, void *piece, size_t size, bool *is_zero, tw_error *error);
    void *data;
} tw_porter;

// Both wait for all work. What is brought in goes to zeroed memory.
bool tw_ferry_out(tw_context *context, tw_place from, uint64_t size, const tw_porter *porter,
                  tw_error *error);
bool tw_ferry_in(tw_context *context, tw_place to, uint64_t size, const tw_porter *porter, tw_error *error);

// A porter's `carry` whose data is a pointer into zeroed memory, which it moves on.
bool tw_store_piece(void *cursor, void *piece, size_t size, bool *is_zero, tw_error *error);
// Of at least one byte.
bool tw_is_zero(const char *bytes, size_t size);

// evict.c

// Frees the segment's bytes on the host.
void tw_eviction_end(tw_context *context, tw_segment *segment);

// snapshot.c

bool tw_contents_send(const tw_wire *wire, tw_place from, uint64_t size);
bool tw_contents_receive(const tw_wire *wire, tw_place to, uint64_t size);

// virtual.c

bool tw_virtual_is_shared(const tw_context *context);
// The end of a reservation that overlaps the positions, or 0.
uint64_t tw_virtual_overlap(const tw_context *context, uint64_t position, uint64_t size);
void tw_virtual_close(tw_context *context);

// program.c

// Loads a program, but leaves its variables to the caller.
tw_program *tw_program_parse(tw_context *context, const tw_source *sources, size_t count, tw_error *error);

// launch.c

// Fails unless the device can run this many blocks at once.
bool tw_check_cooperation(const tw_context *context, uint64_t blocks, tw_error *error);

// transfer.c

void tw_write_bytes(tw_context *context, uint32_t stream, tw_place to, const void *bytes, uint64_t size);
// Byte N of the memory gets byte N % 4 of `word`.
void tw_fill_bytes(tw_context *context, uint32_t stream, tw_order order, tw_place to, uint64_t size,
                   uint32_t word);

// mover.c

// Runs one thread that counts a stamp at one device address, and writes it with its tag at another.
bool tw_move_stamp(tw_context *context, uint32_t stream, uint64_t counter, uint64_t to, uint32_t tag,
                   tw_error *error);
// Takes device addresses. Copies with a kernel or, when `rows->from` is 0, fills as tw_fill_bytes does.
bool tw_move_rows(tw_context *context, uint32_t stream, const tw_copy *rows, uint32_t word, tw_error *error);

// pipeline.c

// Finds or builds the variant for a valid launch.
tw_variant *tw_variant_get(tw_context *context, const tw_launch *launch, tw_error *error);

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

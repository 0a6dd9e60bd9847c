// One CUDA context on one device: what a worker does for its client, whichever the back end.
//
// Every argument may come from a hostile client and is checked here. One thread makes all the calls.
#ifndef TW_SERVER_DEVICE_CONTEXT_H
#define TW_SERVER_DEVICE_CONTEXT_H

#include "common/board.h"
#include "proto/fourier.h"
#include "proto/window.h"
#include "server/device/warden.h"
#include "translate/translate.h"

enum {
    TW_MAX_DEVICES = 64
};

typedef enum tw_backend_kind {
    TW_VULKAN,
    TW_OPENCL
} tw_backend_kind;

// Plain data, which one process may hand to another.
typedef struct tw_device_info {
    tw_backend_kind backend;
    char name[256];
    char driver[256];
    char refusal[512]; // why the device cannot be used, or empty
    uint8_t uuid[16];  // mostly the same through both back ends for one card, and never all zeros
    bool is_cpu;
    bool is_integrated;
    bool maps_host_memory;      // kernels can reach what tw_context_import was given
    bool ignores_wild_accesses; // or may: a kernel that uses an unmapped address is not sure to fault
    bool units_are_assumed;     // so no number of blocks is sure to run at once
    bool has_sparse_memory;     // a buffer may be partly bound, and share its memory with another
    bool exports_memory;        // the driver can hand device memory to another process
    bool overlaps_copies;       // it has queues for copies, which run beside kernels
    uint32_t pci_domain, pci_bus, pci_device;
    uint32_t compute_units;
    uint32_t clock_khz; // 0 when unknown
    uint64_t memory_bytes;
    uint64_t largest_allocation;
    uint64_t largest_pool; // of the one buffer that holds all device memory where there are no addresses
    tw_caps caps;
} tw_device_info;

static inline bool tw_has_virtual_memory(const tw_device_info *info)
{
    return tw_has(&info->caps, TW_HAS_ADDRESSES) &&
           (info->is_cpu ? info->maps_host_memory : info->has_sparse_memory);
}

// Whether tw_context_offer works.
static inline bool tw_shares_memory(const tw_device_info *info)
{
    return tw_has(&info->caps, TW_HAS_ADDRESSES) &&
           (info->is_cpu ? info->maps_host_memory : info->exports_memory);
}

// Both load drivers, so the supervisor leaves them to a child. A listed device can be opened once it has been
// tested, which takes away the features in TELEWARP_WITHOUT. The results are cached under `state_dir`.
size_t tw_devices_list(tw_backend_kind backend, tw_device_info devices[TW_MAX_DEVICES]);
void tw_device_test(tw_device_info *device, const char *state_dir);

typedef struct tw_context tw_context;

// Does all the slow work that needs no client, so that a worker can wait ready.
tw_context *tw_context_open(const tw_device_info *device, tw_error *error);
void tw_context_close(tw_context *context);

// Gives the start of the client's address window. Comes before any call below, import excepted. Pipelines
// are cached in `cache_dir`, which is one tenant's own and is kept under `cache_limit` bytes.
bool tw_context_bind(tw_context *context, uint64_t window, const char *cache_dir, uint64_t cache_limit,
                     tw_error *error);

// From here on the context takes turns and has limits. What it holds already is not charged.
void tw_context_set_warden(tw_context *context, const tw_warden *warden);

// Memory. A segment is a large piece, which the client divides among the program's allocations.
typedef struct tw_segment tw_segment;

// Zeroed device memory, aligned to 512 at least.
tw_segment *tw_context_allocate(tw_context *context, uint64_t size, tw_error *error);
// Gives whole pages of the worker's memory a page-aligned pointer. Copies can always use it, and kernels
// can where maps_host_memory is set. The pages stay mapped until the segment is released.
tw_segment *tw_context_import(tw_context *context, void *pages, uint64_t size, tw_error *error);
// The same, but the pointer leads kernels to a fault until the segment is revealed, which relocates the
// context.
tw_segment *tw_context_import_hidden(tw_context *context, void *pages, uint64_t size, tw_error *error);
void tw_context_reveal(tw_context *context, tw_segment *segment);
// Charges an imported segment, once, for host memory that another process holds on its account.
bool tw_context_surcharge(tw_context *context, tw_segment *segment, uint64_t bytes, tw_error *error);
// Kernels and commands order flags in such segments through the board, whose pages stay mapped.
void tw_context_set_board(tw_context *context, tw_board *board);
uint64_t tw_segment_pointer(const tw_context *context, const tw_segment *segment);
// Waits for work that may use the segment.
void tw_context_release(tw_context *context, tw_segment *segment);
// What the context could still allocate, after other programs' use where the driver tells of that.
uint64_t tw_context_free_memory(const tw_context *context);

// Memory that several contexts of one tenant use, where the device has that. The same segment always has the
// same name, until it is released.
bool tw_context_offer(tw_context *context, tw_segment *segment, tw_offer *name, tw_error *error);
tw_segment *tw_context_accept(tw_context *context, const tw_offer *name, uint64_t *size, tw_error *error);

// Waits for all work, and moves device memory to the host, other than what is shared or mapped. After a
// failure, some of it may have moved. Only releasing, marking, measuring and closing may follow it, until the
// next.
bool tw_context_evict(tw_context *context, tw_error *error);
// Brings back what was evicted, if anything.
bool tw_context_wake(tw_context *context, tw_error *error);

// Virtual memory, where the device has it. Sizes and pointers are multiples of 2 MiB. Pages are zeroed, and
// are mapped whole. What is mapped cannot be freed, and each change waits for all work.
typedef struct tw_pages tw_pages;

bool tw_context_reserve(tw_context *context, uint64_t size, uint64_t *pointer, tw_error *error);
bool tw_context_unreserve(tw_context *context, uint64_t pointer, tw_error *error);
tw_pages *tw_context_create_pages(tw_context *context, uint64_t size, tw_error *error);
bool tw_context_free_pages(tw_context *context, tw_pages *pages, tw_error *error);
bool tw_context_map(tw_context *context, uint64_t pointer, tw_pages *pages, tw_error *error);
bool tw_context_unmap(tw_context *context, uint64_t pointer, tw_error *error);
// As for segments.
bool tw_context_offer_pages(tw_context *context, tw_pages *pages, tw_offer *name, tw_error *error);
tw_pages *tw_context_accept_pages(tw_context *context, const tw_offer *name, uint64_t *size, tw_error *error);

// Code. A kernel lives as long as its program.
typedef struct tw_program tw_program;
typedef struct tw_kernel tw_kernel;

// Copies the texts, and allocates and initialises the variables. With `check`, all bodies are read now.
tw_program *tw_context_load(tw_context *context, const tw_source *sources, size_t count, bool check,
                            tw_error *error);
// Waits for work that may use the program.
void tw_context_unload(tw_context *context, tw_program *program);
const tw_module *tw_program_module(const tw_program *program);
// The pointer to all its variables, tw_module_variables_size bytes, or 0 when it has none.
uint64_t tw_program_variables(const tw_context *context, const tw_program *program);
bool tw_program_variable(const tw_context *context, const tw_program *program, const char *name,
                         uint64_t *pointer, uint64_t *size);
// The same name gives the same kernel.
tw_kernel *tw_program_kernel(tw_program *program, const char *name, tw_error *error);
const tw_kernel_info *tw_kernel_get_info(const tw_kernel *kernel);

// Work. These calls record and return. Work in one stream runs in order. Work in stream 0 is ordered with
// all other work; streams with other numbers may overlap, up to the next tw_context_order.
typedef struct tw_launch {
    tw_kernel *kernel;
    uint32_t grid[3], block[3];
    uint32_t dynamic_shared;
    const void *parameters;
    size_t parameter_bytes;
    bool is_cooperative; // its blocks must all run at once, so it has at most one for each compute unit
    // The context's limits, or 0 for their defaults. The heap is made for the first kernel that uses it.
    uint32_t stack_limit;
    uint64_t heap_bytes;
} tw_launch;

// `height` rows of `width` bytes. Each side lies within one segment or one program's variables.
typedef struct tw_copy {
    uint64_t to, to_pitch;
    uint64_t from, from_pitch;
    uint64_t width, height;
} tw_copy;

// `height` rows of `width` elements of 1, 2 or 4 bytes.
typedef struct tw_fill {
    uint64_t to, pitch;
    uint64_t width, height;
    uint32_t value, element_bytes;
} tw_fill;

enum {
    TW_MAX_INLINE_WRITE = 64 << 10
};

// Translates and compiles the kernel for this block shape, unless that was done or is in the cache.
bool tw_context_prepare(tw_context *context, const tw_launch *launch, tw_error *error);
// Prepares, then records.
bool tw_context_launch(tw_context *context, uint32_t stream, const tw_launch *launch, tw_error *error);
bool tw_context_copy(tw_context *context, uint32_t stream, const tw_copy *copy, tw_error *error);
bool tw_context_fill(tw_context *context, uint32_t stream, const tw_fill *fill, tw_error *error);
// Makes the plan for such transforms ahead of need or, unless it `is_wanted`, lets it go.
bool tw_context_plan(tw_context *context, const tw_fourier_shape *shape, bool is_wanted, tw_error *error);
bool tw_context_transform(tw_context *context, uint32_t stream, const tw_fourier *job, tw_error *error);
// Takes the bytes at once. Any alignment, and at most TW_MAX_INLINE_WRITE of them.
bool tw_context_write(tw_context *context, uint32_t stream, uint64_t to, const void *bytes, size_t size,
                      tw_error *error);
// The stream's later work starts after all work up to the mark, or with UINT64_MAX after all earlier work.
void tw_context_order(tw_context *context, uint32_t stream, uint64_t mark);
// When the stream's earlier work is done, `*nanoseconds` gets that time on a clock of the device's. It is
// written before tw_context_progress reports a later mark.
bool tw_context_timestamp(tw_context *context, uint32_t stream, uint64_t *nanoseconds, tw_error *error);

// Launches, transforms, copies, fills and orders that are the same each time.
typedef struct tw_player {
    bool (*play)(void *data, tw_error *error);
    void *data;
} tw_player;

// What a context keeps of a player's work, so that it need not ask again.
typedef struct tw_tape tw_tape;

// Does that work, which starts and ends in the stream. `*tape` is NULL the first time.
bool tw_context_replay(tw_context *context, uint32_t stream, tw_tape **tape, const tw_player *player,
                       tw_error *error);
// Takes NULL too. Closing the context forgets all.
void tw_context_forget(tw_context *context, tw_tape *tape);

// Names all work so far, and ends a submission unless many are waiting. Marks only grow.
void tw_context_mark(tw_context *context, uint64_t mark);

#define TW_CHORE_INTERVAL (50 * TW_MILLISECOND)

typedef struct tw_progress {
    uint64_t done;   // the latest mark whose work is finished, and whose output is in `out` and `err`
    bool busy;       // some work is not finished
    bool has_chores; // so this is to be asked for again within TW_CHORE_INTERVAL, also when idle
    tw_text out;     // from printf; the caller takes the text and sets its size to 0
    tw_text err;     // from failed assertions, likewise
    tw_error fault;  // a trap, an assertion or a lost device; it stays, and no more work runs
} tw_progress;

// Submits what was recorded and collects what has finished. With no news, it sleeps for up to `wait_ns`
// while the device is busy. With 0 it is cheap enough to spin on. The result is the context's own.
tw_progress *tw_context_progress(tw_context *context, uint64_t wait_ns);

#endif

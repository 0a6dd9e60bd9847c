// What the shared layer asks of Vulkan or OpenCL. Every argument has been checked by then.
#ifndef TW_SERVER_DEVICE_BACKEND_H
#define TW_SERVER_DEVICE_BACKEND_H

#include "server/device/context.h"

enum {
    TW_BATCHES = 16,          // being recorded or running; the batch with serial N has slot N % TW_BATCHES
    TW_BATCH_TIMESTAMPS = 32, // timestamp I of slot S has the index S * TW_BATCH_TIMESTAMPS + I
    TW_MAX_ARGUMENT_BYTES = 2048,
    TW_PAGE_BYTES = 1 << TW_PAGE_BITS,
};

// Batches in one lane run one after another. Those in different lanes may overlap.
typedef enum tw_lane {
    TW_KERNEL_LANE, // takes every kind of command
    TW_UPLOAD_LANE, // this and the next take copies and timestamps
    TW_DOWNLOAD_LANE,
    TW_LANES
} tw_lane;

// The start of each back end's own record of an open device.
typedef struct tw_device {
    tw_error *fault; // set with tw_device_fault by the calls that cannot return an error
    uint32_t max_groups[3];
    bool slow_copies; // a kernel copies within device memory faster than `copy` does
} tw_device;

// One allocation of the driver's, or a part of the pool. The caller sets `size`, a multiple of TW_PAGE_BYTES.
typedef struct tw_memory {
    uint64_t size;
    uint64_t address;
    char *host;        // where the worker sees it, or NULL
    bool fillable;     // `fill` works on it
    bool owns_pages;   // the shared layer mapped `host` for it
    bool is_readback;  // the caller of allocate_mapped sets it for memory that the host reads much of
    bool is_foreign;   // host memory that the driver knows nothing of
    bool is_shareable; // the caller sets it for memory that `share` may be asked for
    const struct tw_memory *pool; // the buffer in which it lies at `address`, or NULL
    void *handle;
} tw_memory;

typedef struct tw_place {
    const tw_memory *memory;
    uint64_t offset;
} tw_place;

static inline uint64_t tw_place_address(tw_place place)
{
    return place.memory->address + place.offset;
}

// The same place, in an allocation of the driver's.
static inline tw_place tw_place_resolve(tw_place place)
{
    return place.memory->pool ? (tw_place){place.memory->pool, place.memory->address + place.offset} : place;
}

typedef struct tw_pipeline tw_pipeline;
typedef struct tw_commands tw_commands;

typedef struct tw_backend {
    // Fills in all but the tested features.
    size_t (*list)(tw_device_info devices[TW_MAX_DEVICES]);
    tw_device *(*open)(const tw_device_info *info, tw_error *fault, tw_error *error);
    // The device is idle, and its memory and pipelines are gone.
    void (*close)(tw_device *device);

    bool (*allocate)(tw_device *device, tw_memory *memory, tw_error *error);
    // Optional. Memory that both kernels and the host reach. Reading it on the host may be slow.
    bool (*allocate_mapped)(tw_device *device, tw_memory *memory, tw_error *error);
    // The caller sets `host` too.
    bool (*import)(tw_device *device, tw_memory *memory, tw_error *error);
    void (*release)(tw_device *device, tw_memory *memory);
    // Without addresses: names the buffer for later dispatches. The device is idle.
    void (*use_pool)(tw_device *device, const tw_memory *pool);
    // With has_sparse_memory: addresses with nothing behind them or, `is_backing`, memory only to be bound.
    bool (*allocate_sparse)(tw_device *device, tw_memory *memory, bool is_backing, tw_error *error);
    // Puts all of the backing there, or with NULL nothing. The device is idle.
    bool (*bind_sparse)(tw_device *device, tw_place at, uint64_t size, const tw_memory *backing,
                        tw_error *error);
    // With shares_memory on a GPU: a descriptor of the memory, or -1; and the same memory in another context,
    // of which the caller sets `size`. The descriptor stays the caller's.
    int (*share)(tw_device *device, const tw_memory *memory, tw_error *error);
    bool (*join)(tw_device *device, tw_memory *memory, bool is_backing, int descriptor, tw_error *error);
    // Optional. The device memory that no process uses, or UINT64_MAX when the driver does not tell.
    uint64_t (*free_memory)(tw_device *device);

    // Starts from `binary` unless that is empty. `save`, unless NULL, gets a binary for the next time.
    tw_pipeline *(*build)(tw_device *device, const tw_translation *translation, const tw_text *binary,
                          tw_text *save, tw_error *error);
    void (*destroy)(tw_device *device, tw_pipeline *pipeline);

    // Commands go into the open batch, and may overlap unless a barrier parts them.
    void (*barrier)(tw_device *device);
    void (*dispatch)(tw_device *device, tw_pipeline *pipeline, const void *arguments,
                     const uint32_t groups[3]);
    // The two ranges do not overlap.
    void (*copy)(tw_device *device, tw_place to, tw_place from, uint64_t size);
    // For this and the next, offset and size are multiples of 4.
    void (*fill)(tw_device *device, tw_place to, uint64_t size, uint32_t word);
    // Optional. Takes up to a page of bytes at once.
    void (*update)(tw_device *device, tw_place to, const void *bytes, uint32_t size);
    void (*timestamp)(tw_device *device, uint32_t index);

    // Optional. Until the tape ends, commands other than timestamps go there. NULL when there is no room.
    tw_commands *(*begin_tape)(tw_device *device);
    void (*end_tape)(tw_device *device);
    // A command, which runs those of the tape.
    void (*run_tape)(tw_device *device, tw_commands *tape);
    // No unfinished batch has run it.
    void (*erase_tape)(tw_device *device, tw_commands *tape);

    // With overlaps_copies: moves the open batch, which is empty, out of the kernels' lane.
    void (*use_lane)(tw_device *device, tw_lane lane);
    // With overlaps_copies, and optional: has running kernels read host memory anew. Uses the downloads'
    // lane.
    void (*refresh)(tw_device *device);
    // Starts the open batch once each lane has finished the batch that `after` names, and opens the next,
    // whose slot is free. Serials count from 1. When a batch `is_closed`, the host sees what it and
    // earlier ones wrote once it has finished. After any other, the next needs a barrier unless it has
    // finished.
    void (*submit)(tw_device *device, uint64_t serial, const uint64_t after[TW_LANES], bool is_closed);
    // The serial up to which all batches have finished, after waiting up to `wait_ns` for `wanted`. Once the
    // device is lost, all batches count as finished.
    uint64_t (*finished)(tw_device *device, uint64_t wanted, uint64_t wait_ns);
    // Nanoseconds. Called once for each timestamp, when its batch has finished.
    uint64_t (*read_timestamp)(tw_device *device, uint32_t index);
} tw_backend;

extern const tw_backend tw_vulkan_backend, tw_opencl_backend;

static inline const tw_backend *tw_backend_of(tw_backend_kind kind)
{
    return kind == TW_VULKAN ? &tw_vulkan_backend : &tw_opencl_backend;
}

// Records a fault unless there is one already.
#define tw_device_fault(device, ...) \
    ((device)->fault->status ? (void)0 : tw_error_set((device)->fault, __VA_ARGS__))

// Whether TELEWARP_VALIDATE is on.
bool tw_validating(void);
// Zeroed bytes on the heap, or NULL and an error.
void *tw_device_calloc(size_t size, tw_error *error);
// Where the driver gave the device no UUID, makes one from its name and its place among that driver's.
void tw_ensure_uuid(tw_device_info *devices, size_t index);
// The index of the same card through the same driver, or `count`.
size_t tw_find_device(const tw_device_info *devices, size_t count, const tw_device_info *wanted);

#endif

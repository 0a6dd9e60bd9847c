// PTX to SPIR-V and OpenCL C. A pure library: no I/O, no device and no global state.
#ifndef TW_TRANSLATE_TRANSLATE_H
#define TW_TRANSLATE_TRANSLATE_H

#include <stddef.h>

#include "common/text.h"
#include "translate/abi.h"
#include "translate/caps.h"

enum {
    TW_MAX_PTX_BYTES = 1 << 30
};

// The kernel's name in the SPIR-V and in the OpenCL C.
#define TW_ENTRY_NAME "tw_kernel"

typedef struct tw_source {
    const char *text; // followed by a NUL
    size_t size;
} tw_source;

// One or more PTX texts, linked. It never changes once made, so threads may share it.
typedef struct tw_module tw_module;

// Reads the declarations and skips the functions' bodies. The texts must outlive the module.
tw_module *tw_module_parse(const tw_source *sources, size_t count, tw_error *error);
// Reads every body too. Fails on malformed PTX, but not on valid PTX that we cannot run.
bool tw_module_check(const tw_module *module, tw_error *error);
void tw_module_free(tw_module *module);

// The number in `.target sm_NN`.
uint32_t tw_module_target(const tw_module *module);
// The name of the kernel with this index, or NULL past the last.
const char *tw_module_kernel(const tw_module *module, size_t index);

// A module's .global and .const variables stand in one allocation of this size, aligned to 4096.
uint64_t tw_module_variables_size(const tw_module *module);
// Whether one of them is .managed, so that TW_MANAGED_SECTION is a variable too.
bool tw_module_has_managed(const tw_module *module);
// How much of its start has initial values. The rest is zero.
uint64_t tw_module_initial_size(const tw_module *module);
// Writes those values, for an allocation at `pointer`.
void tw_module_initial_values(const tw_module *module, uint64_t pointer, void *bytes);
bool tw_module_variable(const tw_module *module, const char *name, uint64_t *offset, uint64_t *size);

typedef struct tw_parameter {
    uint32_t offset, size;
} tw_parameter;

// What a program can ask about a kernel, and needs to launch it.
typedef struct tw_kernel_info {
    const tw_parameter *parameters; // owned by the module
    uint32_t parameter_count;
    uint32_t parameter_bytes;
    uint32_t parameter_alignment; // the largest
    uint32_t shared_bytes;        // static
    uint32_t local_bytes;
    uint32_t constant_bytes;
    uint32_t max_threads;       // from .maxntid or .reqntid, else 1024
    uint32_t required_block[3]; // from .reqntid, else zeros
    bool uses_heap, syncs_grid;
    bool may_signal; // it has fences, or volatile or atomic accesses beyond its block
} tw_kernel_info;

// Fails with TW_NOT_FOUND, with TW_INVALID_PTX, or with TW_NOT_SUPPORTED for what no device can run.
bool tw_kernel_describe(const tw_module *module, const char *name, tw_kernel_info *info, tw_error *error);

// Whether host memory reaches the program through relays: see common/board.h.
typedef enum tw_relaying {
    TW_DIRECT,
    TW_RELAYED,
    TW_RELAYED_ALONE, // the launch has one thread, so whatever that writes may announce earlier work
} tw_relaying;

// The part of a launch that a kernel is compiled for. Has no padding.
typedef struct tw_shape {
    uint32_t block[3];
    uint32_t dynamic_shared; // an upper bound
    uint32_t stack_limit;    // cudaLimitStackSize, or 0 for its default
    uint32_t is_relocated;   // 1 when pointers must be looked up: see abi.h
    uint32_t relaying;       // a tw_relaying
} tw_shape;

// How to launch a translated kernel. Has no padding.
typedef struct tw_launch_needs {
    uint32_t group_threads;
    uint32_t argument_bytes; // the header, the parameters beside it and the copies: a multiple of 8
    uint32_t scratch_bytes;  // for each group of a dispatch: a multiple of 256, mostly 0
    uint32_t flags;
    // The arguments end in copies of some of their own 64-bit words, each with the bias added.
    uint8_t biased_count, biased[15];
} tw_launch_needs;

enum {
    TW_NEEDS_PARAMETERS_IN_MEMORY = 1,
    TW_NEEDS_LOG = 2,    // it can print or fault
    TW_NEEDS_WARP32 = 4, // it counts on subgroups of 32
    TW_NEEDS_HEAP = 8,
    TW_NEEDS_GRID_BARRIER = 16,
    TW_NEEDS_HOST_WRITES = 32, // it may wait for one
};

typedef struct tw_translation {
    tw_text code; // SPIR-V words, OpenCL C or the IR; the caller frees code.bytes
    tw_launch_needs needs;
} tw_translation;

enum {
    TW_PRINT_IR = 1, // give the final IR in place of the device's language
    TW_VALIDATE = 2, // check the IR after each pass
};

bool tw_translate(const tw_module *module, const char *kernel, const tw_shape *shape, const tw_caps *caps,
                  unsigned options, tw_translation *result, tw_error *error);

#endif

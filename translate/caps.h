// What a device can do. The translator emulates whatever is cleared here, or refuses the kernel by name.
#ifndef TW_TRANSLATE_CAPS_H
#define TW_TRANSLATE_CAPS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

// Features that a back end learns from queries, and enables on the device.
#define TW_QUERIED_FEATURES(X)                                                                              \
    /* Kernels can follow raw addresses: bufferDeviceAddress, or OpenCL's shared virtual memory. Without */ \
    /* them all device memory is one buffer, and a device address is an offset into it. */                  \
    X(ADDRESSES, "addresses")                                                                               \
    /* Memory lies where its pointers say. Without it, a context is relocated from the start. */            \
    X(DIRECT_POINTERS, "direct-pointers")                                                                   \
    /* A kernel never finds another process's bytes in shared memory, local memory or registers. */         \
    X(PRIVATE_CHIP, "private-chip")                                                                         \
    /* The device runs at full speed after a pause. Without it, the daemon posts a sentry. */               \
    X(STEADY_CLOCKS, "steady-clocks")                                                                       \
    /* The driver can copy to and from pages that we mapped: OpenCL, or VK_EXT_external_memory_host. */     \
    X(HOST_IMPORT, "host-import")                                                                           \
    /* A running kernel sees what the host writes to such pages. */                                         \
    X(HOST_WRITES, "host-writes")                                                                           \
    /* vulkanMemoryModel and vulkanMemoryModelDeviceScope. */                                               \
    X(MEMORY_MODEL, "memory-model")                                                                         \
    /* Vulkan 1.2, and so SPIR-V 1.5. Without it, Vulkan 1.1 and SPIR-V 1.3. */                             \
    X(VULKAN12, "vulkan1.2")                                                                                \
    /* Compute subgroups of exactly 32 lanes, with the basic, ballot, vote and shuffle operations. */       \
    X(WARP32, "warp32")                                                                                     \
    /* SPV_KHR_maximal_reconvergence. */                                                                    \
    X(RECONVERGENCE, "reconvergence")                                                                       \
    /* A lane that spins does not starve the other lanes of its subgroup (NVIDIA from Volta on). */         \
    X(INDEPENDENT_LANES, "independent-lanes")                                                               \
    /* Shared memory can be seen as 8-, 16-, 32- and 64-bit words and as vectors: OpenCL, or Vulkan's */    \
    /* workgroupMemoryExplicitLayout with its 8- and 16-bit access. */                                      \
    X(SHARED_VIEWS, "shared-views")                                                                         \
    /* 8- and 16-bit access to global memory: OpenCL, or storageBuffer{8,16}BitAccess with */               \
    /* shaderInt8 and shaderInt16. */                                                                       \
    X(SMALL_ACCESS, "small-access")                                                                         \
    X(F64, "f64")                                                                                           \
    /* Its own rounding of an f64 to a whole number is exact. */                                            \
    X(ROUND64, "round64")                                                                                   \
    X(ATOMIC64, "atomic64")                                                                                 \
    X(SHARED_ATOMIC64, "shared-atomic64")                                                                   \
    X(ATOMIC_ADD_F32, "atomic-add-f32")                                                                     \
    X(SHARED_ATOMIC_ADD_F32, "shared-atomic-add-f32")                                                       \
    X(ATOMIC_ADD_F64, "atomic-add-f64")                                                                     \
    /* shaderSignedZeroInfNanPreserveFloat32, and the same for 64 bits if there is f64. */                  \
    X(KEEP_SPECIALS, "keep-specials")                                                                       \
    /* shaderDenormPreserveFloat16 (with shaderFloat16), 32 and 64, where each width can be set alone. */   \
    X(DENORM16, "denorm16")                                                                                 \
    X(DENORM32, "denorm32")                                                                                 \
    X(DENORM64, "denorm64")                                                                                 \
    /* Barriers may stand inside branches and nested loops. PoCL miscompiles those. */                      \
    X(NESTED_BARRIERS, "nested-barriers")                                                                   \
    /* Values that are used after their loop are right. Lavapipe miscompiles invariant ones. */             \
    X(LOOP_RESULTS, "loop-results")                                                                         \
    /* Barriers are instructions, as on a GPU. CPU drivers cut the kernel at each, which is slow work. */   \
    X(CHEAP_BARRIERS, "cheap-barriers")                                                                     \
    /* OpenCL compiles functions of some size quickly. Without it, even a small kernel is cut up. */        \
    X(LARGE_FUNCTIONS, "large-functions")                                                                   \
    /* Cooperative matrices for all of translate/matrices.h. The self-test checks their layout. */          \
    X(MATRICES, "matrices")                                                                                 \
    /* VK_KHR_shader_integer_dot_product. */                                                                \
    X(DOT_PRODUCT, "dot-product")                                                                           \
    /* VK_KHR_shader_clock's device clock. */                                                               \
    X(CLOCK, "clock")

// Features that drivers do not advertise. The self-test sets them.
#define TW_TESTED_FEATURES(X)                                                                         \
    /* The device's own operation is IEEE's, subnormals included. */                                  \
    X(FMA32, "fma32")                                                                                 \
    X(FMA64, "fma64")                                                                                 \
    X(DIVIDE32, "divide32")                                                                           \
    X(DIVIDE64, "divide64")                                                                           \
    X(SQRT32, "sqrt32")                                                                               \
    X(SQRT64, "sqrt64")                                                                               \
    /* A product and a sum that are left free to contract give IEEE's fma. */                         \
    X(CONTRACT32, "contract32")                                                                       \
    /* The device's own f32 fma is PTX's with .ftz. */                                                \
    X(FLUSHING_FMA32, "flushing-fma32")                                                               \
    /* f32 arithmetic keeps subnormals. */                                                            \
    X(SUBNORMALS32, "subnormals32")                                                                   \
    /* Its f32 reciprocal and reciprocal root, once refined, round as IEEE's division and root do. */ \
    X(REFINE32, "refine32")                                                                           \
    /* Its own f32 exponential, logarithm and roots take subnormals for zero, and give none. */       \
    X(FLUSHING_APPROXIMATIONS, "flushing-approximations")                                             \
    /* Its f32 approximations are within PTX's bounds. */                                             \
    X(APPROXIMATIONS, "approximations")                                                               \
    /* Its conversions of f32 to 32-bit integers saturate, and take NaN to zero. */                   \
    X(SATURATION, "saturation")                                                                       \
    /* Its minimum and maximum treat NaN and signed zeros as PTX does. */                             \
    X(MINMAX, "minmax")                                                                               \
    X(MINMAX64, "minmax64")                                                                           \
    /* Its cooperative matrices can be loaded from memory in place of PTX's fragments. */             \
    X(TILE_LOADS, "tile-loads")                                                                       \
    /* Its fma on pairs of f16 is IEEE's. Needs DENORM16. */                                          \
    X(HALF_FMA, "half-fma")                                                                           \
    /* It converts between f16 and f32 exactly, to the nearest even. */                               \
    X(HALF, "half")

#define TW_FEATURES(X) TW_QUERIED_FEATURES(X) TW_TESTED_FEATURES(X)

typedef enum tw_feature {
#define X(id, name) TW_HAS_##id,
    TW_FEATURES(X)
#undef X
    TW_FEATURE_COUNT
} tw_feature;
_Static_assert(TW_FEATURE_COUNT <= 64, "tw_caps has a bit for each feature");

typedef enum tw_language {
    // SPIR-V for Vulkan, with shaderInt64. All arguments are push constants. Without addresses, the buffer
    // is binding 0 of set 0.
    TW_SPIRV,
    // OpenCL C 1.2. The kernel's first argument is a structure passed by value. Without addresses, the
    // buffer is its second.
    TW_OPENCL_C,
} tw_language;

// Has no padding, so that it can be hashed and stored as it is.
typedef struct tw_caps {
    uint64_t features;       // bit N is tw_feature N
    uint32_t language;       // a tw_language
    uint32_t shared_bytes;   // shared memory of one work-group
    uint32_t group_threads;  // largest one-dimensional work-group
    uint32_t argument_bytes; // push constants, or the kernel's argument; at least 128
} tw_caps;

static inline bool tw_has(const tw_caps *caps, tw_feature feature)
{
    return caps->features >> feature & 1;
}

// Whether it has some exact f32 fma.
static inline bool tw_fuses32(const tw_caps *caps)
{
    return tw_has(caps, TW_HAS_FMA32) || tw_has(caps, TW_HAS_CONTRACT32);
}

static inline void tw_caps_set(tw_caps *caps, tw_feature feature, bool present)
{
    caps->features = (caps->features & ~((uint64_t)1 << feature)) | (uint64_t)present << feature;
}

const char *tw_feature_name(tw_feature feature);

// Takes a comma-separated list, as in TELEWARP_WITHOUT: a name clears that feature, and threads=N, shared=N
// or arguments=N lowers that limit.
bool tw_caps_clear(tw_caps *caps, const char *names, tw_error *error);

// Clears the features that build on one that is missing. tw_caps_clear ends with this.
void tw_caps_settle(tw_caps *caps);

// A typical device, for translating with none at hand.
tw_caps tw_caps_typical(tw_language language);

#endif

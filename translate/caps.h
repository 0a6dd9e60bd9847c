// What a device can do. The translator emulates whatever is cleared here, or refuses the kernel by name.
#ifndef TW_TRANSLATE_CAPS_H
#define TW_TRANSLATE_CAPS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

// Features that a back end learns from queries, and enables on the device.
#define TW_QUERIED_FEATURES(X)                                                                            \
    /* Compute subgroups of exactly 32 lanes, with the basic, ballot, vote and shuffle operations. */     \
    X(WARP32, "warp32")                                                                                   \
    /* SPV_KHR_maximal_reconvergence. */                                                                  \
    X(RECONVERGENCE, "reconvergence")                                                                     \
    /* A lane that spins does not starve the other lanes of its subgroup (NVIDIA from Volta on). */       \
    X(INDEPENDENT_LANES, "independent-lanes")                                                             \
    /* Shared memory can be seen as 8-, 16-, 32- and 64-bit words and as vectors: OpenCL, or Vulkan's */  \
    /* workgroupMemoryExplicitLayout with its 8- and 16-bit access. */                                    \
    X(SHARED_VIEWS, "shared-views")                                                                       \
    /* 8- and 16-bit access to global memory: OpenCL, or storageBuffer{8,16}BitAccess with */             \
    /* shaderInt8 and shaderInt16. */                                                                     \
    X(SMALL_ACCESS, "small-access")                                                                       \
    X(F64, "f64")                                                                                         \
    X(ATOMIC64, "atomic64")                                                                               \
    X(SHARED_ATOMIC64, "shared-atomic64")                                                                 \
    X(ATOMIC_ADD_F32, "atomic-add-f32")                                                                   \
    X(SHARED_ATOMIC_ADD_F32, "shared-atomic-add-f32")                                                     \
    X(ATOMIC_ADD_F64, "atomic-add-f64")                                                                   \
    /* shaderSignedZeroInfNanPreserveFloat32, and the same for 64 bits if there is f64. */                \
    X(KEEP_SPECIALS, "keep-specials")                                                                     \
    /* shaderDenormPreserveFloat16 (with shaderFloat16), 32 and 64, where each width can be set alone. */ \
    X(DENORM16, "denorm16")                                                                               \
    X(DENORM32, "denorm32")                                                                               \
    X(DENORM64, "denorm64")                                                                               \
    /* Barriers may stand inside branches and nested loops. PoCL miscompiles those. */                    \
    X(NESTED_BARRIERS, "nested-barriers")                                                                 \
    /* Cooperative matrices for all of translate/matrices.h. The self-test checks their layout. */        \
    X(MATRICES, "matrices")                                                                               \
    /* VK_KHR_shader_clock's device clock. */                                                             \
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
    /* Its f32 approximations are within PTX's bounds. */                                             \
    X(APPROXIMATIONS, "approximations")                                                               \
    /* Its minimum and maximum treat NaN and signed zeros as PTX does. */                             \
    X(MINMAX, "minmax")                                                                               \
    /* It converts between f16 and f32 exactly, to the nearest even. */                               \
    X(HALF, "half")

#define TW_FEATURES(X) TW_QUERIED_FEATURES(X) TW_TESTED_FEATURES(X)

typedef enum tw_feature {
#define X(id, name) TW_HAS_##id,
    TW_FEATURES(X)
#undef X
    TW_FEATURE_COUNT
} tw_feature;
_Static_assert(TW_FEATURE_COUNT <= 32, "tw_caps has a bit for each feature");

typedef enum tw_language {
    // SPIR-V 1.5 for Vulkan 1.2, with bufferDeviceAddress, shaderInt64, vulkanMemoryModel and
    // vulkanMemoryModelDeviceScope. No descriptors: all arguments are push constants.
    TW_SPIRV,
    // OpenCL C 1.2, on memory from clSVMAlloc. The kernel has one argument, a structure passed by value.
    TW_OPENCL_C,
} tw_language;

// Has no padding, so that it can be hashed and stored as it is.
typedef struct tw_caps {
    uint32_t language;       // a tw_language
    uint32_t features;       // bit N is tw_feature N
    uint32_t shared_bytes;   // shared memory of one work-group
    uint32_t group_threads;  // largest one-dimensional work-group
    uint32_t argument_bytes; // push constants, or the kernel's argument; at least 128
} tw_caps;

static inline bool tw_has(const tw_caps *caps, tw_feature feature)
{
    return caps->features >> feature & 1;
}

static inline void tw_caps_set(tw_caps *caps, tw_feature feature, bool present)
{
    caps->features = (caps->features & ~(1U << feature)) | (uint32_t)present << feature;
}

const char *tw_feature_name(tw_feature feature);

// Takes a comma-separated list, as in TELEWARP_WITHOUT: a name clears that feature, and threads=N, shared=N
// or arguments=N lowers that limit.
bool tw_caps_clear(tw_caps *caps, const char *names, tw_error *error);

// A typical device, for translating with none at hand.
tw_caps tw_caps_typical(tw_language language);

#endif

// A cuFFT plan. It holds nothing on the device: the worker keeps what VkFFT has made, by its shape.
#ifndef TW_CLIENT_LIBS_FFT_PLAN_H
#define TW_CLIENT_LIBS_FFT_PLAN_H

#include "client_libs/base/code.h"
#include "client_libs/base/entry.h"
#include "client_libs/fft/abi.h"
#include "client_libs/fft/arrange.h"

enum {
    TW_KNOWN_SHAPES = 12
};

typedef struct tw_plan {
    unsigned type;       // 0 until it is made
    uint32_t lengths[3]; // as in tw_fourier_shape, but a real row may have 1
    uint64_t batches;
    tw_layout in, out; // with no addresses
    tw_layout padded;  // takes the place of the real one, in place
    CUcontext context;
    CUstream stream;

    // What running has taught.
    uint64_t batches_at_once;
    bool goes_through_complex, is_on_cpu;
    tw_fourier_shape known[TW_KNOWN_SHAPES]; // the worker can do these
    size_t known_count;
} tw_plan;

static inline bool tw_is_double(unsigned type)
{
    return type >= CUFFT_Z2Z;
}

// TW_FORWARD for all complex ones.
static inline tw_fourier_kind tw_kind_of(unsigned type)
{
    return type == CUFFT_R2C || type == CUFFT_D2Z   ? TW_FROM_REAL
           : type == CUFFT_C2R || type == CUFFT_Z2D ? TW_TO_REAL
                                                    : TW_FORWARD;
}

cufftResult tw_execute(tw_plan *plan, tw_fourier_kind kind, uint64_t from, uint64_t to);
// Tells the worker that the plan's tables may go.
void tw_retire(const tw_plan *plan);

#endif

// The part of cuFFT's ABI that we implement. A test holds it against NVIDIA's headers.
#ifndef TW_CLIENT_LIBS_FFT_ABI_H
#define TW_CLIENT_LIBS_FFT_ABI_H

#include "client_libs/base/data_type.h"

typedef enum cufftResult {
    CUFFT_SUCCESS = 0,
    CUFFT_INVALID_PLAN = 1,
    CUFFT_ALLOC_FAILED = 2,
    CUFFT_INVALID_TYPE = 3,
    CUFFT_INVALID_VALUE = 4,
    CUFFT_EXEC_FAILED = 6,
    CUFFT_SETUP_FAILED = 7,
    CUFFT_INVALID_SIZE = 8,
    CUFFT_NOT_SUPPORTED = 16,
} cufftResult;

enum {
    CUFFT_C2C = 0x29,
    CUFFT_R2C = 0x2a,
    CUFFT_C2R = 0x2c,
    CUFFT_Z2Z = 0x69,
    CUFFT_D2Z = 0x6a,
    CUFFT_Z2D = 0x6c,
    CUFFT_FORWARD = -1,
    CUFFT_INVERSE = 1,
};

#endif

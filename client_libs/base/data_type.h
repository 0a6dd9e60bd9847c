// The values of cudaDataType that the stand-ins know.
#ifndef TW_CLIENT_LIBS_BASE_DATA_TYPE_H
#define TW_CLIENT_LIBS_BASE_DATA_TYPE_H

enum {
    CUDA_R_32F = 0,
    CUDA_R_64F = 1,
    CUDA_R_16F = 2,
    CUDA_R_8I = 3,
    CUDA_C_32F = 4,
    CUDA_C_64F = 5,
    CUDA_R_32I = 10,
    CUDA_R_16BF = 14,
};

#endif

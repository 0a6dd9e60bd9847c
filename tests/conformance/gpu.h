// Runs one PTX kernel over one buffer through the CUDA driver API, whoever provides it.
#ifndef TW_TESTS_CONFORMANCE_GPU_H
#define TW_TESTS_CONFORMANCE_GPU_H

#include <stddef.h>

#include "common/error.h"

enum {
    GPU_PARAMETER_BYTES = 64
};

#define GPU_PTX_HEADER ".version 9.0\n.target sm_80\n.address_size 64\n"
#define GPU_PTX_ENTRY ".visible .entry test(.param .u64 buffer, .param .align 16 .b8 bytes[64])\n"

typedef struct gpu_launch {
    const char *ptx;
    unsigned grid[3], block[3], dynamic_shared;
    bool unoptimised; // asks the driver's compiler not to optimise
    void *buffer;     // copied to the device, and back afterwards
    size_t size;
    uint8_t bytes[GPU_PARAMETER_BYTES];
} gpu_launch;

// The error's status is the driver's. A later run works even if this one killed the context.
// Ends the process when there is no device.
bool gpu_run(gpu_launch *launch, tw_error *error);

#endif

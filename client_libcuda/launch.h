// Checks a launch as CUDA would, and sends it without waiting.
#ifndef TW_CLIENT_LIBCUDA_LAUNCH_H
#define TW_CLIENT_LIBCUDA_LAUNCH_H

#include "client_libcuda/cuda_abi.h"

// Checks the launch of a real function, and puts its parameters together in `bytes`.
CUresult tw_launch_gather(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra,
                          uint8_t *bytes);

// `stream` is any handle but NULL, and stands for the one in `config`. `function` may be a CUkernel.
CUresult tw_launch(const CUlaunchConfig *config, CUstream stream, CUfunction function, void **parameters,
                   void **extra);

#endif

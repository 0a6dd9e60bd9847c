// What went wrong, as a kind that maps to a CUDA error and a sentence that names the cause.
#ifndef TW_COMMON_ERROR_H
#define TW_COMMON_ERROR_H

#include <stdbool.h>

#include "common/util.h"

// Each number is that of the CUresult which the program receives.
typedef enum tw_status {
    TW_OK = 0,
    TW_INVALID_VALUE = 1,
    TW_OUT_OF_MEMORY = 2,
    TW_NO_DEVICE = 100,
    TW_INVALID_IMAGE = 200,
    TW_NO_BINARY = 209,
    TW_INVALID_PTX = 218,
    TW_NOT_FOUND = 500,
    TW_ILLEGAL_ADDRESS = 700,
    TW_OUT_OF_RESOURCES = 701,
    TW_LAUNCH_TIMEOUT = 702,
    TW_ASSERT = 710,
    TW_LAUNCH_FAILED = 719,
    TW_GRID_TOO_LARGE = 720, // for a cooperative launch
    TW_NOT_PERMITTED = 800,
    TW_NOT_SUPPORTED = 801,
    TW_UNKNOWN = 999,
} tw_status;

// All zeros is no error.
typedef struct tw_error {
    tw_status status;
    char message[1020];
} tw_error;

void tw_error_set(tw_error *error, tw_status status, const char *format, ...) TW_PRINTF(3);

// Records an error and is false, so that a function can end with `return tw_fail(...)`.
#define tw_fail(...) (tw_error_set(__VA_ARGS__), false)

#endif

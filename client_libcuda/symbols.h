// The whole list of exports. Those that no other file implements give CUDA_ERROR_NOT_SUPPORTED.
#ifndef TW_CLIENT_LIBCUDA_SYMBOLS_H
#define TW_CLIENT_LIBCUDA_SYMBOLS_H

#include "client_libcuda/call.h"

typedef struct tw_symbol {
    const char *name;
    int version;
    CUresult (*legacy)(void);
    CUresult (*per_thread)(void);
} tw_symbol;

// Sorted by name, and then by version.
extern const tw_symbol tw_symbols[];
extern const size_t tw_symbol_count;

#endif

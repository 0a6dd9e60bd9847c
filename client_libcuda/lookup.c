// Finds functions by name and version, and the names of errors.
#include <string.h>

#include "client_libcuda/driver.h"
#include "client_libcuda/symbols.h"

static size_t first_with_name(const char *name)
{
    size_t low = 0, high = tw_symbol_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(tw_symbols[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

TW_CALL(cuGetProcAddress_v2, const char *name, void **function, int version, cuuint64_t flags,
        CUdriverProcAddressQueryResult *status)
{
    TW_REQUIRE(name && function && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    CUdriverProcAddressQueryResult outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    *function = NULL;
    for (size_t i = first_with_name(name); i < tw_symbol_count && !strcmp(tw_symbols[i].name, name); i++) {
        const tw_symbol *symbol = &tw_symbols[i];
        if (symbol->version <= version)
            memcpy(function,
                   flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? &symbol->per_thread
                                                                          : &symbol->legacy,
                   sizeof *function);
        outcome = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
    if (status)
        *status = outcome;
    return CUDA_SUCCESS;
}

TW_CALL(cuGetProcAddress, const char *name, void **function, int version, cuuint64_t flags)
{
    TW_TRY(cuGetProcAddress_v2(name, function, version, flags, NULL));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static CUresult describe(CUresult result, bool wants_name, const char **text)
{
    static const struct {
        CUresult result;
        const char *name, *text;
    } rows[] = {
        {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
#define RESULT(name, number, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text},
#include "client_libcuda/results.def"
    };
    TW_REQUIRE(text);
    *text = NULL;
    for (size_t i = 0; i < TW_COUNT(rows); i++) {
        if (rows[i].result == result)
            *text = wants_name ? rows[i].name : rows[i].text;
    }
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

TW_CALL(cuGetErrorName, CUresult result, const char **name)
{
    return describe(result, true, name);
}

TW_CALL(cuGetErrorString, CUresult result, const char **text)
{
    return describe(result, false, text);
}

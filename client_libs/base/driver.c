#include "client_libs/base/driver.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

const tw_extras *tw_get_extras(void)
{
    static const void *_Atomic known;
    const void *table = known;
    if (!table && cuGetExportTable(&table, (const CUuuid *)TW_EXTRAS_ID)) {
        fputs("telewarp: this library works only with the libcuda.so.1 that was built with it\n", stderr);
        return NULL;
    }
    known = table;
    return table;
}

void tw_say(const char *format, ...)
{
    char line[2 * sizeof(tw_error)];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (tw_get_extras())
        tw_get_extras()->log("%s", line);
}

CUresult tw_attach(CUcontext *context, tw_traits *traits)
{
    CUcontext current = NULL;
    CUresult result = CUDA_SUCCESS;
    if (!cuCtxGetCurrent(&current) && current)
        *context = current;
    else if (!(result = cuInit(0)) && (*context || !(result = cuDevicePrimaryCtxRetain(context, 0))))
        result = cuCtxSetCurrent(*context);
    CUdevice device;
    if (result || (result = cuCtxGetDevice(&device)))
        return result;
    const tw_extras *extras = tw_get_extras();
    return extras ? extras->traits(device, traits) : CUDA_ERROR_NOT_SUPPORTED;
}

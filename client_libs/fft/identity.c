// This is compiled for each soname, with MAJOR. That of CUDA 12 is 11.
#include "client_libs/fft/plan.h"

static const int version = MAJOR == 11 ? 11401 : 12000;

TW_ENTRY(cufftResult, cufftGetVersion, int *result)
{
    if (!result)
        return CUFFT_INVALID_VALUE;
    *result = version;
    return CUFFT_SUCCESS;
}

TW_ENTRY(cufftResult, cufftGetProperty, unsigned which, int *value)
{
    return tw_version_part(version, 1000, which, value) ? CUFFT_SUCCESS : CUFFT_INVALID_VALUE;
}

// What a library says of itself. This is compiled for each soname, with PREFIX and CUDA_MAJOR.
#include "client_libs/blas/call.h"

#define JOINED(prefix, name) prefix##name
#define NAMED(prefix, name) JOINED(prefix, name)

const int tw_blas_version = CUDA_MAJOR == 12 ? 120901 : 130100;
static const size_t runtime_version = CUDA_MAJOR == 12 ? 12090 : 13000;

TW_ENTRY(cublasStatus_t, NAMED(PREFIX, GetProperty), unsigned which, int *value)
{
    return tw_version_part(tw_blas_version, 10000, which, value) ? CUBLAS_STATUS_SUCCESS
                                                                 : CUBLAS_STATUS_INVALID_VALUE;
}

TW_ENTRY(size_t, NAMED(PREFIX, GetCudartVersion), void)
{
    return runtime_version;
}

static const char *describe(cublasStatus_t status, bool wants_name)
{
    switch (status) {
#define X(name, number, text) \
    case number:              \
        return wants_name ? "CUBLAS_STATUS_" #name : text;
        TW_BLAS_STATUSES(X)
#undef X
    }
    return "an unknown status";
}

TW_ENTRY(const char *, NAMED(PREFIX, GetStatusName), cublasStatus_t status)
{
    return describe(status, true);
}

TW_ENTRY(const char *, NAMED(PREFIX, GetStatusString), cublasStatus_t status)
{
    return describe(status, false);
}

// Stream memory operations. A write is a small upload, and a wait is a task that keeps looking.
#ifndef TW_CLIENT_LIBCUDA_VALUE_H
#define TW_CLIENT_LIBCUDA_VALUE_H

#include <stdbool.h>

#include "client_libcuda/call.h"

CUresult tw_check_operations(const CUstreamBatchMemOpParams *operations, unsigned count, unsigned flags);
bool tw_operations_wait(const CUstreamBatchMemOpParams *operations, unsigned count);
// Takes any stream handle but NULL.
CUresult tw_run_operations(CUstream stream, const CUstreamBatchMemOpParams *operations, unsigned count,
                           unsigned flags);

#endif

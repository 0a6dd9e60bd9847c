// Instantiated graphs: a private clone, and its plan.
#ifndef TW_CLIENT_LIBCUDA_EXECUTABLE_H
#define TW_CLIENT_LIBCUDA_EXECUTABLE_H

#include "client_libcuda/call.h"

TW_EXPORT CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph graph, unsigned long long flags);
CUresult tw_executable_change(CUgraphExec executable, CUgraphNode original, const CUgraphNodeParams *given);

// These take any stream handle but NULL.
CUresult tw_executable_upload(CUgraphExec executable, CUstream stream);
CUresult tw_executable_launch(CUgraphExec executable, CUstream stream);

#endif

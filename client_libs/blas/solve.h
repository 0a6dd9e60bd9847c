// Triangular systems.
#ifndef TW_CLIENT_LIBS_BLAS_SOLVE_H
#define TW_CLIENT_LIBS_BLAS_SOLVE_H

#include "client_libs/blas/product.h"

// Replaces X with the solution of triangle * solution = alpha * X.
cublasStatus_t tw_solve(tw_call *call, tw_view triangle, tw_scalar alpha, tw_view x, int64_t batches);

enum {
    TW_SOLVER_THREADS = 64
};

// Launches a kernel of solve.cu, for the routine's type.
cublasStatus_t tw_run_solver(const tw_call *call, const char *name, int64_t blocks, tw_job job);

#endif

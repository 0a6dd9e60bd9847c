// The variables that `telewarp run` sets for its program. `libraries` is the folder of libcuda.so.1.
// On failure, errno has the cause.
#ifndef TW_CLI_ENVIRONMENT_H
#define TW_CLI_ENVIRONMENT_H

#include "cli/daemon.h"

bool tw_point_at_driver(const char *libraries, const tw_daemon *daemon);

// Programs that compile kernels as they run hand over machine code by default.
bool tw_make_compilers_keep_ptx(const char *libraries);

#endif

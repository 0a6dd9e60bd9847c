// The system calls that a worker may make. All others fail with ENOSYS.
#ifndef TW_SERVER_SYSTEM_CALLS_H
#define TW_SERVER_SYSTEM_CALLS_H

#include "server/device/context.h"

bool tw_system_calls_restrict(const tw_device_info *device, tw_error *error);

#endif

// Measures how fast a device computes, for placement.
#ifndef TW_SERVER_SPEED_H
#define TW_SERVER_SPEED_H

#include "server/device/context.h"

// Multiplications per nanosecond, or 0 after a failure. A child process measures it, once for each driver and
// build: the result is kept under `state_dir`.
double tw_speed_of(const tw_device_info *device, const char *state_dir);

#endif

// Tries a device through the installed libcuda.so.1, as a program would.
#ifndef TW_CLI_TRIAL_H
#define TW_CLI_TRIAL_H

#include "common/error.h"

typedef struct tw_trial {
    char name[256];
    double round_trip;       // seconds
    double upload, download; // bytes a second
} tw_trial;

// Runs a kernel, checks its results, and measures. The environment names the daemons.
bool tw_try_device(int ordinal, tw_trial *trial, tw_error *error);

#endif

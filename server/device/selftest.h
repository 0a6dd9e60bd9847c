// Finds out what a device really does, by running small kernels through the translator.
#ifndef TW_SERVER_DEVICE_SELFTEST_H
#define TW_SERVER_DEVICE_SELFTEST_H

#include <stddef.h>

#include "translate/caps.h"

// Translates kernel `probe` of `ptx` for `caps` and runs it as one block of `threads`. Its only parameter
// points to a copy of `data` in device memory, which is read back afterwards.
typedef bool tw_probe_runner(void *user, const tw_caps *caps, const char *ptx, uint32_t threads, void *data,
                             size_t size, tw_error *error);

// Takes the queried features, adds the tested ones and clears any that does not work. Fails, with the
// reason, when the device cannot give CUDA's results.
bool tw_self_test(tw_caps *caps, tw_probe_runner *run, void *user, tw_error *error);
// The part of it that tells whether TW_HAS_MATRICES works, and TW_HAS_TILE_LOADS if that is set.
bool tw_test_matrices(const tw_caps *caps, tw_probe_runner *run, void *user);

#endif

// The scalar video instructions as PTX defines them. Recent GPUs lack them, and CUDA's emulation departs from
// the definition for many modifiers.
#ifndef TW_TESTS_CONFORMANCE_VIDEO_H
#define TW_TESTS_CONFORMANCE_VIDEO_H

#include "tests/conformance/table.h"

uint32_t video_result(const form *one, const uint64_t *inputs);

#endif

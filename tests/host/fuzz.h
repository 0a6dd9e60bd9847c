// What a libFuzzer target defines.
#ifndef TW_TESTS_HOST_FUZZ_H
#define TW_TESTS_HOST_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#endif

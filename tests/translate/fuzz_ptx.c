// Any text either translates or gets an error. None may make IR that breaks its rules.
#include <stdlib.h>

#include "translate/translate.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void translate(const tw_module *module, const char *kernel, size_t size)
{
    // The input's size picks the device, so that every emulation gets its turn.
    const uint32_t choice = (uint32_t)(size * 0x9E3779B97F4A7C15 >> 32);
    tw_caps caps = tw_caps_typical(choice & 1 ? TW_SPIRV : TW_OPENCL_C);
    caps.features &= choice & 2 ? UINT32_MAX : choice * 0x85EBCA6B;
    caps.group_threads = choice & 4 ? 1024 : 64;
    tw_error error;
    tw_translation result;
    const tw_shape shape = {.block = {1 + choice % 97, 1 + choice % 5, 1},
                            .dynamic_shared = choice % 3 << 15,
                            .relaying = choice / 8 % 3};
    if (!tw_translate(module, kernel, &shape, &caps, TW_VALIDATE, &result, &error) &&
        error.status == TW_UNKNOWN)
        abort();
    free(result.code.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tw_text text = {0};
    tw_error error;
    tw_text_add(&text, data, size);
    tw_module *module = tw_module_parse(&(tw_source){text.bytes, size}, 1, &error);
    if (module && tw_module_initial_size(module) < TW_MIB) {
        void *bytes = malloc(tw_module_initial_size(module) + 1);
        tw_module_initial_values(module, 0, bytes);
        free(bytes);
        tw_module_check(module, &error);
        for (size_t i = 0; tw_module_kernel(module, i); i++)
            translate(module, tw_module_kernel(module, i), size);
    }
    tw_module_free(module);
    free(text.bytes);
    return 0;
}

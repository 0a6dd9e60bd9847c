// Any bytes as a settings file.
#include <stdlib.h>
#include <string.h>

#include "server/config.h"
#include "tests/host/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const tw_catalog catalog = {.devices = {{.backend = TW_VULKAN}, {.backend = TW_OPENCL}},
                                       .count = 2};
    tw_config config;
    tw_error error;
    tw_config_init(&config, &catalog);
    FILE *file = fmemopen((void *)bytes, size, "r");
    if (!file)
        return 0;
    if (!tw_config_read(&config, file, "file", &catalog, &error) && !strstr(error.message, "file, line "))
        abort();
    const tw_terms *terms = &tw_config_rules(&config, "research")->terms;
    if (!terms->weight || !terms->percent || terms->percent > 100)
        abort();
    tw_config_free(&config);
    fclose(file);
    return 0;
}

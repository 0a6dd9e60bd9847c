#include "client_libcuda/extras.h"

#include <string.h>

#include "client_libcuda/driver.h"

static bool has(const Tw__Device *device, const char *feature)
{
    for (size_t i = 0; i < device->n_features; i++) {
        if (!strcmp(device->features[i], feature))
            return true;
    }
    return false;
}

static CUresult get_traits(CUdevice ordinal, tw_traits *traits)
{
    TW_TRY(tw_device_ready(ordinal));
    const Tw__Device *device = tw_driver.devices[ordinal];
    *traits = (tw_traits){.compute_units = device->compute_units ? device->compute_units : 1,
                          .is_cpu = device->is_cpu,
                          .has_matrices = has(device, "matrices") && has(device, "warp32"),
                          .has_fma32 = has(device, "fma32") || has(device, "contract32"),
                          .has_fma64 = has(device, "fma64")};
    return CUDA_SUCCESS;
}

const tw_extras tw_extras_table = {get_traits};

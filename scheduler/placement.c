#include "scheduler/placement.h"

#include "common/util.h"

static double promise(const tw_candidate *device, const tw_needs *needs)
{
    double speed = device->speed * needs->weight / (needs->weight + device->load);
    // Most programs do not say what memory they need, so the last quarter of a device's counts against it.
    double room = (double)(device->free_bytes - needs->bytes + 1) / ((double)device->total_bytes + 1);
    double lacks = __builtin_popcount(needs->abilities & ~device->abilities);
    return speed * TW_MIN(4 * room, 1) / (1 + lacks);
}

size_t tw_choose_device(const tw_candidate *candidates, size_t count, const tw_needs *needs)
{
    size_t best = count;
    for (size_t i = 0; i < count; i++) {
        if (candidates[i].is_allowed && candidates[i].free_bytes >= needs->bytes &&
            (best == count || promise(&candidates[i], needs) > promise(&candidates[best], needs)))
            best = i;
    }
    return best;
}

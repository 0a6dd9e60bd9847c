#include "client_libs/base/kernel.cuh"
#include "client_libs/fft/arrange.h"

DEVICE uint64_t locate(const tw_layout &in, const uint32_t (&place)[TW_AXES])
{
    return in.address + place[0] * in.steps[0] + place[1] * in.steps[1] + place[2] * in.steps[2] +
           place[3] * in.steps[3];
}

// PART is an integer as wide as a real number, so no device needs f64 for this.
KERNEL arrange(const tw_arranging job)
{
    uint64_t rest = (uint64_t)BLOCK * TW_ARRANGING_THREADS + THREAD;
    const auto take = [&](uint32_t length) -> uint32_t {
        const uint64_t before = rest;
        rest /= length;
        return before - rest * length;
    };
    uint32_t place[TW_AXES];
    place[3] = take(job.batch_is_near ? job.lengths[3] : 1);
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        place[axis] = take(job.lengths[axis]);
    if (rest >= (job.batch_is_near ? 1 : job.lengths[3]))
        return;
    place[3] += rest;
    const uint64_t to = locate(job.to, place);
    const bool is_mirrored = job.is_half && place[0] > job.lengths[0] / 2;
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        place[axis] = is_mirrored && place[axis] ? job.lengths[axis] - place[axis] : place[axis];
    const uint64_t from = locate(job.from, place);
    const PART sign = (PART)is_mirrored << (sizeof(PART) * 8 - 1);
    write(to, read<PART>(from));
    if (job.to.is_complex)
        write<PART>(to + sizeof(PART), job.from.is_complex ? read<PART>(from + sizeof(PART)) ^ sign : 0);
}

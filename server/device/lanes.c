// Lets copies over the bus run beside kernels, and works out which batches must then wait for which.
//
// A stream is one bit of 64, and stream 0 is all of them. Streams that share a bit only overlap less.
#include "server/device/queue.h"

enum {
    // Passing work from one lane to another takes about as long as copying this.
    SMALLEST_ASIDE = 512 << 10
};

static uint64_t bits_of(uint32_t stream)
{
    return stream ? (uint64_t)1 << stream % 64 : UINT64_MAX;
}

tw_lane tw_lane_for_copy(const tw_queue *queue, uint32_t stream, bool is_upload, uint64_t size)
{
    if (size < SMALLEST_ASIDE || queue->taping || !(queue->streams_seen & ~bits_of(stream)))
        return TW_KERNEL_LANE;
    // A download that waited for a polling kernel would hold up the refreshes that the kernel needs.
    return is_upload || queue->last_polling > queue->finished ? TW_UPLOAD_LANE : TW_DOWNLOAD_LANE;
}

tw_lane tw_lane_of_stream(tw_queue *queue, uint32_t stream)
{
    for (uint64_t serial = queue->submitted + 1; stream && serial > queue->finished; serial--) {
        const tw_batch *batch = &queue->batches[serial % TW_BATCHES];
        if (batch->commands && batch->streams & bits_of(stream))
            return batch->lane;
    }
    return TW_KERNEL_LANE;
}

// Raises `after` to what the command must follow, and says whether that changed it.
static bool follow(const tw_queue *queue, const tw_step *step, uint64_t after[TW_LANES])
{
    bool changed = false;
    if (step->lane == TW_KERNEL_LANE && queue->last_aside <= queue->finished)
        return false;
    for (uint64_t serial = queue->submitted; serial > queue->finished; serial--) {
        const tw_batch *batch = &queue->batches[serial % TW_BATCHES];
        if (batch->lane != step->lane && batch->streams & bits_of(step->stream) &&
            after[batch->lane] < serial) {
            after[batch->lane] = serial;
            changed = true;
        }
    }
    return changed;
}

bool tw_lane_suits(tw_queue *queue, const tw_step *step)
{
    const tw_batch *batch = tw_open_batch(queue);
    uint64_t after[TW_LANES] = {batch->after[0], batch->after[1], batch->after[2]};
    // Each large copy has its own batch, so that what follows it need not wait for other streams' too.
    bool is_alone = batch->lane == TW_KERNEL_LANE || batch->streams == bits_of(step->stream);
    return batch->lane == step->lane && is_alone && !follow(queue, step, after);
}

void tw_lane_enter(tw_queue *queue, const tw_step *step)
{
    tw_batch *batch = tw_open_batch(queue);
    if (!batch->commands) {
        batch->lane = step->lane;
        follow(queue, step, batch->after);
    }
    batch->streams |= bits_of(step->stream);
    if (step->stream)
        queue->streams_seen |= bits_of(step->stream);
    if (step->lane != TW_KERNEL_LANE)
        queue->last_aside = queue->submitted + 1;
}

void tw_lane_order(tw_queue *queue, uint32_t stream, uint64_t mark)
{
    uint64_t reached = queue->finished_mark;
    for (uint64_t serial = queue->finished + 1; serial <= queue->submitted + 1 && reached < mark; serial++) {
        tw_batch *batch = &queue->batches[serial % TW_BATCHES];
        if (batch->commands)
            batch->streams |= bits_of(stream);
        reached = TW_MAX(reached, batch->mark);
    }
}

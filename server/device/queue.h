// How a context's commands become batches: in which lane and order, and at what pace.
#ifndef TW_SERVER_DEVICE_QUEUE_H
#define TW_SERVER_DEVICE_QUEUE_H

#include "server/device/backend.h"

enum {
    TW_BATCH_STAGING_BYTES = 128 << 10,
    TW_STAGING_ALIGNMENT = 16,
    TW_BATCH_COMMANDS = 128,
    TW_UNORDERED_STREAMS = 32,
};

// What one unit of some work takes, by the last batch that had any.
typedef struct tw_cost {
    double ns;
} tw_cost;

typedef struct tw_batch {
    uint32_t commands;
    uint32_t staged_bytes;
    uint32_t timestamp_count;
    uint32_t expense_count;
    bool uses_log;
    bool may_reach_host;
    tw_lane lane;
    uint64_t streams;         // as bits: those whose later work must follow it
    uint64_t after[TW_LANES]; // the serial of the batch that it waits for in each other lane, or 0
    uint64_t mark;
    uint64_t expected_ns;
    uint64_t submitted_at;
    uint64_t *timestamps[TW_BATCH_TIMESTAMPS];
    struct tw_expense {
        tw_cost *cost;
        tw_cost assumed;
    } expenses[TW_BATCH_COMMANDS];
} tw_batch;

// What was recorded since the last barrier.
typedef struct tw_unordered {
    bool needs_barrier; // whatever the next command's stream
    uint32_t count;
    uint32_t streams[TW_UNORDERED_STREAMS];
} tw_unordered;

typedef struct tw_queue {
    uint64_t submitted, finished; // serials; the open batch is submitted + 1
    uint64_t finished_mark;
    bool log_waits; // a finished kernel has written to the log
    bool reads_log;
    tw_unordered unordered;
    uint64_t open_ended; // the serial of a batch that the next in its lane has yet to be ordered after, or 0
    uint64_t clock_offset; // added to timestamps, so that they go on from another device's

    uint64_t streams_seen; // as bits, without stream 0
    uint64_t last_aside;   // the serial of the last batch in a lane for copies

    uint64_t last_polling; // the serial of the last batch that may wait for the host
    uint64_t refreshed_batch, next_refresh;

    uint64_t allowance; // the warden's last answer
    bool wants_more;    // a command waits to begin a batch
    uint64_t device_ns;
    uint64_t finished_at;
    tw_cost bus_cost, memory_cost; // of a MiB that is copied or filled

    // Totals, from which a tape learns what it will hold.
    uint64_t expected_ns, staged_bytes;
    tw_tape *taping; // takes the commands in place of the open batch

    tw_batch batches[TW_BATCHES];
} tw_queue;

static inline tw_batch *tw_open_batch(tw_queue *queue)
{
    return &queue->batches[(queue->submitted + 1) % TW_BATCHES];
}

static inline uint64_t tw_in_flight(const tw_queue *queue)
{
    return queue->submitted - queue->finished;
}

static inline bool tw_is_busy(tw_queue *queue)
{
    return tw_in_flight(queue) || tw_open_batch(queue)->commands;
}

typedef enum tw_order {
    TW_AFTER,  // the stream's earlier work
    TW_BESIDE, // the previous command, which was of the same stream
} tw_order;

// One command.
typedef struct tw_step {
    uint32_t stream;
    tw_order order;
    tw_lane lane;
    size_t staged_bytes; // at most
    tw_cost *cost;       // NULL when it takes next to no time
    double units;
    bool stays_on_device; // it writes no memory that the host or another process reads
} tw_step;

// queue.c

// Readies the open batch for the command. False after a fault.
bool tw_queue_add(tw_context *context, const tw_step *step);
#define tw_queue_step(context, ...) tw_queue_add(context, &(tw_step){__VA_ARGS__})
// Keeps a copy of the bytes for the command of the last step. The alignment is at least TW_STAGING_ALIGNMENT.
tw_place tw_queue_stage(tw_context *context, const void *bytes, size_t size, size_t alignment);
// The room that this takes. It is the same anywhere, so a plain run tells what a tape needs.
static inline size_t tw_staged_size(size_t size, size_t alignment)
{
    return tw_align_up(size, TW_STAGING_ALIGNMENT) + alignment - TW_STAGING_ALIGNMENT;
}
// Says that the command of the last step may write to the log.
void tw_queue_use_log(tw_context *context);
// Waits if every slot is taken.
void tw_queue_submit(tw_context *context);
// Waits for one more batch to finish, but not past the time `deadline`.
void tw_queue_wait(tw_context *context, uint64_t deadline);
// Waits for all work.
void tw_queue_finish(tw_context *context);
// Brings the context's progress up to date with the finished batches.
void tw_queue_publish(tw_context *context);

// lanes.c

// The lane for a copy over the bus, which is the kernels' own unless another is likely to pay.
tw_lane tw_lane_for_copy(const tw_queue *queue, uint32_t stream, bool is_upload, uint64_t size);
// The lane of the stream's last unfinished work.
tw_lane tw_lane_of_stream(tw_queue *queue, uint32_t stream);
// Whether the open batch can take the command without making its earlier ones wait for more.
bool tw_lane_suits(tw_queue *queue, const tw_step *step);
// Makes the open batch, which suits the command or is empty, wait for all that the command must follow.
void tw_lane_enter(tw_queue *queue, const tw_step *step);
// Makes the stream's later work follow all work up to the mark.
void tw_lane_order(tw_queue *queue, uint32_t stream, uint64_t mark);

// pace.c

void tw_pace_open(tw_queue *queue);
// Whether the command would make the open batch too long.
bool tw_pace_is_full(tw_queue *queue, const tw_step *step);
// Waits until the context may begin a batch with this command.
void tw_pace_begin(tw_context *context, const tw_step *step);
// Notes what the command is expected to take.
void tw_pace_spend(tw_queue *queue, const tw_step *step);
// Learns from the batches that have finished since `finished`, and tells the warden.
void tw_pace_account(tw_context *context, uint64_t finished);
// The longest that the next command should take. Waits for a turn.
double tw_pace_slice(tw_context *context);
// Comes before slow work on the host, so that a shared device is not held meanwhile.
void tw_pace_yield(tw_context *context);

// refresh.c

// Says that the command of the last step may wait for the host's writes.
void tw_queue_poll(tw_context *context);
// Comes before each look at the device. Gives how much of a wait may pass before the next.
uint64_t tw_queue_refresh(tw_context *context, uint64_t wait_ns);

// tape.c

tw_place tw_tape_take_staging(tw_tape *tape, size_t size);
void tw_tape_use_log(tw_tape *tape);
void tw_tape_poll(tw_tape *tape);
// Frees those that were forgotten and are no longer running, or with `all` every one.
void tw_tapes_collect(tw_context *context, bool all);

#endif

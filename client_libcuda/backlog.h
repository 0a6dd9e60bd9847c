// Work that cannot go to the worker yet, because something that the host must do comes first: a host
// function, a wait for a value or for another context. It holds back only what CUDA orders after it, and the
// worker never learns of it.
#ifndef TW_CLIENT_LIBCUDA_BACKLOG_H
#define TW_CLIENT_LIBCUDA_BACKLOG_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "client_libcuda/driver.h"

// A point in a context's work: the number of a command or, with TW_HELD, a place in the backlog.
typedef uint64_t tw_ticket;
#define TW_HELD ((tw_ticket)1 << 63)

// Runs on a thread of ours, with the context entered, once the earlier work is done or `status` tells why it
// never will be. CUDA_ERROR_NOT_READY asks for another turn, and any other failure is the context's fault.
typedef CUresult tw_task(CUcontext context, void *data, CUresult status);

// A command, a task, or with neither a mere point in the order.
typedef struct tw_step {
    const Tw__Command *command;
    tw_task *task;
    const void *bytes; // the bulk or the task's data, which is copied
    size_t size;
    tw_ticket after; // of the same context; may be 0
} tw_step;

// Entries for which no later one stands yet. Following only those keeps the edges few.
typedef struct tw_loose_ends {
    LIST_HEAD(, tw_entry) all;
    size_t count;
} tw_loose_ends;

typedef enum tw_scope {
    TW_ALL_STREAMS,
    TW_BLOCKING_STREAMS,
    TW_SCOPES
} tw_scope;

typedef struct tw_backlog {
    _Atomic size_t count; // while it is 0, nobody needs the lock
    pthread_mutex_t lock;
    pthread_cond_t has_task, moved;
    uint64_t epoch; // grows when the context closes
    uint64_t bytes;
    // What became of each ticket from `first` on. Earlier ones are done.
    struct tw_outcome *outcomes;
    uint64_t first;
    size_t start, end, room;
    tw_loose_ends loose[TW_SCOPES];
    tw_ticket last_holder;         // of the entries that hold all streams
    STAILQ_HEAD(, tw_entry) ready; // tasks that wait for a thread
    unsigned ready_count, threads, free_threads;
} tw_backlog;

void tw_backlog_init(tw_backlog *backlog);
// Drops everything and ends all waits. Comes after the link was broken.
void tw_backlog_clear(tw_backlog *backlog);

// The rest need the context entered. A NULL stream stands for all work so far, and holds nothing back; its
// step must be a mere point.

// Gives the ticket 0, and keeps nothing, when the step is no task and need not wait.
CUresult tw_backlog_add(CUcontext context, CUstream stream, const tw_step *step, tw_ticket *ticket);
// Queues a task that follows all work so far, and that nothing waits for.
CUresult tw_backlog_defer(CUcontext context, tw_task *task, const void *data, size_t size);
bool tw_backlog_holds(CUcontext context, CUstream stream);
// Keeps a held command from being sent.
void tw_backlog_cancel(CUcontext context, tw_ticket ticket);
// The command that must be done for the ticket to be, or the ticket itself if it is still held at the time
// `deadline`.
tw_ticket tw_backlog_number(CUcontext context, tw_ticket ticket, uint64_t deadline);

// As tw_link_query, tw_link_wait and tw_link_wait_until.
CUresult tw_poll(CUcontext context, tw_ticket ticket);
CUresult tw_wait(CUcontext context, tw_ticket ticket);
CUresult tw_wait_until(CUcontext context, tw_ticket ticket, uint64_t deadline);

#endif

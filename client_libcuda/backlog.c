#include "client_libcuda/backlog.h"

#include <stdlib.h>
#include <string.h>

#include "client_libcuda/context.h"
#include "client_libcuda/edge.h"
#include "common/clock.h"

enum {
    // A program that queues more waits, as it does when CUDA's queues are full.
    MAX_BYTES = 256 << 20,
    MAX_THREADS = 64,
};

typedef struct tw_entry entry;

typedef struct edge {
    entry *follower;
    struct edge *next;
} edge;

// One allocation: this, its bytes, and an edge for each entry that it follows.
struct tw_entry {
    tw_ticket ticket;
    uint64_t stream_serial; // the stream itself may be destroyed meanwhile; 0 for none
    bool is_legacy, is_blocking, sends;
    uint8_t urgency; // the higher, the sooner
    bool is_running; // closing does not wait for a host function, and so must leave its entry alone
    size_t leaders;  // still held
    edge *followers;
    uint64_t number; // the last command that comes before it
    size_t size, whole_size;
    bool is_loose[TW_SCOPES];
    LIST_ENTRY(tw_entry) in_loose[TW_SCOPES];
    STAILQ_ENTRY(tw_entry) in_queue;
    tw_task *task;
    tw_kept_command kept;
    alignas(16) uint8_t bytes[];
};

typedef struct tw_outcome {
    entry *held;
    uint64_t number; // once it is not
} outcome;

void tw_backlog_init(tw_backlog *backlog)
{
    *backlog = (tw_backlog){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_task = PTHREAD_COND_INITIALIZER,
                            .moved = PTHREAD_COND_INITIALIZER,
                            .first = TW_HELD};
    STAILQ_INIT(&backlog->ready);
}

// NULL for a ticket that is long done, or is a command's number.
static outcome *outcome_of(tw_backlog *backlog, tw_ticket ticket)
{
    uint64_t index = ticket - backlog->first;
    return index < backlog->end - backlog->start ? &backlog->outcomes[backlog->start + index] : NULL;
}

static entry *held_entry(tw_backlog *backlog, tw_ticket ticket)
{
    const outcome *found = outcome_of(backlog, ticket);
    return found ? found->held : NULL;
}

static void add_loose(tw_backlog *backlog, entry *item, tw_scope scope)
{
    LIST_INSERT_HEAD(&backlog->loose[scope].all, item, in_loose[scope]);
    backlog->loose[scope].count++;
    item->is_loose[scope] = true;
}

static void remove_loose(tw_backlog *backlog, entry *item, tw_scope scope)
{
    if (!item->is_loose[scope])
        return;
    LIST_REMOVE(item, in_loose[scope]);
    backlog->loose[scope].count--;
    item->is_loose[scope] = false;
}

static bool make_room(CUcontext context)
{
    tw_backlog *backlog = &context->backlog;
    for (; backlog->start < backlog->end; backlog->start++, backlog->first++) {
        const outcome *oldest = &backlog->outcomes[backlog->start];
        if (oldest->held || !tw_link_is_done(&context->link, oldest->number))
            break;
    }
    if (backlog->end < backlog->room)
        return true;
    size_t count = backlog->end - backlog->start, room = 2 * count + 64;
    outcome *moved = malloc(room * sizeof *moved);
    if (!moved)
        return false;
    if (count)
        memcpy(moved, backlog->outcomes + backlog->start, count * sizeof *moved);
    free(backlog->outcomes);
    backlog->outcomes = moved;
    backlog->start = 0;
    backlog->end = count;
    backlog->room = room;
    return true;
}

static void *run_tasks(void *argument);

static bool add_thread(CUcontext context)
{
    tw_backlog *backlog = &context->backlog;
    pthread_t thread;
    if (backlog->threads == MAX_THREADS || !tw_thread_start(&thread, run_tasks, context))
        return false;
    pthread_detach(thread);
    backlog->threads++;
    backlog->free_threads++;
    return true;
}

// A task may block until another stream's has run, so each gets a thread of its own.
static void offer(CUcontext context, entry *task)
{
    tw_backlog *backlog = &context->backlog;
    STAILQ_INSERT_TAIL(&backlog->ready, task, in_queue);
    if (++backlog->ready_count > backlog->free_threads)
        (void)add_thread(context);
    pthread_cond_signal(&backlog->has_task);
}

static void send_command(CUcontext context, entry *item)
{
    // A failure is the link's fault, which every wait reports.
    if (!item->sends || tw_send_work(context, &item->kept.command, item->bytes, item->size, &item->number))
        return;
    tw_note_work(context, item->number, item->is_blocking);
    if (item->is_legacy)
        tw_raise(&context->legacy_stream.last, item->number);
}

// Entries that wait for nothing more, by urgency.
typedef struct freed {
    STAILQ_HEAD(, tw_entry) queues[1 - TW_GREATEST_PRIORITY];
} freed;

static entry *take_most_urgent(freed *from)
{
    for (size_t i = TW_COUNT(from->queues); i-- > 0;) {
        entry *item = STAILQ_FIRST(&from->queues[i]);
        if (item) {
            STAILQ_REMOVE_HEAD(&from->queues[i], in_queue);
            return item;
        }
    }
    return NULL;
}

// Lets go of an entry that waits for nothing more, and of all that waited only for it.
static void release(CUcontext context, entry *first)
{
    tw_backlog *backlog = &context->backlog;
    freed next;
    for (size_t i = 0; i < TW_COUNT(next.queues); i++)
        STAILQ_INIT(&next.queues[i]);
    for (entry *item = first; item; item = take_most_urgent(&next)) {
        send_command(context, item);
        for (const edge *to = item->followers; to; to = to->next) {
            entry *follower = to->follower;
            follower->number = TW_MAX(follower->number, item->number);
            if (--follower->leaders)
                continue;
            if (follower->task)
                offer(context, follower);
            else
                STAILQ_INSERT_TAIL(&next.queues[follower->urgency], follower, in_queue);
        }
        *outcome_of(backlog, item->ticket) = (outcome){.number = item->number};
        for (tw_scope scope = 0; scope < TW_SCOPES; scope++)
            remove_loose(backlog, item, scope);
        backlog->bytes -= item->whole_size;
        backlog->count--;
        free(item);
    }
    pthread_cond_broadcast(&backlog->moved);
}

// Leaves the lock meanwhile.
static void run_task(CUcontext context, entry *item)
{
    tw_backlog *backlog = &context->backlog;
    uint64_t epoch = backlog->epoch;
    item->is_running = true;
    context->users++;
    backlog->free_threads--;
    pthread_mutex_unlock(&backlog->lock);
    CUresult result =
        item->task(context, item->bytes, tw_after_work(context, tw_link_wait(&context->link, item->number)));
    pthread_mutex_lock(&backlog->lock);
    context->users--;
    backlog->free_threads++;
    item->is_running = false;
    if (backlog->epoch != epoch) {
        free(item);
    } else if (result == CUDA_ERROR_NOT_READY) {
        offer(context, item);
    } else {
        if (result)
            tw_link_fail(&context->link, result, "a queued copy or wait failed; this context is unusable");
        release(context, item);
    }
}

// Like the context's structure, its threads stay for the next worker.
static void *run_tasks(void *argument)
{
    CUcontext context = argument;
    tw_backlog *backlog = &context->backlog;
    pthread_mutex_lock(&backlog->lock);
    for (;;) {
        while (STAILQ_EMPTY(&backlog->ready))
            pthread_cond_wait(&backlog->has_task, &backlog->lock);
        entry *item = STAILQ_FIRST(&backlog->ready);
        STAILQ_REMOVE_HEAD(&backlog->ready, in_queue);
        backlog->ready_count--;
        run_task(context, item);
    }
    return NULL;
}

void tw_backlog_clear(tw_backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    for (size_t i = backlog->start; i < backlog->end; i++) {
        entry *item = backlog->outcomes[i].held;
        if (item && !item->is_running)
            free(item);
    }
    free(backlog->outcomes);
    backlog->outcomes = NULL;
    backlog->first += backlog->end - backlog->start;
    backlog->start = backlog->end = backlog->room = backlog->bytes = backlog->ready_count = 0;
    backlog->count = 0;
    backlog->epoch++;
    memset(backlog->loose, 0, sizeof backlog->loose);
    STAILQ_INIT(&backlog->ready);
    pthread_cond_broadcast(&backlog->moved);
    pthread_mutex_unlock(&backlog->lock);
}

// What a new entry must follow: a few entries, which may be NULL, and perhaps a whole scope.
typedef struct leaders {
    entry *few[4];
    tw_scope scope; // TW_SCOPES for none
    size_t count;
} leaders;

// A wandering stream has forgotten its last entry. If that is not loose, the legacy stream's stands for it.
static entry *last_entry(tw_backlog *backlog, CUstream stream)
{
    if (!stream->wanders || stream->last_held)
        return held_entry(backlog, stream->last_held);
    entry *item = LIST_FIRST(&backlog->loose[TW_BLOCKING_STREAMS].all);
    while (item && item->stream_serial != stream->serial)
        item = LIST_NEXT(item, in_loose[TW_BLOCKING_STREAMS]);
    return item;
}

static leaders leaders_of(CUcontext context, CUstream stream, tw_ticket after)
{
    tw_backlog *backlog = &context->backlog;
    leaders found = {{held_entry(backlog, after)},
                     .scope = !stream                ? TW_ALL_STREAMS
                              : tw_is_legacy(stream) ? TW_BLOCKING_STREAMS
                                                     : TW_SCOPES};
    if (stream && stream != &context->side_stream)
        found.few[1] = held_entry(backlog, backlog->last_holder);
    if (found.scope == TW_SCOPES) {
        found.few[2] = last_entry(backlog, stream);
        found.few[3] = tw_is_blocking(stream) ? last_entry(backlog, &context->legacy_stream) : NULL;
    } else {
        found.count = backlog->loose[found.scope].count;
    }
    for (size_t i = 0; i < TW_COUNT(found.few); i++)
        found.count += found.few[i] != NULL;
    return found;
}

static entry *new_entry(CUstream stream, const tw_step *step, size_t edges)
{
    size_t whole_size = sizeof(entry) + tw_align_up(step->size, sizeof(edge)) + edges * sizeof(edge);
    entry *item = malloc(whole_size);
    if (!item)
        return NULL;
    *item = (entry){.stream_serial = stream ? stream->serial : 0,
                    .is_legacy = stream && tw_is_legacy(stream),
                    .is_blocking = stream && tw_is_blocking(stream),
                    .urgency = stream ? (uint8_t)-stream->priority : 0,
                    .sends = step->command != NULL,
                    .size = step->size,
                    .whole_size = whole_size,
                    .task = step->task};
    if (step->size)
        memcpy(item->bytes, step->bytes, step->size);
    if (step->command)
        tw_command_keep(&item->kept, step->command);
    return item;
}

static void follow(entry *item, entry *leader)
{
    edge *added = (edge *)(item->bytes + tw_align_up(item->size, sizeof(edge))) + item->leaders++;
    *added = (edge){item, leader->followers};
    leader->followers = added;
}

// The entry then stands for its leaders.
static void follow_in_turn(tw_backlog *backlog, entry *item, entry *leader)
{
    follow(item, leader);
    remove_loose(backlog, leader, TW_ALL_STREAMS);
    if (item->is_legacy || item->stream_serial == leader->stream_serial)
        remove_loose(backlog, leader, TW_BLOCKING_STREAMS);
}

static void take_turn(tw_backlog *backlog, entry *item, const leaders *before)
{
    for (size_t i = 0; i < TW_COUNT(before->few); i++) {
        if (before->few[i])
            follow_in_turn(backlog, item, before->few[i]);
    }
    while (before->scope != TW_SCOPES && backlog->loose[before->scope].count)
        follow_in_turn(backlog, item, LIST_FIRST(&backlog->loose[before->scope].all));
    add_loose(backlog, item, TW_ALL_STREAMS);
    if (item->is_blocking)
        add_loose(backlog, item, TW_BLOCKING_STREAMS);
}

// Gives the step an entry and a ticket, but no leaders yet.
static CUresult admit(CUcontext context, CUstream stream, const tw_step *step, size_t edges, entry **result)
{
    tw_backlog *backlog = &context->backlog;
    if (step->task && !backlog->threads && !add_thread(context))
        return CUDA_ERROR_OPERATING_SYSTEM;
    entry *item = *result = make_room(context) ? new_entry(stream, step, edges) : NULL;
    if (!item)
        return CUDA_ERROR_OUT_OF_MEMORY;
    const outcome *previous = stream ? outcome_of(backlog, stream->last_held) : NULL;
    item->number = TW_MAX(tw_sent_work(context, stream), previous ? previous->number : 0);
    item->ticket = backlog->first + (backlog->end - backlog->start);
    backlog->outcomes[backlog->end++] = (outcome){.held = item};
    backlog->bytes += item->whole_size;
    backlog->count++;
    return CUDA_SUCCESS;
}

static CUresult add(CUcontext context, CUstream stream, const tw_step *step, tw_ticket *ticket)
{
    tw_backlog *backlog = &context->backlog;
    while (backlog->bytes > MAX_BYTES && leaders_of(context, stream, 0).count)
        pthread_cond_wait(&backlog->moved, &backlog->lock);
    TW_TRY(context->link.fault);
    const leaders before = leaders_of(context, stream, step->after);
    if (!before.count && !step->task)
        return CUDA_SUCCESS;
    entry *item;
    TW_TRY(admit(context, stream, step, before.count, &item));
    *ticket = item->ticket;
    if (stream)
        stream->last_held = item->ticket;
    if (stream && stream->holds_all)
        backlog->last_holder = item->ticket;
    take_turn(backlog, item, &before);
    if (!before.count)
        offer(context, item);
    return CUDA_SUCCESS;
}

CUresult tw_backlog_add(CUcontext context, CUstream stream, const tw_step *step, tw_ticket *ticket)
{
    *ticket = 0;
    if (!context->backlog.count && !step->task)
        return CUDA_SUCCESS;
    TW_LOCK(&context->backlog.lock);
    return add(context, stream, step, ticket);
}

CUresult tw_backlog_defer(CUcontext context, tw_task *task, const void *data, size_t size)
{
    TW_LOCK(&context->backlog.lock);
    tw_ticket end = 0;
    entry *item;
    TW_TRY(add(context, NULL, &(tw_step){0}, &end));
    TW_TRY(admit(context, NULL, &(tw_step){.task = task, .bytes = data, .size = size}, 1, &item));
    if (end)
        follow(item, held_entry(&context->backlog, end));
    else
        offer(context, item);
    return CUDA_SUCCESS;
}

bool tw_backlog_holds(CUcontext context, CUstream stream)
{
    if (!context->backlog.count)
        return false;
    TW_LOCK(&context->backlog.lock);
    return leaders_of(context, stream, 0).count;
}

void tw_backlog_cancel(CUcontext context, tw_ticket ticket)
{
    if (!(ticket & TW_HELD))
        return;
    pthread_mutex_lock(&context->backlog.lock);
    entry *item = held_entry(&context->backlog, ticket);
    if (item)
        item->sends = false;
    pthread_mutex_unlock(&context->backlog.lock);
}

tw_ticket tw_backlog_number(CUcontext context, tw_ticket ticket, uint64_t deadline)
{
    if (!(ticket & TW_HELD))
        return ticket;
    tw_backlog *backlog = &context->backlog;
    const struct timespec end = tw_timespec(deadline);
    pthread_mutex_lock(&backlog->lock);
    while (held_entry(backlog, ticket) && tw_now() < deadline)
        pthread_cond_clockwait(&backlog->moved, &backlog->lock, CLOCK_MONOTONIC, &end);
    const outcome *found = outcome_of(backlog, ticket);
    tw_ticket number = !found ? 0 : found->held ? ticket : found->number;
    pthread_mutex_unlock(&backlog->lock);
    return number;
}

// No command has a number as high as a held ticket's, so the link takes that for unfinished.
CUresult tw_poll(CUcontext context, tw_ticket ticket)
{
    return tw_after_work(context, tw_link_query(&context->link, tw_backlog_number(context, ticket, 0)));
}

CUresult tw_wait_until(CUcontext context, tw_ticket ticket, uint64_t deadline)
{
    tw_edges_merge();
    tw_ticket number = tw_backlog_number(context, ticket, deadline);
    return number & TW_HELD ? CUDA_ERROR_NOT_READY
                            : tw_after_work(context, tw_link_wait_until(&context->link, number, deadline));
}

CUresult tw_wait(CUcontext context, tw_ticket ticket)
{
    return tw_wait_until(context, ticket, UINT64_MAX);
}

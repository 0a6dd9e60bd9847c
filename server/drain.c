#include "server/drain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/guests.h"
#include "server/ledger.h"
#include "server/offers.h"
#include "server/places.h"
#include "server/pool.h"
#include "server/turns.h"

enum {
    // For the memory to travel and the new worker to start, at a rate that any device beats.
    TRANSFER_MS = 120 * 1000,
    TRANSFER_BYTES_PER_MS = 10 << 10,
};

typedef struct tw_drain {
    tw_host *host;
    tw_device_set sources, targets;
    bool has_targets, is_cancelled;
    uint32_t seconds;
    int socket;
    uv_poll_t hang_up;
    uv_timer_t timer;
    unsigned open_handles;
    tw_arena arena;
    tw_list(Tw__MoveReport *) moves; // the last is the one in progress, if there is one

    tw_worker *old, *new;
    bool has_left, has_arrived, is_leaving;
} tw_drain;

static Tw__MoveReport *latest(const tw_drain *self)
{
    return self->moves.at[self->moves.count - 1];
}

static char *copy_of(tw_drain *self, const char *text)
{
    return tw_arena_string(&self->arena, text, strlen(text));
}

static bool is_committed(const tw_drain *self)
{
    return self->has_left && self->has_arrived;
}

bool tw_drain_involves(const tw_worker *worker)
{
    const tw_drain *self = worker->host->drain;
    return self && (worker == self->old || worker == self->new);
}

static void note_failure(tw_drain *self, const tw_guest *guest, const char *why)
{
    latest(self)->failure = copy_of(self, why);
    tw_guest_log(guest, "could not be moved: %s", why);
}

// The new worker's guest may end before it does.
static void call_off(tw_drain *self, const char *why)
{
    note_failure(self, self->old->guest, why);
    if (self->new) {
        tw_worker_kill(self->new);
        tw_turns_leave(self->new);
        tw_offers_drop(self->new);
        self->new->guest = NULL;
    }
    tw_worker_order(self->old, TW_NOTE_STAY, NULL, 0);
    self->old = self->new = NULL;
    uv_timer_stop(&self->timer);
}

static void on_timeout(uv_timer_t *timer)
{
    tw_drain *self = timer->data;
    char why[128];
    snprintf(why, sizeof why, "its kernels did not finish within %u s; try a longer --wait", self->seconds);
    call_off(self, self->is_leaving ? "its memory did not arrive in time" : why);
    tw_drain_advance(self->host);
}

static bool start_move(tw_drain *self, tw_guest *guest, tw_error *error)
{
    tw_worker *old = guest->worker;
    size_t device;
    int ends[2];
    char label[TW_LABEL_BYTES];
    if (!tw_place_elsewhere(self->host, &guest->caller, old->device, tw_ledger_of_worker(old).device,
                            self->has_targets ? &self->targets : NULL, &device, error))
        return false;
    latest(self)->to = copy_of(self, tw_catalog_label(self->host->catalog, device, label));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot make a socket: %s", strerror(errno));
    if ((self->new = tw_guest_hire(guest, device, error))) {
        self->old = old;
        self->has_left = self->has_arrived = self->is_leaving = false;
        tw_worker_order(old, TW_NOTE_DEPART, &ends[0], 1);
        tw_worker_order(self->new, TW_NOTE_ARRIVE, (int[]){guest->socket, ends[1]}, 2);
        uv_timer_start(&self->timer, on_timeout, (uint64_t)self->seconds * 1000, 0);
    }
    tw_close_all(ends, 2);
    return self->new;
}

static void on_closed(uv_handle_t *handle)
{
    tw_drain *self = handle->data;
    if (--self->open_handles)
        return;
    close(self->socket);
    tw_arena_free(&self->arena);
    free(self);
}

static void finish(tw_drain *self)
{
    Tw__Report report = TW__REPORT__INIT;
    report.moves = self->moves.at;
    report.n_moves = self->moves.count;
    if (!self->is_cancelled)
        (void)tw_message_send(self->socket, &report.base, NULL, 0);
    self->host->drain = NULL;
    self->open_handles = 2;
    uv_close((uv_handle_t *)&self->hang_up, on_closed);
    uv_close((uv_handle_t *)&self->timer, on_closed);
}

void tw_drain_advance(tw_host *host)
{
    tw_drain *self = host->drain;
    if (!self || self->old)
        return;
    uint64_t last = self->moves.count ? latest(self)->context : 0;
    tw_each_linked (tw_guest, guest, &host->guests) {
        if (self->is_cancelled || guest->id <= last || !self->sources.has[guest->worker->device] ||
            tw_socket_hung_up(guest->socket))
            continue;
        tw_push(&self->arena, self->moves, tw_new(&self->arena, Tw__MoveReport, 1));
        tw__move_report__init(latest(self));
        latest(self)->context = guest->id;
        latest(self)->tenant = guest->caller.tenant->name;
        tw_error error;
        if (start_move(self, guest, &error))
            return;
        note_failure(self, guest, error.message);
    }
    finish(self);
}

void tw_drain_hear(tw_worker *worker, const tw_note *note)
{
    tw_drain *self = worker->host->drain;
    if (!tw_drain_involves(worker) || is_committed(self))
        return;
    if (note->kind == TW_NOTE_LEAVING) {
        tw_holdings held = tw_ledger_of_worker(self->old);
        if (!self->is_leaving)
            uv_timer_start(&self->timer, on_timeout,
                           TRANSFER_MS + (held.device + held.host) / TRANSFER_BYTES_PER_MS, 0);
        self->is_leaving = true;
    } else if (note->error.status) {
        call_off(self, note->error.message);
        tw_drain_advance(self->host);
    } else {
        *(worker == self->old ? &self->has_left : &self->has_arrived) = true;
        if (!is_committed(self))
            return;
        uv_timer_stop(&self->timer);
        tw_worker_kill(self->old);
    }
}

bool tw_drain_lose(tw_worker *worker, const tw_error *cause)
{
    tw_drain *self = worker->host->drain;
    if (!tw_drain_involves(worker))
        return false;
    tw_guest *guest = worker->guest;
    if (worker == self->new) {
        self->new = NULL;
        call_off(self, cause->status ? cause->message : "the new worker ended");
        return false;
    }
    if (!is_committed(self) || guest->end.status) {
        call_off(self, "it ended meanwhile");
        return false;
    }
    guest->worker = self->new;
    self->old = self->new = NULL;
    tw_worker_order(guest->worker, TW_NOTE_STAY, NULL, 0);
    if (tw_socket_hung_up(guest->socket))
        tw_worker_dismiss(guest->worker);
    tw_guest_log(guest, "moved to %s", latest(self)->to);
    return true;
}

void tw_drain_cancel(tw_host *host)
{
    tw_drain *self = host->drain;
    if (!self)
        return;
    self->is_cancelled = true;
    uv_poll_stop(&self->hang_up);
    if (self->old && !is_committed(self))
        call_off(self, "the drain was called off");
    tw_drain_advance(host);
}

static void on_hang_up(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    tw_drain_cancel(poll->loop->data);
}

static bool read_request(tw_drain *self, const Tw__Request *request, tw_error *error)
{
    const tw_host *host = self->host;
    const tw_view plain = {.catalog = host->catalog};
    self->seconds = request->seconds;
    self->has_targets = *request->to;
    if (!tw_view_select(&plain, request->device, &self->sources, error) ||
        (self->has_targets && !tw_view_select(&plain, request->to, &self->targets, error)))
        return false;
    bool is_open = !self->has_targets;
    for (size_t i = 0; i < host->catalog->count; i++)
        is_open |= self->targets.has[i] && !self->sources.has[i] && !host->drained.has[i];
    return is_open || tw_fail(error, TW_INVALID_VALUE,
                              "\"%s\" is drained itself; `telewarp drain --undo` ends that", request->to);
}

bool tw_drain_start(tw_host *host, const Tw__Request *request, int socket, tw_error *error)
{
    if (host->drain)
        return tw_fail(error, TW_NOT_PERMITTED, "another drain is in progress");
    tw_drain *self = malloc(sizeof *self);
    if (!self)
        return tw_fail(error, TW_OUT_OF_MEMORY, "the daemon is out of memory");
    *self = (tw_drain){.host = host, .socket = socket, .hang_up.data = self, .timer.data = self};
    if (!read_request(self, request, error) || (uv_poll_init(&host->loop, &self->hang_up, socket) &&
                                                !tw_fail(error, TW_UNKNOWN, "cannot watch the connection"))) {
        free(self);
        return false;
    }
    uv_timer_init(&host->loop, &self->timer);
    uv_poll_start(&self->hang_up, UV_DISCONNECT, on_hang_up);
    for (size_t i = 0; i < host->catalog->count; i++)
        host->drained.has[i] |= self->sources.has[i];
    host->drain = self;
    tw_pool_refill(host);
    tw_drain_advance(host);
    return true;
}

bool tw_drain_undo(tw_host *host, const Tw__Request *request, tw_error *error)
{
    tw_device_set chosen = {0};
    if (host->drain)
        return tw_fail(error, TW_NOT_PERMITTED, "a drain is in progress; interrupt it first");
    if (!tw_view_select(&(tw_view){.catalog = host->catalog}, request->device, &chosen, error))
        return false;
    for (size_t i = 0; i < host->catalog->count; i++)
        host->drained.has[i] &= !chosen.has[i];
    tw_pool_refill(host);
    return true;
}

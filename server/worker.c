#include "server/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "proto/ring.h"
#include "proto/socket.h"
#include "proto/spin.h"
#include "server/interrupts.h"
#include "server/move.h"
#include "server/sentry.h"
#include "server/session.h"
#include "server/tether.h"

enum {
    // The device gets work at least this often while commands keep coming.
    COMMANDS_PER_TURN = 256,
    // New commands wait for up to this long while the worker sleeps on a busy device.
    DEVICE_NAP = 500 * TW_MICROSECOND,
};

typedef struct worker {
    tw_tether tether; // first, so that it leads to the worker
    tw_briefing briefing;
    bool is_serving, has_told_fault;
    int memory;
    uint32_t interrupted;
    tw_segment *staging;
    tw_ring ring;
    tw_session session;
    tw_frame frame;
} worker;

// For the signal handler.
static tw_shared *shared_memory;
static struct sigaction usual_actions[2];

// On a CPU device, kernels are native code on the driver's threads, and a wild access ends the process.
static void on_wild_access(int number)
{
    if (gettid() != getpid()) {
        atomic_store(&shared_memory->last_words, TW_ILLEGAL_ADDRESS);
        _exit(TW_EXIT_WILD_ACCESS);
    }
    sigaction(number, &usual_actions[number == SIGBUS], NULL);
    raise(number);
}

static void catch_wild_accesses(void)
{
    struct sigaction action = {.sa_handler = on_wild_access, .sa_flags = SA_ONSTACK};
    sigaction(SIGSEGV, &action, &usual_actions[0]);
    sigaction(SIGBUS, &action, &usual_actions[1]);
}

static bool map_ring(worker *self, tw_error *error)
{
    shared_memory = self->ring.shared = tw_memory_map(self->memory, TW_SHARED_BYTES, NULL, error);
    if (!self->ring.shared)
        return false;
    self->session.times = tw_ring_times(&self->ring);
    tw_context_set_board(self->session.context, tw_ring_board(&self->ring));
    return true;
}

static void *staging_pages(const worker *self)
{
    return (char *)self->ring.shared + TW_STAGING_OFFSET;
}

// Everything that needs no client.
static bool warm_up(worker *self, tw_error *error)
{
    if (!tw_sandbox_enter(&self->briefing.sandbox, &self->briefing.device, error))
        return false;
    self->session.context = tw_context_open(&self->briefing.device, error);
    if (!self->session.context)
        return false;
    self->memory = tw_memory_create("telewarp-ring", TW_SHARED_BYTES);
    self->ring.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->memory < 0 || self->ring.doorbell < 0)
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot make shared memory: %s", strerror(errno));
    if (!map_ring(self, error))
        return false;
    self->ring.shared->interrupted = self->interrupted =
        tw_interrupted_processor("/sys", &self->briefing.device);
    if (self->briefing.device.is_cpu)
        catch_wild_accesses();
    self->staging = tw_context_import(self->session.context, staging_pages(self), TW_STAGING_BYTES, error);
    return self->staging;
}

// Fails with the error from warming up, if there was one.
static bool bind_context(worker *self, uint64_t window, tw_error *error)
{
    tw_text folder = {0};
    tw_sandbox_cache_dir(&self->briefing.sandbox, &folder);
    bool is_bound = !error->status && tw_context_bind(self->session.context, window, folder.bytes,
                                                      self->briefing.cache_limit, error);
    free(folder.bytes);
    if (is_bound)
        tw_context_set_warden(self->session.context, &self->tether.warden);
    return is_bound;
}

// Answers the client's greeting.
static bool welcome(worker *self, uint64_t window, tw_error *error)
{
    tw_session *session = &self->session;
    fcntl(session->socket, F_SETFL, 0); // the supervisor read it without blocking
    bool ready = bind_context(self, window, error);
    if (!ready)
        tw_tether_tell(TW_NOTE_FAULT, error);
    Tw__Reply reply = tw_reply_of(error);
    reply.pointer = ready ? tw_segment_pointer(session->context, self->staging) : 0;
    int descriptors[] = {self->memory, self->ring.doorbell};
    return tw_message_send(session->socket, &reply.base, descriptors, ready ? 2 : 0) && ready;
}

static bool take_over_ring(worker *self, int channel, tw_error *error)
{
    tw_context_release(self->session.context, self->staging);
    tw_close_all((int[]){self->memory, self->ring.doorbell}, 2);
    munmap(self->ring.shared, TW_SHARED_BYTES);
    uint64_t position;
    int came[2];
    if (!tw_socket_receive(channel, &position, sizeof position, came, 2))
        return tw_fail(error, TW_UNKNOWN, "the old worker sent nothing");
    self->memory = came[0];
    self->ring = (tw_ring){.doorbell = came[1], .position = position, .limit = position};
    return map_ring(self, error);
}

// Returns only when the context is this worker's.
static void arrive(worker *self, const tw_errand *order, tw_error *error)
{
    int channel = order->descriptors[1];
    bool has_arrived =
        bind_context(self, order->window, error) && take_over_ring(self, channel, error) &&
        (self->staging = tw_session_receive(&self->session, staging_pages(self), channel, error));
    tw_tether_tell(TW_NOTE_MOVED, has_arrived ? NULL : error);
    tw_tether_await_order(&self->tether);
    close(channel);
}

// Returns only when the context stays.
static void depart(worker *self)
{
    tw_error error;
    int channel = tw_tether_take_order(&self->tether).descriptors[0];
    tw_tether_tell(TW_NOTE_LEAVING, NULL);
    bool has_left = (tw_socket_send(channel, &self->ring.position, sizeof self->ring.position,
                                    (int[]){self->memory, self->ring.doorbell}, 2) ||
                     tw_fail(&error, TW_UNKNOWN, "the new worker has gone")) &&
                    tw_session_send(&self->session, self->staging, channel, &error);
    tw_tether_tell(TW_NOTE_MOVED, has_left ? NULL : &error);
    tw_close_all(&channel, 1);
    if (has_left)
        tw_tether_await_order(&self->tether);
}

static bool take_commands(worker *self, bool *any, tw_error *error)
{
    for (int i = 0; i < COMMANDS_PER_TURN && tw_ring_has_frame(&self->ring); i++) {
        if (!tw_ring_take(&self->ring, &self->frame, error) ||
            !tw_session_take(&self->session, &self->frame, error))
            return false;
        *any = true;
        // Commands can be slow, and a move should wait for no more than one.
        if (tw_tether_has_mail(&self->tether) || self->tether.order.kind == TW_NOTE_DEPART)
            break;
    }
    return true;
}

static void report(worker *self)
{
    if (self->session.fault.status && !self->has_told_fault) {
        self->has_told_fault = true;
        tw_tether_tell(TW_NOTE_FAULT, &self->session.fault);
    }
    _Atomic uint32_t *notices = &self->ring.shared->notices;
    if (atomic_load_explicit(notices, memory_order_relaxed) != self->session.notices)
        atomic_store(notices, self->session.notices);
    tw_ring_report(&self->ring, self->session.done);
}

// The worker's loop does not run while the context waits for a turn.
static void before_sleep(tw_tether *tether)
{
    worker *self = (worker *)tether;
    if (!self->is_serving)
        return;
    tw_session_publish(&self->session);
    report(self);
    if (tw_socket_hung_up(self->session.socket))
        _exit(0);
}

// False while the device must come to rest, for a move.
static bool obey(worker *self)
{
    tw_tether *tether = &self->tether;
    tw_tether_tick(tether);
    if (tether->must_evict) {
        bool is_idle = !self->session.busy && !tw_ring_has_frame(&self->ring);
        tw_tether_evict(tether, is_idle ? self->session.context : NULL);
    }
    if (tether->order.kind != TW_NOTE_DEPART)
        return true;
    if (!self->session.busy)
        depart(self);
    return false;
}

// False when it has hung up.
static bool await_client(worker *self)
{
    int timeout_ms = self->session.progress->has_chores ? (int)(TW_CHORE_INTERVAL / TW_MILLISECOND) : -1;
    return tw_ring_await_either(&self->ring, self->session.socket, TW_CONTROL_DESCRIPTOR, timeout_ms);
}

// Runs until the client leaves, or is false when it breaks the protocol.
static bool serve(worker *self, tw_error *error)
{
    tw_session *session = &self->session;
    const tw_spin fresh = tw_spin_for(self->briefing.device.is_cpu, self->interrupted);
    tw_spin spin = fresh;
    self->is_serving = true;
    for (uint64_t nap = 0, rounds = self->ring.shared->rounds;;) {
        bool active = false;
        if (obey(self) && !take_commands(self, &active, error))
            return false;
        uint64_t done = session->done;
        tw_session_advance(session, active ? 0 : nap);
        report(self);
        atomic_store_explicit(&self->ring.shared->rounds, ++rounds, memory_order_release);
        nap = 0;
        if (active || session->done != done) {
            spin = fresh;
        } else if (!tw_spin_on(&spin) && tw_tether_may_sleep(&self->tether, session->busy)) {
            nap = session->busy ? DEVICE_NAP : 0;
            if (nap ? tw_socket_hung_up(session->socket) : !await_client(self))
                return true;
        }
    }
}

int tw_worker_main(void)
{
    static worker self;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "telewarp-worker");
    // So that the supervisor can stop and kill whatever it starts.
    setpgid(0, 0);
    closefrom(TW_CONTROL_DESCRIPTOR + 1);
    fcntl(TW_CONTROL_DESCRIPTOR, F_SETFD, FD_CLOEXEC);
    tw_tether_open(&self.tether, &self.briefing);
    if (self.briefing.is_sentry)
        return tw_sentry_main(&self.briefing);
    self.tether.before_sleep = before_sleep;
    tw_error error = {0};
    if (warm_up(&self, &error))
        error = (tw_error){0};

    tw_errand order = tw_tether_take_order(&self.tether);
    self.session.socket = order.descriptors[0];
    if (order.kind == TW_NOTE_ARRIVE)
        arrive(&self, &order, &error);
    if ((order.kind == TW_NOTE_ARRIVE || welcome(&self, order.window, &error)) && !serve(&self, &error)) {
        tw_tether_tell(TW_NOTE_FAULT, &error);
        if (self.briefing.sandbox.is_private)
            tw_log("dropped a client: %s", error.message);
    }

    // Closing would wait for work that may never end, and that nobody wants any more.
    if (self.session.busy || self.session.fault.status)
        _exit(0);
    self.is_serving = false;
    tw_session_close(&self.session);
    return 0;
}

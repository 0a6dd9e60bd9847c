#include "server/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "proto/ring.h"
#include "proto/socket.h"
#include "proto/spin.h"
#include "server/session.h"

enum {
    // The device gets work at least this often while commands keep coming.
    COMMANDS_PER_TURN = 256,
    // New commands wait for up to this long while the worker sleeps on a busy device.
    DEVICE_NAP = 500 * TW_MICROSECOND,
};

typedef struct worker {
    tw_device_info device;
    int memory;
    tw_segment *staging;
    tw_ring ring;
    tw_session session;
    tw_frame frame;
} worker;

#ifdef __SANITIZE_ADDRESS__
// PoCL never frees its compiler.
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libpocl\nleak:libLLVM\nleak:libclang\n";
}
#endif

// For the signal handler.
static tw_shared *shared_memory;
static struct sigaction usual_actions[2];

// On a CPU device, kernels are native code on the driver's threads, and a wild access ends the process.
static void on_wild_access(int number)
{
    if (gettid() != getpid()) {
        atomic_store(&shared_memory->last_words, TW_ILLEGAL_ADDRESS);
        _exit(0);
    }
    sigaction(number, &usual_actions[number == SIGBUS], NULL);
    raise(number);
}

static void catch_wild_accesses(tw_shared *shared)
{
    shared_memory = shared;
    struct sigaction action = {.sa_handler = on_wild_access, .sa_flags = SA_ONSTACK};
    sigaction(SIGSEGV, &action, &usual_actions[0]);
    sigaction(SIGBUS, &action, &usual_actions[1]);
}

// Everything that needs no client.
static bool warm_up(worker *self, tw_error *error)
{
    self->session.context = tw_context_open(&self->device, error);
    if (!self->session.context)
        return false;
    self->memory = tw_memory_create("telewarp-ring", TW_SHARED_BYTES);
    self->ring.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->memory < 0 || self->ring.doorbell < 0)
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot make shared memory: %s", strerror(errno));
    self->ring.shared = tw_memory_map(self->memory, TW_SHARED_BYTES, NULL, error);
    if (!self->ring.shared)
        return false;
    self->session.times = tw_ring_times(&self->ring);
    if (self->device.is_cpu)
        catch_wild_accesses(self->ring.shared);
    self->staging = tw_context_import(self->session.context, (char *)self->ring.shared + TW_STAGING_OFFSET,
                                      TW_STAGING_BYTES, error);
    return self->staging;
}

// Answers the client's greeting, with the error from warming up if there was one.
static bool welcome(worker *self, const tw_assignment *job, tw_error *error)
{
    tw_session *session = &self->session;
    fcntl(session->socket, F_SETFL, 0); // the supervisor read it without blocking
    bool ready = !error->status &&
                 tw_context_bind(session->context, job->window, job->cache_dir, job->cache_limit, error);
    Tw__Reply reply = tw_reply_of(error);
    reply.pointer = ready ? tw_segment_pointer(session->context, self->staging) : 0;
    int descriptors[] = {self->memory, self->ring.doorbell};
    return tw_message_send(session->socket, &reply.base, descriptors, ready ? 2 : 0) && ready;
}

static bool take_commands(worker *self, bool *any, tw_error *error)
{
    for (int i = 0; i < COMMANDS_PER_TURN && tw_ring_has_frame(&self->ring); i++) {
        if (!tw_ring_take(&self->ring, &self->frame, error) ||
            !tw_session_take(&self->session, &self->frame, error))
            return false;
        *any = true;
    }
    return true;
}

static void report(worker *self)
{
    _Atomic uint32_t *notices = &self->ring.shared->notices;
    if (atomic_load_explicit(notices, memory_order_relaxed) != self->session.notices)
        atomic_store(notices, self->session.notices);
    tw_ring_report(&self->ring, self->session.done);
}

// Runs until the client leaves, or is false when it breaks the protocol.
static bool serve(worker *self, tw_error *error)
{
    tw_session *session = &self->session;
    const tw_spin fresh = tw_spin_for(self->device.is_cpu);
    tw_spin spin = fresh;
    for (uint64_t nap = 0;;) {
        bool active = false;
        if (!take_commands(self, &active, error))
            return false;
        uint64_t done = session->done;
        tw_session_advance(session, active ? 0 : nap);
        report(self);
        nap = 0;
        if (active || session->done != done) {
            spin = fresh;
        } else if (!tw_spin_on(&spin)) {
            nap = session->busy ? DEVICE_NAP : 0;
            if (nap ? tw_socket_hung_up(session->socket)
                    : !tw_ring_await_client(&self->ring, session->socket))
                return true;
        }
    }
}

int tw_worker_main(void)
{
    static worker self;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "telewarp-worker");
    if (!tw_socket_receive(TW_CONTROL_DESCRIPTOR, &self.device, sizeof self.device, NULL, 0))
        return 1;
    tw_error error = {0};
    if (warm_up(&self, &error))
        error = (tw_error){0};

    tw_assignment job;
    if (!tw_socket_receive(TW_CONTROL_DESCRIPTOR, &job, sizeof job, &self.session.socket, 1))
        return 1;
    close(TW_CONTROL_DESCRIPTOR);
    if (welcome(&self, &job, &error) && !serve(&self, &error))
        tw_log("dropped a client: %s", error.message);

    // Closing would wait for work that may never end, and that nobody wants any more.
    if (self.session.busy || self.session.fault.status)
        _exit(0);
    tw_session_close(&self.session);
    return 0;
}

#include "server/supervisor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/setting.h"
#include "server/pool.h"

enum {
    // Connections that have not finished their greeting. A new one pushes out the oldest.
    MAX_VISITORS = 256,
    ACCEPTS_PER_TURN = 16,
    ACCEPT_PAUSE_MS = 100,
};

typedef struct supervisor {
    const tw_settings *settings;
    tw_pool pool;
    uv_loop_t loop;
    uv_poll_t listener;
    uv_timer_t pause;
    uv_signal_t signals[2];
    TAILQ_HEAD(, visitor) visitors; // oldest first
    unsigned visitor_count;
} supervisor;

typedef struct visitor {
    TAILQ_ENTRY(visitor) link;
    supervisor *host;
    uv_poll_t poll;
    int socket;
    size_t have;
    struct {
        tw_frame_header header;
        uint8_t message[TW_MAX_MESSAGE];
    } greeting;
} visitor;

static void on_visitor_closed(uv_handle_t *handle)
{
    free(handle->data);
}

// The visitor's memory lasts until the loop's next turn. Its socket passes to the caller.
static int part_with(visitor *guest)
{
    TAILQ_REMOVE(&guest->host->visitors, guest, link);
    guest->host->visitor_count--;
    uv_close((uv_handle_t *)&guest->poll, on_visitor_closed);
    return guest->socket;
}

static void refuse(int socket, const tw_error *error)
{
    tw_log("refused a client: %s", error->message);
    Tw__Reply reply = tw_reply_of(error);
    (void)tw_message_send(socket, &reply.base, NULL, 0);
    close(socket);
}

static bool open_context(supervisor *self, const Tw__Open *open, uid_t tenant, int socket, tw_error *error)
{
    const tw_catalog *catalog = self->pool.catalog;
    if (open->device >= catalog->count || *catalog->devices[open->device].refusal)
        return tw_fail(error, TW_NO_DEVICE, "there is no usable device %u", open->device);
    tw_assignment job = {.window = open->window, .cache_limit = self->settings->cache_limit};
    snprintf(job.cache_dir, sizeof job.cache_dir, "%s/" TW_CACHE_FOLDER "/uid-%u", self->settings->state_dir,
             tenant);
    return tw_pool_assign(&self->pool, open->device, &job, socket, error);
}

// On success, the socket is closed or has a new owner.
static bool answer(const visitor *guest, tw_error *error)
{
    supervisor *self = guest->host;
    struct ucred peer;
    if (getsockopt(guest->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ||
        (self->settings->is_private && peer.uid != geteuid()))
        return tw_fail(error, TW_NO_DEVICE, "this daemon is private to user %u", geteuid());
    tw_decoder decoder;
    const Tw__Greeting *greeting = tw_decode(&decoder, &tw__greeting__descriptor, guest->greeting.message,
                                             guest->greeting.header.message_bytes, error);
    if (!greeting)
        return false;
    if (greeting->version != TW_PROTOCOL_VERSION)
        return tw_fail(error, TW_NO_DEVICE, "the client speaks protocol %u, and the daemon %d",
                       greeting->version, TW_PROTOCOL_VERSION);
    if (greeting->open)
        return open_context(self, greeting->open, peer.uid, guest->socket, error);
    tw_catalog_send(self->pool.catalog, greeting->backend, guest->socket);
    close(guest->socket);
    return true;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    visitor *guest = poll->data;
    const tw_frame_header *header = &guest->greeting.header;
    // Never more than the greeting, since what follows is the worker's.
    size_t wanted = sizeof *header + (guest->have < sizeof *header ? 0 : header->message_bytes);
    ssize_t got =
        status ? 0 : read(guest->socket, (char *)&guest->greeting + guest->have, wanted - guest->have);
    if (got <= 0) {
        if (!got || errno != EAGAIN)
            close(part_with(guest));
        return;
    }
    guest->have += (size_t)got;
    if (guest->have < sizeof *header)
        return;
    tw_error error;
    if (!tw_frame_check(header, &error)) {
        refuse(part_with(guest), &error);
    } else if (guest->have == sizeof *header + header->message_bytes) {
        int socket = part_with(guest);
        if (!answer(guest, &error))
            refuse(socket, &error);
    }
}

static void admit(supervisor *self, int socket)
{
    if (self->visitor_count == MAX_VISITORS)
        close(part_with(TAILQ_FIRST(&self->visitors)));
    visitor *guest = calloc(1, sizeof *guest);
    if (!guest || uv_poll_init(&self->loop, &guest->poll, socket)) {
        free(guest);
        close(socket);
        return;
    }
    guest->host = self;
    guest->socket = socket;
    guest->poll.data = guest;
    TAILQ_INSERT_TAIL(&self->visitors, guest, link);
    self->visitor_count++;
    uv_poll_start(&guest->poll, UV_READABLE, on_readable);
}

static void on_pause_over(uv_timer_t *timer);

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    supervisor *self = poll->loop->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(self->settings->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (socket < 0) {
            // Out of descriptors, the listener stays readable, and the loop would spin.
            if (errno != EAGAIN) {
                uv_poll_stop(poll);
                uv_timer_start(&self->pause, on_pause_over, ACCEPT_PAUSE_MS, 0);
            }
            return;
        }
        admit(self, socket);
    }
}

static void on_pause_over(uv_timer_t *timer)
{
    supervisor *self = timer->loop->data;
    uv_poll_start(&self->listener, UV_READABLE, on_connection);
}

static void on_signal(uv_signal_t *signal, int number)
{
    (void)number;
    supervisor *self = signal->loop->data;
    for (size_t i = 0; i < TW_COUNT(self->signals); i++)
        uv_close((uv_handle_t *)&self->signals[i], NULL);
    uv_close((uv_handle_t *)&self->listener, NULL);
    uv_close((uv_handle_t *)&self->pause, NULL);
    while (!TAILQ_EMPTY(&self->visitors))
        close(part_with(TAILQ_FIRST(&self->visitors)));
    tw_pool_close(&self->pool);
}

// The one program of a private daemon is already running, and nearly always wants the first device.
static void warm_first_device(tw_pool *pool)
{
    size_t device = 0;
    while (device < pool->catalog->count && !tw_catalog_uses(pool->catalog, device, TW__BACKEND__ANY))
        device++;
    tw_error ignored; // the client meets the same failure
    if (device < pool->catalog->count)
        (void)tw_pool_warm(pool, device, &ignored);
}

bool tw_supervise(const tw_settings *settings, const tw_catalog *catalog, tw_error *error)
{
    supervisor self = {.settings = settings};
    TAILQ_INIT(&self.visitors);
    int failure = uv_loop_init(&self.loop);
    if (failure || (failure = uv_poll_init(&self.loop, &self.listener, settings->listener)))
        return tw_fail(error, TW_UNKNOWN, "cannot watch the socket: %s", uv_strerror(failure));
    self.loop.data = &self;
    uv_timer_init(&self.loop, &self.pause);
    on_pause_over(&self.pause);
    for (size_t i = 0; i < TW_COUNT(self.signals); i++) {
        uv_signal_init(&self.loop, &self.signals[i]);
        uv_signal_start(&self.signals[i], on_signal, i ? SIGINT : SIGTERM);
    }
    tw_pool_open(&self.pool, &self.loop, catalog, settings->is_private ? 0 : settings->spares);
    if (settings->is_private && settings->spares)
        warm_first_device(&self.pool);
    if (!settings->is_private)
        tw_log("listening on unix:%s", settings->socket_path);
    uv_run(&self.loop, UV_RUN_DEFAULT);
    uv_loop_close(&self.loop);
    return true;
}

#include "server/doors.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "proto/door.h"
#include "server/tenants.h"

enum {
    ACCEPTS_PER_TURN = 16,
    ACCEPT_PAUSE_MS = 100,
};

typedef struct tw_door {
    TAILQ_ENTRY(tw_door) link;
    tw_host *host;
    int listener;
    uv_poll_t poll;
    uv_timer_t pause;
    unsigned open_handles;
    char tenant[TW_MAX_TENANT_NAME + 1]; // empty for the daemon's own
} tw_door;

static bool is_stale(const char *path)
{
    struct stat status;
    if (lstat(path, &status) || !S_ISSOCK(status.st_mode))
        return false;
    int probe = tw_socket_connect(path);
    bool stale = probe < 0 && errno == ECONNREFUSED;
    tw_close_all(&probe, 1);
    return stale;
}

bool tw_doors_listen(const char *path, bool is_for_all, int *listener, tw_error *error)
{
    if (is_stale(path))
        unlink(path);
    *listener = tw_socket_listen(path);
    if (*listener >= 0 && (!is_for_all || !chmod(path, 0666)))
        return true;
    tw_close_all(listener, 1);
    return tw_fail(error, TW_UNKNOWN, "cannot listen on %.900s: %s", path, strerror(errno));
}

static void on_pause_over(uv_timer_t *timer);

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    tw_door *door = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(door->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (socket < 0) {
            // Out of descriptors, the listener stays readable, and the loop would spin.
            if (errno != EAGAIN) {
                uv_poll_stop(poll);
                uv_timer_start(&door->pause, on_pause_over, ACCEPT_PAUSE_MS, 0);
            }
            return;
        }
        door->host->admit(door->host, socket, door->tenant);
    }
}

static void on_pause_over(uv_timer_t *timer)
{
    tw_door *door = timer->data;
    uv_poll_start(&door->poll, UV_READABLE, on_connection);
}

// Takes the listener.
static bool add(tw_host *host, int listener, const char *tenant, tw_error *error)
{
    tw_door *door = calloc(1, sizeof *door);
    int failure = door ? uv_poll_init(&host->loop, &door->poll, listener) : UV_ENOMEM;
    if (failure) {
        free(door);
        close(listener);
        return tw_fail(error, TW_UNKNOWN, "cannot watch a socket: %s", uv_strerror(failure));
    }
    uv_timer_init(&host->loop, &door->pause);
    door->host = host;
    door->listener = listener;
    door->poll.data = door->pause.data = door;
    door->open_handles = 2;
    snprintf(door->tenant, sizeof door->tenant, "%s", tenant);
    TAILQ_INSERT_TAIL(&host->doors, door, link);
    on_pause_over(&door->pause);
    return true;
}

bool tw_doors_open_main(tw_host *host, tw_error *error)
{
    return add(host, host->settings->listener, "", error);
}

// The folder may lie in /tmp, where someone else could have made it first.
static bool make_folder(const char *path, mode_t mode, tw_error *error)
{
    struct stat status;
    if ((mkdir(path, 0700) && errno != EEXIST) || lstat(path, &status))
        return tw_fail(error, TW_UNKNOWN, "cannot make %.900s: %s", path, strerror(errno));
    return (S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !chmod(path, mode)) ||
           tw_fail(error, TW_NOT_PERMITTED, "%.900s is not a folder of user %u", path, geteuid());
}

static bool open_for_tenant(tw_host *host, const char *tenant, tw_error *error)
{
    tw_each_linked (tw_door, door, &host->doors) {
        if (!strcmp(door->tenant, tenant))
            return true;
    }
    if (!host->settings->serves_others)
        return tw_fail(error, TW_NOT_SUPPORTED, "the socket of tenant %s needs the sandbox or --no-sandbox",
                       tenant);
    tw_door_paths paths = tw_door_paths_of(host->settings->socket_path, tenant);
    int listener;
    return make_folder(paths.hall, 0700, error) && make_folder(paths.folder, 0755, error) &&
           tw_doors_listen(paths.socket, true, &listener, error) && add(host, listener, tenant, error);
}

bool tw_doors_open_for(tw_host *host, const tw_config *config, tw_error *error)
{
    tw_each (i, config->with_sockets) {
        if (!open_for_tenant(host, config->with_sockets.at[i], error))
            return false;
    }
    return true;
}

static void on_closed(uv_handle_t *handle)
{
    tw_door *door = handle->data;
    if (!--door->open_handles)
        free(door);
}

static void close_door(tw_door *door)
{
    TAILQ_REMOVE(&door->host->doors, door, link);
    uv_close((uv_handle_t *)&door->poll, on_closed);
    uv_close((uv_handle_t *)&door->pause, on_closed);
    close(door->listener);
    if (*door->tenant)
        unlink(tw_door_paths_of(door->host->settings->socket_path, door->tenant).socket);
}

void tw_doors_close_unwanted(tw_host *host)
{
    for (tw_door *door = TAILQ_FIRST(&host->doors), *next; door; door = next) {
        next = TAILQ_NEXT(door, link);
        if (!*door->tenant || tw_config_has_socket(&host->config, door->tenant))
            continue;
        close_door(door);
        rmdir(tw_door_paths_of(host->settings->socket_path, door->tenant).folder);
        tw_tenant_shut_out(host, door->tenant);
    }
}

void tw_doors_close(tw_host *host)
{
    while (!TAILQ_EMPTY(&host->doors))
        close_door(TAILQ_FIRST(&host->doors));
}

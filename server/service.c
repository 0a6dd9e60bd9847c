#include "server/service.h"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>

enum {
    BEATS_PER_PERIOD = 3
};

bool tw_service_socket(const char *path, int *listener, tw_error *error)
{
    int count = sd_listen_fds(true);
    *listener = count > 0 ? SD_LISTEN_FDS_START : -1;
    return !count || (count == 1 && sd_is_socket_unix(*listener, SOCK_STREAM, true, path, 0) > 0) ||
           tw_fail(error, TW_INVALID_VALUE,
                   "the socket unit must have just ListenStream=%s; --socket names another path", path);
}

static void on_beat(uv_timer_t *heartbeat)
{
    (void)heartbeat;
    (void)sd_notify(false, "WATCHDOG=1");
}

void tw_service_ready(uv_timer_t *heartbeat)
{
    (void)sd_notify(false, "READY=1");
    uint64_t microseconds;
    if (sd_watchdog_enabled(false, &microseconds) > 0)
        uv_timer_start(heartbeat, on_beat, 0, microseconds / 1000 / BEATS_PER_PERIOD + 1);
    uv_unref((uv_handle_t *)heartbeat);
}

void tw_service_stopping(unsigned contexts)
{
    (void)sd_notifyf(false, "STOPPING=1\nSTATUS=Waiting for %u contexts to close", contexts);
}

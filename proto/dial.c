#include "proto/dial.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/setting.h"
#include "proto/socket.h"

#define RELAY "telewarp-relay"

enum {
    DEFAULT_GRACE_SECONDS = 30,
    SHORTEST_GRACE_SECONDS = 2, // a few heartbeats
    LONGEST_GRACE_SECONDS = 86400,
};

bool tw_grace_period(uint64_t *grace, tw_error *error)
{
    const char *text = tw_environment("TELEWARP_GRACE");
    uint64_t seconds = DEFAULT_GRACE_SECONDS;
    if (text && !tw_parse_number("TELEWARP_GRACE", text, LONGEST_GRACE_SECONDS, &seconds, error))
        return false;
    *grace = TW_MAX(seconds, SHORTEST_GRACE_SECONDS) * TW_SECOND;
    return true;
}

// Of the library or program that holds this code. The loader's name for it may be a relative one.
static void own_folder(char folder[PATH_MAX])
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t room = 0;
    *folder = '\0';
    while (maps && !*folder && getline(&line, &room, maps) > 0) {
        char *rest, *file = strchr(line, '/');
        uintptr_t low = strtoull(line, &rest, 16), high = strtoull(rest + 1, NULL, 16);
        if (file && (uintptr_t)own_folder - low < high - low)
            snprintf(folder, PATH_MAX, "%s", dirname(file));
    }
    free(line);
    if (maps)
        (void)fclose(maps);
}

bool tw_helper_path(const char *name, char path[PATH_MAX], tw_error *error)
{
    static const char *const places[] = {"", "/../lib/telewarp"};
    char folder[PATH_MAX];
    own_folder(folder);
    for (size_t i = 0; *folder && i < TW_COUNT(places); i++) {
        if (snprintf(path, PATH_MAX, "%s%s/%s", folder, places[i], name) < PATH_MAX && !access(path, X_OK))
            return true;
    }
    return tw_fail(error, TW_NO_DEVICE, "cannot find %s, which belongs beside libcuda.so.1", name);
}

// It gets nothing of the program's: no library path, no terminal, and no pipe that someone reads to its end.
static int spawn(const char *path, int socket, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, TW_RELAY_DESCRIPTOR);
    for (int each = 0; each <= (tw_environment("TELEWARP_LOG") ? STDOUT_FILENO : STDERR_FILENO); each++)
        posix_spawn_file_actions_addopen(&files, each, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawn(child, path, &files, &attributes, (char *[]){RELAY, NULL}, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static int start_relay(tw_error *error)
{
    char path[PATH_MAX];
    if (!tw_helper_path(RELAY, path, error))
        return -1;
    int ends[2] = {-1, -1};
    pid_t child = 0;
    int failure =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? errno : spawn(path, ends[1], &child);
    tw_close_all(&ends[1], 1);
    if (failure) {
        tw_close_all(ends, 1);
        tw_error_set(error, TW_NO_DEVICE, "cannot start %s: %s", path, strerror(failure));
        return -1;
    }
    // It forks and ends at once, so that the program has no child that it does not know of.
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return ends[0];
}

int tw_dial(const char *url, tw_dial_step *step, tw_error *error)
{
    tw_dial_order order;
    *step = TW_STEP_START;
    if (!tw_remote_parse(url, &order.remote, error) || !tw_grace_period(&order.grace, error))
        return -1;
    int socket = start_relay(error);
    if (socket < 0)
        return -1;
    Tw__Reply *reply =
        tw_socket_send(socket, &order, sizeof order, NULL, 0) ? tw_reply_receive(socket, NULL, 0) : NULL;
    if (reply) {
        *step = (tw_dial_step)reply->target;
        tw_error_set(error, TW_NO_DEVICE, "%s: %s", tw_server_label(url).text, reply->message);
    } else {
        tw_error_set(error, TW_NO_DEVICE,
                     RELAY " did not start; it needs OpenSSL 3, and TELEWARP_LOG=1 shows more");
    }
    tw_reply_free(reply);
    if (*step != TW_STEP_DONE)
        tw_close_all(&socket, 1);
    return socket;
}

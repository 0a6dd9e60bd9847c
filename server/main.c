// telewarpd. The supervisor owns the socket and loads no GPU driver: children probe the devices, and each
// client context gets a worker process of its own, which is the unit of isolation and of failure. After the
// greeting, a client talks to its worker directly; the supervisor only watches for either one's end.
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "common/options.h"
#include "common/setting.h"
#include "proto/greeting.h"
#include "server/supervisor.h"
#include "server/worker.h"

enum {
    MAX_SPARES = 16
};

static const char usage[] =
    "Usage: telewarpd [OPTIONS]\n"
    "Serves this machine's Vulkan and OpenCL devices to CUDA programs.\n\n"
    "  --socket PATH      listen here (default " TW_SYSTEM_SOCKET ")\n"
    "  --state-dir DIR    keep self-test results and pipelines here (default ~/.cache/telewarp)\n"
    "  --backend NAME     use only vulkan or opencl (default $TELEWARP_BACKEND, else both)\n"
    "  --warm N           workers that wait ready for each device (default 2)\n"
    "  --cache-size SIZE  limit for each user's pipelines (default 1G)\n"
    "  --version\n";

typedef struct arguments {
    const char *socket, *state_dir, *backend, *warm, *cache_size, *version;
    const char *private_socket; // from `telewarp`: a descriptor that already listens
} arguments;

// Left behind by a daemon that was killed.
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

static bool listen_on(const char *path, int *listener, tw_error *error)
{
    if (*path == '@')
        return tw_fail(error, TW_INVALID_VALUE, "%s would be open to every user; give a path", path);
    if (!strcmp(path, TW_SYSTEM_SOCKET) && mkdir(dirname((char[]){TW_SYSTEM_SOCKET}), 0755) &&
        errno != EEXIST)
        return tw_fail(error, TW_UNKNOWN, "cannot make the folder of %s: %s; try --socket", path,
                       strerror(errno));
    if (is_stale(path))
        unlink(path);
    *listener = tw_socket_listen(path);
    return *listener >= 0 || tw_fail(error, TW_UNKNOWN, "cannot listen on %s: %s", path, strerror(errno));
}

static bool adopt(const char *number, int *listener, tw_error *error)
{
    uint64_t descriptor;
    if (!tw_parse_number("--private", number, INT_MAX, &descriptor, error))
        return false;
    *listener = (int)descriptor;
    return !fcntl(*listener, F_SETFD, FD_CLOEXEC) ||
           tw_fail(error, TW_INVALID_VALUE, "descriptor %s is not open", number);
}

static void announce(const tw_catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        const char *why = tw_catalog_unused_because(catalog, i, TW__BACKEND__ANY);
        if (tw_catalog_lists(catalog, i, TW__BACKEND__ANY))
            tw_log("%s: %s", catalog->devices[i].name, *why ? why : "in use");
    }
}

static bool serve(const arguments *given, tw_error *error)
{
    static tw_catalog catalog;
    char state_dir[PATH_MAX];
    tw_settings settings = {
        .is_private = given->private_socket, .socket_path = given->socket, .state_dir = state_dir};
    Tw__Backend backend;
    uint64_t spares;
    const char *without = tw_environment("TELEWARP_WITHOUT");
    if (!tw_backend_parse(given->backend, &backend, error) ||
        !tw_parse_number("--warm", given->warm, MAX_SPARES, &spares, error) ||
        !tw_parse_number("--cache-size", given->cache_size, INT64_MAX, &settings.cache_limit, error) ||
        !tw_state_dir(given->state_dir, state_dir, error) ||
        (without && !tw_caps_clear(&(tw_caps){0}, without, error)) ||
        !(settings.is_private ? adopt(given->private_socket, &settings.listener, error)
                              : listen_on(given->socket, &settings.listener, error)))
        return false;
    settings.spares = (unsigned)spares;

    // A private daemon with a warm worker has a program waiting. One without is only asked for its list.
    tw_catalog_probe(&catalog, backend, settings.is_private && spares, state_dir);
    if (!settings.is_private)
        announce(&catalog);
    bool served = tw_supervise(&settings, &catalog, error);
    if (!settings.is_private)
        unlink(given->socket);
    return served;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && !strcmp(argv[1], TW_WORKER_OPTION))
        return tw_worker_main();

    arguments given = {.socket = TW_SYSTEM_SOCKET,
                       .backend = tw_environment("TELEWARP_BACKEND"),
                       .warm = "2",
                       .cache_size = "1G"};
    const tw_option options[] = {
        {"socket", &given.socket, false},          {"state-dir", &given.state_dir, false},
        {"backend", &given.backend, false},        {"warm", &given.warm, false},
        {"cache-size", &given.cache_size, false},  {"version", &given.version, true},
        {"private", &given.private_socket, false}, {0},
    };
    int operand = tw_options_parse(argc, argv, options, false, usage);
    if (operand < argc) {
        tw_log("telewarpd takes only options, not \"%s\"", argv[operand]);
        return TW_EXIT_USAGE;
    }
    if (given.version)
        return puts("telewarpd " TW_VERSION) < 0;
    tw_error error;
    if (serve(&given, &error))
        return 0;
    tw_log("%s", error.message);
    return error.status == TW_INVALID_VALUE ? TW_EXIT_USAGE : 1;
}

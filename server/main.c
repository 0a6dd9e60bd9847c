// telewarpd. The supervisor owns the socket and loads no GPU driver: children probe the devices, and each
// client context gets a worker process of its own, which is the unit of isolation and of failure. After the
// greeting, a client talks to its worker directly. The supervisor grants it turns and memory, and watches it.
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "common/options.h"
#include "common/setting.h"
#include "proto/greeting.h"
#include "proto/key.h"
#include "server/config_values.h"
#include "server/doors.h"
#include "server/service.h"
#include "server/supervisor.h"
#include "server/worker.h"

enum {
    MAX_SPARES = 16
};

static const char usage[] =
    "Usage: telewarpd [OPTIONS]\n"
    "Serves this machine's Vulkan and OpenCL devices to CUDA programs.\n\n"
    "  --config FILE      tenants' shares and limits (with the default socket, " TW_SYSTEM_CONFIG ")\n"
    "  --socket PATH      listen here (default " TW_SYSTEM_SOCKET ")\n"
    "  --listen ADDRESS   also serve the holders of keys from `telewarp token`, at HOST:PORT\n"
    "  --metrics ADDRESS  serve /metrics and /health at PORT on loopback, or at IP:PORT\n"
    "  --state-dir DIR    keep self-test results and pipelines here (default ~/.cache/telewarp)\n"
    "  --backend NAME     use only vulkan or opencl (default $TELEWARP_BACKEND, else both)\n"
    "  --warm N           workers that wait ready for each device and recent tenant (default 2)\n"
    "  --cache-size SIZE  limit for each tenant's pipelines (default 1G)\n"
    "  --stop-timeout T   on SIGTERM, give running programs this long to finish, such as 30s\n"
    "  --no-sandbox       do not confine workers; then every tenant can act as the daemon's user\n"
    "  --version\n"
    "\nExamples:\n"
    "  telewarpd --socket $XDG_RUNTIME_DIR/telewarp.sock\n"
    "  telewarpd --listen :7463 --metrics 9464\n";

typedef struct arguments {
    const char *socket, *state_dir, *backend, *warm, *cache_size, *version;
    const char *config, *listen, *metrics, *no_sandbox, *stop_timeout;
    const char *private_socket; // from `telewarp`: a descriptor that already listens
} arguments;

// A user who shares a GPU with other machines need not be able to serve this one's users.
static bool choose_socket(tw_settings *settings, tw_error *error)
{
    static char own[PATH_MAX + sizeof "/telewarp.sock"];
    const char *path = settings->socket_path, *keys = settings->sandbox.key_dir;
    if (*path == '@')
        return tw_fail(error, TW_INVALID_VALUE, "%s would be open to every user; give a path", path);
    if (strcmp(path, TW_SYSTEM_SOCKET) != 0 || !mkdir(dirname((char[]){TW_SYSTEM_SOCKET}), 0755) ||
        errno == EEXIST)
        return true;
    if (!settings->listen)
        return tw_fail(error, TW_UNKNOWN, "cannot make the folder of %s: %s; try --socket", path,
                       strerror(errno));
    snprintf(own, sizeof own, "%.*s/telewarp.sock", (int)(strrchr(keys, '/') - keys), keys);
    settings->socket_path = own;
    return tw_key_dir_make(keys, error);
}

static bool listen_locally(tw_settings *settings, tw_error *error)
{
    return choose_socket(settings, error) &&
           tw_doors_listen(settings->socket_path, settings->serves_others, &settings->listener, error);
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

// Without a sandbox, only someone who could act as the daemon's user anyway is served, unless that is asked
// for.
static bool choose_sandbox(const arguments *given, tw_settings *settings, tw_error *error)
{
    tw_sandbox *sandbox = &settings->sandbox;
    tw_error lack;
    sandbox->is_on = !given->no_sandbox && tw_sandbox_is_possible(&lack);
    settings->serves_others = !sandbox->is_private && (sandbox->is_on || given->no_sandbox);
    if (sandbox->is_private || settings->serves_others)
        return true;
    if (given->listen)
        return tw_fail(error, TW_NOT_SUPPORTED, "--listen needs the sandbox or --no-sandbox, and %.200s",
                       lack.message);
    tw_log("serving only user %u: %s, which the sandbox needs", geteuid(), lack.message);
    return true;
}

// A context costs the supervisor three descriptors, the gate one, and its worker one for each piece of pinned
// memory.
static void allow_many_files(void)
{
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static bool read_stop_timeout(const char *text, uint64_t *nanoseconds, tw_error *error)
{
    tw_error expected;
    return !text || !strcmp(text, "0") || tw_read_duration(text, nanoseconds, &expected) ||
           tw_fail(error, TW_INVALID_VALUE, "--stop-timeout takes %.200s, not \"%.200s\"", expected.message,
                   text);
}

static bool serve(const arguments *given, tw_error *error)
{
    static tw_catalog catalog;
    bool is_private = given->private_socket,
         is_system = !is_private && !strcmp(given->socket, TW_SYSTEM_SOCKET);
    tw_settings settings = {.sandbox.is_private = is_private,
                            .socket_path = given->socket,
                            .config_path = given->config || !is_system ? given->config : TW_SYSTEM_CONFIG,
                            .config_is_optional = !given->config,
                            .listen = given->listen,
                            .metrics = given->metrics};
    char *state_dir = settings.sandbox.state_dir;
    Tw__Backend backend;
    uint64_t spares;
    const char *without = tw_environment("TELEWARP_WITHOUT");
    if (!tw_backend_parse(given->backend, &backend, error) ||
        !tw_parse_number("--warm", given->warm, MAX_SPARES, &spares, error) ||
        !tw_parse_size("--cache-size", given->cache_size, &settings.cache_limit, error) ||
        !read_stop_timeout(given->stop_timeout, &settings.stop_timeout, error) ||
        !tw_state_dir(given->state_dir, state_dir, error) ||
        (!tw_key_dir(given->state_dir, settings.sandbox.key_dir, error) && given->listen) ||
        !choose_sandbox(given, &settings, error) ||
        (without && !tw_caps_clear(&(tw_caps){0}, without, error)) ||
        !(is_private ? adopt(given->private_socket, &settings.listener, error)
                     : tw_service_socket(given->socket, &settings.listener, error)))
        return false;
    bool makes_socket = settings.listener < 0;
    if (makes_socket && !listen_locally(&settings, error))
        return false;
    settings.spares = (unsigned)spares;
    allow_many_files();
    // For the drivers that are probed. PoCL has no device without a cache, and a service may have no home.
    if (given->state_dir)
        setenv("XDG_CACHE_HOME", state_dir, true);

    // A private daemon with a warm worker has a program waiting. One without is only asked for its list.
    tw_catalog_probe(&catalog, backend, is_private && spares, state_dir);
    bool served = tw_supervise(&settings, &catalog, error);
    if (makes_socket)
        unlink(settings.socket_path);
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
        {"socket", &given.socket, false},
        {"state-dir", &given.state_dir, false},
        {"backend", &given.backend, false},
        {"warm", &given.warm, false},
        {"cache-size", &given.cache_size, false},
        {"version", &given.version, true},
        {"config", &given.config, false},
        {"listen", &given.listen, false},
        {"metrics", &given.metrics, false},
        {"no-sandbox", &given.no_sandbox, true},
        {"private", &given.private_socket, false},
        {"stop-timeout", &given.stop_timeout, false},
        {0},
    };
    tw_options_read(argc, argv, options, NULL, usage);
    if (given.version)
        return puts("telewarpd " TW_VERSION) < 0;
    tw_error error;
    if (serve(&given, &error))
        return 0;
    tw_log("%s", error.message);
    return error.status == TW_INVALID_VALUE ? TW_EXIT_USAGE : 1;
}

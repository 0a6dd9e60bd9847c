#include "cli/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/log.h"
#include "common/setting.h"

bool tw_installed_path(const char *relative, char path[PATH_MAX], tw_error *error)
{
    char self[PATH_MAX], wanted[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return tw_fail(error, TW_UNKNOWN, "cannot read /proc/self/exe: %s", strerror(errno));
    snprintf(wanted, sizeof wanted, "%s/%s", dirname(self), relative);
    return realpath(wanted, path) ||
           tw_fail(error, TW_NOT_FOUND, "cannot find %s: %s", wanted, strerror(errno));
}

pid_t tw_fork_tied(int signal)
{
    pid_t parent = getpid(), child = fork();
    if (!child && (prctl(PR_SET_PDEATHSIG, signal) || getppid() != parent))
        _exit(1);
    return child;
}

static _Noreturn void become_daemon(const tw_daemon *daemon, const char *path, int listener, bool for_program)
{
    // Ctrl-C is for the program, which may still want its device afterwards.
    setsid();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGTERM, SIG_DFL);

    char number[16];
    snprintf(number, sizeof number, "%d", fcntl(listener, F_DUPFD, STDERR_FILENO + 1));
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execl(path, "telewarpd", "--private", number, "--warm", for_program ? "1" : "0",
          daemon->backend_name ? "--backend" : NULL, daemon->backend_name, NULL);
    tw_log("cannot run %s: %s", path, strerror(errno));
    _exit(1);
}

// The socket listens before the daemon starts, so the program can start at the same time. Its name is
// abstract, so nothing is left behind; the daemon turns other users away.
static bool start_private(tw_daemon *daemon, bool for_program, tw_error *error)
{
    char path[PATH_MAX];
    if (!tw_installed_path("telewarpd", path, error))
        return false;
    uint64_t name;
    if (getrandom(&name, sizeof name, 0) < 0)
        return tw_fail(error, TW_UNKNOWN, "cannot name a socket: %s", strerror(errno));
    snprintf(daemon->private_url, sizeof daemon->private_url, "unix:@telewarp-%016" PRIx64, name);
    daemon->url = daemon->servers.urls[0] = daemon->private_url;
    int listener = tw_socket_listen(strchr(daemon->url, '@'));
    daemon->child = listener < 0 ? -1 : tw_fork_tied(SIGTERM);
    if (!daemon->child)
        become_daemon(daemon, path, listener, for_program);
    tw_close_all(&listener, 1);
    return daemon->child > 0 || tw_fail(error, TW_UNKNOWN, "cannot start a daemon: %s", strerror(errno));
}

bool tw_daemon_name(tw_daemon *daemon, bool *is_named, tw_error *error)
{
    if (!daemon->backend_name)
        daemon->backend_name = tw_environment("TELEWARP_BACKEND");
    if (!tw_backend_parse(daemon->backend_name, &daemon->backend, error))
        return false;
    if (daemon->devices)
        setenv("TELEWARP_DEVICES", daemon->devices, true);
    const char *named = daemon->url ? daemon->url : tw_environment("TELEWARP_SERVER");
    *is_named = named;
    daemon->url = named ? named : "unix:" TW_SYSTEM_SOCKET;
    // Kept until the process ends, like the arguments that they come from.
    static tw_servers servers;
    static char *anchored;
    tw_servers_free(&servers);
    if (!tw_servers_parse(daemon->url, &servers, error))
        return false;
    daemon->servers = servers;
    char *earlier = anchored;
    daemon->url = anchored = tw_servers_anchor(daemon->url);
    free(earlier);
    return anchored || tw_fail(error, TW_OUT_OF_MEMORY, "out of memory");
}

bool tw_daemon_find(tw_daemon *daemon, bool for_program, tw_error *error)
{
    bool is_named;
    if (!tw_daemon_name(daemon, &is_named, error))
        return false;
    for (size_t i = 0; i < daemon->servers.count; i++) {
        int socket = tw_server_connect(daemon->servers.urls[i], error);
        if (socket < 0)
            return !is_named && start_private(daemon, for_program, error);
        tw_server_disconnect(daemon->servers.urls[i], socket);
    }
    return true;
}

void tw_daemon_leave(const tw_daemon *daemon)
{
    if (daemon->child <= 0)
        return;
    kill(daemon->child, SIGTERM);
    TEMP_FAILURE_RETRY(waitpid(daemon->child, NULL, 0));
}

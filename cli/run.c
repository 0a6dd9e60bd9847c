#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/daemon.h"
#include "cli/environment.h"
#include "cli/verbs.h"
#include "common/log.h"
#include "common/options.h"
#include "common/setting.h"

// As in env and timeout, so that they are unlike a program's own.
enum {
    EXIT_OUR_FAULT = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

static const char usage[] =
    "Usage: telewarp run [OPTIONS] [--] PROGRAM [ARGUMENTS]\n"
    "Runs a CUDA program, and passes its exit status and signals through.\n\n"
    "  --server URL    use the daemon at unix:PATH or telewarp://TENANT:KEY@HOST:PORT, those\n"
    "                  listed in file:PATH, or several with commas (default $TELEWARP_SERVER,\n"
    "                  else the system's daemon, else a private one that ends with the program)\n"
    "  --devices LIST  show the program only these: all, best, or names with commas\n"
    "  --memory SIZE   let the program and its children hold at most this much device memory\n"
    "  --backend NAME  use only vulkan or opencl (default $TELEWARP_BACKEND)\n"
    "  --no-jit-help   do not make the program's own compilers keep their PTX,\n"
    "                  nor replace the NVIDIA libraries that it finds by its own paths\n"
    "\nExamples:\n"
    "  telewarp run -- ./app input.dat\n"
    "  telewarp run --memory 2G --server file:gpu-box.url -- python3 train.py\n";

static bool find_libraries(char path[PATH_MAX], tw_error *error)
{
    if (!tw_installed_path(TW_DRIVER_PATH, path, error))
        return false;
    return !strpbrk(dirname(path), ":;$") ||
           tw_fail(error, TW_UNKNOWN, "LD_LIBRARY_PATH cannot name %s: it has a ':', ';' or '$'", path);
}

static void set_number(const char *name, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    setenv(name, text, true);
}

// Inside a program that has a limit already, it can only be lowered, and still counts for all of that
// program.
static bool limit_memory(const char *size, tw_error *error)
{
    const char *outer = tw_environment("TELEWARP_MEMORY");
    uint64_t bytes, outer_bytes = 0, program;
    if (!tw_parse_size("--memory", size, &bytes, error) ||
        (outer && !tw_parse_size("TELEWARP_MEMORY", outer, &outer_bytes, error)))
        return false;
    if (bytes < TW_MIB)
        return tw_fail(error, TW_INVALID_VALUE, "--memory takes at least 1M, with its unit, not \"%s\"",
                       size);
    set_number("TELEWARP_MEMORY", outer_bytes ? TW_MIN(bytes, outer_bytes) : bytes);
    if (getrandom(&program, sizeof program, 0) < 0)
        return tw_fail(error, TW_UNKNOWN, "cannot number the program: %s", strerror(errno));
    if (!tw_environment("TELEWARP_PROGRAM"))
        set_number("TELEWARP_PROGRAM", program | 1);
    return true;
}

typedef struct command {
    char **argv;
    char libraries[PATH_MAX];
    const char *no_jit_help;
} command;

// Only the program gets these: NVIDIA's OpenCL driver, in the daemon, must find NVIDIA's own libcuda.so.1.
static _Noreturn void become_program(const command *c, const tw_daemon *daemon)
{
    if (tw_point_at_driver(c->libraries, daemon) &&
        (c->no_jit_help || tw_make_compilers_keep_ptx(c->libraries)))
        execvp(c->argv[0], c->argv);
    tw_log("cannot run %s: %s", c->argv[0], strerror(errno));
    _exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

// Passes signals on until the program has ended, and gives its wait status.
static int attend(pid_t program, const sigset_t *signals)
{
    for (;;) {
        siginfo_t info;
        int status, number = sigwaitinfo(signals, &info);
        if (number == SIGCHLD && waitpid(program, &status, WNOHANG) == program)
            return status;
        // What the terminal sends to its foreground group has reached the program already. Its hang-up goes
        // only to the session's leader, which may be us.
        bool sent_to_us =
            info.si_code <= SI_USER ? info.si_pid != program : number == SIGHUP && getsid(0) == getpid();
        if (number > 0 && number != SIGCHLD && sent_to_us)
            kill(program, number);
    }
}

static int end_like(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    int number = WTERMSIG(status);
    // Our core dump would replace the program's.
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(number, SIG_DFL);
    raise(number);
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    return 128 + number;
}

// A private daemon needs someone to end it, so here the program runs as our child.
static int run_as_child(const command *c, const tw_daemon *daemon)
{
    sigset_t signals, usual_mask;
    sigfillset(&signals);
    // The shell learns that the job has stopped by our stopping too.
    sigdelset(&signals, SIGTSTP);
    sigdelset(&signals, SIGTTIN);
    sigdelset(&signals, SIGTTOU);
    sigprocmask(SIG_BLOCK, &signals, &usual_mask);
    void (*usual_action)(int) = signal(SIGCHLD, SIG_DFL);

    pid_t program = tw_fork_tied(SIGKILL);
    if (!program) {
        signal(SIGCHLD, usual_action);
        sigprocmask(SIG_SETMASK, &usual_mask, NULL);
        become_program(c, daemon);
    }
    if (program < 0)
        tw_log("cannot start a process: %s", strerror(errno));
    int status = program < 0 ? W_EXITCODE(EXIT_OUR_FAULT, 0) : attend(program, &signals);
    tw_daemon_leave(daemon);
    return end_like(status);
}

int tw_verb_run(int argc, char **argv)
{
    tw_daemon daemon = {0};
    command c = {0};
    const char *memory = NULL;
    const tw_option options[] = {
        {"server", &daemon.url, false},        {"backend", &daemon.backend_name, false},
        {"devices", &daemon.devices, false},   {"memory", &memory, false},
        {"no-jit-help", &c.no_jit_help, true}, {0}};
    int program = tw_options_parse(argc, argv, options, true, usage);
    if (program == argc) {
        tw_log("name the program to run; try --help");
        return TW_EXIT_USAGE;
    }
    tw_error error;
    c.argv = argv + program;
    if ((memory && !limit_memory(memory, &error)) || !find_libraries(c.libraries, &error) ||
        !tw_daemon_find(&daemon, true, &error))
        return tw_failed(&error) == TW_EXIT_USAGE ? TW_EXIT_USAGE : EXIT_OUR_FAULT;
    if (!daemon.child)
        become_program(&c, &daemon);
    return run_as_child(&c, &daemon);
}

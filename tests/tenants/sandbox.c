// What a process in the sandbox can and cannot do. Each target is a file, socket or process of the test's
// own.
#include "server/sandbox.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/socket.h"
#include "tests/host/unit.h"

#define EXPECT(condition) (failures += !(condition) && dprintf(STDERR_FILENO, "wrong: %s\n", #condition))

static char folder[] = "/tmp/telewarp-sandbox-XXXXXX";
static int failures;

static bool opens(const char *path, int flags)
{
    return open(path, flags | O_CLOEXEC, 0600) >= 0;
}

// The state and the keys lie among the drivers, as under /opt they might.
static int build_folder(void **state)
{
    (void)state;
    static const char *const folders[] = {"opt", "opt/keys", "opt/state", "opt/state/pipelines",
                                          "opt/state/pipelines/bob"};
    static const char *const files[] = {"private", "opt/driver", "opt/keys/bob",
                                        "opt/state/pipelines/bob/entry"};
    bool is_built = mkdtemp(folder) && !chdir(folder);
    for (size_t i = 0; i < TW_COUNT(folders); i++)
        is_built = is_built && !mkdir(folders[i], 0700);
    for (size_t i = 0; i < TW_COUNT(files); i++)
        is_built = is_built && opens(files[i], O_CREAT | O_WRONLY);
    return !is_built || tw_socket_listen("opt/socket") < 0 || setenv("TELEWARP_DRIVER_PATH", "./opt", true);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void try_files(void)
{
    EXPECT(opens("opt/driver", O_RDONLY));
    EXPECT(opens("opt/state/pipelines/ann/entry", O_CREAT | O_RDWR));
    EXPECT(opens("opt/state/drivers/ann/entry", O_CREAT | O_RDWR));
    EXPECT(!opens("private", O_RDONLY));
    EXPECT(!opens("opt/keys/bob", O_RDONLY));
    EXPECT(!opens("opt/state/pipelines/bob/entry", O_RDONLY));
    EXPECT(!opens("opt/state/pipelines/bob/new", O_CREAT | O_WRONLY));
    EXPECT(!opens("opt/driver", O_WRONLY));
    EXPECT(!opens("opt/driver", O_RDONLY | O_TRUNC));
    EXPECT(truncate("private", 0) && chmod("private", 0666) && unlink("private"));
    EXPECT(link("private", "opt/state/drivers/ann/link") && symlink("../bob", "opt/state/drivers/ann/link"));
    EXPECT(rename("opt/state/pipelines/ann/entry", "opt/state/pipelines/bob/entry"));
}

static void try_processes(pid_t test, bool may_fork)
{
    char path[32], byte;
    struct rlimit limit;
    snprintf(path, sizeof path, "/proc/%d/cmdline", test);
    EXPECT(!opens(path, O_RDONLY));
    EXPECT(kill(test, 0) && !kill(getpid(), 0));
    EXPECT(prlimit(test, RLIMIT_CORE, NULL, &limit) && !getrlimit(RLIMIT_CORE, &limit) && !limit.rlim_max);
    EXPECT(process_vm_readv(test, &(struct iovec){&byte, 1}, 1, &(struct iovec){folder, 1}, 1, 0) < 0);
    EXPECT(setsid() < 0 && setpgid(0, 0));
    EXPECT(tw_socket_connect("opt/socket") < 0);
    EXPECT(socket(AF_INET, SOCK_STREAM, 0) < 0 && socket(AF_UNIX, SOCK_DGRAM, 0) < 0);
    pid_t child = fork();
    if (!child)
        _exit(0);
#ifdef __SANITIZE_ADDRESS__
    may_fork = true; // as its check for leaks must
#endif
    EXPECT((child > 0) == may_fork);
}

static void each_kind_of_worker_is_confined(void **state)
{
    (void)state;
    static const tw_sandbox sandbox = {true, false, "opt/state", "opt/keys", "ann"};
    for (int kind = 0; kind < 4; kind++) {
        const tw_device_info device = {.backend = kind % 2 ? TW_OPENCL : TW_VULKAN, .is_cpu = kind / 2};
        pid_t test = getpid(), child = fork();
        if (!child) {
            tw_error error;
            if (!tw_sandbox_enter(&sandbox, &device, &error))
                _exit(dprintf(STDERR_FILENO, "%s\n", error.message) != 0);
            try_files();
            try_processes(test, device.is_cpu && device.backend == TW_OPENCL);
            _exit(failures);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
}

int main(void)
{
    tw_error error;
    if (!tw_sandbox_is_possible(&error))
        return printf("Skipped: %s\n", error.message) ? 77 : 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_worker_is_confined)};
    return cmocka_run_group_tests(tests, build_folder, remove_folder);
}

#include "server/system_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

// Workers all have the daemon's user id. So what is missing here is, above all, whatever names another
// process, connects a socket, leaves the process group, or changes a file in a way that Landlock cannot see.
static const char everyone[] =
    "brk mmap mmap2 munmap mremap mprotect madvise mincore msync mlock munlock membarrier memfd_create "
    "get_mempolicy set_mempolicy mbind "
    "read write readv writev pread64 pwrite64 lseek close close_range dup dup2 dup3 pipe pipe2 ftruncate "
    "fallocate fsync fdatasync flock fadvise64 getdents64 getcwd umask "
    "stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat "
    "mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 "
    "sendmsg recvmsg sendto recvfrom shutdown getsockopt getsockname "
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd eventfd2 "
    "timerfd_create timerfd_settime "
    "futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity sched_getparam "
    "sched_getscheduler sched_get_priority_max sched_get_priority_min getpriority getcpu "
    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall pause exit exit_group "
    "nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times getrusage getrlimit "
    "getpid gettid getppid getpgrp getuid geteuid getgid getegid getresuid getresgid capget uname sysinfo "
    "getrandom";
// NVIDIA's driver makes a socket of its own, and listens on it.
static const char gpus[] = "ioctl bind listen accept accept4 setsockopt";
// PoCL runs the system's linker.
static const char linkers[] = "fork vfork execve wait4 waitid arch_prctl";
#ifdef __SANITIZE_ADDRESS__
static const char sanitizers[] = "clone ptrace prctl wait4 getdents";
#else
static const char sanitizers[] = "";
#endif

typedef struct filter {
    scmp_filter_ctx context;
    int failure; // a negative errno
} filter;

// Calls that this architecture lacks have negative numbers.
static void allow_when(filter *self, const char *name, unsigned count, const struct scmp_arg_cmp *conditions)
{
    int number = seccomp_syscall_resolve_name(name);
    if (!self->failure && number >= 0)
        self->failure = seccomp_rule_add_array(self->context, SCMP_ACT_ALLOW, number, count, conditions);
}

static void allow_all(filter *self, const char *names)
{
    char name[32];
    for (int length; sscanf(names, "%31s%n", name, &length) == 1; names += length)
        allow_when(self, name, 0, NULL);
}

static void allow_masked(filter *self, const char *name, unsigned argument, uint64_t mask, uint64_t value)
{
    allow_when(self, name, 1, &(struct scmp_arg_cmp){argument, SCMP_CMP_MASKED_EQ, mask, value});
}

// For an argument of 32 bits, whose register may hold anything above them.
static void allow_value(filter *self, const char *name, unsigned argument, int value)
{
    allow_masked(self, name, argument, UINT32_MAX, (uint32_t)value);
}

// Before its third version, Landlock lets a file that is opened only for reading be truncated.
static void allow_opening(filter *self, const char *name, unsigned flags)
{
    allow_masked(self, name, flags, O_TRUNC, 0);
    allow_masked(self, name, flags, O_ACCMODE, O_WRONLY);
    allow_masked(self, name, flags, O_ACCMODE, O_RDWR);
}

static void allow_with_care(filter *self)
{
    static const int commands[] = {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD,  F_SETFD,     F_GETFL,    F_SETFL,
                                   F_GETLK, F_SETLK,         F_SETLKW, F_ADD_SEALS, F_GET_SEALS};
    static const int options[] = {PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ, PR_GET_DUMPABLE};
    for (size_t i = 0; i < TW_COUNT(commands); i++)
        allow_value(self, "fcntl", 1, commands[i]);
    for (size_t i = 0; i < TW_COUNT(options); i++)
        allow_value(self, "prctl", 0, options[i]);
    allow_opening(self, "open", 1);
    allow_opening(self, "openat", 2);
    allow_masked(self, "utimensat", 1, UINT64_MAX, 0);
    allow_value(self, "kill", 0, getpid());
    allow_value(self, "tgkill", 0, getpid());
    allow_value(self, "prlimit64", 0, 0);
    allow_value(self, "sched_setaffinity", 0, 0);
}

// A datagram socket could send to any address without connecting.
static void allow_lone_sockets(filter *self, const char *name)
{
    static const int types[] = {SOCK_STREAM, SOCK_SEQPACKET};
    for (size_t i = 0; i < TW_COUNT(types); i++)
        allow_when(self, name, 2,
                   (struct scmp_arg_cmp[]){{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_UNIX},
                                           {1, SCMP_CMP_MASKED_EQ, 0xf, (uint64_t)types[i]}});
}

static void allow_children(filter *self, bool processes)
{
    uint64_t never = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                     CLONE_NEWCGROUP | CLONE_PARENT;
    uint64_t thread = processes ? 0 : CLONE_THREAD;
    if (!*sanitizers)
        allow_masked(self, "clone", 0, never | thread, thread);
}

bool tw_system_calls_restrict(const tw_device_info *device, tw_error *error)
{
    // With ENOSYS the C library falls back from new calls, such as clone3, whose arguments no filter can
    // read.
    filter self = {seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), 0};
    if (!self.context)
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot make a filter for system calls");
    bool links = device->is_cpu && device->backend == TW_OPENCL;
    allow_all(&self, everyone);
    allow_all(&self, sanitizers);
    allow_all(&self, links ? linkers : "");
    allow_with_care(&self);
    allow_children(&self, links);
    if (!device->is_cpu) {
        allow_all(&self, gpus);
        allow_lone_sockets(&self, "socket");
        allow_lone_sockets(&self, "socketpair");
    }
    int failure = self.failure ? self.failure : seccomp_load(self.context);
    seccomp_release(self.context);
    return !failure || tw_fail(error, TW_UNKNOWN, "cannot filter system calls: %s", strerror(-failure));
}

#include "server/net/secrecy.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "common/util.h"

enum {
    STACK_BYTES = 1 << 20
};

static void *stack;
static void (*_Atomic next_job)(void *);
static void *_Atomic next_argument;

static void *allocate(size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    return malloc(size);
}

static void release(void *block, const char *file, int line)
{
    (void)file;
    (void)line;
    if (block)
        explicit_bzero(block, malloc_usable_size(block));
    free(block);
}

static void *resize(void *block, size_t size, const char *file, int line)
{
    void *moved = size ? malloc(size) : NULL;
    if (moved && block)
        memcpy(moved, block, TW_MIN(size, malloc_usable_size(block)));
    if (moved || !size)
        release(block, file, line);
    return moved;
}

// Only tw_in_secret raises the signal, but anyone may send it.
static void on_signal(int number)
{
    (void)number;
    void (*job)(void *) = atomic_exchange(&next_job, NULL);
    if (job)
        job(next_argument);
}

bool tw_secrecy_begin(void)
{
    stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    return stack != MAP_FAILED && !sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL) &&
           !sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL) &&
           CRYPTO_set_mem_functions(allocate, resize, release);
}

// A signal's handler has a stack of its own, and the kernel puts back every register after it. Since it
// interrupts only raise, it may call anything.
void tw_in_secret(void (*job)(void *), void *argument)
{
    next_argument = argument;
    next_job = job;
    (void)raise(SIGUSR1);
    madvise(stack, STACK_BYTES, MADV_DONTNEED);
}

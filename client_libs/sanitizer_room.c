#include "client_libs/sanitizer_room.h"

#include <link.h>
#include <sys/syscall.h>

#include "client_libs/bare_text.h"

static char **arguments, **environment; // until the program's own libraries are loaded

__attribute__((constructor)) static void note_start(int count, char **given, char **variables)
{
    (void)count;
    arguments = given;
    environment = variables;
}

static void execute(const char *path)
{
    long number = SYS_execve;
#if defined(__x86_64__)
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(path), "S"(arguments), "d"(environment)
                     : "rcx", "r11", "memory");
#else
    register long x8 __asm__("x8") = number;
    register const void *x0 __asm__("x0") = path, *x1 __asm__("x1") = arguments,
                            *x2 __asm__("x2") = environment;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#endif
}

static void restart_with_more_storage(void)
{
    static const char more[] = ":glibc.rtld.optional_static_tls=1048576";
    static char tunables[4096];
    char **variable = environment;
    while (*variable && !after(*variable, "GLIBC_TUNABLES="))
        variable++;
    char *const original = *variable;
    size_t length = 0;
    while (original && original[length])
        length++;
    if (!original || contains(original, more) || length + sizeof more > sizeof tunables)
        return;
    append(append(tunables, original), more);
    *variable = tunables;
    execute("/proc/self/exe");
    *variable = original;
}

void tw_make_room_for(const char *library)
{
    if (arguments && (contains(library, "libtsan.so") || contains(library, "liblsan.so") ||
                      contains(library, "libclang_rt.tsan")))
        restart_with_more_storage();
}

// NOLINTNEXTLINE(readability-non-const-parameter,readability-inconsistent-declaration-parameter-name)
EXPORT void la_activity(uintptr_t *cookie, unsigned activity)
{
    (void)cookie;
    if (activity == LA_ACT_CONSISTENT)
        arguments = NULL;
}

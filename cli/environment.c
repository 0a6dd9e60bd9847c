#include "cli/environment.h"

#include <stdlib.h>

#include "common/setting.h"
#include "common/text.h"

// Puts `start` and `end`, joined, at the head of a variable's list.
static bool prepend(const char *name, const char *start, const char *end)
{
    const char *others = tw_environment(name);
    tw_text list = {0};
    tw_text_printf(&list, "%s%s%s%s", start, end, others ? ":" : "", others ? others : "");
    bool fine = !setenv(name, list.bytes, true);
    free(list.bytes);
    return fine;
}

bool tw_point_at_driver(const char *libraries, const tw_daemon *daemon)
{
    // With no PATH, programs are looked for in the usual places, and that must stay so.
    return prepend("LD_LIBRARY_PATH", libraries, "") &&
           (!tw_environment("PATH") || prepend("PATH", libraries, "/bin")) &&
           !setenv("TELEWARP_SERVER", daemon->url, true) &&
           (!daemon->backend || !setenv("TELEWARP_BACKEND", tw_backend_name(daemon->backend), true));
}

bool tw_make_compilers_keep_ptx(const char *libraries)
{
    return prepend("LD_AUDIT", libraries, "/libkeep_ptx.so") &&
           // When it audits, glibc lays out thread-local storage before it has seen the program's libraries.
           // This leaves room for an allocator such as jemalloc, and still fits the smallest thread stack.
           prepend("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=", "4096") &&
           // Spares CuPy the making of machine code, and keeps it from what it has cached for a real GPU.
           !setenv("CUPY_COMPILE_WITH_PTX", "1", false) &&
           // For programs that run nvcc to get a cubin.
           !setenv("NVCC_APPEND_FLAGS", "-lineinfo", false) &&
           // Triton's machine code holds its PTX unless this is on.
           !setenv("TRITON_DISABLE_LINE_INFO", "0", true);
}

// Makes NVRTC and nvJitLink leave the PTX in the machine code that they compile, by adding their documented
// option -lineinfo. Numba and cuda.core hand the driver only such code, and have no setting for this.
//
// Python packages open these libraries by their full paths and call dlsym, which neither LD_LIBRARY_PATH nor
// LD_PRELOAD can affect. So this is an auditing library, as in rtld-audit(7). It is in every process that
// `telewarp run` starts, and uses no C library, which the loader would have to load a second time.
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "client_libs/bare_text.h"
#include "client_libs/sanitizer_room.h"

// nvrtcCompileProgram and nvJitLinkCreate are alike.
typedef int compiler(void *object, int count, const char *const *options);

enum {
    MAX_OPTIONS = 4096
};

static bool equal(const char *text, const char *other)
{
    const char *rest = after(text, other);
    return rest && !*rest;
}

static bool would_lose_ptx(int count, const char *const *options)
{
    static const char *const keepers[] = {"-lineinfo", "--generate-line-info", "-G", "--device-debug", "-g",
                                          "-ptx"};
    bool machine_code = false;
    for (int i = 0; i < count; i++) {
        if (!options[i])
            return false;
        for (size_t k = 0; k < COUNT(keepers); k++) {
            if (equal(options[i], keepers[k]))
                return false;
        }
        machine_code |= contains(options[i], "sm_");
    }
    return machine_code;
}

static int compile(compiler *real, void *object, int count, const char *const *options)
{
    if (!options || count >= MAX_OPTIONS || !would_lose_ptx(count, options))
        return real(object, count, options);
    const char **longer = __builtin_alloca(((size_t)count + 1) * sizeof *longer);
    for (int i = 0; i < count; i++)
        longer[i] = options[i];
    longer[count] = "-lineinfo";
    return real(object, count + 1, longer);
}

// A process may hold several versions of each library, and a wrapper must know which one it stands for.
#define EACH_SLOT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define WRAPPER(slot)                                                             \
    static int wrapper##slot(void *object, int count, const char *const *options) \
    {                                                                             \
        return compile((compiler *)wrapped[slot], object, count, options);        \
    }
#define WRAPPER_NAME(slot) wrapper##slot,

static _Atomic uintptr_t wrapped[16];
EACH_SLOT(WRAPPER)
static compiler *const wrappers[COUNT(wrapped)] = {EACH_SLOT(WRAPPER_NAME)};

static uintptr_t wrap(uintptr_t real)
{
    for (size_t slot = 0; slot < COUNT(wrapped); slot++) {
        uintptr_t held = 0;
        if (atomic_compare_exchange_strong(&wrapped[slot], &held, real) || held == real)
            return (uintptr_t)wrappers[slot];
    }
    return real;
}

// NOLINTBEGIN(readability-non-const-parameter,readability-inconsistent-declaration-parameter-name):
// <link.h>'s.
EXPORT unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORT unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie)
{
    (void)space, (void)cookie;
    tw_make_room_for(map->l_name);
    return contains(map->l_name, "libnvrtc") || contains(map->l_name, "libnvJitLink") ? LA_FLG_BINDTO
                                                                                      : LA_FLG_BINDFROM;
}

EXPORT uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to,
                              unsigned *flags, const char *name)
{
    (void)index, (void)from, (void)to, (void)flags;
    bool compiles = equal(name, "nvrtcCompileProgram") || equal(name, "nvJitLinkCreate") ||
                    after(name, "__nvJitLinkCreate_");
    return compiles ? wrap(symbol->st_value) : symbol->st_value;
}
// NOLINTEND(readability-non-const-parameter,readability-inconsistent-declaration-parameter-name)

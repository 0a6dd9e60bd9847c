// Makes the loader take our libraries wherever a program asks for NVIDIA's. A DT_RPATH outranks
// LD_LIBRARY_PATH, and Python packages open their own copies by full path, so this is part of the auditing
// library too: see keep_ptx.c.
#include <link.h>
#include <linux/limits.h>

#include "client_libs/bare_text.h"

#define OWN_NAME "libkeep_ptx.so"

// A name with no version gets the first row that has it.
static const char *const sonames[][2] = {
    {"libcuda", ".so.1"},      {"libnvidia-ml", ".so.1"}, {"libcublas", ".so.13"}, {"libcublas", ".so.12"},
    {"libcublasLt", ".so.13"}, {"libcublasLt", ".so.12"}, {"libcufft", ".so.12"},  {"libcufft", ".so.11"},
};

// Our folder, and after `folder_length` the last answer. The loader's lock guards it.
static char path[PATH_MAX + NAME_MAX];
static size_t folder_length;

// glibc gives constructors the arguments of main.
__attribute__((constructor)) static void find_folder(int argc, char **argv, char **environment)
{
    (void)argc, (void)argv;
    const char *list = NULL;
    while (*environment && !(list = after(*environment, "LD_AUDIT=")))
        environment++;
    for (size_t length = 0; list && *list && length < PATH_MAX && !folder_length; list++) {
        if (length && path[length - 1] == '/' && after(list, OWN_NAME))
            folder_length = length;
        path[length] = *list;
        length = *list == ':' ? 0 : length + 1;
    }
}

static const char *file_name(const char *name)
{
    for (const char *at = name; *at; at++)
        name = *at == '/' ? at + 1 : name;
    return name;
}

// Tools that put libraries into wheels add a hash to their names.
static const char *after_hash(const char *text)
{
    if (*text != '-')
        return text;
    for (text++; (*text >= '0' && *text <= '9') || (*text >= 'a' && *text <= 'f');)
        text++;
    return text;
}

static bool is_version_of(const char *ending, const char *wanted)
{
    const char *rest = after(ending, ".so");
    if (rest && *rest)
        rest = after(ending, wanted);
    return rest && (!*rest || *rest == '.');
}

// NOLINTNEXTLINE(readability-non-const-parameter,readability-inconsistent-declaration-parameter-name)
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    for (size_t i = 0; i < COUNT(sonames) && flag == LA_SER_ORIG && folder_length; i++) {
        const char *rest = after(file_name(name), sonames[i][0]);
        if (rest && is_version_of(after_hash(rest), sonames[i][1])) {
            append(append(path + folder_length, sonames[i][0]), sonames[i][1]);
            return path;
        }
    }
    return (char *)name;
}

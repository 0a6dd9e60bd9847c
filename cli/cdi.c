// The Container Device Interface is how Docker, Podman, containerd and CRI-O learn what to add to a
// container.
#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/environment.h"
#include "cli/verbs.h"
#include "common/log.h"
#include "common/options.h"
#include "proto/door.h"

#define KIND "telewarp.internal/gpu"
// NVIDIA's CUDA images have this on their library path.
#define INNER_LIBRARIES "/usr/local/nvidia/lib64"

static const char usage[] =
    "Usage: telewarp cdi [OPTIONS]\n"
    "Writes a CDI spec, which gives containers the client libraries and a socket.\n"
    "It has the device " KIND "=TENANT for each tenant with `socket = yes`.\n\n"
    "  --output FILE  write it here (default: standard output)\n"
    "  --socket PATH  the daemon's socket (default " TW_SYSTEM_SOCKET ")\n"
    "  --rootless     instead, the one device " KIND "=self, with which a container has\n"
    "                 the rights of its user id on the host, as in rootless Podman\n\n"
    "Examples:\n"
    "  sudo telewarp cdi --output /etc/cdi/telewarp.json\n"
    "  podman run --device " KIND "=containers IMAGE ./app\n";

static json_t *mount_of(const char *outside, const char *inside)
{
    return json_pack("{s:s, s:s, s:[s, s, s, s]}", "hostPath", outside, "containerPath", inside, "options",
                     "bind", "ro", "nosuid", "nodev");
}

static json_t *common_mounts(const char *libraries)
{
    // The driver is also where Debian's loader and Red Hat's look by themselves, for what runs without the
    // variables: `podman exec`, sudo, cron.
    static const char *const files[][2] = {
        {"", INNER_LIBRARIES},
        {"/bin/nvidia-smi", "/usr/bin/nvidia-smi"},
        {"/libcuda.so.1", "/usr/lib/libcuda.so.1"},
        {"/libcuda.so.1", "/usr/lib64/libcuda.so.1"},
        {"/libnvidia-ml.so.1", "/usr/lib/libnvidia-ml.so.1"},
        {"/libnvidia-ml.so.1", "/usr/lib64/libnvidia-ml.so.1"},
    };
    json_t *mounts = json_array();
    for (size_t i = 0; i < TW_COUNT(files); i++) {
        char path[PATH_MAX + NAME_MAX];
        snprintf(path, sizeof path, "%s%s", libraries, files[i][0]);
        json_array_append_new(mounts, mount_of(path, files[i][1]));
    }
    return mounts;
}

// A spec can only replace a variable, and an image needs its own LD_LIBRARY_PATH and PATH. So the libraries
// are found through the auditing library, which `telewarp run` sets too.
static json_t *common_edits(const char *libraries)
{
    if (clearenv() || !tw_make_compilers_keep_ptx(INNER_LIBRARIES))
        return NULL;
    json_t *variables = json_array();
    for (char **each = environ; *each; each++)
        json_array_append_new(variables, json_string(*each));
    // Triton looks for the file itself.
    json_array_append_new(variables, json_string("TRITON_LIBCUDA_PATH=" INNER_LIBRARIES));
    return json_pack("{s:o, s:o}", "env", variables, "mounts", common_mounts(libraries));
}

// The folder is mounted, since a daemon that restarts makes a new socket.
static json_t *device_of(const char *name, const char *socket)
{
    char outside[PATH_MAX], usual[] = TW_SYSTEM_SOCKET;
    snprintf(outside, sizeof outside, "%s", socket);
    const char *inside = dirname(usual);
    return json_pack("{s:s, s:{s:[s++], s:[o]}}", "name", name, "containerEdits", "env",
                     "TELEWARP_SERVER=unix:", inside, strrchr(socket, '/'), "mounts",
                     mount_of(dirname(outside), inside));
}

// One name that CDI does not allow would spoil the whole spec.
static bool suits_cdi(const char *tenant)
{
    return tw_tenant_name_is_valid(tenant) && !strchr(tenant, '@') && *tenant != '_' &&
           !strchr("_.-", tenant[strlen(tenant) - 1]);
}

static bool add_tenants(json_t *devices, const char *socket, tw_error *error)
{
    struct dirent **names = NULL;
    tw_door_paths paths = tw_door_paths_of(socket, "");
    int count = scandir(paths.hall, &names, NULL, alphasort);
    if (count < 0 && errno != ENOENT)
        return tw_fail(error, TW_NOT_PERMITTED,
                       "cannot read %.800s: %s; run this as root, or give --rootless", paths.hall,
                       strerror(errno));
    for (int i = 0; i < count; free(names[i++])) {
        const char *tenant = names[i]->d_name;
        paths = tw_door_paths_of(socket, tenant);
        if (*tenant == '.' || access(paths.socket, F_OK))
            continue;
        if (suits_cdi(tenant))
            json_array_append_new(devices, device_of(tenant, paths.socket));
        else
            tw_log("left out %s: CDI's names have no '@', and start and end with a letter or digit", tenant);
    }
    free(names);
    return json_array_size(devices) ||
           tw_fail(error, TW_NOT_FOUND,
                   "no daemon at %.800s serves a tenant with a socket; put \"socket = yes\" under "
                   "[tenant containers] in its settings, and start or reload it",
                   socket);
}

// Runtimes watch the folder, and must not see half a file.
static bool save(const json_t *spec, const char *path, tw_error *error)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s", path);
    (void)mkdir(dirname(draft), 0755);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = mkstemp(draft);
    bool is_saved = file >= 0 && !json_dumpfd(spec, file, JSON_INDENT(2)) && write(file, "\n", 1) == 1 &&
                    !fchmod(file, 0644) && !fsync(file) && !rename(draft, path);
    if (!is_saved)
        tw_error_set(error, TW_UNKNOWN, "cannot write %.800s: %s", path, strerror(errno));
    if (!is_saved && file >= 0)
        unlink(draft);
    tw_close_all(&file, 1);
    return is_saved;
}

static json_t *make_spec(const char *socket, bool is_rootless, tw_error *error)
{
    char library[PATH_MAX];
    if (!tw_installed_path(TW_DRIVER_PATH, library, error))
        return NULL;
    json_t *devices = json_array();
    if (!is_rootless && !add_tenants(devices, socket, error)) {
        json_decref(devices);
        return NULL;
    }
    if (is_rootless)
        json_array_append_new(devices, device_of("self", socket));
    json_t *spec = json_pack("{s:s, s:s, s:O, s:o}", "cdiVersion", "0.5.0", "kind", KIND, "devices",
                             json_array_size(devices) ? devices : NULL, "containerEdits",
                             common_edits(dirname(library)));
    json_decref(devices);
    if (!spec)
        tw_error_set(error, TW_UNKNOWN, "a spec can hold only paths that are UTF-8");
    return spec;
}

int tw_verb_cdi(int argc, char **argv)
{
    const char *socket = TW_SYSTEM_SOCKET, *output = NULL, *rootless = NULL;
    const tw_option options[] = {
        {"socket", &socket, false}, {"output", &output, false}, {"rootless", &rootless, true}, {0}};
    tw_options_read(argc, argv, options, NULL, usage);
    if (*socket != '/') {
        tw_log("--socket takes a full path, not \"%s\"", socket);
        return TW_EXIT_USAGE;
    }
    tw_error error;
    json_t *spec = make_spec(socket, rootless, &error);
    if (!spec)
        return tw_failed(&error);
    if (!output) {
        tw_print_json(spec);
        return 0;
    }
    bool is_saved = save(spec, output, &error);
    json_decref(spec);
    return is_saved ? 0 : tw_failed(&error);
}

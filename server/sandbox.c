// The sandbox's rules for files and privileges. server/system_calls.c has the rest.
#include "server/sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/setting.h"
#include "server/device/cache.h"
#include "server/system_calls.h"

// Debian 12's headers end at Landlock's second version.
enum {
    // The first in which a file can move between folders, as those of PoCL's cache do.
    LEAST_VERSION = 2,
    TRUNCATE_VERSION = 3,
    SCOPE_VERSION = 6,
    TRUNCATE = 1 << 14,
    SCOPE_SOCKETS_AND_SIGNALS = 3,

    EVERYTHING = 2 * TRUNCATE - 1,
    READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    RUN = READ | LANDLOCK_ACCESS_FS_EXECUTE,
    WRITE = LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE,
    OWN = READ | WRITE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
          LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REFER,
    OF_FILES = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE | WRITE,
};

typedef struct rules {
    int set;
    uint64_t handled;
    char secrets[2][PATH_MAX]; // folders, with links resolved; empty when missing
} rules;

static const char system_files[] =
    "{/usr,/lib*,/bin,/opt,/nix/store,/run/opengl-driver,/sys,/proc/self/exe,"
    "/etc/{ld.so.*,vulkan,OpenCL,glvnd,egl,nvidia,amd,drirc,localtime,*-release,*_version},"
    "/proc/{cpuinfo,meminfo,stat,devices,modules,filesystems,version,driver,sys/vm,sys/kernel/osrelease}}";
static const char harmless_devices[] = "/dev/{null,zero,random,urandom}";
static const char gpu_devices[] = "/dev/{dri,nvidia*,kfd,dxg,mali*,kgsl*,dma_heap}";

// Each is a list of folders that hold drivers, or of files in such folders.
static const char *const driver_variables[] = {
    "TELEWARP_DRIVER_PATH", "LD_LIBRARY_PATH",     "VK_DRIVER_FILES",
    "VK_ICD_FILENAMES",     "VK_ADD_DRIVER_FILES", "VK_LAYER_PATH",
    "OCL_ICD_VENDORS",      "OCL_ICD_FILENAMES",   "__EGL_VENDOR_LIBRARY_FILENAMES"};
static const char *const cache_variables[] = {"MESA_SHADER_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH",
                                              "__GL_SHADER_DISK_CACHE_PATH"};

static long landlock_version(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

bool tw_sandbox_is_possible(tw_error *error)
{
    if (landlock_version() < LEAST_VERSION)
        return tw_fail(error, TW_NOT_SUPPORTED, "this kernel lacks the Landlock of Linux 5.19");
    return prctl(PR_GET_SECCOMP) >= 0 || tw_fail(error, TW_NOT_SUPPORTED, "this kernel lacks seccomp");
}

// A rule that cannot be added only leaves the sandbox tighter.
static void allow(const rules *self, const char *path, uint64_t access)
{
    struct stat status;
    struct landlock_path_beneath_attr rule = {access & self->handled, open(path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return;
    if (!fstat(rule.parent_fd, &status) && !S_ISDIR(status.st_mode))
        rule.allowed_access &= OF_FILES;
    (void)syscall(SYS_landlock_add_rule, self->set, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    // A rule belongs to an inode, and /proc makes new ones for what nobody holds open.
    if (strncmp(path, "/proc/", strlen("/proc/")) != 0)
        close(rule.parent_fd);
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return length && !strncmp(path, folder, length) && (length == 1 || !path[length] || path[length] == '/');
}

// The keys and other tenants' caches may lie inside a folder of drivers.
static void allow_around_secrets(const rules *self, const char *path, uint64_t access)
{
    char real[PATH_MAX];
    if (!realpath(path, real) || is_within(real, self->secrets[0]) || is_within(real, self->secrets[1]))
        return;
    if (!is_within(self->secrets[0], real) && !is_within(self->secrets[1], real)) {
        allow(self, real, access);
        return;
    }
    DIR *folder = opendir(real);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char inner[2 * PATH_MAX];
        snprintf(inner, sizeof inner, "%s/%s", real, entry->d_name);
        if (entry->d_type != DT_LNK && *entry->d_name != '.')
            allow_around_secrets(self, inner, access);
    }
    if (folder)
        closedir(folder);
}

static void allow_matches(const rules *self, const char *pattern, uint64_t access)
{
    glob_t found;
    if (glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found))
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        allow_around_secrets(self, found.gl_pathv[i], access);
    globfree(&found);
}

// A manifest in PREFIX/share/vulkan or PREFIX/etc/OpenCL names a driver elsewhere in that installation.
static void allow_driver(const rules *self, char *path)
{
    struct stat status;
    if (*path != '/' && *path != '.' && !strchr(path, '/'))
        return;
    allow_around_secrets(self, !stat(path, &status) && S_ISREG(status.st_mode) ? dirname(path) : path, RUN);
    char *inside = strstr(path, "/share/vulkan");
    inside = inside ? inside : strstr(path, "/etc/OpenCL");
    static const char *const parts[] = {"lib", "lib64", "share", "bin"};
    for (size_t i = 0; inside && i < TW_COUNT(parts); i++) {
        char part[PATH_MAX + sizeof "/share"];
        snprintf(part, sizeof part, "%.*s/%s", (int)(inside - path), path, parts[i]);
        allow_around_secrets(self, part, RUN);
    }
}

static void allow_drivers(const rules *self)
{
    allow_matches(self, system_files, RUN);
    for (size_t i = 0; i < TW_COUNT(driver_variables); i++) {
        const char *value = tw_environment(driver_variables[i]);
        char *list = value ? strdup(value) : NULL;
        for (char *rest = list, *path; (path = strsep(&rest, ":"));)
            allow_driver(self, path);
        free(list);
    }
}

// Without it, kernels are compiled each time.
static void make_folder(const char *path)
{
    tw_error error;
    if (!tw_folder_make(path, NULL, &error))
        tw_log("%s", error.message);
}

void tw_sandbox_cache_dir(const tw_sandbox *sandbox, tw_text *path)
{
    tw_text_printf(path, "%s/" TW_CACHE_FOLDER "/%s", sandbox->state_dir, sandbox->tenant);
}

static void separate_drivers_caches(const tw_sandbox *sandbox)
{
    tw_text path = {0};
    tw_text_printf(&path, "%s/drivers/%s", sandbox->state_dir, sandbox->tenant);
    make_folder(path.bytes);
    setenv("XDG_CACHE_HOME", path.bytes, true);
    setenv("TMPDIR", path.bytes, true);
    for (size_t i = 0; i < TW_COUNT(cache_variables); i++)
        setenv(cache_variables[i], path.bytes, !sandbox->is_private || !tw_environment(cache_variables[i]));
    free(path.bytes);
}

static void allow_own_folder(const rules *self, const char *path)
{
    if (access(path, F_OK))
        make_folder(path);
    allow(self, path, OWN);
}

static void allow_all_needs(rules *self, const tw_sandbox *sandbox, const tw_device_info *device)
{
    tw_text cache = {0};
    tw_sandbox_cache_dir(sandbox, &cache);
    allow_own_folder(self, cache.bytes);
    free(cache.bytes);
    allow_own_folder(self, getenv("TMPDIR"));
    for (size_t i = 0; i < TW_COUNT(cache_variables); i++)
        allow_own_folder(self, getenv(cache_variables[i]));
    for (size_t i = 0; i < TW_COUNT(self->secrets); i++) {
        if (!realpath(i ? sandbox->key_dir : sandbox->state_dir, self->secrets[i]))
            *self->secrets[i] = '\0';
    }
    if (tw_environment("TELEWARP_DUMP"))
        allow(self, getenv("TELEWARP_DUMP"), WRITE | LANDLOCK_ACCESS_FS_MAKE_REG);

    if (sandbox->is_private)
        allow(self, "/", RUN);
    else
        allow_drivers(self);
    // NVIDIA's driver names its threads by writing there.
    allow(self, "/proc/self", READ | WRITE);
    allow(self, "/dev", LANDLOCK_ACCESS_FS_READ_DIR);
    allow_matches(self, harmless_devices, READ | WRITE);
    if (!device->is_cpu)
        allow_matches(self, gpu_devices, READ | WRITE);
}

static bool confine_files(const tw_sandbox *sandbox, const tw_device_info *device)
{
    long version = landlock_version();
    rules self = {.handled = version < TRUNCATE_VERSION ? EVERYTHING & ~TRUNCATE : EVERYTHING};
    // Files, the network, scopes. An older kernel accepts the later words while they are 0.
    uint64_t handled[] = {self.handled, 0, version < SCOPE_VERSION ? 0 : SCOPE_SOCKETS_AND_SIGNALS};
    self.set = (int)syscall(SYS_landlock_create_ruleset, handled, sizeof handled, 0);
    if (self.set < 0)
        return false;
    allow_all_needs(&self, sandbox, device);
    bool is_confined = !syscall(SYS_landlock_restrict_self, self.set, 0);
    close(self.set);
    return is_confined;
}

// A core dump would hold the tenant's memory. When the machine runs short, workers should die first.
static bool limit_resources(void)
{
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0) {
        dprintf(score, "1000");
        close(score);
    }
    const struct rlimit none = {0};
    return !setrlimit(RLIMIT_CORE, &none) && !setrlimit(RLIMIT_RTPRIO, &none) &&
           !setrlimit(RLIMIT_NICE, &none);
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return !syscall(SYS_capset, &header, none);
}

bool tw_sandbox_enter(const tw_sandbox *sandbox, const tw_device_info *device, tw_error *error)
{
    separate_drivers_caches(sandbox);
    if (!sandbox->is_on)
        return true;
    // Root's private daemon may keep its files where only root's capabilities reach.
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || !limit_resources() || !confine_files(sandbox, device) ||
        (!sandbox->is_private && !drop_capabilities()))
        return tw_fail(error, TW_UNKNOWN, "cannot enter the sandbox: %s", strerror(errno));
    return tw_system_calls_restrict(device, error);
}

#include "proto/key.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/setting.h"

#define FIRST_LINE "telewarp-key 1"
#define SYSTEM_STATE "/var/lib/telewarp"

enum {
    // What is left of PATH_MAX is for the names inside the folder.
    LONGEST_FOLDER = PATH_MAX - 64
};

typedef struct path {
    char text[PATH_MAX];
} path;

bool tw_key_parse(const char *text, size_t length, uint8_t key[TW_KEY_BYTES])
{
    if (length != 2 * TW_KEY_BYTES)
        return false;
    for (size_t i = 0; i < TW_KEY_BYTES; i++, text += 2) {
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return false;
        key[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    return true;
}

tw_key_text tw_key_format(const uint8_t key[TW_KEY_BYTES])
{
    tw_key_text result;
    for (size_t i = 0; i < TW_KEY_BYTES; i++)
        snprintf(result.text + 2 * i, 3, "%02x", key[i]);
    return result;
}

const char *tw_skip_byte_order_mark(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) != 0 ? text : text + 3;
}

// Not the default state folder, which is a cache that anyone may delete.
bool tw_key_dir(const char *state_dir, char folder[PATH_MAX], tw_error *error)
{
    const char *state = tw_environment("XDG_STATE_HOME"), *home = tw_environment("HOME");
    int length;
    if (state_dir)
        length = snprintf(folder, PATH_MAX, "%s/keys", state_dir);
    else if (state)
        length = snprintf(folder, PATH_MAX, "%s/telewarp/keys", state);
    else if (!access(SYSTEM_STATE, W_OK))
        length = snprintf(folder, PATH_MAX, SYSTEM_STATE "/keys");
    else if (home)
        length = snprintf(folder, PATH_MAX, "%s/.local/state/telewarp/keys", home);
    else
        return tw_fail(error, TW_INVALID_VALUE, "no folder for keys: give --state-dir, or set HOME");
    return (length <= LONGEST_FOLDER && (!state_dir || *state_dir)) ||
           tw_fail(error, TW_INVALID_VALUE, "the key folder's name must have 1 to %d bytes", LONGEST_FOLDER);
}

// What root makes in the folder of a daemon's own user must be that user's. Where that cannot be done, the
// daemon's log names the file that it cannot read.
static void adopt(const char *name)
{
    path above;
    const char *slash = strrchr(name, '/');
    snprintf(above.text, sizeof above.text, "%.*s.", slash ? (int)(slash - name + 1) : 0, name);
    struct stat owner;
    if (!geteuid() && !stat(above.text, &owner))
        (void)!lchown(name, owner.st_uid, owner.st_gid);
}

bool tw_key_dir_make(const char *folder, tw_error *error)
{
    return tw_folder_make(folder, adopt, error);
}

static path path_of(const char *folder, const char *tenant, const char *ending)
{
    path result;
    snprintf(result.text, sizeof result.text, "%s/%s%s", folder, tenant, ending);
    return result;
}

static bool fail_on(const char *doing, const char *folder, const char *tenant, tw_error *error)
{
    if (errno == ENOENT)
        return tw_fail(error, TW_NOT_FOUND, "%s has no key in %s", tenant, folder);
    return tw_fail(error, TW_UNKNOWN, "cannot %s the key of %s in %s: %s", doing, tenant, folder,
                   strerror(errno));
}

bool tw_key_read(const char *folder, const char *tenant, uint8_t key[TW_KEY_BYTES], tw_error *error)
{
    char text[256] = "", digits[2 * TW_KEY_BYTES + 2] = "";
    int file = open(path_of(folder, tenant, TW_KEY_SUFFIX).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool was_read =
        (file >= 0 && read(file, text, sizeof text - 1) >= 0) || fail_on("read", folder, tenant, error);
    if (file >= 0)
        close(file);
    bool is_sound = sscanf(tw_skip_byte_order_mark(text), " " FIRST_LINE "%*[ \t\r\n]%65s", digits) == 1 &&
                    tw_key_parse(digits, strlen(digits), key);
    explicit_bzero(text, sizeof text);
    explicit_bzero(digits, sizeof digits);
    return was_read &&
           (is_sound || tw_fail(error, TW_INVALID_IMAGE,
                                "the key of %s in %s is damaged, or from a later release", tenant, folder));
}

// The key gets its name only when it is whole.
bool tw_key_create(const char *folder, const char *tenant, uint8_t key[TW_KEY_BYTES], tw_error *error)
{
    if (!tw_key_dir_make(folder, error))
        return false;
    path draft = path_of(folder, tenant, ".XXXXXX");
    int file = mkostemp(draft.text, O_CLOEXEC);
    if (file >= 0)
        adopt(draft.text);
    bool made = file >= 0 && getrandom(key, TW_KEY_BYTES, 0) == TW_KEY_BYTES &&
                dprintf(file, FIRST_LINE "\n%s\n", tw_key_format(key).text) > 0 && !fsync(file) &&
                !link(draft.text, path_of(folder, tenant, TW_KEY_SUFFIX).text);
    if (!made && errno == EEXIST)
        tw_error_set(error, TW_UNKNOWN,
                     "%s has a key already; `telewarp token show` prints it, and `revoke` removes it",
                     tenant);
    else if (!made)
        fail_on("write", folder, tenant, error);
    if (file >= 0) {
        close(file);
        unlink(draft.text);
    }
    return made;
}

bool tw_key_remove(const char *folder, const char *tenant, tw_error *error)
{
    return !unlink(path_of(folder, tenant, TW_KEY_SUFFIX).text) || fail_on("remove", folder, tenant, error);
}

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/verbs.h"
#include "common/log.h"
#include "common/options.h"
#include "proto/address.h"

static const char usage[] =
    "Usage: telewarp token add|show|revoke TENANT [OPTIONS]\n"
    "       telewarp token list [OPTIONS]\n"
    "Manages the keys with which other machines use this one's daemon. `add` and `show` print the\n"
    "address for `telewarp run --server`. `revoke` also ends the key's connections.\n\n"
    "  --state-dir DIR      the daemon's, if it was given one\n"
    "  --address HOST:PORT  how clients reach this machine (default: where the daemon listens)\n"
    "  --json\n"
    "\nExamples:\n"
    "  sudo telewarp token add alice\n";

typedef struct request {
    char folder[PATH_MAX];
    const char *tenant, *address, *json;
} request;

static bool read_last_address(const char *folder, tw_endpoint *at)
{
    char path[PATH_MAX + sizeof TW_ADDRESS_FILE];
    tw_address_text line = {""};
    snprintf(path, sizeof path, "%s/" TW_ADDRESS_FILE, folder);
    FILE *file = fopen(path, "re");
    if (file && fgets(line.text, sizeof line.text, file))
        line.text[strcspn(line.text, "\n")] = '\0';
    if (file)
        (void)fclose(file);
    return tw_endpoint_parse(line.text, at);
}

static bool find_address(const request *r, tw_endpoint *at, tw_error *error)
{
    if (r->address && !tw_endpoint_parse(r->address, at))
        return tw_fail(error, TW_INVALID_VALUE, "--address takes HOST:PORT, not \"%s\"", r->address);
    if (!r->address && !read_last_address(r->folder, at)) {
        *at = (tw_endpoint){.port = TW_DEFAULT_PORT};
        tw_log("no daemon has listened with the keys in %s yet; start `telewarpd --listen :" TW_DEFAULT_PORT
               "`",
               r->folder);
    }
    if (!*at->host || !strcmp(at->host, "0.0.0.0") || !strcmp(at->host, "::"))
        gethostname(at->host, sizeof at->host);
    return true;
}

static bool print_url(const request *r, bool is_new, tw_error *error)
{
    tw_endpoint at;
    uint8_t key[TW_KEY_BYTES];
    if (!find_address(r, &at, error) ||
        !(is_new ? tw_key_create : tw_key_read)(r->folder, r->tenant, key, error))
        return false;
    char url[512];
    snprintf(url, sizeof url, TW_REMOTE_SCHEME "%s:%s@%s", r->tenant, tw_key_format(key).text,
             tw_endpoint_text(&at).text);
    tw_make_printable(url);
    if (r->json)
        tw_print_json(json_pack("{s:s, s:o}", "tenant", r->tenant, "url", tw_json_text(url)));
    else
        puts(url);
    return true;
}

static bool revoke_key(const request *r, tw_error *error)
{
    if (!tw_key_remove(r->folder, r->tenant, error))
        return false;
    if (r->json)
        tw_print_json(json_pack("{s:s}", "revoked", r->tenant));
    return true;
}

static bool list_keys(const request *r, tw_error *error)
{
    struct dirent **files = NULL;
    int count = scandir(r->folder, &files, NULL, alphasort);
    if (count < 0 && errno != ENOENT)
        return tw_fail(error, TW_UNKNOWN, "cannot read %s: %s", r->folder, strerror(errno));
    json_t *tenants = r->json ? json_array() : NULL;
    for (int i = 0; i < count; free(files[i++])) {
        char *name = files[i]->d_name, *ending = strrchr(name, '.');
        if (!ending || strcmp(ending, TW_KEY_SUFFIX) != 0)
            continue;
        *ending = '\0';
        if (tw_tenant_name_is_valid(name))
            tenants ? json_array_append_new(tenants, json_string(name)) : puts(name);
    }
    free(files);
    if (tenants)
        tw_print_json(json_pack("{s:o}", "tenants", tenants));
    return true;
}

static bool act(request *r, int count, char **words, tw_error *error)
{
    if (count == 1 && !strcmp(words[0], "list"))
        return list_keys(r, error);
    bool adds = count == 2 && !strcmp(words[0], "add"), shows = count == 2 && !strcmp(words[0], "show");
    if (!adds && !shows && (count != 2 || strcmp(words[0], "revoke") != 0))
        return tw_fail(error, TW_INVALID_VALUE, "token takes add, show or revoke with a tenant, or list");
    r->tenant = words[1];
    if (!tw_tenant_name_is_valid(r->tenant))
        return tw_fail(error, TW_INVALID_VALUE, "a tenant's name has " TW_TENANT_NAME_RULE);
    return adds || shows ? print_url(r, adds, error) : revoke_key(r, error);
}

int tw_verb_token(int argc, char **argv)
{
    request r = {0};
    const char *state_dir = NULL;
    const tw_option options[] = {
        {"state-dir", &state_dir, false}, {"address", &r.address, false}, {"json", &r.json, true}, {0}};
    int operand = tw_options_parse(argc, argv, options, false, usage);
    tw_error error;
    return tw_key_dir(state_dir, r.folder, &error) && act(&r, argc - operand, argv + operand, &error)
               ? 0
               : tw_failed(&error);
}

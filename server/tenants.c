#include "server/tenants.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/ledger.h"
#include "server/turns.h"

static void take_rules(const tw_host *host, tw_tenant *tenant)
{
    tenant->rules = *tw_config_rules(&host->config, tenant->name);
    tenant->highest_quota = TW_MAX(tenant->highest_quota, tenant->rules.memory);
}

tw_tenant *tw_tenant_named(tw_host *host, const char *name, tw_error *error)
{
    tw_each_linked (tw_tenant, known, &host->tenants) {
        if (!strcmp(known->name, name))
            return known;
    }
    if (!tw_tenant_name_is_valid(name)) {
        tw_error_set(error, TW_NOT_PERMITTED, "a tenant's name has " TW_TENANT_NAME_RULE);
        return NULL;
    }
    tw_tenant *tenant = calloc(1, sizeof *tenant + host->card_count * sizeof(tw_account));
    if (!tenant) {
        tw_error_set(error, TW_OUT_OF_MEMORY, "the daemon is out of memory");
        return NULL;
    }
    snprintf(tenant->name, sizeof tenant->name, "%s", name);
    for (size_t i = 0; i < host->card_count; i++)
        tenant->accounts[i].terms = &tenant->rules.terms;
    take_rules(host, tenant);
    TAILQ_INSERT_TAIL(&host->tenants, tenant, link);
    return tenant;
}

tw_tenant *tw_tenant_of_user(tw_host *host, uid_t user, tw_error *error)
{
    static const char prefix[] = "uid-";
    char fallback[TW_MAX_TENANT_NAME];
    snprintf(fallback, sizeof fallback, "%s%u", prefix, user);
    const struct passwd *entry = getpwuid(user);
    const char *name = tw_config_tenant_of(&host->config, fallback + strlen(prefix));
    if (!name && entry)
        name = tw_config_tenant_of(&host->config, entry->pw_name);
    if (!name && entry && tw_tenant_name_is_valid(entry->pw_name) &&
        strncmp(entry->pw_name, prefix, strlen(prefix)) != 0)
        name = entry->pw_name;
    return tw_tenant_named(host, name ? name : fallback, error);
}

bool tw_tenants_configure(tw_host *host, tw_error *error)
{
    const char *path = host->settings->config_path;
    if (!path || (host->settings->config_is_optional && access(path, F_OK) && errno == ENOENT)) {
        tw_config_free(&host->config);
        tw_config_init(&host->config, host->catalog);
    } else if (!tw_config_load(&host->config, path, host->catalog, error)) {
        return false;
    }
    tw_each_linked (tw_tenant, tenant, &host->tenants)
        take_rules(host, tenant);
    tw_each_linked (tw_worker, worker, &host->workers) {
        if (worker->guest)
            tw_ledger_meter(worker);
    }
    for (size_t i = 0; i < host->card_count; i++)
        tw_turns_decide(&host->cards[i]);
    return true;
}

void tw_tenants_free(tw_host *host)
{
    for (tw_tenant *tenant; (tenant = TAILQ_FIRST(&host->tenants)); free(tenant))
        TAILQ_REMOVE(&host->tenants, tenant, link);
    tw_config_free(&host->config);
}

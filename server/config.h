// The settings file. docs/tenants.md gives its format, which later releases must go on reading.
#ifndef TW_SERVER_CONFIG_H
#define TW_SERVER_CONFIG_H

#include <stdio.h>

#include "common/map.h"
#include "scheduler/arbiter.h"
#include "server/catalog.h"

#define TW_SYSTEM_CONFIG "/etc/telewarp/telewarp.ini"
#define TW_NO_LIMIT UINT64_MAX
// A kernel_timeout that suits the kind of device.
#define TW_AUTOMATIC 0

enum {
    TW_MAX_CONTEXTS = 1024
};

// What one tenant may do.
typedef struct tw_rules {
    tw_terms terms;
    uint32_t contexts;
    uint64_t memory, worker_memory;           // bytes
    uint64_t kernel_timeout, compile_timeout; // nanoseconds
    tw_device_set devices;
} tw_rules;

typedef struct tw_listed_user {
    const char *name; // or id
    int line;
} tw_listed_user;

typedef struct tw_config {
    tw_arena arena;
    bool oversubscribe;
    uint64_t device_memory;
    tw_rules defaults;
    tw_map tenants, users;
    tw_list(const char *) with_sockets; // tenants
    tw_list(tw_listed_user) listed_users;
} tw_config;

// The settings of a daemon that has no file.
void tw_config_init(tw_config *config, const tw_catalog *catalog);
// Both replace `config`, or leave it alone and name the file, the line and the cause.
bool tw_config_read(tw_config *config, FILE *file, const char *path, const tw_catalog *catalog,
                    tw_error *error);
bool tw_config_load(tw_config *config, const char *path, const tw_catalog *catalog, tw_error *error);
void tw_config_free(tw_config *config);

const tw_rules *tw_config_rules(const tw_config *config, const char *tenant);
bool tw_config_has_socket(const tw_config *config, const char *tenant);
// The tenant whose `users` lists this login name or user id, or NULL.
const char *tw_config_tenant_of(const tw_config *config, const char *user);

#endif

// Confines a worker to its device, its client and its tenant's folders. docs/security.md has the reasons.
#ifndef TW_SERVER_SANDBOX_H
#define TW_SERVER_SANDBOX_H

#include <limits.h>

#include "common/tenant_name.h"
#include "server/device/context.h"

typedef struct tw_sandbox {
    bool is_on;
    // The daemon has one user, whose own program is its client. So its workers may read any file, and use the
    // drivers' caches that this user has named.
    bool is_private;
    char state_dir[PATH_MAX], key_dir[PATH_MAX];
    char tenant[TW_MAX_TENANT_NAME + 1];
} tw_sandbox;

// Whether this kernel has all that the sandbox needs.
bool tw_sandbox_is_possible(tw_error *error);
// Comes before any thread or driver, since threads that exist would stay outside. Even when the sandbox is
// off, it points the drivers' caches at the tenant's folder.
bool tw_sandbox_enter(const tw_sandbox *sandbox, const tw_device_info *device, tw_error *error);
// The tenant's folder for compiled kernels.
void tw_sandbox_cache_dir(const tw_sandbox *sandbox, tw_text *path);

#endif

// Who the tenants are, and which rules they have.
#ifndef TW_SERVER_TENANTS_H
#define TW_SERVER_TENANTS_H

#include "server/host.h"

// Both add the tenant if it is new.
tw_tenant *tw_tenant_named(tw_host *host, const char *name, tw_error *error);
tw_tenant *tw_tenant_of_user(tw_host *host, uid_t user, tw_error *error);
// Reads the settings file, and applies it to all that runs. A bad file changes nothing.
bool tw_tenants_configure(tw_host *host, tw_error *error);
// Ends what came through the tenant's own socket. A later reload forgets a tenant that has nothing left.
void tw_tenant_shut_out(tw_host *host, const char *name);
void tw_tenants_free(tw_host *host);

#endif

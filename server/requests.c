#include "server/requests.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "server/drain.h"
#include "server/guests.h"
#include "server/places.h"
#include "server/report.h"
#include "server/tenants.h"

static struct ucred credentials_of(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};
    (void)getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

void tw_request_refuse(tw_host *host, const tw_peer *peer, int socket, const tw_error *error)
{
    host->refusals++;
    struct ucred local = credentials_of(socket);
    if (peer->is_remote)
        tw_log("refused %s at %s: %s", peer->tenant, peer->address, error->message);
    else if (!host->settings->sandbox.is_private || local.uid != geteuid())
        tw_log("refused user %u, process %d: %s", local.uid, local.pid, error->message);
    Tw__Reply reply = tw_reply_of(error);
    (void)tw_message_send(socket, &reply.base, NULL, 0);
    close(socket);
}

static void read_process_name(pid_t process, char *name, int room)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", process);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(name, room, file))
        snprintf(name, (size_t)room, "unknown");
    name[strcspn(name, "\n")] = '\0';
    if (file)
        fclose(file);
}

static bool identify_local(tw_host *host, const char *tenant, int socket, tw_caller *caller, tw_error *error)
{
    struct ucred local = credentials_of(socket);
    caller->uses_own_socket = *tenant;
    caller->is_owner =
        !*tenant && (local.uid == geteuid() || (!local.uid && !host->settings->sandbox.is_private));
    // The connection may be older than the settings.
    if (*tenant && !tw_config_has_socket(&host->config, tenant))
        return tw_fail(error, TW_NO_DEVICE, "tenant %s no longer has a socket", tenant);
    if (local.uid == (uid_t)-1 || (!caller->is_owner && !host->settings->serves_others))
        return tw_fail(error, TW_NO_DEVICE, "this daemon is private to user %u", geteuid());
    // Its id is 0 where the daemon cannot see the process.
    caller->pid = local.pid ? (uint32_t)local.pid : caller->pid;
    read_process_name(local.pid, caller->origin, sizeof caller->origin);
    caller->tenant =
        *tenant ? tw_tenant_named(host, tenant, error) : tw_tenant_of_user(host, local.uid, error);
    return caller->tenant;
}

static bool identify(tw_host *host, const tw_peer *peer, int socket, const Tw__Greeting *greeting,
                     tw_caller *caller, tw_error *error)
{
    *caller =
        (tw_caller){.pid = greeting->pid, .memory_limit = greeting->memory ? greeting->memory : TW_NO_LIMIT};
    memcpy(caller->origin, peer->address, sizeof caller->origin);
    if (peer->is_remote ? !(caller->tenant = tw_tenant_named(host, peer->tenant, error))
                        : !identify_local(host, peer->tenant, socket, caller, error))
        return false;
    caller->program = greeting->program ? greeting->program : caller->pid;
    return true;
}

bool tw_request_reload(tw_host *host, tw_error *error)
{
    const char *path = host->settings->config_path;
    bool is_loaded = path ? tw_tenants_configure(host, error)
                          : tw_fail(error, TW_NOT_FOUND, "the daemon was started without --config");
    if (is_loaded)
        tw_log("reloaded %s", path);
    else
        tw_log("kept the old settings: %s", error->message);
    return is_loaded;
}

static bool end_context(tw_host *host, uint64_t id, tw_error *error)
{
    tw_guest *guest = tw_guest_numbered(host, id);
    if (!guest)
        return tw_fail(error, TW_NOT_FOUND, "there is no context %" PRIu64, id);
    tw_guest_end(guest, &(tw_error){TW_LAUNCH_FAILED, "the daemon's operator ended this context"});
    return true;
}

static bool carry_out(tw_host *host, const Tw__Request *request, tw_error *error)
{
    switch (request->action) {
    case TW__REQUEST__ACTION__USAGE:
    case TW__REQUEST__ACTION__STATUS:
        return true;
    case TW__REQUEST__ACTION__RELOAD:
        return tw_request_reload(host, error);
    case TW__REQUEST__ACTION__RESUME:
        return tw_drain_undo(host, request, error);
    case TW__REQUEST__ACTION__END:
        return end_context(host, request->context, error);
    default:
        return tw_fail(error, TW_NOT_SUPPORTED, "the daemon knows no request %d", request->action);
    }
}

static bool serve_request(tw_host *host, const tw_caller *caller, const Tw__Request *request, int socket,
                          tw_error *error)
{
    bool is_own_usage = request->action == TW__REQUEST__ACTION__USAGE;
    if (!is_own_usage && !caller->is_owner)
        return tw_fail(error, TW_NOT_PERMITTED,
                       "only the daemon's owner, user %u on its machine, may do that", geteuid());
    if (request->action == TW__REQUEST__ACTION__DRAIN)
        return tw_drain_start(host, request, socket, error);
    if (!carry_out(host, request, error))
        return false;
    tw_arena arena = {0};
    (void)tw_message_send(socket, &tw_report_make(host, is_own_usage ? caller : NULL, &arena)->base, NULL, 0);
    tw_arena_free(&arena);
    close(socket);
    return true;
}

// A program that is under way may need further contexts in order to finish.
static bool is_welcome(const tw_host *host, const tw_caller *caller, tw_error *error)
{
    if (!host->is_stopping)
        return true;
    tw_each_linked (tw_guest, guest, &host->guests) {
        if (guest->caller.tenant == caller->tenant && guest->caller.program == caller->program)
            return true;
    }
    return tw_fail(error, TW_NO_DEVICE, "the daemon is stopping, and takes no new programs");
}

// On success, the socket is closed or has a new owner.
static bool answer(tw_host *host, const tw_peer *peer, int socket, const Tw__Greeting *greeting,
                   tw_error *error)
{
    tw_caller caller;
    if (!identify(host, peer, socket, greeting, &caller, error))
        return false;
    if (greeting->version != TW_PROTOCOL_VERSION)
        return tw_fail(error, TW_NO_DEVICE, "the client speaks protocol %u, and the daemon %d",
                       greeting->version, TW_PROTOCOL_VERSION);
    if (greeting->open)
        return is_welcome(host, &caller, error) &&
               tw_guest_open(host, &caller, greeting->open, socket, error);
    if (greeting->request)
        return serve_request(host, &caller, greeting->request, socket, error);
    if (!tw_places_list(host, &caller, greeting, socket, error))
        return false;
    close(socket);
    return true;
}

void tw_request_answer(tw_host *host, const tw_peer *peer, int socket, const uint8_t *greeting, size_t size)
{
    tw_decoder decoder;
    tw_error error;
    const Tw__Greeting *decoded = tw_decode(&decoder, &tw__greeting__descriptor, greeting, size, &error);
    if (!decoded || !answer(host, peer, socket, decoded, &error))
        tw_request_refuse(host, peer, socket, &error);
}

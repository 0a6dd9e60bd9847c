#include "server/net/sessions.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/log.h"
#include "proto/socket.h"
#include "server/net/far.h"
#include "server/net/secrecy.h"

// For a relay to say goodbye before it is killed.
#define PATIENCE (2 * TW_SECOND)

enum {
    MAX_TENANT_SESSIONS = TW_MAX_SESSIONS / 4,
    // Every right over files that the first version of Landlock knows.
    FILE_RIGHTS = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
};

// A relay needs no file, least of all the keys. Its parent's check on the tenant holds without this too.
static void renounce_files(void)
{
    struct landlock_ruleset_attr nothing_allowed = {.handled_access_fs = FILE_RIGHTS};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &nothing_allowed, sizeof nothing_allowed, 0);
    if (rules >= 0 && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        syscall(SYS_landlock_restrict_self, rules, 0);
    tw_close_all(&rules, 1);
}

static void *obey_gate(void *argument)
{
    tw_far *far = argument;
    char order = TW_JOINING;
    for (int socket; tw_socket_receive(far->control, &order, 1, &socket, 1) && order == TW_JOINING;) {
        if (socket >= 0)
            tw_channel_admit(&far->relay.channel, socket);
    }
    tw_channel_stop(&far->relay.channel,
                    order == TW_REVOKED ? "the key was revoked" : "the daemon has stopped");
    return NULL;
}

static _Noreturn void become_relay(const tw_net_caller *caller, SSL *tls, int control, uint64_t grace)
{
    static tw_far far;
    tw_channel *channel = &far.relay.channel;
    prctl(PR_SET_NAME, "telewarp-far");
    renounce_files();
    tw_error error;
    if (!tw_channel_open(channel, tls, NULL, grace, &error)) {
        tw_log("%s at %s: %s", caller->tenant, caller->peer, error.message);
        _exit(1);
    }
    tw_far_start(&far, control);
    pthread_t thread;
    if (pthread_create(&thread, NULL, obey_gate, &far))
        tw_channel_stop(channel, "the server cannot start a thread");
    tw_far_serve(&far);
    if (*channel->reason)
        tw_log("the session of %s at %s ended: %s", caller->tenant, caller->peer, channel->reason);
    // The worker need not wait for the goodbye.
    tw_close_all(&far.relay.socket, 1);
    tw_channel_close(channel);
    // Strands' threads may still be using OpenSSL.
    _exit(0);
}

static void turn_away(SSL *tls, const tw_net_caller *caller, const char *reason)
{
    tw_log("refused %s at %s: %s", caller->tenant, caller->peer, reason);
    tw_strand *strand = tw_strand_new(tls);
    if (strand)
        (void)tw_strand_signal(strand, (tw_chunk){.kind = TW_GOODBYE}, reason);
    tw_strand_free(strand);
}

static bool has_room(const tw_sessions *sessions, const char *tenant)
{
    size_t own = 0;
    for (size_t i = 0; i < sessions->count; i++)
        own += !strcmp(sessions->at[i].caller.tenant, tenant);
    return sessions->count < TW_MAX_SESSIONS && own < MAX_TENANT_SESSIONS;
}

typedef struct naming {
    SSL *tls;
    const tw_psk *psk;
    tw_net_session *session;
    bool is_done;
} naming;

static void name_session(void *argument)
{
    naming *job = argument;
    tw_net_caller *caller = &job->session->caller;
    // The key lies beside the name, and may be read along with it.
    snprintf(caller->tenant, sizeof caller->tenant, "%.*s", TW_MAX_TENANT_NAME, job->psk->identity);
    tw_psk own;
    job->is_done = tw_tls_session_key(job->tls, &own) &&
                   SHA256(job->psk->key, sizeof job->psk->key, job->session->key_digest);
    if (job->is_done)
        memcpy(job->session->name, own.identity, sizeof job->session->name);
}

void tw_sessions_start(tw_sessions *sessions, SSL *tls, const tw_psk *psk, const char *peer,
                       void (*forget)(void *), void *user)
{
    tw_net_session added = {0};
    naming job = {tls, psk, &added, false};
    tw_in_secret(name_session, &job);
    snprintf(added.caller.peer, sizeof added.caller.peer, "%s", peer);
    if (!has_room(sessions, added.caller.tenant)) {
        turn_away(tls, &added.caller, "there are too many sessions already");
        return;
    }
    int ends[2] = {-1, -1};
    if (!job.is_done || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ||
        (added.relay = fork()) < 0) {
        tw_close_all(ends, 2);
        turn_away(tls, &added.caller, "the server cannot start a process");
    } else if (!added.relay) {
        forget(user);
        while (sessions->count)
            close(sessions->at[--sessions->count].control);
        close(ends[0]);
        close(TW_GATE_CONTROL);
        become_relay(&added.caller, tls, ends[1], sessions->grace);
    } else {
        tw_tls_free(tls);
        close(ends[1]);
        added.control = ends[0];
        fcntl(added.control, F_SETFL, O_NONBLOCK);
        sessions->at[sessions->count++] = added;
    }
}

bool tw_sessions_join(tw_sessions *sessions, const uint8_t name[TW_SESSION_NAME_BYTES], int socket)
{
    for (size_t i = 0; i < sessions->count; i++) {
        const tw_net_session *session = &sessions->at[i];
        if (!session->dismissed && !CRYPTO_memcmp(session->name, name, TW_SESSION_NAME_BYTES)) {
            // If the relay is too busy for it, the client tries again.
            (void)tw_socket_send(session->control, &(char){TW_JOINING}, 1, &socket, 1);
            return true;
        }
    }
    return false;
}

size_t tw_sessions_watch(const tw_sessions *sessions, struct pollfd *watches)
{
    for (size_t i = 0; i < sessions->count; i++)
        watches[i] = (struct pollfd){.fd = sessions->at[i].control, .events = POLLIN};
    return sessions->count;
}

static void reap(tw_net_session *session)
{
    int status = 0;
    kill(session->relay, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(session->relay, &status, 0));
    if (WIFSIGNALED(status) ? WTERMSIG(status) != SIGKILL : WEXITSTATUS(status))
        tw_log("the relay of %s at %s failed", session->caller.tenant, session->caller.peer);
    close(session->control);
}

// It is we who name the tenant, so a relay can speak for no other.
static bool pass_caller(const tw_net_session *session)
{
    char byte;
    int socket;
    if (!tw_socket_receive(session->control, &byte, 1, &socket, 1))
        return false;
    if (socket >= 0 && !session->dismissed)
        (void)tw_socket_send(TW_GATE_CONTROL, &session->caller, sizeof session->caller, &socket, 1);
    tw_close_all(&socket, 1);
    return true;
}

void tw_sessions_attend(tw_sessions *sessions, const struct pollfd *watches)
{
    for (size_t i = sessions->count; i--;) {
        tw_net_session *session = &sessions->at[i];
        if ((watches[i].revents && !pass_caller(session)) ||
            (session->dismissed && tw_now() - session->dismissed > PATIENCE)) {
            reap(session);
            *session = sessions->at[--sessions->count];
        }
    }
}

// A file that cannot be read just now is not taken for a revocation.
static bool is_revoked(const tw_sessions *sessions, const tw_net_session *session)
{
    uint8_t key[TW_KEY_BYTES], digest[SHA256_DIGEST_LENGTH];
    tw_error error;
    if (!tw_key_read(sessions->key_dir, session->caller.tenant, key, &error))
        return error.status != TW_UNKNOWN;
    return SHA256(key, sizeof key, digest) && memcmp(digest, session->key_digest, sizeof digest) != 0;
}

static void dismiss_revoked(void *argument)
{
    tw_sessions *sessions = argument;
    for (size_t i = 0; i < sessions->count; i++) {
        tw_net_session *session = &sessions->at[i];
        if (!session->dismissed && is_revoked(sessions, session)) {
            session->dismissed = tw_now();
            (void)tw_socket_send(session->control, &(char){TW_REVOKED}, 1, NULL, 0);
        }
    }
}

void tw_sessions_check(tw_sessions *sessions)
{
    if (sessions->count)
        tw_in_secret(dismiss_revoked, sessions);
}

void tw_sessions_close(tw_sessions *sessions)
{
    for (size_t i = 0; i < sessions->count; i++)
        shutdown(sessions->at[i].control, SHUT_WR);
    for (uint64_t deadline = tw_now() + PATIENCE; sessions->count;) {
        tw_net_session *session = &sessions->at[--sessions->count];
        (void)tw_await_socket(session->control, POLLRDHUP, deadline);
        reap(session);
    }
}

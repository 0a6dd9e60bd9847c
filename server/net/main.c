// telewarp-gate, which telewarpd starts for --listen. It accepts connections, checks their keys, and forks a
// relay for each session. It parses nothing but the TLS handshake, and ends when the supervisor does.
#include <signal.h>
#include <sys/prctl.h>

#include "common/clock.h"
#include "common/log.h"
#include "proto/dial.h"
#include "server/net/lobby.h"
#include "server/net/secrecy.h"

enum {
    // A revocation takes effect within this.
    CHECK_MS = 500
};

static void serve(tw_lobby *lobby, tw_sessions *sessions)
{
    static struct pollfd watches[1 + TW_MAX_STRANGERS + 1 + TW_MAX_SESSIONS];
    struct pollfd *strangers = watches + 1, *relays = strangers + TW_MAX_STRANGERS + 1;
    watches[0] = (struct pollfd){.fd = TW_GATE_CONTROL, .events = POLLRDHUP};
    for (uint64_t next_check = 0; !watches[0].revents;) {
        tw_lobby_watch(lobby, strangers);
        size_t count = (size_t)(relays - watches) + tw_sessions_watch(sessions, relays);
        (void)poll(watches, count, CHECK_MS);
        tw_sessions_attend(sessions, relays);
        tw_lobby_attend(lobby, strangers);
        if (tw_now() >= next_check) {
            tw_sessions_check(sessions);
            next_check = tw_now() + CHECK_MS * TW_MILLISECOND;
        }
    }
}

int main(int argc, char **argv)
{
    static tw_sessions sessions;
    static tw_lobby lobby;
    tw_error error;
    if (argc != 2 || !tw_grace_period(&sessions.grace, &error) ||
        getsockopt(TW_GATE_CONTROL, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)})) {
        tw_log("this program is only for telewarpd to start");
        return 1;
    }
    if (!tw_secrecy_begin()) {
        tw_log("cannot prepare to wipe the memory that keys pass through");
        return 1;
    }
    // Workers run as the same user, and must not read this memory.
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGPIPE, SIG_IGN);
    // A service manager signals every process at once, and the relays still have to say goodbye.
    signal(SIGTERM, SIG_IGN);
    sessions.key_dir = argv[1];
    tw_lobby_open(&lobby, &sessions);
    serve(&lobby, &sessions);
    tw_lobby_close(&lobby);
    tw_sessions_close(&sessions);
    return 0;
}

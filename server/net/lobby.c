#include "server/net/lobby.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "server/net/secrecy.h"

#define LONGEST_STAY (5 * TW_SECOND)
#define ACCEPT_PAUSE (100 * TW_MILLISECOND)

enum {
    ACCEPTS_PER_TURN = 16,
    // Ours is a tenth of this, and one with a post-quantum key share half.
    LARGEST_HELLO = 4096,
};

void tw_lobby_open(tw_lobby *lobby, tw_sessions *sessions)
{
    *lobby = (tw_lobby){.sessions = sessions};
    for (size_t i = 0; i < TW_MAX_STRANGERS; i++)
        lobby->at[i].socket = -1;
}

static void vacate(tw_stranger *guest)
{
    explicit_bzero(guest, sizeof *guest);
    guest->socket = -1;
}

static void dismiss(tw_stranger *guest)
{
    if (guest->tls)
        tw_tls_free(guest->tls);
    else if (guest->socket >= 0)
        close(guest->socket);
    vacate(guest);
}

void tw_lobby_close(void *lobby)
{
    for (size_t i = 0; i < TW_MAX_STRANGERS; i++)
        dismiss(&((tw_lobby *)lobby)->at[i]);
    close(TW_GATE_LISTENER);
}

void tw_lobby_watch(const tw_lobby *lobby, struct pollfd watches[TW_MAX_STRANGERS + 1])
{
    for (size_t i = 0; i < TW_MAX_STRANGERS; i++) {
        const tw_stranger *guest = &lobby->at[i];
        watches[i] = (struct pollfd){.fd = guest->socket, .events = POLLRDHUP};
        watches[i].events |= guest->tls && SSL_want_write(guest->tls) ? POLLOUT : POLLIN;
    }
    watches[TW_MAX_STRANGERS] =
        (struct pollfd){.fd = tw_now() < lobby->pause_end ? -1 : TW_GATE_LISTENER, .events = POLLIN};
}

static void complain(tw_lobby *lobby, const tw_stranger *guest)
{
    if (tw_now() < lobby->next_complaint || !tw_tenant_name_is_valid(guest->psk.identity))
        return;
    lobby->next_complaint = tw_now() + TW_SECOND;
    uint8_t key[TW_KEY_BYTES];
    tw_error error;
    bool has_key = tw_key_read(guest->psk.key_dir, guest->psk.identity, key, &error);
    tw_log("refused %s at %s: %s", guest->psk.identity, guest->peer, has_key ? "wrong key" : error.message);
}

typedef struct attempt {
    tw_lobby *lobby;
    tw_stranger *guest;
    tw_handshake state;
} attempt;

static void shake_in_secret(void *argument)
{
    attempt *step = argument;
    step->state = tw_tls_shake(step->guest->tls);
    if (step->state == TW_GARBLED)
        complain(step->lobby, step->guest);
}

static void shake(tw_lobby *lobby, tw_stranger *guest)
{
    attempt step = {lobby, guest, TW_DROPPED};
    if (guest->tls)
        tw_in_secret(shake_in_secret, &step);
    if (step.state == TW_SHAKING)
        return;
    if (step.state == TW_SHAKEN) {
        SSL *tls = guest->tls;
        guest->tls = NULL;
        guest->socket = -1;
        tw_sessions_start(lobby->sessions, tls, &guest->psk, guest->peer, tw_lobby_close, lobby);
    }
    dismiss(guest);
}

// The bytes stay in the socket, because a session's further connections are that relay's to authenticate. Its
// name stands in the hello in the clear, as the identity of the key.
static void read_hello(tw_lobby *lobby, tw_stranger *guest, bool has_hung_up)
{
    uint8_t hello[LARGEST_HELLO];
    ssize_t got = recv(guest->socket, hello, sizeof hello, MSG_PEEK);
    int needed = SSL3_RT_HEADER_LENGTH + (got < SSL3_RT_HEADER_LENGTH ? 0 : hello[3] << 8 | hello[4]);
    if (got <= 0 || hello[0] != SSL3_RT_HANDSHAKE || needed > LARGEST_HELLO || has_hung_up) {
        dismiss(guest);
        return;
    }
    setsockopt(guest->socket, SOL_SOCKET, SO_RCVLOWAT, &(int){got < needed ? needed : 1}, sizeof(int));
    if (got < needed)
        return;
    const uint8_t *name = memmem(hello, (size_t)got, TW_SESSION_PREFIX, strlen(TW_SESSION_PREFIX));
    if (name && hello + got - name >= TW_SESSION_NAME_BYTES &&
        tw_sessions_join(lobby->sessions, name, guest->socket)) {
        dismiss(guest);
        return;
    }
    // OpenSSL would set aside room for as long a hello as the peer announces.
    if (needed < SSL3_RT_HEADER_LENGTH + SSL3_HM_HEADER_LENGTH ||
        (hello[6] << 16 | hello[7] << 8 | hello[8]) !=
            needed - SSL3_RT_HEADER_LENGTH - SSL3_HM_HEADER_LENGTH) {
        dismiss(guest);
        return;
    }
    guest->psk.key_dir = lobby->sessions->key_dir;
    guest->tls = tw_tls_new(guest->socket, true, &guest->psk);
    if (!guest->tls)
        guest->socket = -1;
    shake(lobby, guest);
}

// A crowd pushes out only its own: the oldest from the network that has the most here, and of those first one
// that has not said hello, since a hello without the key is refused at once.
static tw_stranger *make_room(tw_lobby *lobby)
{
    for (size_t i = 0; i < TW_MAX_STRANGERS; i++) {
        if (lobby->at[i].socket < 0)
            return &lobby->at[i];
    }
    tw_stranger *worst = lobby->at;
    size_t worst_rank = 0;
    for (tw_stranger *guest = lobby->at; guest < lobby->at + TW_MAX_STRANGERS; guest++) {
        size_t rank = !guest->tls;
        for (size_t i = 0; i < TW_MAX_STRANGERS; i++)
            rank += memcmp(lobby->at[i].network, guest->network, sizeof guest->network) ? 0 : 2;
        if (rank > worst_rank || (rank == worst_rank && guest->arrival < worst->arrival)) {
            worst = guest;
            worst_rank = rank;
        }
    }
    dismiss(worst);
    return worst;
}

typedef union peer_address {
    struct sockaddr_in6 six;
    struct sockaddr_in four;
    struct sockaddr any;
} peer_address;

static void describe(tw_stranger *guest, const peer_address *address)
{
    static const uint8_t mapped[12] = {[10] = 0xff, 0xff};
    const uint8_t *six = address->six.sin6_addr.s6_addr;
    const void *four = address->any.sa_family == AF_INET     ? (const void *)&address->four.sin_addr
                       : !memcmp(six, mapped, sizeof mapped) ? six + sizeof mapped
                                                             : NULL;
    inet_ntop(four ? AF_INET : AF_INET6, four ? four : six, guest->peer, sizeof guest->peer);
    // One machine may use any address of its prefix.
    if (four)
        memcpy(guest->network + sizeof mapped, four, 4);
    else
        memcpy(guest->network, six, 8);
}

static void accept_some(tw_lobby *lobby)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        peer_address address = {0};
        int socket = accept4(TW_GATE_LISTENER, &address.any, &(socklen_t){sizeof address},
                             SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (socket < 0) {
            // Out of descriptors, the listener stays readable, and the loop would spin.
            if (errno != EAGAIN && errno != ECONNABORTED)
                lobby->pause_end = tw_now() + ACCEPT_PAUSE;
            return;
        }
        tw_stranger *guest = make_room(lobby);
        *guest = (tw_stranger){.socket = socket, .arrival = tw_now()};
        describe(guest, &address);
    }
}

void tw_lobby_attend(tw_lobby *lobby, const struct pollfd watches[TW_MAX_STRANGERS + 1])
{
    for (size_t i = 0; i < TW_MAX_STRANGERS; i++) {
        tw_stranger *guest = &lobby->at[i];
        if (watches[i].revents && guest->tls)
            shake(lobby, guest);
        else if (watches[i].revents)
            read_hello(lobby, guest, watches[i].revents & ~POLLIN);
        if (guest->socket >= 0 && tw_now() - guest->arrival > LONGEST_STAY)
            dismiss(guest);
    }
    if (watches[TW_MAX_STRANGERS].revents)
        accept_some(lobby);
}

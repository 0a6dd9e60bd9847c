// telewarp-relay, which libcuda.so.1 and `telewarp` start for each session with a daemon on another machine.
// See proto/dial.h.
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "client_libcuda/net/near.h"
#include "common/log.h"
#include "proto/dial.h"
#include "proto/socket.h"

// For each of the server's addresses, and then for the handshake.
#define PATIENCE (5 * TW_SECOND)

static const char *advice_on(int failure)
{
    return failure == ECONNREFUSED ? "is telewarpd running there, with --listen and this port?"
                                   : "is the machine up, and does its firewall let this port through?";
}

static int connect_to(const tw_endpoint *at, tw_socket_address *address, tw_dial_step *step, tw_error *error)
{
    struct addrinfo *found;
    *step = TW_STEP_NAME;
    int failure = getaddrinfo(at->host, at->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        tw_error_set(error, TW_NO_DEVICE,
                     "cannot find the host: %s; put the server's IP address in its place",
                     gai_strerror(failure));
        return -1;
    }
    *step = TW_STEP_CONNECTION;
    int socket = -1;
    for (const struct addrinfo *each = found; each && socket < 0; each = each->ai_next) {
        address->size = each->ai_addrlen;
        memcpy(&address->bytes, each->ai_addr, each->ai_addrlen);
        socket = tw_tcp_connect(address, tw_now() + PATIENCE);
        if (socket < 0 && (!failure || errno == ECONNREFUSED))
            failure = errno;
    }
    freeaddrinfo(found);
    if (socket < 0)
        tw_error_set(error, TW_NO_DEVICE, "cannot connect: %s; %s", strerror(failure), advice_on(failure));
    return socket;
}

static bool open_channel(tw_channel *channel, const tw_dial_order *order, tw_dial_step *step, tw_error *error)
{
    tw_socket_address address;
    int socket = connect_to(&order->remote.at, &address, step, error);
    if (socket < 0)
        return false;
    tw_psk psk = {0};
    snprintf(psk.identity, sizeof psk.identity, "%s", order->remote.tenant);
    memcpy(psk.key, order->remote.key, sizeof psk.key);
    SSL *tls = tw_tls_new(socket, false, &psk);
    tw_handshake result = tw_tls_shake_until(tls, tw_now() + PATIENCE);
    if (result == TW_SHAKEN)
        return tw_channel_open(channel, tls, &address, order->grace, error);
    if (result != TW_REFUSED)
        return tw_fail(error, TW_NO_DEVICE, "what listens there %s; is it telewarpd's port?",
                       result == TW_SHAKING   ? "does not answer"
                       : result == TW_DROPPED ? "hung up"
                                              : "cannot show that it has the key");
    *step = TW_STEP_KEY;
    return tw_fail(
        error, TW_NO_DEVICE,
        "the server refused the key, which is wrong or was revoked; there, `telewarp token show %s` "
        "prints the address, and `add` makes a new one",
        psk.identity);
}

static void *await_hang_up(void *channel)
{
    struct pollfd watch = {.fd = TW_RELAY_DESCRIPTOR, .events = POLLRDHUP};
    TEMP_FAILURE_RETRY(poll(&watch, 1, -1));
    tw_channel_stop(channel, "%s", "");
    return NULL;
}

static bool begin(tw_near *near)
{
    tw_dial_order order;
    if (!tw_socket_receive(TW_RELAY_DESCRIPTOR, &order, sizeof order, NULL, 0))
        return false;
    tw_channel *channel = &near->relay.channel;
    tw_error error = {0};
    tw_dial_step step;
    pthread_t watcher;
    bool is_open = open_channel(channel, &order, &step, &error) &&
                   (!pthread_create(&watcher, NULL, await_hang_up, channel) ||
                    tw_fail(&error, TW_OUT_OF_MEMORY, "cannot start a thread"));
    Tw__Reply reply = tw_reply_of(&error);
    reply.target = is_open ? TW_STEP_DONE : step;
    (void)tw_message_send(TW_RELAY_DESCRIPTOR, &reply.base, NULL, 0);
    return is_open;
}

int main(void)
{
    static tw_near near;
    if (getsockopt(TW_RELAY_DESCRIPTOR, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)})) {
        tw_log("this program is only for libcuda.so.1 to start");
        return 1;
    }
    closefrom(TW_RELAY_DESCRIPTOR + 1);
    signal(SIGPIPE, SIG_IGN);
    // It must keep no file system busy, and be nobody's child.
    if (chdir("/") || fork() || !begin(&near))
        _exit(0);
    tw_near_start(&near, TW_RELAY_DESCRIPTOR);
    tw_near_serve(&near);
    tw_channel_close(&near.relay.channel);
    // Strands' threads may still be using OpenSSL.
    _exit(0);
}

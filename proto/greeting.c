#include "proto/greeting.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    // A daemon answers only after testing its devices, which is slow the first time.
    PATIENCE_SECONDS = 300
};

const char *tw_backend_name(Tw__Backend backend)
{
    return backend == TW__BACKEND__VULKAN ? "vulkan" : backend == TW__BACKEND__OPENCL ? "opencl" : "any";
}

bool tw_backend_parse(const char *name, Tw__Backend *backend, tw_error *error)
{
    *backend = TW__BACKEND__ANY;
    for (Tw__Backend each = TW__BACKEND__VULKAN; name && each <= TW__BACKEND__OPENCL; each++) {
        if (!strcmp(name, tw_backend_name(each)))
            *backend = each;
    }
    return !name || *backend != TW__BACKEND__ANY ||
           tw_fail(error, TW_INVALID_VALUE, "the back end is vulkan or opencl, not \"%s\"", name);
}

int tw_server_connect(const char *url, tw_error *error)
{
    static const char scheme[] = "unix:";
    int socket = -1;
    // Such an address holds a key, so it is not repeated.
    if (strstr(url, "telewarp://"))
        tw_error_set(error, TW_NO_DEVICE, "telewarp:// servers are not supported; use unix:PATH");
    else if (strstr(url, ",unix:"))
        tw_error_set(error, TW_NO_DEVICE, "a list of servers is not supported: %s", url);
    else if (strncmp(url, scheme, strlen(scheme)) != 0)
        tw_error_set(error, TW_NO_DEVICE, "a server's address has the form unix:PATH, not \"%s\"", url);
    else if ((socket = tw_socket_connect(url + strlen(scheme))) < 0)
        tw_error_set(error, TW_NO_DEVICE, "cannot reach a daemon at %s: %s", url, strerror(errno));
    return socket;
}

static void set_timeout(int socket, long seconds)
{
    struct timeval timeout = {.tv_sec = seconds};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

// The descriptors are the connection, then those that came with the reply.
static Tw__Reply *greet(const char *url, Tw__Greeting *greeting, int descriptors[3], tw_error *error)
{
    int socket = descriptors[0] = tw_server_connect(url, error);
    if (socket < 0)
        return NULL;
    greeting->version = TW_PROTOCOL_VERSION;
    set_timeout(socket, PATIENCE_SECONDS);
    // A daemon that refuses us may close before this is sent. Its reason can still be read.
    (void)tw_message_send(socket, &greeting->base, NULL, 0);
    Tw__Reply *reply = tw_reply_receive(socket, descriptors + 1, TW_MAX_DESCRIPTORS);
    if (reply && !reply->status) {
        set_timeout(socket, 0);
        return reply;
    }
    if (reply)
        tw_error_set(error, (tw_status)reply->status, "%s: %s", url, reply->message);
    else
        tw_error_set(error, TW_NO_DEVICE, "the daemon at %s gave no answer: %s", url,
                     strerror(errno == EAGAIN ? ETIMEDOUT : errno));
    tw_reply_free(reply);
    tw_close_all(descriptors, 3);
    return NULL;
}

Tw__Reply *tw_server_devices(const char *url, Tw__Backend backend, tw_error *error)
{
    Tw__Greeting greeting = TW__GREETING__INIT;
    greeting.backend = backend;
    int descriptors[3];
    Tw__Reply *reply = greet(url, &greeting, descriptors, error);
    if (reply)
        tw_close_all(descriptors, 3);
    return reply;
}

bool tw_server_open(const char *url, uint32_t device, uint64_t window, tw_opened *opened, tw_error *error)
{
    Tw__Open open = TW__OPEN__INIT;
    open.device = device;
    open.window = window;
    Tw__Greeting greeting = TW__GREETING__INIT;
    greeting.open = &open;
    int descriptors[3];
    Tw__Reply *reply = greet(url, &greeting, descriptors, error);
    if (!reply)
        return false;
    *opened = (tw_opened){descriptors[0], descriptors[1], descriptors[2], reply->pointer};
    tw_reply_free(reply);
    if (opened->memory >= 0 && opened->doorbell >= 0)
        return true;
    tw_close_all(descriptors, 3);
    return tw_fail(error, TW_UNKNOWN, "no shared memory came from %s; too many open files?", url);
}

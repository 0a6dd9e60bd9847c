#include "server/net/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "proto/dial.h"
#include "proto/socket.h"
#include "server/net/control.h"

#define PROGRAM "telewarp-gate"

enum {
    RESTART_MS = 1000
};

struct tw_gate {
    tw_gate_callback *admit;
    void *user;
    char program[PATH_MAX], key_dir[PATH_MAX];
    int listener;
    int control[2]; // ours, and that of each process in turn
    bool is_running, is_closing;
    unsigned open_handles;
    uv_process_t process;
    uv_poll_t callers;
    uv_timer_t restart;
};

static int listen_at(const struct addrinfo *address)
{
    int result = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (result < 0)
        return -1;
    setsockopt(result, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(result, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(result, address->ai_addr, address->ai_addrlen) || listen(result, SOMAXCONN))
        tw_close_all(&result, 1);
    return result;
}

// Sets the port that it got.
static bool listen_on(tw_endpoint *at, int *listener, tw_error *error)
{
    struct addrinfo *found, wishes = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(*at->host ? at->host : NULL, at->port, &wishes, &found);
    if (failure)
        return tw_fail(error, TW_INVALID_VALUE, "--listen cannot use %s: %s", at->host,
                       gai_strerror(failure));
    // IPv6's wildcard takes in IPv4 too.
    for (const struct addrinfo *each = found; each && !*at->host && *listener < 0; each = each->ai_next)
        *listener = each->ai_family == AF_INET6 ? listen_at(each) : -1;
    for (const struct addrinfo *each = found; each && *listener < 0; each = each->ai_next)
        *listener = listen_at(each);
    int cause = errno;
    freeaddrinfo(found);
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    if (*listener < 0 || getsockname(*listener, (struct sockaddr *)&bound, &size))
        return tw_fail(error, TW_UNKNOWN, "cannot listen on %s: %s", tw_endpoint_text(at).text,
                       strerror(cause));
    getnameinfo((struct sockaddr *)&bound, size, NULL, 0, at->port, sizeof at->port, NI_NUMERICSERV);
    return true;
}

// The folder may well be read-only, and then `telewarp token` is told the address.
static void leave_address(const char *key_dir, const char *address)
{
    char path[PATH_MAX + sizeof TW_ADDRESS_FILE];
    snprintf(path, sizeof path, "%s/" TW_ADDRESS_FILE, key_dir);
    tw_error ignored;
    FILE *file = tw_key_dir_make(key_dir, &ignored) ? fopen(path, "we") : NULL;
    if (file) {
        fprintf(file, "%s\n", address);
        (void)fclose(file);
    }
}

static void free_gate(tw_gate *gate)
{
    tw_close_all(&gate->listener, 1);
    tw_close_all(gate->control, 2);
    free(gate);
}

static void on_closed(uv_handle_t *handle)
{
    tw_gate *gate = handle->data;
    if (!--gate->open_handles)
        free_gate(gate);
}

static void on_ended(uv_process_t *process, int64_t status, int signal)
{
    tw_gate *gate = process->data;
    if (!gate->is_closing)
        tw_log(PROGRAM " ended with %s %d; starting it again", signal ? "signal" : "status",
               signal ? signal : (int)status);
    gate->is_running = false;
    uv_close((uv_handle_t *)process, on_closed);
}

static void on_restart(uv_timer_t *timer)
{
    tw_gate *gate = timer->data;
    if (gate->is_running)
        return;
    uv_stdio_container_t stdio[] = {
        [STDERR_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [TW_GATE_LISTENER] = {.flags = UV_INHERIT_FD, .data.fd = gate->listener},
        [TW_GATE_CONTROL] = {.flags = UV_INHERIT_FD, .data.fd = gate->control[1]},
    };
    uv_process_options_t options = {.exit_cb = on_ended,
                                    .file = gate->program,
                                    .args = (char *[]){PROGRAM, gate->key_dir, NULL},
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = TW_COUNT(stdio),
                                    .stdio = stdio};
    gate->open_handles++;
    int failure = uv_spawn(timer->loop, &gate->process, &options);
    gate->is_running = !failure;
    if (failure) {
        tw_log("cannot start %s: %s", gate->program, uv_strerror(failure));
        uv_close((uv_handle_t *)&gate->process, on_closed);
    }
}

static void on_caller(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    tw_gate *gate = poll->data;
    tw_net_caller caller;
    int socket;
    if (!tw_socket_receive(gate->control[0], &caller, sizeof caller, &socket, 1) || socket < 0)
        return;
    caller.tenant[sizeof caller.tenant - 1] = caller.peer[sizeof caller.peer - 1] = '\0';
    if (tw_tenant_name_is_valid(caller.tenant) && !fcntl(socket, F_SETFL, O_NONBLOCK))
        gate->admit(gate->user, socket, caller.tenant, caller.peer);
    else
        close(socket);
}

static bool prepare(tw_gate *gate, uv_loop_t *loop, const char *address, tw_error *error)
{
    tw_endpoint at;
    uint64_t grace; // the gate reads it again, but could only complain
    if (!tw_endpoint_parse(address, &at) || strspn(address, "0123456789") == strlen(address))
        return tw_fail(error, TW_INVALID_VALUE, "--listen takes HOST:PORT or :PORT, not \"%s\"", address);
    if (!tw_grace_period(&grace, error) || !listen_on(&at, &gate->listener, error) ||
        !tw_helper_path(PROGRAM, gate->program, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gate->control) ||
        uv_poll_init(loop, &gate->callers, gate->control[0]))
        return tw_fail(error, TW_UNKNOWN, "cannot make a socket: %s", strerror(errno));
    leave_address(gate->key_dir, tw_endpoint_text(&at).text);
    tw_log("listening on %s, with the keys in %s", tw_endpoint_text(&at).text, gate->key_dir);
    return true;
}

tw_gate *tw_gate_open(uv_loop_t *loop, const char *address, const char *key_dir, tw_gate_callback *admit,
                      void *user, tw_error *error)
{
    tw_gate *gate = malloc(sizeof *gate);
    if (!gate) {
        tw_error_set(error, TW_OUT_OF_MEMORY, "out of memory");
        return NULL;
    }
    *gate = (tw_gate){.admit = admit, .user = user, .listener = -1, .control = {-1, -1}, .open_handles = 2};
    snprintf(gate->key_dir, sizeof gate->key_dir, "%s", key_dir);
    if (!prepare(gate, loop, address, error)) {
        free_gate(gate);
        return NULL;
    }
    gate->process.data = gate->callers.data = gate->restart.data = gate;
    uv_poll_start(&gate->callers, UV_READABLE, on_caller);
    uv_timer_init(loop, &gate->restart);
    uv_timer_start(&gate->restart, on_restart, 0, RESTART_MS);
    return gate;
}

void tw_gate_close(tw_gate *gate)
{
    if (!gate)
        return;
    gate->is_closing = true;
    uv_close((uv_handle_t *)&gate->callers, on_closed);
    uv_close((uv_handle_t *)&gate->restart, on_closed);
    shutdown(gate->control[0], SHUT_RDWR);
}

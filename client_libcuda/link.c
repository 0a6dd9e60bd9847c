#include "client_libcuda/link.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "proto/greeting.h"

enum {
    // A dead worker wakes nobody, so sleepers look for themselves this often.
    CHECK_INTERVAL = 20 * TW_MILLISECOND
};

Tw__Nothing tw_nothing = TW__NOTHING__INIT;

bool tw_link_open(tw_link *link, const Tw__Device *device, uint64_t window,
                  const _Atomic unsigned *context_flags, tw_error *error)
{
    tw_opened opened;
    const char *server = tw_server_of(&tw_driver, device);
    if (!tw_server_open(server, device->id, window, &opened, error))
        return false;
    *link = (tw_link){.server = server,
                      .is_remote = tw_is_remote(server),
                      .socket = opened.socket,
                      .ring = {.shared = tw_memory_map(opened.memory, TW_SHARED_BYTES, NULL, error),
                               .doorbell = opened.doorbell},
                      .context_flags = context_flags,
                      .staging = opened.staging,
                      .send_lock = PTHREAD_MUTEX_INITIALIZER,
                      .call_lock = PTHREAD_MUTEX_INITIALIZER,
                      .collect_lock = PTHREAD_MUTEX_INITIALIZER};
    close(opened.memory);
    if (link->ring.shared)
        link->spin = tw_spin_for(device->is_cpu, link->ring.shared->interrupted);
    else
        tw_link_abandon(link);
    return link->ring.shared;
}

// Only the first fault counts, and only it is told.
static CUresult set_fault(tw_link *link, CUresult fault, const char *message)
{
    CUresult earlier = CUDA_SUCCESS;
    if (!atomic_compare_exchange_strong(&link->fault, &earlier, fault))
        return earlier;
    static const char advice[] =
        "; over the network, one cause is pinned memory whose pointer came in disguise, as an offset or in "
        "pieces: allocate or register such memory as mapped (cudaHostAllocMapped)";
    if (message)
        tw_log("%s%s", message, fault == CUDA_ERROR_ILLEGAL_ADDRESS && link->has_hidden_memory ? advice : "");
    return fault;
}

void tw_link_fail(tw_link *link, CUresult fault, const char *message)
{
    set_fault(link, fault, message);
    shutdown(link->socket, SHUT_RDWR);
}

void tw_link_break(tw_link *link)
{
    tw_link_fail(link, CUDA_ERROR_CONTEXT_IS_DESTROYED, NULL);
}

void tw_link_abandon(tw_link *link)
{
    tw_close_all(&link->socket, 1);
    tw_close_all(&link->ring.doorbell, 1);
}

void tw_link_close(tw_link *link)
{
    tw_link_abandon(link);
    munmap(link->ring.shared, TW_SHARED_BYTES);
}

// Whoever ends a worker on purpose leaves a reply that says why. It stays in the socket, since another thread
// may be reading there.
static Tw__Reply *peek_at_farewell(int socket)
{
    struct {
        tw_frame_header header;
        uint8_t message[2 * sizeof(tw_error)];
    } frame;
    ssize_t got = recv(socket, &frame, sizeof frame, MSG_PEEK | MSG_DONTWAIT);
    if (got < (ssize_t)sizeof frame.header || (size_t)got - sizeof frame.header < frame.header.message_bytes)
        return NULL;
    return tw__reply__unpack(NULL, frame.header.message_bytes, frame.message);
}

// `last` is the reply that says why, if a call has taken it.
static CUresult lose_worker(tw_link *link, const Tw__Reply *last)
{
    if (link->ring.shared->last_words == TW_ILLEGAL_ADDRESS)
        return set_fault(link, CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel accessed an illegal address");
    Tw__Reply *waiting = last ? NULL : peek_at_farewell(link->socket);
    const Tw__Reply *farewell = last ? last : waiting;
    bool is_told = farewell && farewell->status;
    char message[1536];
    snprintf(message, sizeof message, "lost the worker at %s%s%.1024s; this context is unusable",
             tw_server_label(link->server).text, is_told ? ": " : "", is_told ? farewell->message : "");
    CUresult fault = is_told ? (CUresult)farewell->status : CUDA_ERROR_LAUNCH_FAILED;
    tw_reply_free(waiting);
    return set_fault(link, fault, message);
}

static CUresult check_alive(tw_link *link)
{
    uint64_t now = tw_now();
    if (now >= link->next_check) {
        link->next_check = now + CHECK_INTERVAL;
        if (tw_socket_hung_up(link->socket))
            return lose_worker(link, NULL);
    }
    return link->fault;
}

static bool spin_on(const tw_link *link, tw_spin *spin)
{
    return !(*link->context_flags & CU_CTX_SCHED_BLOCKING_SYNC) && tw_spin_on(spin);
}

// One turn of a wait for the worker to move `counter` away from `seen`.
static CUresult pause_for(tw_link *link, tw_spin *spin, const _Atomic uint64_t *counter, uint64_t seen)
{
    if (spin_on(link, spin))
        return CUDA_SUCCESS;
    tw_ring_await_worker(&link->ring, counter, seen, CHECK_INTERVAL);
    return check_alive(link);
}

static CUresult put(tw_link *link, const Tw__Command *command, const void *bulk, size_t size)
{
    TW_TRY(link->fault);
    for (tw_spin spin = link->spin; !tw_ring_put(&link->ring, command, bulk, size);)
        TW_TRY(pause_for(link, &spin, &link->ring.shared->taken, link->ring.limit - TW_RING_BYTES));
    return CUDA_SUCCESS;
}

CUresult tw_link_send(tw_link *link, const Tw__Command *command, const void *bulk, size_t size,
                      uint64_t *number)
{
    pthread_mutex_lock(&link->send_lock);
    CUresult result = put(link, command, bulk, size);
    uint64_t sent = link->sent + !result;
    atomic_store_explicit(&link->sent, sent, memory_order_release);
    pthread_mutex_unlock(&link->send_lock);
    if (number)
        *number = sent;
    return result;
}

void tw_link_note_host_block(tw_link *link, uint64_t pointer, uint64_t size, bool is_used)
{
    if (!link->is_remote)
        return;
    TW_LOCK(&link->send_lock);
    // A failure is the link's fault, which later calls report.
    (void)put(link, &(Tw__Command)TW__COMMAND__INIT, &(tw_host_block){pointer, size, is_used},
              sizeof(tw_host_block));
}

// Most replies come sooner than a sleeper would wake.
static Tw__Reply *receive_reply(const tw_link *link)
{
    struct pollfd watch = {.fd = link->socket, .events = POLLIN};
    for (tw_spin spin = link->spin; !poll(&watch, 1, 0) && spin_on(link, &spin);) {
    }
    return tw_reply_receive(link->socket, NULL, 0);
}

// NULL only when the link has a fault.
static Tw__Reply *exchange(tw_link *link, tw_request *request)
{
    request->command.wants_reply = true;
    Tw__Reply *reply = NULL;
    pthread_mutex_lock(&link->call_lock);
    if ((!request->descriptor || tw_socket_send(link->socket, "", 1, request->descriptor, 1)) &&
        !tw_link_send(link, &request->command, request->name ? request->name : request->bulk,
                      request->name ? strlen(request->name) : request->bulk_bytes, NULL))
        reply = receive_reply(link);
    if (!reply || reply->is_last)
        lose_worker(link, reply);
    pthread_mutex_unlock(&link->call_lock);
    return reply;
}

Tw__Reply *tw_link_call(tw_link *link, tw_request request, tw_error *error)
{
    if (request.name && strnlen(request.name, TW_MAX_BULK + 1) > TW_MAX_BULK) {
        tw_error_set(error, TW_INVALID_VALUE, "a name has more than %d bytes", TW_MAX_BULK);
        return NULL;
    }
    Tw__Reply *reply = exchange(link, &request);
    if (reply && !reply->status)
        return reply;
    tw_error_set(error, (tw_status)(reply ? reply->status : link->fault), "%s",
                 reply ? reply->message : "the context is unusable");
    tw_reply_free(reply);
    return NULL;
}

static void print(ProtobufCBinaryData text, FILE *file)
{
    if (!text.len)
        return;
    fwrite(text.data, 1, text.len, file);
    fflush(file);
}

static void fetch_news(tw_link *link)
{
    uint32_t notices = link->ring.shared->notices;
    if (notices == link->noticed)
        return;
    Tw__Reply *reply = exchange(link, &(tw_request){.command = TW_COMMAND(COLLECT, .collect = &tw_nothing)});
    if (reply) {
        print(reply->out, stdout);
        print(reply->err, stderr);
        // A failed assertion has just spoken for itself.
        if (reply->status)
            set_fault(link, (CUresult)reply->status, reply->err.len ? NULL : reply->message);
    }
    tw_reply_free(reply);
    link->noticed = notices;
}

static CUresult collect(tw_link *link)
{
    if (link->ring.shared->notices != link->noticed) {
        pthread_mutex_lock(&link->collect_lock);
        fetch_news(link);
        pthread_mutex_unlock(&link->collect_lock);
    }
    return link->fault;
}

CUresult tw_link_query(tw_link *link, uint64_t number)
{
    if (tw_link_is_done(link, number))
        return collect(link);
    TW_TRY(check_alive(link));
    return CUDA_ERROR_NOT_READY;
}

CUresult tw_link_wait_until(tw_link *link, uint64_t number, uint64_t deadline)
{
    const _Atomic uint64_t *counter = &link->ring.shared->done;
    tw_spin spin = link->spin;
    for (uint64_t done; (done = *counter) < number;) {
        if (deadline != UINT64_MAX && tw_now() >= deadline)
            return CUDA_ERROR_NOT_READY;
        TW_TRY(pause_for(link, &spin, counter, done));
    }
    return collect(link);
}

CUresult tw_link_wait(tw_link *link, uint64_t number)
{
    return tw_link_wait_until(link, number, UINT64_MAX);
}

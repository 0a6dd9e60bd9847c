#include "server/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"

enum {
    MAX_CONTEXTS = 256,
    // Opening a device takes the driver's locks, which the client that just came should get first.
    REFILL_DELAY_MS = 100,
    // For a worker whose client has left to end by itself. One inside an endless kernel never would.
    GRACE_MS = 2000,
};

struct tw_worker {
    TAILQ_ENTRY(tw_worker) link;
    tw_pool *pool;
    size_t device;
    int control; // -1 once it has a client
    int client;  // -1 until then
    bool killed;
    unsigned open_handles;
    uv_process_t process;
    uv_timer_t grace;
    uv_poll_t hang_up; // only with a client
};

static void on_handle_closed(uv_handle_t *handle)
{
    tw_worker *worker = handle->data;
    if (--worker->open_handles)
        return;
    tw_close_all(&worker->control, 1);
    tw_close_all(&worker->client, 1);
    free(worker);
}

static void forget(tw_worker *worker)
{
    TAILQ_REMOVE(&worker->pool->workers, worker, link);
    uv_close((uv_handle_t *)&worker->process, on_handle_closed);
    uv_close((uv_handle_t *)&worker->grace, on_handle_closed);
    if (worker->client >= 0) {
        worker->pool->serving--;
        uv_close((uv_handle_t *)&worker->hang_up, on_handle_closed);
    }
}

static void on_ended(uv_process_t *process, int64_t status, int signal)
{
    tw_worker *worker = process->data;
    if (signal && !worker->killed)
        tw_log("worker %d died: %s", process->pid, strsignal(signal));
    else if (status)
        tw_log("worker %d ended with status %d", process->pid, (int)status);
    forget(worker);
}

static void kill_worker(tw_worker *worker)
{
    worker->killed = true;
    uv_process_kill(&worker->process, SIGKILL);
}

static void on_grace_over(uv_timer_t *timer)
{
    kill_worker(timer->data);
}

static void dismiss(tw_worker *worker)
{
    uv_poll_stop(&worker->hang_up);
    shutdown(worker->client, SHUT_RDWR);
    uv_timer_start(&worker->grace, on_grace_over, GRACE_MS, 0);
}

static void on_hang_up(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    dismiss(poll->data);
}

static int spawn(tw_worker *worker, int control)
{
    uv_stdio_container_t stdio[] = {
        [STDIN_FILENO] = {.flags = UV_IGNORE},
        [STDOUT_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [STDERR_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [TW_CONTROL_DESCRIPTOR] = {.flags = UV_INHERIT_FD, .data.fd = control},
    };
    uv_process_options_t options = {.exit_cb = on_ended,
                                    .file = "/proc/self/exe",
                                    .args = (char *[]){"telewarpd", TW_WORKER_OPTION, NULL},
                                    .stdio_count = TW_COUNT(stdio),
                                    .stdio = stdio};
    uv_loop_t *loop = worker->pool->refill.loop;
    worker->process.data = worker->grace.data = worker->hang_up.data = worker;
    worker->open_handles = 2;
    uv_timer_init(loop, &worker->grace);
    return uv_spawn(loop, &worker->process, &options);
}

bool tw_pool_warm(tw_pool *pool, size_t device, tw_error *error)
{
    int ends[2];
    tw_worker *worker = malloc(sizeof *worker);
    if (!worker || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        free(worker);
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot start a worker: %s", strerror(errno));
    }
    *worker = (tw_worker){.pool = pool, .device = device, .control = ends[0], .client = -1};
    TAILQ_INSERT_TAIL(&pool->workers, worker, link);
    int failure = spawn(worker, ends[1]);
    close(ends[1]);
    if (failure) {
        forget(worker);
        return tw_fail(error, TW_OUT_OF_MEMORY, "cannot start a worker: %s", uv_strerror(failure));
    }
    // If this fails the worker is dead, and is forgotten in due course.
    (void)tw_socket_send(worker->control, &pool->catalog->devices[device], sizeof(tw_device_info), NULL, 0);
    return true;
}

static bool is_spare(const tw_worker *worker, size_t device)
{
    return worker->device == device && worker->control >= 0;
}

// Runs only at the start and after a client came, so a device that cannot be opened causes no endless
// retries.
static void on_refill(uv_timer_t *timer)
{
    tw_pool *pool = timer->data;
    for (size_t device = 0; device < pool->catalog->count; device++) {
        if (!tw_catalog_uses(pool->catalog, device, TW__BACKEND__ANY))
            continue;
        unsigned spares = 0;
        for (tw_worker *worker = TAILQ_FIRST(&pool->workers); worker; worker = TAILQ_NEXT(worker, link))
            spares += is_spare(worker, device);
        for (tw_error error; spares < pool->spares; spares++) {
            if (!tw_pool_warm(pool, device, &error))
                tw_log("%s", error.message);
        }
    }
}

void tw_pool_open(tw_pool *pool, uv_loop_t *loop, const tw_catalog *catalog, unsigned spares)
{
    *pool = (tw_pool){.catalog = catalog, .spares = spares, .refill.data = pool};
    TAILQ_INIT(&pool->workers);
    uv_timer_init(loop, &pool->refill);
    on_refill(&pool->refill);
}

static bool hand_to_spare(tw_pool *pool, size_t device, const tw_assignment *job, int client)
{
    for (tw_worker *worker = TAILQ_FIRST(&pool->workers); worker; worker = TAILQ_NEXT(worker, link)) {
        if (!is_spare(worker, device))
            continue;
        bool sent = tw_socket_send(worker->control, job, sizeof *job, &client, 1);
        tw_close_all(&worker->control, 1);
        if (!sent || uv_poll_init(pool->refill.loop, &worker->hang_up, client)) {
            kill_worker(worker);
            continue;
        }
        worker->client = client;
        worker->open_handles++;
        pool->serving++;
        uv_poll_start(&worker->hang_up, UV_DISCONNECT, on_hang_up);
        return true;
    }
    return false;
}

bool tw_pool_assign(tw_pool *pool, size_t device, const tw_assignment *job, int client, tw_error *error)
{
    if (pool->serving >= MAX_CONTEXTS)
        return tw_fail(error, TW_OUT_OF_MEMORY, "the daemon already serves %d contexts", MAX_CONTEXTS);
    if (!uv_is_active((uv_handle_t *)&pool->refill))
        uv_timer_start(&pool->refill, on_refill, REFILL_DELAY_MS, 0);
    if (hand_to_spare(pool, device, job, client))
        return true;
    return tw_pool_warm(pool, device, error) && (hand_to_spare(pool, device, job, client) ||
                                                 tw_fail(error, TW_UNKNOWN, "a new worker died at once"));
}

void tw_pool_close(tw_pool *pool)
{
    uv_close((uv_handle_t *)&pool->refill, NULL);
    for (tw_worker *worker = TAILQ_FIRST(&pool->workers); worker; worker = TAILQ_NEXT(worker, link)) {
        if (worker->client >= 0)
            dismiss(worker);
        else
            kill_worker(worker);
    }
}

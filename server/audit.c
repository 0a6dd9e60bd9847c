#include "server/audit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/spin.h"
#include "server/guests.h"
#include "server/ledger.h"
#include "server/pool.h"
#include "server/turns.h"

// A CPU's kernel is stopped outside its turns. A GPU's can only be ended.
#define GPU_KERNEL_TIMEOUT (60 * TW_SECOND)
// Handling commands takes some processor time out of turn.
#define TOLERATED_STRAY (25 * TW_MILLISECOND)

enum {
    PERIOD_MS = 250
};

static uint64_t processor_time(const tw_worker *worker)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(worker->process.pid, &clock) || clock_gettime(clock, &used))
        return worker->seen.cpu_ns;
    return (uint64_t)used.tv_sec * TW_SECOND + (uint64_t)used.tv_nsec;
}

static uint64_t resident_bytes(const tw_worker *worker)
{
    char path[32], text[128] = "";
    snprintf(path, sizeof path, "/proc/%d/statm", worker->process.pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *second = fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    fclose(file);
    return second ? (uint64_t)strtoull(second, NULL, 10) * (uint64_t)getpagesize() : 0;
}

// While the device is uncontested the arbiter charges nothing, and the worker's own figure has to do.
static uint64_t busy_time(const tw_worker *worker, uint64_t elapsed)
{
    uint64_t charged = worker->seat.charged_ns - worker->seen.charged_ns;
    uint64_t measured = worker->page->device_ns - worker->seen.device_ns;
    if (charged || worker->allowance != TW_UNCONTESTED)
        return charged;
    bool is_in_one_kernel = !measured && worker->seat.activity == TW_RUNNING;
    return is_in_one_kernel ? elapsed : TW_MIN(measured, elapsed);
}

static void add_usage(tw_worker *worker, uint64_t busy)
{
    worker->guest->usage.total_ns += busy;
    worker->tenant->usage.total_ns += busy;
    worker->host->sites[worker->device].usage.total_ns += busy;
    worker->seen.charged_ns = worker->seat.charged_ns;
    worker->seen.device_ns = worker->page->device_ns;
}

// Contexts that ran at once each measured the others' work too.
static void count_usage(const tw_card *card, uint64_t elapsed)
{
    uint64_t sum = 0;
    tw_each_linked (tw_seat, seat, &card->arbiter.seats)
        sum += ((tw_worker *)seat)->seen.busy_ns = busy_time((tw_worker *)seat, elapsed);
    double scale = sum > elapsed ? (double)elapsed / (double)sum : 1;
    tw_each_linked (tw_seat, seat, &card->arbiter.seats)
        add_usage((tw_worker *)seat, (uint64_t)((double)((tw_worker *)seat)->seen.busy_ns * scale));
}

static void smooth(tw_usage *usage, uint64_t elapsed, bool is_last)
{
    double latest = (double)(usage->total_ns - usage->audited_ns) / (double)elapsed;
    usage->lately = is_last ? 0 : usage->lately + (latest - usage->lately) / 3;
    usage->audited_ns = usage->total_ns;
}

static bool is_within_limits(const tw_worker *worker, bool has_run, tw_error *error)
{
    const tw_tenant *tenant = worker->tenant;
    const tw_rules *rules = &tenant->rules;
    bool is_cpu = worker->host->catalog->devices[worker->device].is_cpu;
    uint64_t automatic = is_cpu ? TW_NO_LIMIT : GPU_KERNEL_TIMEOUT;
    uint64_t timeout = rules->kernel_timeout == TW_AUTOMATIC ? automatic : rules->kernel_timeout;
    if (worker->seat.stuck_ns > timeout)
        return tw_fail(error, TW_LAUNCH_TIMEOUT,
                       "a kernel kept a shared device for longer than the kernel_timeout of %g s",
                       (double)timeout / TW_SECOND);
    if (worker->seen.compile_ns > rules->compile_timeout)
        return tw_fail(error, TW_LAUNCH_TIMEOUT, "a compile took longer than the compile_timeout of %g s",
                       (double)rules->compile_timeout / TW_SECOND);
    // It may have mapped what the tenant's other contexts share.
    uint64_t resident = has_run ? resident_bytes(worker) : 0;
    if (resident <= rules->worker_memory)
        return true;
    tw_holdings held = tw_ledger_of_tenant(worker->host, tenant);
    return resident - rules->worker_memory <= TW_MIN(held.device + held.host, tenant->highest_quota) ||
           tw_fail(error, TW_OUT_OF_MEMORY, "the worker grew past the worker_memory of %g MiB",
                   (double)rules->worker_memory / TW_MIB);
}

static void inspect(tw_worker *worker, tw_card *card, uint64_t now, uint64_t elapsed)
{
    tw_sighting *seen = &worker->seen;
    uint64_t cpu = processor_time(worker) - seen->cpu_ns, pulse = worker->page->pulse;
    seen->cpu_ns += cpu;
    if (pulse != seen->pulse)
        seen->stirred_at = now;
    // Time in which it was stopped, or had no processor, does not count.
    bool is_compiling = pulse == seen->pulse && pulse == worker->page->compile_pulse;
    seen->compile_ns = is_compiling ? seen->compile_ns + TW_MIN(cpu, elapsed) : 0;
    seen->pulse = pulse;

    if (card->arbiter.can_stop) {
        uint64_t used = cpu / tw_processors(), allowed = worker->seat.allowed_ns - seen->allowed_ns;
        uint64_t stray = used - TW_MIN(used, allowed);
        tw_arbiter_note_stray(&card->arbiter, &worker->seat,
                              stray * tw_processors() > TOLERATED_STRAY ? stray : 0);
    }
    seen->allowed_ns = worker->seat.allowed_ns;
    // A process that it started may have woken it.
    if (worker->is_stopped)
        tw_worker_signal(worker, SIGSTOP);

    tw_error cause;
    if (!worker->host->settings->sandbox.is_private && tw_is_serving(worker) &&
        !is_within_limits(worker, cpu, &cause))
        tw_guest_end(worker->guest, &cause);
}

static void on_audit(uv_timer_t *timer)
{
    tw_host *host = timer->loop->data;
    uint64_t now = tw_now(), elapsed = now - host->audited_at + 1;
    host->audited_at = now;
    for (tw_card *card = host->cards; card < host->cards + host->card_count; card++) {
        tw_turns_decide(card);
        count_usage(card, elapsed);
        tw_each_linked (tw_seat, seat, &card->arbiter.seats)
            inspect((tw_worker *)seat, card, now, elapsed);
        tw_turns_decide(card);
    }
    bool is_last = TAILQ_EMPTY(&host->guests);
    tw_each_linked (tw_guest, guest, &host->guests)
        smooth(&guest->usage, elapsed, is_last);
    tw_each_linked (tw_tenant, tenant, &host->tenants)
        smooth(&tenant->usage, elapsed, is_last);
    for (size_t i = 0; i < host->catalog->count; i++)
        smooth(&host->sites[i].usage, elapsed, is_last);
    tw_ledger_review(host);
    if (is_last)
        uv_timer_stop(timer);
}

void tw_audit_enrol(tw_worker *worker)
{
    tw_host *host = worker->host;
    worker->seen = (tw_sighting){.cpu_ns = processor_time(worker), .stirred_at = tw_now()};
    if (uv_is_active((uv_handle_t *)&host->audit))
        return;
    host->audited_at = tw_now();
    uv_timer_start(&host->audit, on_audit, PERIOD_MS, PERIOD_MS);
}

void tw_audit_discharge(tw_worker *worker)
{
    add_usage(worker, busy_time(worker, tw_now() - worker->host->audited_at));
}

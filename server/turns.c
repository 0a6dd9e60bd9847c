#include "server/turns.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server/pool.h"

void tw_turns_open(tw_host *host)
{
    for (size_t device = 0; device < host->catalog->count; device++) {
        size_t first = 0;
        while (!tw_catalog_same_card(host->catalog, first, device))
            first++;
        host->sites[device].card = first < device ? host->sites[first].card : host->card_count++;
        if (first < device)
            continue;
        tw_card *card = tw_card_of(host, device);
        *card = (tw_card){.host = host, .timer.data = card};
        tw_arbiter_init(&card->arbiter, host->catalog->devices[device].is_cpu);
        uv_timer_init(&host->loop, &card->timer);
    }
}

void tw_turns_close(tw_host *host)
{
    for (size_t i = 0; i < host->card_count; i++)
        uv_close((uv_handle_t *)&host->cards[i].timer, NULL);
}

static void observe(tw_worker *worker, uint64_t now)
{
    uint32_t activity = worker->page->activity;
    // It went into a slow command, such as a compile, before it could give up the turn.
    uint64_t lingers_until = worker->page->lingers_until;
    bool has_lapsed = lingers_until && now - TW_MILLISECOND > lingers_until;
    worker->seat.activity = activity > TW_RUNNING || has_lapsed ? TW_IDLE : (tw_activity)activity;
    worker->seat.progress = worker->page->device_ns;
}

// True when the worker may have changed its activity without telling.
static bool tell(tw_worker *worker)
{
    uint32_t before = worker->allowance;
    if (worker->seat.allowance != before) {
        worker->page->allowance = worker->allowance = worker->seat.allowance;
        if (!before)
            syscall(SYS_futex, &worker->page->allowance, FUTEX_WAKE, 1, NULL, NULL, 0);
    }
    if (worker->seat.is_stopped != worker->is_stopped) {
        worker->is_stopped = worker->seat.is_stopped;
        tw_worker_signal(worker, worker->is_stopped ? SIGSTOP : SIGCONT);
    }
    return before == TW_UNCONTESTED && worker->allowance != before;
}

static void on_deadline(uv_timer_t *timer)
{
    tw_turns_decide(timer->data);
}

void tw_turns_decide(tw_card *card)
{
    uint64_t now, deadline;
    bool looks_again;
    do {
        now = tw_now();
        tw_each_linked (tw_seat, seat, &card->arbiter.seats)
            observe((tw_worker *)seat, now);
        deadline = tw_arbiter_decide(&card->arbiter, now);
        looks_again = false;
        tw_each_linked (tw_seat, seat, &card->arbiter.seats)
            looks_again |= tell((tw_worker *)seat);
    } while (looks_again);

    if (deadline == TW_NEVER)
        uv_timer_stop(&card->timer);
    else
        uv_timer_start(&card->timer, on_deadline, (TW_MAX(deadline, now) - now) / TW_MILLISECOND + 1, 0);
}

void tw_turns_join(tw_worker *worker)
{
    tw_card *card = tw_card_of(worker->host, worker->device);
    tw_arbiter_join(&card->arbiter, &worker->seat, &worker->tenant->accounts[card - worker->host->cards]);
    tw_turns_decide(card);
}

void tw_turns_leave(tw_worker *worker)
{
    tw_card *card = tw_card_of(worker->host, worker->device);
    tw_arbiter_leave(&card->arbiter, &worker->seat, tw_now());
    tw_turns_decide(card);
}

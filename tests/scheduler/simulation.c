#include "tests/scheduler/simulation.h"

#include "common/util.h"

// From a grant to the first work on the device.
#define HAND_OVER (100 * TW_MICROSECOND)

void device_init(device *self, bool can_stop)
{
    *self = (device){.decide_at = TW_NEVER};
    tw_arbiter_init(&self->arbiter, can_stop);
}

void device_add(device *self, client *newcomer, tw_account *account)
{
    tw_arbiter_join(&self->arbiter, &newcomer->seat, account);
    newcomer->acts_at = self->decide_at = self->now;
}

static uint64_t piece_size(const client *one)
{
    return TW_MAX(one->grain, TW_MIN(one->seat.allowance, 100 * TW_MILLISECOND) / 2);
}

// Does what its worker would. True when the supervisor would hear of it.
static bool act(const device *self, client *one)
{
    tw_seat *seat = &one->seat;
    tw_activity before = seat->activity;
    if (seat->is_stopped || self->now < one->acts_at)
        return false;
    if (!one->unsent && !one->in_flight) {
        one->unsent = one->burst;
        one->asked_at = self->now;
    }
    while (seat->allowance && one->unsent &&
           (!one->in_flight || one->in_flight + piece_size(one) <= seat->allowance)) {
        uint64_t piece = TW_MIN(one->unsent, piece_size(one));
        one->piece_left = one->in_flight ? one->piece_left : piece;
        one->unsent -= piece;
        one->in_flight += piece;
        if (one->in_flight > one->piece_left)
            break;
    }
    seat->activity = one->in_flight ? TW_RUNNING : TW_WAITING;
    return seat->activity != before && seat->allowance != TW_UNCONTESTED;
}

static void decide(device *self)
{
    self->decide_at = tw_arbiter_decide(&self->arbiter, self->now);
    self->decisions++;
    client *holder = (client *)self->arbiter.holder;
    if (holder && holder->seat.activity == TW_WAITING && holder->acts_at < self->now)
        holder->acts_at = self->now + HAND_OVER;
}

static bool is_executing(const client *one)
{
    return one->in_flight && !one->seat.is_stopped;
}

static void execute(device *self, client *one, uint64_t work)
{
    one->served += work;
    one->in_flight -= work;
    if ((one->piece_left -= work))
        return;
    one->piece_left = one->in_flight;
    one->seat.progress++;
    if (one->in_flight || one->unsent)
        return;
    one->worst_latency = TW_MAX(one->worst_latency, self->now - one->asked_at);
    one->has_left = one->bursts_left && !--one->bursts_left;
    one->acts_at = self->now + one->pause;
    if (!one->pause && !one->has_left)
        return;
    one->seat.activity = TW_IDLE;
    if (one->seat.allowance != TW_UNCONTESTED || one->has_left)
        self->decide_at = self->now;
}

// Goes on to the next event.
static void pass_time(device *self, uint64_t until)
{
    uint64_t sharing = 0, least = TW_NEVER, next = TW_MIN(until, self->decide_at);
    bool is_wanted = false;
    tw_each_linked (tw_seat, seat, &self->arbiter.seats) {
        const client *one = (client *)seat;
        sharing += is_executing(one);
        least = is_executing(one) ? TW_MIN(least, one->piece_left) : least;
        next = one->acts_at > self->now ? TW_MIN(next, one->acts_at) : next;
        is_wanted |= seat->activity != TW_IDLE && seat->account->terms->percent == 100;
    }
    uint64_t elapsed = next - self->now;
    if (sharing && least <= elapsed / sharing)
        elapsed = least * sharing;
    self->now += elapsed;
    self->busy += sharing ? elapsed : 0;
    self->wasted += !sharing && is_wanted ? elapsed : 0;
    for (tw_seat *seat = TAILQ_FIRST(&self->arbiter.seats), *after; seat && sharing; seat = after) {
        after = TAILQ_NEXT(seat, link);
        if (is_executing((client *)seat))
            execute(self, (client *)seat, elapsed / sharing);
        if (((client *)seat)->has_left)
            tw_arbiter_leave(&self->arbiter, seat, self->now);
    }
}

void device_run(device *self, uint64_t until)
{
    while (self->now < until) {
        bool has_news = false;
        tw_each_linked (tw_seat, seat, &self->arbiter.seats)
            has_news |= act(self, (client *)seat);
        if (has_news || self->now >= self->decide_at)
            decide(self);
        else
            pass_time(self, until);
    }
}

#include "scheduler/arbiter.h"

#include <stddef.h>

#include "common/util.h"

// A hand-over leaves the device idle for about 0.1 ms, so it costs 1% of a whole turn.
#define TURN (10 * TW_MILLISECOND)
// After this much of a turn, a tenant that wakes and is behind may end it.
#define SHORTEST_TURN TW_MILLISECOND
// What is on the device when a turn ends is what the next tenant waits for.
#define SHARED_ALLOWANCE (3 * TW_MILLISECOND)
#define FINE_ALLOWANCE (250 * TW_MICROSECOND)
// For each level of priority, a tenant goes first until it is this far ahead of its share. So priority buys
// latency and not time, and starves nobody.
#define LOAN (50 * TW_MILLISECOND)
// How long a tenant counts as present after its last work.
#define PRESENCE (2 * TW_SECOND)
// The period over which a cap holds.
#define CAP_PERIOD (100 * TW_MILLISECOND)
// How long work that outlasts its turn is waited for. After that a CPU's is stopped, and a GPU's driver has
// to slice the time between it and the next turn.
#define CPU_GRACE (10 * TW_MILLISECOND)
#define GPU_GRACE (100 * TW_MILLISECOND)

void tw_arbiter_init(tw_arbiter *arbiter, bool can_stop)
{
    *arbiter = (tw_arbiter){.can_stop = can_stop};
    TAILQ_INIT(&arbiter->seats);
}

void tw_arbiter_join(tw_arbiter *arbiter, tw_seat *seat, tw_account *account)
{
    *seat = (tw_seat){.account = account, .has_woken = true};
    TAILQ_INSERT_HEAD(&arbiter->seats, seat, link);
}

static tw_priority priority_of(const tw_seat *seat)
{
    return seat->account->terms->priority;
}

static bool is_capped(const tw_account *account)
{
    return account->terms->percent < 100;
}

static bool is_over_cap(const tw_account *account)
{
    return account->credit < 0;
}

static bool is_active(const tw_seat *seat)
{
    return seat->activity != TW_IDLE || seat->strays;
}

// The lowest goes first.
static double rank(const tw_seat *seat)
{
    return seat->account->clock - (double)priority_of(seat) * (double)LOAN / seat->account->terms->weight;
}

static void charge(tw_seat *seat, uint64_t nanoseconds)
{
    seat->charged_ns += nanoseconds;
    seat->account->clock += (double)nanoseconds / seat->account->terms->weight;
    seat->account->credit -= (double)nanoseconds;
}

static void add_credit(tw_account *account, uint64_t now)
{
    double rate = account->terms->percent / 100.0;
    double credit = account->credit + rate * (double)(now - account->credited_at);
    account->credit = is_capped(account) ? TW_MIN(credit, rate * (double)CAP_PERIOD) : 0;
    account->credited_at = now;
}

// Charges for the time since the last decision. A turn costs its whole length, since it keeps others out.
static void settle(tw_arbiter *arbiter, uint64_t now)
{
    uint64_t elapsed = now - arbiter->now, sharing = 0;
    arbiter->now = now;
    tw_each_linked (tw_seat, seat, &arbiter->seats)
        sharing += seat->is_on;
    tw_each_linked (tw_seat, seat, &arbiter->seats) {
        if (seat->is_on)
            charge(seat, elapsed / sharing);
        seat->allowed_ns += seat->is_on || seat->allowance == TW_UNCONTESTED ? elapsed : 0;
        seat->stuck_ns += seat->is_in_the_way ? elapsed : 0;
        if (seat->progress != seat->seen_progress || seat->activity != TW_RUNNING)
            seat->stuck_ns = 0;
        seat->seen_progress = seat->progress;
    }
    tw_each_linked (tw_seat, seat, &arbiter->seats)
        add_credit(seat->account, now);
}

void tw_arbiter_leave(tw_arbiter *arbiter, tw_seat *seat, uint64_t now)
{
    settle(arbiter, now);
    TAILQ_REMOVE(&arbiter->seats, seat, link);
    if (arbiter->holder == seat)
        arbiter->holder = NULL;
    bool has_others = false;
    tw_each_linked (tw_seat, other, &arbiter->seats)
        has_others |= other->account == arbiter->alone;
    if (!has_others)
        arbiter->alone = NULL;
}

// Time spent idle, or over the cap, earns one turn at the most.
static void catch_up(const tw_arbiter *arbiter, tw_account *account)
{
    account->clock = TW_MAX(account->clock, arbiter->floor - (double)TURN / account->terms->weight);
}

// It competed with the holder, who was charged in full, so it pays double.
void tw_arbiter_note_stray(tw_arbiter *arbiter, tw_seat *seat, uint64_t nanoseconds)
{
    seat->strays = nanoseconds || (seat->strays && seat->is_stopped);
    catch_up(arbiter, seat->account);
    charge(seat, 2 * nanoseconds);
}

static void take_attendance(tw_arbiter *arbiter)
{
    const tw_account *last = NULL;
    tw_each_linked (tw_seat, seat, &arbiter->seats) {
        tw_account *account = seat->account;
        seat->has_woken |= seat->activity == TW_IDLE;
        if (is_active(seat) || account == arbiter->alone)
            account->active_until = arbiter->now + PRESENCE;
        if (!is_active(seat))
            continue;
        catch_up(arbiter, account);
        if (!is_over_cap(account) && (!last || account->clock < last->clock))
            last = account;
    }
    if (last)
        arbiter->floor = TW_MAX(arbiter->floor, last->clock);
}

static bool is_present(const tw_arbiter *arbiter, const tw_seat *seat)
{
    return arbiter->now < seat->account->active_until;
}

// The tenant that needs no arbiter, if there is one.
static tw_account *find_alone(const tw_arbiter *arbiter)
{
    const tw_seat *found = TAILQ_FIRST(&arbiter->seats);
    tw_each_linked (tw_seat, seat, &arbiter->seats)
        found = is_present(arbiter, seat) ? seat : found;
    tw_each_linked (tw_seat, seat, &arbiter->seats) {
        if (seat->account != found->account &&
            (is_present(arbiter, seat) || priority_of(seat) > priority_of(found)))
            return NULL;
    }
    return found && !is_capped(found->account) ? found->account : NULL;
}

// Among one tenant's contexts, the one that has waited longest comes first in the list.
static tw_seat *find_next(const tw_arbiter *arbiter)
{
    tw_seat *next = NULL;
    tw_each_linked (tw_seat, seat, &arbiter->seats) {
        if (seat->activity != TW_IDLE && !is_over_cap(seat->account) && (!next || rank(seat) < rank(next)))
            next = seat;
    }
    return next;
}

static uint64_t turn_end(const tw_arbiter *arbiter, const tw_seat *next)
{
    const tw_seat *holder = arbiter->holder;
    if (holder->activity == TW_IDLE)
        return next || is_over_cap(holder->account) ? arbiter->now : TW_NEVER;
    if (!next || !next->has_woken || rank(next) >= rank(holder))
        return arbiter->turn_began_at + TURN;
    return arbiter->turn_began_at + (priority_of(next) > priority_of(holder) ? 0 : SHORTEST_TURN);
}

static bool is_leaving(const tw_arbiter *arbiter, const tw_seat *seat)
{
    return seat->activity == TW_RUNNING && seat != arbiter->holder;
}

static uint64_t grace_end(const tw_arbiter *arbiter, const tw_seat *seat)
{
    uint64_t grace = arbiter->can_stop ? CPU_GRACE : GPU_GRACE;
    return seat->stuck_ns >= grace ? 0 : seat->turn_ended_at + grace;
}

// A higher priority does not wait: the device reaches its work as soon as the last slices are done.
static bool is_clear_for(const tw_arbiter *arbiter, const tw_seat *next)
{
    tw_each_linked (tw_seat, seat, &arbiter->seats) {
        if (seat != next && is_leaving(arbiter, seat) && priority_of(seat) >= priority_of(next) &&
            arbiter->now < grace_end(arbiter, seat))
            return false;
    }
    return true;
}

static void pass_turn(tw_arbiter *arbiter, tw_seat *next)
{
    if (arbiter->holder && arbiter->now < turn_end(arbiter, next))
        return;
    arbiter->holder = NULL;
    if (!next || !is_clear_for(arbiter, next))
        return;
    arbiter->holder = next;
    arbiter->turn_began_at = arbiter->now;
    next->has_woken = false;
    TAILQ_REMOVE(&arbiter->seats, next, link);
    TAILQ_INSERT_TAIL(&arbiter->seats, next, link);
}

static uint32_t allowance_for(const tw_arbiter *arbiter, const tw_seat *seat)
{
    if (seat != arbiter->holder)
        return seat->account == arbiter->alone ? TW_UNCONTESTED : 0;
    tw_each_linked (tw_seat, other, &arbiter->seats) {
        if (priority_of(other) > priority_of(seat) && is_present(arbiter, other))
            return FINE_ALLOWANCE;
    }
    return SHARED_ALLOWANCE;
}

static bool must_stop(const tw_arbiter *arbiter, const tw_seat *seat, const tw_seat *next)
{
    if (!arbiter->can_stop || seat->allowance)
        return false;
    if (seat->activity == TW_RUNNING)
        return arbiter->now >= grace_end(arbiter, seat);
    return seat->strays && (is_over_cap(seat->account) || (next && rank(seat) > rank(next)));
}

static bool is_wanted_by_others(const tw_arbiter *arbiter, const tw_seat *seat)
{
    tw_each_linked (tw_seat, other, &arbiter->seats) {
        if (other->account != seat->account && other->activity != TW_IDLE)
            return true;
    }
    return false;
}

static uint64_t next_event(const tw_arbiter *arbiter, const tw_seat *seat)
{
    const tw_account *account = seat->account;
    if (is_leaving(arbiter, seat) && !seat->allowance && arbiter->now < grace_end(arbiter, seat))
        return grace_end(arbiter, seat);
    if (is_active(seat) && is_over_cap(account))
        return arbiter->now + 1 + (uint64_t)(-account->credit * 100 / account->terms->percent);
    return TW_NEVER;
}

uint64_t tw_arbiter_decide(tw_arbiter *arbiter, uint64_t now)
{
    settle(arbiter, now);
    take_attendance(arbiter);
    // Whoever has an allowance now may be about to lose it.
    tw_each_linked (tw_seat, seat, &arbiter->seats)
        seat->turn_ended_at = seat->allowance ? now : seat->turn_ended_at;
    arbiter->alone = find_alone(arbiter);
    tw_seat *next = find_next(arbiter);
    if (arbiter->alone)
        arbiter->holder = NULL;
    else
        pass_turn(arbiter, next);

    uint64_t deadline = arbiter->holder ? turn_end(arbiter, next) : TW_NEVER;
    tw_each_linked (tw_seat, seat, &arbiter->seats) {
        seat->allowance = allowance_for(arbiter, seat);
        seat->is_stopped = must_stop(arbiter, seat, next);
        seat->is_on = !arbiter->alone && !seat->is_stopped &&
                      (seat == arbiter->holder ? seat->activity != TW_IDLE : seat->activity == TW_RUNNING);
        seat->is_in_the_way = seat->is_on && (is_capped(seat->account) || is_wanted_by_others(arbiter, seat));
        deadline = TW_MIN(deadline, next_event(arbiter, seat));
    }
    return deadline;
}

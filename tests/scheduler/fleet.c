// Placement and arbitration together: 10,000 clients of 50 tenants come to 64 unlike devices.
#include <stdlib.h>

#include "common/util.h"
#include "scheduler/placement.h"
#include "tests/conformance/random.h"
#include "tests/host/unit.h"
#include "tests/scheduler/simulation.h"

#define ARRIVAL_GAP (2 * TW_MILLISECOND)

enum {
    DEVICES = 64,
    TENANTS = 50,
    CLIENTS = 10000
};

typedef struct job {
    client client; // first, so that a seat leads to its job
    size_t tenant, device;
    uint64_t bytes, work;
} job;

typedef struct fleet {
    uint64_t random;
    device devices[DEVICES];
    tw_candidate candidates[DEVICES];
    tw_terms terms[TENANTS];
    tw_account accounts[TENANTS][DEVICES];
    job jobs[CLIENTS];
} fleet;

static bool may_use(size_t tenant, size_t index)
{
    return tenant % 5 || index % 2;
}

static void build(fleet *self)
{
    uint64_t *random = &self->random;
    for (size_t i = 0; i < DEVICES; i++) {
        device_init(&self->devices[i], i % 16 == 0);
        self->candidates[i].speed = 1 << random_below(random, 5);
        self->candidates[i].total_bytes = 4 * TW_GIB << random_below(random, 5);
        self->candidates[i].abilities = random_below(random, 4);
    }
    for (size_t i = 0; i < TENANTS; i++) {
        self->terms[i].weight = 1 + random_below(random, 8);
        self->terms[i].percent = one_in(random, 5) ? 5 + random_below(random, 50) : 100;
        self->terms[i].priority = (tw_priority)((int)random_below(random, 3) - 1);
        for (size_t k = 0; k < DEVICES; k++)
            self->accounts[i][k].terms = &self->terms[i];
    }
}

static void survey(fleet *self, size_t tenant)
{
    for (size_t i = 0; i < DEVICES; i++) {
        tw_candidate *candidate = &self->candidates[i];
        candidate->is_allowed = may_use(tenant, i);
        candidate->free_bytes = candidate->total_bytes;
        candidate->load = 0;
        tw_each_linked (tw_seat, seat, &self->devices[i].arbiter.seats) {
            assert_true(((job *)seat)->bytes <= candidate->free_bytes);
            candidate->free_bytes -= ((job *)seat)->bytes;
            candidate->load += seat->account->terms->weight;
        }
    }
}

static void arrive(fleet *self, job *one)
{
    uint64_t *random = &self->random;
    one->tenant = random_below(random, TENANTS);
    one->bytes = 16 * TW_MIB << random_below(random, 9);
    survey(self, one->tenant);
    tw_needs needs = {random_below(random, 4), one->bytes, self->terms[one->tenant].weight};
    one->device = tw_choose_device(self->candidates, DEVICES, &needs);
    assert_true(one->device < DEVICES && may_use(one->tenant, one->device));
    client *work = &one->client;
    work->burst =
        (32 * TW_MILLISECOND << random_below(random, 4)) / (uint64_t)self->candidates[one->device].speed;
    work->grain = work->burst >> random_below(random, 8);
    work->pause = random_below(random, 3) * TW_MILLISECOND;
    work->bursts_left = 1 + random_below(random, 4);
    one->work = work->burst * work->bursts_left;
    device_add(&self->devices[one->device], work, &self->accounts[one->tenant][one->device]);
}

static void run_all(fleet *self, uint64_t until)
{
    for (size_t i = 0; i < DEVICES; i++)
        device_run(&self->devices[i], until);
}

static void check_caps(const fleet *self, uint64_t span)
{
    uint64_t served[TENANTS][DEVICES] = {0};
    for (const job *one = self->jobs; one < self->jobs + CLIENTS; one++)
        served[one->tenant][one->device] += one->client.served;
    // A kernel that has started is not cut short, and the longest takes 256 ms.
    for (size_t i = 0; i < TENANTS * DEVICES; i++)
        assert_true(served[i / DEVICES][i % DEVICES] <=
                    span / 100 * self->terms[i / DEVICES].percent + 300 * TW_MILLISECOND);
}

static void every_client_is_served_and_no_device_idles(void **state)
{
    (void)state;
    fleet *self = calloc(1, sizeof *self);
    assert_non_null(self);
    self->random = 6;
    build(self);
    for (size_t i = 0; i < CLIENTS; i++) {
        arrive(self, &self->jobs[i]);
        run_all(self, (i + 1) * ARRIVAL_GAP);
    }
    check_caps(self, CLIENTS * ARRIVAL_GAP);
    run_all(self, 3 * CLIENTS * ARRIVAL_GAP);

    unsigned placed[2] = {0}, devices[2] = {0};
    for (const job *one = self->jobs; one < self->jobs + CLIENTS; one++) {
        assert_true(one->client.has_left);
        assert_int_equal(one->client.served, one->work);
        placed[self->candidates[one->device].speed >= 8]++;
    }
    for (size_t i = 0; i < DEVICES; i++) {
        assert_true(self->devices[i].wasted <= self->devices[i].busy / 20);
        devices[self->candidates[i].speed >= 8]++;
    }
    assert_true(placed[1] / devices[1] > 3 * placed[0] / devices[0]);
    free(self);
}

static void each_factor_decides_a_placement(void **state)
{
    (void)state;
    const tw_candidate usual = {true, 3, 16 * TW_GIB, 16 * TW_GIB, 10, 0};
    const tw_candidate worse[] = {
        {false, 3, 16 * TW_GIB, 16 * TW_GIB, 99, 0},
        {true, 1, 16 * TW_GIB, 16 * TW_GIB, 10, 0},
        {true, 3, TW_MIB, TW_MIB, 99, 0},
        {true, 3, 16 * TW_GIB, 2 * TW_GIB, 10, 0},
        {true, 3, 16 * TW_GIB, 16 * TW_GIB, 9, 0},
        {true, 3, 16 * TW_GIB, 16 * TW_GIB, 25, 2},
    };
    const tw_needs needs = {3, TW_GIB, 1};
    for (size_t i = 0; i < TW_COUNT(worse); i++)
        assert_int_equal(tw_choose_device((tw_candidate[]){worse[i], usual}, 2, &needs), 1);
    assert_int_equal(tw_choose_device(&worse[2], 1, &needs), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_client_is_served_and_no_device_idles),
        cmocka_unit_test(each_factor_decides_a_placement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

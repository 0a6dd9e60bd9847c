// The arbiter's promises, each on one simulated device.
#include <math.h>

#include "common/util.h"
#include "tests/conformance/random.h"
#include "tests/host/unit.h"
#include "tests/scheduler/simulation.h"

#define MS TW_MILLISECOND
#define US TW_MICROSECOND
#define SPAN (20 * TW_SECOND)

enum {
    MAX_TENANTS = 6,
    MAX_PROCESSES = 8
};

typedef struct tenant {
    tw_terms terms;
    tw_account account;
    client clients[MAX_PROCESSES];
} tenant;

static device gpu;
static tenant tenants[MAX_TENANTS];

static tenant *add(size_t index, tw_terms terms, unsigned processes, client work)
{
    tenant *one = &tenants[index];
    *one = (tenant){.terms = terms, .account.terms = &one->terms};
    for (unsigned i = 0; i < processes; i++) {
        one->clients[i] = work;
        device_add(&gpu, &one->clients[i], &one->account);
    }
    return one;
}

static tw_terms weight(uint32_t value)
{
    return (tw_terms){value, 100, TW_NORMAL};
}

// Always has work, in kernels of this length that cannot be cut.
static client steady(uint64_t kernel)
{
    return (client){.burst = 1000 * TW_SECOND, .grain = kernel};
}

static void run_afresh(uint64_t span)
{
    for (size_t i = 0; i < MAX_TENANTS * MAX_PROCESSES; i++) {
        client *one = &tenants[i / MAX_PROCESSES].clients[i % MAX_PROCESSES];
        one->served = one->worst_latency = 0;
    }
    gpu.busy = gpu.wasted = gpu.decisions = 0;
    device_run(&gpu, gpu.now + span);
}

// After the first tenant's uncontested work has left the device.
static void measure(void)
{
    run_afresh(2 * TW_SECOND);
    run_afresh(SPAN);
}

static void assert_share(const tenant *one, double expected)
{
    double share = 0;
    for (size_t i = 0; i < MAX_PROCESSES; i++)
        share += (double)one->clients[i].served / (double)SPAN;
    if (fabs(share / expected - 1) > 0.05)
        fail_msg("tenant %td has %.4f of the device, not %.4f", one - tenants, share, expected);
}

static int on_gpu(void **state)
{
    (void)state;
    device_init(&gpu, false);
    return 0;
}

static void shares_follow_weights_whatever_the_kernels_and_processes(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t random = seed;
        on_gpu(state);
        size_t count = 2 + random_below(&random, MAX_TENANTS - 1);
        double total = 0;
        for (size_t i = 0; i < count; i++) {
            tw_terms terms = weight(1 + random_below(&random, 8));
            client work = steady(50 * US << random_below(&random, 10));
            total += add(i, terms, 1 + random_below(&random, MAX_PROCESSES), work)->terms.weight;
        }
        measure();
        for (size_t i = 0; i < count; i++)
            assert_share(&tenants[i], tenants[i].terms.weight / total);
        assert_true(gpu.busy > SPAN / 100 * 98);
    }
}

static void a_tenants_processes_take_turns(void **state)
{
    (void)state;
    const tenant *many = add(0, weight(1), 4, steady(MS));
    add(1, weight(1), 1, steady(MS));
    measure();
    for (size_t i = 0; i < 4; i++)
        assert_in_range(many->clients[i].served, SPAN / 9, SPAN / 7);
}

static void a_lone_tenant_is_left_alone(void **state)
{
    (void)state;
    tenant *lone = add(0, weight(1), 2, (client){.burst = MS, .pause = MS});
    add(1, weight(9), 1, (client){.burst = MS, .pause = 1000 * TW_SECOND});
    run_afresh(3 * TW_SECOND);
    run_afresh(SPAN);
    assert_int_equal(gpu.decisions, 0);
    assert_int_equal(gpu.wasted, 0);
    assert_int_equal(lone->clients[1].seat.allowance, TW_UNCONTESTED);
}

static void the_past_earns_and_costs_nothing(void **state)
{
    (void)state;
    const tenant *first = add(0, weight(1), 1, steady(MS)), *second = add(1, weight(1), 1, steady(MS));
    run_afresh(SPAN);
    const tenant *late = add(2, weight(1), 1, steady(MS));
    run_afresh(SPAN);
    assert_share(first, 1.0 / 3);
    assert_share(second, 1.0 / 3);
    assert_share(late, 1.0 / 3);
}

static void a_cap_holds_and_others_get_the_rest(void **state)
{
    (void)state;
    tenant *capped = add(0, (tw_terms){100, 20, TW_HIGH}, 3, steady(7 * MS));
    measure();
    assert_share(capped, 0.2);
    const tenant *other = add(1, weight(1), 1, steady(MS));
    measure();
    assert_share(capped, 0.2);
    assert_share(other, 0.8);
    capped->terms = weight(1);
    measure();
    assert_share(other, 0.5);
}

static void priority_goes_first_and_starves_nobody(void **state)
{
    (void)state;
    const tenant *batch = add(0, weight(1), 1, (client){.burst = 200 * MS, .grain = 20 * US});
    tenant *urgent = add(1, (tw_terms){1, 100, TW_HIGH}, 1, (client){.burst = MS, .pause = 4321 * US});
    measure();
    assert_in_range(urgent->clients[0].worst_latency, MS, 1500 * US);
    assert_true(gpu.busy > SPAN / 100 * 95);
    urgent->clients[0].burst = 1000 * TW_SECOND;
    measure();
    assert_share(batch, 0.5);
}

static void an_endless_kernel_on_a_cpu_gets_its_share(void **state)
{
    (void)state;
    device_init(&gpu, true);
    const tenant *endless = add(0, weight(1), 2, steady(1000 * TW_SECOND));
    const tenant *other = add(1, weight(3), 1, steady(MS));
    measure();
    assert_share(endless, 0.25);
    assert_share(other, 0.75);
}

static void an_endless_kernel_on_a_gpu_blocks_nobody_and_is_noticed(void **state)
{
    (void)state;
    const tenant *endless = add(0, weight(1), 1, steady(1000 * TW_SECOND));
    run_afresh(SPAN);
    assert_int_equal(endless->clients[0].seat.stuck_ns, 0);
    const tenant *other = add(1, weight(1), 1, steady(MS));
    measure();
    assert_share(other, 0.5);
    assert_true(endless->clients[0].seat.stuck_ns >= SPAN);
    assert_true(other->clients[0].seat.stuck_ns < 100 * MS);
}

static void work_out_of_turn_is_stopped_until_it_is_paid_for(void **state)
{
    (void)state;
    device_init(&gpu, true);
    tw_seat *stray = &add(0, weight(1), 1, (client){.burst = US, .pause = 1000 * TW_SECOND})->clients[0].seat;
    add(1, weight(1), 1, steady(MS));
    run_afresh(TW_SECOND);
    tw_arbiter_note_stray(&gpu.arbiter, stray, 100 * MS);
    run_afresh(150 * MS);
    tw_arbiter_note_stray(&gpu.arbiter, stray, 0);
    run_afresh(20 * MS);
    assert_true(stray->is_stopped);
    run_afresh(50 * MS);
    assert_false(stray->is_stopped);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_follow_weights_whatever_the_kernels_and_processes),
        cmocka_unit_test_setup(a_tenants_processes_take_turns, on_gpu),
        cmocka_unit_test_setup(a_lone_tenant_is_left_alone, on_gpu),
        cmocka_unit_test_setup(the_past_earns_and_costs_nothing, on_gpu),
        cmocka_unit_test_setup(a_cap_holds_and_others_get_the_rest, on_gpu),
        cmocka_unit_test_setup(priority_goes_first_and_starves_nobody, on_gpu),
        cmocka_unit_test(an_endless_kernel_on_a_cpu_gets_its_share),
        cmocka_unit_test_setup(an_endless_kernel_on_a_gpu_blocks_nobody_and_is_noticed, on_gpu),
        cmocka_unit_test(work_out_of_turn_is_stopped_until_it_is_paid_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// A short, seeded run of the fuzzer of requests, so that it keeps working.
#include "tests/conformance/random.h"
#include "tests/host/fuzz.h"
#include "tests/host/unit.h"

static void random_requests_harm_nothing(void **state)
{
    (void)state;
    uint64_t random = 3;
    for (int run = 0; run < 200; run++) {
        // Mostly what makes a field 0 or 1, so that commands get past their first check.
        uint8_t bytes[400];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)random_below(&random, one_in(&random, 3) ? 256 : 2);
        assert_int_equal(LLVMFuzzerTestOneInput(bytes, sizeof bytes), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_requests_harm_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// One open context for each test, and short ways to use it that fail the test on any error.
#ifndef TW_TESTS_DEVICE_HARNESS_H
#define TW_TESTS_DEVICE_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <limits.h>

#include "server/device/context.h"

#define WINDOW ((uint64_t)3 << 44)
#define PTX ".version 7.0\n.target sm_80\n.address_size 64\n"

extern tw_device_info device;
extern tw_context *context;
extern tw_error error;
// Empty when a test starts, and removed after it.
extern char folder[PATH_MAX];

// Fails with the error's message.
#define assert_ok(call) ((call) ? (void)0 : fail_with_error(#call, __FILE__, __LINE__))
// The call fails with this status, and its message has these words.
#define assert_refused(call, status, words) check_refusal(!(call), status, words, __FILE__, __LINE__)
void fail_with_error(const char *call, const char *file, int line);
void check_refusal(bool refused, tw_status status, const char *words, const char *file, int line);

int set_up(void **state);
int tear_down(void **state);
#define device_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)
// Replaces the context with a fresh one, whose cache is `folder`.
void reopen(const tw_device_info *info, uint64_t cache_limit);

typedef struct host_memory {
    uint8_t *bytes;
    uint64_t pointer;
    size_t size;
    tw_segment *segment;
} host_memory;

// Zeroed, and released with the context.
host_memory import_pages(size_t size);
uint64_t allocate(uint64_t size);
// Marks the work so far.
uint64_t set_mark(void);
// Waits for all work, or for a fault.
tw_progress *wait_for_work(void);
// The same, but a fault fails the test.
tw_progress *synchronize(void);
void copy_bytes(uint32_t stream, uint64_t to, uint64_t from, uint64_t size);
// Waits, and gives a copy that lasts as long as the context.
void *download(uint64_t pointer, size_t size);

tw_program *load(const char *ptx);
// A launch of one thread of the kernel `k`, with no parameters yet.
tw_launch launch_of(tw_program *program);
#define with_parameters(launch, object) \
    ((launch).parameters = &(object), (launch).parameter_bytes = sizeof(object))

// The same numbers in every test.
uint32_t random_below(uint32_t limit);

// Each runs the tests of one file, and gives the number that failed.
int test_memory(void);
int test_transfers(void);
int test_launches(void);
int test_output(void);
int test_pipelines(void);
int test_probing(void);
int test_pacing(void);
int test_overlap(void);
int test_leftovers(void);

#endif

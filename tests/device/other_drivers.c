// What other makers' drivers do. The functions here stand in front of the loaders' own.
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

#include "common/clock.h"
#include "server/catalog.h"
#include "server/device/opencl/opencl.h"
#include "tests/host/unit.h"

#define STATE "device-test-state"
#define WINDOW ((uint64_t)3 << 44)
#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))
#define assert_ok(call) assert_string_equal((call) ? "" : error.message, "")

enum {
    PAGE = 64 << 10,
    CLOCK_BITS = 36,
    MOST_ALLOCATIONS = 1100
};

static struct habits {
    bool imports_only_private_pages, has_short_clock, has_few_allocations, is_lost, faults,
        crashes_on_first_device, caches_host_memory;
    uint64_t ticks;
    atomic_uint *cached_word; // counts the empty submissions, which drop the cache
} driver;

static tw_device_info info;
static tw_context *opened;
static tw_error error;

// Only shared pages have a file to punch a hole in.
static bool is_shared(void *page)
{
    return !madvise(page, (size_t)getpagesize(), MADV_REMOVE);
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *pAllocateInfo,
                          const VkAllocationCallbacks *pAllocator, VkDeviceMemory *pMemory)
{
    for (const VkImportMemoryHostPointerInfoEXT *next = pAllocateInfo->pNext; next; next = next->pNext) {
        if (next->sType == VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT &&
            driver.imports_only_private_pages && is_shared(next->pHostPointer))
            return VK_ERROR_INVALID_EXTERNAL_HANDLE;
    }
    return REAL(vkAllocateMemory)(device, pAllocateInfo, pAllocator, pMemory);
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice physicalDevice, VkPhysicalDeviceProperties2 *pProperties)
{
    REAL(vkGetPhysicalDeviceProperties2)(physicalDevice, pProperties);
    if (driver.has_few_allocations)
        pProperties->properties.limits.maxMemoryAllocationCount = MOST_ALLOCATIONS;
    if (driver.has_short_clock)
        pProperties->properties.limits.timestampPeriod = 50;
}

void vkGetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice physicalDevice,
                                              uint32_t *pQueueFamilyPropertyCount,
                                              VkQueueFamilyProperties *pQueueFamilyProperties)
{
    PFN_vkGetPhysicalDeviceQueueFamilyProperties real = REAL(vkGetPhysicalDeviceQueueFamilyProperties);
    real(physicalDevice, pQueueFamilyPropertyCount, pQueueFamilyProperties);
    for (uint32_t i = 0; driver.has_short_clock && i < *pQueueFamilyPropertyCount; i++)
        pQueueFamilyProperties[i].timestampValidBits = CLOCK_BITS;
}

VkResult vkGetFenceStatus(VkDevice device, VkFence fence)
{
    return driver.caches_host_memory ? VK_SUCCESS : REAL(vkGetFenceStatus)(device, fence);
}

VkResult vkGetQueryPoolResults(VkDevice device, VkQueryPool queryPool, uint32_t firstQuery,
                               uint32_t queryCount, size_t dataSize, void *pData, VkDeviceSize stride,
                               VkQueryResultFlags flags)
{
    VkResult result = REAL(vkGetQueryPoolResults)(device, queryPool, firstQuery, queryCount, dataSize, pData,
                                                  stride, flags);
    if (driver.has_short_clock)
        *(uint64_t *)pData = driver.ticks % ((uint64_t)1 << CLOCK_BITS);
    return result;
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t submitCount, const VkSubmitInfo *pSubmits, VkFence fence)
{
    if (driver.caches_host_memory && !pSubmits->commandBufferCount && fence) {
        ++*driver.cached_word;
        return VK_SUCCESS;
    }
    VkResult result =
        driver.is_lost ? VK_ERROR_DEVICE_LOST : REAL(vkQueueSubmit)(queue, submitCount, pSubmits, fence);
    driver.is_lost |= driver.faults;
    return result;
}

VkResult vkGetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *pValue)
{
    *pValue = 0;
    return driver.is_lost ? VK_SUCCESS : REAL(vkGetSemaphoreCounterValue)(device, semaphore, pValue);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *errcode_ret)
{
    cl_device_id ids[TW_MAX_DEVICES];
    if (driver.crashes_on_first_device && tw_cl_devices(ids) && device == ids[0])
        (void)raise(SIGKILL);
    return REAL(clCreateCommandQueue)(context, device, properties, errcode_ret);
}

static void open_on(struct habits habits, const char *state_dir)
{
    static tw_device_info devices[TW_MAX_DEVICES];
    driver = habits;
    assert_true(tw_devices_list(TW_VULKAN, devices));
    info = devices[0];
    tw_device_test(&info, state_dir);
    info.overlaps_copies |= habits.caches_host_memory;
    assert_ok(opened = tw_context_open(&info, &error));
    assert_ok(tw_context_bind(opened, WINDOW, NULL, 0, &error));
}

static int close_context(void **state)
{
    (void)state;
    tw_context_close(opened);
    opened = NULL;
    return 0;
}

static const tw_error *wait_for_work(void)
{
    tw_progress *progress;
    do
        progress = tw_context_progress(opened, TW_SECOND);
    while (progress->busy);
    return &progress->fault;
}

static void a_driver_that_crashes_costs_only_its_device(void **state)
{
    (void)state;
    static tw_catalog catalog;
    driver = (struct habits){.crashes_on_first_device = true};
    tw_catalog_probe(&catalog, TW__BACKEND__OPENCL, false, NULL);
    assert_int_equal(catalog.count, 2);
    assert_string_equal(catalog.devices[0].refusal, "the self-test failed: Killed");
    assert_string_equal(catalog.devices[1].refusal, "");
    assert_true(tw_has(&catalog.devices[1].caps, TW_HAS_FMA32));
}

static void shared_pages_work_where_the_driver_cannot_import_them(void **state)
{
    (void)state;
    open_on((struct habits){.imports_only_private_pages = true}, NULL);
    assert_false(info.maps_host_memory);
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    tw_segment *host, *own;
    assert_ok(host = tw_context_import(opened, pages, 2 * PAGE, &error));
    assert_ok(own = tw_context_allocate(opened, PAGE, &error));
    memset(pages, 7, PAGE);
    uint64_t here = tw_segment_pointer(opened, host), there = tw_segment_pointer(opened, own);
    assert_ok(tw_context_copy(opened, 0, &(tw_copy){there, 0, here, 0, PAGE, 1}, &error));
    assert_ok(tw_context_copy(opened, 0, &(tw_copy){here + PAGE, 0, there, 0, PAGE, 1}, &error));
    assert_string_equal(wait_for_work()->message, "");
    assert_memory_equal(pages + PAGE, pages, PAGE);
    tw_context_release(opened, host);
    munmap(pages, 2 * PAGE);
}

static uint64_t time_at(uint64_t ticks)
{
    uint64_t nanoseconds = 0;
    driver.ticks = ticks;
    assert_ok(tw_context_timestamp(opened, 0, &nanoseconds, &error));
    assert_string_equal(wait_for_work()->message, "");
    return nanoseconds;
}

static void time_goes_on_when_the_counter_wraps(void **state)
{
    (void)state;
    open_on((struct habits){.has_short_clock = true}, STATE);
    const uint64_t step = (uint64_t)1 << (CLOCK_BITS - 2), start = time_at(0);
    for (uint64_t i = 1; i < 10; i++)
        assert_int_equal(time_at(i * step) - start, i * step * 50);
    // Another lane's timestamp may be older than the last that was read.
    assert_int_equal(time_at(8 * step - 1) - start, (8 * step - 1) * 50);
}

static void the_count_of_allocations_stays_within_the_limit(void **state)
{
    (void)state;
    open_on((struct habits){.has_few_allocations = true}, STATE);
    tw_segment *last = NULL, *next;
    for (int count = 0; (next = tw_context_allocate(opened, PAGE, &error)); last = next)
        assert_true(++count < MOST_ALLOCATIONS);
    assert_int_equal(error.status, TW_OUT_OF_MEMORY);
    assert_string_equal(error.message, "the driver allows only 1100 allocations");
    tw_context_release(opened, last);
    assert_ok(tw_context_allocate(opened, PAGE, &error));
}

// Runs a loop that ends when %r reaches the limit, and gives the count of refreshes meanwhile.
static uint32_t refreshes_during(const char *turn, uint32_t limit, uint64_t word)
{
    char ptx[1024];
    const int size = snprintf(ptx, sizeof ptx,
                              ".version 7.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 p) {"
                              ".reg .b32 %%r, %%t; .reg .b64 %%at; .reg .pred %%p; .shared .u32 s;"
                              "ld.param.u64 %%at, [p]; mov.u32 %%r, 0;"
                              "turn: %s setp.lt.u32 %%p, %%r, %u; @%%p bra turn; }",
                              turn, limit);
    tw_program *program;
    tw_launch launch = {
        .grid = {1, 1, 1}, .block = {1, 1, 1}, .parameters = &word, .parameter_bytes = sizeof word};
    assert_ok(program = tw_context_load(opened, &(tw_source){ptx, (size_t)size}, 1, true, &error));
    assert_ok(launch.kernel = tw_program_kernel(program, "k", &error));
    *driver.cached_word = 0;
    assert_ok(tw_context_launch(opened, 0, &launch, &error));
    assert_string_equal(wait_for_work()->message, "");
    return *driver.cached_word;
}

static void host_memory_is_refreshed_for_a_kernel_that_polls(void **state)
{
    (void)state;
    open_on((struct habits){.caches_host_memory = true}, STATE);
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    tw_segment *host;
    assert_ok(host = tw_context_import(opened, page, PAGE, &error));
    driver.cached_word = page;
    const uint64_t word = tw_segment_pointer(opened, host);
    assert_true(refreshes_during("ld.volatile.global.u32 %r, [%at];", 20, word) >= 20);
    assert_true(refreshes_during("atom.or.b32 %t, [%at], 0; st.shared.u32 [s], %t; bar.sync 0;"
                                 "ld.shared.u32 %r, [s];",
                                 20, word) >= 20);
    assert_int_equal(refreshes_during("atom.global.add.u32 %r, [%at+64], 1;", 1000000, word), 0);
    tw_context_release(opened, host);
    munmap(page, PAGE);
}

static void expect_loss(bool *habit)
{
    open_on((struct habits){0}, STATE);
    tw_segment *segment;
    assert_ok(segment = tw_context_allocate(opened, PAGE, &error));
    const tw_fill fill = {tw_segment_pointer(opened, segment), .width = PAGE, 1, 7, 1};
    assert_false(wait_for_work()->status);
    *habit = true;
    assert_ok(tw_context_fill(opened, 0, &fill, &error));
    assert_int_equal(wait_for_work()->status, TW_ILLEGAL_ADDRESS);
    assert_false(tw_context_fill(opened, 0, &fill, &error));
    assert_non_null(strstr(error.message, "the device was lost"));
}

static void a_lost_device_gives_a_sticky_error(void **state)
{
    (void)state;
    expect_loss(&driver.is_lost);
}

static void so_does_one_whose_waits_never_tell(void **state)
{
    (void)state;
    expect_loss(&driver.faults);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        // It forks, so it comes before any driver is loaded.
        cmocka_unit_test(a_driver_that_crashes_costs_only_its_device),
        cmocka_unit_test_teardown(shared_pages_work_where_the_driver_cannot_import_them, close_context),
        cmocka_unit_test_teardown(time_goes_on_when_the_counter_wraps, close_context),
        cmocka_unit_test_teardown(the_count_of_allocations_stays_within_the_limit, close_context),
        cmocka_unit_test_teardown(host_memory_is_refreshed_for_a_kernel_that_polls, close_context),
        cmocka_unit_test_teardown(a_lost_device_gives_a_sticky_error, close_context),
        cmocka_unit_test_teardown(so_does_one_whose_waits_never_tell, close_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "server/speed.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "server/device/cache.h"

// Nothing dereferences its pointers on the host, so any window will do.
#define WINDOW ((uint64_t)1 << 44)
#define LONG_ENOUGH (20 * TW_MILLISECOND)

enum {
    THREADS = 256,
    ROUNDS = 4096,
    MAX_BLOCKS = 1 << 22,
    PATIENCE_SECONDS = 60,
    CACHE_BYTES = 64 << 10,
};

// It stores only a result that never comes, which the compiler cannot know.
static const char source[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                             ".global .u32 sink;\n"
                             ".entry churn(.param .u32 rounds) {\n"
                             "  .reg .b32 %x, %n; .reg .pred %p;\n"
                             "  ld.param.u32 %n, [rounds]; mov.u32 %x, %tid.x; shl.b32 %x, %x, 1;\n"
                             "again:\n"
                             "  mad.lo.u32 %x, %x, %x, %x; sub.u32 %n, %n, 1;\n"
                             "  setp.ne.u32 %p, %n, 0; @%p bra again;\n"
                             "  setp.eq.u32 %p, %x, 1; @%p st.global.u32 [sink], %x;\n"
                             "}\n";

// 0 after a failure.
static uint64_t time_launch(tw_context *context, tw_kernel *kernel, uint32_t blocks)
{
    uint32_t rounds = ROUNDS;
    tw_launch launch = {
        kernel, {blocks, 1, 1}, {THREADS, 1, 1}, .parameters = &rounds, .parameter_bytes = sizeof rounds};
    tw_error error;
    uint64_t start = tw_now();
    if (!tw_context_launch(context, 0, &launch, &error))
        return 0;
    const tw_progress *progress;
    do
        progress = tw_context_progress(context, TW_SECOND);
    while (progress->busy && !progress->fault.status);
    return progress->fault.status ? 0 : tw_now() - start;
}

static double measure(const tw_device_info *device)
{
    tw_error error;
    tw_context *context = tw_context_open(device, &error);
    tw_program *program =
        context && tw_context_bind(context, WINDOW, NULL, 0, &error)
            ? tw_context_load(context, &(tw_source){source, strlen(source)}, 1, false, &error)
            : NULL;
    tw_kernel *kernel = program ? tw_program_kernel(program, "churn", &error) : NULL;
    // The first launch compiles.
    if (!kernel || !time_launch(context, kernel, 1))
        return 0;
    for (uint32_t blocks = 4;; blocks *= 2) {
        uint64_t time = time_launch(context, kernel, blocks);
        if (!time || time >= LONG_ENOUGH || blocks == MAX_BLOCKS)
            return time ? (double)blocks * THREADS * ROUNDS / (double)time : 0;
    }
}

static bool recall(const tw_cache *cache, tw_key key, double *speed)
{
    tw_text stored = {0};
    bool is_known = tw_cache_get(cache, key, &stored, 1) && stored.size == sizeof *speed;
    if (is_known)
        memcpy(speed, stored.bytes, sizeof *speed);
    free(stored.bytes);
    return is_known;
}

static void measure_in_child(const tw_device_info *device, tw_cache *cache, tw_key key)
{
    pid_t child = fork();
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (child)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(PATIENCE_SECONDS);
    double speed = measure(device);
    if (speed > 0)
        tw_cache_put(cache, key, &(tw_text){.bytes = (char *)&speed, .size = sizeof speed}, 1);
    _exit(0);
}

double tw_speed_of(const tw_device_info *device, const char *state_dir)
{
    tw_text folder = {0};
    tw_text_printf(&folder, "%s/speed", state_dir);
    tw_cache cache;
    tw_cache_open(&cache, folder.bytes, CACHE_BYTES);
    free(folder.bytes);
    tw_key key = tw_device_key(device);
    double speed = 0;
    if (cache.limit && !recall(&cache, key, &speed)) {
        measure_in_child(device, &cache, key);
        (void)recall(&cache, key, &speed);
    }
    tw_cache_close(&cache);
    return speed;
}

// Turns a kernel and a block shape into something that the device can run, through the cache on disk.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/setting.h"
#include "server/device/internal.h"

enum {
    // What one compute unit holds at once, by CUDA's occupancy.
    MAX_UNIT_BLOCKS = 32,
    MAX_UNIT_THREADS = 2048,
    // A long guess, so that an unknown kernel starts with a short slice.
    FIRST_WAVE_NS = 5 * 1000 * 1000,
};

// The parts of a cache entry.
enum {
    NEEDS,
    CODE,
    BINARY,
    PART_COUNT
};

// Eight sizes for each doubling: few variants for a program that tries many, and little occupancy lost.
static uint32_t round_dynamic_shared(const tw_context *context, const tw_launch *launch)
{
    uint32_t wanted = launch->dynamic_shared;
    uint32_t step = 1024;
    while (step * 16 <= wanted)
        step *= 2;
    uint32_t fixed = launch->kernel->info.shared_bytes;
    uint32_t rounded = TW_MIN((uint32_t)tw_align_up(wanted, step), TW_MAX_SHARED - fixed);
    // Rounding must not push a kernel out of the device's shared memory.
    int64_t room = (int64_t)context->info.caps.shared_bytes - (int64_t)tw_align_up(fixed, 16);
    return wanted <= room && rounded > room ? (uint32_t)room : rounded;
}

static tw_key variant_key(const tw_context *context, const tw_kernel *kernel, const tw_shape *shape)
{
    tw_program *program = kernel->program;
    if (!program->key.low && !program->key.high)
        for (size_t i = 0; i < program->source_count; i++)
            tw_key_add(&program->key, program->sources[i].text, program->sources[i].size);
    tw_key key = tw_device_key(&context->info);
    tw_key_add(&key, &program->key, sizeof program->key);
    tw_key_add(&key, kernel->name, strlen(kernel->name));
    tw_key_add(&key, shape, sizeof *shape);
    return key;
}

static void dump(const tw_context *context, const tw_kernel *kernel, const tw_shape *shape, tw_key key,
                 const tw_text *code)
{
    const char *folder = tw_environment("TELEWARP_DUMP");
    if (!folder)
        return;
    char name[160] = {0};
    for (size_t i = 0; i + 1 < sizeof name && kernel->name[i]; i++)
        name[i] = isalnum((unsigned char)kernel->name[i]) ? kernel->name[i] : '_';
    tw_text path = {0};
    tw_text_printf(&path, "%s/%s-%ux%ux%u-%08" PRIx32 ".%s", folder, name, shape->block[0], shape->block[1],
                   shape->block[2], (uint32_t)key.low,
                   context->info.caps.language == TW_SPIRV ? "spv" : "cl");
    FILE *file = fopen(path.bytes, "we");
    bool written = file && fwrite(code->bytes, code->size, 1, file) == 1;
    if ((file && fclose(file)) || !written)
        tw_log("TELEWARP_DUMP: cannot write %s: %s", path.bytes, strerror(errno));
    free(path.bytes);
}

static bool load(tw_context *context, const tw_kernel *kernel, tw_key key, tw_variant *variant)
{
    tw_text parts[PART_COUNT] = {0};
    if (tw_cache_get(&context->cache, key, parts, PART_COUNT) && parts[NEEDS].size == sizeof variant->needs) {
        memcpy(&variant->needs, parts[NEEDS].bytes, sizeof variant->needs);
        dump(context, kernel, &variant->shape, key, &parts[CODE]);
        tw_translation translation = {parts[CODE], variant->needs};
        tw_error ignored; // the entry is built again
        if (variant->needs.argument_bytes <= context->info.caps.argument_bytes)
            variant->pipeline =
                context->backend->build(context->device, &translation, &parts[BINARY], NULL, &ignored);
    }
    for (size_t i = 0; i < PART_COUNT; i++)
        free(parts[i].bytes);
    return variant->pipeline;
}

static bool compile(tw_context *context, const tw_kernel *kernel, tw_key key, tw_variant *variant,
                    tw_error *error)
{
    tw_translation translation = {0};
    uint64_t start = tw_now();
    if (!tw_translate(kernel->program->module, kernel->name, &variant->shape, &context->info.caps,
                      tw_validating() ? TW_VALIDATE : 0, &translation, error))
        return false;
    uint64_t translated = tw_now();
    dump(context, kernel, &variant->shape, key, &translation.code);
    variant->needs = translation.needs;
    tw_text parts[PART_COUNT] = {
        [NEEDS] = {.bytes = (char *)&variant->needs, .size = sizeof variant->needs},
        [CODE] = translation.code,
    };
    variant->pipeline = context->backend->build(context->device, &translation, &(tw_text){0},
                                                context->cache.limit ? &parts[BINARY] : NULL, error);
    if (tw_environment("TELEWARP_LOG"))
        tw_log("translated in %.1f ms and compiled in %.1f ms: %.100s", (double)(translated - start) / 1e6,
               (double)(tw_now() - translated) / 1e6, kernel->name);
    if (variant->pipeline)
        tw_cache_put(&context->cache, key, parts, PART_COUNT);
    else
        tw_error_set(error, error->status, "kernel %.200s: %s", kernel->name, error->message);
    free(parts[BINARY].bytes);
    free(translation.code.bytes);
    return variant->pipeline;
}

static tw_variant *add_variant(tw_context *context, tw_kernel *kernel, const tw_shape *shape, tw_error *error)
{
    tw_program *program = kernel->program;
    uint32_t threads = shape->block[0] * shape->block[1] * shape->block[2];
    uint32_t resident = TW_MIN(MAX_UNIT_BLOCKS, MAX_UNIT_THREADS / threads);
    tw_variant built = {.shape = *shape,
                        .older = kernel->newest,
                        .wave = TW_MAX(context->info.compute_units, 1) * resident,
                        .cost = {FIRST_WAVE_NS},
                        .next = program->variants};
    tw_pace_yield(context);
    tw_key key = variant_key(context, kernel, shape);
    if (!load(context, kernel, key, &built) && !compile(context, kernel, key, &built, error))
        return NULL;
    kernel->newest = program->variants = tw_new(&program->arena, tw_variant, 1);
    *program->variants = built;
    *tw_map_slot(&kernel->variants, &program->arena, shape, sizeof *shape) = program->variants;
    return program->variants;
}

tw_variant *tw_variant_get(tw_context *context, const tw_launch *launch, tw_error *error)
{
    tw_shape shape = {{launch->block[0], launch->block[1], launch->block[2]},
                      round_dynamic_shared(context, launch),
                      launch->stack_limit,
                      context->is_relocated && !launch->kernel->program->takes_addresses,
                      tw_relaying_of(context, launch)};
    tw_variant *variant = tw_map_get(&launch->kernel->variants, &shape, sizeof shape);
    return variant ? variant : add_variant(context, launch->kernel, &shape, error);
}

// The linker calls. Workers link PTX when they load it, so linking here gathers the units into one image and
// tries a load, to report what is wrong with them.
#include <ar.h>
#include <stdlib.h>
#include <string.h>

#include "client_libcuda/context.h"
#include "client_libcuda/jit.h"
#include "client_libcuda/module.h"
#include "common/clock.h"
#include "common/file.h"
#include "proto/socket.h"

struct CUlinkState_st {
    tw_handle handle;
    tw_jit_options jit;
    tw_bundle bundle;
    bool is_complete;
    uint64_t nanoseconds;
};

TW_CALL(cuLinkCreate_v2, unsigned count, CUjit_option *names, void **values, CUlinkState *result)
{
    TW_ENTER(context, NULL);
    TW_REQUIRE(result);
    tw_jit_options jit = {count, names, values};
    TW_TRY(tw_jit_check(&jit));
    CUlinkState state = tw_handle_new(TW_LINKER, sizeof *state, NULL);
    if (!state)
        return CUDA_ERROR_OUT_OF_MEMORY;
    state->jit = jit;
    *result = state;
    return CUDA_SUCCESS;
}
TW_ALIAS(cuLinkCreate, cuLinkCreate_v2);

TW_CALL(cuLinkDestroy, CUlinkState state)
{
    TW_TRY(tw_handle_check(state, TW_LINKER));
    free(state->bundle.bytes);
    tw_handle_free(state);
    return CUDA_SUCCESS;
}

static bool add_image(tw_bundle *bundle, tw_span data, tw_error *error)
{
    tw_image image = {0};
    bool added = tw_image_read(&image, data, error);
    for (size_t i = 0; added && i < image.count; i++)
        added = tw_bundle_add(bundle, &image.units[i], error);
    tw_image_free(&image);
    return added;
}

// Code without PTX is passed over, as in a program. If a kernel needs it, completing names what is missing.
static bool add_object(tw_bundle *bundle, tw_span data, tw_error *error)
{
    tw_elf elf;
    if (!tw_elf_open(&elf, data, error))
        return false;
    tw_span section, fatbin;
    for (size_t cursor = 0; tw_elf_next(&elf, TW_RELOCATABLE_SECTION, &cursor, &section);) {
        while (tw_fatbins_remain(&section)) {
            if (!tw_fatbin_take(&section, &fatbin, error) ||
                (!add_image(bundle, fatbin, error) && error->status != TW_NO_BINARY))
                return false;
        }
    }
    return true;
}

static bool add_archive(tw_bundle *bundle, tw_span data, tw_error *error)
{
    if (data.size < SARMAG || memcmp(data.bytes, ARMAG, SARMAG) != 0)
        return tw_fail(error, TW_INVALID_IMAGE, "the library is not an archive");
    struct ar_hdr header;
    for (size_t at = SARMAG; at < data.size;) {
        if (sizeof header > data.size - at)
            return tw_fail(error, TW_INVALID_IMAGE, "the library ends within a member's header");
        memcpy(&header, data.bytes + at, sizeof header);
        char digits[sizeof header.ar_size + 1] = {0};
        memcpy(digits, header.ar_size, sizeof header.ar_size);
        at += sizeof header;
        tw_span member = {data.bytes + at, strtoull(digits, NULL, 10)};
        if (member.size > data.size - at)
            return tw_fail(error, TW_INVALID_IMAGE, "a member runs past the end of the library");
        if (tw_is_elf(member) && !add_object(bundle, member, error))
            return false;
        at += tw_align_up(member.size, 2);
    }
    return true;
}

static bool add_input(tw_bundle *bundle, CUjitInputType type, tw_span data, tw_error *error)
{
    if (type == CU_JIT_INPUT_NVVM)
        return tw_fail(error, TW_NOT_SUPPORTED, "LTO IR cannot be linked: Telewarp needs PTX");
    return type == CU_JIT_INPUT_LIBRARY  ? add_archive(bundle, data, error)
           : type == CU_JIT_INPUT_OBJECT ? add_object(bundle, data, error)
                                         : add_image(bundle, data, error);
}

// Describing a kernel finds the functions that no unit defines. One that we cannot run fails at its use.
static bool check_kernels(CUmodule module, tw_error *error)
{
    Tw__Reply *list = tw_module_kernel_names(module, error);
    bool sound = list;
    for (size_t i = 0; sound && i < list->n_names; i++)
        sound = tw_module_function(module, list->names[i], error) ||
                (error->status == TW_NOT_SUPPORTED && !strstr(error->message, "no linked module defines"));
    tw_reply_free(list);
    return sound;
}

static bool try_load(CUcontext context, const tw_bundle *bundle, tw_error *error)
{
    tw_image image = {0};
    if (!bundle->size)
        return tw_fail_without_ptx(error);
    if (!tw_image_read(&image, (tw_span){bundle->bytes, bundle->size}, error)) {
        tw_image_free(&image);
        return false;
    }
    pthread_mutex_lock(&tw_code_lock);
    CUlibrary library = tw_library_new(&image, error);
    CUmodule module = library ? tw_library_module(library, context, error) : NULL;
    bool loaded = module && check_kernels(module, error);
    if (library)
        tw_library_free(library);
    pthread_mutex_unlock(&tw_code_lock);
    return loaded;
}

// The logs' sizes are replaced by what was written, so they are answered once: at a failure or at the end.
static CUresult answer(CUlinkState state, const tw_error *failure)
{
    tw_jit_answer(&state->jit, failure ? failure->message : "", state->nanoseconds);
    state->jit.count = 0;
    return failure ? tw_code_failure(failure) : CUDA_SUCCESS;
}

static CUresult add(CUlinkState state, CUjitInputType type, tw_span data, tw_jit_options jit)
{
    TW_TRY(tw_handle_check(state, TW_LINKER));
    TW_TRY(tw_jit_check(&jit));
    TW_REQUIRE(type <= CU_JIT_INPUT_NVVM && data.bytes && !state->is_complete);
    uint64_t start = tw_now();
    tw_error error;
    bool added = add_input(&state->bundle, type, data, &error);
    state->nanoseconds += tw_now() - start;
    tw_jit_answer(&jit, added ? "" : error.message, tw_now() - start);
    return added ? CUDA_SUCCESS : answer(state, &error);
}

TW_CALL(cuLinkAddData_v2, CUlinkState state, CUjitInputType type, void *data, size_t size, const char *name,
        unsigned count, CUjit_option *names, void **values)
{
    (void)name;
    // Programs pass a fatbin's wrapper too, and no true size with it.
    bool is_sized = size && type != CU_JIT_INPUT_FATBINARY;
    return add(state, type, (tw_span){data, is_sized ? size : TW_UNKNOWN_SIZE},
               (tw_jit_options){count, names, values});
}
TW_ALIAS(cuLinkAddData, cuLinkAddData_v2);

TW_CALL(cuLinkAddFile_v2, CUlinkState state, CUjitInputType type, const char *path, unsigned count,
        CUjit_option *names, void **values)
{
    TW_TRY(tw_handle_check(state, TW_LINKER));
    TW_REQUIRE(path);
    tw_span data;
    TW_TRY(tw_image_map(path, &data));
    CUresult result = add(state, type, data, (tw_jit_options){count, names, values});
    tw_file_unmap(data);
    return result;
}
TW_ALIAS(cuLinkAddFile, cuLinkAddFile_v2);

TW_CALL(cuLinkComplete, CUlinkState state, void **image, size_t *size)
{
    TW_TRY(tw_handle_check(state, TW_LINKER));
    TW_ENTER(context, NULL);
    TW_REQUIRE(image);
    uint64_t start = tw_now();
    tw_error error;
    state->is_complete = state->is_complete || try_load(context, &state->bundle, &error);
    state->nanoseconds += tw_now() - start;
    TW_TRY(answer(state, state->is_complete ? NULL : &error));
    *image = state->bundle.bytes;
    if (size)
        *size = state->bundle.size;
    return CUDA_SUCCESS;
}

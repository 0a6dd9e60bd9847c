// The entry points that load modules and libraries, and find what is in them.
#include "client_libcuda/context.h"
#include "client_libcuda/jit.h"
#include "client_libcuda/module.h"
#include "common/clock.h"
#include "common/file.h"
#include "proto/socket.h"

// How code is to be loaded.
typedef struct load {
    const void *data;
    const char *path; // in place of the data
    tw_jit_options jit;
    bool preserved;   // the data outlives the library
    CUmodule *module; // one of these two receives the result
    CUlibrary *library;
} load;

// With a context, code that does not come from a program's own fatbin is loaded now, so that errors in it
// are reported here.
static bool make_library(const load *job, tw_span data, CUcontext context, tw_error *error)
{
    tw_image image = {0};
    if (!tw_image_read(&image, data, error) ||
        (job->library && !job->preserved && !tw_image_keep(&image, error))) {
        tw_image_free(&image);
        return false;
    }
    pthread_mutex_lock(&tw_code_lock);
    CUlibrary library = tw_library_new(&image, error);
    CUmodule module = NULL;
    if (library && (job->module || (context && !library->image.from_nvcc)) &&
        !(module = tw_library_module(library, context, error))) {
        tw_library_free(library);
        library = NULL;
    }
    if (library && job->module) {
        library->is_hidden = true;
        *job->module = module;
    } else if (library) {
        *job->library = library;
    }
    pthread_mutex_unlock(&tw_code_lock);
    return library;
}

static CUresult run_load(load job)
{
    CUcontext context TW_ENTERED = NULL;
    CUresult no_context = tw_enter(NULL, &context);
    TW_TRY(job.module ? no_context : tw_ready());
    TW_REQUIRE((job.module || job.library) && (job.data || job.path));
    TW_TRY(tw_jit_check(&job.jit));

    uint64_t start = tw_now();
    tw_error error;
    tw_span data = {job.data, TW_UNKNOWN_SIZE};
    TW_TRY(job.path ? tw_image_map(job.path, &data) : CUDA_SUCCESS);
    bool loaded = make_library(&job, data, no_context ? NULL : context, &error);
    if (job.path)
        tw_file_unmap(data);
    tw_jit_answer(&job.jit, loaded ? "" : error.message, tw_now() - start);
    return loaded ? CUDA_SUCCESS : tw_code_failure(&error);
}

CUresult tw_module_load(CUmodule *module, const void *data)
{
    return run_load((load){.data = data, .module = module});
}

TW_CALL(cuModuleLoadData, CUmodule *module, const void *data)
{
    return tw_module_load(module, data);
}
TW_ALIAS(cuModuleLoadFatBinary, cuModuleLoadData);

TW_CALL(cuModuleLoadDataEx, CUmodule *module, const void *data, unsigned count, CUjit_option *names,
        void **values)
{
    return run_load((load){.data = data, .jit = {count, names, values}, .module = module});
}

TW_CALL(cuModuleLoad, CUmodule *module, const char *path)
{
    return run_load((load){.path = path, .module = module});
}

TW_CALL(cuLibraryLoadData, CUlibrary *library, const void *data, CUjit_option *jit_names, void **jit_values,
        unsigned jit_count, CUlibraryOption *names, void **values, unsigned count)
{
    TW_REQUIRE(!count || (names && values));
    load job = {.data = data, .jit = {jit_count, jit_names, jit_values}, .library = library};
    for (unsigned i = 0; i < count; i++)
        job.preserved |= names[i] == CU_LIBRARY_BINARY_IS_PRESERVED && values[i];
    return run_load(job);
}

TW_CALL(cuLibraryLoadFromFile, CUlibrary *library, const char *path, CUjit_option *jit_names,
        void **jit_values, unsigned jit_count, CUlibraryOption *names, void **values, unsigned count)
{
    TW_REQUIRE(!count || (names && values));
    return run_load((load){.path = path, .jit = {jit_count, jit_names, jit_values}, .library = library});
}

TW_CALL(cuModuleGetLoadingMode, CUmoduleLoadingMode *mode)
{
    TW_REQUIRE(mode);
    *mode = CU_MODULE_LAZY_LOADING;
    return CUDA_SUCCESS;
}

static CUresult unload(CUlibrary library)
{
    if (tw_in_callback())
        return CUDA_ERROR_NOT_PERMITTED;
    pthread_mutex_lock(&tw_code_lock);
    tw_library_free(library);
    pthread_mutex_unlock(&tw_code_lock);
    return CUDA_SUCCESS;
}

TW_CALL(cuModuleUnload, CUmodule module)
{
    TW_TRY(tw_handle_check(module, TW_MODULE));
    return module->library->is_hidden ? unload(module->library) : CUDA_ERROR_NOT_PERMITTED;
}

TW_CALL(cuLibraryUnload, CUlibrary library)
{
    TW_TRY(tw_handle_check(library, TW_LIBRARY));
    return unload(library);
}

TW_CALL(cuLibraryGetModule, CUmodule *module, CUlibrary library)
{
    TW_TRY(tw_handle_check(library, TW_LIBRARY));
    TW_ENTER(context, NULL);
    TW_REQUIRE(module);
    tw_error error;
    pthread_mutex_lock(&tw_code_lock);
    *module = tw_library_module(library, context, &error);
    pthread_mutex_unlock(&tw_code_lock);
    return *module ? CUDA_SUCCESS : tw_code_failure(&error);
}

TW_CALL(cuModuleGetFunction, CUfunction *function, CUmodule module, const char *name)
{
    TW_TRY(tw_handle_check(module, TW_MODULE));
    TW_ENTER(context, module->handle.context);
    TW_REQUIRE(function && name);
    tw_error error;
    pthread_mutex_lock(&tw_code_lock);
    *function = tw_module_function(module, name, &error);
    pthread_mutex_unlock(&tw_code_lock);
    return *function ? CUDA_SUCCESS : tw_code_failure(&error);
}

TW_CALL(cuModuleGetGlobal_v2, CUdeviceptr *pointer, size_t *size, CUmodule module, const char *name)
{
    TW_TRY(tw_handle_check(module, TW_MODULE));
    TW_ENTER(context, module->handle.context);
    TW_REQUIRE(name);
    tw_error error;
    pthread_mutex_lock(&tw_code_lock);
    bool found = tw_module_variable(module, name, pointer, size, &error);
    pthread_mutex_unlock(&tw_code_lock);
    return found ? CUDA_SUCCESS : tw_code_failure(&error);
}

TW_CALL(cuLibraryGetGlobal, CUdeviceptr *pointer, size_t *size, CUlibrary library, const char *name)
{
    CUmodule module;
    TW_TRY(cuLibraryGetModule(&module, library));
    return cuModuleGetGlobal_v2(pointer, size, module, name);
}

// A runtime asks before it has a context, and keeps the answer for good.
TW_CALL(cuLibraryGetManaged, CUdeviceptr *pointer, size_t *size, CUlibrary library, const char *name)
{
    TW_TRY(tw_handle_check(library, TW_LIBRARY));
    TW_REQUIRE(name && (pointer || size));
    CUcontext home = tw_context_around(library->managed);
    if (!home && (tw_context_resolve(&home) || !home->active))
        TW_TRY(tw_context_on(home ? home->device : 0, &home));
    TW_ENTER(context, home);
    tw_error error;
    CUdeviceptr found;
    TW_LOCK(&tw_code_lock);
    CUmodule module = tw_library_module(library, context, &error);
    if (!module || !tw_module_variable(module, name, &found, size, &error))
        return tw_code_failure(&error);
    if (tw_locate(found).place != TW_MANAGED)
        return CUDA_ERROR_NOT_FOUND;
    if (pointer)
        *pointer = found;
    return CUDA_SUCCESS;
}

TW_CALL(cuLibraryGetKernel, CUkernel *kernel, CUlibrary library, const char *name)
{
    TW_TRY(tw_handle_check(library, TW_LIBRARY));
    TW_REQUIRE(kernel && name);
    // Only a worker can tell whether the kernel exists. Without one, its first use does; and so it does for a
    // runtime, which knows its kernels and may ask for many that it never launches.
    CUcontext context TW_ENTERED = NULL;
    if (!library->image.from_nvcc && !tw_enter(NULL, &context)) {
        CUmodule module;
        CUfunction function;
        TW_TRY(cuLibraryGetModule(&module, library));
        TW_TRY(cuModuleGetFunction(&function, module, name));
    }
    tw_error error;
    pthread_mutex_lock(&tw_code_lock);
    *kernel = tw_library_kernel(library, name, &error);
    pthread_mutex_unlock(&tw_code_lock);
    return *kernel ? CUDA_SUCCESS : tw_code_failure(&error);
}

// Counts the kernels, and gets the first `room` of them as functions or as kernels.
static CUresult enumerate(CUmodule module, unsigned *count, unsigned room, CUfunction *functions,
                          CUkernel *kernels)
{
    TW_TRY(tw_handle_check(module, TW_MODULE));
    TW_ENTER(context, module->handle.context);
    TW_REQUIRE(count || functions || kernels);
    tw_error error;
    Tw__Reply *reply = tw_module_kernel_names(module, &error);
    if (!reply)
        return tw_code_failure(&error);
    if (count)
        *count = (unsigned)reply->n_names;
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; !result && i < TW_MIN(room, reply->n_names); i++)
        result = functions ? cuModuleGetFunction(&functions[i], module, reply->names[i])
                           : cuLibraryGetKernel(&kernels[i], module->library, reply->names[i]);
    tw_reply_free(reply);
    return result;
}

TW_CALL(cuModuleGetFunctionCount, unsigned *count, CUmodule module)
{
    return enumerate(module, count, 0, NULL, NULL);
}

TW_CALL(cuModuleEnumerateFunctions, CUfunction *functions, unsigned room, CUmodule module)
{
    return enumerate(module, NULL, room, functions, NULL);
}

TW_CALL(cuLibraryGetKernelCount, unsigned *count, CUlibrary library)
{
    CUmodule module;
    TW_TRY(cuLibraryGetModule(&module, library));
    return enumerate(module, count, 0, NULL, NULL);
}

TW_CALL(cuLibraryEnumerateKernels, CUkernel *kernels, unsigned room, CUlibrary library)
{
    CUmodule module;
    TW_TRY(cuLibraryGetModule(&module, library));
    return enumerate(module, NULL, room, NULL, kernels);
}

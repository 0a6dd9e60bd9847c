#include "client_libcuda/module.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client_libcuda/context.h"
#include "client_libcuda/transfer.h"
#include "common/cuda_limits.h"
#include "proto/socket.h"

enum {
    VARIABLES_ALIGNMENT = 4096
};

// Like a kernel's tree, a module's tree of variables holds pointers to the `name` members.
typedef struct variable {
    char *name;
    uint64_t pointer, size;
} variable;

pthread_mutex_t tw_code_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static char **find_name(void *const *tree, const char *name)
{
    char ***node = tfind(&name, tree, compare_names);
    return node ? *node : NULL;
}

static bool add_name(void **tree, char **member, const char *name)
{
    *member = strdup(name);
    return *member && tsearch(member, tree, compare_names);
}

static void *out_of_memory(tw_error *error)
{
    tw_error_set(error, TW_OUT_OF_MEMORY, "out of memory");
    return NULL;
}

CUresult tw_code_failure(const tw_error *error)
{
    // A runtime tries again at each launch, and the advice is always the same.
    static atomic_flag advised = ATOMIC_FLAG_INIT;
    if (error->status == TW_NOT_FOUND ||
        (error->status == TW_NO_BINARY && atomic_flag_test_and_set(&advised)))
        return (CUresult)error->status;
    return tw_report(error);
}

CUlibrary tw_library_new(tw_image *image, tw_error *error)
{
    CUlibrary library = tw_handle_new(TW_LIBRARY, sizeof *library, NULL);
    if (!library) {
        tw_image_free(image);
        return out_of_memory(error);
    }
    library->image = *image;
    return library;
}

static CUkernel kernel_of(void *name_member)
{
    return (CUkernel)((char *)name_member - offsetof(struct CUkern_st, name));
}

static void free_kernel(void *name_member)
{
    CUkernel kernel = kernel_of(name_member);
    for (int i = 0; i < tw_driver.device_count; i++)
        free(kernel->tunings[i]);
    free(kernel->name);
    tw_handle_free(kernel);
}

CUkernel tw_library_kernel(CUlibrary library, const char *name, tw_error *error)
{
    char **known = find_name(&library->kernels, name);
    if (known)
        return kernel_of(known);
    CUkernel kernel = tw_handle_new(TW_KERNEL, sizeof *kernel, NULL);
    if (!kernel)
        return out_of_memory(error);
    kernel->library = library;
    if (add_name(&library->kernels, &kernel->name, name))
        return kernel;
    free_kernel(&kernel->name);
    return out_of_memory(error);
}

static void free_variable(void *item)
{
    free(((variable *)item)->name);
    free(item);
}

// Frees the ids, which the worker now forgets. It waits for the kernels itself.
static CUresult unload(CUcontext context, void *data, CUresult status)
{
    CUmodule module = *(CUmodule *)data;
    if (!status)
        (void)tw_link_send(&context->link, &(Tw__Command)TW_COMMAND(UNLOAD, .unload = module->handle.id),
                           NULL, 0, NULL);
    if (module->managed)
        tw_give(context, TW_MANAGED, module->managed);
    for (CUfunction function; (function = LIST_FIRST(&module->functions)); tw_handle_free(function))
        LIST_REMOVE(function, in_module);
    tw_handle_free(module);
    return CUDA_SUCCESS;
}

// It never waits, since a program that is exiting need not. But held launches still need the code, and
// running ones the managed variables. If the task cannot be queued, they stay until the context ends.
static void unload_in_turn(CUmodule module)
{
    CUcontext owner = module->handle.context, context TW_ENTERED = NULL;
    CUresult status = tw_enter(owner, &context);
    if (!status && (module->managed || tw_backlog_holds(owner, NULL)))
        (void)tw_backlog_defer(owner, unload, &module, sizeof(CUmodule));
    else
        (void)unload(owner, &module, status);
}

static void free_module(CUmodule module)
{
    for (CUfunction function = LIST_FIRST(&module->functions); function;
         function = LIST_NEXT(function, in_module)) {
        LIST_REMOVE(function, in_kernel);
        function->kernel = NULL;
        tw_reply_free(function->reply);
        tw_handle_hide(function);
    }
    tdestroy(module->known_variables, free_variable);
    tw_variables_remove(module->handle.context, module->variables);
    LIST_REMOVE(module, in_library);
    LIST_REMOVE(module, in_context);
    tw_handle_hide(module);
    module->handle.context->unloads++;
    unload_in_turn(module);
}

void tw_library_free(CUlibrary library)
{
    CUcontext home = tw_context_around(library->managed);
    for (CUmodule module; (module = LIST_FIRST(&library->modules)); free_module(module))
        module->managed = module->handle.context == home ? library->managed : 0;
    if (tw_locate_kept(library->managed).place == TW_MANAGED)
        tw_backing_remove(library->managed);
    tdestroy(library->kernels, free_kernel);
    tw_image_free(&library->image);
    tw_handle_free(library);
}

void tw_modules_drop(CUcontext context)
{
    pthread_mutex_lock(&tw_code_lock);
    for (CUmodule module; (module = LIST_FIRST(&context->modules));) {
        CUlibrary library = module->library;
        if (library->is_hidden) {
            tw_library_free(library);
            continue;
        }
        // The program has their addresses for good.
        if (tw_context_around(library->managed) == context)
            tw_backing_keep(library->managed);
        free_module(module);
    }
    pthread_mutex_unlock(&tw_code_lock);
}

static bool ask_for_variable(CUmodule module, const char *name, variable *found, tw_error *error)
{
    Tw__Find find = TW_MESSAGE(find, .program = module->handle.id);
    Tw__Reply *reply =
        tw_link_call(&module->handle.context->link,
                     (tw_request){TW_COMMAND(FIND_VARIABLE, .find_variable = &find), .name = name}, error);
    if (reply)
        *found = (variable){.pointer = reply->pointer, .size = reply->size};
    tw_reply_free(reply);
    return reply;
}

// The address among a module's variables that the start of the library's pages stands for.
static uint64_t replaced_by_pages(CUmodule module)
{
    return module->section - module->section % VARIABLES_ALIGNMENT;
}

// The library's first module gives the managed variables their pages and their initial values.
static CUresult make_managed_pages(CUmodule module, const variable *section)
{
    uint64_t skipped = section->pointer - replaced_by_pages(module);
    uint64_t size = tw_align_up(skipped + section->size, (uint64_t)getpagesize());
    int pages = tw_memory_create("telewarp-managed", size);
    module->managed = pages >= 0 ? tw_share_pages(module->handle.context, TW_MANAGED, pages, size, 0) : 0;
    tw_close_all(&pages, 1);
    if (!module->managed)
        return CUDA_ERROR_OUT_OF_MEMORY;
    return tw_read_now((void *)(module->managed + skipped), section->pointer, section->size);
}

static CUresult displace(CUmodule module, const variable *section)
{
    CUlibrary library = module->library;
    module->section = section->pointer;
    if (!library->managed)
        TW_TRY(make_managed_pages(module, section));
    uint64_t host = library->managed ? library->managed : module->managed, displacement = host;
    TW_TRY(tw_reach(module->handle.context, &displacement));
    displacement -= replaced_by_pages(module);
    TW_TRY(tw_write_now(section->pointer, &displacement, sizeof displacement));
    library->managed = host;
    module->managed = 0;
    return CUDA_SUCCESS;
}

static bool place_variables(CUmodule module, const Tw__Reply *loaded, tw_error *error)
{
    module->variables = loaded->pointer;
    if (!tw_variables_add(module->handle.context, loaded->pointer, loaded->size))
        return out_of_memory(error);
    if (!loaded->has_managed)
        return true;
    variable section;
    if (!ask_for_variable(module, TW_MANAGED_SECTION, &section, error))
        return false;
    CUresult result = displace(module, &section);
    return !result || tw_fail(error, (tw_status)result, "cannot give the managed variables their memory");
}

CUmodule tw_library_module(CUlibrary library, CUcontext context, tw_error *error)
{
    CUmodule module;
    for (module = LIST_FIRST(&library->modules); module; module = LIST_NEXT(module, in_library)) {
        if (module->handle.context == context)
            return module;
    }
    module = tw_handle_new(TW_MODULE, sizeof *module, context);
    if (!module)
        return out_of_memory(error);
    Tw__Reply *reply = tw_image_load(&library->image, &context->link, module->handle.id, error);
    if (!reply) {
        tw_handle_free(module);
        return NULL;
    }
    module->library = library;
    module->target = reply->target;
    LIST_INSERT_HEAD(&library->modules, module, in_library);
    LIST_INSERT_HEAD(&context->modules, module, in_context);
    bool complete = !reply->size || place_variables(module, reply, error);
    tw_reply_free(reply);
    if (complete)
        return module;
    free_module(module);
    return NULL;
}

// A launch copies the parameters by this layout, so it must hold whatever the daemon says.
static bool is_sound(const Tw__Kernel *info)
{
    if (!info || info->n_offsets != info->n_sizes || info->parameter_bytes > TW_MAX_PARAMETER_BYTES)
        return false;
    for (size_t i = 0; i < info->n_offsets; i++) {
        if ((uint64_t)info->offsets[i] + info->sizes[i] > info->parameter_bytes)
            return false;
    }
    return true;
}

static CUkernel look_up(CUmodule module, CUfunction function, const char *name, tw_error *error)
{
    Tw__Find find = TW_MESSAGE(find, .program = module->handle.id, .kernel = function->handle.id);
    function->reply =
        tw_link_call(&module->handle.context->link,
                     (tw_request){TW_COMMAND(FIND_KERNEL, .find_kernel = &find), .name = name}, error);
    if (!function->reply)
        return NULL;
    function->info = function->reply->kernel;
    if (is_sound(function->info))
        return tw_library_kernel(module->library, name, error);
    tw_error_set(error, TW_UNKNOWN, "the daemon described kernel %s wrongly", name);
    return NULL;
}

tw_tuning tw_usual_tuning(const Tw__Kernel *info)
{
    return (tw_tuning){.max_dynamic_shared =
                           TW_MAX_STATIC_SHARED - (int)TW_MIN(info->shared_bytes, TW_MAX_STATIC_SHARED),
                       .carveout = -1};
}

static CUfunction add_function(CUmodule module, const char *name, tw_error *error)
{
    CUfunction function = tw_handle_new(TW_FUNCTION, sizeof *function, module->handle.context);
    if (!function)
        return out_of_memory(error);
    CUkernel kernel = look_up(module, function, name, error);
    if (!kernel) {
        tw_reply_free(function->reply);
        tw_handle_free(function);
        return NULL;
    }
    const tw_tuning *chosen = kernel->tunings[module->handle.context->device];
    function->tuning = chosen ? *chosen : tw_usual_tuning(function->info);
    function->module = module;
    LIST_INSERT_HEAD(&kernel->functions, function, in_kernel);
    LIST_INSERT_HEAD(&module->functions, function, in_module);
    function->kernel = kernel;
    return function;
}

CUfunction tw_module_function(CUmodule module, const char *name, tw_error *error)
{
    char **known = find_name(&module->library->kernels, name);
    CUfunction function = known ? LIST_FIRST(&kernel_of(known)->functions) : NULL;
    while (function && function->module != module)
        function = LIST_NEXT(function, in_kernel);
    return function ? function : add_function(module, name, error);
}

Tw__Reply *tw_module_kernel_names(CUmodule module, tw_error *error)
{
    return tw_link_call(&module->handle.context->link,
                        (tw_request){.command = TW_COMMAND(LIST_KERNELS, .list_kernels = module->handle.id)},
                        error);
}

static variable *add_variable(CUmodule module, const char *name, tw_error *error)
{
    variable found;
    if (!ask_for_variable(module, name, &found, error))
        return NULL;
    if (module->section && found.pointer > module->section)
        found.pointer += module->library->managed - replaced_by_pages(module);
    variable *added = malloc(sizeof *added);
    if (added)
        *added = found;
    if (added && add_name(&module->known_variables, &added->name, name))
        return added;
    if (added)
        free_variable(added);
    return out_of_memory(error);
}

bool tw_module_variable(CUmodule module, const char *name, CUdeviceptr *pointer, size_t *size,
                        tw_error *error)
{
    const variable *found = (variable *)find_name(&module->known_variables, name);
    if (!found && !(found = add_variable(module, name, error)))
        return false;
    if (pointer)
        *pointer = found->pointer;
    if (size)
        *size = found->size;
    return true;
}

CUresult tw_function_in(CUcontext context, CUfunction *function)
{
    if (tw_handle_is(*function, TW_FUNCTION))
        return (*function)->handle.context == context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    if (!tw_handle_is(*function, TW_KERNEL))
        return CUDA_ERROR_INVALID_HANDLE;
    CUkernel kernel = (CUkernel)*function;
    *function = kernel->recent;
    if (*function && (*function)->kernel == kernel && (*function)->handle.context == context)
        return CUDA_SUCCESS;

    tw_error error;
    pthread_mutex_lock(&tw_code_lock);
    CUmodule module = tw_library_module(kernel->library, context, &error);
    kernel->recent = *function = module ? tw_module_function(module, kernel->name, &error) : NULL;
    pthread_mutex_unlock(&tw_code_lock);
    return *function ? CUDA_SUCCESS : tw_code_failure(&error);
}

// Code. A library and its kernels belong to no context. A module is a library loaded into one context, and
// a function is a kernel of that module; both are made on first use. cuModuleLoad makes a library too, which
// the program never sees.
#ifndef TW_CLIENT_LIBCUDA_MODULE_H
#define TW_CLIENT_LIBCUDA_MODULE_H

#include "client_libcuda/handle.h"
#include "client_libcuda/image.h"

struct CUlib_st {
    tw_handle handle;
    tw_image image;
    bool is_hidden;   // it ends with its one module
    uint64_t managed; // the pages of its managed variables, which all its modules share, or 0
    void *kernels;    // a search tree, by name
    LIST_HEAD(, CUmod_st) modules;
};

struct CUmod_st {
    tw_handle handle;
    CUlibrary library;
    uint32_t target;
    uint64_t variables;    // pointer, or 0
    uint64_t section;      // pointer to TW_MANAGED_SECTION, or 0
    uint64_t managed;      // the library's pages, if they end with this module
    void *known_variables; // a search tree, by name
    LIST_HEAD(, CUfunc_st) functions;
    LIST_ENTRY(CUmod_st) in_library, in_context;
};

// What a program can set.
typedef struct tw_tuning {
    _Atomic int max_dynamic_shared;
    _Atomic int carveout;
} tw_tuning;

tw_tuning tw_usual_tuning(const Tw__Kernel *info);

struct CUkern_st {
    tw_handle handle;
    char *name;
    CUlibrary library;
    _Atomic(CUfunction) recent; // spares most launches the lock
    LIST_HEAD(, CUfunc_st) functions;
    tw_tuning *tunings[TW_MAX_VISIBLE_DEVICES]; // for functions yet to be made; NULL until set
};

struct CUfunc_st {
    tw_handle handle;
    _Atomic(CUkernel) kernel; // set last, so a function that has one is complete
    CUmodule module;
    Tw__Reply *reply;
    const Tw__Kernel *info; // inside the reply
    tw_tuning tuning;
    _Atomic unsigned own_settings;                // as bits, the attributes that cuFuncSetAttribute has set
    _Atomic unsigned tried_threads, tried_shared; // the most that a launch has asked for
    LIST_ENTRY(CUfunc_st) in_kernel, in_module;
};

// Guards all the lists and trees above. The next group of functions needs it held.
extern pthread_mutex_t tw_code_lock;

// The library takes the image over, also when this fails.
CUlibrary tw_library_new(tw_image *image, tw_error *error);
void tw_library_free(CUlibrary library);
// These find what exists and make what does not. The contexts must have been entered.
CUkernel tw_library_kernel(CUlibrary library, const char *name, tw_error *error);
CUmodule tw_library_module(CUlibrary library, CUcontext context, tw_error *error);
CUfunction tw_module_function(CUmodule module, const char *name, tw_error *error);
bool tw_module_variable(CUmodule module, const char *name, CUdeviceptr *pointer, size_t *size,
                        tw_error *error);

// The rest take the lock themselves, if they need it.

TW_EXPORT CUresult cuModuleGetGlobal_v2(CUdeviceptr *pointer, size_t *size, CUmodule module,
                                        const char *name);
// The context was entered. As tw_link_call.
Tw__Reply *tw_module_kernel_names(CUmodule module, tw_error *error);
// Is cuModuleLoadData.
CUresult tw_module_load(CUmodule *module, const void *data);
// Replaces a CUkernel, which may stand wherever a CUfunction can, by its function in the entered context.
CUresult tw_function_in(CUcontext context, CUfunction *function);
// Forgets a context's modules, once its worker is gone.
void tw_modules_drop(CUcontext context);
// The CUresult for a failure above. Logs it, unless it is one that programs expect.
CUresult tw_code_failure(const tw_error *error);

#endif

// Texture and surface objects and references: what a program asked for, and the tw_texture made from it.
#ifndef TW_CLIENT_LIBCUDA_TEXTURE_H
#define TW_CLIENT_LIBCUDA_TEXTURE_H

#include <pthread.h>

#include "client_libcuda/array.h"

typedef struct tw_binding {
    CUDA_RESOURCE_DESC resource;
    CUDA_TEXTURE_DESC sampling;
    CUDA_RESOURCE_VIEW_DESC view; // zeros for none
    bool is_surface;
} tw_binding;

typedef struct tw_textures {
    void *objects; // a search tree, by pointer
    // Destroyed objects keep their memory for the next, since freeing it would wait for the device.
    SLIST_HEAD(, tw_texture_object) spare;
    SLIST_HEAD(, CUtexref_st) references;
} tw_textures;

// Guards every tw_textures.
extern pthread_mutex_t tw_texture_lock;

CUresult tw_check_sampling(const CUDA_TEXTURE_DESC *sampling);
CUresult tw_describe_texture(CUcontext context, const tw_binding *binding, tw_texture *texture);
// Work that was sent earlier still sees the old contents, and later work in any stream sees the new.
CUresult tw_send_texture(CUcontext context, CUdeviceptr pointer, const tw_texture *texture);
// Forgets everything, once the worker is gone.
void tw_textures_drop(tw_textures *textures);

#endif

// Texture and surface objects. The handle that a program gets is the pointer to the tw_texture.
#include "client_libcuda/texture.h"

#include <search.h>

#include "client_libcuda/context.h"

typedef struct tw_texture_object {
    tw_handle handle;
    CUdeviceptr pointer;
    tw_binding binding;
    bool is_spare;
    SLIST_ENTRY(tw_texture_object) link;
} object;

pthread_mutex_t tw_texture_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare_pointers(const void *left, const void *right)
{
    const CUdeviceptr x = ((const object *)left)->pointer, y = ((const object *)right)->pointer;
    return (x > y) - (x < y);
}

void tw_textures_drop(tw_textures *textures)
{
    tdestroy(textures->objects, tw_handle_free);
    *textures = (tw_textures){0};
}

CUresult tw_send_texture(CUcontext context, CUdeviceptr pointer, const tw_texture *texture)
{
    return tw_submit(&context->side_stream, &(Tw__Command)TW_COMMAND(WRITE, .write = pointer), texture,
                     sizeof *texture, NULL);
}

// Makes sure that there is a spare object.
static CUresult stock(CUcontext context)
{
    if (!SLIST_EMPTY(&context->textures.spare))
        return CUDA_SUCCESS;
    uint64_t pointer = 0;
    object *added = tw_handle_new(TW_TEXTURE_OBJECT, sizeof *added, context);
    CUresult failure =
        added ? tw_take(context, TW_ON_DEVICE, sizeof(tw_texture), 0, &pointer) : CUDA_ERROR_OUT_OF_MEMORY;
    if (added)
        added->pointer = pointer;
    if (!failure && tsearch(added, &context->textures.objects, compare_pointers)) {
        added->is_spare = true;
        SLIST_INSERT_HEAD(&context->textures.spare, added, link);
        return CUDA_SUCCESS;
    }
    if (added) {
        (void)tw_give(context, TW_ON_DEVICE, pointer);
        tw_handle_free(added);
    }
    return failure ? failure : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult create(const tw_binding *binding, unsigned long long *handle)
{
    TW_ENTER(context, NULL);
    tw_texture texture;
    TW_TRY(tw_describe_texture(context, binding, &texture));
    pthread_mutex_lock(&tw_texture_lock);
    CUresult result = stock(context);
    object *made = SLIST_FIRST(&context->textures.spare);
    if (!result && !(result = tw_send_texture(context, made->pointer, &texture))) {
        SLIST_REMOVE_HEAD(&context->textures.spare, link);
        made->binding = *binding;
        made->is_spare = false;
        *handle = made->pointer;
    }
    pthread_mutex_unlock(&tw_texture_lock);
    return result;
}

// Gives an object's binding, and destroys it if asked.
static CUresult look_up(CUdeviceptr handle, bool is_surface, bool destroys, tw_binding *binding)
{
    TW_ENTER(context, tw_context_around(handle));
    pthread_mutex_lock(&tw_texture_lock);
    object **node = tfind(&(object){.pointer = handle}, &context->textures.objects, compare_pointers);
    object *found = node && !(*node)->is_spare && (*node)->binding.is_surface == is_surface ? *node : NULL;
    if (found)
        *binding = found->binding;
    if (found && destroys) {
        found->is_spare = true;
        SLIST_INSERT_HEAD(&context->textures.spare, found, link);
    }
    pthread_mutex_unlock(&tw_texture_lock);
    return found || (destroys && !handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

TW_CALL(cuTexObjectCreate, CUtexObject *texture, const CUDA_RESOURCE_DESC *resource,
        const CUDA_TEXTURE_DESC *sampling, const CUDA_RESOURCE_VIEW_DESC *view)
{
    TW_REQUIRE(texture && resource && sampling && (!view || view->width));
    return create(&(tw_binding){*resource, *sampling, view ? *view : (CUDA_RESOURCE_VIEW_DESC){0}, false},
                  texture);
}

TW_CALL(cuSurfObjectCreate, CUsurfObject *surface, const CUDA_RESOURCE_DESC *resource)
{
    TW_REQUIRE(surface && resource);
    return create(&(tw_binding){*resource, .is_surface = true}, surface);
}

TW_CALL(cuTexObjectDestroy, CUtexObject texture)
{
    return look_up(texture, false, true, &(tw_binding){0});
}

TW_CALL(cuSurfObjectDestroy, CUsurfObject surface)
{
    return look_up(surface, true, true, &(tw_binding){0});
}

#define GETTER(name, type, field, is_surface)                 \
    TW_CALL(name, type *result, unsigned long long handle)    \
    {                                                         \
        tw_binding binding;                                   \
        TW_TRY(look_up(handle, is_surface, false, &binding)); \
        TW_REQUIRE(result);                                   \
        *result = binding.field;                              \
        return CUDA_SUCCESS;                                  \
    }

GETTER(cuTexObjectGetResourceDesc, CUDA_RESOURCE_DESC, resource, false)
GETTER(cuTexObjectGetTextureDesc, CUDA_TEXTURE_DESC, sampling, false)
GETTER(cuTexObjectGetResourceViewDesc, CUDA_RESOURCE_VIEW_DESC, view, false)
GETTER(cuSurfObjectGetResourceDesc, CUDA_RESOURCE_DESC, resource, true)

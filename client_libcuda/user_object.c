// User objects: a program's resources, which live as long as the graphs that refer to them.
#include <limits.h>
#include <stdlib.h>

#include "client_libcuda/graph.h"

struct CUuserObject_st {
    tw_handle handle;
    CUhostFn destroy;
    void *user;
    _Atomic int64_t references;
};

typedef struct tw_holding {
    CUuserObject object;
    int64_t references;
    struct tw_holding *next;
} holding;

static void *run_destructor(void *argument)
{
    CUuserObject object = argument;
    object->destroy(object->user);
    tw_handle_free(object);
    return NULL;
}

// As in CUDA, the destructor runs on another thread, so it may take locks that the caller holds.
static void release(CUuserObject object, int64_t references)
{
    pthread_t thread;
    if (!references || atomic_fetch_sub(&object->references, references) != references)
        return;
    if (tw_thread_start(&thread, run_destructor, object))
        pthread_detach(thread);
    else
        run_destructor(object);
}

static CUresult check(CUuserObject object, unsigned count)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(tw_handle_is(object, TW_USER_OBJECT) && object->references && count && count <= INT_MAX);
    return CUDA_SUCCESS;
}

TW_CALL(cuUserObjectCreate, CUuserObject *result, void *user, CUhostFn destroy, unsigned count,
        unsigned flags)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(result && destroy && count && count <= INT_MAX && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    CUuserObject object = *result = tw_handle_new(TW_USER_OBJECT, sizeof *object, NULL);
    if (!object)
        return CUDA_ERROR_OUT_OF_MEMORY;
    object->destroy = destroy;
    object->user = user;
    object->references = count;
    return CUDA_SUCCESS;
}

TW_CALL(cuUserObjectRetain, CUuserObject object, unsigned count)
{
    TW_TRY(check(object, count));
    object->references += count;
    return CUDA_SUCCESS;
}

TW_CALL(cuUserObjectRelease, CUuserObject object, unsigned count)
{
    TW_TRY(check(object, count));
    TW_REQUIRE(count <= object->references);
    release(object, count);
    return CUDA_SUCCESS;
}

static CUresult hold(CUgraph graph, CUuserObject object, int64_t references, bool are_new)
{
    holding *added = malloc(sizeof *added);
    if (!added)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *added = (holding){object, references, graph->holdings};
    graph->holdings = added;
    object->references += are_new ? references : 0;
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphRetainUserObject, CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    TW_TRY(tw_graph_check(graph));
    TW_TRY(check(object, count));
    TW_REQUIRE(flags <= CU_GRAPH_USER_OBJECT_MOVE);
    return hold(graph, object, count, !flags);
}

TW_CALL(cuGraphReleaseUserObject, CUgraph graph, CUuserObject object, unsigned count)
{
    TW_TRY(tw_graph_check(graph));
    TW_TRY(check(object, count));
    int64_t left = count;
    for (holding *held = graph->holdings; held; held = held->next) {
        int64_t taken = held->object == object ? TW_MIN(left, held->references) : 0;
        held->references -= taken;
        left -= taken;
    }
    release(object, count - left);
    return left ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult tw_holdings_copy(CUgraph graph, CUgraph original)
{
    for (const holding *held = original->holdings; held; held = held->next) {
        if (held->references)
            TW_TRY(hold(graph, held->object, held->references, true));
    }
    return CUDA_SUCCESS;
}

void tw_holdings_free(CUgraph graph)
{
    for (holding *held; (held = graph->holdings); free(held)) {
        graph->holdings = held->next;
        release(held->object, held->references);
    }
}

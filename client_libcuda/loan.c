#include "client_libcuda/loan.h"

#include <stdlib.h>

#include "client_libcuda/context.h"
#include "client_libcuda/device.h"

enum {
    // How many returned loans an allocation looks at in vain, so that it takes constant time.
    TRIES = 32
};

// It only counts, and no program sees it.
static struct CUmemPoolHandle_st condition_pool;

static void set_in_use(tw_loan *loan, bool in_use)
{
    if (loan->in_use != in_use)
        tw_pool_count(loan->pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, in_use ? loan->size : -loan->size);
    loan->in_use = in_use;
}

// For a loan that is in no list.
static void forget(tw_loan *loan)
{
    set_in_use(loan, false);
    tw_pool_count(loan->pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, -loan->size);
    tw_pool_end_if_unused(loan->pool);
    loan->context = NULL;
    if (!loan->graphs)
        free(loan);
}

void tw_loans_init(tw_loans *loans)
{
    TAILQ_INIT(&loans->lent);
    TAILQ_INIT(&loans->returned);
}

void tw_loans_drop(CUcontext context)
{
    tw_loans *loans = &context->loans;
    pthread_mutex_lock(&tw_pool_lock);
    TAILQ_CONCAT(&loans->lent, &loans->returned, link);
    for (tw_loan *loan = TAILQ_FIRST(&loans->lent), *next; loan; loan = next) {
        next = TAILQ_NEXT(loan, link);
        forget(loan);
    }
    tw_loans_init(loans);
    pthread_mutex_unlock(&tw_pool_lock);
}

static void collect(CUcontext context, size_t tries)
{
    for (tw_loan *loan = TAILQ_FIRST(&context->loans.returned), *next; loan && tries; loan = next) {
        next = TAILQ_NEXT(loan, link);
        if (!tw_link_is_done(&context->link, tw_backlog_number(context, loan->ticket, 0))) {
            tries--;
            continue;
        }
        TAILQ_REMOVE(&context->loans.returned, loan, link);
        tw_give(context, loan->place, loan->pointer);
        forget(loan);
    }
}

void tw_loans_collect(CUcontext context, bool waits)
{
    pthread_mutex_lock(&tw_pool_lock);
    bool any = !TAILQ_EMPTY(&context->loans.returned);
    pthread_mutex_unlock(&tw_pool_lock);
    if (any && waits)
        (void)tw_wait(context, context->last_work);
    pthread_mutex_lock(&tw_pool_lock);
    collect(context, SIZE_MAX);
    pthread_mutex_unlock(&tw_pool_lock);
}

// What a stream has freed, its later work can use at once.
static tw_loan *reuse(CUmemoryPool pool, CUstream stream, uint64_t size)
{
    tw_loans *loans = &stream->handle.context->loans;
    tw_loan *loan = TAILQ_LAST(&loans->returned, tw_loan_list);
    for (int i = 0; loan && i < TRIES; i++, loan = TAILQ_PREV(loan, tw_loan_list, link)) {
        if (loan->pool == pool && loan->stream_serial == stream->serial && loan->size >= size &&
            loan->size <= 2 * size + TW_ALLOCATION_ALIGNMENT) {
            TAILQ_REMOVE(&loans->returned, loan, link);
            // The rest is the pool's no longer, though the block keeps it.
            tw_pool_count(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, -loan->size);
            return loan;
        }
    }
    return NULL;
}

static CUresult borrow(CUcontext context, CUmemoryPool pool, uint64_t size, tw_loan **result)
{
    collect(context, TRIES);
    if (pool->limit && size > pool->limit - pool->values[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT])
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t pointer;
    TW_TRY(tw_take(context, tw_pool_place(pool), size, 0, &pointer));
    if (!(*result = malloc(sizeof **result))) {
        tw_give(context, tw_pool_place(pool), pointer);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    **result = (tw_loan){.context = context, .pool = pool, .place = tw_pool_place(pool), .pointer = pointer};
    return CUDA_SUCCESS;
}

// Without a stream, the loan is a graph's.
static CUresult try_lending(CUcontext context, CUmemoryPool pool, CUstream stream, uint64_t size,
                            tw_loan **lent)
{
    pthread_mutex_lock(&tw_pool_lock);
    tw_loan *loan = stream ? reuse(pool, stream, size) : NULL;
    CUresult result = loan ? CUDA_SUCCESS : borrow(context, pool, size, &loan);
    if (!result) {
        loan->size = size;
        tw_pool_count(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, size);
        set_in_use(loan, stream);
        loan->graphs = !stream;
        TAILQ_INSERT_TAIL(&context->loans.lent, loan, link);
        tw_label(context, loan->place, loan->pointer, size, loan);
        *lent = loan;
    }
    pthread_mutex_unlock(&tw_pool_lock);
    return result;
}

static CUresult lend(CUcontext context, CUmemoryPool pool, CUstream stream, uint64_t size, tw_loan **loan)
{
    if (tw_pool_place(pool) == TW_ON_DEVICE && size > tw_driver.devices[context->device]->memory_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = try_lending(context, pool, stream, size, loan);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    tw_loans_collect(context, true);
    return try_lending(context, pool, stream, size, loan);
}

static CUresult capture_allocation(CUdeviceptr *pointer, size_t size, CUdevice device, CUstream stream)
{
    CUgraphNodeParams node = {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC,
                              .alloc = {.poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}},
                                        .bytesize = size}};
    TW_TRY(tw_capture_node(stream, &node, NULL));
    *pointer = node.alloc.dptr;
    return CUDA_SUCCESS;
}

// The memory is that device's context's, where it is free at once.
static CUresult lend_elsewhere(CUmemoryPool pool, uint64_t size, tw_loan **loan)
{
    CUcontext wanted;
    TW_TRY(tw_context_on(pool->kind, &wanted));
    TW_ENTER(context, wanted);
    return lend(context, pool, &context->side_stream, size, loan);
}

CUresult tw_allocate_in_stream(CUdeviceptr *pointer, size_t size, CUmemoryPool pool, CUstream stream)
{
    CUstream given = stream;
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(pointer);
    TW_TRY(pool ? tw_pool_check(pool) : tw_current_pool(context->device, &pool));
    TW_REQUIRE(pool->sharing != TW_IMPORTED);
    *pointer = 0;
    if (!size)
        return CUDA_SUCCESS;
    if (tw_capture_count && tw_is_in_capture(given))
        return tw_pool_place(pool) == TW_ON_DEVICE
                   ? capture_allocation(pointer, size, pool->kind, given)
                   : tw_unsupported("capturing an allocation of host or managed memory");
    tw_loan *loan;
    bool is_elsewhere = tw_pool_place(pool) == TW_ON_DEVICE && pool->kind != context->device;
    TW_TRY(is_elsewhere ? lend_elsewhere(pool, size, &loan) : lend(context, pool, stream, size, &loan));
    *pointer = loan->pointer;
    return CUDA_SUCCESS;
}

// The lock is held.
static void return_if_unwanted(tw_loan *loan, tw_ticket ticket, uint64_t stream_serial)
{
    CUcontext context = loan->context;
    if (loan->in_use || loan->graphs)
        return;
    tw_label(context, loan->place, loan->pointer, 0, NULL);
    loan->ticket = ticket;
    loan->stream_serial = stream_serial;
    TAILQ_REMOVE(&context->loans.lent, loan, link);
    TAILQ_INSERT_TAIL(&context->loans.returned, loan, link);
    collect(context, 1);
}

static CUresult take_back(tw_loan *loan, tw_ticket ticket, uint64_t stream_serial)
{
    pthread_mutex_lock(&tw_pool_lock);
    bool was_in_use = loan->in_use;
    set_in_use(loan, false);
    if (was_in_use)
        return_if_unwanted(loan, ticket, stream_serial);
    pthread_mutex_unlock(&tw_pool_lock);
    return was_in_use ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult tw_loan_end(tw_loan *loan)
{
    return take_back(loan, 0, 0);
}

CUresult tw_loan_to_graph(CUcontext context, uint64_t size, tw_loan **loan)
{
    return lend(context, tw_graph_pool(context->device), NULL, size, loan);
}

CUresult tw_loan_to_condition(CUcontext context, tw_loan **loan)
{
    return lend(context, &condition_pool, NULL, sizeof(uint32_t), loan);
}

bool tw_loan_is_graph_memory(const tw_loan *loan)
{
    return loan && loan->context && loan->pool == tw_graph_pool(loan->context->device);
}

bool tw_loan_is_condition(const tw_loan *loan)
{
    return loan && loan->pool == &condition_pool;
}

tw_loan *tw_loan_share(tw_loan *loan)
{
    loan->graphs++;
    return loan;
}

void tw_loan_unshare(tw_loan *loan)
{
    CUcontext owner = loan->context, context TW_ENTERED = NULL;
    tw_ticket end = 0;
    // Where the end of the work is unknown, the memory stays taken until the context ends.
    bool can_return = owner && !tw_enter(owner, &context) && !tw_work_end(context, NULL, &end);
    pthread_mutex_lock(&tw_pool_lock);
    if (!--loan->graphs && !loan->context)
        free(loan);
    else if (loan->context && can_return)
        return_if_unwanted(loan, end, 0);
    pthread_mutex_unlock(&tw_pool_lock);
}

void tw_loan_use(tw_loan *loan, bool in_use)
{
    pthread_mutex_lock(&tw_pool_lock);
    set_in_use(loan, in_use);
    pthread_mutex_unlock(&tw_pool_lock);
}

static tw_loan *adopt(const tw_range *range)
{
    tw_loan *loan = malloc(sizeof *loan);
    if (!loan)
        return NULL;
    *loan = (tw_loan){.context = range->context, .pointer = range->start, .in_use = true};
    pthread_mutex_lock(&tw_pool_lock);
    TAILQ_INSERT_TAIL(&range->context->loans.lent, loan, link);
    pthread_mutex_unlock(&tw_pool_lock);
    return loan;
}

CUresult tw_free_in_stream(CUdeviceptr pointer, CUstream stream)
{
    if (pointer)
        TW_CAPTURE(stream, MEM_FREE, .free = pointer);
    TW_ENTER_STREAM(context, stream);
    if (!pointer)
        return CUDA_SUCCESS;
    tw_range range = tw_locate(pointer);
    bool is_foreign = range.flags & TW_FOREIGN_LOAN;
    TW_REQUIRE((range.place == TW_ON_DEVICE || range.loan || is_foreign) && range.start == pointer);
    // A ticket means nothing to another context.
    if (range.context != context || is_foreign) {
        TW_TRY(tw_stream_finish(stream));
        return cuMemFree_v2(pointer);
    }
    tw_ticket end;
    TW_TRY(tw_work_end(context, stream, &end));
    tw_loan *loan = range.loan ? range.loan : adopt(&range);
    return loan ? take_back(loan, end, stream->serial) : CUDA_ERROR_OUT_OF_MEMORY;
}

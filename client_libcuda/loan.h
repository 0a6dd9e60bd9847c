// Stream-ordered allocation, and graphs' memory. It is lent by the heap of the stream's context, and goes
// back there when the work before its freeing is done.
#ifndef TW_CLIENT_LIBCUDA_LOAN_H
#define TW_CLIENT_LIBCUDA_LOAN_H

#include "client_libcuda/backlog.h"
#include "client_libcuda/pool.h"

// One allocation.
typedef struct tw_loan {
    CUcontext context; // NULL once it has ended
    CUmemoryPool pool; // NULL for ordinary memory that was freed in a stream
    tw_place place;
    uint64_t pointer, size;
    _Atomic bool in_use;
    _Atomic unsigned graphs; // nodes that name it, and keep its address whether or not it is in use
    // Where it has had a free node. That of the graph which allocates it excludes all others, for good.
    _Atomic enum tw_freer {
        TW_NO_GRAPH,
        TW_OWN_GRAPH,
        TW_OTHER_GRAPHS
    } freed_in;
    // Once it was returned.
    tw_ticket ticket;
    uint64_t stream_serial;
    TAILQ_ENTRY(tw_loan) link;
} tw_loan;

typedef struct tw_loans {
    TAILQ_HEAD(tw_loan_list, tw_loan) lent, returned; // oldest first
} tw_loans;

void tw_loans_init(tw_loans *loans);
// Forgets them all, once the worker is gone.
void tw_loans_drop(CUcontext context);
// Gives the heap what is no longer needed. With `waits`, that is all that was freed and is not held.
void tw_loans_collect(CUcontext context, bool waits);
// Frees a loan whose users are done.
CUresult tw_loan_end(tw_loan *loan);

// For an allocation node, which gets the first share.
CUresult tw_loan_to_graph(CUcontext context, uint64_t size, tw_loan **loan);
// The same for a conditional handle's value, which does not count as graph memory.
CUresult tw_loan_to_condition(CUcontext context, tw_loan **loan);
// Whether an allocation node made it. That node may be gone.
bool tw_loan_is_graph_memory(const tw_loan *loan);
bool tw_loan_is_condition(const tw_loan *loan);
tw_loan *tw_loan_share(tw_loan *loan);
void tw_loan_unshare(tw_loan *loan);
// Notes that a launch has allocated it, or freed it.
void tw_loan_use(tw_loan *loan, bool in_use);

// These take any stream handle but NULL. A NULL pool is the device's current one.
CUresult tw_allocate_in_stream(CUdeviceptr *pointer, size_t size, CUmemoryPool pool, CUstream stream);
CUresult tw_free_in_stream(CUdeviceptr pointer, CUstream stream);

#endif

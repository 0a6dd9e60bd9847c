#include "client_libcuda/value.h"

#include "client_libcuda/context.h"
#include "client_libcuda/transfer.h"
#include "common/clock.h"

enum {
    MAX_OPERATIONS = 255,
    PAUSE = 20 * TW_MICROSECOND,
};

typedef CUstreamBatchMemOpParams operation;

static size_t bytes_of(const operation *given)
{
    return given->operation >= CU_STREAM_MEM_OP_WAIT_VALUE_64 ? 8 : 4;
}

static bool is_wait(const operation *given)
{
    return given->operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
           given->operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;
}

// With 32-bit values in the upper halves, one comparison serves both widths.
static bool is_met(const operation *wait, uint64_t found)
{
    unsigned shift = 64 - 8 * (unsigned)bytes_of(wait);
    uint64_t value = wait->waitValue.value64 << shift;
    found <<= shift;
    switch (wait->waitValue.flags) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return (int64_t)(found - value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return found == value;
    case CU_STREAM_WAIT_VALUE_AND:
        return found & value;
    default:
        return ~(found | value) >> shift;
    }
}

static CUresult read_value(uint64_t address, size_t size, uint64_t *value)
{
    tw_range range = tw_locate(address);
    if (range.place == TW_PAGEABLE || !tw_is_on_host(&range))
        return tw_read_now(value, address, size);
    *value = size == 8 ? *(_Atomic uint64_t *)address : *(_Atomic uint32_t *)address;
    return CUDA_SUCCESS;
}

static CUresult look(CUcontext context, void *data, CUresult status)
{
    (void)context;
    const operation *wait = data;
    uint64_t found = 0;
    TW_TRY(status);
    TW_TRY(read_value(wait->waitValue.address, bytes_of(wait), &found));
    if (is_met(wait, found))
        return CUDA_SUCCESS;
    nanosleep(&(struct timespec){.tv_nsec = PAUSE}, NULL);
    return CUDA_ERROR_NOT_READY;
}

static CUresult check(const operation *given)
{
    TW_REQUIRE(given->operation && given->operation <= CU_STREAM_MEM_OP_BARRIER);
    if (given->operation == CU_STREAM_MEM_OP_BARRIER)
        return CUDA_SUCCESS;
    unsigned flags = given->waitValue.flags;
    if (given->operation == CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES ||
        (is_wait(given) && flags & CU_STREAM_WAIT_VALUE_FLUSH))
        return tw_unsupported("flushing remote writes");
    uint64_t address = given->waitValue.address;
    tw_range range = tw_locate(address);
    TW_REQUIRE(flags <=
               (is_wait(given) ? CU_STREAM_WAIT_VALUE_NOR : CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER));
    TW_REQUIRE(range.place < TW_PAGEABLE && address % bytes_of(given) == 0 &&
               bytes_of(given) <= range.start + range.size - address);
    return CUDA_SUCCESS;
}

CUresult tw_check_operations(const operation *operations, unsigned count, unsigned flags)
{
    TW_REQUIRE((operations || !count) && count <= MAX_OPERATIONS && !flags);
    for (unsigned i = 0; i < count; i++)
        TW_TRY(check(&operations[i]));
    return CUDA_SUCCESS;
}

bool tw_operations_wait(const operation *operations, unsigned count)
{
    return count && (is_wait(operations) || tw_operations_wait(operations + 1, count - 1));
}

static CUresult write_later(CUcontext context, void *data, CUresult status)
{
    (void)context;
    const operation *write = data;
    TW_TRY(status);
    return tw_write_now(write->waitValue.address, &write->waitValue.value64, bytes_of(write));
}

static CUresult run(CUstream stream, const operation *given)
{
    // A stream's commands are already parted by barriers.
    if (given->operation == CU_STREAM_MEM_OP_BARRIER)
        return CUDA_SUCCESS;
    uint64_t address = given->waitValue.address;
    if (is_wait(given) || tw_context_around(address) != stream->handle.context)
        return tw_submit_task(stream, is_wait(given) ? look : write_later, given, sizeof *given);
    return tw_submit(stream, &(Tw__Command)TW_COMMAND(WRITE, .write = address), &given->waitValue.value64,
                     bytes_of(given), NULL);
}

CUresult tw_run_operations(CUstream stream, const operation *operations, unsigned count, unsigned flags)
{
    TW_CAPTURE(stream, BATCH_MEM_OP, .memOp = {NULL, count, (operation *)operations, flags});
    TW_ENTER_STREAM(context, stream);
    TW_TRY(tw_check_operations(operations, count, flags));
    for (unsigned i = 0; i < count; i++)
        TW_TRY(run(stream, &operations[i]));
    return CUDA_SUCCESS;
}

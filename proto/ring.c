#include "proto/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "proto/socket.h"

_Static_assert(sizeof(tw_shared) <= TW_STAGING_OFFSET, "the ring ends before the staging space");

enum {
    SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL,
    // The worker reads one frame while the client writes the next, so they share no cache line.
    FRAME_ALIGNMENT = 64,
};

int tw_memory_create(const char *name, uint64_t size)
{
    int memory = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory >= 0 && (ftruncate(memory, (off_t)size) || fcntl(memory, F_ADD_SEALS, SEALS)))
        tw_close_all(&memory, 1);
    return memory;
}

void *tw_memory_map(int memory, uint64_t size, void *at, tw_error *error)
{
    struct stat status;
    int seals = fcntl(memory, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS || fstat(memory, &status) || (uint64_t)status.st_size < size) {
        tw_error_set(error, TW_INVALID_VALUE, "expected a sealed memfd of %" PRIu64 " bytes", size);
        return NULL;
    }
    void *pages = mmap(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), memory, 0);
    if (pages != MAP_FAILED)
        return pages;
    tw_error_set(error, TW_OUT_OF_MEMORY, "cannot map %" PRIu64 " bytes: %s", size, strerror(errno));
    return NULL;
}

static uint64_t frame_bytes(const tw_frame_header *header)
{
    return tw_align_up(sizeof *header + header->message_bytes + header->bulk_bytes, FRAME_ALIGNMENT);
}

static void copy_in(tw_shared *shared, uint64_t position, const void *bytes, size_t size)
{
    size_t offset = position % TW_RING_BYTES, first = TW_MIN(size, TW_RING_BYTES - offset);
    memcpy(shared->ring + offset, bytes, first);
    if (first < size)
        memcpy(shared->ring, (const uint8_t *)bytes + first, size - first);
}

static void copy_out(const tw_shared *shared, uint64_t position, void *bytes, size_t size)
{
    size_t offset = position % TW_RING_BYTES, first = TW_MIN(size, TW_RING_BYTES - offset);
    memcpy(bytes, shared->ring + offset, first);
    if (first < size)
        memcpy((uint8_t *)bytes + first, shared->ring, size - first);
}

// `start` is the header and the message.
static bool put(tw_ring *ring, const tw_frame_header *header, const void *start, const void *bulk)
{
    tw_shared *shared = ring->shared;
    uint64_t end = ring->position + frame_bytes(header);
    if (end > ring->limit) {
        ring->limit = atomic_load(&shared->taken) + TW_RING_BYTES;
        if (end > ring->limit)
            return false;
    }
    size_t start_bytes = sizeof *header + header->message_bytes;
    copy_in(shared, ring->position, start, start_bytes);
    if (header->bulk_bytes)
        copy_in(shared, ring->position + start_bytes, bulk, header->bulk_bytes);
    ring->position = end;
    // Each end stores its own word and then loads the other's, in sequential order, so no wake-up is lost.
    atomic_store(&shared->written, end);
    if (atomic_load(&shared->worker_asleep) && atomic_exchange(&shared->worker_asleep, 0))
        eventfd_write(ring->doorbell, 1);
    return true;
}

bool tw_ring_put(tw_ring *ring, const Tw__Command *command, const void *bulk, size_t bulk_bytes)
{
    struct {
        tw_frame_header header;
        uint8_t message[TW_MAX_MESSAGE]; // enough for any command, since they hold only a few numbers
    } start;
    start.header =
        (tw_frame_header){(uint32_t)tw__command__pack(command, start.message), (uint32_t)bulk_bytes};
    return put(ring, &start.header, &start, bulk);
}

bool tw_ring_put_frame(tw_ring *ring, const tw_frame *frame)
{
    return put(ring, &frame->header, frame, frame->bulk);
}

void tw_ring_await_worker(const tw_ring *ring, const _Atomic uint64_t *counter, uint64_t seen,
                          uint64_t timeout)
{
    struct timespec limit = tw_timespec(timeout);
    // The low bit says that someone sleeps. The worker clears it by adding one, so the word never repeats.
    uint32_t word = atomic_fetch_or(&ring->shared->clients_asleep, 1) | 1;
    if (atomic_load(counter) == seen)
        syscall(SYS_futex, &ring->shared->clients_asleep, FUTEX_WAIT, word, &limit, NULL, 0);
}

bool tw_ring_has_frame(tw_ring *ring)
{
    if (ring->position == ring->limit)
        ring->limit = atomic_load(&ring->shared->written);
    return ring->position != ring->limit;
}

bool tw_ring_take(tw_ring *ring, tw_frame *frame, tw_error *error)
{
    tw_frame_header *header = &frame->header;
    copy_out(ring->shared, ring->position, header, sizeof *header);
    if (!tw_frame_check(header, error))
        return false;
    uint64_t available = ring->limit - ring->position;
    if (available > TW_RING_BYTES || frame_bytes(header) > available)
        return tw_fail(error, TW_INVALID_VALUE, "the command ring's counters do not match its frames");
    uint64_t message = ring->position + sizeof *header;
    copy_out(ring->shared, message, frame->message, header->message_bytes);
    copy_out(ring->shared, message + header->message_bytes, frame->bulk, header->bulk_bytes);
    frame->bulk[header->bulk_bytes] = '\0';
    ring->position += frame_bytes(header);
    return true;
}

static bool publish(_Atomic uint64_t *counter, uint64_t value)
{
    // Storing the same value would take the cache line from a client that spins on it.
    if (atomic_load_explicit(counter, memory_order_relaxed) == value)
        return false;
    atomic_store(counter, value);
    return true;
}

void tw_ring_report(tw_ring *ring, uint64_t done)
{
    tw_shared *shared = ring->shared;
    bool finished = publish(&shared->done, done), freed = publish(&shared->taken, ring->position);
    if ((finished || freed) && atomic_load(&shared->clients_asleep) & 1) {
        atomic_fetch_add(&shared->clients_asleep, 1);
        syscall(SYS_futex, &shared->clients_asleep, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    }
}

bool tw_ring_doze(tw_ring *ring)
{
    atomic_store(&ring->shared->worker_asleep, 1);
    if (!tw_ring_has_frame(ring))
        return true;
    atomic_store(&ring->shared->worker_asleep, 0);
    return false;
}

bool tw_ring_await_either(tw_ring *ring, int socket, int control, int timeout_ms)
{
    struct pollfd watches[] = {{.fd = socket, .events = POLLRDHUP},
                               {.fd = ring->doorbell, .events = POLLIN},
                               {.fd = control, .events = POLLIN}};
    while (!watches[0].revents) {
        if (watches[2].revents || !tw_ring_doze(ring))
            return true;
        eventfd_t count;
        int ready = poll(watches, TW_COUNT(watches), timeout_ms);
        if (!ready)
            return true;
        if (ready > 0 && watches[1].revents)
            eventfd_read(ring->doorbell, &count);
    }
    return false;
}

#include "proto/net/duplex.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "proto/ring.h"
#include "proto/socket.h"

static uint8_t *map_twice(tw_error *error)
{
    int memory = tw_memory_create("telewarp-stream", TW_DUPLEX_BYTES);
    uint8_t *start = mmap(NULL, 2 * TW_DUPLEX_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool mapped = memory < 0 || start == MAP_FAILED
                      ? tw_fail(error, TW_OUT_OF_MEMORY, "cannot make a buffer: %s", strerror(errno))
                      : tw_memory_map(memory, TW_DUPLEX_BYTES, start, error) &&
                            tw_memory_map(memory, TW_DUPLEX_BYTES, start + TW_DUPLEX_BYTES, error);
    tw_close_all(&memory, 1);
    return mapped ? start : NULL;
}

bool tw_duplex_open(tw_duplex *duplex, tw_error *error)
{
    *duplex = (tw_duplex){.out = map_twice(error), .in = map_twice(error), .lock = PTHREAD_MUTEX_INITIALIZER};
    return duplex->out && duplex->in;
}

uint8_t *tw_duplex_room(tw_duplex *duplex, size_t size)
{
    uint64_t written = duplex->written;
    return written + size - duplex->acknowledged <= TW_DUPLEX_BYTES ? duplex->out + written % TW_DUPLEX_BYTES
                                                                    : NULL;
}

tw_span tw_duplex_unread(tw_duplex *duplex)
{
    uint64_t consumed = duplex->consumed;
    return (tw_span){duplex->in + consumed % TW_DUPLEX_BYTES, duplex->received - consumed};
}

tw_span tw_duplex_claim(tw_duplex *duplex, size_t least, uint64_t *offset)
{
    for (*offset = duplex->claimed;;) {
        uint64_t waiting = duplex->written - *offset, size = TW_MIN(waiting, TW_LARGEST_CHUNK);
        if (!size || size < least)
            return (tw_span){0};
        if (atomic_compare_exchange_weak(&duplex->claimed, offset, *offset + size))
            return (tw_span){duplex->out + *offset % TW_DUPLEX_BYTES, size};
    }
}

bool tw_duplex_acknowledge(tw_duplex *duplex, uint64_t consumed)
{
    if (consumed > duplex->claimed)
        return false;
    for (uint64_t old = duplex->acknowledged;
         old < consumed && !atomic_compare_exchange_weak(&duplex->acknowledged, &old, consumed);) {
    }
    return true;
}

uint8_t *tw_duplex_place(tw_duplex *duplex, uint64_t offset, size_t size)
{
    bool fits = size <= TW_LARGEST_CHUNK && offset >= duplex->received &&
                offset - duplex->consumed <= TW_DUPLEX_BYTES - size;
    return fits ? duplex->in + offset % TW_DUPLEX_BYTES : NULL;
}

static bool add_island(tw_duplex *duplex, uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < duplex->island_count; i++) {
        if (duplex->islands[i].end == start) {
            duplex->islands[i].end = end;
            return true;
        }
    }
    if (duplex->island_count == TW_MAX_ISLANDS)
        return false;
    duplex->islands[duplex->island_count++] = (struct tw_island){start, end};
    return true;
}

bool tw_duplex_arrived(tw_duplex *duplex, uint64_t offset, size_t size)
{
    pthread_mutex_lock(&duplex->lock);
    bool added = add_island(duplex, offset, offset + size);
    uint64_t received = duplex->received;
    for (size_t i = 0; i < duplex->island_count;) {
        struct tw_island *island = &duplex->islands[i++];
        if (island->start <= received) {
            received = TW_MAX(received, island->end);
            *island = duplex->islands[--duplex->island_count];
            i = 0;
        }
    }
    duplex->received = received;
    pthread_mutex_unlock(&duplex->lock);
    return added;
}

bool tw_duplex_resume(tw_duplex *duplex, uint64_t received)
{
    if (received < duplex->acknowledged || received > duplex->written)
        return false;
    duplex->claimed = received;
    duplex->island_count = 0;
    return true;
}

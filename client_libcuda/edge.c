#include "client_libcuda/edge.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "client_libcuda/driver.h"

struct tw_edge {
    uint8_t *host, *copy;
    size_t size;
    LIST_ENTRY(tw_edge) link;
    uint8_t agreed[]; // what both sides held at the last merge
};

_Atomic unsigned tw_edge_count;
// No other lock is taken while this one is held.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tw_edge) all;

tw_edge *tw_edge_new(uint64_t host, uint64_t copy, uint64_t size)
{
    tw_edge *edge = malloc(sizeof *edge + size);
    if (!edge)
        return NULL;
    *edge = (tw_edge){.host = (uint8_t *)host, .copy = (uint8_t *)copy, .size = size};
    memcpy(edge->copy, memcpy(edge->agreed, edge->host, size), size);
    TW_LOCK(&lock);
    LIST_INSERT_HEAD(&all, edge, link);
    tw_edge_count++;
    return edge;
}

void tw_edge_free(tw_edge *edge)
{
    if (!edge)
        return;
    TW_LOCK(&lock);
    LIST_REMOVE(edge, link);
    tw_edge_count--;
    free(edge);
}

void tw_carry_changes(volatile uint8_t *to, const volatile uint8_t *from, uint8_t *agreed, size_t size)
{
    if (!memcmp((const void *)from, agreed, size))
        return;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = from[i];
        if (byte != agreed[i])
            to[i] = agreed[i] = byte;
    }
}

// CUDA lets a program free memory that is still registered.
static bool is_mapped(uint8_t *address)
{
    return !msync(address - (uintptr_t)address % (size_t)getpagesize(), 1, MS_ASYNC);
}

void tw_edges_merge_all(void)
{
    TW_LOCK(&lock);
    for (tw_edge *edge = LIST_FIRST(&all); edge; edge = LIST_NEXT(edge, link)) {
        if (edge->size && !is_mapped(edge->host))
            edge->size = 0;
        tw_carry_changes(edge->copy, edge->host, edge->agreed, edge->size);
        tw_carry_changes(edge->host, edge->copy, edge->agreed, edge->size);
    }
}

// Copies between pageable memory and the device, in pieces through the staging space. The device moves one
// piece while the processor moves the next, and a large copy is shared among several threads.
#ifndef TW_CLIENT_LIBCUDA_STAGING_H
#define TW_CLIENT_LIBCUDA_STAGING_H

#include <stdatomic.h>

#include "client_libcuda/driver.h"

enum {
    TW_LANES = 8
};

// One thread's share of the space: two slots, used in turn.
typedef struct tw_lane {
    pthread_mutex_t lock;
    unsigned turn;
    uint64_t last_use[2]; // tickets
} tw_lane;

typedef struct tw_staging {
    tw_lane lanes[TW_LANES];
    _Atomic unsigned turn;
    unsigned threads; // for one copy, at most
} tw_staging;

void tw_staging_init(tw_staging *staging);

// Both take a real stream whose context was entered, and a copy that was checked.

// Returns once the host memory may be changed.
CUresult tw_upload(CUstream stream, const Tw__Copy *copy);
// Returns once the bytes have arrived.
CUresult tw_download(CUstream stream, const Tw__Copy *copy);

// Within the program's own memory.
void tw_copy_on_host(const Tw__Copy *copy);

// Divides a copy into pieces of at most `piece_bytes`: some whole rows each, or a part of one row.
typedef struct tw_pieces {
    Tw__Copy whole;
    uint64_t width, height; // of a full piece
    uint64_t across, count;
} tw_pieces;

tw_pieces tw_pieces_of(const Tw__Copy *copy, uint64_t piece_bytes);
Tw__Copy tw_piece(const tw_pieces *pieces, uint64_t index);

// The two halves of a copy that passes through a buffer, where its rows lie close together.
Tw__Copy tw_into_buffer(Tw__Copy copy, uint64_t buffer);
Tw__Copy tw_out_of_buffer(Tw__Copy copy, uint64_t buffer);

#endif

#include "client_libcuda/staging.h"

#include <string.h>

#include "client_libcuda/context.h"

enum {
    SLOT_BYTES = TW_STAGING_BYTES / TW_LANES / 2,
    // Below this, a piece's submission costs more than the overlap gains.
    SMALLEST_PIECE = 256 << 10,
    // Starting a thread takes about as long as copying a tenth of this.
    BYTES_PER_THREAD = 4 << 20,
    // Uploads up to this travel in the command itself, and so never wait for a slot.
    INLINE_BYTES = 16 << 10,
    // Over a network, where that wait is a round trip, so do those that take several commands.
    REMOTE_INLINE_BYTES = 1 << 20,
};

typedef struct job {
    CUstream stream;
    bool is_upload;
    tw_pieces pieces;
    _Atomic uint64_t next;
    _Atomic CUresult result;
} job;

typedef struct slot {
    uint64_t here, there; // its address in this process, and its pointer for the worker
    uint64_t *last_use;
} slot;

void tw_staging_init(tw_staging *staging)
{
    for (size_t i = 0; i < TW_LANES; i++)
        staging->lanes[i] = (tw_lane){.lock = PTHREAD_MUTEX_INITIALIZER};
    // The worker and the program's other threads need processors too.
    unsigned half = tw_processors() / 2;
    staging->threads = TW_MAX(TW_MIN(half, TW_LANES), 1);
}

void tw_copy_on_host(const Tw__Copy *copy)
{
    for (uint64_t row = 0; row < copy->height; row++)
        memmove((void *)(copy->to + row * copy->to_pitch),
                (const void *)(copy->from + row * copy->from_pitch), copy->width);
}

tw_pieces tw_pieces_of(const Tw__Copy *copy, uint64_t piece_bytes)
{
    tw_pieces pieces = {.whole = *copy, .width = TW_MIN(copy->width, piece_bytes)};
    pieces.height = piece_bytes / pieces.width;
    pieces.across = (copy->width - 1) / pieces.width + 1;
    pieces.count = pieces.across * ((copy->height - 1) / pieces.height + 1);
    return pieces;
}

Tw__Copy tw_piece(const tw_pieces *pieces, uint64_t index)
{
    Tw__Copy piece = pieces->whole;
    uint64_t x = index % pieces->across * pieces->width, y = index / pieces->across * pieces->height;
    piece.to += y * piece.to_pitch + x;
    piece.from += y * piece.from_pitch + x;
    piece.width = TW_MIN(pieces->width, piece.width - x);
    piece.height = TW_MIN(pieces->height, piece.height - y);
    return piece;
}

Tw__Copy tw_into_buffer(Tw__Copy copy, uint64_t buffer)
{
    copy.to = buffer;
    copy.to_pitch = copy.width;
    return copy;
}

Tw__Copy tw_out_of_buffer(Tw__Copy copy, uint64_t buffer)
{
    copy.from = buffer;
    copy.from_pitch = copy.width;
    return copy;
}

static slot next_slot(CUcontext context, tw_lane *lane)
{
    lane->turn ^= 1;
    uint64_t offset = (2 * (uint64_t)(lane - context->staging.lanes) + lane->turn) * SLOT_BYTES;
    return (slot){(uint64_t)context->link.ring.shared + TW_STAGING_OFFSET + offset,
                  context->link.staging + offset, &lane->last_use[lane->turn]};
}

static bool next_piece(job *work, Tw__Copy *piece)
{
    uint64_t index = work->next++;
    if (index >= work->pieces.count)
        return false;
    *piece = tw_piece(&work->pieces, index);
    return true;
}

static CUresult send_half(CUstream stream, Tw__Copy half, const slot *space)
{
    return tw_submit(stream, &(Tw__Command)TW_COMMAND(COPY, .copy = &half), NULL, 0, space->last_use);
}

static CUresult upload_pieces(job *work, tw_lane *lane)
{
    CUcontext context = work->stream->handle.context;
    for (Tw__Copy piece; next_piece(work, &piece);) {
        slot space = next_slot(context, lane);
        TW_TRY(tw_wait(context, *space.last_use));
        Tw__Copy first_half = tw_into_buffer(piece, space.here);
        tw_copy_on_host(&first_half);
        TW_TRY(send_half(work->stream, tw_out_of_buffer(piece, space.there), &space));
    }
    return CUDA_SUCCESS;
}

static CUresult download_pieces(job *work, tw_lane *lane)
{
    CUcontext context = work->stream->handle.context;
    Tw__Copy arriving;
    const uint64_t *arrival = NULL;
    for (;;) {
        Tw__Copy piece;
        slot space;
        bool more = next_piece(work, &piece);
        if (more) {
            space = next_slot(context, lane);
            TW_TRY(tw_wait(context, *space.last_use));
            TW_TRY(send_half(work->stream, tw_into_buffer(piece, space.there), &space));
        }
        if (arrival) {
            TW_TRY(tw_wait(context, *arrival));
            tw_copy_on_host(&arriving);
        }
        if (!more)
            return CUDA_SUCCESS;
        arriving = tw_out_of_buffer(piece, space.here);
        arrival = space.last_use;
    }
}

// Locally the first lane's slots are the warm ones. Over a network it counts more to find one that is free.
static tw_lane *take_lane(CUcontext context)
{
    tw_staging *staging = &context->staging;
    size_t first = context->link.is_remote ? staging->turn++ : 0;
    for (size_t i = first; i < first + TW_LANES; i++) {
        if (!pthread_mutex_trylock(&staging->lanes[i % TW_LANES].lock))
            return &staging->lanes[i % TW_LANES];
    }
    pthread_mutex_lock(&staging->lanes[0].lock);
    return &staging->lanes[0];
}

static void *move_pieces(void *argument)
{
    job *work = argument;
    tw_lane *lane = take_lane(work->stream->handle.context);
    CUresult result = work->is_upload ? upload_pieces(work, lane) : download_pieces(work, lane);
    pthread_mutex_unlock(&lane->lock);
    if (result)
        work->result = result;
    return NULL;
}

static CUresult move(CUstream stream, const Tw__Copy *copy, bool is_upload)
{
    // A held stream would keep its lane from the others.
    TW_TRY(tw_pass_backlog(stream->handle.context, stream));
    uint64_t bytes = copy->width * copy->height;
    // Only two pieces are under way at a time, and they must cover a network's round trip.
    uint64_t piece_bytes = stream->handle.context->link.is_remote
                               ? SLOT_BYTES
                               : tw_align_up(TW_MIN(bytes / 8 + 1, SLOT_BYTES), SMALLEST_PIECE);
    job work = {.stream = stream, .is_upload = is_upload, .pieces = tw_pieces_of(copy, piece_bytes)};
    uint64_t threads = TW_MIN(bytes / BYTES_PER_THREAD, stream->handle.context->staging.threads);
    pthread_t helpers[TW_LANES];
    size_t started = 0;
    while (started + 1 < threads && tw_thread_start(&helpers[started], move_pieces, &work))
        started++;
    move_pieces(&work);
    while (started)
        pthread_join(helpers[--started], NULL);
    return work.result;
}

CUresult tw_upload(CUstream stream, const Tw__Copy *copy)
{
    CUcontext context = stream->handle.context;
    uint64_t largest = context->link.is_remote             ? REMOTE_INLINE_BYTES
                       : tw_backlog_holds(context, stream) ? TW_MAX_BULK
                                                           : INLINE_BYTES;
    if (copy->height > 1 || copy->width > largest)
        return move(stream, copy, true);
    for (uint64_t at = 0; at < copy->width; at += TW_MAX_BULK)
        TW_TRY(tw_submit(stream, &(Tw__Command)TW_COMMAND(WRITE, .write = copy->to + at),
                         (const void *)(copy->from + at), TW_MIN(copy->width - at, TW_MAX_BULK), NULL));
    return CUDA_SUCCESS;
}

CUresult tw_download(CUstream stream, const Tw__Copy *copy)
{
    return move(stream, copy, false);
}

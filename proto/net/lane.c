#include "proto/net/lane.h"

#include <openssl/err.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "proto/frame.h"

enum {
    RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
    // Holds a whole chunk's records, so that encrypting never has to wait and they leave in one call.
    BUFFER_BYTES = TW_LARGEST_CHUNK + RECORD_BYTES,
    ACKNOWLEDGE_BYTES = TW_DUPLEX_BYTES / 8,
    // AES-GCM's margin of safety shrinks with the bytes under one key.
    BYTES_PER_KEY = 256 << 20,
};

tw_lane *tw_lane_new(SSL *tls)
{
    int socket = SSL_get_rfd(tls);
    tw_lane *lane = malloc(sizeof *lane);
    BIO *buffer = BIO_new(BIO_f_buffer()), *sink = BIO_new_socket(socket, BIO_NOCLOSE);
    if (!lane || !buffer || !sink || BIO_set_write_buffer_size(buffer, BUFFER_BYTES) != 1) {
        BIO_free(buffer);
        BIO_free(sink);
        free(lane);
        tw_tls_free(tls);
        return NULL;
    }
    SSL_set0_wbio(tls, BIO_push(buffer, sink));
    SSL_set_read_ahead(tls, true);
    *lane = (tw_lane){.tls = tls, .socket = socket, .heard = tw_now()};
    return lane;
}

void tw_lane_free(tw_lane *lane)
{
    if (lane)
        tw_tls_free(lane->tls);
    free(lane);
}

short tw_lane_events(const tw_lane *lane)
{
    return lane->is_flushing ? POLLIN | POLLOUT : POLLIN;
}

static tw_lane_news failure_of(const tw_lane *lane, int result)
{
    int cause = SSL_get_error(lane->tls, result);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return TW_LANE_IDLE;
    ERR_clear_error();
    return TW_LANE_LOST;
}

tw_lane_news tw_lane_flush(tw_lane *lane)
{
    BIO *buffer = SSL_get_wbio(lane->tls);
    if (BIO_flush(buffer) != 1)
        return BIO_should_retry(buffer) ? TW_LANE_IDLE : TW_LANE_LOST;
    if (lane->sent_with_key >= BYTES_PER_KEY) {
        lane->sent_with_key = 0;
        SSL_key_update(lane->tls, SSL_KEY_UPDATE_NOT_REQUESTED);
    }
    int result = SSL_in_init(lane->tls) ? SSL_do_handshake(lane->tls) : 1;
    lane->is_flushing = result != 1;
    return result == 1 ? TW_LANE_MOVED : failure_of(lane, result);
}

// The header shares a record with the first bytes, so that a small chunk is one record.
static bool encrypt_chunk(tw_lane *lane, tw_chunk chunk, const void *bytes)
{
    uint8_t record[RECORD_BYTES];
    size_t first = TW_MIN(chunk.size, sizeof record - sizeof chunk), rest = chunk.size - first, written;
    chunk.version = TW_PROTOCOL_VERSION;
    memcpy(record, &chunk, sizeof chunk);
    if (first)
        memcpy(record + sizeof chunk, bytes, first);
    lane->is_flushing = true;
    lane->sent_with_key += sizeof chunk + chunk.size;
    return SSL_write_ex(lane->tls, record, sizeof chunk + first, &written) &&
           (!rest || SSL_write_ex(lane->tls, (const uint8_t *)bytes + first, rest, &written));
}

bool tw_lane_signal(tw_lane *lane, tw_chunk chunk, const char *reason)
{
    chunk.size = reason ? (uint32_t)strnlen(reason, TW_MAX_REASON) : 0;
    return encrypt_chunk(lane, chunk, reason) && tw_lane_flush(lane) != TW_LANE_LOST;
}

tw_lane_news tw_lane_send(tw_lane *lane, tw_duplex *duplex, size_t least)
{
    if (lane->is_flushing)
        return tw_lane_flush(lane);
    tw_chunk chunk = {.kind = TW_DATA, .consumed = duplex->consumed};
    tw_span bytes = tw_duplex_claim(duplex, least, &chunk.offset);
    uint64_t now = tw_now();
    if (!bytes.size && chunk.consumed - lane->told_consumed < ACKNOWLEDGE_BYTES &&
        now - lane->spoke < TW_HEARTBEAT)
        return TW_LANE_IDLE;
    chunk.size = (uint32_t)bytes.size;
    lane->told_consumed = chunk.consumed;
    lane->spoke = now;
    if (!encrypt_chunk(lane, chunk, bytes.bytes) || tw_lane_flush(lane) == TW_LANE_LOST)
        return TW_LANE_LOST;
    return bytes.size ? TW_LANE_MOVED : TW_LANE_IDLE;
}

static bool accept_header(tw_lane *lane, tw_duplex *duplex)
{
    const tw_chunk *chunk = &lane->chunk;
    if (chunk->kind != TW_DATA) {
        memset(lane->reason, 0, sizeof lane->reason);
        lane->payload = (uint8_t *)lane->reason;
        return chunk->size <= TW_MAX_REASON;
    }
    return duplex && tw_duplex_acknowledge(duplex, chunk->consumed) &&
           (!chunk->size || (lane->payload = tw_duplex_place(duplex, chunk->offset, chunk->size)));
}

// Reads at most one record.
static tw_lane_news receive_some(tw_lane *lane, tw_duplex *duplex)
{
    const tw_chunk *chunk = &lane->chunk;
    bool in_header = lane->have < sizeof *chunk;
    uint8_t *to =
        in_header ? (uint8_t *)&lane->chunk + lane->have : lane->payload + (lane->have - sizeof *chunk);
    size_t got;
    if (!SSL_read_ex(lane->tls, to, sizeof *chunk + (in_header ? 0 : chunk->size) - lane->have, &got))
        return failure_of(lane, 0);
    lane->have += got;
    if (lane->have >= sizeof chunk->version && chunk->version != TW_PROTOCOL_VERSION)
        return TW_LANE_FOREIGN;
    if (lane->have == sizeof *chunk && !accept_header(lane, duplex))
        return TW_LANE_ABUSED;
    if (lane->have < sizeof *chunk + chunk->size)
        return TW_LANE_MOVED;
    lane->have = 0;
    if (chunk->kind != TW_DATA)
        return TW_LANE_SIGNAL;
    return !chunk->size || tw_duplex_arrived(duplex, chunk->offset, chunk->size) ? TW_LANE_MOVED
                                                                                 : TW_LANE_ABUSED;
}

tw_lane_news tw_lane_receive(tw_lane *lane, tw_duplex *duplex)
{
    tw_lane_news news = receive_some(lane, duplex);
    if (news == TW_LANE_IDLE)
        return tw_now() - lane->heard > TW_SILENCE ? TW_LANE_LOST : TW_LANE_IDLE;
    lane->heard = tw_now();
    while (news == TW_LANE_MOVED && lane->have)
        news = receive_some(lane, duplex);
    return TW_MAX(news, TW_LANE_MOVED);
}

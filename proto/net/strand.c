#include "proto/net/strand.h"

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

tw_strand *tw_strand_new(SSL *tls)
{
    int socket = SSL_get_rfd(tls);
    tw_strand *strand = malloc(sizeof *strand);
    BIO *buffer = BIO_new(BIO_f_buffer()), *sink = BIO_new_socket(socket, BIO_NOCLOSE);
    if (!strand || !buffer || !sink || BIO_set_write_buffer_size(buffer, BUFFER_BYTES) != 1) {
        BIO_free(buffer);
        BIO_free(sink);
        free(strand);
        tw_tls_free(tls);
        return NULL;
    }
    SSL_set0_wbio(tls, BIO_push(buffer, sink));
    SSL_set_read_ahead(tls, true);
    *strand = (tw_strand){.tls = tls, .socket = socket, .heard = tw_now()};
    return strand;
}

void tw_strand_free(tw_strand *strand)
{
    if (strand)
        tw_tls_free(strand->tls);
    free(strand);
}

short tw_strand_events(const tw_strand *strand)
{
    return strand->is_flushing ? POLLIN | POLLOUT : POLLIN;
}

static tw_strand_news failure_of(const tw_strand *strand, int result)
{
    int cause = SSL_get_error(strand->tls, result);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return TW_STRAND_IDLE;
    ERR_clear_error();
    return TW_STRAND_LOST;
}

tw_strand_news tw_strand_flush(tw_strand *strand)
{
    BIO *buffer = SSL_get_wbio(strand->tls);
    if (BIO_flush(buffer) != 1)
        return BIO_should_retry(buffer) ? TW_STRAND_IDLE : TW_STRAND_LOST;
    if (strand->sent_with_key >= BYTES_PER_KEY) {
        strand->sent_with_key = 0;
        SSL_key_update(strand->tls, SSL_KEY_UPDATE_NOT_REQUESTED);
    }
    int result = SSL_in_init(strand->tls) ? SSL_do_handshake(strand->tls) : 1;
    strand->is_flushing = result != 1;
    return result == 1 ? TW_STRAND_MOVED : failure_of(strand, result);
}

// The header shares a record with the first bytes, so that a small chunk is one record.
static bool encrypt_chunk(tw_strand *strand, tw_chunk chunk, const void *bytes)
{
    uint8_t record[RECORD_BYTES];
    size_t first = TW_MIN(chunk.size, sizeof record - sizeof chunk), rest = chunk.size - first, written;
    chunk.version = TW_PROTOCOL_VERSION;
    memcpy(record, &chunk, sizeof chunk);
    if (first)
        memcpy(record + sizeof chunk, bytes, first);
    strand->is_flushing = true;
    strand->sent_with_key += sizeof chunk + chunk.size;
    return SSL_write_ex(strand->tls, record, sizeof chunk + first, &written) &&
           (!rest || SSL_write_ex(strand->tls, (const uint8_t *)bytes + first, rest, &written));
}

bool tw_strand_signal(tw_strand *strand, tw_chunk chunk, const char *reason)
{
    chunk.size = reason ? (uint32_t)strnlen(reason, TW_MAX_REASON) : 0;
    return encrypt_chunk(strand, chunk, reason) && tw_strand_flush(strand) != TW_STRAND_LOST;
}

tw_strand_news tw_strand_send(tw_strand *strand, tw_duplex *duplex, size_t least)
{
    if (strand->is_flushing)
        return tw_strand_flush(strand);
    tw_chunk chunk = {.kind = TW_DATA, .consumed = duplex->consumed};
    tw_span bytes = tw_duplex_claim(duplex, least, &chunk.offset);
    uint64_t now = tw_now();
    if (!bytes.size && chunk.consumed - strand->told_consumed < ACKNOWLEDGE_BYTES &&
        now - strand->spoke < TW_HEARTBEAT)
        return TW_STRAND_IDLE;
    chunk.size = (uint32_t)bytes.size;
    strand->told_consumed = chunk.consumed;
    strand->spoke = now;
    if (!encrypt_chunk(strand, chunk, bytes.bytes) || tw_strand_flush(strand) == TW_STRAND_LOST)
        return TW_STRAND_LOST;
    return bytes.size ? TW_STRAND_MOVED : TW_STRAND_IDLE;
}

static bool accept_header(tw_strand *strand, tw_duplex *duplex)
{
    const tw_chunk *chunk = &strand->chunk;
    if (chunk->kind != TW_DATA) {
        memset(strand->reason, 0, sizeof strand->reason);
        strand->payload = (uint8_t *)strand->reason;
        return chunk->size <= TW_MAX_REASON;
    }
    return duplex && tw_duplex_acknowledge(duplex, chunk->consumed) &&
           (!chunk->size || (strand->payload = tw_duplex_place(duplex, chunk->offset, chunk->size)));
}

// Reads at most one record.
static tw_strand_news receive_some(tw_strand *strand, tw_duplex *duplex)
{
    const tw_chunk *chunk = &strand->chunk;
    bool in_header = strand->have < sizeof *chunk;
    uint8_t *to = in_header ? (uint8_t *)&strand->chunk + strand->have
                            : strand->payload + (strand->have - sizeof *chunk);
    size_t got;
    if (!SSL_read_ex(strand->tls, to, sizeof *chunk + (in_header ? 0 : chunk->size) - strand->have, &got))
        return failure_of(strand, 0);
    strand->have += got;
    if (strand->have >= sizeof chunk->version && chunk->version != TW_PROTOCOL_VERSION)
        return TW_STRAND_FOREIGN;
    if (strand->have == sizeof *chunk && !accept_header(strand, duplex))
        return TW_STRAND_ABUSED;
    if (strand->have < sizeof *chunk + chunk->size)
        return TW_STRAND_MOVED;
    strand->have = 0;
    if (chunk->kind != TW_DATA)
        return TW_STRAND_SIGNAL;
    return !chunk->size || tw_duplex_arrived(duplex, chunk->offset, chunk->size) ? TW_STRAND_MOVED
                                                                                 : TW_STRAND_ABUSED;
}

// Unlike a read, this does not take the socket's lock, which the delivery of a packet needs.
static bool has_input(const tw_strand *strand)
{
    return SSL_has_pending(strand->tls) ||
           poll(&(struct pollfd){.fd = strand->socket, .events = POLLIN}, 1, 0) > 0;
}

tw_strand_news tw_strand_receive(tw_strand *strand, tw_duplex *duplex)
{
    tw_strand_news news = has_input(strand) ? receive_some(strand, duplex) : TW_STRAND_IDLE;
    if (news == TW_STRAND_IDLE)
        return tw_now() - strand->heard > TW_SILENCE ? TW_STRAND_LOST : TW_STRAND_IDLE;
    strand->heard = tw_now();
    while (news == TW_STRAND_MOVED && strand->have)
        news = receive_some(strand, duplex);
    return TW_MAX(news, TW_STRAND_MOVED);
}

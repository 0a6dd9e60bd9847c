#include "translate/unpack.h"

#include <lz4.h>
#include <string.h>
#include <zstd.h>

enum {
    SMALLEST_COST = 1024
};

// Room for `size` bytes and a NUL.
static char *take(tw_texts *texts, uint64_t size, tw_error *error)
{
    // Empty texts must reach the limit too.
    uint64_t cost = TW_MAX(size, SMALLEST_COST);
    if (cost > TW_MAX_PTX_BYTES - texts->bytes) {
        tw_error_set(error, TW_INVALID_IMAGE, "the module has more than %d MiB of code",
                     TW_MAX_PTX_BYTES >> 20);
        return NULL;
    }
    texts->bytes += cost;
    return tw_arena_alloc(&texts->arena, size + 1);
}

static bool expand(const tw_code *code, char *bytes, size_t *size, tw_error *error)
{
    if (code->packing == TW_ZSTD) {
        *size = ZSTD_decompress(bytes, *size, code->data.bytes, code->data.size);
        return !ZSTD_isError(*size) ||
               tw_fail(error, TW_INVALID_IMAGE, "the fatbin's zstd data is damaged: %s",
                       ZSTD_getErrorName(*size));
    }
    if (code->packing == TW_LZ4) {
        int length = LZ4_decompress_safe((const char *)code->data.bytes, bytes,
                                         (int)TW_MIN(code->data.size, (size_t)INT32_MAX), (int)*size);
        *size = (size_t)length;
        return length >= 0 || tw_fail(error, TW_INVALID_IMAGE, "the fatbin's LZ4 data is damaged");
    }
    if (*size)
        memcpy(bytes, code->data.bytes, *size);
    return true;
}

// Lines end in NULs. When the linker is given one text several times, it sets the copies end to end.
static bool add_section(tw_texts *texts, tw_span rest, tw_error *error)
{
    static const char heading[] = "\0.version";
    const size_t length = sizeof heading - 1;
    do {
        const uint8_t *own = memmem(rest.bytes, rest.size, heading + 1, length - 1);
        const uint8_t *next =
            own ? memmem(own, rest.size - (size_t)(own - rest.bytes), heading, length) : NULL;
        const size_t size = next ? (size_t)(next - rest.bytes) : rest.size;
        char *text = take(texts, size, error);
        if (!text)
            return false;
        for (size_t i = 0; i < size; i++)
            text[i] = (char)(rest.bytes[i] ? rest.bytes[i] : '\n');
        tw_push(&texts->arena, texts->sources, (tw_source){text, size});
        rest = (tw_span){rest.bytes + size, rest.size - size};
    } while (rest.size);
    return true;
}

static bool add_cubin(tw_texts *texts, tw_span cubin, tw_error *error)
{
    tw_elf elf;
    if (!tw_elf_open(&elf, cubin, error))
        return false;
    uint32_t before = texts->sources.count;
    tw_span section;
    for (size_t cursor = 0; tw_elf_next(&elf, TW_CUBIN_PTX_SECTION, &cursor, &section);) {
        if (!add_section(texts, section, error))
            return false;
    }
    return texts->sources.count > before || tw_fail_without_ptx(error);
}

bool tw_unpack(tw_texts *texts, const tw_code *code, tw_error *error)
{
    size_t size = code->packing == TW_PLAIN ? code->data.size : code->unpacked_size;
    char *bytes = take(texts, size, error);
    if (!bytes || !expand(code, bytes, &size, error))
        return false;
    if (code->is_cubin)
        return add_cubin(texts, (tw_span){(const uint8_t *)bytes, size}, error);
    // A fatbin pads its text with NULs.
    size = strnlen(bytes, size);
    bytes[size] = '\0';
    tw_push(&texts->arena, texts->sources, (tw_source){bytes, size});
    return true;
}

void tw_texts_free(tw_texts *texts)
{
    tw_arena_free(&texts->arena);
    *texts = (tw_texts){0};
}

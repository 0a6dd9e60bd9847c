// The file is one zstd frame of entries. Forms that differ in a modifier mostly give the same results, so an
// entry holds its difference from the most similar one before it, and bytes of equal rank stand together.
#include "tests/conformance/record.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/text.h"

enum {
    SEARCHED_ENTRIES = 1500,
    LEVEL = 22
};

typedef struct record_entry {
    uint64_t key;
    uint32_t size;
    uint32_t back; // how many entries before this one its base stands, or 0
    uint8_t bytes[];
} entry;

static uint64_t key_of(const form *one)
{
    uint64_t key = XXH64(one->text, strlen(one->text), 0);
    for (uint32_t row = 0; row < 16; row++) {
        uint64_t values[MAX_OPERANDS];
        row_values(one->inputs.kinds, one->inputs.count, row, values);
        key = XXH64(values, one->inputs.count * sizeof *values, key);
    }
    return key;
}

static uint32_t size_of(const form *one)
{
    uint32_t size = 0;
    for (unsigned i = 0; i < one->outputs.count; i++)
        size += one->outputs.kinds[i]->bits / 8 * (uint32_t)one->options.rows;
    return size;
}

static entry *add_entry(record *all, uint64_t key, uint32_t size)
{
    entry *new = tw_arena_alloc(&all->arena, sizeof *new + size);
    *new = (entry){key, size, 0};
    tw_push(&all->arena, all->entries, new);
    *tw_map_slot(&all->by_key, &all->arena, &key, sizeof key) = new;
    return new;
}

// Merges the bytes into the values and the values into the bytes, one of which is all zeros.
static void transpose(const form *one, uint8_t *bytes, uint64_t *values)
{
    size_t rows = (size_t)one->options.rows;
    for (unsigned i = 0; i < one->outputs.count; i++, values += rows)
        for (unsigned shift = 0; shift < one->outputs.kinds[i]->bits; shift += 8)
            for (size_t row = 0; row < rows; row++, bytes++) {
                values[row] |= (uint64_t)*bytes << shift;
                *bytes = (uint8_t)(values[row] >> shift);
            }
}

void record_add(record *all, const form *one, uint64_t *results)
{
    transpose(one, add_entry(all, key_of(one), size_of(one))->bytes, results);
}

uint64_t *record_find(const record *all, const form *one, tw_arena *arena)
{
    uint64_t key = key_of(one);
    entry *found = tw_map_get(&all->by_key, &key, sizeof key);
    if (!found || found->size != size_of(one))
        return NULL;
    uint64_t *results = tw_new(arena, uint64_t, one->outputs.count * (size_t)one->options.rows);
    transpose(one, found->bytes, results);
    return results;
}

static void toggle(uint8_t *bytes, const entry *base)
{
    for (uint32_t i = 0; i < base->size; i++)
        bytes[i] ^= base->bytes[i];
}

static uint32_t best_base(const record *all, uint32_t index)
{
    const entry *new = all->entries.at[index];
    uint32_t best = 0, least = 0;
    for (uint32_t i = 0; i < new->size; i++)
        least += new->bytes[i] != 0 && new->bytes[i] != UINT8_MAX;
    for (uint32_t back = 1; back <= TW_MIN(index, SEARCHED_ENTRIES) && least; back++) {
        const entry *base = all->entries.at[index - back];
        uint32_t different = 0;
        for (uint32_t i = 0; base->size == new->size &&i < new->size &&different < least; i++)
            different += new->bytes[i] != base->bytes[i];
        if (base->size == new->size && different < least) {
            least = different;
            best = back;
        }
    }
    return best;
}

void record_write(const record *all, const char *path)
{
    tw_text plain = {0};
    tw_each (i, all->entries) {
        const entry *next = all->entries.at[i];
        entry head = {next->key, next->size, best_base(all, i)};
        tw_text_add(&plain, &head, sizeof head);
        tw_text_add(&plain, next->bytes, head.size);
        if (head.back)
            toggle((uint8_t *)plain.bytes + plain.size - head.size, all->entries.at[i - head.back]);
    }
    tw_arena arena = {0};
    size_t room = ZSTD_compressBound(plain.size);
    char *packed = tw_arena_alloc(&arena, room);
    size_t size = ZSTD_compress(packed, room, plain.bytes, plain.size, LEVEL);
    FILE *file = ZSTD_isError(size) ? NULL : fopen(path, "wb");
    if (!file || fwrite(packed, 1, size, file) != size || fclose(file))
        err(EXIT_FAILURE, "cannot write %s", path);
    free(plain.bytes);
    tw_arena_free(&arena);
}

static bool read_entries(record *all, const char *at, size_t left)
{
    while (left >= sizeof(entry)) {
        entry head;
        memcpy(&head, at, sizeof head);
        if (head.size > left - sizeof head || head.back > all->entries.count)
            return false;
        const entry *base = head.back ? all->entries.at[all->entries.count - head.back] : NULL;
        if (base && base->size != head.size)
            return false;
        entry *new = add_entry(all, head.key, head.size);
        memcpy(new->bytes, at + sizeof head, head.size);
        if (base)
            toggle(new->bytes, base);
        at += sizeof head + head.size;
        left -= sizeof head + head.size;
    }
    return !left;
}

void record_read(record *all, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        err(EXIT_FAILURE, "%s", path);
    tw_text packed = {0};
    char piece[4096];
    for (size_t size; (size = fread(piece, 1, sizeof piece, file));)
        tw_text_add(&packed, piece, size);
    fclose(file);
    size_t size = ZSTD_getFrameContentSize(packed.bytes, packed.size);
    char *plain = size < TW_GIB ? malloc(size) : NULL;
    if (!plain || ZSTD_decompress(plain, size, packed.bytes, packed.size) != size ||
        !read_entries(all, plain, size))
        errx(EXIT_FAILURE, "%s is damaged", path);
    free(plain);
    free(packed.bytes);
}

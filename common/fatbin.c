#include "common/fatbin.h"

#include <string.h>

typedef struct fatbin_header {
    uint32_t magic;
    uint16_t version;
    uint16_t header_size;
    uint64_t entries_size;
} fatbin_header;

typedef struct entry_header {
    uint16_t kind;
    uint16_t version;
    uint32_t header_size;
    uint64_t padded_size;
    uint32_t packed_size;
    uint32_t unknown1;
    uint16_t minor, major;
    uint32_t target;
    uint64_t unknown2;
    uint64_t flags;
    uint64_t unknown3;
    uint64_t unpacked_size;
} entry_header;

enum {
    KIND_PTX = 1,
    KIND_CUBIN = 2,
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAGS_SPECIFIC = 0x300000, // a target such as sm_90a or sm_100f
};

bool tw_fail_without_ptx(tw_error *error)
{
    return tw_fail(error, TW_NO_BINARY,
                   "this code has machine code only, and Telewarp needs PTX: rebuild it with "
                   "nvcc -arch=sm_80, or add -gencode arch=compute_80,code=compute_80. "
                   "For PyTorch, use conda-forge's build; for llama.cpp, that or -DGGML_NATIVE=OFF");
}

static bool is_fatbin(tw_span image)
{
    return image.size >= 4 && !strncmp((const char *)image.bytes, "\x50\xed\x55\xba", 4);
}

static bool find_entries(tw_span image, tw_span *entries, tw_error *error)
{
    fatbin_header header;
    if (image.size < sizeof header || !is_fatbin(image))
        return tw_fail(error, TW_INVALID_IMAGE, "the fatbin has no header");
    memcpy(&header, image.bytes, sizeof header);
    if (header.version != 1)
        return tw_fail(error, TW_INVALID_IMAGE, "the fatbin has version %u, not 1", header.version);
    if (header.header_size < sizeof header || header.header_size > image.size ||
        header.entries_size > image.size - header.header_size)
        return tw_fail(error, TW_INVALID_IMAGE, "the fatbin is shorter than its header says");
    *entries = (tw_span){image.bytes + header.header_size, header.entries_size};
    return true;
}

bool tw_fatbins_remain(tw_span *section)
{
    while (section->size && !*section->bytes)
        *section = (tw_span){section->bytes + 1, section->size - 1};
    return section->size;
}

bool tw_fatbin_take(tw_span *section, tw_span *fatbin, tw_error *error)
{
    tw_span entries;
    if (!find_entries(*section, &entries, error))
        return false;
    *fatbin = (tw_span){section->bytes, (size_t)(entries.bytes - section->bytes) + entries.size};
    *section = (tw_span){section->bytes + fatbin->size, section->size - fatbin->size};
    return true;
}

static bool take_entry(tw_span *entries, entry_header *header, tw_code *code)
{
    if (entries->size < sizeof *header)
        return false;
    memcpy(header, entries->bytes, sizeof *header);
    if (header->header_size < sizeof *header || header->header_size > entries->size ||
        header->padded_size > entries->size - header->header_size)
        return false;
    *code = (tw_code){.data = {entries->bytes + header->header_size, header->padded_size},
                      .is_cubin = header->kind == KIND_CUBIN};
    if (header->flags & (FLAG_LZ4 | FLAG_ZSTD)) {
        code->packing = header->flags & FLAG_ZSTD ? TW_ZSTD : TW_LZ4;
        code->data.size = header->packed_size;
        code->unpacked_size = header->unpacked_size;
    }
    entries->bytes += header->header_size + header->padded_size;
    entries->size -= header->header_size + header->padded_size;
    return code->data.size <= header->padded_size;
}

static bool choose_cubin(tw_span image, tw_code *code, tw_error *error)
{
    tw_elf elf;
    if (!tw_elf_open(&elf, image, error))
        return false;
    *code = (tw_code){.data = elf.file, .is_cubin = true};
    size_t cursor = 0;
    tw_span section;
    return tw_elf_next(&elf, TW_CUBIN_PTX_SECTION, &cursor, &section) || tw_fail_without_ptx(error);
}

// Lower is better, and UINT64_MAX is of no use. Any PTX beats any cubin.
static uint64_t rank(const entry_header *header, const tw_code *code, uint32_t capability)
{
    tw_code inner;
    tw_error ignored;
    if (header->kind != KIND_PTX &&
        (!code->is_cubin || (code->packing == TW_PLAIN && !choose_cubin(code->data, &inner, &ignored))))
        return UINT64_MAX;
    uint64_t distance = header->target <= capability ? capability - header->target : header->target;
    return (uint64_t)code->is_cubin << 40 | distance << 1 | !!(header->flags & FLAGS_SPECIFIC);
}

static bool choose_entry(tw_span image, uint32_t capability, tw_code *code, tw_error *error)
{
    tw_span entries;
    if (!find_entries(image, &entries, error))
        return false;
    uint64_t best = UINT64_MAX;
    for (size_t index = 0; entries.size; index++) {
        entry_header header;
        tw_code candidate;
        if (!take_entry(&entries, &header, &candidate))
            return tw_fail(error, TW_INVALID_IMAGE, "entry %zu runs past the end of the fatbin", index);
        uint64_t place = rank(&header, &candidate, capability);
        if (place < best) {
            best = place;
            *code = candidate;
        }
    }
    return best != UINT64_MAX || tw_fail_without_ptx(error);
}

bool tw_image_choose(tw_span image, uint32_t capability, tw_code *code, tw_error *error)
{
    if (is_fatbin(image))
        return choose_entry(image, capability, code, error);
    if (tw_is_elf(image))
        return choose_cubin(image, code, error);
    *code = (tw_code){.data = {image.bytes, strnlen((const char *)image.bytes, image.size)}};
    return code->data.size || tw_fail(error, TW_INVALID_IMAGE, "the image is empty");
}

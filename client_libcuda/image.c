#include "client_libcuda/image.h"

#include <nettle/sha2.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"

// What nvcc puts around each fatbin of a program.
typedef struct wrapper {
    uint32_t magic;
    uint32_t version;
    const uint8_t *fatbin;
    const uint8_t *const *unlinked; // in version 2: the fatbins before linking, and then NULL
} wrapper;

// A bundle is this, and then a header and the data for each unit.
typedef struct bundle_header {
    char magic[8];
    uint64_t count;
} bundle_header;

typedef struct unit_header {
    uint64_t size, unpacked_size;
    uint32_t packing, is_cubin;
} unit_header;

static const char bundle_magic[8] = "\177TWLINK1";

bool tw_bundle_add(tw_bundle *bundle, const tw_code *unit, tw_error *error)
{
    bundle_header header = {0};
    unit_header added = {unit->data.size, unit->unpacked_size, unit->packing, unit->is_cubin};
    size_t at = TW_MAX(bundle->size, sizeof header), size = at + sizeof added + added.size;
    uint8_t *bytes = realloc(bundle->bytes, size);
    if (!bytes)
        return tw_fail(error, TW_OUT_OF_MEMORY, "out of memory");
    if (bundle->size)
        memcpy(&header, bytes, sizeof header);
    memcpy(header.magic, bundle_magic, sizeof header.magic);
    header.count++;
    memcpy(bytes, &header, sizeof header);
    memcpy(bytes + at, &added, sizeof added);
    memcpy(bytes + at + sizeof added, unit->data.bytes, added.size);
    *bundle = (tw_bundle){bytes, size};
    return true;
}

static bool take_bytes(tw_span *rest, size_t size, tw_span *taken)
{
    if (size > rest->size)
        return false;
    *taken = (tw_span){rest->bytes, size};
    *rest = (tw_span){rest->bytes + size, rest->size - size};
    return true;
}

static bool read_bundle(tw_image *image, tw_span rest, tw_error *error)
{
    bundle_header header = {0};
    tw_span part;
    if (take_bytes(&rest, sizeof header, &part))
        memcpy(&header, part.bytes, sizeof header);
    if (!header.count || header.count > rest.size / sizeof(unit_header))
        return tw_fail(error, TW_INVALID_IMAGE, "the linked image has a damaged header");
    if (!(image->units = calloc(header.count, sizeof *image->units)))
        return tw_fail(error, TW_OUT_OF_MEMORY, "out of memory");
    for (unit_header unit; image->count < header.count && take_bytes(&rest, sizeof unit, &part);) {
        memcpy(&unit, part.bytes, sizeof unit);
        if (!take_bytes(&rest, unit.size, &part))
            break;
        image->units[image->count++] =
            (tw_code){part, unit.unpacked_size, (tw_packing)unit.packing, unit.is_cubin};
    }
    return image->count == header.count || tw_fail(error, TW_INVALID_IMAGE, "the linked image is cut short");
}

static bool is_wrapper(tw_span data)
{
    // A file cannot hold one, since it consists of pointers.
    return data.size == TW_UNKNOWN_SIZE && !strncmp((const char *)data.bytes, "\xb1\x43\x62\x46", 4);
}

static bool read_units(tw_image *image, const uint8_t *const *starts, size_t count, size_t size,
                       tw_error *error)
{
    image->units = calloc(count, sizeof *image->units);
    if (!image->units)
        return tw_fail(error, TW_OUT_OF_MEMORY, "out of memory");
    for (size_t i = 0; i < count; i++) {
        // A unit without PTX may be one that no kernel needs. If it is needed, linking names what is missing.
        if (tw_image_choose((tw_span){starts[i], size}, tw_driver.capability, &image->units[image->count],
                            error))
            image->count++;
        else if (error->status != TW_NO_BINARY)
            return false;
    }
    return image->count;
}

CUresult tw_image_map(const char *path, tw_span *data)
{
    tw_error error;
    if (!tw_file_map(path, data, &error))
        return error.status == TW_NOT_FOUND ? CUDA_ERROR_FILE_NOT_FOUND : tw_report(&error);
    // A file of just that size would be taken for memory, and pointers in it followed.
    data->size -= data->size == TW_UNKNOWN_SIZE;
    return CUDA_SUCCESS;
}

bool tw_image_read(tw_image *image, tw_span data, tw_error *error)
{
    if (data.size >= sizeof bundle_magic &&
        !strncmp((const char *)data.bytes, bundle_magic, sizeof bundle_magic))
        return read_bundle(image, data, error);
    if (!is_wrapper(data))
        return read_units(image, &data.bytes, 1, data.size, error);
    wrapper outer;
    memcpy(&outer, data.bytes, sizeof outer);
    if (!outer.fatbin)
        return tw_fail(error, TW_INVALID_IMAGE, "the fatbin wrapper is empty");
    image->from_nvcc = true;
    size_t count = 0;
    while (outer.version == 2 && outer.unlinked && outer.unlinked[count])
        count++;
    return read_units(image, count ? outer.unlinked : &outer.fatbin, count ? count : 1, data.size, error);
}

bool tw_image_keep(tw_image *image, tw_error *error)
{
    size_t size = 1;
    for (size_t i = 0; i < image->count; i++)
        size += image->units[i].data.size;
    uint8_t *next = image->copy = malloc(size);
    for (size_t i = 0; next && i < image->count; i++) {
        tw_span *data = &image->units[i].data;
        data->bytes = memcpy(next, data->bytes, data->size);
        next += data->size;
    }
    return next || tw_fail(error, TW_OUT_OF_MEMORY, "out of memory");
}

void tw_image_free(tw_image *image)
{
    free(image->units);
    free(image->copy);
    *image = (tw_image){0};
}

// A daemon on another machine keeps each unit under its digest.
static CUresult send_unit(const tw_code *unit, tw_link *link, bool with_bytes)
{
    for (size_t at = 0; with_bytes && at < unit->data.size; at += TW_MAX_BULK)
        TW_TRY(tw_link_send(link, &(Tw__Command)TW_COMMAND(CODE_BYTES, .code_bytes = &tw_nothing),
                            unit->data.bytes + at, TW_MIN(unit->data.size - at, TW_MAX_BULK), NULL));
    Tw__Code code = TW_MESSAGE(code, .packing = unit->packing, .unpacked_size = unit->unpacked_size,
                               .is_cubin = unit->is_cubin);
    uint8_t digest[16];
    if (link->is_remote && unit->data.size) {
        struct sha256_ctx hash;
        sha256_init(&hash);
        sha256_update(&hash, unit->data.size, unit->data.bytes);
        sha256_digest(&hash, sizeof digest, digest);
        code.digest = (ProtobufCBinaryData){sizeof digest, digest};
    }
    return tw_link_send(link, &(Tw__Command)TW_COMMAND(CODE, .code = &code), NULL, 0, NULL);
}

static Tw__Reply *load(const tw_image *image, tw_link *link, uint32_t program, bool with_bytes,
                       tw_error *error)
{
    // Sending fails only with a fault of the link, which the call then reports.
    for (size_t i = 0; i < image->count && !send_unit(&image->units[i], link, with_bytes);)
        i++;
    Tw__Load wish = TW_MESSAGE(load, .program = program, .check = !image->from_nvcc);
    return tw_link_call(link, (tw_request){.command = TW_COMMAND(LOAD, .load = &wish)}, error);
}

Tw__Reply *tw_image_load(const tw_image *image, tw_link *link, uint32_t program, tw_error *error)
{
    Tw__Reply *reply = load(image, link, program, !link->is_remote, error);
    return !reply && link->is_remote && error->status == TW_NOT_FOUND
               ? load(image, link, program, true, error)
               : reply;
}

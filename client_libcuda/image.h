// The code that a program gave us, reduced to the parts that a worker needs.
#ifndef TW_CLIENT_LIBCUDA_IMAGE_H
#define TW_CLIENT_LIBCUDA_IMAGE_H

#include "client_libcuda/link.h"
#include "common/fatbin.h"

// All zeros is empty.
typedef struct tw_image {
    tw_code *units; // one, or one for each translation unit of relocatable code
    size_t count;
    void *copy;     // what the units point into, if it is ours
    bool from_nvcc; // part of a program, and so not worth checking before use
} tw_image;

// Maps a file for tw_image_read, until tw_file_unmap. Logs a failure, other than that the file is missing.
CUresult tw_image_map(const char *path, tw_span *data);
// Points into `data`, whose size may be TW_UNKNOWN_SIZE.
bool tw_image_read(tw_image *image, tw_span data, tw_error *error);
// Makes the image independent of that data.
bool tw_image_keep(tw_image *image, tw_error *error);
void tw_image_free(tw_image *image);

// What the linker makes: several units as one image, which tw_image_read accepts. All zeros is empty.
typedef struct tw_bundle {
    uint8_t *bytes; // from malloc
    size_t size;
} tw_bundle;

bool tw_bundle_add(tw_bundle *bundle, const tw_code *unit, tw_error *error);

// Gives the reply to the load. Only one thread at a time may do this on one link.
Tw__Reply *tw_image_load(const tw_image *image, tw_link *link, uint32_t program, tw_error *error);

#endif

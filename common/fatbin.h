// Finds the PTX in what CUDA programs hand to the driver: a fatbin, a cubin or plain text. Nothing is
// copied or decompressed here; translate/unpack.h does that.
#ifndef TW_COMMON_FATBIN_H
#define TW_COMMON_FATBIN_H

#include "common/elf_file.h"

// The driver API gives no sizes. An image is then trusted to be as long as its own headers say, up to this.
#define TW_UNKNOWN_SIZE ((size_t)4 << 30)

// The section of a cubin in which -lineinfo leaves the PTX, with a NUL after each line.
#define TW_CUBIN_PTX_SECTION ".nv_debug_ptx_txt"
// The section of an object or a program that has the fatbins of nvcc -rdc.
#define TW_RELOCATABLE_SECTION "__nv_relfatbin"

enum {
    TW_DEFAULT_CAPABILITY = 80
};

typedef enum tw_packing {
    TW_PLAIN,
    TW_LZ4,
    TW_ZSTD
} tw_packing;

// PTX, or a cubin that may have PTX inside.
typedef struct tw_code {
    tw_span data;
    uint64_t unpacked_size; // when it is compressed
    tw_packing packing;
    bool is_cubin;
} tw_code;

// The linker sets fatbins end to end in a section, with zeros for alignment. This skips the zeros.
bool tw_fatbins_remain(tw_span *section);
// Takes the fatbin at the start of the section off it.
bool tw_fatbin_take(tw_span *section, tw_span *fatbin, tw_error *error);

// Picks the code that suits a device of this capability (80 for 8.0): the highest target that is not above
// it, or else the lowest. Fails with TW_INVALID_IMAGE or TW_NO_BINARY.
bool tw_image_choose(tw_span image, uint32_t capability, tw_code *code, tw_error *error);

// Records TW_NO_BINARY with advice on rebuilding, and is false.
bool tw_fail_without_ptx(tw_error *error);

#endif

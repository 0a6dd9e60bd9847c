// Kernels of our own that copy and fill, for shapes that would take the driver a command for each row,
// and one that stamps flags.
#include "server/device/internal.h"

// One thread moves one element. With no source it stores `word`. The parameters are a struct arguments.
#define MOVE_KERNEL(bytes, type, registers)                                                    \
    ".version 7.0\n.target sm_80\n.address_size 64\n"                                          \
    ".visible .entry move" #bytes "(.param .u64 to, .param .u64 to_pitch, .param .u64 from,\n" \
    "    .param .u64 from_pitch, .param .u64 width, .param .u32 height, .param .u32 word)\n"   \
    "{\n"                                                                                      \
    "    .reg .pred %p; .reg .b32 %a, %b, %c, %d, %y; .reg .b64 %x, %row, %at, %t;\n"          \
    "    mov.u32 %a, %ctaid.x; mov.u32 %b, %ntid.x; mov.u32 %c, %tid.x;\n"                     \
    "    cvt.u64.u32 %x, %c; mad.wide.u32 %x, %a, %b, %x; mul.lo.u64 %x, %x, " #bytes ";\n"    \
    "    mov.u32 %a, %ctaid.y; mov.u32 %b, %ntid.y; mov.u32 %c, %tid.y;\n"                     \
    "    mad.lo.u32 %y, %a, %b, %c; cvt.u64.u32 %row, %y;\n"                                   \
    "    ld.param.u64 %t, [width]; setp.ge.u64 %p, %x, %t; @%p bra done;\n"                    \
    "    ld.param.u32 %a, [height]; setp.ge.u32 %p, %y, %a; @%p bra done;\n"                   \
    "    ld.param.u32 %a, [word]; mov.b32 %b, %a; mov.b32 %c, %a; mov.b32 %d, %a;\n"           \
    "    ld.param.u64 %at, [from]; setp.eq.u64 %p, %at, 0; @%p bra store;\n"                   \
    "    ld.param.u64 %t, [from_pitch]; mad.lo.u64 %t, %t, %row, %x; add.u64 %at, %at, %t;\n"  \
    "    ld.global" type " " registers ", [%at];\n"                                            \
    "store:\n"                                                                                 \
    "    ld.param.u64 %at, [to];\n"                                                            \
    "    ld.param.u64 %t, [to_pitch]; mad.lo.u64 %t, %t, %row, %x; add.u64 %at, %at, %t;\n"    \
    "    st.global" type " [%at], " registers ";\n"                                            \
    "done:\n"                                                                                  \
    "    ret;\n"                                                                               \
    "}\n"

#define STAMP_KERNEL                                                                  \
    ".version 7.0\n.target sm_80\n.address_size 64\n"                                 \
    ".visible .entry stamp(.param .u64 counter, .param .u64 to, .param .u32 tag)\n"   \
    "{\n"                                                                             \
    "    .reg .b32 %tag, %number; .reg .b64 %at, %stamp;\n"                           \
    "    ld.param.u64 %at, [counter]; atom.global.add.u32 %number, [%at], 1;\n"       \
    "    ld.param.u32 %tag, [tag]; mov.b64 %stamp, {%tag, %number};\n"                \
    "    ld.param.u64 %at, [to]; st.volatile.global.u64 [%at], %stamp; membar.sys;\n" \
    "}\n"

#define SOURCE(text)           \
    {                          \
        text, sizeof(text) - 1 \
    }

static const tw_source sources[] = {
    SOURCE(MOVE_KERNEL(16, ".v4.u32", "{%a, %b, %c, %d}")),
    SOURCE(MOVE_KERNEL(4, ".u32", "%a")),
    SOURCE(MOVE_KERNEL(2, ".u16", "%a")),
    SOURCE(MOVE_KERNEL(1, ".u8", "%a")),
    SOURCE(STAMP_KERNEL),
};

static const struct element {
    uint32_t bytes;
    const char *kernel;
} elements[] = {{16, "move16"}, {4, "move4"}, {2, "move2"}, {1, "move1"}};

struct arguments {
    uint64_t to, to_pitch, from, from_pitch, width;
    uint32_t height, word;
};

enum {
    BLOCK_THREADS = 256,
    NARROW_BLOCK_WIDTH = 8,
    MAX_GRID_Y = 65535
};

static tw_kernel *find_kernel(tw_context *context, const char *name, tw_error *error)
{
    if (!context->mover)
        context->mover = tw_context_load(context, sources, TW_COUNT(sources), false, error);
    if (!context->mover)
        return NULL;
    context->mover->takes_addresses = true;
    return tw_program_kernel(context->mover, name, error);
}

bool tw_move_stamp(tw_context *context, uint32_t stream, uint64_t counter, uint64_t to, uint32_t tag,
                   tw_error *error)
{
    const uint64_t arguments[] = {counter, to, tag};
    tw_launch launch = {.kernel = find_kernel(context, "stamp", error),
                        .grid = {1, 1, 1},
                        .block = {1, 1, 1},
                        .parameters = arguments,
                        .parameter_bytes = sizeof arguments};
    return launch.kernel && tw_context_launch(context, stream, &launch, error);
}

bool tw_move_rows(tw_context *context, uint32_t stream, const tw_copy *rows, uint32_t word, tw_error *error)
{
    const struct element *element = elements;
    while ((rows->to | rows->to_pitch | rows->from | rows->from_pitch | rows->width) % element->bytes)
        element++;
    uint64_t columns = rows->width / element->bytes;
    uint32_t block_x = columns < BLOCK_THREADS / 2 && rows->height > 1 ? NARROW_BLOCK_WIDTH : BLOCK_THREADS;
    uint32_t block_y = BLOCK_THREADS / block_x;
    tw_kernel *kernel = find_kernel(context, element->kernel, error);
    if (!kernel)
        return false;

    uint64_t band = (uint64_t)MAX_GRID_Y * block_y;
    for (uint64_t y = 0; y < rows->height; y += band) {
        struct arguments arguments = {
            .to = rows->to + y * rows->to_pitch,
            .to_pitch = rows->to_pitch,
            .from = rows->from ? rows->from + y * rows->from_pitch : 0,
            .from_pitch = rows->from_pitch,
            .width = rows->width,
            .height = (uint32_t)TW_MIN(rows->height - y, band),
            .word = word,
        };
        tw_launch launch = {
            .kernel = kernel,
            .grid = {(uint32_t)((columns - 1) / block_x + 1), (arguments.height - 1) / block_y + 1, 1},
            .block = {block_x, block_y, 1},
            .parameters = &arguments,
            .parameter_bytes = sizeof arguments,
        };
        if (!tw_context_launch(context, stream, &launch, error))
            return false;
    }
    return true;
}

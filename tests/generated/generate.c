// Makes a whole program from a seed: its shape, its memory, and the frames of its functions.
#include <string.h>

#include "tests/generated/builder.h"

enum {
    INPUT_BYTES = 1024,
    MAX_THREADS = 4096, // in the grid
};

// Where the arguments and the results of a call stand in the host's ARGUMENTS memory.
enum {
    AT_BUFFER = 0,
    AT_POINTER = 8,
    AT_RECORD = 16,
    AT_UNIFORM = 32,
    AT_RESULT = 48,
};

static void choose_shape(builder *build)
{
    static const unsigned blocks[][3] = {
        {32, 1, 1}, {64, 1, 1}, {128, 1, 1}, {256, 1, 1}, {16, 16, 1}, {8, 4, 2},  {32, 3, 1},  {96, 1, 1},
        {1, 1, 64}, {33, 1, 1}, {31, 1, 1},  {1, 1, 1},   {7, 5, 3},   {20, 9, 1}, {512, 1, 1}, {32, 32, 1}};
    program *code = build->code;
    unsigned *block = code->launch.block, *grid = code->launch.grid;
    memcpy(block, PICK(build, blocks), sizeof blocks[0]);
    if (chance(build, 4)) {
        block[0] = 1 + below(build, 100);
        block[1] = 1 + below(build, 3);
        block[2] = 1 + below(build, 2);
    }
    code->threads = block[0] * block[1] * block[2];
    code->blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        grid[axis] = 1 + below(build, TW_MIN(axis ? 2 : 4, MAX_THREADS / code->threads / code->blocks));
        code->blocks *= grid[axis];
    }
}

static void lay_out_memory(builder *build)
{
    program *code = build->code;
    area *areas = build->areas;
    uint32_t slot = code->threads > 512 ? 16 : 32, small = 1 + below(build, 2);
    value rest = variable("rest", SHARED_REST, 0);
    areas[INPUT] = (area){".global", .size = INPUT_BYTES};
    areas[GLOBAL_CELLS] = (area){".global", .size = CELLS * 8};
    areas[RESULT_SLOT] = (area){".global", .size = RESULT_BYTES, .per_thread = true};
    areas[GLOBAL_SLOT] = (area){".global", .size = 32, .per_thread = true};
    areas[GLOBAL_BYTES] = (area){".global", .size = 3 - small, .per_thread = true};
    areas[SHARED_SLOT] = (area){".shared", variable("slots", SHARED_SLOTS, 0), 0, slot, true, WITH(shared)};
    areas[SHARED_CELLS] =
        (area){".shared", rest, 0, CELLS * 8, false, WITH(shared) | WITH(barrier) | WITH(atomic)};
    areas[SHARED_BYTES] = (area){".shared", rest, CELLS * 8, small, true, WITH(shared)};
    areas[CONSTANT_TABLE] = (area){".const", variable("constants", CONSTANTS, 0), .size = TABLE_BYTES};
    areas[VARIABLE_TABLE] = (area){".global", variable("variables", VARIABLES, 0), .size = TABLE_BYTES};
    areas[PARAMETER_BYTES] = (area){".param", variable("bytes", PARAMETERS, 0), .size = GPU_PARAMETER_BYTES};
    code->slot_bytes = code->threads * slot;
    code->rest_bytes = CELLS * 8 + code->threads * small;
    code->launch.dynamic_shared = has(build, WITH(shared)) && chance(build, 3) ? code->slot_bytes : 0;

    static const unsigned in_buffer[] = {INPUT, GLOBAL_CELLS, RESULT_SLOT, GLOBAL_SLOT, GLOBAL_BYTES};
    for (size_t i = 0; i < TW_COUNT(in_buffer); i++) {
        area *next = &areas[in_buffer[i]];
        next->offset = (uint32_t)code->launch.size;
        code->launch.size += next->size * (next->per_thread ? code->threads * code->blocks : 1);
    }
    code->results_offset = areas[RESULT_SLOT].offset;
}

static void fill_randomly(builder *build, uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)below(build, 256);
}

static void fill_memory(builder *build)
{
    gpu_launch *launch = &build->code->launch;
    uint8_t *buffer = launch->buffer = tw_arena_alloc(&build->code->arena, launch->size);
    fill_randomly(build, buffer, launch->size);
    fill_randomly(build, launch->bytes, sizeof launch->bytes);
    fill_randomly(build, build->code->table, TABLE_BYTES);
    for (size_t i = 0; i < CELLS; i++)
        memcpy(buffer + build->areas[GLOBAL_CELLS].offset + i * 8, &(uint64_t){CELL_START}, 8);
}

static value special(builder *build, unsigned number)
{
    static const char *const names[] = {"tid", "ntid", "ctaid", "nctaid"};
    const char *name =
        number == LANEID ? "%laneid" : spell(build, "%%%s.%c", names[number / 3], "xyz"[number % 3]);
    return op1(build, MOVE, (value){'%', number, name});
}

static value linear_index(builder *build, unsigned indexes, unsigned sizes)
{
    value index = special(build, indexes + 2);
    for (unsigned axis = 2; axis--;) {
        value size = special(build, sizes + axis), own = special(build, indexes + axis);
        index = op3(build, MAD, index, size, own);
    }
    return index;
}

static void open_function(builder *build, const char *head)
{
    function *self = &build->functions[build->current];
    self->label = fresh(build, 'L');
    emit_bare(build, LABEL, head)->operands[0] = self->label;
    value frame = variable("frame", (memory)(LOCALS + build->current), 0);
    build->areas[LOCAL_SLOT] = (area){".local", frame, 0, LOCAL_BYTES, false, WITH(local)};
    if (has(build, WITH(local)))
        emit_bare(build, TEXT, spell(build, "    .local .align 16 .b8 frame[%d];", LOCAL_BYTES));
    build->thread = linear_index(build, TID, NTID);
    build->first_thread = op2(build, MUL, linear_index(build, CTAID, NCTAID), constant(build->code->threads));
    build->lane = chance(build, 2) ? special(build, LANEID) : op2(build, AND, build->thread, constant(31));
}

static void fill_slot(builder *build, const area *where)
{
    if (!has(build, where->needs))
        return;
    value address = part_of(build, where, build->thread);
    for (uint32_t offset = 0; offset < where->size; offset += 16)
        emit_access(build, STORE, where->space, address, offset, TW_MIN(where->size, 4),
                    build->words + offset / 8, where->size < 16 ? 1 : 4);
}

static void absorb_slot(builder *build, const area *where)
{
    if (!has(build, where->needs))
        return;
    value address = part_of(build, where, build->thread);
    for (uint32_t offset = 0; offset < where->size; offset += 8)
        absorb(build, load(build, where->space, address, offset, TW_MIN(where->size, 8)));
}

// Gives every register that statements use a first value. Their numbers all come before that of `end`.
static void start_state(builder *build, value word, value wide, value pointer)
{
    for (size_t i = 0; i < TW_COUNT(build->words); i++)
        word = build->words[i] =
            op3(build, FUNNEL, op2(build, MUL, word, constant(0x9e3779b1)), word, constant(11));
    build->longs[0] = op1(build, MOVE64, wide);
    build->longs[1] = op3(build, MAD_WIDE, build->words[1], build->words[4], wide);
    for (size_t i = 0; i < TW_COUNT(build->flags); i++)
        build->flags[i] = op2(build, GREATER, build->words[i], build->words[i + 3]);
    for (size_t i = 0; i < TW_COUNT(build->pointers) && has(build, WITH(generic)); i++)
        build->pointers[i] = i == 0 && pointer.type ? pointer : own_pointer(build);
    build->end = fresh(build, 'L');
    fill_slot(build, &build->areas[LOCAL_SLOT]);
}

static void add_statements(builder *build, const scope *here, uint32_t count)
{
    for (build->budget = (int)count; build->budget > 0;)
        add_statement(build, here);
}

static value argument(const char *name, uint32_t offset)
{
    return variable(name, ARGUMENTS, offset);
}

static void store_argument(builder *build, value name, uint32_t offset, unsigned width, value data)
{
    emit_access(build, STORE, ".param", name, offset, width, &data, 1);
}

void add_call(builder *build, const scope *here)
{
    if (!build->current)
        return;
    unsigned index = below(build, build->current);
    const function *callee = &build->functions[index];
    if (callee->level < here->level)
        return;
    value record = argument("record_out", AT_RECORD), result = argument("result_in", AT_RESULT);
    emit_bare(build, TEXT,
              "    {\n    .param .b64 buffer_out;\n    .param .b64 pointer_out;\n"
              "    .param .align 8 .b8 record_out[16];\n    .param .b32 uniform_out;");
    emit_bare(build, TEXT,
              callee->returns_pair ? "    .param .align 8 .b8 result_in[16];" : "    .param .b32 result_in;");
    store_argument(build, argument("buffer_out", AT_BUFFER), 0, 8, build->buffer);
    store_argument(build, argument("pointer_out", AT_POINTER), 0, 8,
                   has(build, WITH(generic)) ? PICK(build, build->pointers) : build->buffer);
    store_argument(build, record, 0, 4, any_word(build));
    store_argument(build, record, 5, 1, any_word(build));
    store_argument(build, record, 6, 2, any_word(build));
    store_argument(build, record, 8, 8, PICK(build, build->longs));
    store_argument(build, argument("uniform_out", AT_UNIFORM), 0, 4,
                   here->level == BLOCK ? here->uniform : constant(0));
    const char *ptx =
        spell(build, "call%s (result_in), function%u, (buffer_out, pointer_out, record_out, uniform_out)",
              here->level == BLOCK ? ".uni" : "", index);
    emit_bare(build, CALL, ptx)->operands[0] = callee->label;
    value word = load(build, ".param", result, 0, 4);
    value wide = callee->returns_pair ? load(build, ".param", result, 8, 8) : NOTHING;
    emit_bare(build, TEXT, "    }");
    absorb(build, word);
    if (wide.type)
        absorb(build, wide);
}

static void return_state(builder *build, const function *self)
{
    value word = op1(build, NARROW, op2(build, XOR64, build->longs[0], build->longs[1]));
    for (size_t i = 0; i < TW_COUNT(build->words); i++)
        word = op3(build, MAD, word, constant(31), build->words[i]);
    store_argument(build, argument("result", AT_RESULT), 0, 4, word);
    if (self->returns_pair)
        store_argument(build, argument("result", AT_RESULT), 8, 8, build->longs[0]);
    emit_bare(build, RETURN, "ret");
    emit_bare(build, TEXT, "}");
}

// A function calls only those before it. One that is as uniform as a block may hold barriers and shuffles.
static void add_function(builder *build, uint32_t size)
{
    function *self = &build->functions[build->current];
    self->level = chance(build, 3) ? BLOCK : THREAD;
    self->returns_pair = chance(build, 2);
    open_function(build,
                  spell(build,
                        ".func (.param %s) function%u(.param .b64 buffer_in, .param .b64 pointer_in,\n"
                        "    .param .align 8 .b8 record[16], .param .b32 uniform)",
                        self->returns_pair ? ".align 8 .b8 result[16]" : ".b32 result", build->current));
    build->buffer = load(build, ".param", argument("buffer_in", AT_BUFFER), 0, 8);
    value record = argument("record", AT_RECORD), word = load(build, ".param", record, 0, 4);
    word = op2(build, ADD, word, load(build, ".param", record, 5, 1));
    word = op2(build, XOR, word, load(build, ".param", record, 6, 2));
    value wide = load(build, ".param", record, 8, 8);
    value pointer = load(build, ".param", argument("pointer_in", AT_POINTER), 0, 8);
    value uniform = load(build, ".param", argument("uniform", AT_UNIFORM), 0, 4);
    start_state(build, word, wide, pointer);
    scope top = {self->level,      uniform,      constant(UINT32_MAX),
                 .depth = 1,       .repeats = 8, .targets = {build->end},
                 .target_count = 1};
    add_statements(build, &top, size);
    place(build, build->end);
    return_state(build, self);
}

static void fill_cells(builder *build)
{
    const area *cells = &build->areas[SHARED_CELLS];
    value index = op1(build, MOVE, build->thread), top = fresh(build, 'L'), end = fresh(build, 'L');
    value start = op1(build, MOVE64, constant(CELL_START));
    place(build, top);
    branch(build, end, op2(build, BELOW, index, constant(CELLS)), true);
    value address = part_of(build, &(area){cells->space, cells->base, .size = 8, .per_thread = true}, index);
    emit_access(build, STORE, cells->space, address, 0, 8, &start, 1);
    assign(build, ADD, index, index, constant(build->code->threads), NOTHING);
    branch(build, top, NOTHING, false);
    place(build, end);
    barrier(build);
}

static void add_kernel(builder *build, uint32_t size)
{
    build->in_kernel = true;
    build->code->entry = build->code->code.count;
    // The bound keeps the compiler from using more registers than a large block can have.
    bool large = build->code->threads > 256;
    open_function(build,
                  large ? spell(build, GPU_PTX_ENTRY ".maxntid %u", build->code->threads) : GPU_PTX_ENTRY);
    value generic = load(build, ".param", variable("buffer", BUFFER_POINTER, 0), 0, 8);
    build->buffer = fresh(build, 'x');
    emit(build, MOVE64, "cvta.to.global.u64", build->buffer, generic, NOTHING, NOTHING);
    value own = part_of(build, &build->areas[GLOBAL_SLOT], build->thread),
          word = load(build, ".global", own, 0, 4);
    start_state(build, word, load(build, ".global", own, 8, 8), NOTHING);
    fill_slot(build, &build->areas[SHARED_SLOT]);
    fill_slot(build, &build->areas[SHARED_BYTES]);
    bool has_cells = has(build, build->areas[SHARED_CELLS].needs);
    if (has_cells)
        fill_cells(build);

    value uniform = load(build, ".param", build->areas[PARAMETER_BYTES].base, 0, 4);
    uniform = op3(build, MAD, build->first_thread, constant(0x85ebca6b), uniform);
    scope top = {BLOCK, uniform, constant(UINT32_MAX), .repeats = 1};
    add_statements(build, &top, size);

    if (has_cells)
        add_exchange(build, &top);
    absorb_slot(build, &build->areas[SHARED_SLOT]);
    absorb_slot(build, &build->areas[SHARED_BYTES]);
    absorb_slot(build, &build->areas[LOCAL_SLOT]);
    store_results(build);
    place(build, build->end);
    emit_bare(build, RETURN, "ret");
    emit_bare(build, TEXT, "}");
}

// A tame program has either tangles, or threads that wait for each other.
static void tame(builder *build)
{
    uint32_t waits = WITH(barrier) | WITH(warp);
    if (chance(build, 4))
        build->features &= ~waits;
    if (build->features & waits)
        build->features &= ~WITH(tangle);
}

void program_generate(program *new, const recipe *from)
{
    *new = (program){0};
    builder build = {.code = new, .from = from, .random = from->seed};
    // Each program leaves out about a quarter of the features, so that the others meet more often.
    build.features = below(&build, UINT32_MAX);
    build.features = (build.features | build.features >> 16) & ~from->without;
    if (!from->wild)
        tame(&build);
    choose_shape(&build);
    lay_out_memory(&build);
    fill_memory(&build);
    unsigned functions = has(&build, WITH(call)) ? 1 + below(&build, MAX_FUNCTIONS - 1) : 0;
    for (; build.current < functions; build.current++)
        add_function(&build, from->size / 8);
    add_kernel(&build, from->size - functions * (from->size / 8));
}

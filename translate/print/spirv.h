// A SPIR-V module under construction, shared by the files that print one.
#ifndef TW_TRANSLATE_PRINT_SPIRV_H
#define TW_TRANSLATE_PRINT_SPIRV_H

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.h>

#include "translate/print/structure.h"

// Newer than the headers of the oldest system that we build on.
enum {
    TW_SPV_MAXIMALLY_RECONVERGES = 6023,
};

// In the order of the module.
typedef enum tw_section {
    TW_CAPABILITIES,
    TW_EXTENSIONS,
    TW_HEADING,
    TW_DECORATIONS,
    TW_GLOBALS,
    TW_VARIABLES, // the function's start
    TW_CODE,
    TW_SECTIONS
} tw_section;

typedef tw_list(uint32_t) tw_words;

typedef struct tw_spirv {
    tw_ir *ir;
    tw_words sections[TW_SECTIONS];
    tw_words interface;
    tw_map unique;
    uint32_t last_id, glsl, frame;
    uint32_t types[TW_TYPE_COUNT];
    bool has_half_arithmetic;
    uint32_t *values, *variables; // by id in the IR
    uint32_t *tiles;              // by the id of a tile's load: its cooperative matrix
} tw_spirv;

#define TW_WORDS(...) \
    (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)
// An instruction with no result, in any section.
#define EMIT(section, opcode, ...) tw_spirv_emit(s, section, opcode, TW_WORDS(__VA_ARGS__))
// An instruction of the function, with a result.
#define COMPUTE(opcode, type, ...) tw_spirv_result(s, TW_CODE, opcode, type, TW_WORDS(__VA_ARGS__))
// A type (for which `type` is 0) or a constant, made once.
#define UNIQUE(opcode, type, ...) tw_spirv_unique(s, opcode, type, TW_WORDS(__VA_ARGS__))
#define TYPE(type) tw_spirv_type(s, type)
#define WORD(number) UNIQUE(SpvOpConstant, TYPE(TW_I32), number)
#define POINTER(storage, type) UNIQUE(SpvOpTypePointer, 0, storage, type)
#define HAS(feature) tw_has(&s->ir->caps, TW_HAS_##feature)

void tw_spirv_emit(tw_spirv *s, tw_section section, SpvOp opcode, const uint32_t *words, size_t count);
uint32_t tw_spirv_result(tw_spirv *s, tw_section section, SpvOp opcode, uint32_t type, const uint32_t *words,
                         size_t count);
uint32_t tw_spirv_unique(tw_spirv *s, SpvOp opcode, uint32_t type, const uint32_t *words, size_t count);
// A place to keep an id for this key. It is 0 at first.
uint32_t *tw_spirv_memo(tw_spirv *s, const uint32_t *key, size_t count);
void tw_spirv_add_string(tw_spirv *s, tw_words *words, const char *text);
// `extension` may be NULL.
void tw_spirv_require(tw_spirv *s, uint32_t capability, const char *extension);
// For a capability that SPIR-V 1.5 has of its own, and 1.3 only with the extension.
void tw_spirv_require_promoted(tw_spirv *s, uint32_t capability, const char *extension);
void tw_spirv_extension(tw_spirv *s, const char *extension);
uint32_t tw_spirv_type(tw_spirv *s, tw_type type);
uint32_t tw_spirv_global(tw_spirv *s, SpvStorageClass storage, uint32_t type);
// A structure of one member, laid out as a block.
uint32_t tw_spirv_block(tw_spirv *s, uint32_t member);
// With a stride, unless that is 0.
uint32_t tw_spirv_array(tw_spirv *s, uint32_t element, uint32_t length, uint32_t stride);

uint32_t tw_spirv_operand(tw_spirv *s, const tw_value *value);
// These print one value and give its id.
uint32_t tw_spirv_value(tw_spirv *s, const tw_value *value);
uint32_t tw_spirv_memory(tw_spirv *s, const tw_value *value);
uint32_t tw_spirv_product(tw_spirv *s, const tw_value *value, const uint32_t *operands);
// `memory` has the pointer, and then the memory operands.
uint32_t tw_spirv_tile(tw_spirv *s, const tw_value *value, const uint32_t *memory, size_t count);

#endif

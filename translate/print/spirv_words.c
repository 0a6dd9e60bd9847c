// SPIR-V's instructions, types and declarations.
#include <string.h>

#include "translate/print/spirv.h"

static void begin(tw_spirv *s, tw_section section, SpvOp opcode, size_t count)
{
    tw_push(s->ir->arena, s->sections[section], (uint32_t)(count + 1) << SpvWordCountShift | opcode);
}

static void add_words(tw_spirv *s, tw_section section, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tw_push(s->ir->arena, s->sections[section], words[i]);
}

void tw_spirv_emit(tw_spirv *s, tw_section section, SpvOp opcode, const uint32_t *words, size_t count)
{
    begin(s, section, opcode, count);
    add_words(s, section, words, count);
}

uint32_t tw_spirv_result(tw_spirv *s, tw_section section, SpvOp opcode, uint32_t type, const uint32_t *words,
                         size_t count)
{
    const uint32_t id = ++s->last_id;
    begin(s, section, opcode, count + 1 + (type != 0));
    add_words(s, section, &type, type != 0);
    add_words(s, section, &id, 1);
    add_words(s, section, words, count);
    return id;
}

uint32_t *tw_spirv_memo(tw_spirv *s, const uint32_t *key, size_t count)
{
    void **slot = tw_map_slot(&s->unique, s->ir->arena, key, count * sizeof *key);
    return *slot = *slot ? *slot : tw_new(s->ir->arena, uint32_t, 1);
}

uint32_t tw_spirv_unique(tw_spirv *s, SpvOp opcode, uint32_t type, const uint32_t *words, size_t count)
{
    uint32_t key[4] = {opcode, type};
    for (size_t i = 0; i < count; i++)
        key[2 + i] = words[i];
    uint32_t *id = tw_spirv_memo(s, key, 2 + count);
    return *id = *id ? *id : tw_spirv_result(s, TW_GLOBALS, opcode, type, words, count);
}

void tw_spirv_add_string(tw_spirv *s, tw_words *words, const char *text)
{
    for (size_t at = 0, length = strlen(text); at <= length; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, text + at, TW_MIN(length - at, sizeof word));
        tw_push(s->ir->arena, *words, word);
    }
}

void tw_spirv_extension(tw_spirv *s, const char *extension)
{
    tw_words name = {0};
    tw_spirv_add_string(s, &name, extension);
    if (!(*tw_spirv_memo(s, name.at, name.count))++)
        tw_spirv_emit(s, TW_EXTENSIONS, SpvOpExtension, name.at, name.count);
}

void tw_spirv_require(tw_spirv *s, uint32_t capability, const char *extension)
{
    if ((*tw_spirv_memo(s, TW_WORDS(SpvOpCapability, capability)))++)
        return;
    EMIT(TW_CAPABILITIES, SpvOpCapability, capability);
    if (extension)
        tw_spirv_extension(s, extension);
}

void tw_spirv_require_promoted(tw_spirv *s, uint32_t capability, const char *extension)
{
    tw_spirv_require(s, capability, HAS(VULKAN12) ? NULL : extension);
}

static uint32_t declare_type(tw_spirv *s, tw_type type)
{
    if (type == TW_F64)
        tw_spirv_require(s, SpvCapabilityFloat64, NULL);
    switch (type) {
    case TW_VOID:
        return tw_spirv_unique(s, SpvOpTypeVoid, 0, NULL, 0);
    case TW_BOOL:
        return tw_spirv_unique(s, SpvOpTypeBool, 0, NULL, 0);
    case TW_I32:
    case TW_I64:
        return UNIQUE(SpvOpTypeInt, 0, tw_bits(type), 0);
    case TW_V4:
        return UNIQUE(SpvOpTypeVector, 0, TYPE(TW_I32), 4);
    default:
        return UNIQUE(SpvOpTypeFloat, 0, tw_bits(type));
    }
}

uint32_t tw_spirv_type(tw_spirv *s, tw_type type)
{
    if (!s->types[type])
        s->types[type] = declare_type(s, type);
    return s->types[type];
}

uint32_t tw_spirv_global(tw_spirv *s, SpvStorageClass storage, uint32_t type)
{
    const uint32_t id =
        tw_spirv_result(s, TW_GLOBALS, SpvOpVariable, POINTER(storage, type), TW_WORDS(storage));
    if (HAS(VULKAN12) || storage == SpvStorageClassInput)
        tw_push(s->ir->arena, s->interface, id);
    return id;
}

uint32_t tw_spirv_block(tw_spirv *s, uint32_t member)
{
    const uint32_t id = tw_spirv_result(s, TW_GLOBALS, SpvOpTypeStruct, 0, &member, 1);
    EMIT(TW_DECORATIONS, SpvOpDecorate, id, SpvDecorationBlock);
    EMIT(TW_DECORATIONS, SpvOpMemberDecorate, id, 0, SpvDecorationOffset, 0);
    return id;
}

uint32_t tw_spirv_array(tw_spirv *s, uint32_t element, uint32_t length, uint32_t stride)
{
    const uint32_t id =
        tw_spirv_result(s, TW_GLOBALS, SpvOpTypeArray, 0, TW_WORDS(element, WORD(TW_MAX(length, 1))));
    if (stride)
        EMIT(TW_DECORATIONS, SpvOpDecorate, id, SpvDecorationArrayStride, stride);
    return id;
}

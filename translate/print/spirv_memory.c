// Loads, stores, atomics and barriers, in Vulkan's memory model or in the older one of GLSL.
#include "translate/print/spirv.h"

// How the memory is seen.
static uint32_t element_type(tw_spirv *s, const tw_value *value)
{
    const uint32_t bytes = value->access.bytes;
    if (bytes >= 4)
        return TYPE(value->op == TW_STORE ? value->arg[1]->type : value->type);
    tw_spirv_require(s, bytes == 1 ? SpvCapabilityInt8 : SpvCapabilityInt16, NULL);
    if (value->access.space == TW_DEVICE && bytes == 1)
        tw_spirv_require_promoted(s, SpvCapabilityStorageBuffer8BitAccess, "SPV_KHR_8bit_storage");
    else if (value->access.space == TW_DEVICE)
        tw_spirv_require(s, SpvCapabilityStorageBuffer16BitAccess, NULL);
    else
        tw_spirv_require(s,
                         bytes == 1 ? SpvCapabilityWorkgroupMemoryExplicitLayout8BitAccessKHR
                                    : SpvCapabilityWorkgroupMemoryExplicitLayout16BitAccessKHR,
                         NULL);
    return UNIQUE(SpvOpTypeInt, 0, bytes * 8, 0);
}

static uint32_t shared_pointer(tw_spirv *s, uint32_t element, uint32_t bytes, uint32_t index)
{
    const bool has_views = tw_has(&s->ir->caps, TW_HAS_SHARED_VIEWS);
    uint32_t *view = tw_spirv_memo(s, TW_WORDS(SpvOpVariable, SpvStorageClassWorkgroup, element));
    if (!*view) {
        const uint32_t array = tw_spirv_array(s, element, s->ir->shared_bytes / bytes, has_views ? bytes : 0);
        *view = tw_spirv_global(s, SpvStorageClassWorkgroup, has_views ? tw_spirv_block(s, array) : array);
        if (has_views) {
            tw_spirv_require(s, SpvCapabilityWorkgroupMemoryExplicitLayoutKHR,
                             "SPV_KHR_workgroup_memory_explicit_layout");
            EMIT(TW_DECORATIONS, SpvOpDecorate, *view, SpvDecorationAliased);
        }
    }
    const uint32_t type = POINTER(SpvStorageClassWorkgroup, element);
    return has_views ? COMPUTE(SpvOpAccessChain, type, *view, WORD(0), index)
                     : COMPUTE(SpvOpAccessChain, type, *view, index);
}

// What the block around device memory is decorated with.
typedef enum view_kind {
    PLAIN_VIEW,
    READ_ONLY_VIEW,
    COHERENT_VIEW,
    VOLATILE_VIEW, // and coherent
} view_kind;

// In the older model, barriers and fences publish only what is coherent, and any store may precede one.
static view_kind view_for(tw_spirv *s, const tw_value *value)
{
    if (value->access.order == TW_READ_ONLY)
        return READ_ONLY_VIEW;
    if (HAS(MEMORY_MODEL))
        return PLAIN_VIEW;
    return value->access.order >= TW_RELAXED ? VOLATILE_VIEW : COHERENT_VIEW;
}

static uint32_t view_block(tw_spirv *s, uint32_t member, view_kind kind)
{
    const uint32_t block = tw_spirv_block(s, member);
    if (kind == READ_ONLY_VIEW)
        EMIT(TW_DECORATIONS, SpvOpMemberDecorate, block, 0, SpvDecorationNonWritable);
    if (kind >= COHERENT_VIEW)
        EMIT(TW_DECORATIONS, SpvOpMemberDecorate, block, 0, SpvDecorationCoherent);
    if (kind == VOLATILE_VIEW)
        EMIT(TW_DECORATIONS, SpvOpMemberDecorate, block, 0, SpvDecorationVolatile);
    return block;
}

static uint32_t endless_array(tw_spirv *s, uint32_t element, uint32_t bytes)
{
    const uint32_t array = tw_spirv_result(s, TW_GLOBALS, SpvOpTypeRuntimeArray, 0, &element, 1);
    EMIT(TW_DECORATIONS, SpvOpDecorate, array, SpvDecorationArrayStride, bytes);
    return array;
}

static uint32_t raw_pointer(tw_spirv *s, uint32_t element, view_kind kind, uint32_t address)
{
    const SpvStorageClass storage = SpvStorageClassPhysicalStorageBuffer;
    if (kind == PLAIN_VIEW)
        return COMPUTE(SpvOpConvertUToPtr, POINTER(storage, element), address);
    uint32_t *block = tw_spirv_memo(s, TW_WORDS(SpvOpTypeStruct, element, kind));
    if (!*block)
        *block = view_block(s, element, kind);
    const uint32_t whole = COMPUTE(SpvOpConvertUToPtr, POINTER(storage, *block), address);
    return COMPUTE(SpvOpAccessChain, POINTER(storage, element), whole, WORD(0));
}

// A cooperative matrix is loaded from an array.
static uint32_t tile_pointer(tw_spirv *s, uint32_t element, uint32_t bytes, uint32_t address)
{
    const SpvStorageClass storage = SpvStorageClassPhysicalStorageBuffer;
    uint32_t *block = tw_spirv_memo(s, TW_WORDS(SpvOpTypeRuntimeArray, element));
    if (!*block)
        *block = tw_spirv_block(s, endless_array(s, element, bytes));
    const uint32_t whole = COMPUTE(SpvOpConvertUToPtr, POINTER(storage, *block), address);
    return COMPUTE(SpvOpAccessChain, POINTER(storage, element), whole, WORD(0), WORD(0));
}

// The one buffer is bound once and declared for each type and kind. It is small enough for 32-bit offsets.
static uint32_t pool_pointer(tw_spirv *s, uint32_t element, uint32_t bytes, view_kind kind, uint32_t offset)
{
    const SpvStorageClass storage = SpvStorageClassStorageBuffer;
    uint32_t *view = tw_spirv_memo(s, TW_WORDS(SpvOpVariable, storage, element, kind));
    if (!*view) {
        *view = tw_spirv_global(s, storage, view_block(s, endless_array(s, element, bytes), kind));
        EMIT(TW_DECORATIONS, SpvOpDecorate, *view, SpvDecorationDescriptorSet, 0);
        EMIT(TW_DECORATIONS, SpvOpDecorate, *view, SpvDecorationBinding, 0);
        EMIT(TW_DECORATIONS, SpvOpDecorate, *view, SpvDecorationAliased);
    }
    const uint32_t low = COMPUTE(SpvOpUConvert, TYPE(TW_I32), offset);
    const uint32_t index =
        COMPUTE(SpvOpShiftRightLogical, TYPE(TW_I32), low, WORD((uint32_t)__builtin_ctz(bytes)));
    return COMPUTE(SpvOpAccessChain, POINTER(storage, element), *view, WORD(0), index);
}

static uint32_t pointer_to(tw_spirv *s, const tw_value *value, uint32_t element)
{
    const uint32_t address = tw_spirv_operand(s, value->arg[0]);
    if (value->access.space == TW_SHARED)
        return shared_pointer(s, element, value->access.bytes, address);
    if (value->access.tile_stride && HAS(ADDRESSES))
        return tile_pointer(s, element, value->access.bytes, address);
    if (value->access.space == TW_DEVICE && HAS(ADDRESSES))
        return raw_pointer(s, element, view_for(s, value), address);
    if (value->access.space == TW_DEVICE)
        return pool_pointer(s, element, value->access.bytes, view_for(s, value), address);
    if (!s->frame) {
        const uint32_t type =
            POINTER(SpvStorageClassFunction, tw_spirv_array(s, element, s->ir->local_bytes / 4, 0));
        s->frame = tw_spirv_result(s, TW_VARIABLES, SpvOpVariable, type, TW_WORDS(SpvStorageClassFunction));
    }
    return COMPUTE(SpvOpAccessChain, POINTER(SpvStorageClassFunction, element), s->frame, address);
}

static uint32_t scope_of(tw_spirv *s, tw_access access)
{
    return WORD(access.scope == TW_SCOPE_BLOCK || access.space == TW_SHARED ? SpvScopeWorkgroup
                                                                            : SpvScopeDevice);
}

static uint32_t atomic(tw_spirv *s, const tw_value *value)
{
    static const SpvOp opcodes[] = {
        SpvOpAtomicIAdd,   SpvOpAtomicAnd,  SpvOpAtomicOr,   SpvOpAtomicXor,      SpvOpAtomicUMin,
        SpvOpAtomicUMax,   SpvOpAtomicSMin, SpvOpAtomicSMax, SpvOpAtomicExchange, SpvOpAtomicCompareExchange,
        SpvOpAtomicFAddEXT};
    const uint32_t type = TYPE(value->type), pointer = pointer_to(s, value, type),
                   scope = scope_of(s, value->access);
    const uint32_t relaxed = WORD(SpvMemorySemanticsMaskNone), x = tw_spirv_operand(s, value->arg[1]);
    if (value->type == TW_I64)
        tw_spirv_require(s, SpvCapabilityInt64Atomics, NULL);
    else if (value->type != TW_I32)
        tw_spirv_require(
            s, value->type == TW_F32 ? SpvCapabilityAtomicFloat32AddEXT : SpvCapabilityAtomicFloat64AddEXT,
            "SPV_EXT_shader_atomic_float_add");
    if (value->access.atomic == TW_ATOMIC_CAS)
        return COMPUTE(SpvOpAtomicCompareExchange, type, pointer, scope, relaxed, relaxed, x,
                       tw_spirv_operand(s, value->arg[2]));
    return COMPUTE(opcodes[value->access.atomic], type, pointer, scope, relaxed, x);
}

static bool can_be_atomic(tw_spirv *s, tw_access access)
{
    if (access.order < TW_RELAXED || access.space == TW_LOCAL || access.bytes != 8)
        return access.order >= TW_RELAXED && access.space != TW_LOCAL && access.bytes == 4;
    const bool has_it =
        tw_has(&s->ir->caps, access.space == TW_SHARED ? TW_HAS_SHARED_ATOMIC64 : TW_HAS_ATOMIC64);
    if (has_it)
        tw_spirv_require(s, SpvCapabilityInt64Atomics, NULL);
    return has_it;
}

// Appends the memory operands, and gives the new count.
static size_t add_operands(tw_spirv *s, const tw_value *value, uint32_t *words, size_t count)
{
    const tw_access access = value->access;
    uint32_t *mask = &words[count++];
    const bool is_private = access.space == TW_LOCAL || access.order == TW_READ_ONLY;
    const bool is_watched = access.order >= TW_RELAXED && access.space != TW_LOCAL;
    *mask = (HAS(MEMORY_MODEL) && !is_private ? SpvMemoryAccessNonPrivatePointerMask : 0) |
            (is_watched ? SpvMemoryAccessVolatileMask : 0);
    if (access.space == TW_DEVICE) {
        *mask |= SpvMemoryAccessAlignedMask;
        words[count++] = access.bytes;
    }
    if (HAS(MEMORY_MODEL) && is_watched) {
        *mask |= value->op == TW_LOAD ? SpvMemoryAccessMakePointerVisibleMask
                                      : SpvMemoryAccessMakePointerAvailableMask;
        words[count++] = scope_of(s, access);
    }
    return count;
}

static uint32_t load_or_store(tw_spirv *s, const tw_value *value)
{
    const uint32_t element = element_type(s, value), is_small = value->access.bytes < 4;
    const uint32_t semantics = HAS(MEMORY_MODEL) ? SpvMemorySemanticsVolatileMask : 0;
    uint32_t words[5] = {pointer_to(s, value, element)};
    if (value->access.tile_stride)
        return tw_spirv_tile(s, value, words, add_operands(s, value, words, 1));
    if (value->op == TW_LOAD) {
        if (can_be_atomic(s, value->access))
            return COMPUTE(SpvOpAtomicLoad, element, words[0], scope_of(s, value->access), WORD(semantics));
        const uint32_t loaded =
            tw_spirv_result(s, TW_CODE, SpvOpLoad, element, words, add_operands(s, value, words, 1));
        return is_small ? COMPUTE(SpvOpUConvert, TYPE(TW_I32), loaded) : loaded;
    }
    words[1] = tw_spirv_operand(s, value->arg[1]);
    words[1] = is_small ? COMPUTE(SpvOpUConvert, element, words[1]) : words[1];
    if (can_be_atomic(s, value->access))
        EMIT(TW_CODE, SpvOpAtomicStore, words[0], scope_of(s, value->access), WORD(semantics), words[1]);
    else
        tw_spirv_emit(s, TW_CODE, SpvOpStore, words, add_operands(s, value, words, 2));
    return 0;
}

uint32_t tw_spirv_memory(tw_spirv *s, const tw_value *value)
{
    if (tw_is_access(value))
        return value->op == TW_ATOMIC ? atomic(s, value) : load_or_store(s, value);
    const bool spares_device = value->op == TW_BARRIER && value->imm && !s->ir->needs.scratch_bytes;
    const uint32_t semantics = WORD(
        SpvMemorySemanticsAcquireReleaseMask | SpvMemorySemanticsWorkgroupMemoryMask |
        (HAS(MEMORY_MODEL) ? SpvMemorySemanticsMakeAvailableMask | SpvMemorySemanticsMakeVisibleMask : 0) |
        (spares_device ? 0 : SpvMemorySemanticsUniformMemoryMask));
    if (value->op == TW_FENCE) {
        EMIT(TW_CODE, SpvOpMemoryBarrier, scope_of(s, value->access), semantics);
    } else {
        const uint32_t scope = WORD(value->op == TW_BARRIER ? SpvScopeWorkgroup : SpvScopeSubgroup);
        EMIT(TW_CODE, SpvOpControlBarrier, scope, scope, semantics);
    }
    return 0;
}

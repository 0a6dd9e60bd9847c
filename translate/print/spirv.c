// Prints SPIR-V 1.5 or 1.3 for Vulkan: the control flow, and the module around the function.
#include "translate/print/spirv.h"

enum {
    VERSION_1_3 = 0x10300,
    VERSION_1_5 = 0x10500,
};

static bool print_nodes(tw_spirv *s, const tw_nodes *nodes, uint32_t loop_end);

static void print_arm(tw_spirv *s, const tw_nodes *nodes, uint32_t label, uint32_t next, uint32_t loop_end)
{
    EMIT(TW_CODE, SpvOpLabel, label);
    if (print_nodes(s, nodes, loop_end))
        EMIT(TW_CODE, SpvOpBranch, next);
}

static void print_if(tw_spirv *s, const tw_node *node, uint32_t loop_end)
{
    const uint32_t yes = ++s->last_id, end = ++s->last_id, no = node->otherwise.count ? ++s->last_id : end;
    const uint32_t condition = tw_spirv_operand(s, node->condition);
    EMIT(TW_CODE, SpvOpSelectionMerge, end,
         node->has_rare_arm ? SpvSelectionControlDontFlattenMask : SpvSelectionControlMaskNone);
    EMIT(TW_CODE, SpvOpBranchConditional, condition, yes, no);
    print_arm(s, &node->body, yes, end, loop_end);
    if (no != end)
        print_arm(s, &node->otherwise, no, end, loop_end);
    EMIT(TW_CODE, SpvOpLabel, end);
}

static bool ends_in_break(const tw_nodes *nodes)
{
    return nodes->count && nodes->at[nodes->count - 1]->kind == TW_NODE_BREAK;
}

// Takes a last break out of the body, and gives its `if` for the back edge to test.
static tw_node *take_last_break(tw_spirv *s, tw_nodes *body, bool *breaks_if_true)
{
    uint32_t count = body->count;
    while (count && body->at[count - 1]->kind == TW_NODE_CODE)
        count--;
    tw_node *test = count ? body->at[count - 1] : NULL;
    if (!test || test->kind != TW_NODE_IF || ends_in_break(&test->body) == ends_in_break(&test->otherwise))
        return NULL;
    *breaks_if_true = ends_in_break(&test->body);
    (*breaks_if_true ? &test->body : &test->otherwise)->count--;
    for (uint32_t i = count; i < body->count; i++)
        tw_push(s->ir->arena, *(*breaks_if_true ? &test->otherwise : &test->body), body->at[i]);
    body->count = count;
    return test;
}

// An exit that no launch takes. No value of the loop then dominates what follows it, so each leaves through a
// phi. Lavapipe gives an invariant value none, and then loses it.
static void print_idle_exit(tw_spirv *s, uint32_t body, uint32_t loop_end)
{
    const uint32_t label = ++s->last_id;
    EMIT(TW_CODE, SpvOpBranch, label);
    EMIT(TW_CODE, SpvOpLabel, label);
    const uint32_t groups = tw_spirv_value(s, &(tw_value){.op = TW_GROUPS, .type = TW_I32});
    // Each loop has a number of its own, or the outer loop's test would decide the inner one's.
    const uint32_t never = COMPUTE(SpvOpIEqual, TYPE(TW_BOOL), groups, WORD(~label));
    EMIT(TW_CODE, SpvOpBranchConditional, never, loop_end, body);
}

static void print_loop(tw_spirv *s, tw_node *node)
{
    const uint32_t header = ++s->last_id, body = ++s->last_id, again = ++s->last_id, end = ++s->last_id;
    bool breaks_if_true = false;
    const tw_node *test = node->is_tested_last ? take_last_break(s, &node->body, &breaks_if_true) : NULL;
    // Otherwise the driver decides: the products' tiles are fitted to its unrolling.
    const bool stays_rolled = node->block->stays_rolled && tw_is_very_large(s->ir);
    EMIT(TW_CODE, SpvOpBranch, header);
    EMIT(TW_CODE, SpvOpLabel, header);
    EMIT(TW_CODE, SpvOpLoopMerge, end, again,
         stays_rolled ? SpvLoopControlDontUnrollMask : SpvLoopControlMaskNone);
    if (tw_has(&s->ir->caps, TW_HAS_LOOP_RESULTS))
        EMIT(TW_CODE, SpvOpBranch, body);
    else
        print_idle_exit(s, body, end);
    print_arm(s, &node->body, body, again, end);
    EMIT(TW_CODE, SpvOpLabel, again);
    if (test)
        EMIT(TW_CODE, SpvOpBranchConditional, tw_spirv_operand(s, test->condition),
             breaks_if_true ? end : header, breaks_if_true ? header : end);
    else
        EMIT(TW_CODE, SpvOpBranch, header);
    EMIT(TW_CODE, SpvOpLabel, end);
}

// False when the list ends with a jump of its own.
static bool print_nodes(tw_spirv *s, const tw_nodes *nodes, uint32_t loop_end)
{
    tw_each (i, *nodes) {
        tw_node *node = nodes->at[i];
        switch (node->kind) {
        case TW_NODE_CODE:
            tw_each_value (value, node->block)
                s->values[value->id] = tw_spirv_value(s, value);
            break;
        case TW_NODE_IF:
            print_if(s, node, loop_end);
            break;
        case TW_NODE_LOOP:
            print_loop(s, node);
            break;
        case TW_NODE_CALL: // only OpenCL C has these
            break;
        case TW_NODE_BREAK:
            EMIT(TW_CODE, SpvOpBranch, loop_end);
            return false;
        case TW_NODE_RETURN:
            tw_spirv_emit(s, TW_CODE, SpvOpReturn, NULL, 0);
            return false;
        }
    }
    return true;
}

static uint32_t print_function(tw_spirv *s, const tw_nodes *nodes)
{
    const uint32_t type = UNIQUE(SpvOpTypeFunction, 0, TYPE(TW_VOID));
    const uint32_t function = tw_spirv_result(s, TW_VARIABLES, SpvOpFunction, TYPE(TW_VOID),
                                              TW_WORDS(SpvFunctionControlMaskNone, type));
    tw_spirv_result(s, TW_VARIABLES, SpvOpLabel, 0, NULL, 0);
    tw_each (i, s->ir->leaves) {
        const tw_value *leaf = s->ir->leaves.at[i];
        if (leaf->op > TW_UNDEF && leaf->uses)
            s->values[leaf->id] = tw_spirv_value(s, leaf);
    }
    if (print_nodes(s, nodes, 0))
        tw_spirv_emit(s, TW_CODE, SpvOpReturn, NULL, 0);
    tw_spirv_emit(s, TW_CODE, SpvOpFunctionEnd, NULL, 0);
    return function;
}

static void print_float_mode(tw_spirv *s, uint32_t function, SpvExecutionMode mode, uint32_t bits)
{
    tw_spirv_require_promoted(s,
                              mode == SpvExecutionModeDenormPreserve ? SpvCapabilityDenormPreserve
                                                                     : SpvCapabilitySignedZeroInfNanPreserve,
                              "SPV_KHR_float_controls");
    EMIT(TW_HEADING, SpvOpExecutionMode, function, mode, bits);
}

static void print_float_modes(tw_spirv *s, uint32_t function)
{
    const tw_caps *caps = &s->ir->caps;
    for (tw_type type = TW_F32; type <= TW_F64; type++) {
        if (s->types[type] && tw_has(caps, TW_HAS_KEEP_SPECIALS))
            print_float_mode(s, function, SpvExecutionModeSignedZeroInfNanPreserve, tw_bits(type));
        if (s->types[type] && tw_has(caps, type == TW_F32 ? TW_HAS_DENORM32 : TW_HAS_DENORM64))
            print_float_mode(s, function, SpvExecutionModeDenormPreserve, tw_bits(type));
    }
    if (s->has_half_arithmetic)
        print_float_mode(s, function, SpvExecutionModeSignedZeroInfNanPreserve, 16);
    // NVIDIA cannot be asked to keep f32 subnormals, but does so when asked to keep those of f16.
    if (s->has_half_arithmetic ||
        (s->types[TW_F32] && !tw_has(caps, TW_HAS_DENORM32) && tw_has(caps, TW_HAS_DENORM16)))
        print_float_mode(s, function, SpvExecutionModeDenormPreserve, 16);
}

static void print_heading(tw_spirv *s, uint32_t function)
{
    tw_words entry = {0};
    tw_push(s->ir->arena, entry, SpvExecutionModelGLCompute);
    tw_push(s->ir->arena, entry, function);
    tw_spirv_add_string(s, &entry, TW_ENTRY_NAME);
    tw_each (i, s->interface)
        tw_push(s->ir->arena, entry, s->interface.at[i]);
    EMIT(TW_HEADING, SpvOpMemoryModel,
         HAS(ADDRESSES) ? SpvAddressingModelPhysicalStorageBuffer64 : SpvAddressingModelLogical,
         HAS(MEMORY_MODEL) ? SpvMemoryModelVulkan : SpvMemoryModelGLSL450);
    tw_spirv_emit(s, TW_HEADING, SpvOpEntryPoint, entry.at, entry.count);
    EMIT(TW_HEADING, SpvOpExecutionMode, function, SpvExecutionModeLocalSize, s->ir->threads, 1, 1);
    if (s->ir->needs.flags & TW_NEEDS_WARP32 && tw_has(&s->ir->caps, TW_HAS_RECONVERGENCE)) {
        tw_spirv_extension(s, "SPV_KHR_maximal_reconvergence");
        EMIT(TW_HEADING, SpvOpExecutionMode, function, TW_SPV_MAXIMALLY_RECONVERGES);
    }
    print_float_modes(s, function);
}

static void require_basics(tw_spirv *s)
{
    tw_spirv_require(s, SpvCapabilityShader, NULL);
    tw_spirv_require(s, SpvCapabilityInt64, NULL);
    if (HAS(ADDRESSES))
        tw_spirv_require_promoted(s, SpvCapabilityPhysicalStorageBufferAddresses,
                                  "SPV_KHR_physical_storage_buffer");
    if (HAS(MEMORY_MODEL)) {
        tw_spirv_require_promoted(s, SpvCapabilityVulkanMemoryModel, "SPV_KHR_vulkan_memory_model");
        tw_spirv_require(s, SpvCapabilityVulkanMemoryModelDeviceScope, NULL);
    }
}

void tw_print_spirv(tw_ir *ir, const tw_nodes *nodes, tw_text *code)
{
    tw_spirv module = {.ir = ir,
                       .values = tw_new(ir->arena, uint32_t, ir->value_count),
                       .variables = tw_new(ir->arena, uint32_t, ir->variable_count),
                       .tiles = tw_new(ir->arena, uint32_t, ir->value_count)};
    tw_spirv *s = &module;
    tw_words name = {0};
    require_basics(s);
    tw_spirv_add_string(s, &name, "GLSL.std.450");
    s->glsl = tw_spirv_result(s, TW_HEADING, SpvOpExtInstImport, 0, name.at, name.count);
    print_heading(s, print_function(s, nodes));
    const uint32_t header[] = {SpvMagicNumber, HAS(VULKAN12) ? VERSION_1_5 : VERSION_1_3, 0, s->last_id + 1,
                               0};
    tw_text_add(code, header, sizeof header);
    for (size_t i = 0; i < TW_SECTIONS; i++)
        if (s->sections[i].count)
            tw_text_add(code, s->sections[i].at, s->sections[i].count * sizeof(uint32_t));
}

// The control-flow graph as nested ifs and loops, which is what both printers need.
#ifndef TW_TRANSLATE_PRINT_STRUCTURE_H
#define TW_TRANSLATE_PRINT_STRUCTURE_H

#include "translate/ir/ir.h"

// For such a kernel the driver's compile time matters more than the last of its speed.
static inline bool tw_is_very_large(const tw_ir *ir)
{
    return ir->blocks.count >= 8192;
}

typedef enum tw_node_kind {
    TW_NODE_CODE,
    TW_NODE_IF,   // always follows a TW_NODE_CODE
    TW_NODE_LOOP, // repeats until a break
    TW_NODE_BREAK,
    TW_NODE_RETURN,
    TW_NODE_CALL,
} tw_node_kind;

typedef struct tw_node tw_node;
typedef tw_list(tw_node *) tw_nodes;

// A function beside the kernel's own. It has its own copy of each variable, and sees no value of its caller.
typedef struct tw_procedure {
    uint32_t number;
    tw_values parameters, results;
    tw_nodes body;
} tw_procedure;

struct tw_node {
    tw_node_kind kind;
    tw_block *block; // of code, only its values count; of a loop, this is its header
    tw_value *condition;
    bool has_rare_arm;
    bool is_tested_last; // a loop whose last break is better printed as the back edge's condition
    tw_nodes body, otherwise;
    // For a call, which has a body instead until tw_make_procedures.
    const tw_procedure *procedure;
    tw_values arguments, results;
};

// Each block appears once. Afterwards a value is used only later in its own list of nodes, or inside those.
bool tw_structure(tw_ir *ir, tw_nodes *nodes, tw_error *error);
// Its last steps, in order.
void tw_outline(tw_ir *ir, tw_nodes *nodes);
// Makes the rule about values hold, by passing the other values through variables.
void tw_confine_values(tw_ir *ir, tw_nodes *nodes);
// Sets each variable to zero before the nodes that use it.
void tw_start_variables(tw_ir *ir, tw_nodes *nodes);
void tw_make_procedures(tw_ir *ir, tw_nodes *nodes);

void tw_print_spirv(tw_ir *ir, const tw_nodes *nodes, tw_text *code);
void tw_print_opencl(tw_ir *ir, const tw_nodes *nodes, tw_text *code);
// The functions by which NVIDIA's OpenCL has these features.
void tw_print_nvidia_intrinsics(const tw_caps *caps, tw_text *code);

#endif

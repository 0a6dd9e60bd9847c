// Arithmetic is left to the translator's own constant folding.
#include "tests/translate/harness.h"

interpreter interpreter_for(tw_ir *ir)
{
    return (interpreter){.ir = ir,
                         .values = tw_new(ir->arena, uint64_t, ir->value_count),
                         .variables = tw_new(ir->arena, uint64_t, ir->variable_count)};
}

uint64_t value_of(const interpreter *in, const tw_value *value)
{
    if (value->op == TW_ARGUMENT)
        return in->arguments[value->imm];
    if (value->op == TW_THREAD)
        return in->thread;
    return value->block ? in->values[value->id] : value->imm;
}

static uint64_t compute(const interpreter *in, const tw_value *value)
{
    tw_value copy = *value, operands[4];
    tw_each_arg (a, value) {
        operands[a] =
            (tw_value){.op = TW_CONST, .type = value->arg[a]->type, .imm = value_of(in, value->arg[a])};
        copy.arg[a] = &operands[a];
    }
    const tw_value *result = tw_fold(in->ir, &copy);
    assert_non_null(result);
    return result->imm;
}

static void run_block(interpreter *in, const tw_block *block)
{
    tw_each_value (value, block) {
        if (value->op == TW_GET)
            in->values[value->id] = in->variables[value->variable->id];
        else if (value->op == TW_SET)
            in->variables[value->variable->id] = value_of(in, value->arg[0]);
        else if (value->op == TW_STORE)
            in->trace = in->trace * 1000003 + value_of(in, value->arg[1]) + 1;
        else
            in->values[value->id] = compute(in, value);
    }
}

void interpret_graph(interpreter *in)
{
    for (const tw_block *block = in->ir->entry; block;) {
        run_block(in, block);
        block = block->next[block->condition && !value_of(in, block->condition)];
    }
}

static tw_node_kind run_nodes(interpreter *in, const tw_nodes *nodes);

// The procedure gets nothing of its caller's but the arguments.
static void run_call(interpreter *in, const tw_node *call)
{
    const tw_procedure *procedure = call->procedure;
    interpreter callee = interpreter_for(in->ir);
    callee.trace = in->trace;
    tw_each (i, call->arguments)
        callee.values[procedure->parameters.at[i]->id] = value_of(in, call->arguments.at[i]);
    assert_int_equal(run_nodes(&callee, &procedure->body), TW_NODE_CODE);
    tw_each (i, call->results)
        in->values[call->results.at[i]->id] = callee.variables[procedure->results.at[i]->variable->id];
    in->trace = callee.trace;
}

// Gives the kind of jump that ended the list, or TW_NODE_CODE when it ran out.
static tw_node_kind run_nodes(interpreter *in, const tw_nodes *nodes)
{
    tw_node_kind end = TW_NODE_CODE;
    for (uint32_t i = 0; i < nodes->count && end == TW_NODE_CODE; i++) {
        const tw_node *node = nodes->at[i];
        if (node->kind == TW_NODE_CODE) {
            run_block(in, node->block);
        } else if (node->kind == TW_NODE_IF) {
            end = run_nodes(in, value_of(in, node->condition) ? &node->body : &node->otherwise);
        } else if (node->kind == TW_NODE_CALL) {
            run_call(in, node);
        } else if (node->kind == TW_NODE_LOOP) {
            for (unsigned turns = 0; (end = run_nodes(in, &node->body)) == TW_NODE_CODE; turns++)
                assert_true(turns < 10000);
            end = end == TW_NODE_BREAK ? TW_NODE_CODE : end;
        } else {
            end = node->kind;
        }
    }
    // What went out of scope must not be used again.
    tw_each (i, *nodes)
        if (nodes->at[i]->kind == TW_NODE_CODE)
            tw_each_value (value, nodes->at[i]->block)
                in->values[value->id] = 0xDEAD;
    return end;
}

void interpret_nodes(interpreter *in, const tw_nodes *nodes)
{
    assert_int_not_equal(run_nodes(in, nodes), TW_NODE_BREAK);
}

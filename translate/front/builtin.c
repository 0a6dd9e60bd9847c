// The functions that the driver provides to kernels, and faults. They leave records in the log for the host.
#include "translate/front/calls.h"

static const tw_access log_word = {.space = TW_DEVICE, .bytes = 4},
                       log_pointer = {.space = TW_DEVICE, .bytes = 8};

void tw_note_fault(tw_ir *ir, tw_fault fault)
{
    ir->needs.flags |= TW_NEEDS_LOG;
    tw_atomic_op(ir, log_word, TW_ATOMIC_UMAX, ADD(HEADER(log), offsetof(tw_log_header, fault)), I32(fault),
                 NULL);
}

void tw_build_fault(tw_ir *ir, tw_fault fault)
{
    tw_note_fault(ir, fault);
    tw_jump(ir, ir->exit);
    ir->here = tw_block_new(ir);
}

// Starts a record, and a branch that is skipped when the log is full.
static tw_value *open_record(tw_ir *ir, tw_record_kind kind, tw_value *text, tw_block **skip)
{
    ir->needs.flags |= TW_NEEDS_LOG;
    tw_value *index = tw_atomic_op(ir, log_word, TW_ATOMIC_ADD,
                                   ADD(HEADER(log), offsetof(tw_log_header, used)), I32(1), NULL);
    *skip = tw_if(ir, ULT(index, TW_LOG_RECORDS));
    tw_value *record = ADD(ADD(HEADER(log), ZEXT(MUL(index, sizeof(tw_log_record)))), sizeof(tw_log_header));
    tw_store(ir, log_word, ADD(record, offsetof(tw_log_record, kind)), I32(kind));
    tw_store(ir, log_pointer, ADD(record, offsetof(tw_log_record, text)), text);
    return record;
}

// The arguments' size is in the format, which only the host reads. So this copies all that they could take.
static tw_value *print(tw_front *f, tw_value *const *words)
{
    tw_ir *ir = f->ir;
    tw_value *format = PACK(words[0], words[1]), *arguments = PACK(words[2], words[3]);
    tw_block *is_null = tw_if(ir, NE(format, 0)), *is_full, *copied = tw_block_new(ir);
    tw_value *record = open_record(ir, TW_RECORD_PRINTF, format, &is_full);
    tw_value *size = SELECT(EQ(HIGH(arguments), TW_LOCAL_WINDOW),
                            SUB(GET(f->calls->local_limit), LOW(arguments)), I32(TW_LOG_ARGUMENT_BYTES));
    size = SELECT(EQ(arguments, 0), I32(0), UMIN(size, TW_LOG_ARGUMENT_BYTES));
    tw_store(ir, log_word, ADD(record, offsetof(tw_log_record, size)), size);
    tw_variable *done = tw_variable_from(ir, I32(0));
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_jump_if(ir, UGE(GET(done), size), copied);
    tw_value *word =
        tw_load(ir, (tw_access){.space = TW_GENERIC, .bytes = 4}, ADD(arguments, ZEXT(GET(done))));
    tw_store(ir, log_word, ADD(ADD(record, ZEXT(GET(done))), offsetof(tw_log_record, arguments)), word);
    SET(done, ADD(GET(done), 4));
    tw_jump(ir, top);
    ir->here = copied;
    tw_end(ir, is_full);
    tw_end(ir, is_null);
    return tw_convert(ir, TW_COUNT_FORMATS, TW_I32, format, 0);
}

static tw_value *fail_assertion(tw_front *f, tw_value *const *words)
{
    tw_ir *ir = f->ir;
    tw_block *is_full;
    tw_value *record = open_record(ir, TW_RECORD_ASSERT, PACK(words[0], words[1]), &is_full);
    tw_store(ir, log_pointer, ADD(record, offsetof(tw_log_record, assertion.file)), PACK(words[2], words[3]));
    tw_store(ir, log_word, ADD(record, offsetof(tw_log_record, assertion.line)), words[4]);
    tw_store(ir, log_pointer, ADD(record, offsetof(tw_log_record, assertion.function)),
             PACK(words[5], words[6]));
    for (unsigned axis = 0; axis < 3; axis++) {
        tw_store(ir, log_word, ADD(record, offsetof(tw_log_record, assertion.block) + axis * 4),
                 tw_block_index(ir, axis));
        tw_store(ir, log_word, ADD(record, offsetof(tw_log_record, assertion.thread) + axis * 4),
                 tw_thread_index(ir, axis));
    }
    tw_end(ir, is_full);
    tw_build_fault(ir, TW_FAULT_ASSERT);
    return NULL;
}

// Numba's grid barrier calls these two, whose code in NVIDIA's device runtime has no PTX.
static tw_value *grid_handle(tw_front *f, tw_value *const *words)
{
    (void)words;
    return tw_grid_workspace(f->ir);
}

// The blocks' shares add up to the counter's top bit, which so flips when the last of them arrives.
static tw_value *sync_grid(tw_front *f, tw_value *const *words)
{
    static const tw_access word = {
        .space = TW_DEVICE, .bytes = 4, .order = TW_RELAXED, .scope = TW_SCOPE_DEVICE};
    (void)words;
    tw_ir *ir = f->ir;
    tw_block *skip = tw_if(ir, EQ(tw_grid_workspace(ir), 0));
    tw_build_fault(ir, TW_FAULT_TRAP);
    tw_end(ir, skip);
    tw_effect(ir, TW_BARRIER, NULL);
    skip = tw_if(ir, EQ(THREAD(), 0));
    tw_value *counter = ADD(HEADER(log), offsetof(tw_log_header, grid_barrier[1]));
    tw_value *others = SUB(MUL(MUL(HEADER(grid_x), HEADER(grid_y)), HEADER(grid_z)), 1);
    tw_value *is_first = EQ(OR(OR(tw_block_index(ir, 0), tw_block_index(ir, 1)), tw_block_index(ir, 2)), 0);
    tw_fence(ir, TW_SCOPE_DEVICE);
    tw_value *before = tw_atomic_op(ir, word, TW_ATOMIC_ADD, counter,
                                    SELECT(is_first, SUB(I32(INT32_MIN), others), I32(1)), NULL);
    tw_block *top = tw_end(ir, tw_block_new(ir));
    tw_jump_if(ir, SGE(XOR(tw_load(ir, word, counter), before), 0), top);
    tw_fence(ir, TW_SCOPE_DEVICE);
    tw_end(ir, skip);
    tw_effect(ir, TW_BARRIER, NULL);
    return I32(0);
}

// A conditional handle is the pointer to its value.
static tw_value *set_conditional(tw_front *f, tw_value *const *words)
{
    tw_ir *ir = f->ir;
    tw_store(ir, (tw_access){.space = TW_GLOBAL, .bytes = 4}, PACK(words[0], words[1]), words[2]);
    return NULL;
}

tw_values tw_call_builtin(tw_front *f, tw_word name, tw_values arguments)
{
    static const struct {
        const char *name;
        uint32_t argument_words;
        tw_value *(*build)(tw_front *f, tw_value *const *words);
    } builtins[] = {
        {"vprintf", 4, print},
        {"__assertfail", 9, fail_assertion},
        {"malloc", 2, tw_build_malloc},
        {"free", 2, tw_build_free},
        {"cudaCGGetIntrinsicHandle", 1, grid_handle},
        {"cudaCGSynchronize", 3, sync_grid},
        {"cudaGraphSetConditional", 3, set_conditional},
    };
    tw_ir *ir = f->ir;
    tw_values results = {0};
    for (size_t i = 0; i < TW_COUNT(builtins); i++) {
        if (!tw_word_is(name, builtins[i].name) || arguments.count != builtins[i].argument_words)
            continue;
        tw_value *result = builtins[i].build(f, arguments.at);
        if (result)
            tw_append_words(ir, &results, result);
        return results;
    }
    // The device's runtime has C's names.
    const char *found = memmem(name.text, name.length, "cuda", 4);
    if (found && found == name.text + strspn(name.text, "_"))
        tw_unsupported(f, "'%.*s' belongs to dynamic parallelism, which is not supported", TW_WORD(name));
    else
        tw_unsupported(f, "no linked module defines '%.*s'", TW_WORD(name));
    return results;
}

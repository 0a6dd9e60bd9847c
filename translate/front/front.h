// What the handlers of PTX instructions share.
//
// The first error sticks. After it the readers give zeros of the type asked for, so a handler need not check.
// A modifier or an operand that its handler did not ask about is an error too: nothing is silently ignored.
#ifndef TW_TRANSLATE_FRONT_FRONT_H
#define TW_TRANSLATE_FRONT_FRONT_H

#include "translate/ir/build.h"
#include "translate/ptx/syntax.h"

#define TW_PRED ((tw_data){'p', 1, false})
#define TW_B16 ((tw_data){'b', 16, false})
#define TW_B32 ((tw_data){'b', 32, false})
#define TW_B64 ((tw_data){'b', 64, false})
#define TW_FLOAT32 ((tw_data){'f', 32, false})
#define TW_FLOAT64 ((tw_data){'f', 64, false})

enum {
    // The start of shared memory, in a kernel that asks for it. Cooperative groups keeps its scratch there.
    TW_RESERVED_SHARED = 1024
};

// Where one of a body's symbols lives, in one expansion of that body.
typedef struct tw_slot {
    tw_variable **parts; // a register's elements, or the 32-bit words of a call's parameter
    bool is_local;       // it is in local memory instead, at this offset in the frame
    uint32_t offset;
    uint32_t slack;     // it lies up to so many bytes further on, wherever it is aligned
    tw_block *block;    // of a label, or where `constant` holds
    tw_value *constant; // what a scalar register was last given, if that was one
} tw_slot;

typedef struct tw_frame {
    const tw_body *body;
    tw_slot *slots;
    tw_block *end;
    struct tw_frame *caller; // the frame that this one was inlined into
    const tw_statement *at;
    tw_variable *stack_top; // as it was at the start, if the body allocates
} tw_frame;

typedef struct tw_front {
    tw_ir *ir;
    const tw_module *module;
    tw_error *error;
    tw_map shared_offsets; // by symbol
    struct tw_calls *calls;
    tw_frame *frame;
    tw_variable *carry, *clock;
    tw_value *turn;        // within a loop that was rolled up again
    uint32_t barrier_sums; // their offset in the control space, plus one
    // The instruction in hand.
    const tw_statement *at;
    tw_data types[4]; // its modifiers that are types, in order; zeros after the last
    uint32_t modifiers_taken, operands_taken;
    int variant; // from its tw_form
} tw_front;

// One row for each mnemonic and family of types. A table ends with an empty row.
typedef struct tw_form {
    const char *mnemonic;
    const char *kinds; // the tw_data kinds that the first type may have, with '-' for none
    void (*handler)(tw_front *f, tw_ir *ir);
    int variant;
} tw_form;

extern const tw_form tw_integer_forms[], tw_bit_forms[], tw_float_forms[], tw_compare_forms[],
    tw_convert_forms[], tw_address_forms[], tw_memory_forms[], tw_warp_forms[], tw_barrier_forms[],
    tw_control_forms[], tw_mbarrier_forms[], tw_copy_forms[], tw_video_forms[], tw_matrix_forms[],
    tw_texture_forms[];

// For PTX that is malformed, and for PTX that we cannot run.
void tw_invalid(tw_front *f, const char *format, ...) TW_PRINTF(2);
void tw_unsupported(tw_front *f, const char *format, ...) TW_PRINTF(2);
void tw_build_statement(tw_front *f, const tw_statement *statement);

// Takes the first modifier that is among the space-separated `choices` and gives its place there, or -1.
int tw_choose(tw_front *f, const char *choices);
bool tw_take(tw_front *f, const char *modifier);
// Like tw_choose, but one of them must be there, and 0 stands in when none is.
int tw_require(tw_front *f, const char *choices);
// Takes every modifier and operand, of an instruction that changes no result.
void tw_ignore_statement(tw_front *f);
// Takes hints about caches, and the operand that one of them has.
void tw_skip_hints(tw_front *f, uint32_t policy_operand);
// The type with this index, which must have one of these kinds.
tw_data tw_type_at(tw_front *f, unsigned index, const char *kinds);

tw_type tw_type_of(tw_data data);
const tw_operand *tw_operand_at(tw_front *f, uint32_t index);
// The items of a vector, which must have `count`. For a count of 1, a scalar will do.
const tw_operand *tw_items(tw_front *f, const tw_operand *operand, uint32_t count);
// A type narrower than 32 bits comes extended by its sign, if it has one, and else by zeros.
tw_value *tw_read_operand(tw_front *f, const tw_operand *operand, tw_data data);
// The bits of `value` above the type's do not matter.
void tw_write_operand(tw_front *f, const tw_operand *operand, tw_data data, tw_value *value);
tw_value *tw_read(tw_front *f, uint32_t index, tw_data data);
void tw_write(tw_front *f, uint32_t index, tw_data data, tw_value *value);
// Writes the first operand, which may be `value|predicate`.
void tw_write_with_predicate(tw_front *f, tw_data data, tw_value *value, tw_value *predicate);
// An operand that must be a constant.
uint64_t tw_immediate(tw_front *f, uint32_t index);
tw_slot *tw_slot_of(tw_front *f, tw_frame *frame, const tw_symbol *symbol);
uint32_t tw_part_count(const tw_symbol *symbol);
tw_value *tw_special_register(tw_front *f, const tw_operand *operand);
tw_value *tw_thread_index(tw_ir *ir, unsigned axis);
tw_value *tw_block_index(tw_ir *ir, unsigned axis);
// A generic pointer to two words for the grid's barrier, or null unless the launch is cooperative.
tw_value *tw_grid_workspace(tw_ir *ir);

// An address and its space.
typedef struct tw_pointer {
    tw_access access; // with no size yet
    tw_value *address;
} tw_pointer;

// Takes the state space among the modifiers. Gives a tw_symbol_kind, or -1 for generic.
int tw_take_space(tw_front *f);
bool tw_is_kernel_parameter(const tw_front *f, const tw_symbol *symbol);
// What stands in the brackets of an address, as an operand and as a pointer.
const tw_operand *tw_bracketed(tw_front *f, uint32_t index);
tw_pointer tw_read_pointer(tw_front *f, uint32_t index, int space);
// For an address that must point into shared memory, though it may be generic.
tw_value *tw_read_shared_offset(tw_front *f, uint32_t index, int space);
// The address of a variable within its own space, as an i64.
tw_value *tw_address_of(tw_front *f, const tw_symbol *symbol);
tw_value *tw_local_address(tw_front *f, const tw_slot *slot);
// Loads or stores up to 16 bytes as 32-bit words.
void tw_load_words(tw_ir *ir, tw_access access, tw_value *address, tw_value **words);
void tw_store_words(tw_ir *ir, tw_access access, tw_value *address, tw_value *const *words);

// Moves an operand's `count` elements to or from four words, in which they stand as they would in memory.
void tw_read_vector(tw_front *f, uint32_t index, tw_data type, uint32_t count, tw_value **words);
void tw_write_vector(tw_front *f, uint32_t index, tw_data type, uint32_t count, tw_value *const *words);

// Shifts that give what they should for any count.
tw_value *tw_shift(tw_ir *ir, tw_op op, tw_value *x, tw_value *count);

// Takes .rn, .rz, .rm or .rp.
tw_rounding tw_take_rounding(tw_front *f, tw_rounding otherwise);
// One element of a float operand, as an f32 or an f64, and flushed if asked.
tw_value *tw_widen(tw_ir *ir, tw_data data, tw_value *x, unsigned element, bool flush);
// An f32 as the bits of an f16 or a bf16. Leaves other types as they are.
tw_value *tw_narrow(tw_ir *ir, tw_data data, tw_value *x, tw_rounding rounding);
// Flushes the narrowed elements if asked, takes and applies .sat or .relu, and packs them.
tw_value *tw_finish_floats(tw_front *f, tw_data data, tw_value *const *elements, bool flush);

// cp.async.mbarrier.arrive
void tw_arrive_after_copies(tw_front *f);
// Adds to the transactions that an mbarrier waits for. A negative change completes some.
void tw_expect_transactions(tw_ir *ir, tw_value *object, tw_value *change);

// The launch will end with an error.
void tw_note_fault(tw_ir *ir, tw_fault fault);
// The same, and ends the thread.
void tw_build_fault(tw_ir *ir, tw_fault fault);
// A call to one of the functions that the driver provides. Arguments and results are 32-bit words.
tw_values tw_call_builtin(tw_front *f, tw_word name, tw_values arguments);
tw_value *tw_build_malloc(tw_front *f, tw_value *const *words);
tw_value *tw_build_free(tw_front *f, tw_value *const *words);

#endif

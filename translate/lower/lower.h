// The passes that turn the IR into what one device has, in the order in which they run.
#ifndef TW_TRANSLATE_LOWER_LOWER_H
#define TW_TRANSLATE_LOWER_LOWER_H

#include "translate/ir/build.h"

// Makes an fma of each fusible product and sum, as NVIDIA's assembler does, and settles .ftz. Needs the
// counts of uses.
void tw_fuse(tw_ir *ir);
// Leaves no access in the generic or the parameter space.
void tw_lower_spaces(tw_ir *ir);
// In a relayed kernel, finds the writes that follow fences. It comes before the control flow is changed.
bool tw_mark_releases(tw_ir *ir, tw_error *error);
// Leaves barriers only where all threads come, and warp operations only if the device's subgroups serve.
bool tw_lower_sync(tw_ir *ir, tw_error *error);
// Makes a relayed kernel stamp its flags, and wait for what those of the host announce.
void tw_lower_signals(tw_ir *ir);
// Settles how much shared memory is on the chip, and which accesses go to the rest.
void tw_lower_overflow(tw_ir *ir);
// Loads the factors of products as wholes, where it can.
void tw_lower_tiles(tw_ir *ir);
// Leaves no more threads than the device has in a work-group.
void tw_lower_threads(tw_ir *ir);
// Places shared, local and control memory, and leaves only accesses that the device has.
void tw_lower_memory(tw_ir *ir);
void tw_lower_leftovers(tw_ir *ir);
void tw_lower_integers(tw_ir *ir);
// Leaves only float operations that the device does right.
void tw_lower_floats(tw_ir *ir);

// Whether relaying would change a kernel of several threads.
bool tw_may_signal(tw_ir *ir);

// Parts of those.
tw_rewriter tw_lower_approximation;
tw_rewriter tw_lower_atomic;
tw_rewriter tw_lower_wide_atomic;
// Parts of tw_lower_memory. The second replaces a load or a store of 8 or 16 bytes.
void tw_stretch_frame(tw_ir *ir);
tw_value *tw_cut_into_words(tw_ir *ir, const tw_value *value);

#endif

// PTX to IR.
#ifndef TW_TRANSLATE_FRONT_KERNEL_H
#define TW_TRANSLATE_FRONT_KERNEL_H

#include "translate/ir/ir.h"
#include "translate/ptx/syntax.h"

// Builds a kernel, with all that it calls, into an empty `ir`.
bool tw_build_kernel(tw_ir *ir, const tw_module *module, const tw_function *kernel, tw_error *error);
// Builds any one function without its callees, only to find what is wrong with it.
bool tw_check_function(tw_ir *ir, const tw_module *module, const tw_function *function, tw_error *error);

#endif

// The PTX modules in a file: PTX itself, a cubin, a fatbin, or a program, library or object that holds
// fatbins.
#ifndef TW_CLI_MODULES_H
#define TW_CLI_MODULES_H

#include "translate/translate.h"

// The module lasts only for the call. False stops the search.
typedef bool tw_module_visitor(void *user, const tw_module *module, tw_error *error);

// Fails when the file has no PTX at all.
bool tw_visit_modules(const char *path, tw_module_visitor *visit, void *user, tw_error *error);

#endif

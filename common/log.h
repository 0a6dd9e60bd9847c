// One-line messages on standard error.
#ifndef TW_COMMON_LOG_H
#define TW_COMMON_LOG_H

#include "common/util.h"

// Control characters become '?', so text that came from a user can neither start a line of its own nor drive
// the terminal.
void tw_make_printable(char *text);

// Writes "telewarp: MESSAGE\n", made printable, in one write.
void tw_log(const char *format, ...) TW_PRINTF(1);

#endif

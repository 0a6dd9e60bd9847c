// One-line messages on standard error.
#ifndef TW_COMMON_LOG_H
#define TW_COMMON_LOG_H

#include "common/util.h"

// Writes "telewarp: MESSAGE\n" in one write. Control characters become '?', so text that came from a user
// can neither start a line of its own nor drive the terminal.
void tw_log(const char *format, ...) TW_PRINTF(1);

#endif

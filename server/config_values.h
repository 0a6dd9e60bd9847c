// The kinds of value in the settings file. An error says what was expected.
#ifndef TW_SERVER_CONFIG_VALUES_H
#define TW_SERVER_CONFIG_VALUES_H

#include "server/config.h"

// A whole number, which `suffix` may follow.
bool tw_read_count(const char *text, uint32_t least, uint32_t most, const char *suffix, uint32_t *count,
                   tw_error *error);
// Both take "none" too, for TW_NO_LIMIT.
bool tw_read_size(const char *text, uint64_t *bytes, tw_error *error);
bool tw_read_duration(const char *text, uint64_t *nanoseconds, tw_error *error);
bool tw_read_switch(const char *text, bool *is_on, tw_error *error);
bool tw_read_priority(const char *text, tw_priority *priority, tw_error *error);
const char *tw_priority_name(tw_priority priority);

#endif

#include "server/config_values.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

typedef struct unit {
    const char *spellings;
    uint64_t size;
} unit;

// `choices` has spaces between its words.
static bool is_one_of(const char *text, const char *choices)
{
    while (*choices) {
        size_t length = strcspn(choices, " ");
        if (length == strlen(text) && !strncasecmp(text, choices, length))
            return true;
        choices += length + strspn(choices + length, " ");
    }
    return false;
}

// Gives what follows the number, less spaces. Without a number there, it gives NULL.
static const char *read_decimal(const char *text, double *number)
{
    const char *end = text + strspn(text, DIGITS);
    if (end > text && *end == '.')
        end += 1 + strspn(end + 1, DIGITS);
    // It would read on in "1e3" and "0x10".
    char *read_to;
    *number = strtod(text, &read_to);
    return end > text && read_to == end ? end + strspn(end, " \t") : NULL;
}

bool tw_read_count(const char *text, uint32_t least, uint32_t most, const char *suffix, uint32_t *count,
                   tw_error *error)
{
    double number;
    const char *rest = read_decimal(text, &number);
    if (!rest || (*rest && strcmp(rest, suffix) != 0) || strchr(text, '.') || number < least || number > most)
        return tw_fail(error, TW_INVALID_VALUE, "a whole number from %u to %u%s", least, most, suffix);
    *count = (uint32_t)number;
    return true;
}

static bool read_quantity(const char *text, const unit *units, size_t count, uint64_t *quantity)
{
    *quantity = TW_NO_LIMIT;
    double number;
    const char *rest = read_decimal(text, &number);
    for (size_t i = 0; rest && i < count; i++) {
        double product = number * (double)units[i].size;
        // Elsewhere 0 often means no limit, so it is refused rather than guessed at.
        if (is_one_of(rest, units[i].spellings) && product >= 1 && product < 0x1p62) {
            *quantity = (uint64_t)product;
            return true;
        }
    }
    return is_one_of(text, "none unlimited");
}

bool tw_read_size(const char *text, uint64_t *bytes, tw_error *error)
{
    static const unit units[] = {{"K KB Ki KiB", TW_KIB},
                                 {"M MB Mi MiB", TW_MIB},
                                 {"G GB Gi GiB", TW_GIB},
                                 {"T TB Ti TiB", 1024 * TW_GIB}};
    return read_quantity(text, units, TW_COUNT(units), bytes) ||
           tw_fail(error, TW_INVALID_VALUE, "a size above 0 with its unit, such as 512M or 1.5G, or none");
}

bool tw_read_duration(const char *text, uint64_t *nanoseconds, tw_error *error)
{
    static const unit units[] = {{"ms", TW_MILLISECOND},
                                 {"s sec second seconds", TW_SECOND},
                                 {"m min minute minutes", 60 * TW_SECOND},
                                 {"h hour hours", 3600 * TW_SECOND}};
    return read_quantity(text, units, TW_COUNT(units), nanoseconds) ||
           tw_fail(error, TW_INVALID_VALUE, "a time above 0 with its unit, such as 30s or 5min, or none");
}

bool tw_read_switch(const char *text, bool *is_on, tw_error *error)
{
    *is_on = is_one_of(text, "yes on true 1");
    return *is_on || is_one_of(text, "no off false 0") || tw_fail(error, TW_INVALID_VALUE, "yes or no");
}

const char *tw_priority_name(tw_priority priority)
{
    return priority == TW_LOW ? "low" : priority == TW_HIGH ? "high" : "normal";
}

bool tw_read_priority(const char *text, tw_priority *priority, tw_error *error)
{
    for (*priority = TW_LOW; *priority <= TW_HIGH; ++*priority) {
        if (is_one_of(text, tw_priority_name(*priority)))
            return true;
    }
    return tw_fail(error, TW_INVALID_VALUE, "low, normal or high");
}

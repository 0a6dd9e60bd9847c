#include "server/device/format.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct formatter {
    const tw_log_record *record;
    size_t taken; // bytes of the arguments
    tw_pointer_reader *read;
    void *user;
    tw_text *out;
} formatter;

typedef struct conversion {
    char flags[7];
    int width;     // negative to align left
    int precision; // negative for none
    size_t integer_bytes;
    char type;
} conversion;

// Always leaves a C string in `text`.
static void read_string(const formatter *f, uint64_t pointer, tw_text *text)
{
    char piece[256];
    for (size_t done = 0; done < TW_MAX_FORMAT_FIELD; done += sizeof piece) {
        size_t size = f->read(f->user, pointer + done, piece, sizeof piece);
        if (!size && !done)
            tw_text_puts(text, pointer ? "(invalid pointer)" : "(null)");
        size_t length = strnlen(piece, size);
        tw_text_add(text, piece, length);
        if (length < sizeof piece)
            return;
    }
}

// False when the arguments have run out.
static bool take(formatter *f, size_t size, void *value)
{
    size_t offset = tw_align_up(f->taken, size);
    if (offset + size > TW_MIN(f->record->size, sizeof f->record->arguments))
        return false;
    memcpy(value, f->record->arguments + offset, size);
    f->taken = offset + size;
    return true;
}

static bool parse_number(formatter *f, const char **at, int *number)
{
    int32_t value = 0;
    if (**at == '*') {
        ++*at;
        if (!take(f, sizeof value, &value))
            return false;
    } else {
        for (; **at >= '0' && **at <= '9'; ++*at)
            value = TW_MIN(value * 10 + (**at - '0'), TW_MAX_FORMAT_FIELD);
    }
    *number = TW_MAX(TW_MIN(value, TW_MAX_FORMAT_FIELD), -TW_MAX_FORMAT_FIELD);
    return true;
}

// Reads from after the '%' up to the type, and leaves `at` on that.
static bool parse_conversion(formatter *f, const char **at, conversion *c)
{
    *c = (conversion){.precision = -1, .integer_bytes = 4};
    for (; **at && strchr("#0-+ '", **at); ++*at)
        if (!strchr(c->flags, **at))
            c->flags[strlen(c->flags)] = **at;
    if (!parse_number(f, at, &c->width))
        return false;
    if (**at == '.') {
        ++*at;
        if (!parse_number(f, at, &c->precision))
            return false;
    }
    if (**at && strchr("hlzjt", **at)) {
        bool doubled = strchr("hl", **at) && (*at)[1] == **at;
        c->integer_bytes = **at != 'h' ? 8 : doubled ? 1 : 2;
        *at += 1 + doubled;
    }
    c->type = **at;
    return c->type && strchr("diouxXcspeEfFgGaA%", c->type);
}

static uint64_t narrow(uint64_t value, size_t bytes, bool is_signed)
{
    uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
    value &= 2 * sign - 1;
    return is_signed ? (value ^ sign) - sign : value;
}

// The C library gets a format that is built here from checked parts, and always arguments to match.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
static bool print_conversion(formatter *f, const conversion *c)
{
    bool is_integer = strchr("diouxX", c->type);
    uint64_t value = 0;
    if (c->type == '%') {
        tw_text_puts(f->out, "%");
        return true;
    }
    if (!take(f, c->type == 'c' || (is_integer && c->integer_bytes < 8) ? 4 : 8, &value))
        return false;
    char format[16];
    (void)snprintf(format, sizeof format, "%%%s*.*%s%c", c->flags, is_integer ? "ll" : "", c->type);
    if (is_integer) {
        unsigned long long integer = narrow(value, c->integer_bytes, strchr("di", c->type));
        tw_text_printf(f->out, format, c->width, c->precision, integer);
    } else if (c->type == 'c') {
        tw_text_printf(f->out, format, c->width, -1, (int)(value & 0xff));
    } else if (c->type == 'p') {
        tw_text_printf(f->out, format, c->width, c->precision, (void *)value);
    } else if (c->type == 's') {
        tw_text text = {0};
        read_string(f, value, &text);
        // As in the GNU C library, "(null)" is printed whole or not at all.
        bool hidden = !value && (size_t)c->precision < text.size;
        tw_text_printf(f->out, format, c->width, c->precision, hidden ? "" : text.bytes);
        free(text.bytes);
    } else {
        double real;
        memcpy(&real, &value, sizeof real);
        tw_text_printf(f->out, format, c->width, c->precision, real);
    }
    return true;
}
#pragma GCC diagnostic pop

void tw_format_printf(const tw_log_record *record, tw_pointer_reader *read, void *user, tw_text *out)
{
    formatter f = {.record = record, .read = read, .user = user, .out = out};
    if (!record->text)
        return;
    tw_text format = {0};
    read_string(&f, record->text, &format);
    for (const char *at = format.bytes; *at;) {
        const char *start = at;
        conversion c;
        if (*at++ != '%')
            at = strchrnul(at, '%');
        else if (parse_conversion(&f, &at, &c) && print_conversion(&f, &c))
            start = ++at;
        // What is not a conversion, or has no argument, is printed as it stands.
        tw_text_add(out, start, (size_t)(at - start));
    }
    free(format.bytes);
}

void tw_format_assertion(const tw_log_record *record, tw_pointer_reader *read, void *user, tw_text *out)
{
    formatter f = {.read = read, .user = user};
    const uint32_t *block = record->assertion.block, *thread = record->assertion.thread;
    read_string(&f, record->assertion.file, out);
    tw_text_printf(out, ":%u: ", record->assertion.line);
    read_string(&f, record->assertion.function, out);
    tw_text_printf(out, ": block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `", block[0], block[1], block[2],
                   thread[0], thread[1], thread[2]);
    read_string(&f, record->text, out);
    tw_text_puts(out, "` failed.\n");
}

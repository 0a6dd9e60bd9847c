#include "translate/ptx/lexer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_DEPTH = 128,
    MAX_WORD = 1 << 20
};

int tw_word_among(tw_word word, const char *choices)
{
    for (int place = 0; *choices; place++) {
        const char *end = strchrnul(choices, ' ');
        if ((size_t)(end - choices) == word.length && !memcmp(choices, word.text, word.length))
            return place;
        choices = end + (*end == ' ');
    }
    return -1;
}

void tw_reject(tw_lexer *lexer, tw_status status, const char *format, ...)
{
    if (!lexer->error->status) {
        char cause[512];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(cause, sizeof cause, format, arguments);
        va_end(arguments);
        tw_error_set(lexer->error, status, "line %u: %s", lexer->line, cause);
    }
    lexer->token = TW_TOKEN_END;
    lexer->next = "";
}

void tw_expected(tw_lexer *lexer, const char *what)
{
    if (lexer->token == TW_TOKEN_END)
        tw_reject(lexer, TW_INVALID_PTX, "expected %s, but the text ends", what);
    else
        tw_reject(lexer, TW_INVALID_PTX, "expected %s before '%s%.*s'", what,
                  lexer->token == TW_TOKEN_DOTTED ? "." : "", TW_WORD(lexer->word));
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_name_part(char c)
{
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || is_digit(c) || c == '_' || c == '$';
}

// Gives the end of the comment at `at`, or `at` itself when there is none.
static const char *past_comment(tw_lexer *lexer, const char *at)
{
    if (at[0] != '/' || (at[1] != '/' && at[1] != '*'))
        return at;
    if (at[1] == '/')
        return strchrnul(at, '\n');
    for (at += 2; *at && (at[0] != '*' || at[1] != '/'); at++)
        lexer->line += *at == '\n';
    if (*at)
        return at + 2;
    tw_reject(lexer, TW_INVALID_PTX, "a comment is not closed");
    return at;
}

static const char *past_blanks(tw_lexer *lexer, const char *at)
{
    for (const char *before = NULL; at != before; at = past_comment(lexer, before)) {
        for (; *at == ' ' || (*at >= '\t' && *at <= '\r'); at++)
            lexer->line += *at == '\n';
        before = at;
    }
    return at;
}

static const char *past_string(tw_lexer *lexer, const char *at)
{
    for (at++; *at && *at != '"' && *at != '\n'; at++)
        at += at[0] == '\\' && at[1];
    if (*at == '"')
        return at + 1;
    tw_reject(lexer, TW_INVALID_PTX, "a string is not closed");
    return at;
}

static const char *scan_digits(tw_lexer *lexer, const char *at, unsigned base)
{
    const char *start = at;
    for (lexer->bits = 0;; at++) {
        const unsigned digit =
            is_digit(*at) ? (unsigned)(*at - '0') : (unsigned)((*at | 0x20) - 'a') % 256 + 10;
        if (digit >= base || (digit < 10 && !is_digit(*at)))
            break;
        if (__builtin_mul_overflow(lexer->bits, base, &lexer->bits) ||
            __builtin_add_overflow(lexer->bits, digit, &lexer->bits))
            tw_reject(lexer, TW_INVALID_PTX, "a number does not fit in 64 bits");
    }
    if (at == start)
        tw_reject(lexer, TW_INVALID_PTX, "a number has no digits");
    return at;
}

static const char *scan_number(tw_lexer *lexer, const char *at)
{
    const int prefix = at[0] == '0' ? at[1] | 0x20 : 0;
    const char after_digits = at[strspn(at, "0123456789")];
    lexer->token = prefix == 'f' ? TW_TOKEN_F32 : prefix == 'd' ? TW_TOKEN_F64 : TW_TOKEN_INTEGER;
    if (prefix == 'f' || prefix == 'd') {
        const char *end = scan_digits(lexer, at + 2, 16);
        if (end - at != (prefix == 'f' ? 10 : 18))
            tw_reject(lexer, TW_INVALID_PTX, "0f needs 8 hexadecimal digits, and 0d needs 16");
        return end;
    }
    if (after_digits == '.' || (after_digits | 0x20) == 'e') {
        char *end;
        const double number = strtod(at, &end);
        memcpy(&lexer->bits, &number, sizeof number);
        lexer->token = TW_TOKEN_F64;
        return end;
    }
    if (prefix == 'x' || prefix == 'b')
        at = scan_digits(lexer, at + 2, prefix == 'x' ? 16 : 2);
    else
        at = scan_digits(lexer, at, at[0] == '0' ? 8 : 10);
    return at + (*at == 'U');
}

static const char *scan_mark(tw_lexer *lexer, const char *at)
{
    lexer->token = TW_TOKEN_MARK;
    if (*at < '!' || *at > '~')
        tw_reject(lexer, TW_INVALID_PTX, "byte 0x%02x is not PTX", (unsigned char)*at);
    const bool may_pair = at[1] == at[0] || at[1] == '=';
    return at + 1 + (may_pair && tw_word_among((tw_word){at, 2}, "<< >> <= >= == != && ||") >= 0);
}

void tw_advance(tw_lexer *lexer)
{
    const char *start = past_blanks(lexer, lexer->next), *end = start;
    if (!*start) {
        lexer->token = TW_TOKEN_END;
    } else if (is_digit(*start)) {
        end = scan_number(lexer, start);
    } else if (is_name_part(*start) || (*start == '%' && is_name_part(start[1]))) {
        lexer->token = TW_TOKEN_NAME;
        for (end++; is_name_part(*end);)
            end++;
    } else if (*start == '.' && is_name_part(start[1])) {
        lexer->token = TW_TOKEN_DOTTED;
        for (end = ++start; is_name_part(*end) || (end[0] == ':' && end[1] == ':');)
            end += 1 + (*end == ':');
    } else if (*start == '"') {
        lexer->token = TW_TOKEN_STRING;
        end = past_string(lexer, start);
    } else {
        end = scan_mark(lexer, start);
    }
    lexer->word = (tw_word){start, (uint32_t)(end - start)};
    lexer->next = end;
    if (lexer->error->status || end - start > MAX_WORD)
        tw_reject(lexer, TW_INVALID_PTX, "a word is longer than %d bytes", MAX_WORD);
}

tw_lexer tw_lex(const char *text, uint32_t line, tw_error *error)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    tw_lexer lexer = {
        .next = text + (strncmp(text, byte_order_mark, 3) ? 0 : 3), .line = line, .error = error};
    tw_advance(&lexer);
    return lexer;
}

bool tw_accept(tw_lexer *lexer, const char *mark)
{
    const bool is_there = tw_at_mark(lexer, mark);
    if (is_there)
        tw_advance(lexer);
    return is_there;
}

void tw_expect(tw_lexer *lexer, const char *mark)
{
    if (!tw_accept(lexer, mark))
        tw_expected(lexer, (char[]){'\'', mark[0], '\'', 0});
}

int tw_accept_dotted(tw_lexer *lexer, const char *choices)
{
    const int place = lexer->token == TW_TOKEN_DOTTED ? tw_word_among(lexer->word, choices) : -1;
    if (place >= 0)
        tw_advance(lexer);
    return place;
}

tw_word tw_expect_name(tw_lexer *lexer)
{
    const tw_word name = lexer->word;
    if (lexer->token != TW_TOKEN_NAME)
        tw_expected(lexer, "a name");
    tw_advance(lexer);
    return name;
}

bool tw_descend(tw_lexer *lexer)
{
    if (++lexer->depth > MAX_DEPTH)
        tw_reject(lexer, TW_INVALID_PTX, "brackets nest more than %d deep", MAX_DEPTH);
    return lexer->token != TW_TOKEN_END;
}

static bool starts_variable(const char *at)
{
    while (*at == ' ' || *at == '\t')
        at++;
    return *at == '.' && (!strncmp(at, ".global", 7) || !strncmp(at, ".const", 6));
}

bool tw_skip_braces(tw_lexer *lexer)
{
    bool has_variables = starts_variable(lexer->next);
    if (!tw_at_mark(lexer, "{"))
        tw_expected(lexer, "'{'");
    const uint32_t opened_on = lexer->line;
    const char *at = lexer->next;
    for (size_t depth = 1; depth && !lexer->error->status;) {
        at += strcspn(at, "{}/\"\n;");
        if (!*at)
            tw_reject(lexer, TW_INVALID_PTX, "the brace on line %u is not closed", opened_on);
        depth = depth + (*at == '{') - (*at == '}');
        lexer->line += *at == '\n';
        const char *end = *at == '"' ? past_string(lexer, at) : past_comment(lexer, at);
        at = end > at ? end : at + (*at != 0);
        has_variables |= starts_variable(at);
    }
    lexer->next = at;
    tw_advance(lexer);
    return has_variables;
}

static void skip_number(tw_lexer *lexer)
{
    if (lexer->token != TW_TOKEN_INTEGER)
        tw_expected(lexer, "a number");
    tw_advance(lexer);
}

// .loc FILE LINE COLUMN, function_name LABEL+OFFSET, inlined_at FILE LINE COLUMN
static void skip_location(tw_lexer *lexer)
{
    for (int i = 0; i < 3; i++)
        skip_number(lexer);
    if (!tw_accept(lexer, ","))
        return;
    tw_expect_name(lexer);
    tw_advance(lexer);
    if (tw_accept(lexer, "+"))
        skip_number(lexer);
    tw_expect(lexer, ",");
    tw_expect_name(lexer);
    for (int i = 0; i < 3; i++)
        skip_number(lexer);
}

bool tw_skip_annotation(tw_lexer *lexer)
{
    enum {
        FILE_NAME,
        LOCATION,
        PRAGMA,
        SECTION
    };
    const int kind = tw_accept_dotted(lexer, "file loc pragma section");
    if (kind == LOCATION) {
        skip_location(lexer);
    } else if (kind == SECTION) {
        tw_advance(lexer);
        tw_skip_braces(lexer);
    } else if (kind >= 0) {
        while (lexer->token == TW_TOKEN_INTEGER || lexer->token == TW_TOKEN_STRING || tw_at_mark(lexer, ","))
            tw_advance(lexer);
        if (kind == PRAGMA)
            tw_expect(lexer, ";");
    }
    return kind >= 0;
}

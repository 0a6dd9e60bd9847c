#include "tests/conformance/table.h"

#include <ctype.h>
#include <err.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/map.h"
#include "common/text.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD "abcdefghijklmnopqrstuvwxyz0123456789"

typedef struct reader {
    tw_arena *arena;
    tw_map macros;
    const char *group;
    form_options defaults;
    form_list forms;
} reader;

static _Noreturn void reject(const reader *in, const char *problem, const char *text)
{
    errx(EXIT_FAILURE, "forms/%s.txt: %s: %s", in->group, problem, text);
}

static const char *keep(reader *in, tw_text *text)
{
    const char *copy = tw_arena_string(in->arena, text->bytes, text->size);
    free(text->bytes);
    return copy;
}

static void read_options(const reader *in, const char *text, form_options *options)
{
    const struct {
        const char *name;
        double *value;
    } known[] = {
        {"rows=", &options->rows},         {"batch=", &options->batch},       {"bits=", &options->bits},
        {"ulp=", &options->ulp},           {"relative=", &options->relative}, {"least=", &options->least},
        {"absolute=", &options->absolute}, {"most=", &options->most},         {"video=", &options->video}};
    while (*(text += strspn(text, " "))) {
        size_t i = 0;
        while (i < TW_COUNT(known) && strncmp(text, known[i].name, strlen(known[i].name)) != 0)
            i++;
        if (i == TW_COUNT(known))
            reject(in, "unknown option", text);
        char *end = NULL;
        *known[i].value = strtod(text + strlen(known[i].name), &end);
        text = end;
    }
    if (options->rows < BLOCK_THREADS || fmod(options->rows, BLOCK_THREADS) != 0)
        reject(in, "bad option", "rows must be a multiple of 64");
}

// Reads `<kind`, `>kind` or `%name`, with `*N` after it for a vector, and returns what follows.
static const char *read_operand(const reader *in, const char *at, form *new, tw_text *ptx)
{
    size_t length = strspn(at + 1, WORD);
    char *end = (char *)at + 1 + length;
    bool vector = *end == '*';
    long count = vector ? strtol(end + 1, &end, 10) : 1;
    operands *list = *at == '<' ? &new->inputs : &new->outputs;
    for (long i = 0; i < count; i++) {
        tw_text_puts(ptx, !vector ? "" : i ? ", " : "{");
        tw_text_add(ptx, at, *at == '%' ? length + 1 : 1);
        if (*at == '%' && vector)
            tw_text_printf(ptx, "%ld", i);
        if (*at != '%' &&
            (list->count == MAX_OPERANDS || !(list->kinds[list->count++] = kind_named(at + 1, length))))
            reject(in, "unknown kind, or too many operands", new->text);
    }
    tw_text_puts(ptx, vector ? "}" : "");
    return end;
}

static void add_form(reader *in, const char *line)
{
    line += strspn(line, " ");
    const char *options = strstr(line, " -- "), *mark = strchr(line, '^');
    form new = {.group = in->group, .options = in->defaults};
    new.text = tw_arena_string(in->arena, line, options ? (size_t)(options - line) : strlen(line));
    const char *name = mark ? new.text + (mark - line) + 1 : new.text;
    new.name = tw_arena_string(in->arena, name, strcspn(name, ";"));
    if (options)
        read_options(in, options + 4, &new.options);
    tw_text ptx = {0};
    for (const char *at = new.text; *at;) {
        if (strchr("<>%", *at))
            at = read_operand(in, at, &new, &ptx);
        else if (*at++ != '^')
            tw_text_add(&ptx, at - 1, 1);
    }
    new.ptx = keep(in, &ptx);
    if (!new.outputs.count || strchr(line, '$'))
        reject(in, "no output, or an unknown variable", line);
    tw_push(in->arena, in->forms, new);
}

// The first of `stops` outside any further braces, or the end of the text.
static const char *find_outer(const char *at, const char *stops)
{
    for (int depth = 0; *at && (depth || !strchr(stops, *at)); at++)
        depth += (*at == '{') - (*at == '}');
    return at;
}

// Copies the text, with each variable in `names` (as in "T/W=") replaced by its field of `choice`.
static void substitute(tw_text *out, const char *text, const char *names, const char *choice)
{
    tw_text_puts(out, "");
    for (; *text; text++) {
        const char *name = names, *field = choice;
        while (name && *text == '$' && *name != text[1]) {
            field = find_outer(field, "/|}") + 1;
            name = name[1] == '/' ? name + 2 : NULL;
        }
        if (name && *text == '$') {
            tw_text_add(out, field, (size_t)(find_outer(field, "/|}") - field));
            text++;
        } else {
            tw_text_add(out, text, 1);
        }
    }
}

// The start of the names in `{T/W=...}` or `{?T=...}`, or NULL for any other brace.
static const char *bound_names(const char *open)
{
    const char *names = open + 1 + (open[1] == '?');
    return isupper(*names) && names[strspn(names, CAPITALS "/")] == '=' ? names : NULL;
}

static void expand(reader *in, const char *line)
{
    const char *open = strchr(line, '{');
    while (open && !bound_names(open) && *find_outer(open + 1, "|}") != '|')
        open = strchr(open + 1, '{');
    if (!open) {
        add_form(in, line);
        return;
    }
    const char *names = bound_names(open), *close = find_outer(open + 1, "}");
    if (!*close)
        reject(in, "unclosed brace", line);
    for (const char *choice = (names ? strchr(names, '=') : open) + 1; choice <= close;) {
        tw_text chosen = {0}, next = {0};
        tw_text_add(&chosen, line, (size_t)(open - line));
        if (open[1] != '?')
            tw_text_add(&chosen, choice, (size_t)(find_outer(choice, names ? "/|}" : "|}") - choice));
        tw_text_puts(&chosen, close + 1);
        substitute(&next, chosen.bytes, names, choice);
        expand(in, next.bytes);
        free(chosen.bytes);
        free(next.bytes);
        choice = find_outer(choice, "|}") + 1;
    }
}

static const char *with_macros(reader *in, const char *line)
{
    tw_text text = {0};
    for (const char *at = line; *at; at++) {
        size_t length = *at == '$' ? strspn(at + 1, CAPITALS) : 0;
        const char *macro = length > 1 ? tw_map_get(&in->macros, at + 1, length) : NULL;
        if (length > 1 && !macro)
            reject(in, "unknown macro", at);
        tw_text_add(&text, macro ? macro : at, macro ? strlen(macro) : 1);
        at += macro ? length : 0;
    }
    return keep(in, &text);
}

static void read_entry(reader *in, const char *entry)
{
    size_t length = strspn(entry, CAPITALS);
    if (!strncmp(entry, "-- ", 3))
        read_options(in, entry + 3, &in->defaults);
    else if (!strncmp(entry + length, " = ", 3))
        *tw_map_slot(&in->macros, in->arena, entry, length) = (void *)with_macros(in, entry + length + 3);
    else
        expand(in, with_macros(in, entry));
}

static void read_file(reader *in, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        err(EXIT_FAILURE, "%s", path);
    const char *name = strrchr(path, '/') + 1;
    in->group = tw_arena_string(in->arena, name, strcspn(name, "."));
    in->macros = (tw_map){0};
    in->defaults = (form_options){.rows = 1024, .batch = 64, .most = INFINITY};
    tw_text entry = {0};
    char *line = NULL;
    for (size_t room = 0;;) {
        bool more = getline(&line, &room, file) > 0;
        if (entry.size && (!more || *line != ' ')) {
            read_entry(in, entry.bytes);
            entry.size = 0;
        }
        if (!more)
            break;
        // An indented line goes on with the entry, after a space unless it continues a list of choices.
        const char *start = line + strspn(line, " ");
        tw_text_puts(&entry, entry.size && *start != '|' ? " " : "");
        tw_text_add(&entry, start, strcspn(start, "#\n"));
    }
    free(line);
    free(entry.bytes);
    fclose(file);
}

form_list table_read(tw_arena *arena, const char *folder)
{
    reader in = {.arena = arena};
    tw_text pattern = {0};
    tw_text_printf(&pattern, "%s/forms/*.txt", folder);
    glob_t found;
    if (glob(keep(&in, &pattern), 0, NULL, &found))
        errx(EXIT_FAILURE, "no table in %s/forms", folder);
    for (size_t i = 0; i < found.gl_pathc; i++)
        read_file(&in, found.gl_pathv[i]);
    globfree(&found);
    return in.forms;
}

// Finds an instruction's handler, and holds the instruction to what the handler asked for.
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "translate/front/front.h"

enum {
    OUR_TARGET = 80
};

typedef tw_list(const tw_form *) form_list;

__attribute__((format(printf, 3, 0))) static void report(tw_front *f, tw_status status, const char *format,
                                                         va_list arguments)
{
    if (f->error->status)
        return;
    char cause[512];
    vsnprintf(cause, sizeof cause, format, arguments);
    tw_text spelling = {0};
    tw_text_printf(&spelling, "%.*s", TW_WORD(f->at->mnemonic));
    for (uint32_t i = 0; i < f->at->modifier_count; i++)
        tw_text_printf(&spelling, ".%.*s", TW_WORD(f->at->modifiers[i]));
    tw_error_set(f->error, status, "line %u: %.200s: %s", f->at->line, spelling.bytes, cause);
    free(spelling.bytes);
}

void tw_invalid(tw_front *f, const char *format, ...)
{
    // We know only the instructions of our own capability, so what looks wrong in later PTX may be new.
    const bool may_be_new = f->frame->body->function->unit->target > OUR_TARGET;
    va_list arguments;
    va_start(arguments, format);
    report(f, may_be_new ? TW_NOT_SUPPORTED : TW_INVALID_PTX, format, arguments);
    va_end(arguments);
}

void tw_unsupported(tw_front *f, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(f, TW_NOT_SUPPORTED, format, arguments);
    va_end(arguments);
}

// By mnemonic. Making it takes longer than building a small function, so it is made once and never changes.
static tw_map all_forms;

static void index_forms(void)
{
    static const tw_form *const tables[] = {
        tw_integer_forms,  tw_bit_forms,    tw_float_forms, tw_compare_forms, tw_convert_forms,
        tw_address_forms,  tw_memory_forms, tw_warp_forms,  tw_barrier_forms, tw_control_forms,
        tw_mbarrier_forms, tw_copy_forms,   tw_video_forms, tw_matrix_forms,  tw_texture_forms};
    static tw_arena arena;
    for (size_t t = 0; t < TW_COUNT(tables); t++) {
        for (const tw_form *form = tables[t]; form->mnemonic; form++) {
            void **slot = tw_map_slot(&all_forms, &arena, form->mnemonic, strlen(form->mnemonic));
            form_list *list = *slot = *slot ? *slot : tw_new(&arena, form_list, 1);
            tw_push(&arena, *list, form);
        }
    }
}

int tw_choose(tw_front *f, const char *choices)
{
    for (uint32_t i = 0; i < f->at->modifier_count; i++) {
        const int place = f->modifiers_taken >> i & 1 ? -1 : tw_word_among(f->at->modifiers[i], choices);
        if (place >= 0) {
            f->modifiers_taken |= 1U << i;
            return place;
        }
    }
    return -1;
}

bool tw_take(tw_front *f, const char *modifier)
{
    return tw_choose(f, modifier) >= 0;
}

int tw_require(tw_front *f, const char *choices)
{
    const int place = tw_choose(f, choices);
    if (place < 0)
        tw_invalid(f, "needs one of the modifiers %s", choices);
    return TW_MAX(place, 0);
}

tw_data tw_type_at(tw_front *f, unsigned index, const char *kinds)
{
    if (f->types[index].kind && strchr(kinds, f->types[index].kind))
        return f->types[index];
    tw_invalid(f, "type %u is missing or does not fit", index + 1);
    return (tw_data){kinds[0], 32, false};
}

const tw_operand *tw_operand_at(tw_front *f, uint32_t index)
{
    static const tw_operand missing = {.kind = TW_OPERAND_NUMBER};
    if (index >= f->at->operand_count) {
        tw_invalid(f, "too few operands");
        return &missing;
    }
    f->operands_taken = TW_MAX(f->operands_taken, index + 1);
    return &f->at->operands[index];
}

void tw_ignore_statement(tw_front *f)
{
    f->modifiers_taken = UINT32_MAX;
    f->operands_taken = f->at->operand_count;
}

static void take_types(tw_front *f)
{
    unsigned count = 0;
    memset(f->types, 0, sizeof f->types);
    for (uint32_t i = 0; i < f->at->modifier_count && count < TW_COUNT(f->types); i++) {
        if (tw_data_named(f->at->modifiers[i], &f->types[count])) {
            f->modifiers_taken |= 1U << i;
            count++;
        }
    }
}

static const tw_form *find_form(tw_front *f)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_forms);
    const form_list *forms = tw_map_get(&all_forms, f->at->mnemonic.text, f->at->mnemonic.length);
    for (uint32_t i = 0; forms && i < forms->count; i++)
        if (strchr(forms->at[i]->kinds, f->types[0].kind ? f->types[0].kind : '-'))
            return forms->at[i];
    tw_invalid(f, forms ? "the type is missing or does not fit" : "capability 8.0 has no such instruction");
    return NULL;
}

static void check_all_taken(tw_front *f)
{
    for (uint32_t i = 0; i < f->at->modifier_count; i++)
        if (!(f->modifiers_taken >> i & 1))
            tw_invalid(f, "capability 8.0 does not allow .%.*s here", TW_WORD(f->at->modifiers[i]));
    if (f->operands_taken < f->at->operand_count)
        tw_invalid(f, "too many operands");
}

void tw_build_statement(tw_front *f, const tw_statement *statement)
{
    tw_ir *ir = f->ir;
    f->frame->at = f->at = statement;
    if (statement->label) {
        tw_end(ir, tw_slot_of(f, f->frame, statement->label)->block)->stays_rolled =
            statement->label->stays_rolled;
        return;
    }
    f->modifiers_taken = f->operands_taken = 0;
    take_types(f);
    const tw_form *form = find_form(f);
    if (!form)
        return;
    tw_block *skip = statement->guard ? tw_if(ir, tw_read_operand(f, statement->guard, TW_PRED)) : NULL;
    f->variant = form->variant;
    form->handler(f, ir);
    check_all_taken(f);
    if (skip)
        tw_end(ir, skip);
}

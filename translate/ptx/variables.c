// Where a module's variables stand, and what they hold at first. The constants come first, so that an address
// in the constant space is an offset into the same block.
#include "translate/ptx/syntax.h"

#define MAX_VARIABLES_BYTES ((uint64_t)1 << 40)

typedef enum section {
    CONSTANTS,
    INITIALISED,
    ZEROED,
    MANAGED,
    NOWHERE
} section;

static section section_of(const tw_module *module, const tw_unit *unit, const tw_symbol *symbol)
{
    if (symbol->kind < TW_SYMBOL_CONSTANT || symbol->is_extern ||
        (!symbol->is_inner && tw_module_lookup(module, unit, symbol->name) != symbol))
        return NOWHERE;
    if (symbol->kind == TW_SYMBOL_CONSTANT)
        return CONSTANTS;
    return symbol->is_managed ? MANAGED : symbol->initial.count ? INITIALISED : ZEROED;
}

static bool resolve_addresses(const tw_module *module, const tw_unit *unit, tw_symbol *symbol,
                              tw_error *error)
{
    tw_each (i, symbol->relocations) {
        tw_relocation *relocation = &symbol->relocations.at[i];
        const tw_symbol *target = tw_module_lookup(module, unit, relocation->name);
        if (!target || target->kind < TW_SYMBOL_CONSTANT || (target->is_extern && !target->function))
            return tw_fail(error, TW_INVALID_PTX, "line %u: '%.*s' is not a defined variable or a function",
                           relocation->line, TW_WORD(relocation->name));
        if (target->is_managed)
            return tw_fail(error, TW_INVALID_PTX, "line %u: the address of managed '%.*s' is not a constant",
                           relocation->line, TW_WORD(relocation->name));
        relocation->target = target->function ? target->function->symbol : target;
    }
    return true;
}

static bool lay_out_section(tw_module *module, section wanted, tw_error *error)
{
    tw_each (u, module->units) {
        const tw_unit *unit = module->units.at[u];
        tw_each (i, unit->variables) {
            tw_symbol *symbol = unit->variables.at[i];
            if (section_of(module, unit, symbol) != wanted)
                continue;
            symbol->offset = tw_align_up(module->variables_size, symbol->alignment);
            module->variables_size = symbol->offset + symbol->size;
            if (symbol->initial.count)
                module->initial_size = symbol->offset + symbol->initial.count;
            tw_push(&module->arena, module->variables, symbol);
            if (module->variables_size > MAX_VARIABLES_BYTES)
                return tw_fail(error, TW_INVALID_PTX, "the module's variables take more than 1 TiB");
            if (!resolve_addresses(module, unit, symbol, error))
                return false;
        }
    }
    return true;
}

bool tw_lay_out_variables(tw_module *module, tw_error *error)
{
    if (!lay_out_section(module, CONSTANTS, error))
        return false;
    // Constants are read 16 bytes at a time.
    module->constant_size = module->variables_size;
    module->variables_size = tw_align_up(module->variables_size, 16);
    if (module->constant_size > (uint64_t)TW_MAX_CONSTANT_BYTES * module->units.count)
        return tw_fail(error, TW_INVALID_PTX, "the constants take more than %d bytes", TW_MAX_CONSTANT_BYTES);
    if (!lay_out_section(module, INITIALISED, error) || !lay_out_section(module, ZEROED, error))
        return false;
    const uint64_t others = module->variables_size;
    module->displacement_offset = tw_align_up(others, sizeof(uint64_t));
    module->variables_size = module->displacement_offset + sizeof(uint64_t);
    if (!lay_out_section(module, MANAGED, error))
        return false;
    if (!tw_module_has_managed(module))
        module->variables_size = others;
    return true;
}

bool tw_module_has_managed(const tw_module *module)
{
    tw_each (i, module->variables)
        if (module->variables.at[i]->is_managed && module->variables.at[i]->kind == TW_SYMBOL_GLOBAL)
            return true;
    return false;
}

uint64_t tw_module_variables_size(const tw_module *module)
{
    return module->variables_size;
}

uint64_t tw_module_initial_size(const tw_module *module)
{
    return module->initial_size;
}

void tw_module_initial_values(const tw_module *module, uint64_t pointer, void *bytes)
{
    memset(bytes, 0, module->initial_size);
    tw_each (i, module->variables) {
        const tw_symbol *symbol = module->variables.at[i];
        if (!symbol->initial.count)
            continue;
        uint8_t *start = memcpy((uint8_t *)bytes + symbol->offset, symbol->initial.at, symbol->initial.count);
        tw_each (r, symbol->relocations) {
            const tw_relocation *relocation = &symbol->relocations.at[r];
            const tw_symbol *target = relocation->target;
            const bool is_pointer = target->kind == TW_SYMBOL_GLOBAL ||
                                    (target->kind == TW_SYMBOL_CONSTANT && relocation->is_generic);
            const uint64_t address = (is_pointer ? pointer : 0) + target->offset + relocation->addend;
            for (unsigned b = 0; b < relocation->bytes; b++)
                start[relocation->offset + b] = (uint8_t)(address >> relocation->shift >> b * 8);
        }
    }
}

bool tw_module_variable(const tw_module *module, const char *name, uint64_t *offset, uint64_t *size)
{
    if (!strcmp(name, TW_MANAGED_SECTION) && tw_module_has_managed(module)) {
        *offset = module->displacement_offset;
        *size = module->variables_size - *offset;
        return true;
    }
    const tw_symbol *symbol = tw_map_get(&module->exported, name, strlen(name));
    if (!symbol || (symbol->kind != TW_SYMBOL_GLOBAL && symbol->kind != TW_SYMBOL_CONSTANT))
        return false;
    *offset = symbol->offset;
    *size = symbol->size;
    return true;
}

#include "cli/modules.h"

#include "common/file.h"
#include "translate/unpack.h"

typedef struct search {
    tw_module_visitor *visit;
    void *user;
    tw_error *error;
    tw_texts texts; // of the module that is being gathered
    bool found_any;
} search;

// An image with machine code only is passed over.
static bool add_image(search *s, tw_span image)
{
    tw_code code;
    return (tw_image_choose(image, TW_DEFAULT_CAPABILITY, &code, s->error) &&
            tw_unpack(&s->texts, &code, s->error)) ||
           s->error->status == TW_NO_BINARY;
}

static bool finish_module(search *s)
{
    bool fine = true;
    if (s->texts.sources.count) {
        s->found_any = true;
        tw_module *module = tw_module_parse(s->texts.sources.at, s->texts.sources.count, s->error);
        fine = module && s->visit(s->user, module, s->error);
        if (module)
            tw_module_free(module);
    }
    tw_texts_free(&s->texts);
    return fine;
}

static bool read_fatbins(search *s, tw_span section, bool link_them)
{
    for (tw_span fatbin; tw_fatbins_remain(&section);) {
        if (!tw_fatbin_take(&section, &fatbin, s->error) || !add_image(s, fatbin) ||
            (!link_them && !finish_module(s)))
            return false;
    }
    return finish_module(s);
}

static bool read_elf(search *s, tw_span file)
{
    tw_elf elf;
    if (!tw_elf_open(&elf, file, s->error))
        return false;
    tw_span section;
    for (size_t cursor = 0; tw_elf_next(&elf, ".nv_fatbin", &cursor, &section);) {
        if (!read_fatbins(s, section, false))
            return false;
    }
    for (size_t cursor = 0; tw_elf_next(&elf, TW_RELOCATABLE_SECTION, &cursor, &section);) {
        if (!read_fatbins(s, section, true))
            return false;
    }
    return true;
}

bool tw_visit_modules(const char *path, tw_module_visitor *visit, void *user, tw_error *error)
{
    tw_span file;
    if (!tw_file_map(path, &file, error))
        return false;
    search s = {.visit = visit, .user = user, .error = error};
    bool fine = (!tw_is_elf(file) || read_elf(&s, file)) && add_image(&s, file) && finish_module(&s) &&
                (s.found_any || tw_fail_without_ptx(error));
    tw_texts_free(&s.texts);
    tw_file_unmap(file);
    if (!fine)
        tw_error_set(error, error->status, "%s: %s", path, error->message);
    return fine;
}

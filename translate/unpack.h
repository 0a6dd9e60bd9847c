// Turns the code found in a fatbin or cubin into PTX text.
#ifndef TW_TRANSLATE_UNPACK_H
#define TW_TRANSLATE_UNPACK_H

#include "common/arena.h"
#include "common/fatbin.h"
#include "translate/translate.h"

// The texts of one module. All zeros is none.
typedef struct tw_texts {
    tw_arena arena; // holds everything
    tw_list(tw_source) sources;
    uint64_t bytes; // taken so far; at most TW_MAX_PTX_BYTES
} tw_texts;

// Adds a copy of the code's PTX: one text, or one for each unit that was linked into a cubin.
bool tw_unpack(tw_texts *texts, const tw_code *code, tw_error *error);
void tw_texts_free(tw_texts *texts);

#endif

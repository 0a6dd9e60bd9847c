// Local memory is an array of words, so storing a byte there takes a load too. Where a kernel indexes a small
// frame only by bytes or halves, each of those gets a word to itself instead.
#include "translate/lower/lower.h"

enum {
    LARGEST_STRETCHED = 1024
};

static bool is_local(const tw_value *value)
{
    return tw_is_access(value) && value->access.space == TW_LOCAL;
}

// The bytes that each word should hold.
static unsigned choose_unit(const tw_ir *ir)
{
    unsigned narrowest = 4, widest_indexed = 0;
    tw_each (i, ir->blocks) {
        tw_each_value (value, ir->blocks.at[i]) {
            if (!is_local(value))
                continue;
            if (value->op == TW_ATOMIC)
                return 4;
            narrowest = TW_MIN(narrowest, value->access.bytes);
            if (value->arg[0]->op != TW_CONST)
                widest_indexed = TW_MAX(widest_indexed, value->access.bytes);
        }
    }
    return widest_indexed == narrowest && ir->local_bytes <= LARGEST_STRETCHED / 4 * narrowest ? narrowest
                                                                                               : 4;
}

static tw_value *cut_into_words(tw_ir *ir, tw_value *value, void *user)
{
    (void)user;
    return is_local(value) && value->access.bytes > 4 ? tw_cut_into_words(ir, value) : NULL;
}

static tw_value *stretch(tw_ir *ir, tw_value *value, void *user)
{
    if (!is_local(value))
        return NULL;
    const unsigned unit = *(const unsigned *)user;
    tw_access word = value->access;
    word.bytes = 4;
    tw_value *start = MUL(value->arg[0], 4 / unit), *whole = I32(0);
    for (unsigned i = 0; i < value->access.bytes / unit; i++) {
        if (value->op == TW_STORE)
            tw_store(ir, word, ADD(start, 4 * i), SHR(value->arg[1], 8 * unit * i));
        else
            whole =
                OR(whole, SHL(AND(tw_load(ir, word, ADD(start, 4 * i)), tw_ones(8 * unit)), 8 * unit * i));
    }
    return whole;
}

void tw_stretch_frame(tw_ir *ir)
{
    unsigned unit = choose_unit(ir);
    if (unit == 4)
        return;
    tw_rewrite(ir, cut_into_words, NULL);
    tw_rewrite(ir, stretch, &unit);
    ir->local_bytes *= 4 / unit;
}

// Finds the loops. A cycle with several entries gets a new header, which passes each thread on to the entry
// that it was heading for, so nothing is copied.
#include "translate/ir/build.h"
#include "translate/ir/flow.h"

typedef struct finder {
    tw_ir *ir;
    tw_block **member_of; // by block id: the header whose body was last found to hold it
    bool *is_stale;       // by block id: in a cycle that this round has changed
    tw_blocks body;
} finder;

static bool descends_from(const tw_block *block, const tw_block *header)
{
    return block->forward.visit >= header->forward.visit && block->forward.order >= header->forward.order;
}

// Collects the cycles through `header` that stay below it in the depth-first tree. False if there is none.
static bool find_body(finder *f, tw_block *header)
{
    bool is_cycle = false;
    f->body.count = 0;
    f->member_of[header->id] = header;
    tw_push(f->ir->arena, f->body, header);
    tw_each (i, f->body) {
        tw_each (p, f->body.at[i]->previous) {
            tw_block *from = f->body.at[i]->previous.at[p];
            if (!descends_from(from, header))
                continue;
            is_cycle = true;
            if (f->member_of[from->id] != header) {
                f->member_of[from->id] = header;
                tw_push(f->ir->arena, f->body, from);
            }
        }
    }
    return is_cycle;
}

static void redirect(tw_block *from, const tw_block *old, tw_block *new)
{
    for (unsigned s = 0; s < tw_successors(from); s++)
        if (from->next[s] == old)
            from->next[s] = new;
}

static tw_blocks find_entries(const finder *f, const tw_block *header)
{
    tw_blocks entries = {0};
    tw_each (i, f->body) {
        tw_block *block = f->body.at[i];
        bool is_entry = false;
        tw_each (p, block->previous)
            is_entry |= f->member_of[block->previous.at[p]->id] != header;
        if (is_entry)
            tw_push(f->ir->arena, entries, block);
    }
    return entries;
}

static void add_dispatcher(finder *f, const tw_block *header, const tw_blocks *entries)
{
    tw_ir *ir = f->ir;
    tw_variable *wanted = tw_variable_new(ir, TW_I32);
    wanted->steers = true;
    tw_block *dispatcher = tw_block_new(ir);
    tw_each (i, *entries) {
        tw_block *entry = entries->at[i];
        tw_each (p, entry->previous) {
            tw_block *from = entry->previous.at[p];
            if (entry != header && f->member_of[from->id] == header)
                continue;
            ir->here = tw_block_new(ir);
            redirect(from, entry, ir->here);
            SET(wanted, I32(i));
            tw_jump(ir, dispatcher);
        }
    }
    ir->here = dispatcher;
    tw_switch(ir, GET(wanted), entries->at, entries->count);
    tw_each (i, f->body)
        f->is_stale[f->body.at[i]->id] = true;
}

static tw_loop *add_loop(finder *f, tw_block *header)
{
    tw_loop *loop = tw_new(f->ir->arena, tw_loop, 1);
    *loop = (tw_loop){.id = f->ir->loop_count++, .depth = 1, .header = header, .parent = header->loop};
    if (loop->parent)
        loop->depth += loop->parent->depth;
    tw_each (i, f->body)
        f->body.at[i]->loop = loop;
    return loop;
}

// One round from the outermost loops in. Gives the deepest nesting.
static uint32_t find_round(tw_ir *ir)
{
    finder f = {.ir = ir,
                .member_of = tw_new(ir->arena, tw_block *, ir->block_count),
                .is_stale = tw_new(ir->arena, bool, ir->block_count)};
    uint32_t depth = 0;
    tw_order_blocks(ir);
    ir->loop_count = 0;
    tw_each (i, ir->blocks)
        ir->blocks.at[i]->loop = NULL;
    for (uint32_t i = 0; i < ir->blocks.count && depth <= TW_MAX_LOOP_DEPTH; i++) {
        tw_block *header = ir->blocks.at[i];
        if (f.is_stale[header->id] || !find_body(&f, header))
            continue;
        const tw_blocks entries = find_entries(&f, header);
        if (entries.count > 1) {
            add_dispatcher(&f, header, &entries);
        } else {
            const uint32_t nesting = add_loop(&f, header)->depth;
            depth = TW_MAX(depth, nesting);
        }
    }
    return depth;
}

static void add_latch(tw_ir *ir, tw_loop *loop)
{
    tw_block *header = loop->header;
    tw_block *last = header->previous.at[header->previous.count - 1];
    const bool is_only =
        header->previous.at[header->previous.count - 2]->forward.order < header->forward.order;
    if (is_only && !last->condition && last->loop == loop && last != header) {
        loop->latch = last;
        return;
    }
    loop->latch = tw_block_new(ir);
    loop->latch->loop = loop;
    loop->latch->next[0] = header;
    tw_each (p, header->previous)
        if (header->previous.at[p]->forward.order >= header->forward.order)
            redirect(header->previous.at[p], header, loop->latch);
}

bool tw_find_loops(tw_ir *ir, tw_error *error)
{
    for (uint32_t blocks_before = 0; blocks_before != ir->block_count;) {
        blocks_before = ir->block_count;
        if (find_round(ir) > TW_MAX_LOOP_DEPTH)
            return tw_fail(error, TW_NOT_SUPPORTED, "its loops nest more than %d deep", TW_MAX_LOOP_DEPTH);
    }
    tw_each (i, ir->blocks)
        if (ir->blocks.at[i]->loop && ir->blocks.at[i]->loop->header == ir->blocks.at[i])
            add_latch(ir, ir->blocks.at[i]->loop);
    tw_order_blocks(ir);
    return true;
}

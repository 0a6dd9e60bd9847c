#include "translate/front/repeat.h"

enum {
    // Weights count plain instructions.
    PRODUCT_WEIGHT = 64,
    LEAST_TURN_WEIGHT = 256, // so that the loop itself costs next to nothing
    LEAST_SAVED_WEIGHT = 16384,
    LEAST_TURNS = 4,
    // How often a search may go over its range before it tries the halves.
    PASSES = 32
};

// A name or a number among the operands.
typedef struct mention {
    tw_operand *operand;
    bool may_write, overwrites;
    bool may_stride;
} mention;

typedef struct entry {
    const void *shape; // equal for statements that differ only in what turns may
    uint32_t mentions; // these two sum up the statements before it
    uint64_t weight;
} entry;

typedef struct usage {
    uint64_t turn; // the last that mentioned it
    uint32_t role;
    uint64_t written, read_first; // the last attempts in which it was
} usage;

typedef struct finder {
    tw_arena *arena;
    const tw_body *body;
    entry *entries;
    tw_list(mention) mentions;
    tw_list(uint64_t) key;
    tw_map shapes;
    usage *usages;          // by symbol
    uint32_t *roles;        // by mention within a turn
    const tw_symbol **cast; // by role, in the last turn that fitted
    tw_repeat repeat;       // the one being tried
    uint64_t turn, attempt;
    tw_repeats found;
} finder;

static bool is_scalar_register(const tw_symbol *symbol)
{
    return symbol && symbol->kind == TW_SYMBOL_REGISTER && tw_part_count(symbol) == 1;
}

static void add_word(finder *s, tw_word word)
{
    tw_push(s->arena, s->key, word.length);
    for (uint32_t i = 0; i < word.length; i += sizeof(uint64_t)) {
        uint64_t letters = 0;
        memcpy(&letters, word.text + i, TW_MIN(word.length - i, sizeof letters));
        tw_push(s->arena, s->key, letters);
    }
}

// `how` holds for the operand itself. Addresses may stride if `in_memory`.
static void add_operand(finder *s, tw_operand *operand, mention how, bool in_memory)
{
    const tw_symbol *symbol = operand->symbol;
    tw_push(s->arena, s->key, (uint64_t)operand->count << 8 | operand->kind << 1 | operand->is_negated);
    if (operand->kind == TW_OPERAND_ADDRESS)
        how = (mention){.may_stride = in_memory && operand->count == 1};
    for (uint32_t i = 0; i < operand->count; i++)
        add_operand(s, &operand->items[i], how, in_memory);
    if (operand->kind >= TW_OPERAND_VECTOR)
        return;
    how.operand = operand;
    how.overwrites &= !operand->selector.length;
    how.may_stride &= operand->kind == TW_OPERAND_NUMBER ? operand->number.kind == TW_TOKEN_INTEGER
                                                         : symbol && (symbol->kind == TW_SYMBOL_REGISTER ||
                                                                      symbol->kind == TW_SYMBOL_SHARED);
    const uintptr_t type = symbol ? (uintptr_t)(symbol->data.kind << 8 | symbol->data.bits) : 0;
    tw_push(s->arena, s->mentions, how);
    tw_push(s->arena, s->key, (uint64_t)operand->number.kind << 1 | how.may_stride);
    tw_push(s->arena, s->key, how.may_stride ? 0 : operand->number.bits);
    tw_push(s->arena, s->key, is_scalar_register(symbol) ? type : (uintptr_t)symbol);
    add_word(s, operand->selector);
    add_word(s, symbol ? (tw_word){0} : operand->name);
}

static const void *find_shape(finder *s, const tw_statement *statement)
{
    const tw_word mnemonic = statement->mnemonic;
    bool in_memory = true, is_integer = false;
    s->key.count = 0;
    tw_push(s->arena, s->key, (uint64_t)statement->modifier_count << 1 | (statement->guard != NULL));
    add_word(s, mnemonic);
    for (uint32_t i = 0; i < statement->modifier_count; i++) {
        add_word(s, statement->modifiers[i]);
        // What is in these spaces can stay in registers only while its offsets are constants.
        in_memory &= !tw_word_is(statement->modifiers[i], "local") &&
                     !tw_word_starts(statement->modifiers[i], "param");
        is_integer |= tw_word_among(statement->modifiers[i], "b32 s32 u32 b64 s64 u64") >= 0;
    }
    if (statement->guard)
        add_operand(s, statement->guard, (mention){0}, false);
    // The result comes last, as it does in time.
    const bool may_stride = is_integer && tw_word_among(mnemonic, "add or mov") >= 0;
    for (uint32_t i = 1; i < statement->operand_count; i++)
        add_operand(s, &statement->operands[i], (mention){.may_stride = may_stride}, in_memory);
    const bool has_result = tw_word_among(mnemonic, "bar barrier nanosleep pmevent stackrestore") < 0;
    if (statement->operand_count)
        add_operand(s, statement->operands,
                    (mention){.may_write = true, .overwrites = has_result && !statement->guard}, in_memory);
    void **shape = tw_map_slot(&s->shapes, s->arena, s->key.at, s->key.count * sizeof *s->key.at);
    return *shape = *shape ? *shape : tw_new(s->arena, char, 1);
}

static uint64_t weight_of(const tw_statement *statement)
{
    if (tw_word_among(statement->mnemonic, "mma wmma") < 0 || !statement->modifier_count)
        return 1;
    return tw_word_among(statement->modifiers[0], "load store") < 0 ? PRODUCT_WEIGHT : 1;
}

static uint64_t weight_between(const finder *s, uint32_t start, uint32_t end)
{
    return s->entries[end].weight - s->entries[start].weight;
}

static const mention *mentions_of(const finder *s, uint32_t turn)
{
    return s->mentions.at + s->entries[s->repeat.start + turn * s->repeat.period].mentions;
}

// Takes the roles from the first turn. Each later one must then give them to registers in the same pattern.
static bool has_the_roles(finder *s, uint32_t turn)
{
    const mention *mentions = mentions_of(s, turn);
    uint32_t count = 0;
    s->turn++;
    for (uint32_t i = 0; mentions + i < mentions_of(s, turn + 1); i++) {
        const tw_symbol *symbol = mentions[i].operand->symbol;
        if (!is_scalar_register(symbol))
            continue;
        usage *used = &s->usages[symbol->index];
        const bool is_new = used->turn != s->turn;
        const uint32_t role = is_new ? count++ : used->role;
        const uint32_t source = turn && used->turn == s->turn - 1 ? used->role : TW_FRESH;
        if (!turn && is_new)
            tw_push(s->arena, s->repeat.roles, (tw_role_in_turn){symbol, symbol, TW_FRESH});
        if (turn && s->roles[i] != role)
            return false;
        if (turn == 1 && is_new)
            s->repeat.roles.at[role].source = source;
        if (turn && is_new &&
            (s->repeat.roles.at[role].source != source || (source == TW_FRESH && !mentions[i].overwrites)))
            return false;
        s->roles[i] = role;
        s->cast[role] = symbol;
        used->turn = s->turn;
        used->role = role;
        if (mentions[i].may_write)
            used->written = s->attempt;
        if (!turn && is_new && !mentions[i].overwrites)
            used->read_first = s->attempt;
    }
    return true;
}

// The loop keeps only the last turn's registers, so nothing may need what it wrote to the others: no
// later code, and no earlier code that a loop around it comes back to.
static bool drops_nothing_needed(const finder *s, uint32_t turn)
{
    tw_each (i, s->repeat.roles) {
        const tw_symbol *before = s->repeat.roles.at[i].last;
        const usage *used = &s->usages[before->index];
        if (used->turn != s->turn && used->written == s->attempt &&
            (used->read_first == s->attempt || before->first_use < s->repeat.start ||
             before->last_use >= s->repeat.start + turn * s->repeat.period))
            return false;
    }
    return true;
}

static uint64_t growth(const finder *s, uint32_t turn, uint32_t index)
{
    return mentions_of(s, turn)[index].operand->number.bits - mentions_of(s, 0)[index].operand->number.bits;
}

static bool strides_evenly(const finder *s, uint32_t turn)
{
    for (uint32_t i = 0; mentions_of(s, 0) + i < mentions_of(s, 1); i++)
        if (growth(s, turn, i) != growth(s, 1, i) * turn)
            return false;
    return true;
}

// Counts the turns that fit, among statements whose shapes repeat up to `end`.
static void count_turns(finder *s, uint32_t end)
{
    tw_repeat *r = &s->repeat;
    s->attempt++;
    r->roles.count = 0;
    has_the_roles(s, 0);
    for (r->turns = 1; r->start + (r->turns + 1) * r->period <= end; r->turns++) {
        if (!has_the_roles(s, r->turns) || !drops_nothing_needed(s, r->turns) || !strides_evenly(s, r->turns))
            return;
        tw_each (i, r->roles)
            r->roles.at[i].last = s->cast[i];
    }
}

static bool is_worthwhile(const finder *s, uint32_t start, uint32_t period, uint32_t turns)
{
    return turns >= LEAST_TURNS && weight_between(s, start, start + period) >= LEAST_TURN_WEIGHT &&
           weight_between(s, start + period, start + turns * period) >= LEAST_SAVED_WEIGHT;
}

// Looks for a repeat that covers the middle of the range, and leaves it in s->repeat.
static bool find_in_middle(finder *s, uint32_t start, uint32_t end)
{
    const uint32_t middle = start + (end - start) / 2;
    uint64_t work = 0;
    for (uint32_t period = 1; period <= (end - start) / LEAST_TURNS && work / PASSES < end - start;
         period++) {
        if (weight_between(s, middle, middle + period) < LEAST_TURN_WEIGHT)
            continue;
        uint32_t low = middle, high = middle + period;
        while (low > start && s->entries[low - 1].shape == s->entries[low - 1 + period].shape)
            low--;
        while (high < end && s->entries[high].shape == s->entries[high - period].shape)
            high++;
        work += high - low - period;
        for (; is_worthwhile(s, low, period, (high - low) / period); low += s->repeat.turns * period) {
            s->repeat.start = low;
            s->repeat.period = period;
            count_turns(s, high);
            if (is_worthwhile(s, low, period, s->repeat.turns))
                return true;
        }
    }
    return false;
}

static void search(finder *s, uint32_t start, uint32_t end)
{
    if (weight_between(s, start, end) <= LEAST_SAVED_WEIGHT)
        return;
    if (!find_in_middle(s, start, end)) {
        search(s, start, start + (end - start) / 2);
        search(s, start + (end - start) / 2, end);
        return;
    }
    for (uint32_t i = 0; mentions_of(s, 0) + i < mentions_of(s, 1); i++)
        mentions_of(s, 0)[i].operand->stride = growth(s, 1, i);
    const tw_repeat repeat = s->repeat;
    s->repeat = (tw_repeat){0};
    search(s, start, repeat.start);
    tw_push(s->arena, s->found, repeat);
    search(s, repeat.start + repeat.turns * repeat.period, end);
}

static void search_run(finder *s, uint32_t start, uint32_t end)
{
    if (weight_between(s, start, end) <= LEAST_SAVED_WEIGHT)
        return;
    s->mentions.count = 0;
    for (uint32_t i = start; i < end; i++) {
        s->entries[i].mentions = s->mentions.count;
        s->entries[i].shape = find_shape(s, &s->body->statements.at[i]);
    }
    s->entries[end].mentions = s->mentions.count;
    s->usages = s->usages ? s->usages : tw_new(s->arena, usage, s->body->symbols.count);
    s->roles = tw_new(s->arena, uint32_t, s->mentions.count);
    s->cast = tw_new(s->arena, const tw_symbol *, s->mentions.count);
    search(s, start, end);
}

tw_repeats tw_find_repeats(tw_arena *arena, const tw_body *body)
{
    const uint32_t count = body->statements.count;
    if (count <= LEAST_SAVED_WEIGHT / PRODUCT_WEIGHT)
        return (tw_repeats){0};
    finder s = {.arena = arena, .body = body, .entries = tw_new(arena, entry, count + 1)};
    uint32_t start = 0;
    tw_each (i, body->statements) {
        const tw_statement *statement = &body->statements.at[i];
        if (statement->label || tw_word_among(statement->mnemonic, "bra brx call ret exit") >= 0) {
            search_run(&s, start, i);
            start = i + 1;
        } else {
            s.entries[i + 1].weight = s.entries[i].weight + weight_of(statement);
        }
    }
    search_run(&s, start, count);
    return s.found;
}

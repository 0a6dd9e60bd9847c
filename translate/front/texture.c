// The texture instructions and the queries. A handle is the pointer to a tw_texture, and a reference is a
// variable that holds one, so the same code serves both.
#include "translate/front/texel.h"

// Reads a vector of at least `count` elements, of which the rest are padding.
static void read_padded(tw_front *f, const tw_operand *operand, unsigned count, const tw_data *types,
                        tw_value **values)
{
    const uint32_t given = operand->symbol ? tw_part_count(operand->symbol) : operand->count;
    const tw_operand *items = tw_items(f, operand, given > count && given <= 4 ? given : count);
    for (unsigned i = 0; i < count; i++)
        values[i] = tw_read_operand(f, &items[i], types[i]);
}

static void read_per_axis(tw_front *f, uint32_t index, unsigned axes, tw_data type, tw_value *values[3])
{
    read_padded(f, tw_operand_at(f, index), axes, (tw_data[]){type, type, type}, values);
}

tw_site tw_read_site(tw_front *f, uint32_t index, tw_data coordinate)
{
    static const struct {
        unsigned axes;
        bool is_layered, is_cube;
    } geometries[] = {{.axes = 1},      {.axes = 2},      {.axes = 3},    {1, true, false},
                      {2, true, false}, {3, false, true}, {3, true, true}};
    tw_ir *ir = f->ir;
    if (tw_take(f, "2dms a2dms"))
        tw_unsupported(f, "multisampled textures come from graphics APIs, which are not supported");
    const int which = tw_require(f, "1d 2d 3d a1d a2d cube acube");
    const unsigned first = geometries[which].is_layered;
    tw_value *zero = CONSTANT(tw_type_of(coordinate), 0), *values[5] = {zero, zero, zero, zero, zero};
    tw_site site = {I64(0), geometries[which].axes, geometries[which].is_cube, NULL, {zero, zero, zero}};
    const tw_operand *operand = tw_operand_at(f, index);
    if (operand->kind == TW_OPERAND_ADDRESS && operand->count == 3)
        tw_unsupported(f, "separate samplers are not supported");
    if (operand->kind != TW_OPERAND_ADDRESS || operand->count != 2) {
        tw_invalid(f, "operand %u must be a handle and coordinates in brackets", index + 1);
        return site;
    }
    site.texture = tw_read_operand(f, operand->items, TW_B64);
    read_padded(f, &operand->items[1], first + site.axes,
                (tw_data[]){first ? TW_B32 : coordinate, coordinate, coordinate, coordinate}, values);
    site.layer = first ? values[0] : NULL;
    for (unsigned axis = 0; axis < 3; axis++)
        site.at[axis] = values[first + axis];
    return site;
}

// Reads the operands that may follow: offsets, and a depth to compare with.
static void read_options(tw_front *f, tw_sample *sample, unsigned offset_bits)
{
    const uint32_t index = f->operands_taken;
    if (index >= f->at->operand_count)
        return;
    const tw_operand *next = &f->at->operands[index];
    if (next->kind == TW_OPERAND_VECTOR || (next->symbol && tw_part_count(next->symbol) > 1)) {
        if (sample->site.is_cube)
            tw_invalid(f, "a cubemap takes no offsets");
        read_per_axis(f, index, sample->site.axes, TW_B32, sample->offset);
        for (unsigned axis = 0; axis < sample->site.axes; axis++)
            sample->offset[axis] = tw_extend(f->ir, sample->offset[axis], offset_bits, true);
    }
    // Only depth textures compare, and CUDA's own calls cannot make one.
    if (f->operands_taken < f->at->operand_count)
        tw_read(f, f->operands_taken, TW_FLOAT32);
}

static tw_value *larger(tw_ir *ir, tw_value *x, tw_value *y)
{
    return SELECT(FLT(x, y), y, x);
}

// NVIDIA's estimate: the largest element, 11/32 of the next and a quarter of the last.
static tw_value *rough_length(tw_ir *ir, tw_value *const vector[3])
{
    tw_value *x = BITS(FABS(vector[0])), *y = BITS(FABS(vector[1])), *z = BITS(FABS(vector[2]));
    tw_value *most = UMAX(UMAX(x, y), z), *least = UMIN(UMIN(x, y), z);
    tw_value *middle = BITCAST(TW_F32, XOR(XOR(XOR(x, y), z), XOR(most, least)));
    return FADD(FADD(BITCAST(TW_F32, most), FMUL(middle, F32(11.0 / 32))),
                FMUL(BITCAST(TW_F32, least), F32(0.25)));
}

// The level at which the longest of the two gradients and their diagonals spans one texel.
static tw_value *detail_of_gradients(tw_ir *ir, const tw_site *site, tw_value *gradients[2][3])
{
    const tw_picture picture = tw_load_picture(ir, site->texture, I32(0));
    tw_value *sides[4][3];
    for (unsigned a = 0; a < 3; a++) {
        tw_value *size = tw_convert(ir, TW_S2F, TW_F32, picture.size[a], TW_NEAREST);
        for (unsigned i = 0; i < 2; i++)
            sides[i][a] = a < site->axes ? FMUL(gradients[i][a], size) : F32(0);
        sides[2][a] = FADD(sides[0][a], sides[1][a]);
        sides[3][a] = FSUB(sides[0][a], sides[1][a]);
    }
    tw_value *diagonal = larger(ir, rough_length(ir, sides[2]), rough_length(ir, sides[3]));
    tw_value *side = larger(ir, rough_length(ir, sides[0]), rough_length(ir, sides[1]));
    return tw_unary(ir, TW_LOG2, larger(ir, side, FMUL(diagonal, F32(11.0 / 16))), 0);
}

// Replaces a direction, and its gradients if there are any, by those on the face that it points at.
static void project_on_cube(tw_ir *ir, tw_sample *sample, tw_value *gradients[2][3])
{
    tw_value **direction = sample->site.at, *on_face[2];
    sample->face = tw_cube_point(ir, direction, direction, on_face);
    for (unsigned i = 0; i < 2 && gradients[i][0]; i++) {
        tw_value *neighbour[3];
        for (unsigned a = 0; a < 3; a++)
            neighbour[a] = FADD(direction[a], gradients[i][a]);
        tw_cube_point(ir, direction, neighbour, gradients[i]);
        for (unsigned a = 0; a < 2; a++)
            gradients[i][a] = FSUB(gradients[i][a], on_face[a]);
    }
    sample->site.axes = 2;
    for (unsigned a = 0; a < 2; a++)
        sample->site.at[a] = on_face[a];
}

// With whole coordinates nothing is filtered, and whatever is outside the image is zero. But given a level,
// NVIDIA's GPUs clamp.
static void fetch(tw_ir *ir, const tw_sample *sample, tw_value *level, tw_value *texel[TW_CHANNELS])
{
    const tw_site *site = &sample->site;
    tw_value *is_inside = level ? ULT(level, FIELD(site->texture, tw_texture, level_count)) : BOOL(true);
    const tw_picture picture =
        tw_load_picture(ir, site->texture, level ? SELECT(is_inside, level, I32(0)) : I32(0));
    tw_value *at[3] = {site->at[0], site->at[1], site->layer ? site->layer : site->at[2]};
    for (unsigned a = 0; a < 3; a++) {
        at[a] = sample->offset[a] ? ADD(at[a], sample->offset[a]) : at[a];
        if (level)
            at[a] = UMIN(a == 2 && site->layer ? at[a] : SMAX(at[a], 0), SUB(picture.size[a], 1));
        if (!a || !tw_is_const(at[a], 0))
            is_inside = AND(is_inside, ULT(at[a], picture.size[a]));
    }
    tw_value *zeros = ADD(site->texture, offsetof(tw_texture, zeros));
    tw_load_texel(ir, &picture, SELECT(is_inside, tw_texel_address(ir, &picture, at), zeros), texel);
    const tw_four result = tw_four_from(ir, I32(0));
    tw_four_set(ir, &result, texel);
    tw_block *skip = tw_if(ir, NOT(HAS_FLAG(&picture, TW_TEXTURE_WORDS)));
    tw_finish_texel(ir, site->texture, -1, texel);
    tw_four_set(ir, &result, texel);
    tw_end(ir, skip);
    tw_four_get(ir, &result, texel);
}

static void write_texel(tw_front *f, tw_ir *ir, tw_value *const texel[TW_CHANNELS])
{
    const tw_data type = f->types[0];
    const unsigned count = type.is_pair ? 2 : TW_CHANNELS;
    tw_require(f, type.is_pair ? "v2" : "v4");
    if (type.kind != 'h' && type.bits != 32)
        tw_invalid(f, "the result's type does not fit");
    const tw_operand *result = tw_operand_at(f, 0);
    if (result->kind == TW_OPERAND_PAIR) {
        // No array is sparse, so all texels are resident.
        tw_write_operand(f, &result->items[1], TW_PRED, BOOL(true));
        result = result->items;
    }
    tw_value *parts[TW_CHANNELS];
    for (unsigned c = 0; c < TW_CHANNELS; c++)
        parts[c] = type.kind == 'h' ? tw_narrow(ir, type, BITCAST(TW_F32, texel[c]), TW_NEAREST) : texel[c];
    const tw_operand *items = tw_items(f, result, count);
    for (size_t i = 0; i < count; i++)
        tw_write_operand(f, &items[i], type,
                         type.is_pair ? OR(parts[2 * i], SHL(parts[2 * i + 1], 16)) : parts[i]);
}

// tex and tld4.
static void read_texture(tw_front *f, tw_ir *ir)
{
    enum {
        LEVEL = 1,
        GRADIENTS,
        DEEPEST_LEVEL = 64
    };
    const bool gathers = f->variant;
    const int form = gathers ? -1 : tw_choose(f, "base level grad");
    const tw_data coordinate = tw_type_at(f, 1, gathers || form == GRADIENTS ? "f" : "fs");
    tw_sample sample = {tw_read_site(f, 1, coordinate), .gathered = gathers ? tw_require(f, "r g b a") : -1};
    tw_value *level = form == LEVEL ? tw_read(f, 2, coordinate) : NULL, *gradients[2][3] = {0};
    for (unsigned i = 0; i < 2 && form == GRADIENTS; i++)
        read_per_axis(f, 2 + i, sample.site.axes, TW_FLOAT32, gradients[i]);
    read_options(f, &sample, gathers ? 6 : 4);
    if (coordinate.bits != 32 || (sample.site.is_cube && coordinate.kind != 'f') ||
        (gathers && sample.site.axes != 2 && !sample.site.is_cube))
        tw_invalid(f, "the coordinates' type or the geometry does not fit");
    if (f->error->status)
        return;
    tw_value *texel[TW_CHANNELS];
    if (coordinate.kind == 's') {
        fetch(ir, &sample, level, texel);
    } else {
        if (sample.site.is_cube)
            project_on_cube(ir, &sample, gradients);
        if (form == GRADIENTS)
            level = detail_of_gradients(ir, &sample.site, gradients);
        if (level)
            sample.detail = tw_floor(ir, FMUL(tw_tame(ir, level, F32(DEEPEST_LEVEL)), F32(TW_WEIGHT_ONE)));
        tw_build_sample(ir, &sample, texel);
    }
    write_texel(f, ir, texel);
}

// txq and suq.
static void query(tw_front *f, tw_ir *ir)
{
    const bool has_level = f->variant && tw_take(f, "level");
    const int which =
        tw_require(f, has_level ? "width height depth"
                                : "width height depth channel_data_type channel_order array_size "
                                  "normalized_coords num_mipmap_levels num_samples "
                                  "force_unnormalized_coords filter_mode addr_mode_0 addr_mode_1 "
                                  "addr_mode_2 memory_layout");
    tw_value *texture = tw_read_operand(f, tw_bracketed(f, 1), TW_B64), *word = ADD(texture, which * 4);
    tw_value *answer = FIELD(word, tw_texture, answers);
    if (has_level) {
        tw_value *level = tw_read(f, 2, TW_B32),
                 *exists = ULT(level, FIELD(texture, tw_texture, level_count));
        tw_value *size =
            FIELD(tw_level_address(ir, word, SELECT(exists, level, I32(0))), tw_level, told_size);
        answer = SELECT(exists, size, I32(0));
    }
    tw_write(f, 0, TW_B32, answer);
}

// As in CUDA, an object's handle is none of the three.
static void test_type(tw_front *f, tw_ir *ir)
{
    const int kind = tw_require(f, "texref samplerref surfref") + 1;
    tw_value *handle = tw_read(f, 1, TW_B64), *is_one = BOOL(false);
    tw_each (i, f->module->variables)
        if (f->module->variables.at[i]->reference == kind)
            is_one = OR(is_one, EQ(handle, tw_address_of(f, f->module->variables.at[i])));
    tw_write(f, 0, TW_PRED, is_one);
}

const tw_form tw_texture_forms[] = {
    {"tex", "usfh", read_texture, false},
    {"tld4", "usf", read_texture, true},
    {"txq", "b", query, true},
    {"suq", "b", query, false},
    {"istypep", "-", test_type, 0},
    {"suld", "b", tw_surface_load, 0},
    {"sust", "b", tw_surface_store, 0},
    {"sured", "bus", tw_surface_reduce, 0},
    {0},
};

// A cubemap's geometry. The faces are +x, -x, +y, -y, +z and -z.
#include "translate/front/texel.h"

static tw_value *negate_if(tw_ir *ir, tw_value *condition, tw_value *x)
{
    return SELECT(condition, FNEG(x), x);
}

// Gives the face that a direction points at. `turned` gets `vector` along that face's x, y and normal.
static tw_value *find_face(tw_ir *ir, tw_value *const direction[3], tw_value *const vector[3],
                           tw_value *turned[3])
{
    tw_value *x = FABS(direction[0]), *y = FABS(direction[1]), *z = FABS(direction[2]);
    // Of equals, the later axis wins.
    tw_value *is_x = AND(FLT(y, x), FLT(z, x)), *is_y = AND(NOT(is_x), FLT(z, y));
    tw_value *is_negative = FLT(SELECT(is_x, direction[0], SELECT(is_y, direction[1], direction[2])), F32(0));
    turned[0] = SELECT(is_y, vector[0], negate_if(ir, is_negative, SELECT(is_x, FNEG(vector[2]), vector[0])));
    turned[1] = SELECT(is_y, negate_if(ir, is_negative, vector[2]), FNEG(vector[1]));
    turned[2] = negate_if(ir, is_negative, SELECT(is_x, vector[0], SELECT(is_y, vector[1], vector[2])));
    return ADD(SELECT(is_x, I32(0), SELECT(is_y, I32(2), I32(4))), BIT(is_negative));
}

tw_value *tw_cube_point(tw_ir *ir, tw_value *const direction[3], tw_value *const aim[3], tw_value *point[2])
{
    tw_value *turned[3], *face = find_face(ir, direction, aim, turned);
    tw_value *is_x = FLT(FABS(turned[1]), FABS(turned[0])), *side = FABS(SELECT(is_x, turned[0], turned[1]));
    tw_value *is_beyond = aim == direction ? BOOL(false) : FLT(turned[2], side);
    tw_value *largest = SELECT(is_beyond, side, turned[2]);
    tw_value *overhang = FSUB(F32(2), tw_binary(ir, TW_FAST_DIV, turned[2], largest));
    for (unsigned axis = 0; axis < 2; axis++) {
        tw_value *x = tw_tame(ir, tw_binary(ir, TW_FAST_DIV, turned[axis], largest), F32(1));
        x = SELECT(AND(is_beyond, axis ? NOT(is_x) : is_x), FMUL(x, overhang), x);
        point[axis] = FADD(FMUL(x, F32(0.5)), F32(0.5));
    }
    return face;
}

// Works with the direction to the texel's centre, in halves of a texel.
tw_value *tw_cross_edge(tw_ir *ir, tw_value *face, tw_value *size, tw_value *at[2])
{
    tw_value *across = tw_convert(ir, TW_S2F, TW_F32, SUB(ADD(SHL(at[0], 1), 1), size), TW_NEAREST);
    tw_value *down = tw_convert(ir, TW_S2F, TW_F32, SUB(ADD(SHL(at[1], 1), 1), size), TW_NEAREST);
    tw_value *is_x = ULT(face, 2), *is_z = UGE(face, 4), *is_negative = NE(AND(face, 1), 0);
    tw_value *normal = negate_if(ir, is_negative, tw_convert(ir, TW_S2F, TW_F32, size, TW_NEAREST));
    tw_value *signed_across = negate_if(ir, is_negative, across);
    tw_value *const direction[3] = {
        SELECT(is_x, normal, SELECT(is_z, signed_across, across)),
        SELECT(OR(is_x, is_z), FNEG(down), normal),
        SELECT(is_z, normal, SELECT(is_x, FNEG(signed_across), negate_if(ir, is_negative, down))),
    };
    tw_value *turned[3];
    face = find_face(ir, direction, direction, turned);
    for (unsigned axis = 0; axis < 2; axis++)
        at[axis] = SAR(ADD(tw_convert(ir, TW_F2S, TW_I32, turned[axis], 0), size), 1);
    return face;
}

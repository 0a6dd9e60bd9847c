// IEEE arithmetic from integer operations, in any format and rounding. Floats come and go as their bits: an
// i64 for TW_DOUBLE, and else an i32.
#ifndef TW_TRANSLATE_LOWER_SOFT_H
#define TW_TRANSLATE_LOWER_SOFT_H

#include "translate/ir/build.h"

typedef struct tw_format {
    unsigned exponent_bits, fraction_bits;
} tw_format;

#define TW_HALF ((tw_format){5, 10})
#define TW_BFLOAT ((tw_format){8, 7})
#define TW_SINGLE ((tw_format){8, 23})
#define TW_DOUBLE ((tw_format){11, 52})

tw_value *tw_soft_fma(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *x, tw_value *y,
                      tw_value *z);
tw_value *tw_soft_divide(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *x, tw_value *y);
tw_value *tw_soft_sqrt(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *x);
tw_value *tw_soft_round(tw_ir *ir, tw_format format, tw_rounding rounding, tw_value *x);
tw_value *tw_soft_convert(tw_ir *ir, tw_format to, tw_rounding rounding, tw_format from, tw_value *x);
tw_value *tw_soft_from_integer(tw_ir *ir, tw_format to, tw_rounding rounding, tw_value *x, bool is_signed);
// Truncates to an i64.
tw_value *tw_soft_to_integer(tw_ir *ir, tw_format from, tw_value *x);
// `op` is TW_FEQ, TW_FLT or TW_FLE.
tw_value *tw_soft_compare(tw_ir *ir, tw_format format, tw_op op, tw_value *x, tw_value *y);

// These two take floats. What rounding took from `sum`, which is x + y: exact unless something overflows.
tw_value *tw_sum_error(tw_ir *ir, tw_value *x, tw_value *y, tw_value *sum);
// x + y rounded to odd, which can be rounded again to a narrower format with no double rounding.
tw_value *tw_sum_to_odd(tw_ir *ir, tw_value *x, tw_value *y);

#endif

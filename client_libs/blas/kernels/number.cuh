// The type that a kernel computes in, which ARITHMETIC names as BLAS does, and how operands hold it.
#pragma once

#include "client_libs/base/kernel.cuh"
#include "client_libs/blas/job.h"

#define IS_COMPLEX (ARITHMETIC == 'c' || ARITHMETIC == 'z')
// Only these read narrower types.
#define IS_WORD (ARITHMETIC == 's' || ARITHMETIC == 'i')

#if ARITHMETIC == 'i'
typedef int32_t real;
#elif ARITHMETIC == 's' || ARITHMETIC == 'c'
typedef float real;
#else
typedef double real;
#endif

DEVICE float fused(float a, float b, float c)
{
    return __builtin_fmaf(a, b, c);
}

DEVICE double fused(double a, double b, double c)
{
    return __builtin_fma(a, b, c);
}

DEVICE int32_t fused(int32_t a, int32_t b, int32_t c)
{
    return a * b + c;
}

#if IS_COMPLEX
typedef pack<real, 2> number;

DEVICE number make(real re, real im = 0)
{
    return number{re, im};
}

DEVICE real re(number a)
{
    return a.x;
}

DEVICE real im(number a)
{
    return a.y;
}

DEVICE number fused(number a, number b, number c)
{
    return make(fused(-a.y, b.y, fused(a.x, b.x, c.x)), fused(a.y, b.x, fused(a.x, b.y, c.y)));
}
#else
typedef real number;

DEVICE number make(real re, real = 0)
{
    return re;
}

DEVICE real re(number a)
{
    return a;
}

DEVICE real im(number)
{
    return 0;
}

DEVICE number times(number a, number b)
{
    return a * b;
}

DEVICE number conjugate(number a)
{
    return a;
}
#endif

DEVICE bool equals(number a, real b)
{
    return re(a) == b && im(a) == 0;
}

DEVICE real absolute(real a)
{
    return sizeof a == 4 ? __builtin_fabsf((float)a) : __builtin_fabs((double)a);
}

DEVICE real root(real a)
{
    return sizeof a == 4 ? __builtin_sqrtf((float)a) : __builtin_sqrt((double)a);
}

// BLAS's cheap measure of a number.
DEVICE real size_of(number a)
{
    return IS_COMPLEX ? absolute(re(a)) + absolute(im(a)) : absolute(re(a));
}

// A factor of one, or one with no imaginary part, leaves infinities as they are.
DEVICE number scaled(number factor, number a)
{
    return equals(factor, 1) ? a : im(factor) == 0 ? a * re(factor) : times(factor, a);
}

DEVICE uint32_t element_of(uint32_t form)
{
    return form & TW_ELEMENT_MASK;
}

DEVICE uint32_t shift_of(uint32_t form)
{
    return IS_WORD ? TW_ELEMENT_SHIFT(element_of(form)) : __builtin_ctz(sizeof(number));
}

// A `raw` is an element as it was read. Widening it waits for the read, so that is a step of its own.
#if IS_WORD
typedef uint32_t raw;

DEVICE raw read_raw(uint64_t address, uint32_t form)
{
    const uint32_t shift = shift_of(form);
    return shift == 2 ? read<uint32_t>(address) : shift ? read<uint16_t>(address) : read<uint8_t>(address);
}

DEVICE void write_raw(uint64_t address, uint32_t form, raw bits)
{
    if (shift_of(form) == 2)
        write(address, bits);
    else
        write(address, (uint16_t)bits);
}

DEVICE number widen(raw bits, uint32_t form)
{
    if (element_of(form) == TW_INT8)
        return (int8_t)bits;
    if (ARITHMETIC == 'i' || element_of(form) == TW_REAL32)
        return bits_as<number>(bits);
    if (element_of(form) == TW_BFLOAT)
        return bits_as<number>(bits << 16);
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"((uint16_t)bits));
    return wide;
}

DEVICE raw narrow(number value, uint32_t form)
{
    uint16_t bits;
    if (ARITHMETIC == 'i' || element_of(form) == TW_REAL32)
        return bits_as<raw>(value);
    if (element_of(form) == TW_BFLOAT)
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"((float)value));
    else
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"((float)value));
    return bits;
}
#else
typedef number raw;

// Programs' complex numbers may be aligned as their parts are.
DEVICE raw read_raw(uint64_t address, uint32_t)
{
    return make(read<real>(address), IS_COMPLEX ? read<real>(address + sizeof(real)) : 0);
}

DEVICE void write_raw(uint64_t address, uint32_t, raw value)
{
    write(address, re(value));
    if (IS_COMPLEX)
        write(address + sizeof(real), im(value));
}

DEVICE number widen(raw value, uint32_t form)
{
    return form & TW_CONJUGATED ? conjugate(value) : value;
}

DEVICE raw narrow(number value, uint32_t)
{
    return value;
}
#endif

DEVICE number load(uint64_t address, uint32_t form)
{
    return widen(read_raw(address, form), form);
}

DEVICE void store(uint64_t address, uint32_t form, number value)
{
    write_raw(address, form, narrow(value, form));
}

DEVICE bool is_real_part(uint32_t form)
{
    return IS_COMPLEX && element_of(form) <= TW_REAL64;
}

DEVICE number scalar(uint64_t low, uint64_t high, uint32_t form)
{
    if (form & TW_INDIRECT)
        return is_real_part(form) ? make(read<real>(low)) : load(low, form);
    const pack<uint64_t, 2> words = {low, high};
    number value;
    __builtin_memcpy(&value, &words, sizeof value);
    return value;
}

#define SCALAR(job, mode, name) scalar((job).name[0], (job).name[1], (mode).is.name)

// One matrix of a batch.
struct matrix {
    uint64_t address;
    int32_t row_step, column_step;
    uint32_t form;

    DEVICE matrix(const tw_operand &of, uint32_t form, uint32_t batch)
        : row_step(of.row_step), column_step(of.column_step), form(form)
    {
        address = form & TW_INDIRECT ? read<uint64_t>(of.address + batch * 8ULL) + bytes(of.batch_step)
                                     : of.address + bytes(of.batch_step * batch);
    }

    DEVICE uint64_t bytes(int64_t elements) const
    {
        return (uint64_t)elements << shift_of(form);
    }

    // The library cannot see the pointers in an array.
    DEVICE bool is_aligned() const
    {
        return form & TW_ALIGNED && !(form & TW_INDIRECT && address % 16);
    }

    DEVICE uint64_t at(int32_t row, int32_t column) const
    {
        return address + bytes((int64_t)row * row_step + (int64_t)column * column_step);
    }

    DEVICE number get(int32_t row, int32_t column = 0) const
    {
        return load(at(row, column), form);
    }

    DEVICE void set(int32_t row, int32_t column, number value) const
    {
        store(at(row, column), form, value);
    }
};

#define MATRIX(job, mode, name, batch) matrix((job).name, (mode).is.name, batch)

DEVICE tw_mode mode_of(const tw_job &job)
{
    const uint64_t fixed = LOAD_TIME_NUMBER(0);
    return tw_mode{fixed ? fixed : job.mode.bits};
}

// What kernels need, without a CUDA toolkit. clang compiles them to PTX when Telewarp is built.
#pragma once

#include <stdint.h>

#define DEVICE __attribute__((device, always_inline)) inline
#define KERNEL extern "C" __attribute__((global)) void
#define SHARED __attribute__((shared, aligned(16)))
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("nounroll")

// Numbers that tw_launch_kernel writes into the PTX when it loads it. The translator folds them, so one text
// serves many variants, and each runs as if it had been compiled alone.
#define LOAD_TIME_NUMBER(index)                                           \
    ({                                                                    \
        uint64_t loaded;                                                  \
        asm("mov.b64 %0, LOAD_TIME_NUMBER_" #index ";" : "=l"(loaded) :); \
        loaded;                                                           \
    })

#define THREAD ((uint32_t)__nvvm_read_ptx_sreg_tid_x())
#define BLOCK ((uint32_t)__nvvm_read_ptx_sreg_ctaid_x())
#define BLOCKS ((uint32_t)__nvvm_read_ptx_sreg_nctaid_x())
#define BLOCK_THREADS ((uint32_t)__nvvm_read_ptx_sreg_ntid_x())

template <class T, int COUNT> using pack = T __attribute__((ext_vector_type(COUNT)));

template <class T> DEVICE T read(uint64_t address)
{
    return *(const __attribute__((address_space(1))) T *)address;
}

template <class T> DEVICE void write(uint64_t address, T value)
{
    *(__attribute__((address_space(1))) T *)address = value;
}

template <class To, class From> DEVICE To bits_as(From value)
{
    return __builtin_bit_cast(To, value);
}

template <class T> DEVICE T least(T a, T b)
{
    return a < b ? a : b;
}

template <class T> DEVICE T most(T a, T b)
{
    return a > b ? a : b;
}

template <class T> DEVICE pack<T, 2> times(pack<T, 2> a, pack<T, 2> b)
{
    return pack<T, 2>{a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

template <class T> DEVICE pack<T, 2> conjugate(pack<T, 2> a)
{
    return pack<T, 2>{a.x, -a.y};
}

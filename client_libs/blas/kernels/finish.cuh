// What every product does with its sums.
#pragma once

#include "client_libs/blas/kernels/number.cuh"

#define LAYER ((uint32_t)__nvvm_read_ptx_sreg_ctaid_y())
#define LAYERS ((uint32_t)__nvvm_read_ptx_sreg_nctaid_y())

// The terms that this layer of the grid adds up.
struct slice {
    int32_t first, count;

    DEVICE slice(int32_t depth)
    {
        const uint32_t units = ((uint32_t)depth + TW_SLICE_UNIT - 1) / TW_SLICE_UNIT;
        const uint32_t each = (units + LAYERS - 1) / LAYERS * TW_SLICE_UNIT;
        first = least(LAYER * each, (uint32_t)depth);
        count = least(each, (uint32_t)(depth - first));
    }
};

// GELU in its tanh form, which is x times a logistic function.
struct gelu {
    static constexpr float LINEAR = 1.5957691216F, CUBIC = 0.044715F * LINEAR, LOG2_E = 1.4426950409F;
    float x, share;

    DEVICE gelu(float x) : x(x)
    {
        share = __nvvm_div_approx_f(1, 1 + __nvvm_ex2_approx_f(-LOG2_E * x * (LINEAR + CUBIC * x * x)));
    }

    DEVICE float value() const
    {
        return x * share;
    }

    DEVICE float slope() const
    {
        return share + x * share * (1 - share) * (LINEAR + 3 * CUBIC * x * x);
    }
};

// With several layers, each has a matrix of D to itself, and another launch adds them up.
struct output {
    const tw_job &job;
    const tw_mode mode;
    const uint32_t batch;
    const matrix c, d;
    const number alpha, beta;

    DEVICE output(const tw_job &job, tw_mode mode, uint32_t batch)
        : job(job), mode(mode), batch(batch), c(MATRIX(job, mode, c, batch)),
          d(MATRIX(job, mode, d, batch * LAYERS + LAYER)), alpha(SCALAR(job, mode, alpha)),
          beta(SCALAR(job, mode, beta))
    {
    }

    DEVICE bool reads_c() const
    {
        return mode.is.reads_c && !equals(beta, 0);
    }

    DEVICE bool needs_sum() const
    {
        return mode.is.zero_multiplies || !equals(alpha, 0);
    }

    DEVICE bool holds(int32_t row, int32_t column) const
    {
        return mode.is.part == TW_WHOLE || (mode.is.part == TW_LOWER ? row >= column : row <= column);
    }

    // ReLU's auxiliary matrix has a bit for each element.
    DEVICE real rectify(int64_t index, real x) const
    {
        const uint64_t word = job.aux + index / 32 * 4;
        const uint32_t bit = 1U << index % 32;
        if (mode.is.activation == TW_RELU_GRADIENT)
            return read<uint32_t>(word) & bit ? x : 0;
        if (mode.is.has_aux && x > 0)
            asm volatile("red.global.or.b32 [%0], %1;" : : "l"(word), "r"(bit));
        else if (mode.is.has_aux)
            asm volatile("red.global.and.b32 [%0], %1;" : : "l"(word), "r"(~bit));
        return x < 0 ? 0 : x;
    }

    DEVICE number activate(int32_t row, int32_t column, number x) const
    {
        if (mode.is.has_bias)
            x += load(job.bias + (((int64_t)batch * job.bias_batch_step + row) << shift_of(mode.is.bias)),
                      mode.is.bias);
        if (!mode.is.activation)
            return x;
        const uint64_t index = batch * job.aux_batch_step + (int64_t)column * job.aux_step + row;
        if (ARITHMETIC != 's' || mode.is.activation == TW_RELU || mode.is.activation == TW_RELU_GRADIENT)
            return make(rectify(index, re(x)));
        const uint64_t aux = job.aux + (index << shift_of(mode.is.aux));
        if (mode.is.activation == TW_GELU_GRADIENT)
            return make(re(x) * gelu(re(load(aux, mode.is.aux))).slope());
        if (mode.is.has_aux)
            store(aux, mode.is.aux, x);
        return make(gelu(re(x)).value());
    }

    // As in BLAS, what is multiplied by a zero scalar does not count, even if it is not a number.
    DEVICE number result(int32_t row, int32_t column, number sum, number old) const
    {
        number x = needs_sum() ? scaled(alpha, sum) : make(0);
        if (reads_c())
            x += scaled(beta, old);
        if (IS_COMPLEX || ARITHMETIC == 'i')
            return mode.is.has_real_diagonal && row == column ? make(re(x)) : x;
        return activate(mode.is.is_turned ? column : row, mode.is.is_turned ? row : column, x);
    }

    DEVICE void put(int32_t row, int32_t column, number sum) const
    {
        d.set(row, column, result(row, column, sum, reads_c() ? c.get(row, column) : make(0)));
    }
};

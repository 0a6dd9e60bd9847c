// CUDA's maths library, which is inlined as PTX and needs a fused fma to stay within its stated error.
#include "twin.cuh"

template <class T> HD void library(Log &log, u32 t)
{
    T x = (T)((int)(mix(t) % 8192) - 4096) / 256, positive = fabs(x) + (T)0.125;
    double error = sizeof(T) == 4 ? 1e-6 : 2e-15;
    NEAR(exp(x), exp(x), error);
    NEAR(log2(positive), log2(positive), error);
    NEAR(sin(x), sin(x), error);
    NEAR(cos(x * (T)0x1p40), cos(x * (T)0x1p40), error);
    NEAR(tanh(x), tanh(x), error);
    NEAR(atan2(x, positive), atan2(x, positive), error);
    NEAR(pow(positive, x), pow(positive, x), error);
    NEAR(erf(x), erf(x), error);
    NEAR(rsqrt(positive), 1 / sqrt(positive), error);
    SAME(fmod(x, (T)0.3));
}

int main()
{
    TWIN(library<float>, 4, 128);
    TWIN(library<double>, 4, 128);
    return finish();
}

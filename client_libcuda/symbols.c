#include "client_libcuda/symbols.h"

#include "common/log.h"
#include "common/setting.h"

CUresult tw_unsupported(const char *what)
{
    if (tw_environment("TELEWARP_LOG"))
        tw_log("%s is not supported", what);
    return CUDA_ERROR_NOT_SUPPORTED;
}

// Weak, so that the linker prefers a real implementation wherever there is one.
#define REFUSAL(name)                                    \
    TW_EXPORT __attribute__((weak)) CUresult name(void); \
    CUresult name(void)                                  \
    {                                                    \
        return tw_unsupported(#name);                    \
    }
#define SYMBOL(name, suffix, version) REFUSAL(name##suffix)
#define STREAM_SYMBOL(name, suffix, version, twin) REFUSAL(name##suffix) REFUSAL(name##suffix##twin)
#include "client_libcuda/symbols.def"
#undef SYMBOL
#undef STREAM_SYMBOL

const tw_symbol tw_symbols[] = {
#define SYMBOL(name, suffix, version) {#name, version, name##suffix, name##suffix},
#define STREAM_SYMBOL(name, suffix, version, twin) {#name, version, name##suffix, name##suffix##twin},
#include "client_libcuda/symbols.def"
};
const size_t tw_symbol_count = TW_COUNT(tw_symbols);

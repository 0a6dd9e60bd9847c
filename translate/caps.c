#include "translate/caps.h"

#include <string.h>
#include <strings.h>

const char *tw_feature_name(tw_feature feature)
{
    static const char *const names[] = {
#define X(id, name) name,
        TW_FEATURES(X)
#undef X
    };
    return names[feature];
}

bool tw_caps_clear(tw_caps *caps, const char *names, tw_error *error)
{
    static const char separators[] = ", \t\r\n";
    for (size_t length; *(names += strspn(names, separators)); names += length) {
        length = strcspn(names, separators);
        tw_feature feature = 0;
        while (feature < TW_FEATURE_COUNT && (strncasecmp(names, tw_feature_name(feature), length) != 0 ||
                                              tw_feature_name(feature)[length]))
            feature++;
        if (feature == TW_FEATURE_COUNT)
            return tw_fail(error, TW_INVALID_VALUE, "there is no feature '%.*s'", (int)TW_MIN(length, 100),
                           names);
        tw_caps_set(caps, feature, false);
    }
    return true;
}

tw_caps tw_caps_typical(tw_language language)
{
    tw_caps caps = {language, UINT32_MAX >> (32 - TW_FEATURE_COUNT), 48 << 10, 1024, 256};
    tw_error unused;
    tw_caps_clear(
        &caps, "matrices reconvergence float-controls2 independent-lanes denorm16 contract32 flushing-fma32",
        &unused);
    if (language == TW_OPENCL_C)
        tw_caps_clear(&caps, "warp32 atomic-add-f32 shared-atomic-add-f32 atomic-add-f64 clock", &unused);
    return caps;
}

// Any bytes as a fatbin, cubin or PTX file, through to the text.
#include <stdlib.h>

#include "tests/host/fuzz.h"
#include "translate/unpack.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    tw_code code;
    tw_error error;
    if (!tw_image_choose((tw_span){bytes, size}, TW_DEFAULT_CAPABILITY, &code, &error))
        return 0;
    if (code.data.bytes < bytes || code.data.size > size - (size_t)(code.data.bytes - bytes))
        abort();
    // Starting near the limit spares the fuzzer from clearing a gigabyte that a header asks for.
    tw_texts texts = {.bytes = TW_MAX_PTX_BYTES - TW_MIB};
    (void)tw_unpack(&texts, &code, &error);
    tw_each (i, texts.sources) {
        if (texts.sources.at[i].text[texts.sources.at[i].size])
            abort();
    }
    tw_texts_free(&texts);
    return 0;
}

// The text that log records become.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/device/format.h"
#include "tests/device/harness.h"

// Pointers in these tests are the host's own, to C strings.
static size_t read_host(void *user, uint64_t pointer, void *bytes, size_t size)
{
    (void)user;
    if (pointer < 4096)
        return 0;
    size = TW_MIN(size, strnlen((const char *)pointer, size) + 1);
    memcpy(bytes, (const char *)pointer, size);
    return size;
}

// Lays the arguments out as a kernel does. Each letter of `types` is an int, long, double or string.
static tw_text format(const char *text, const char *types, ...)
{
    tw_log_record record = {.kind = TW_RECORD_PRINTF, .text = (uintptr_t)text};
    va_list arguments;
    va_start(arguments, types);
    for (; *types; types++) {
        union {
            int i;
            long l;
            double d;
            const char *s;
        } value;
        if (*types == 'i')
            value.i = va_arg(arguments, int);
        else if (*types == 'l')
            value.l = va_arg(arguments, long);
        else if (*types == 'd')
            value.d = va_arg(arguments, double);
        else
            value.s = va_arg(arguments, const char *);
        uint32_t size = *types == 'i' ? 4 : 8;
        record.size = (uint32_t)tw_align_up(record.size, size) + size;
        memcpy(record.arguments + record.size - size, &value, size);
    }
    va_end(arguments);
    tw_text out = {0};
    tw_text_puts(&out, "");
    tw_format_printf(&record, read_host, NULL, &out);
    return out;
}

static void check(const char *expected, tw_text out)
{
    assert_string_equal(out.bytes, expected);
    free(out.bytes);
}

// The expected texts were printed by CUDA 13.0 on an H100.
static void output_is_cudas(void **state)
{
    (void)state;
    check("4464|65535|ffff", format("%hd|%hu|%hx", "iii", 70000, -1, -1));
    check("(nil)|0x1234|              0x1234|", format("%p|%p|%20p|", "lll", 0L, 0x1234L, 0x1234L));
    check("(null)||    (null)|", format("%s|%.3s|%10s|", "lll", 0L, 0L, 0L));
    check("    1|2    |", format("%*d|%-*d|", "iiii", 5, 1, 5, 2));
    check("1.500000|7|", format("%F|%d|", "di", 1.5, 7));
    check("%y|1|", format("%y|%d|", "ii", 1, 7));
    check("1.500000|2.500000e+00|A|", format("%lf|%le|%lc|", "ddi", 1.5, 2.5, 65));
    check("%|1|100%", format("%5%|%d|100%", "i", 1));
    check("A|    B|0x1p+0|1E-10|0xff|+1| 2|00003",
          format("%c|%5c|%a|%G|%#x|%+d|% d|%05d", "iiddiiii", 65, 66, 1.0, 1e-10, 255, 1, 2, 3));
    check("%1$d|", format("%1$d|", "i", 4));
    check("-nan|inf|-1|18446744073709551615|-2",
          format("%f|%f|%lld|%llu|%ld", "ddlll", -(double)NAN, (double)INFINITY, -1L, -1L, -2L));
    check("100% plain", format("100%% plain", ""));
    check("||-3", format("%.d|%.s|%i", "isi", 0, "ab", -3));
    tw_text nul = format("%c|", "i", 0);
    assert_int_equal(nul.size, 2);
    check("", nul);
}

// CUDA loses its place among the arguments after each of these.
static void what_cuda_leaves_undefined_follows_c(void **state)
{
    (void)state;
    check("5|7", format("%zu|%d", "li", 5L, 7));
    check("44|212|7", format("%hhd|%hhu|%d", "iii", 300, -300, 7));
    check("1|-2|3", format("%jd|%td|%d", "lli", 1L, -2L, 3));
    check("3.14|   2.500", format("%.*f|%*.*f", "idiid", 2, 3.14159, 8, 3, 2.5));
    check("5|6   |", format("%.*d|%*d|", "iiii", -1, 5, -4, 6));
    check("1000|7", format("%'d|%d", "ii", 1000, 7));
}

static void arguments_are_aligned_to_their_size(void **state)
{
    (void)state;
    check("1 2.5 3 4 five 6 7", format("%d %g %d %u %s %c %ld", "idiisil", 1, 2.5, 3, 4, "five", '6', 7L));
}

static void bad_formats_stay_text(void **state)
{
    (void)state;
    check("%n %hn", format("%n %hn", "ll", 8L, 8L));
    check("1 %d %s %*d", format("%d %d %s %*d", "i", 1));
    check("%ld", format("%ld", "i", 1));
    check("%-", format("%-", "i", 1));
    check("%5.", format("%5.", "i", 1));
    check("%ll", format("%ll", "i", 1));
    check("%d", format("%s", "s", "%d"));
    check("+1", format("%++++++++--------00000000########        d", "i", 1));
    check("(invalid pointer)", format("%s", "l", 8L));
    check("", format(NULL, ""));
}

static void fields_are_bounded(void **state)
{
    (void)state;
    static char endless[2 * TW_MAX_FORMAT_FIELD];
    memset(endless, 'x', sizeof endless - 1);
    tw_text outputs[] = {
        format("%99999999999999999999d", "i", 1),
        format("%.2147483647d", "i", 1),
        format("%*d", "ii", INT32_MIN, 1),
        format("%s", "s", endless),
        format(endless, ""),
    };
    for (size_t i = 0; i < TW_COUNT(outputs); i++) {
        assert_int_equal(outputs[i].size, TW_MAX_FORMAT_FIELD);
        free(outputs[i].bytes);
    }
}

static void a_record_cannot_claim_more_than_it_holds(void **state)
{
    (void)state;
    tw_text text = {0}, out = {0};
    for (size_t i = 0; i <= TW_LOG_ARGUMENT_BYTES / 8; i++)
        tw_text_puts(&text, "%lu");
    tw_format_printf(&(tw_log_record){.size = UINT32_MAX, .text = (uintptr_t)text.bytes}, read_host, NULL,
                     &out);
    check("00000000000000000000000000000000%lu", out);
    free(text.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_is_cudas),
        cmocka_unit_test(what_cuda_leaves_undefined_follows_c),
        cmocka_unit_test(arguments_are_aligned_to_their_size),
        cmocka_unit_test(bad_formats_stay_text),
        cmocka_unit_test(fields_are_bounded),
        cmocka_unit_test(a_record_cannot_claim_more_than_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

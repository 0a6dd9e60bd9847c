// Runs every instruction form of the table, and compares its results with those recorded from CUDA itself.
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "tests/conformance/batch.h"
#include "tests/conformance/compare.h"
#include "tests/conformance/record.h"
#include "tests/conformance/video.h"

static const char usage[] =
    "usage: conformance [OPTION]... [FORM]...\n"
    "A FORM is the start of an instruction, such as cvt.rn, or a table's name, such as video.\n"
    "  --skip FORM    leave these forms out\n"
    "  --list         print the forms\n"
    "  --show         print their recorded rows\n"
    "  --ptx          print their kernels\n"
    "  --rows N       print at most N rows of a form (3 wrong ones, or all with --show)\n"
    "  --record       write the results in place of checking them\n"
    "  --data FOLDER  where forms/ and recorded.zst are\n";

typedef enum mode {
    CHECK,
    LIST,
    SHOW,
    PTX,
    RECORD
} mode;
typedef enum outcome {
    PASSED,
    FAILED,
    REFUSED,
    OUTCOMES
} outcome;

typedef struct tally {
    const char *mnemonic;
    unsigned counts[OUTCOMES];
} tally;

typedef struct session {
    tw_arena arena;
    mode mode;
    const char *folder;
    unsigned long printed_rows;
    tw_list(const char *) wanted, skipped;
    record record;
    tw_list(tally) tallies;
} session;

static void count_form(session *run, const form *one, outcome result)
{
    size_t length = strcspn(one->name, ". ");
    const char *mnemonic = tw_arena_string(&run->arena, one->name, length);
    uint32_t i = 0;
    while (i < run->tallies.count && strcmp(run->tallies.at[i].mnemonic, mnemonic) != 0)
        i++;
    if (i == run->tallies.count)
        tw_push(&run->arena, run->tallies, (tally){.mnemonic = mnemonic});
    run->tallies.at[i].counts[result]++;
}

static void print_values(const char *label, const operands *list, const uint64_t *values, size_t stride)
{
    fputs(label, stdout);
    for (unsigned i = 0; i < list->count; i++) {
        const kind *type = list->kinds[i];
        printf(" %0*" PRIx64, (int)type->bits / 4, values[i * stride]);
        if (type->exponent && float_bits(type) < type->bits)
            printf("(%Lg,%Lg)", float_value(type, values[i * stride] >> 16),
                   float_value(type, values[i * stride]));
        else if (type->exponent)
            printf("(%.9Lg)", float_value(type, values[i * stride]));
    }
}

static void print_row(const form *one, uint32_t row, const uint64_t *expected, const uint64_t *actual)
{
    uint64_t inputs[MAX_OPERANDS];
    row_values(one->inputs.kinds, one->inputs.count, row, inputs);
    printf("  row %4u:", row);
    print_values("", &one->inputs, inputs, 1);
    print_values("  expected", &one->outputs, expected + row, (size_t)one->options.rows);
    if (actual)
        print_values("  actual", &one->outputs, actual + row, (size_t)one->options.rows);
    if (one->options.video != 0 && video_result(one, inputs) != expected[row])
        printf("  (or %08x, as PTX defines it)", video_result(one, inputs));
    puts(is_specified(one, inputs) ? "" : "  (not compared)");
}

static bool row_agrees(const form *one, uint32_t row, const uint64_t *expected, const uint64_t *actual)
{
    for (unsigned i = 0; i < one->outputs.count; i++) {
        size_t at = i * (size_t)one->options.rows + row;
        if (expected[at] == actual[at])
            continue;
        uint64_t inputs[MAX_OPERANDS];
        row_values(one->inputs.kinds, one->inputs.count, row, inputs);
        if (!results_agree(one, inputs, i, expected[at], actual[at]))
            return false;
    }
    return true;
}

// Checks the actual results, or with none shows the recorded ones.
static outcome review(const session *run, const form *one, const uint64_t *actual)
{
    tw_arena arena = {0};
    const uint64_t *expected = record_find(&run->record, one, &arena);
    if (!expected || !actual)
        printf("%s%s\n", expected ? "" : "NOT RECORDED ", one->text);
    uint32_t wrong = 0, rows = (uint32_t)one->options.rows;
    for (uint32_t row = 0; expected && row < rows; row++) {
        if (actual && row_agrees(one, row, expected, actual))
            continue;
        if (actual && !wrong++)
            printf("FAILED %s\n", one->text);
        if (actual ? wrong <= run->printed_rows : row < run->printed_rows)
            print_row(one, row, expected, actual);
    }
    if (wrong)
        printf("  %u of %u rows are wrong\n", wrong, rows);
    tw_arena_free(&arena);
    return expected && !wrong ? PASSED : FAILED;
}

// A kernel that does not run is halved until the forms at fault stand alone.
static void run_batch(session *run, const form *forms, size_t count)
{
    tw_arena arena = {0};
    tw_error error = {0};
    batch kernel = batch_make(&arena, forms, count);
    if (run->mode == PTX) {
        fputs(kernel.launch.ptx, stdout);
    } else if (gpu_run(&kernel.launch, &error)) {
        batch_trim(&kernel, forms, count);
        for (size_t i = 0; i < count; i++) {
            if (run->mode == RECORD)
                record_add(&run->record, &forms[i], kernel.results[i]);
            count_form(run, &forms[i], review(run, &forms[i], kernel.results[i]));
        }
    } else if (count > 1) {
        run_batch(run, forms, count / 2);
        run_batch(run, forms + count / 2, count - count / 2);
    } else {
        bool refused = error.status == TW_NOT_SUPPORTED;
        printf("%s %s\n  %s\n", refused ? "REFUSED" : "FAILED", forms->text, error.message);
        count_form(run, forms, refused ? REFUSED : FAILED);
    }
    tw_arena_free(&arena);
}

static void run_forms(session *run, const form_list *forms)
{
    for (size_t first = 0, end = 0; first < forms->count; first = end) {
        const form *head = &forms->at[first];
        while (end < forms->count && end - first < (size_t)head->options.batch &&
               forms->at[end].options.rows == head->options.rows &&
               forms->at[end].options.batch == head->options.batch && forms->at[end].group == head->group)
            end++;
        run_batch(run, head, end - first);
    }
}

static bool print_summary(const session *run)
{
    unsigned total[OUTCOMES] = {0};
    printf("\n%-14s %7s %7s %7s\n", "", "passed", "failed", "refused");
    tw_each (i, run->tallies) {
        const unsigned *counts = run->tallies.at[i].counts;
        printf("%-14s %7u %7u %7u\n", run->tallies.at[i].mnemonic, counts[PASSED], counts[FAILED],
               counts[REFUSED]);
        for (int result = 0; result < OUTCOMES; result++)
            total[result] += counts[result];
    }
    printf("%-14s %7u %7u %7u\n", "total", total[PASSED], total[FAILED], total[REFUSED]);
    return !total[FAILED] && !total[REFUSED];
}

static bool matches(const form *one, const char *const *patterns, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!strcmp(one->group, patterns[i]) || !strncmp(one->name, patterns[i], strlen(patterns[i])))
            return true;
    return false;
}

static form_list chosen_forms(session *run)
{
    form_list forms = table_read(&run->arena, run->folder);
    uint32_t kept = 0;
    tw_each (i, forms)
        if ((!run->wanted.count || matches(&forms.at[i], run->wanted.at, run->wanted.count)) &&
            !matches(&forms.at[i], run->skipped.at, run->skipped.count))
            forms.at[kept++] = forms.at[i];
    if (!kept)
        errx(EXIT_FAILURE, "no form matches");
    if (run->mode == RECORD && kept != forms.count)
        errx(EXIT_FAILURE, "--record takes the whole table");
    forms.count = kept;
    return forms;
}

static void read_arguments(session *run, int argc, char **argv)
{
    static const struct option options[] = {
        {"list", no_argument, NULL, LIST},      {"show", no_argument, NULL, SHOW},
        {"ptx", no_argument, NULL, PTX},        {"record", no_argument, NULL, RECORD},
        {"skip", required_argument, NULL, 's'}, {"rows", required_argument, NULL, 'r'},
        {"data", required_argument, NULL, 'd'}, {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 's') {
            tw_push(&run->arena, run->skipped, optarg);
        } else if (option == 'r') {
            run->printed_rows = strtoul(optarg, NULL, 10);
        } else if (option == 'd') {
            run->folder = optarg;
        } else if (option <= RECORD) {
            run->mode = (mode)option;
        } else {
            fputs(usage, stderr);
            exit(2);
        }
    }
    if (!run->printed_rows)
        run->printed_rows = run->mode == SHOW ? UINT32_MAX : 3;
    for (int i = optind; i < argc; i++)
        tw_push(&run->arena, run->wanted, argv[i]);
}

int main(int argc, char **argv)
{
    static session run = {.folder = CONFORMANCE_DATA};
    setvbuf(stdout, NULL, _IOLBF, 0);
    read_arguments(&run, argc, argv);
    form_list forms = chosen_forms(&run);
    tw_text path = {0};
    tw_text_printf(&path, "%s/recorded.zst", run.folder);
    if (run.mode == CHECK || run.mode == SHOW)
        record_read(&run.record, path.bytes);

    bool passed = true;
    if (run.mode == LIST) {
        tw_each (i, forms)
            puts(forms.at[i].text);
    } else if (run.mode == SHOW) {
        tw_each (i, forms)
            passed &= review(&run, &forms.at[i], NULL) == PASSED;
    } else {
        run_forms(&run, &forms);
        passed = run.mode == PTX || print_summary(&run);
    }
    if (run.mode == RECORD)
        record_write(&run.record, path.bytes);
    free(path.bytes);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

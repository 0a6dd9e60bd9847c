// Generates kernels from seeds, runs them, and compares their results with the host's evaluation of them.
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/generated/program.h"

#define X(name) " " #name
#define FEATURE_NAMES FEATURES(X)
static const char usage[] =
    "usage: generated [OPTION]...\n"
    "  --first SEED    the first seed (1)\n"
    "  --count N       how many seeds (1)\n"
    "  --size N        about how many statements a kernel has (48, at most 10000)\n"
    "  --without LIST  leave out features, parted by commas:" FEATURE_NAMES "\n"
    "  --wild          also nested exits, and tangles beside barriers; these can hang CUDA itself\n"
    "  --seconds N     stop everything when a kernel takes longer, compiling included (60)\n"
    "  --ptx           print the kernels in place of running them\n"
    "  --shrink        drop statements while a kernel still fails, and print it\n";
#undef X

enum {
    MAX_SIZE = 10000,
    PRINTED_WORDS = 4
};

typedef enum outcome {
    PASSED,
    WRONG,
    BROKEN,
    REFUSED,
    OUTCOMES
} outcome;

typedef struct options {
    recipe first;
    uint64_t count;
    bool print, shrink;
} options;

static unsigned time_limit = 60;
static char late_message[64];

// Ending the process is the only way to take a kernel off a device.
static void give_up(int signal_number)
{
    (void)signal_number;
    _exit(write(STDOUT_FILENO, late_message, strlen(late_message)) > 0 ? 3 : EXIT_FAILURE);
}

// NVIDIA's optimiser miscompiles some valid kernels like these, so CUDA is asked for their plain meaning.
static bool run_in_time(program *code, uint64_t seed, tw_error *error)
{
    code->launch.ptx = program_print(code);
    code->launch.unoptimised = true;
    snprintf(late_message, sizeof late_message, "FAILED seed %" PRIu64 " did not finish\n", seed);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_up}, NULL);
    alarm(time_limit);
    bool done = gpu_run(&code->launch, error);
    alarm(0);
    return done;
}

static void print_differences(const program *code, const uint8_t *expected)
{
    const uint8_t *actual = code->launch.buffer;
    size_t wrong = 0;
    for (size_t at = 0; at < code->launch.size; at += 4) {
        uint32_t want = 0, got = 0;
        memcpy(&want, expected + at, TW_MIN(4, code->launch.size - at));
        memcpy(&got, actual + at, TW_MIN(4, code->launch.size - at));
        if (want == got || wrong++ >= PRINTED_WORDS)
            continue;
        size_t offset = at - code->results_offset, thread = offset / RESULT_BYTES;
        printf("  buffer+%zu: expected %08x, actual %08x", at, want, got);
        if (thread < code->threads * code->blocks)
            printf(" (block %zu, thread %zu, result word %zu)", thread / code->threads,
                   thread % code->threads, offset % RESULT_BYTES / 4);
        putchar('\n');
    }
    printf("  %zu words are wrong, with %u blocks of %u threads\n", wrong, code->blocks, code->threads);
}

// The host goes first, so that no kernel reaches a device unless it is known to end and to stay in bounds.
static outcome try_recipe(const recipe *from, bool report)
{
    program code;
    tw_error error = {0};
    program_generate(&code, from);
    const uint8_t *expected = program_evaluate(&code);
    outcome result = PASSED;
    if (!run_in_time(&code, from->seed, &error))
        result = error.status == TW_NOT_SUPPORTED ? REFUSED : BROKEN;
    else if (memcmp(expected, code.launch.buffer, code.launch.size) != 0)
        result = WRONG;
    if (report && result != PASSED)
        printf("%s seed %" PRIu64 " %s\n", result == REFUSED ? "REFUSED" : "FAILED", from->seed,
               error.message);
    if (report && result == WRONG)
        print_differences(&code, expected);
    tw_arena_free(&code.arena);
    return result;
}

static void print_recipe(const recipe *from)
{
    program code;
    program_generate(&code, from);
    fputs(program_print(&code), stdout);
    tw_arena_free(&code.arena);
}

// Tries dropping runs of statements, from long runs down to single ones.
static void shrink(recipe from, outcome failure)
{
    program whole;
    program_generate(&whole, &from);
    uint32_t count = whole.statements;
    bool *kept = tw_new(&whole.arena, bool, count), *tried = tw_new(&whole.arena, bool, count);
    from.dropped = tried;
    for (uint32_t length = count; length; length /= 2)
        for (uint32_t start = 0; start < count; start += length) {
            memset(tried + start, true, TW_MIN(length, count - start));
            if (memcmp(tried, kept, count) != 0 && try_recipe(&from, false) == failure)
                memcpy(kept, tried, count);
            memcpy(tried, kept, count);
        }
    print_recipe(&from);
    try_recipe(&from, true);
    tw_arena_free(&whole.arena);
}

static uint32_t read_features(char *list)
{
#define X(name) #name,
    static const char *const names[] = {FEATURES(X)};
#undef X
    uint32_t features = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        size_t i = 0;
        while (i < TW_COUNT(names) && strcmp(name, names[i]) != 0)
            i++;
        if (i == TW_COUNT(names))
            errx(2, "no feature is called %s", name);
        features |= 1U << i;
    }
    return features;
}

static uint64_t read_number(const char *text, uint64_t most)
{
    char *end = NULL;
    uint64_t number = strtoull(text, &end, 10);
    if (*end || number < 1 || number > most)
        errx(2, "%s is not a number from 1 to %" PRIu64, text, most);
    return number;
}

static options read_arguments(int argc, char **argv)
{
    static const struct option known[] = {{"first", required_argument, NULL, 'f'},
                                          {"count", required_argument, NULL, 'c'},
                                          {"size", required_argument, NULL, 's'},
                                          {"without", required_argument, NULL, 'w'},
                                          {"seconds", required_argument, NULL, 't'},
                                          {"ptx", no_argument, NULL, 'p'},
                                          {"wild", no_argument, NULL, 'm'},
                                          {"shrink", no_argument, NULL, 'k'},
                                          {0}};
    options chosen = {.first = {.seed = 1, .size = 48}, .count = 1};
    int option;
    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1 && option != '?') {
        if (option == 'f')
            chosen.first.seed = read_number(optarg, INT64_MAX);
        else if (option == 'c')
            chosen.count = read_number(optarg, UINT32_MAX);
        else if (option == 's')
            chosen.first.size = (uint32_t)read_number(optarg, MAX_SIZE);
        else if (option == 't')
            time_limit = (unsigned)read_number(optarg, UINT16_MAX);
        else if (option == 'w')
            chosen.first.without |= read_features(optarg);
        chosen.first.wild |= option == 'm';
        chosen.print |= option == 'p';
        chosen.shrink |= option == 'k';
    }
    if (option == '?' || optind < argc) {
        fputs(usage, stderr);
        exit(2);
    }
    return chosen;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    options chosen = read_arguments(argc, argv);
    unsigned counts[OUTCOMES] = {0};
    for (recipe next = chosen.first; next.seed - chosen.first.seed < chosen.count; next.seed++) {
        if (chosen.print) {
            print_recipe(&next);
            continue;
        }
        outcome result = try_recipe(&next, true);
        counts[result]++;
        if (result != PASSED && chosen.shrink)
            shrink(next, result);
    }
    if (!chosen.print)
        printf("seeds %" PRIu64 " to %" PRIu64 ": %u passed, %u failed, %u refused\n", chosen.first.seed,
               chosen.first.seed + chosen.count - 1, counts[PASSED], counts[WRONG] + counts[BROKEN],
               counts[REFUSED]);
    return chosen.print || counts[PASSED] == chosen.count ? EXIT_SUCCESS : EXIT_FAILURE;
}

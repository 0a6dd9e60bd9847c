#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/verbs.h"
#include "common/log.h"
#include "common/options.h"
#include "common/setting.h"

static const char usage[] = "Usage: telewarp cache [show|clear] [OPTIONS]\n"
                            "Shows or empties the compiled kernels that are kept on disk.\n\n"
                            "  --state-dir DIR  the daemon's state folder (default ~/.cache/telewarp)\n"
                            "  --json\n"
                            "\nExamples:\n"
                            "  sudo telewarp cache clear --state-dir /var/lib/telewarp\n";

typedef struct tally {
    uint64_t entries, bytes;
} tally;

static bool is_entry(const FTSENT *file)
{
    const char *ending = strrchr(file->fts_name, '.');
    return file->fts_info == FTS_F && ending && !strcmp(ending, ".twk");
}

// A missing file is no error: the cache may be new, or a worker may be trimming it.
static bool visit(const FTSENT *file, bool clear, tally *found, tw_error *error)
{
    if (file->fts_errno && file->fts_errno != ENOENT)
        return tw_fail(error, TW_UNKNOWN, "cannot read %s: %s", file->fts_path, strerror(file->fts_errno));
    if (!is_entry(file))
        return true;
    found->entries++;
    found->bytes += (uint64_t)file->fts_statp->st_size;
    return !clear || !unlink(file->fts_accpath) || errno == ENOENT ||
           tw_fail(error, TW_UNKNOWN, "cannot remove %s: %s", file->fts_path, strerror(errno));
}

static bool walk(char *folder, bool clear, tally *found, tw_error *error)
{
    FTS *tree = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW, NULL);
    if (!tree)
        return tw_fail(error, TW_UNKNOWN, "cannot read %s: %s", folder, strerror(errno));
    bool fine = true;
    for (const FTSENT *file; fine && (file = fts_read(tree));)
        fine = visit(file, clear, found, error);
    fts_close(tree);
    return fine;
}

int tw_verb_cache(int argc, char **argv)
{
    const char *state_dir = NULL, *json = NULL;
    const tw_option options[] = {{"state-dir", &state_dir, false}, {"json", &json, true}, {0}};
    int operand = tw_options_parse(argc, argv, options, false, usage);
    bool clear = operand < argc && !strcmp(argv[operand], "clear");
    operand += clear || (operand < argc && !strcmp(argv[operand], "show"));
    if (operand < argc) {
        tw_log("cache takes show or clear, not \"%s\"", argv[operand]);
        return TW_EXIT_USAGE;
    }

    char state[PATH_MAX], folder[PATH_MAX + sizeof TW_CACHE_FOLDER];
    tw_error error;
    if (!tw_state_dir(state_dir, state, &error))
        return tw_failed(&error);
    snprintf(folder, sizeof folder, "%s/" TW_CACHE_FOLDER, state);
    tally found = {0};
    if (!walk(folder, clear, &found, &error))
        return tw_failed(&error);
    if (json) {
        tw_print_json(json_pack("{s:o, s:I, s:I, s:b}", "folder", tw_json_text(folder), "entries",
                                (json_int_t)found.entries, "bytes", (json_int_t)found.bytes, "cleared",
                                clear));
        return 0;
    }
    tw_make_printable(folder);
    printf("%s: %s%" PRIu64 " entries, %.1f MiB\n", folder, clear ? "removed " : "", found.entries,
           (double)found.bytes / TW_MIB);
    return 0;
}

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/admin.h"
#include "cli/verbs.h"
#include "common/log.h"
#include "common/options.h"

static const char usage[] = "Usage: telewarp VERB [OPTIONS]\n"
                            "Runs CUDA programs on Vulkan and OpenCL devices.\n\n"
                            "  run        run a program\n"
                            "  devices    list the devices\n"
                            "  translate  print a kernel's IR, SPIR-V or OpenCL C\n"
                            "  doctor     check the way to the devices, and measure it\n"
                            "  token      make and revoke the keys of other machines\n"
                            "  status     show a daemon's devices, tenants and contexts\n"
                            "  top        show them as they change\n"
                            "  drain      move the contexts off a device\n"
                            "  reload     make a daemon read its settings again\n"
                            "  end        end a context\n"
                            "  cache      show or clear the pipeline cache\n"
                            "  cdi        write the spec that gives containers a device\n\n"
                            "telewarp VERB --help gives a verb's options, and --version the version.\n"
                            "\nExamples:\n"
                            "  telewarp run -- ./app\n"
                            "  telewarp doctor\n";

static int dispatch(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(int argc, char **argv);
    } verbs[] = {
        {"run", tw_verb_run},       {"devices", tw_verb_devices}, {"translate", tw_verb_translate},
        {"doctor", tw_verb_doctor}, {"token", tw_verb_token},     {"status", tw_verb_status},
        {"top", tw_verb_top},       {"drain", tw_verb_drain},     {"reload", tw_verb_reload},
        {"end", tw_verb_end},       {"cache", tw_verb_cache},     {"cdi", tw_verb_cdi},
    };
    const char *version = NULL;
    int verb = tw_options_parse(argc, argv, (tw_option[]){{"version", &version, true}, {0}}, true, usage);
    if (version)
        return puts("telewarp " TW_VERSION) < 0;
    if (verb < argc && !strcmp(argv[verb], "help"))
        return fputs(usage, stdout) < 0;
    if (verb == argc) {
        fputs(usage, stderr);
        return TW_EXIT_USAGE;
    }
    for (size_t i = 0; i < TW_COUNT(verbs); i++) {
        if (!strcmp(argv[verb], verbs[i].name))
            return verbs[i].run(argc - verb, argv + verb);
    }
    tw_log("there is no verb \"%s\"; try %s", argv[verb],
           strchr(argv[verb], '/') ? "`telewarp run`" : "--help");
    return TW_EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (!fflush(stdout) && !ferror(stdout))
        return status;
    tw_log("cannot write the output: %s", strerror(errno));
    return 1;
}

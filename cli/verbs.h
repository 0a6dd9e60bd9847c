// The verbs of `telewarp`. Each gets the arguments from its own name on, and gives the exit status.
#ifndef TW_CLI_VERBS_H
#define TW_CLI_VERBS_H

#include <jansson.h>

#include "common/error.h"

int tw_verb_run(int argc, char **argv);
int tw_verb_devices(int argc, char **argv);
int tw_verb_translate(int argc, char **argv);
int tw_verb_token(int argc, char **argv);
int tw_verb_doctor(int argc, char **argv);
int tw_verb_cache(int argc, char **argv);
int tw_verb_cdi(int argc, char **argv);

// Logs the error, and gives the exit status for it.
int tw_failed(const tw_error *error);
// Prints the value and releases it.
void tw_print_json(json_t *value);
// A JSON string, with '?' for bytes that are not UTF-8.
json_t *tw_json_text(const char *text);

#endif

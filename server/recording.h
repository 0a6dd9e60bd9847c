// Lists of commands that a client sent once, to have them replayed many times.
#ifndef TW_SERVER_RECORDING_H
#define TW_SERVER_RECORDING_H

#include "common/arena.h"
#include "proto/frame.h"
#include "server/device/context.h"

typedef struct tw_recorded {
    tw_kept_command kept;
    struct tw_recorded *next;
    size_t bulk_bytes;
    alignas(16) uint8_t bulk[];
} tw_recorded;

typedef struct tw_recording {
    tw_recorded *first, *last; // NULL when the id is free
    tw_tape *tape;
} tw_recording;

// All zeros is none.
typedef struct tw_recordings {
    tw_arena arena;
    tw_list(tw_recording) all;
    uint64_t bytes;
} tw_recordings;

// Appends to the recording that the command names, which begins with its first command.
bool tw_recording_add(tw_recordings *recordings, tw_context *context, const Tw__Command *command,
                      const tw_frame *frame, tw_error *error);
// NULL, with an error, when there is no such recording.
tw_recording *tw_recording_find(const tw_recordings *recordings, uint32_t id, tw_error *error);
void tw_recording_forget(tw_recordings *recordings, tw_context *context, uint32_t id);
void tw_recordings_free(tw_recordings *recordings, tw_context *context);

#endif

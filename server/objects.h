// What a client's ids stand for, and the commands that make, query and end those things.
#ifndef TW_SERVER_OBJECTS_H
#define TW_SERVER_OBJECTS_H

#include "proto/frame.h"
#include "server/device/context.h"
#include "translate/unpack.h"

typedef tw_list(struct tw_object) tw_object_table;

// All zeros is none.
typedef struct tw_objects {
    tw_arena arena;
    tw_object_table segments, pages, programs, kernels;

    // The module that is on its way.
    tw_text code;
    tw_texts texts;
    tw_error code_error; // kept for the load, which has a reply

    tw_arena reply_space; // the caller frees it after each reply
} tw_objects;

// Pinned memory's descriptor is read from `socket`.
bool tw_objects_run(tw_objects *objects, tw_context *context, int socket, const Tw__Command *command,
                    const tw_frame *frame, Tw__Reply *reply, tw_error *error);
tw_kernel *tw_objects_kernel(const tw_objects *objects, uint32_t id, tw_error *error);
// Comes after the context was closed.
void tw_objects_free(tw_objects *objects);

#endif

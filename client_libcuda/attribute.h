// The attributes of launches, kernel nodes and streams. Most are hints, which are kept for the program to
// read.
#ifndef TW_CLIENT_LIBCUDA_ATTRIBUTE_H
#define TW_CLIENT_LIBCUDA_ATTRIBUTE_H

#include <stdbool.h>

#include "client_libcuda/call.h"

enum {
    // Priorities go from 0 down to this, which is the most urgent.
    TW_GREATEST_PRIORITY = -5,
    TW_STREAM_HINTS = 5,
};

// What may have an attribute.
typedef enum tw_bearer {
    TW_OF_LAUNCH = 1,
    TW_OF_NODE = 2,
    TW_OF_STREAM = 4,
} tw_bearer;

bool tw_attribute_suits(CUlaunchAttributeID id, tw_bearer bearer);
CUresult tw_attribute_check(const CUlaunchAttribute *attribute, tw_bearer bearer);
CUresult tw_attributes_check(const CUlaunchConfig *config);
// The last one with this id, or all zeros.
CUlaunchAttributeValue tw_attribute_find(const CUlaunchAttribute *attributes, unsigned count,
                                         CUlaunchAttributeID id);
// The event that the attribute asks to have recorded after the launch, or NULL.
CUevent tw_attribute_event(const CUlaunchAttribute *attribute);
int tw_clamp_priority(int priority);

// These take any stream handle but NULL.
CUresult tw_stream_get_attribute(CUstream stream, CUlaunchAttributeID id, CUlaunchAttributeValue *value);
CUresult tw_stream_set_attribute(CUstream stream, CUlaunchAttributeID id,
                                 const CUlaunchAttributeValue *value);
CUresult tw_stream_copy_attributes(CUstream to, CUstream from);

#endif

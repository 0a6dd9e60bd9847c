// A device that runs nothing, and aborts when it is asked to touch memory that is not there. It takes the
// place of both back ends at link time.
#ifndef TW_TESTS_NET_HOLLOW_H
#define TW_TESTS_NET_HOLLOW_H

#include "server/device/context.h"

// The bits choose among the features that change the way of a request.
tw_device_info hollow_device(unsigned bits);

#endif

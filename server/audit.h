// Looks at every serving worker four times a second, mostly through the kernel's eyes. It keeps the figures
// of use, and ends endless kernels, runaway compiles and workers that grow without bound.
#ifndef TW_SERVER_AUDIT_H
#define TW_SERVER_AUDIT_H

#include "server/host.h"

void tw_audit_enrol(tw_worker *worker);
// Counts the last of the time of a worker that has ended.
void tw_audit_discharge(tw_worker *worker);

#endif

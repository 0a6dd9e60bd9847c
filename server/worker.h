// The process that serves one context. The supervisor starts it as `telewarpd --worker`.
#ifndef TW_SERVER_WORKER_H
#define TW_SERVER_WORKER_H

// Gives the exit status.
int tw_worker_main(void);

#endif

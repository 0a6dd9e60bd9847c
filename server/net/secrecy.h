// Each relay is a fork of the gate, so what the gate does with one tenant's key must leave no trace: not in
// freed memory, on the stack or in a register.
#ifndef TW_SERVER_NET_SECRECY_H
#define TW_SERVER_NET_SECRECY_H

#include <stdbool.h>

// Makes OpenSSL wipe what it frees, and so comes before any other use of it. Takes SIGUSR1.
bool tw_secrecy_begin(void);
// Runs the job, and then discards its stack and its registers. For the thread that began.
void tw_in_secret(void (*job)(void *), void *argument);

#endif

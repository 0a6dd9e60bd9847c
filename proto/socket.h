// Frames and descriptors over a Unix socket. Nothing here raises SIGPIPE or leaks a descriptor through exec.
#ifndef TW_PROTO_SOCKET_H
#define TW_PROTO_SOCKET_H

#include "proto/frame.h"

#define TW_SYSTEM_SOCKET "/run/telewarp/telewarp.sock"

enum {
    TW_MAX_DESCRIPTORS = 2
};

// A path that starts with '@' is a name in the abstract namespace. Both give -1, with errno, on failure.
int tw_socket_connect(const char *path);
// Only the owner can connect to a socket in the file system.
int tw_socket_listen(const char *path);

bool tw_socket_send(int socket, const void *bytes, size_t size, const int *descriptors, size_t count);
// Reads exactly `size` bytes. Descriptors that did not come are -1; after a failure, all are.
bool tw_socket_receive(int socket, void *bytes, size_t size, int *descriptors, size_t count);
bool tw_socket_hung_up(int socket);

bool tw_message_send(int socket, const ProtobufCMessage *message, const int *descriptors, size_t count);
// NULL when the connection ended or the reply is malformed.
Tw__Reply *tw_reply_receive(int socket, int *descriptors, size_t count);
void tw_reply_free(Tw__Reply *reply);

// Closes those that are not -1, and sets them to -1.
void tw_close_all(int *descriptors, size_t count);

#endif

#include "proto/socket.h"

#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct control_space {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(TW_MAX_DESCRIPTORS * sizeof(int))];
} control_space;

static int open_socket(const char *path, bool listening)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (!length || length >= sizeof address.sun_path) {
        errno = length ? ENAMETOOLONG : ENOENT;
        return -1;
    }
    memcpy(address.sun_path, path, length);
    if (*path == '@')
        address.sun_path[0] = '\0';
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);

    int result = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (result < 0)
        return -1;
    // Nobody can connect between bind and listen, so the mode is set in time.
    bool failed = listening ? bind(result, (struct sockaddr *)&address, size) ||
                                  (*path != '@' && chmod(path, 0600)) || listen(result, SOMAXCONN)
                            : TEMP_FAILURE_RETRY(connect(result, (struct sockaddr *)&address, size)) != 0;
    if (failed)
        tw_close_all(&result, 1);
    return result;
}

int tw_socket_connect(const char *path)
{
    return open_socket(path, false);
}

int tw_socket_listen(const char *path)
{
    return open_socket(path, true);
}

void tw_close_all(int *descriptors, size_t count)
{
    int saved_errno = errno;
    for (size_t i = 0; i < count; i++) {
        if (descriptors[i] >= 0)
            close(descriptors[i]);
        descriptors[i] = -1;
    }
    errno = saved_errno;
}

bool tw_socket_send(int socket, const void *bytes, size_t size, const int *descriptors, size_t count)
{
    control_space control = {0};
    struct iovec rest = {(void *)bytes, size};
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
    if (count) {
        message.msg_control = control.bytes;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        struct cmsghdr *header = (struct cmsghdr *)control.bytes;
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(CMSG_DATA(header), descriptors, count * sizeof(int));
    }
    while (rest.iov_len) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
        rest = (struct iovec){(char *)rest.iov_base + sent, rest.iov_len - (size_t)sent};
        message.msg_control = NULL;
        message.msg_controllen = 0;
    }
    return true;
}

static void take_descriptors(struct msghdr *message, int *descriptors, size_t count)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return;
    for (size_t i = 0; i < (header->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
        int descriptor;
        memcpy(&descriptor, CMSG_DATA(header) + i * sizeof(int), sizeof(int));
        if (i < count && descriptors[i] < 0)
            descriptors[i] = descriptor;
        else
            close(descriptor);
    }
}

bool tw_socket_receive(int socket, void *bytes, size_t size, int *descriptors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        descriptors[i] = -1;
    for (size_t have = 0; have < size;) {
        control_space control;
        struct iovec rest = {(char *)bytes + have, size - have};
        struct msghdr message = {
            .msg_iov = &rest, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
        ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
        if (got <= 0) {
            errno = got ? errno : ECONNRESET;
            tw_close_all(descriptors, count);
            return false;
        }
        take_descriptors(&message, descriptors, count);
        have += (size_t)got;
    }
    return true;
}

bool tw_socket_hung_up(int socket)
{
    struct pollfd watch = {.fd = socket, .events = POLLRDHUP};
    return poll(&watch, 1, 0) > 0;
}

bool tw_message_send(int socket, const ProtobufCMessage *message, const int *descriptors, size_t count)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    tw_frame_header *frame = size <= TW_MAX_REPLY ? malloc(sizeof *frame + size) : NULL;
    if (!frame)
        return false;
    *frame = (tw_frame_header){.message_bytes = (uint32_t)size};
    protobuf_c_message_pack(message, (uint8_t *)(frame + 1));
    bool sent = tw_socket_send(socket, frame, sizeof *frame + size, descriptors, count);
    free(frame);
    return sent;
}

Tw__Reply *tw_reply_receive(int socket, int *descriptors, size_t count)
{
    tw_frame_header header;
    if (!tw_socket_receive(socket, &header, sizeof header, descriptors, count))
        return NULL;
    errno = EPROTO;
    bool fits = header.message_bytes <= TW_MAX_REPLY && !header.bulk_bytes;
    uint8_t *bytes = fits ? malloc(header.message_bytes + 1) : NULL;
    Tw__Reply *reply = NULL;
    if (bytes && tw_socket_receive(socket, bytes, header.message_bytes, NULL, 0))
        reply = tw__reply__unpack(NULL, header.message_bytes, bytes);
    free(bytes);
    if (!reply)
        tw_close_all(descriptors, count);
    return reply;
}

void tw_reply_free(Tw__Reply *reply)
{
    tw__reply__free_unpacked(reply, NULL);
}

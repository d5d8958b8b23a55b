#include "raw.h"

#include "support/support.h"

#include <netinet/in.h>
#include <unistd.h>

static struct sockaddr_in loopback(unsigned port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

int raw_connect(unsigned port, const void *bytes, size_t len)
{
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    send(fd, bytes, len, MSG_NOSIGNAL); /* It may have been cut off already. */
    return fd;
}

int raw_listen(unsigned *port)
{
    struct sockaddr_in address = loopback(0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 16) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    *port = ntohs(address.sin_port);
    return fd;
}

void raw_send(int fd, const struct vbi_message *message)
{
    uint8_t bytes[VBI_MESSAGE_MAX], frame[2 + VBI_MESSAGE_MAX];
    struct vbi_wire out = vbi_writer(frame, sizeof frame);
    vbi_put_blob(&out, bytes, vbi_message_write(message, 0, bytes));
    CHECK_EQ(send(fd, frame, out.at - frame, MSG_NOSIGNAL), out.at - frame);
}

struct vbi_message raw_receive(int fd, uint8_t bytes[VBI_MESSAGE_MAX])
{
    struct vbi_message message;
    CHECK_EQ(recv(fd, bytes, 2, MSG_WAITALL), 2);
    size_t len = bytes[0] | (size_t)bytes[1] << 8;
    CHECK_RANGE(len, 1, VBI_MESSAGE_MAX);
    CHECK_EQ(recv(fd, bytes, len, MSG_WAITALL), len);
    OK(vbi_message_read(bytes, len, &message));
    return message;
}

void raw_await_hang_up(int fd)
{
    for (char bytes[256]; recv(fd, bytes, sizeof bytes, 0) > 0;)
        continue;
    close(fd);
}

/* Hello by rsockets: sockets with an r in front.   server: rsockets   client: rsockets HOST */
#include "hello.h"

#include <rdma/rsocket.h>

int main(int argc, char **argv)
{
    struct sockaddr_in address = address_for(argc > 1 ? argv[1] : NULL);
    int fd = rsocket(AF_INET, SOCK_STREAM, 0);
    char text[5];

    if (argc > 1) {
        TRY(rconnect(fd, (struct sockaddr *)&address, sizeof address));
        if (rsend(fd, "hello", 5, 0) != 5)
            die("rsend", strerror(errno));
    } else {
        TRY(rbind(fd, (struct sockaddr *)&address, sizeof address));
        TRY(rlisten(fd, 1));
        puts("listening");
        int peer = raccept(fd, NULL, NULL);
        if (rrecv(peer, text, 5, MSG_WAITALL) != 5) /* a stream, as with TCP: no boundaries */
            die("rrecv", "the stream ended early");
        printf("%.5s by rsockets\n", text);
        rclose(peer);
    }
    rclose(fd);
}

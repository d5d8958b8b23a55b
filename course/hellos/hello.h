/* What the five hellos share. */
#ifndef HELLO_H
#define HELLO_H

#include "../helloib.h"

#include <netdb.h>

#define PORT "7471"

/* The host's address, or for NULL the one at which a server listens. */
static inline struct sockaddr_in address_for(const char *host)
{
    struct addrinfo *found, hints = {.ai_family = AF_INET, .ai_flags = AI_PASSIVE};
    int error = getaddrinfo(host, PORT, &hints, &found);
    if (error)
        die("getaddrinfo", gai_strerror(error));
    struct sockaddr_in address = *(struct sockaddr_in *)found->ai_addr;
    freeaddrinfo(found);
    return address;
}

#endif

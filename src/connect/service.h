/* Where requests arrive: listeners and groups. Each also holds a rail listener. */
#ifndef VBI_SERVICE_H
#define VBI_SERVICE_H

#include "connect/session.h"

/* Where a group's profiles are. The private thread calls this, so it must not block. */
struct vbi_directory {
    /* Store @rank's profile and return its length; VB_EAGAIN, with no text, if it is not there yet.
     */
    int (*fetch)(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX]);
    void (*close)(struct vbi_directory *directory);
};

struct vbi_service {
    struct vbi_agent *agent;
    struct vbi_node node;
    void *owner;
    uint64_t token;
    struct vbi_terms terms;

    /* A listener's. */
    bool asks;
    uint32_t backlog, waiting;
    struct vbi_tcp_listener *tcp;
    struct vbi_cm_listener *cm;

    /* A group's. */
    uint32_t rank, size;
    uint64_t key; /* the published token is mixed with it, so a request proves that it is known */
    int64_t timeout_ns;
    struct vbi_directory *directory;
    struct vbi_session **sessions; /* by rank; one more dials our own */
};

/* Opens the receive queues, so that what is wrong shows now and not to a peer. */
int vbi_service_open(struct vbi_agent *agent, const struct vbi_terms *terms, void *owner,
                     struct vbi_service **service);

/* Make it a listener at @address, or at all addresses if that is NULL. Returns the port. */
int vbi_service_listen(struct vbi_service *service, const union vbi_sockaddr *address,
                       uint16_t port, bool shares_port);

/* Make it a group. @is_local says that all its ranks are on this host. */
int vbi_service_gather(struct vbi_service *service, uint32_t rank, uint32_t size, bool is_local);

/* The session in a group's @slot, made on first use. */
int vbi_service_session(struct vbi_service *service, uint32_t slot, struct vbi_session **session);

/* A session no longer waits at its listener. */
void vbi_service_release(struct vbi_session *session);

/* Fails the sessions that still wait at it, and those of a group. */
void vbi_service_close(struct vbi_service *service);

/* NULL if no service has this token. */
struct vbi_service *vbi_service_find(struct vbi_agent *agent, uint64_t token);

/* Write this context's profile as @terms narrow it, and return its length. */
size_t vbi_describe(struct vbi_agent *agent, const struct vbi_terms *terms, uint64_t token,
                    bool in_group, uint8_t bytes[VBI_PROFILE_MAX]);

#endif

/* Where requests arrive: listeners and groups. Each also holds a rail listener. */
#pragma once

#include "connect/agent.h"
#include "discover/pairs.h"

#include <verbena/endpoint.h>

/* What one end allows and offers. */
struct vbi_terms {
    struct vbi_methods methods;
    char *ports;
    uint64_t max_message;
    uint8_t data[VB_DATA_MAX];
    size_t data_len;
    struct vbi_locality locality;
    uint8_t dialled[16]; /* the address of ours that the peer has dialled, or zeros */
    /* Where the peer dials this end: a listener's own ports, or else the rail listener's. */
    uint16_t own_tcp_port, own_cm_port;
    struct vbi_rail_listener *rail_listener; /* NULL if it never does */
};

/* Free the copy's `ports` when done. */
int vbi_terms_copy(struct vbi_terms *copy, const struct vbi_terms *terms);

/* Where a group's profiles are. The private thread calls this, so it must not block. */
struct vbi_directory {
    /* Store @rank's profile and return its length; VB_EAGAIN, with no text, until it is there. */
    int (*fetch)(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX]);
    void (*close)(struct vbi_directory *directory);
    unsigned sharers; /* the services that use it, besides one */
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
    int64_t join_timeout_ns;   /* for a rank's profile to appear */
    uint8_t rendezvous_ip[16]; /* zeros unless the ranks meet at one address */
    int local_rank_fd;         /* -1 if there is none */
    struct vbi_directory *directory;
    const uint32_t *job_ranks;     /* of a part: by rank, the ranks in the directory; else NULL */
    struct vbi_session **sessions; /* by rank; one more dials our own */
};

/* The ports that @terms allow, and their cards: all, or with @only_working those that work. */
void vbi_terms_ports(struct vbi_agent *agent, const struct vbi_terms *terms, bool only_working,
                     struct vbi_own_ports *own, struct vbi_device *devices[VBI_PROFILE_PORTS]);

/* NULL if no service has this token. */
struct vbi_service *vbi_service_find(struct vbi_agent *agent, uint64_t token);

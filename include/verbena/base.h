/* Verbena: errors, handles and option structs. Include <verbena.h>. */
#ifndef VERBENA_BASE_H
#define VERBENA_BASE_H

#include <stddef.h>
#include <stdint.h>

/* The version of this header. A program built with it runs with every later library of 1.x. */
#define VB_VERSION_MAJOR 1
#define VB_VERSION_MINOR 1
#define VB_VERSION_PATCH 0

#ifdef __cplusplus
#define VB_API extern "C" __attribute__((visibility("default")))
#else
#define VB_API __attribute__((visibility("default")))
#endif

/* Handles. */
typedef struct vb_ctx vb_ctx;           /* devices and one event queue */
typedef struct vb_listener vb_listener; /* a port number that peers connect to */
typedef struct vb_ep vb_ep;             /* a peer */
typedef struct vb_mem vb_mem;           /* registered memory */
typedef struct vb_group vb_group;       /* the ranks of a job */

/* Every call that can fail returns one of these, and vb_error() explains it. */
#define VB_EINVAL (-1)     /* a wrong argument or setting */
#define VB_EAGAIN (-2)     /* the queue is full or empty: poll, then retry */
#define VB_ETIMEDOUT (-3)  /* a deadline passed */
#define VB_ECLOSED (-4)    /* the peer closed gracefully: the end of the stream */
#define VB_EPEER (-5)      /* the peer died, stopped responding or broke the protocol */
#define VB_EUNREACH (-6)   /* no such name, or no path or connection method to the peer */
#define VB_EREFUSED (-7)   /* nothing listens there, or the listener rejected the request */
#define VB_ENODEV (-8)     /* this host has no usable RDMA port */
#define VB_ELIMIT (-9)     /* memory, memlock, descriptors or a stated limit ran out */
#define VB_ERANGE (-10)    /* a buffer is too small, or an access lies outside a region */
#define VB_ENOTSUP (-11)   /* the card or this kind of endpoint cannot do it */
#define VB_EACCESS (-12)   /* a key or a permission does not allow it */
#define VB_EBUSY (-13)     /* the address or the memory is in use */
#define VB_ECANCELED (-14) /* this process cancelled it, or closed the endpoint first */
#define VB_EINDOUBT (-15)  /* an atomic or a put was interrupted: its outcome is unknown */
#define VB_ESYSTEM (-16)   /* the system or the card failed in some other way */
#define VB_EINTR (-17)     /* vb_interrupt() ended the wait; since 1.1 */

/*
 * Option structs start with their size, so that later versions can append fields. Build one in
 * place with its macro, as in VB_OP(.flags = VB_ASYNC, .user = p). A zero field means the default,
 * and so does a NULL struct. In C++ the pointer lasts until the end of the statement.
 */
#ifdef __cplusplus
#define VB_SET_(a, b, c, d, e, f, g, h, i, j, k, l, ...)                                      \
    (void)(vb_ a), (void)(vb_ b), (void)(vb_ c), (void)(vb_ d), (void)(vb_ e), (void)(vb_ f), \
        (void)(vb_ g), (void)(vb_ h), (void)(vb_ i), (void)(vb_ j), (void)(vb_ k), (void)(vb_ l)
#define VB_MAKE_(type, ...)                           \
    (&static_cast<const type &>([&] {                 \
        type vb_ = type();                            \
        vb_.size = sizeof vb_;                        \
        VB_SET_(__VA_ARGS__, , , , , , , , , , , , ); \
        return vb_;                                   \
    }()))
#else
#define VB_MAKE_(type, ...) (&(const type){.size = sizeof(type), __VA_ARGS__})
#endif

/* Flags of vb_op and of the option structs. Each call says which it takes, and refuses others. */
#define VB_ASYNC 0x1u       /* return at once; one event reports the outcome */
#define VB_QUIET 0x2u       /* with VB_ASYNC: no event on success */
#define VB_MORE 0x4u        /* with VB_ASYNC: more follows, so defer the doorbell */
#define VB_IOV 0x8u         /* the buffer is an array of struct iovec, and the length counts them */
#define VB_NOTIFY 0x10u     /* notify the peer when the put's data has arrived */
#define VB_ABORT 0x20u      /* close at once, without delivering what is queued */
#define VB_ASK 0x40u        /* a listener completes a connection only in vb_accept() */
#define VB_SHARE_PORT 0x80u /* several contexts listen on this port and share its clients */
#define VB_TAGGED 0x100u    /* the message has a tag, and only a tagged receive matches it */

/* Since 1.1. */
#define VB_AWAIT_SERVER 0x8000u /* connect: keep trying while nobody listens there */
#define VB_PAUSED 0x10000u      /* open: vb_poll() delivers no message and no notification */
#define VB_ALLOC 0x20000u       /* receive: into memory from malloc(), of the message's length */

/* Options of one operation. */
typedef struct vb_op {
    uint32_t size;
    uint32_t flags;
    void *user;          /* comes back in the operation's event */
    vb_mem *mem;         /* the registered region that holds the buffer, for zero copy */
    uint64_t value;      /* VB_NOTIFY: sent to the peer; accept, reject: which request */
    const void *data;    /* accept: private data for the peer */
    uint32_t data_len;   /* its length, at most VB_DATA_MAX */
    uint32_t timeout_ms; /* of a blocking call; by default it waits while the peer lives */
    /* Since 1.1. */
    uint64_t tag;    /* VB_TAGGED: the message's, or the one to receive */
    uint64_t ignore; /* VB_TAGGED: the bits of the tag that a receive does not compare */
} vb_op;
#define VB_OP(...) VB_MAKE_(vb_op, __VA_ARGS__)

/**
 * Describe this thread's last failure: its cause and, where there is one, the cure.
 *
 * The text lasts until the thread's next failure. Its wording may change between versions.
 */
VB_API const char *vb_error(void);

/**
 * Name this thread's last failure with one stable word, such as "memlock".
 */
VB_API const char *vb_error_id(void);

/**
 * Describe @code, one of the VB_E values, in a few words.
 */
VB_API const char *vb_strerror(int code);

/**
 * Return the version of the library in use, such as "1.1.0".
 */
VB_API const char *vb_version(void);

#endif

/* What the methods that run over a socket have in common: oob, shm and tcp. */
#pragma once

#include "connect/tcp.h"
#include "connect/wireup.h"

/* Make @socket that of @wireup, with the socket_calls of its method; and close that again. */
void vbi_stream_adopt(struct vbi_wireup *wireup, struct vbi_socket *socket);
void vbi_stream_close(struct vbi_wireup *wireup);

/* The `connected` of such a socket. */
void vbi_stream_on_connected(struct vbi_socket *socket);

/* End @wireup, whose socket has failed with @code. For @grace_ns, see vbi_wireup_on_hang_up(). */
void vbi_stream_fail(struct vbi_wireup *wireup, int code, int64_t grace_ns);

/* Whether TCP last reached the peer itself, and not a forwarder that may come and go. */
bool vbi_stream_is_direct(const struct vbi_session *session);

/* Where TCP last reached the peer, with the port that @wireup is to dial there. */
union vbi_sockaddr vbi_stream_known_address(const struct vbi_wireup *wireup);

/* Call it with each message, so that the session learns at which address its peer has answered. */
void vbi_stream_learn_address(struct vbi_wireup *wireup, const struct vbi_message *message);

/* Judge a failure to connect by TCP, and return whether the peer's other addresses are worth a try.
 */
bool vbi_stream_judge_refusal(struct vbi_wireup *wireup, int code);

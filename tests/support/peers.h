/* Peer processes, each with a socket to the test that does not depend on the library. */
#ifndef SUPPORT_PEERS_H
#define SUPPORT_PEERS_H

#include <stdbool.h>
#include <stdint.h>

struct peer;

/* In a role: the test that started this process. */
extern struct peer *const parent;

/*
 * Start a process that runs @role: here, or on a host of the fabric if there is one. If
 * TEST_PEER_WIRE is set, every peer runs on that address, in b of tests/wire/namespaces.sh.
 */
struct peer *peer_start(void (*role)(void));
struct peer *peer_start_on(const char *host, void (*role)(void));

/* The name by which to dial it. */
const char *peer_host(const struct peer *peer);

void peer_send(struct peer *peer, uint64_t value);
uint64_t peer_recv(struct peer *peer);
bool peer_has_sent(struct peer *peer);

/* Wait until the other end calls this too. */
void peer_barrier(struct peer *peer);

void peer_signal(struct peer *peer, int signal);

/* Returns once it has stopped. */
void peer_suspend(struct peer *peer);

/* Every peer is ended by one of these: give its status, check that it passed, or kill it. */
int peer_wait(struct peer *peer);
void peer_join(struct peer *peer);
void peer_kill(struct peer *peer);

/* Set VERBENA_RENDEZVOUS to a new folder, which goes when this process exits. */
void make_rendezvous(void);

#endif

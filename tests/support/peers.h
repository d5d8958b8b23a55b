/* Other processes, and a line to each that does not depend on the library. */
#ifndef SUPPORT_PEERS_H
#define SUPPORT_PEERS_H

#include <stdbool.h>
#include <stdint.h>

struct peer;

/* In a role: the line to the test that started it. */
extern struct peer *const director;

/* Start a process that plays @role: here, or on a host of the fabric's topology. */
struct peer *peer_start(void (*role)(void));
struct peer *peer_start_on(const char *host, void (*role)(void));

/* The name by which to dial it. */
const char *peer_host(const struct peer *peer);

void tell(struct peer *peer, uint64_t value);
uint64_t hear(struct peer *peer);
bool has_spoken(struct peer *peer);

/* Wait until the other end has come to its own meet(). */
void meet(struct peer *peer);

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

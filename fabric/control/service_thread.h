/*
 * The thread that does a card's background work in each process: it runs retry timers, flushes
 * queue pairs that a peer has moved to ERR, and raises asynchronous events. Otherwise it sleeps.
 */
#ifndef FABRIC_CONTROL_SERVICE_THREAD_H
#define FABRIC_CONTROL_SERVICE_THREAD_H

/* Join the fabric and start the thread, once. Returns 0 or an errno. Needs the control lock. */
int service_start(void);

#endif

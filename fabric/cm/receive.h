/* What messages from the peer, time-outs and faults do to a connection. */
#ifndef FABRIC_CM_RECEIVE_H
#define FABRIC_CM_RECEIVE_H

/* Start the thread that receives messages, unless that is done. */
int cm_start_receiving(void);

/* Check every id after a fault or a process's death. It takes the lock itself. */
void cm_review(void);

#endif

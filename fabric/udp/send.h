/* The sending half of port.h. */
#ifndef FABRIC_UDP_SEND_H
#define FABRIC_UDP_SEND_H

/* Send udp_late_packet if it has waited long enough for another to overtake it. */
void udp_send_late_packet(void);

#endif

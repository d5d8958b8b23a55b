/*
 * Stand-ins for the shm and tcp transports, which the linker's --wrap puts in their place. Their
 * links carry nothing, and check that connecting keeps to the order of calls in shm.h and tcp.h.
 */
#ifndef FUZZ_MOCK_LINKS_H
#define FUZZ_MOCK_LINKS_H

/* Those that have been created and not yet released. */
unsigned mock_link_count(void);

#endif

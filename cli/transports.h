/* --transports. Unlike a program, ping, bench and doctor use RDMA alone unless told otherwise. */
#ifndef CLI_TRANSPORTS_H
#define CLI_TRANSPORTS_H

#include <stdbool.h>
#include <verbena.h>

/* Take the value of --transports, which the library checks later. If it is blank, print why. */
bool transports_parse(const char *text, const char **option);

/* The list that the user gave, as @option or else as VERBENA_TRANSPORTS; or NULL. */
const char *transports_given(const char *option);

/* That list, or else "rdma". */
const char *transports_chosen(const char *option);

/* Print why vb_open() or vb_connect() failed with @code, and return the exit status. */
int transports_failure(int code, const char *option);

/* Whether @name is among the transports that an open context has. */
bool transports_include(const vb_options *options, const char *name);

/* The rails that carry an endpoint's traffic: none unless its transport is RDMA. */
const vb_rail *transports_rails(const vb_ep_info *info);

#endif

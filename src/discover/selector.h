/* Choosing ports by card, GUID, interface, address or subnet. */
#pragma once

#include "discover/ports.h"

/*
 * A selector is a list, by commas, of DEV, DEV:PORT, GUID, interface, address or subnet. After a
 * leading ^ it selects all else, and after = no DEV is a prefix. NULL selects everything. The check
 * fails on bad syntax and on an included item that matches nothing on @host, listing what there is.
 */
int vbi_selector_check(const char *selector, const vb_host *host);
bool vbi_port_selected(const char *selector, const vb_port *port);

/* An interface or a subnet selects only its own addresses of a port. */
bool vbi_address_selected(const char *selector, const vb_address *address);

/* Fail with VB_ENODEV, saying why @host has no usable port among those selected, and the cure. */
int vbi_fail_no_port(const char *selector, const vb_host *host);

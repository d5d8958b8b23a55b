/* Whether a card has UD queue pairs. No attribute says so, and qedr, MANA and some hns have none.
 */
#pragma once

#include "discover/verbs.h"

/* It creates one, once for each card and process. If a shortage prevents that, it gives true. */
bool vbi_card_has_ud(struct ibv_context *context);

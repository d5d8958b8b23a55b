/* Telling from sysfs, without opening it, that a card belongs to another network namespace. */
#pragma once

#include "discover/verbs.h"

/*
 * Whether its PCI function has interfaces, but none here. With @only_if_useless, a card that could
 * work without one does not count. A macvlan or VLAN here may still lead to such a card.
 */
bool vbi_card_is_foreign(const struct ibv_device *card, bool only_if_useless);

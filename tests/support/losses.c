#include "support/losses.h"

#include "support/support.h"

#include <signal.h>

static void kill_at_once(struct peer *victim)
{
    peer_signal(victim, SIGKILL);
}

static void power_off(struct peer *victim)
{
    fault("power-off %s", peer_host(victim));
}

static void cut_off(struct peer *victim)
{
    for (char host[] = "node-a"; host[5] <= 'd'; host[5]++)
        if (strcmp(host, peer_host(victim)) != 0)
            fault("partition %s %s", host, peer_host(victim));
}

static void remove_card(struct peer *victim)
{
    fault("device-remove %s/mlx5_0", peer_host(victim));
}

const struct peer_loss killed = {.apply = kill_at_once};
const struct peer_loss suspended = {.apply = peer_suspend};
const struct peer_loss restarted = {kill_at_once, .restarts = true};
const struct peer_loss powered_off = {power_off, .loses_host = true};
const struct peer_loss partitioned = {cut_off, .loses_host = true};
const struct peer_loss cardless = {remove_card, .loses_host = true};

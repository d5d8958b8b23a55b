#include "harness/victim.h"

#include "harness/harness.h"
#include "harness/mix.h"

#include <stdio.h>

#define MIX_BYTES (64 * KIB)

enum {
    IDLE,
    RECEIVING,
    MIXING,
    WAYS
};

ROLE(victim)
{
    struct end end = serve(NULL);
    vb_ep *eps[WAYS] = {end.ep};
    for (int way = 1; way < WAYS; way++)
        OK(vb_accept(end.listener, NULL, &eps[way]));
    struct mix *mix = mix_start(end.ctx, eps[MIXING], 1, MIX_BYTES);
    while (mix_progress(mix) < 1000 || !mix_is_over(mix)) {
        vb_event event;
        mix_step(mix);
        if (OK(vb_poll(end.ctx, &event, 1, 1)) && event.ep == eps[MIXING])
            mix_hear(&event);
    }
    hear(director);
}

ROLE(bystander)
{
    struct end end = serve(NULL);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

struct witness {
    vb_ctx *ctx;
    vb_ep *eps[WAYS];
    struct mix *mix;
    unsigned ended, receives_failed;
};

static void watch(struct witness *witness)
{
    vb_event event;
    mix_step(witness->mix);
    if (!OK(vb_poll(witness->ctx, &event, 1, 1)))
        return;
    witness->ended += event.kind == VB_EV_ENDED;
    if (event.ep == witness->eps[MIXING]) {
        mix_hear(&event);
        return;
    }
    CHECK(event.ep == witness->eps[IDLE] || event.ep == witness->eps[RECEIVING]);
    CHECK_EQ(event.status, VB_EPEER);
    witness->receives_failed += event.kind == VB_EV_DONE;
}

static void expect_named(struct witness *witness, const char *target)
{
    char cause[256];
    for (int way = 0; way < WAYS; way++) {
        SAYS(vb_ep_error(witness->eps[way]), target);
        FAILS(vb_send(witness->eps[way], "x", 1, NULL), VB_EPEER);
        CHECK(!strcmp(vb_error(), vb_ep_error(witness->eps[way])));
    }
    CHECK_EQ(witness->receives_failed, 1);
    CHECK_EQ(mix_close(witness->mix, cause), VB_EPEER);
    vb_ep_close(witness->eps[IDLE], NULL);
    vb_ep_close(witness->eps[RECEIVING], NULL);
}

void expect_loss_noticed(const char *host, void (*harm)(struct peer *victim))
{
    int timeout_ms = be_impatient();
    struct peer *doomed = peer_start_on(host, victim), *other = peer_start(bystander);
    struct end end = dial(other, NULL);
    struct witness witness = {.ctx = end.ctx};
    char target[128];
    snprintf(target, sizeof target, "%s", target_of(peer_host(doomed), hear(doomed)));
    for (int way = 0; way < WAYS; way++)
        OK(vb_connect(end.ctx, target, NULL, &witness.eps[way]));
    OK(vb_recv(witness.eps[RECEIVING], NULL, 0, NULL, ASYNC));
    witness.mix = mix_start(end.ctx, witness.eps[MIXING], test_seed(), MIX_BYTES);
    while (mix_progress(witness.mix) < scaled(30, 300, 300))
        watch(&witness);

    harm(doomed);
    int64_t start = now_ms();
    while (witness.ended < WAYS || !mix_is_over(witness.mix)) {
        watch(&witness);
        expect_echo(end.ep, 5000, start);
    }
    CHECK_RANGE(now_ms() - start, 0, timeout_ms + LATENESS_MS);
    expect_named(&witness, target);
    expect_echo(end.ep, LARGE_BYTES, 1);
    OK(vb_close(end.ctx));
    peer_join(other);
    peer_kill(doomed);
}

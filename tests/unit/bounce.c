/* Bounce buffers after a failover, on a card that can pin only some of them. */
#include "protocol/bounce.h"
#include "harness/harness.h"

enum {
    BUFFERS = 6, /* two to a slab */
    LARGE = 32768
};

static unsigned pins_left;

static int register_memory(struct vbi_device *device, void *base, size_t len, unsigned access,
                           struct vbi_registration *registration)
{
    (void)device, (void)len, (void)access;
    if (!pins_left)
        return ENOMEM;
    pins_left--;
    registration->handle = base;
    return 0;
}

static void deregister(struct vbi_registration *registration)
{
    (void)registration;
}

TEST(a_card_that_is_short_of_memlock_makes_do_with_the_buffers_that_it_has)
{
    static const struct vbi_transport transport = {.register_memory = register_memory,
                                                   .deregister = deregister};
    struct vbi_device first = {&transport, .index = 0}, second = {&transport, .index = 1};
    struct vbi_domain *domain;
    struct vbi_bounces bounces;
    struct vbi_bounce *held[BUFFERS], *taken;
    OK(vbi_domain_create(&domain));
    vbi_bounces_init(&bounces, domain, LARGE, MIB);
    pins_left = BUFFERS / 2;
    for (int i = 0; i < BUFFERS; i++) {
        OK(vbi_bounce_take(&bounces, &first, LARGE, false, 0, &held[i]));
        memset(held[i]->bytes, i, LARGE);
    }
    CHECK(vbi_bounce_move(&held[0], LARGE, &second) < 0);
    CHECK(vbi_bounce_move(&held[0], LARGE, &second) != VB_EAGAIN); /* None would ever come. */

    pins_left = 1;
    OK(vbi_bounce_move(&held[0], LARGE, &second));
    FAILS(vbi_bounce_move(&held[2], LARGE, &second), VB_EAGAIN);
    vbi_bounce_return(held[0]);
    OK(vbi_bounce_move(&held[2], LARGE, &second));
    CHECK(held[2] == held[0] && held[2]->bytes[0] == 2 && held[2]->bytes[LARGE - 1] == 2);

    FAILS(vbi_bounce_take(&bounces, &second, LARGE, false, 0, &taken), VB_EAGAIN);
    vbi_bounce_return(held[1]);
    vbi_bounce_return(held[5]);
    OK(vbi_bounce_take(&bounces, &second, LARGE, false, 0, &taken));
    CHECK(taken == held[1]);
    vbi_bounces_free(&bounces);
    vbi_domain_free(domain);
}

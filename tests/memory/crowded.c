/* Hosts that see many cards. CMakeLists.txt writes their topology, and each test names its host. */
#include "spy.h"

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FUNCTIONS = 64,
    OWN_FUNCTION = 50,
    DOWN_CARDS = 40
};

static struct card_use use_of_number(unsigned number)
{
    char name[16];
    snprintf(name, sizeof name, "mlx5_%u", number);
    return use_of(name);
}

static void run_on(const char *host, void (*role)(void))
{
    peer_join(peer_start_on(host, role));
}

static void connect_and_register(struct pair *pair, const char *host, const char *card)
{
    setenv("TEST_HOST", host, 1);
    pair_connect(pair);
    CHECK_STR(info_of(pair->client.ep)->rails->device, card);
    CHECK_EQ(registrations_of(region_alloc(pair->client.ctx, 64 * KIB, MEM_ALL).bytes), 1);
    expect_working(pair);
}

ROLE(in_container)
{
    struct pair pair;
    connect_and_register(&pair, "container", "mlx5_50");
    pair_close(&pair);

    /* The event makes the context take a new snapshot. */
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    unsigned opens = use_of_number(OWN_FUNCTION).opens, before = card_listings();
    fault("gid-move container/mlx5_50:1");
    while (card_listings() == before)
        sleep_ms(1);
    OK(vb_close(ctx));
    CHECK_EQ(use_of_number(OWN_FUNCTION).opens, opens);
    for (unsigned i = 0; i < FUNCTIONS; i++)
        CHECK(i == OWN_FUNCTION || !use_of_number(i).opens);
}

TEST(the_functions_of_other_containers_are_never_opened)
{
    run_on("container", in_container);
}

ROLE(choosing_badly_in_container)
{
    vb_ctx *ctx;
    FAILS(vb_open(VB_OPTIONS(.ports = "mlx5_7"), &ctx), VB_ENODEV);
    CHECK_CONTAINS(vb_error(), "mlx5_7:1: no GID is usable");
    OK(vb_open(VB_OPTIONS(.ports = "mlx5_7,net1"), &ctx));
    CHECK_EQ(use_of("mlx5_7").open_now, 0);
    OK(vb_close(ctx));
}

TEST(a_function_of_another_container_can_be_named_and_is_explained)
{
    run_on("container", choosing_badly_in_container);
}

ROLE(among_cards_that_are_down)
{
    vb_ctx *ctx;
    struct pair pair;
    unsigned kept = 0;
    OK(vb_open(NULL, &ctx));
    for (unsigned i = 0; i < DOWN_CARDS; i++) {
        kept += use_of_number(i).open_now;
        CHECK_EQ(use_of_number(i).pinned_bytes, 0);
    }
    CHECK_EQ(use_of_number(DOWN_CARDS - 1).open_now, 1); /* It has an interface. */
    CHECK_EQ(kept, 9);
    OK(vb_close(ctx));
    connect_and_register(&pair, "uncabled", "mlx5_40");
    pair_close(&pair);
}

TEST(a_working_card_gets_a_place_behind_any_number_that_are_down)
{
    run_on("uncabled", among_cards_that_are_down);
}

/* The kernel's sysfs lists no macvlan under the card's function, though the fabric's does. */
__attribute__((visibility("default"))) ssize_t getdents64(int fd, void *buffer, size_t length)
{
    ssize_t len = syscall(SYS_getdents64, fd, buffer, length);
    return len > 0 && memmem(buffer, len, "macvlan0", strlen("macvlan0")) ? 0 : len;
}

ROLE(wanting_both_cards)
{
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    CHECK_EQ(registrations_of(region_alloc(ctx, KIB, 0).bytes), 2);
    OK(vb_close(ctx));
}

TEST(a_card_under_a_macvlan_is_not_taken_for_another_containers)
{
    run_on("macvlan", wanting_both_cards);
}

TEST(both_cards_of_a_bond_are_held)
{
    run_on("bonded", wanting_both_cards);
}

ROLE(with_odd_cards)
{
    const vb_host *host;
    OK(vb_discover(&host));
    const vb_port *xdr = host->devices->ports, *ndr = host->devices->next->ports;
    const vb_port *without_ud = ndr->device->next->ports;
    CHECK_EQ(xdr->speed_mbps, 800000);
    CHECK_EQ(ndr->speed_mbps, 400000);
    CHECK_EQ(ndr->capabilities & (VB_CAN_UD | VB_CAN_MULTICAST), VB_CAN_UD);
    CHECK_CONTAINS(ndr->methods, "udcm");
    CHECK_EQ(without_ud->capabilities & (VB_CAN_UD | VB_CAN_MULTICAST), 0);
    CHECK(!strstr(without_ud->methods, "udcm"));
    vb_host_free(host);
}

TEST(xdr_speeds_and_cards_without_ud_are_reported)
{
    run_on("odd", with_odd_cards);
}

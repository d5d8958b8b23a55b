/* What a program on host alpha of lab.yaml sees of names, interfaces, files and sockets. */
#include "peers.h"

#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <netpacket/packet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    PORT = 7000
};

static int bind_to(int fd, const char *text, unsigned port)
{
    struct sockaddr *address = address_of(text, port);
    return bind(fd, address, length_of(address)) ? errno : 0;
}

static int socket_for(const char *text, int type)
{
    int fd = socket(strchr(text, ':') ? AF_INET6 : AF_INET, type | SOCK_CLOEXEC, 0);
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){type == SOCK_STREAM}, sizeof(int)));
    return fd;
}

static int listener_at(const char *text, unsigned port)
{
    int fd = socket_for(text, SOCK_STREAM);
    CHECK_EQ(bind_to(fd, text, port), 0);
    OK(listen(fd, 16));
    return fd;
}

static int connect_to(int fd, const char *text, unsigned port)
{
    struct sockaddr *address = address_of(text, port);
    return connect(fd, address, length_of(address)) ? errno : 0;
}

static int try_connect(const char *text, unsigned port)
{
    int fd = socket_for(text, SOCK_STREAM), error = connect_to(fd, text, port);
    close(fd);
    return error;
}

static const char *end_of(int fd, __typeof__(getsockname) *ask)
{
    struct sockaddr_storage address;
    OK(ask(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    return text_of(&address);
}

ROLE(serve_tcp)
{
    int listener = listener_at(role_argument, PORT);
    peer_is_ready();
    for (;;) {
        struct sockaddr_storage from;
        int fd = accept(listener, (struct sockaddr *)&from, &(socklen_t){sizeof from});
        printf("%s to %s\n", text_of(&from), end_of(fd, getsockname));
    }
}

ROLE(serve_udp)
{
    int fd = socket_for(role_argument, SOCK_DGRAM);
    CHECK_EQ(bind_to(fd, role_argument, PORT), 0);
    peer_is_ready();
    for (;;) {
        struct sockaddr_storage from;
        socklen_t length = sizeof from;
        char byte;
        CHECK_EQ(recvfrom(fd, &byte, 1, 0, (struct sockaddr *)&from, &length), 1);
        printf("%c from %s\n", byte, text_of(&from));
        CHECK_EQ(sendto(fd, &byte, 1, 0, (struct sockaddr *)&from, length), 1);
    }
}

static void expect_resolves(const char *name, int family, const char *expected)
{
    struct addrinfo *list,
        hints = {.ai_family = family, .ai_socktype = SOCK_STREAM, .ai_flags = AI_ADDRCONFIG};
    char found[256] = "";
    CHECK_EQ(getaddrinfo(name, "80", &hints, &list), 0);
    for (const struct addrinfo *entry = list; entry; entry = entry->ai_next)
        snprintf(found + strlen(found), sizeof found - strlen(found), " %s",
                 text_of(entry->ai_addr));
    freeaddrinfo(list);
    CHECK_STR(found + 1, expected);
}

TEST(names_come_from_the_topology)
{
    char name[64];
    struct utsname names;
    struct addrinfo *list;
    OK(gethostname(name, sizeof name) | uname(&names));
    CHECK_STR(name, "alpha");
    CHECK_STR(names.nodename, "alpha");
    expect_resolves("Beta", AF_UNSPEC, "10.9.0.2 fd09::2 10.1.0.2 fd01::2 10.3.0.2");
    expect_resolves("beta", AF_INET6, "fd09::2 fd01::2");
    expect_resolves("gamma", AF_UNSPEC, "127.0.1.1");
    expect_resolves("localhost", AF_INET, "127.0.0.1");
    CHECK_EQ(getaddrinfo("delta", NULL, NULL, &list), EAI_NONAME);

    struct sockaddr *address = address_of("10.1.0.2", 0);
    CHECK_EQ(getnameinfo(address, length_of(address), name, sizeof name, NULL, 0, NI_NAMEREQD), 0);
    CHECK_STR(name, "beta");
    const struct hostent *entry = gethostbyname("beta");
    CHECK_MEM(entry->h_addr_list[1], "\x0a\x01\x00\x02", 4);
    CHECK_STR(gethostbyaddr("\x0a\x09\x00\x01", 4, AF_INET)->h_name, "alpha");
    CHECK(!gethostbyname("delta"));
}

TEST(an_ipoib_address_holds_the_ports_gid)
{
    struct ifaddrs *list;
    unsigned seen = 0;
    OK(getifaddrs(&list));
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        const struct sockaddr_ll *link = (void *)entry->ifa_addr;
        CHECK(strcmp(entry->ifa_name, "outer") != 0);
        if (strcmp(entry->ifa_name, "ib0.8005") != 0)
            continue;
        seen++;
        if (link->sll_family == AF_PACKET) {
            CHECK_EQ(link->sll_halen, 20);
            CHECK_EQ(link->sll_ifindex, if_nametoindex("ib0.8005"));
            CHECK_MEM((const char *)link + offsetof(struct sockaddr_ll, sll_addr) + 4,
                      "\xfe\x80\0\0\0\0\0\0\x00\x02\xc9\x03\0\0\0\xa1", 16);
        } else {
            CHECK_STR(text_of(entry->ifa_addr), "10.5.0.1");
            CHECK_STR(text_of(entry->ifa_netmask), "255.255.255.0");
        }
    }
    freeifaddrs(list);
    CHECK_EQ(seen, 2);
}

TEST(the_older_interface_calls_agree)
{
    struct ifreq all[16], one = {.ifr_name = "ib0"};
    struct ifconf request = {.ifc_len = sizeof all, .ifc_req = all};
    struct if_nameindex *names = if_nameindex();
    char name[IF_NAMESIZE];
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK_STR(names[2].if_name, "ib0");
    CHECK_STR(if_indextoname(names[2].if_index, name), "ib0");
    if_freenameindex(names);
    CHECK_EQ(if_nametoindex("outer"), 0);
    OK(ioctl(fd, SIOCGIFCONF, &request));
    CHECK_EQ(request.ifc_len, 6 * sizeof *all);
    CHECK_STR(text_of(&all[2].ifr_addr), "10.1.0.1");
    OK(ioctl(fd, SIOCGIFBRDADDR, &one));
    CHECK_STR(text_of(&one.ifr_addr), "10.1.0.255");
    OK(ioctl(fd, SIOCGIFMTU, &one));
    CHECK_EQ(one.ifr_mtu, 4092);
    OK(ioctl(fd, SIOCGIFNETMASK, &one));
    CHECK_STR(text_of(&one.ifr_addr), "255.255.255.0");
    OK(ioctl(fd, SIOCGIFFLAGS, &one));
    CHECK(one.ifr_flags & IFF_RUNNING);
    OK(ioctl(fd, SIOCGIFHWADDR, &one));
    CHECK_EQ(one.ifr_hwaddr.sa_family, ARPHRD_INFINIBAND);
    OK(ioctl(fd, SIOCGIFINDEX, &one));
    one.ifr_name[0] = '\0';
    OK(ioctl(fd, SIOCGIFNAME, &one));
    CHECK_STR(one.ifr_name, "ib0");
    close(fd);
}

static void expect_file(const char *path, const char *expected)
{
    char line[128];
    FILE *file = fopen(path, "re");
    CHECK(file);
    CHECK(fgets(line, sizeof line, file));
    fclose(file);
    CHECK_STR(line, expected);
}

TEST(sysfs_describes_the_host)
{
    glob_t found;
    expect_file("/sys/class/net/ib0.8005/pkey", "0x8005\n");
    expect_file("/sys/class/net/ib0.8005/parent", "ib0\n");
    expect_file("/sys/class/infiniband/hca0/ports/1/pkeys/1", "0x8005\n");
    expect_file("/sys/class/infiniband/hca0/ports/1/counters/port_xmit_packets", "0\n");
    CHECK_EQ(glob("/sys/class/infiniband/hca*/device/net/*", 0, NULL, &found), 0);
    CHECK_EQ(found.gl_pathc, 1);
    CHECK_STR(found.gl_pathv[0], "/sys/class/infiniband/hca0/device/net/ib0");
    globfree(&found);
}

TEST(both_ends_of_a_connection_see_virtual_addresses)
{
    static const char *const cases[][3] = {
        {"10.9.0.2", "10.9.0.1", "::ffff:10.9.0.1 to ::ffff:10.9.0.2"},
        {"10.1.0.2", "10.1.0.1", "::ffff:10.1.0.1 to ::ffff:10.1.0.2"},
        {"10.3.0.2", "10.2.0.1", "::ffff:10.2.0.1 to ::ffff:10.3.0.2"}, /* through a router */
        {"fd01::2", "fd01::1", "fd01::1 to fd01::2"},
        {"fe80::b%eth0", "fe80::a", "fe80::a to fe80::b"},
    };
    struct peer server = peer_start("beta", "serve_tcp", "::");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int fd = socket_for(cases[i][0], SOCK_STREAM);
        CHECK_EQ(connect_to(fd, cases[i][0], PORT), 0);
        CHECK_STR(end_of(fd, getpeername), text_of(address_of(cases[i][0], 0)));
        CHECK_STR(end_of(fd, getsockname), cases[i][1]);
        peer_expect(server, cases[i][2]);
        close(fd);
    }
    int fd = socket_for("10.1.0.1", SOCK_STREAM);
    CHECK_EQ(bind_to(fd, "10.1.0.1", 0), 0);
    CHECK_EQ(connect_to(fd, "10.9.0.2", PORT), 0);
    peer_expect(server, "::ffff:10.1.0.1 to ::ffff:10.9.0.2");
    close(fd);
    peer_stop(server);
}

TEST(each_host_and_address_has_its_own_ports)
{
    struct peer server = peer_start("beta", "serve_tcp", "10.1.0.2");
    CHECK_EQ(try_connect("10.9.0.2", PORT), ECONNREFUSED);
    CHECK_EQ(try_connect("10.1.0.1", PORT), ECONNREFUSED);
    CHECK_EQ(try_connect("127.0.0.1", PORT), ECONNREFUSED);

    int mine = listener_at("0.0.0.0", PORT), rival = socket_for("10.1.0.1", SOCK_STREAM);
    CHECK_EQ(try_connect("127.0.0.1", PORT), 0);
    CHECK_EQ(try_connect("fd01::1", PORT), ECONNREFUSED);
    CHECK_EQ(try_connect("10.1.0.2", PORT), 0);
    peer_expect(server, "10.1.0.1 to 10.1.0.2");
    CHECK_EQ(bind_to(rival, "10.1.0.2", PORT), EADDRNOTAVAIL);
    CHECK_EQ(bind_to(rival, "10.1.0.1", PORT), EADDRINUSE);
    close(mine);
    CHECK_EQ(bind_to(rival, "10.1.0.1", PORT), 0);
    OK(listen(rival, 1));
    CHECK_EQ(try_connect("10.1.0.1", PORT), 0);
    close(rival);
    peer_stop(server);
}

static unsigned port_of(int fd)
{
    struct sockaddr_in own = {0};
    OK(getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}));
    return ntohs(own.sin_port);
}

/* With so many, the kernel's own choice for the alias would meet several of them. */
TEST(a_picked_port_is_none_that_an_overlapping_address_listens_on)
{
    static bool is_listening[UINT16_MAX + 1];
    for (int i = 0; i < 400; i++) {
        unsigned port = port_of(listener_at(i % 2 ? "0.0.0.0" : "10.1.0.1", 0));
        CHECK(!is_listening[port]);
        is_listening[port] = true;
    }
    for (int i = 0; i < 400; i++) {
        int fd = socket_for("10.1.0.1", SOCK_STREAM);
        CHECK_EQ(connect_to(fd, "10.1.0.2", PORT), ECONNREFUSED);
        CHECK(!is_listening[port_of(fd)]);
        close(fd);
    }
}

TEST(two_private_fabrics_do_not_meet)
{
    int mine = listener_at("0.0.0.0", PORT);
    /* The same host of the same topology, in another fabric. */
    CHECK_EQ(system("verbena run --topology '" LAB
                    "' -- bash -c '! : </dev/tcp/alpha/7000' 2>/dev/null"),
             0);
    CHECK_EQ(system("verbena run --host beta -- bash -c ': </dev/tcp/alpha/7000'"), 0);
    close(mine);
}

TEST(faults_stop_new_connections)
{
    static const char *const specs[] = {"partition alpha beta", "power-off beta",
                                        "port-down beta/hca0:1"};
    struct peer server = peer_start("beta", "serve_tcp", "0.0.0.0");
    for (size_t i = 0; i < sizeof specs / sizeof *specs; i++) {
        fault("%s", specs[i]);
        CHECK_EQ(try_connect("10.1.0.2", PORT), EHOSTUNREACH);
        CHECK_EQ(try_connect("10.9.0.2", PORT), i < 2 ? EHOSTUNREACH : 0);
        fault("clear");
        CHECK_EQ(try_connect("10.1.0.2", PORT), 0);
    }
    peer_stop(server);
}

TEST(nothing_reaches_a_real_network)
{
    CHECK_EQ(try_connect("10.77.0.1", PORT), ENETUNREACH); /* the namespace's real address */
    CHECK_EQ(try_connect("10.9.0.99", PORT), EHOSTUNREACH);
}

TEST(datagrams_are_translated_too)
{
    struct peer server = peer_start("beta", "serve_udp", "0.0.0.0");
    struct sockaddr_storage from;
    char byte;
    int fd = socket_for("0.0.0.0", SOCK_DGRAM), probe = socket_for("0.0.0.0", SOCK_DGRAM);
    CHECK_EQ(sendto(fd, "x", 1, 0, address_of("10.1.0.2", PORT), sizeof(struct sockaddr_in)), 1);
    peer_expect(server, "x from 10.1.0.1");
    struct msghdr message = {&from, sizeof from, &(struct iovec){&byte, 1}, 1, NULL, 0, 0};
    CHECK_EQ(recvmsg(fd, &message, 0), 1);
    CHECK_STR(text_of(&from), "10.1.0.2");
    CHECK_EQ(connect_to(probe, "10.5.0.99", PORT), 0);
    CHECK_STR(end_of(probe, getsockname), "10.5.0.1");
    close(fd);
    close(probe);
    peer_stop(server);
}

TEST(every_call_that_carries_a_datagram_translates)
{
    int fd = socket_for("0.0.0.0", SOCK_DGRAM);
    struct sockaddr_storage own, from;
    char byte = 'x';
    memcpy(&own, address_of("10.1.0.1", PORT), sizeof(struct sockaddr_in));
    OK(bind(fd, (struct sockaddr *)&own, sizeof(struct sockaddr_in)));
    struct msghdr message = {
        &own, sizeof(struct sockaddr_in), &(struct iovec){&byte, 1}, 1, NULL, 0, 0};
    struct mmsghdr two[] = {{message, 0}, {message, 0}};
    CHECK_EQ(sendmmsg(fd, two, 2, 0), 2);
    CHECK_EQ(two[1].msg_len, 1);

    CHECK_EQ(recvfrom(fd, &byte, 1, 0, (struct sockaddr *)&from, &(socklen_t){sizeof from}), 1);
    CHECK_STR(text_of(&from), "10.1.0.1");
    memset(&own, 0, sizeof own);
    CHECK_EQ(recvmmsg(fd, two, 2, MSG_WAITFORONE, NULL), 1);
    CHECK_STR(text_of(&own), "10.1.0.1");

    message.msg_name = address_of("10.77.0.1", PORT);
    CHECK_EQ(sendmsg(fd, &message, 0) < 0 ? errno : 0, ENETUNREACH);
    close(fd);
}

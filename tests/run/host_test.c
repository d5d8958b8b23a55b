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
    assert_return_code(
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){type == SOCK_STREAM}, sizeof(int)), errno);
    return fd;
}

static int listener_at(const char *text, unsigned port)
{
    int fd = socket_for(text, SOCK_STREAM);
    assert_int_equal(bind_to(fd, text, port), 0);
    assert_return_code(listen(fd, 16), errno);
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
    assert_return_code(ask(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}), errno);
    return text_of(&address);
}

static _Noreturn void serve_tcp(const char *text)
{
    int listener = listener_at(text, PORT);
    peer_is_ready();
    for (;;) {
        struct sockaddr_storage from;
        int fd = accept(listener, (struct sockaddr *)&from, &(socklen_t){sizeof from});
        printf("%s to %s\n", text_of(&from), end_of(fd, getsockname));
    }
}

static _Noreturn void serve_udp(const char *text)
{
    int fd = socket_for(text, SOCK_DGRAM);
    assert_int_equal(bind_to(fd, text, PORT), 0);
    peer_is_ready();
    for (;;) {
        struct sockaddr_storage from;
        socklen_t length = sizeof from;
        char byte;
        assert_int_equal(recvfrom(fd, &byte, 1, 0, (struct sockaddr *)&from, &length), 1);
        printf("%c from %s\n", byte, text_of(&from));
        assert_int_equal(sendto(fd, &byte, 1, 0, (struct sockaddr *)&from, length), 1);
    }
}

static void assert_resolves(const char *name, int family, const char *expected)
{
    struct addrinfo *list,
        hints = {.ai_family = family, .ai_socktype = SOCK_STREAM, .ai_flags = AI_ADDRCONFIG};
    char found[256] = "";
    assert_int_equal(getaddrinfo(name, "80", &hints, &list), 0);
    for (const struct addrinfo *entry = list; entry; entry = entry->ai_next)
        snprintf(found + strlen(found), sizeof found - strlen(found), " %s",
                 text_of(entry->ai_addr));
    freeaddrinfo(list);
    assert_string_equal(found + 1, expected);
}

static void names_come_from_the_topology(void **state)
{
    (void)state;
    char name[64];
    struct utsname names;
    struct addrinfo *list;
    assert_return_code(gethostname(name, sizeof name) | uname(&names), errno);
    assert_string_equal(name, "alpha");
    assert_string_equal(names.nodename, "alpha");
    assert_resolves("Beta", AF_UNSPEC, "10.9.0.2 fd09::2 10.1.0.2 fd01::2 10.3.0.2");
    assert_resolves("beta", AF_INET6, "fd09::2 fd01::2");
    assert_resolves("gamma", AF_UNSPEC, "127.0.1.1");
    assert_resolves("localhost", AF_INET, "127.0.0.1");
    assert_int_equal(getaddrinfo("delta", NULL, NULL, &list), EAI_NONAME);

    struct sockaddr *address = address_of("10.1.0.2", 0);
    assert_int_equal(
        getnameinfo(address, length_of(address), name, sizeof name, NULL, 0, NI_NAMEREQD), 0);
    assert_string_equal(name, "beta");
    const struct hostent *entry = gethostbyname("beta");
    assert_memory_equal(entry->h_addr_list[1], "\x0a\x01\x00\x02", 4);
    assert_string_equal(gethostbyaddr("\x0a\x09\x00\x01", 4, AF_INET)->h_name, "alpha");
    assert_null(gethostbyname("delta"));
}

static void an_ipoib_address_holds_the_ports_gid(void **state)
{
    (void)state;
    struct ifaddrs *list;
    unsigned seen = 0;
    assert_return_code(getifaddrs(&list), errno);
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        const struct sockaddr_ll *link = (void *)entry->ifa_addr;
        assert_string_not_equal(entry->ifa_name, "outer");
        if (strcmp(entry->ifa_name, "ib0.8005") != 0)
            continue;
        seen++;
        if (link->sll_family == AF_PACKET) {
            assert_int_equal(link->sll_halen, 20);
            assert_int_equal(link->sll_ifindex, if_nametoindex("ib0.8005"));
            assert_memory_equal((const char *)link + offsetof(struct sockaddr_ll, sll_addr) + 4,
                                "\xfe\x80\0\0\0\0\0\0\x00\x02\xc9\x03\0\0\0\xa1", 16);
        } else {
            assert_string_equal(text_of(entry->ifa_addr), "10.5.0.1");
            assert_string_equal(text_of(entry->ifa_netmask), "255.255.255.0");
        }
    }
    freeifaddrs(list);
    assert_int_equal(seen, 2);
}

static void the_older_interface_calls_agree(void **state)
{
    (void)state;
    struct ifreq all[16], one = {.ifr_name = "ib0"};
    struct ifconf request = {.ifc_len = sizeof all, .ifc_req = all};
    struct if_nameindex *names = if_nameindex();
    char name[IF_NAMESIZE];
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_string_equal(names[2].if_name, "ib0");
    assert_string_equal(if_indextoname(names[2].if_index, name), "ib0");
    if_freenameindex(names);
    assert_int_equal(if_nametoindex("outer"), 0);
    assert_return_code(ioctl(fd, SIOCGIFCONF, &request), errno);
    assert_int_equal(request.ifc_len, 6 * sizeof *all);
    assert_string_equal(text_of(&all[2].ifr_addr), "10.1.0.1");
    assert_return_code(ioctl(fd, SIOCGIFBRDADDR, &one), errno);
    assert_string_equal(text_of(&one.ifr_addr), "10.1.0.255");
    assert_return_code(ioctl(fd, SIOCGIFMTU, &one), errno);
    assert_int_equal(one.ifr_mtu, 4092);
    assert_return_code(ioctl(fd, SIOCGIFNETMASK, &one), errno);
    assert_string_equal(text_of(&one.ifr_addr), "255.255.255.0");
    assert_return_code(ioctl(fd, SIOCGIFFLAGS, &one), errno);
    assert_true(one.ifr_flags & IFF_RUNNING);
    assert_return_code(ioctl(fd, SIOCGIFHWADDR, &one), errno);
    assert_int_equal(one.ifr_hwaddr.sa_family, ARPHRD_INFINIBAND);
    assert_return_code(ioctl(fd, SIOCGIFINDEX, &one), errno);
    one.ifr_name[0] = '\0';
    assert_return_code(ioctl(fd, SIOCGIFNAME, &one), errno);
    assert_string_equal(one.ifr_name, "ib0");
    close(fd);
}

static void assert_file(const char *path, const char *expected)
{
    char line[128];
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    assert_string_equal(line, expected);
}

static void sysfs_describes_the_host(void **state)
{
    (void)state;
    glob_t found;
    assert_file("/sys/class/net/ib0.8005/pkey", "0x8005\n");
    assert_file("/sys/class/net/ib0.8005/parent", "ib0\n");
    assert_file("/sys/class/infiniband/hca0/ports/1/pkeys/1", "0x8005\n");
    assert_file("/sys/class/infiniband/hca0/ports/1/counters/port_xmit_packets", "0\n");
    assert_int_equal(glob("/sys/class/infiniband/hca*/device/net/*", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    assert_string_equal(found.gl_pathv[0], "/sys/class/infiniband/hca0/device/net/ib0");
    globfree(&found);
}

static void both_ends_of_a_connection_see_virtual_addresses(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"10.9.0.2", "10.9.0.1", "::ffff:10.9.0.1 to ::ffff:10.9.0.2"},
        {"10.1.0.2", "10.1.0.1", "::ffff:10.1.0.1 to ::ffff:10.1.0.2"},
        {"10.3.0.2", "10.2.0.1", "::ffff:10.2.0.1 to ::ffff:10.3.0.2"}, /* through a router */
        {"fd01::2", "fd01::1", "fd01::1 to fd01::2"},
        {"fe80::b%eth0", "fe80::a", "fe80::a to fe80::b"},
    };
    struct peer server = peer_start("beta", "tcp", "::");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int fd = socket_for(cases[i][0], SOCK_STREAM);
        assert_int_equal(connect_to(fd, cases[i][0], PORT), 0);
        assert_string_equal(end_of(fd, getpeername), text_of(address_of(cases[i][0], 0)));
        assert_string_equal(end_of(fd, getsockname), cases[i][1]);
        peer_expect(server, cases[i][2]);
        close(fd);
    }
    int fd = socket_for("10.1.0.1", SOCK_STREAM);
    assert_int_equal(bind_to(fd, "10.1.0.1", 0), 0);
    assert_int_equal(connect_to(fd, "10.9.0.2", PORT), 0);
    peer_expect(server, "::ffff:10.1.0.1 to ::ffff:10.9.0.2");
    close(fd);
    peer_stop(server);
}

static void each_host_and_address_has_its_own_ports(void **state)
{
    (void)state;
    struct peer server = peer_start("beta", "tcp", "10.1.0.2");
    assert_int_equal(try_connect("10.9.0.2", PORT), ECONNREFUSED);
    assert_int_equal(try_connect("10.1.0.1", PORT), ECONNREFUSED);
    assert_int_equal(try_connect("127.0.0.1", PORT), ECONNREFUSED);

    int mine = listener_at("0.0.0.0", PORT), rival = socket_for("10.1.0.1", SOCK_STREAM);
    assert_int_equal(try_connect("127.0.0.1", PORT), 0);
    assert_int_equal(try_connect("fd01::1", PORT), ECONNREFUSED);
    assert_int_equal(try_connect("10.1.0.2", PORT), 0);
    peer_expect(server, "10.1.0.1 to 10.1.0.2");
    assert_int_equal(bind_to(rival, "10.1.0.2", PORT), EADDRNOTAVAIL);
    assert_int_equal(bind_to(rival, "10.1.0.1", PORT), EADDRINUSE);
    close(mine);
    assert_int_equal(bind_to(rival, "10.1.0.1", PORT), 0);
    assert_return_code(listen(rival, 1), errno);
    assert_int_equal(try_connect("10.1.0.1", PORT), 0);
    close(rival);
    peer_stop(server);
}

static void two_private_fabrics_do_not_meet(void **state)
{
    (void)state;
    int mine = listener_at("0.0.0.0", PORT);
    /* The same host of the same topology, in another fabric. */
    assert_int_equal(
        system("verbena run --topology " LAB " -- bash -c '! : </dev/tcp/alpha/7000' 2>/dev/null"),
        0);
    assert_int_equal(system("verbena run --host beta -- bash -c ': </dev/tcp/alpha/7000'"), 0);
    close(mine);
}

static void faults_stop_new_connections(void **state)
{
    static const char *const specs[] = {"partition alpha beta", "power-off beta",
                                        "port-down beta/hca0:1"};
    struct peer server = peer_start("beta", "tcp", "0.0.0.0");
    for (size_t i = 0; i < sizeof specs / sizeof *specs; i++) {
        fault(specs[i]);
        assert_int_equal(try_connect("10.1.0.2", PORT), EHOSTUNREACH);
        assert_int_equal(try_connect("10.9.0.2", PORT), i < 2 ? EHOSTUNREACH : 0);
        clear_faults(state);
        assert_int_equal(try_connect("10.1.0.2", PORT), 0);
    }
    peer_stop(server);
}

static void nothing_reaches_a_real_network(void **state)
{
    (void)state;
    assert_int_equal(try_connect("10.77.0.1", PORT),
                     ENETUNREACH); /* the namespace's real address */
    assert_int_equal(try_connect("10.9.0.99", PORT), EHOSTUNREACH);
}

static void datagrams_are_translated_too(void **state)
{
    (void)state;
    struct peer server = peer_start("beta", "udp", "0.0.0.0");
    struct sockaddr_storage from;
    char byte;
    int fd = socket_for("0.0.0.0", SOCK_DGRAM), probe = socket_for("0.0.0.0", SOCK_DGRAM);
    assert_int_equal(
        sendto(fd, "x", 1, 0, address_of("10.1.0.2", PORT), sizeof(struct sockaddr_in)), 1);
    peer_expect(server, "x from 10.1.0.1");
    struct msghdr message = {&from, sizeof from, &(struct iovec){&byte, 1}, 1, NULL, 0, 0};
    assert_int_equal(recvmsg(fd, &message, 0), 1);
    assert_string_equal(text_of(&from), "10.1.0.2");
    assert_int_equal(connect_to(probe, "10.5.0.99", PORT), 0);
    assert_string_equal(end_of(probe, getsockname), "10.5.0.1");
    close(fd);
    close(probe);
    peer_stop(server);
}

static void every_call_that_carries_a_datagram_translates(void **state)
{
    (void)state;
    int fd = socket_for("0.0.0.0", SOCK_DGRAM);
    struct sockaddr_storage own, from;
    char byte = 'x';
    memcpy(&own, address_of("10.1.0.1", PORT), sizeof(struct sockaddr_in));
    assert_return_code(bind(fd, (struct sockaddr *)&own, sizeof(struct sockaddr_in)), errno);
    struct msghdr message = {
        &own, sizeof(struct sockaddr_in), &(struct iovec){&byte, 1}, 1, NULL, 0, 0};
    struct mmsghdr two[] = {{message, 0}, {message, 0}};
    assert_int_equal(sendmmsg(fd, two, 2, 0), 2);
    assert_int_equal(two[1].msg_len, 1);

    assert_int_equal(recvfrom(fd, &byte, 1, 0, (struct sockaddr *)&from, &(socklen_t){sizeof from}),
                     1);
    assert_string_equal(text_of(&from), "10.1.0.1");
    memset(&own, 0, sizeof own);
    assert_int_equal(recvmmsg(fd, two, 2, MSG_WAITFORONE, NULL), 1);
    assert_string_equal(text_of(&own), "10.1.0.1");

    message.msg_name = address_of("10.77.0.1", PORT);
    assert_int_equal(sendmsg(fd, &message, 0) < 0 ? errno : 0, ENETUNREACH);
    close(fd);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_come_from_the_topology),
        cmocka_unit_test(an_ipoib_address_holds_the_ports_gid),
        cmocka_unit_test(the_older_interface_calls_agree),
        cmocka_unit_test(sysfs_describes_the_host),
        cmocka_unit_test(both_ends_of_a_connection_see_virtual_addresses),
        cmocka_unit_test(each_host_and_address_has_its_own_ports),
        cmocka_unit_test(two_private_fabrics_do_not_meet),
        cmocka_unit_test_teardown(faults_stop_new_connections, clear_faults),
        cmocka_unit_test(nothing_reaches_a_real_network),
        cmocka_unit_test(datagrams_are_translated_too),
        cmocka_unit_test(every_call_that_carries_a_datagram_translates),
    };
    if (argc == 3 && strcmp(argv[1], "tcp") == 0)
        serve_tcp(argv[2]);
    if (argc == 3)
        serve_udp(argv[2]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "run/wire_address.h"

#include "cli.h"
#include "model/wire.h"
#include "run/words.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CHOICES = 16
};

struct choices {
    struct machine_address at[MAX_CHOICES];
    unsigned count;
};

struct search {
    char text[256];
    struct machine_address *local;
    size_t local_count;
    struct choices found;
};

struct choices_text {
    char text[MAX_CHOICES * (INET6_ADDRSTRLEN + IF_NAMESIZE + 5)];
};

static struct choices_text format_choices(const struct choices *choices)
{
    struct choices_text out = {""};
    for (const struct machine_address *one = choices->at; one < choices->at + choices->count; one++)
        snprintf(out.text + strlen(out.text), sizeof out.text - strlen(out.text),
                 model_ip_is_link_local(one->ip) ? "%s%s%%%s" : "%s%s (%s)", *out.text ? ", " : "",
                 MODEL_IP_TEXT(one->ip), one->interface);
    return out;
}

static void add_choice(struct choices *choices, const struct machine_address *address)
{
    for (const struct machine_address *old = choices->at; old < choices->at + choices->count; old++)
        if (model_ip_equal(old->ip, address->ip) &&
            (!model_ip_is_link_local(old->ip) || old->ifindex == address->ifindex))
            return;
    if (choices->count < MAX_CHOICES)
        choices->at[choices->count++] = *address;
}

static bool refuse(const struct search *search, const char *cause)
{
    struct choices all = {0};
    for (size_t i = 0; i < search->local_count; i++)
        if (!model_ip_is_link_local(search->local[i].ip))
            add_choice(&all, &search->local[i]);
    if (all.count)
        cli_fail("--wire: '%s' %s; give one of this machine's addresses: %s", search->text, cause,
                 format_choices(&all).text);
    else
        cli_fail("--wire: '%s' %s, and this machine has no address; bring an interface up",
                 search->text, cause);
    return false;
}

static bool is_on(const struct machine_address *address, const char *interface)
{
    char number[16];
    snprintf(number, sizeof number, "%u", address->ifindex);
    return strcmp(address->interface, interface) == 0 || strcmp(number, interface) == 0;
}

/* The loopback interface has every address of its IPv4 subnets. @scope may be NULL. */
static void add_if_local(struct search *search, struct model_ip ip, const char *scope)
{
    for (size_t i = 0; i < search->local_count; i++) {
        struct machine_address address = search->local[i];
        bool has_subnet = (address.flags & IFF_LOOPBACK) && model_ip_is_v4(ip);
        bool is_broadcast = has_subnet && address.prefix_bits < 31 &&
                            !(~model_ip_low_word(ip) << address.prefix_bits);
        if (is_broadcast || (scope && !is_on(&address, scope)) ||
            !(has_subnet ? model_ip_in_subnet(ip, address.ip, address.prefix_bits)
                         : model_ip_equal(ip, address.ip)))
            continue;
        address.ip = ip;
        add_choice(&search->found, &address);
    }
}

static bool find_number(struct search *search, struct model_ip ip, const char *scope)
{
    if (model_ip_is_any(ip))
        return refuse(search, "is the wildcard, but a RoCE port has one address, which is its GID");
    if (model_ip_is_multicast(ip))
        return refuse(search, "is a multicast address");
    add_if_local(search, ip, scope);
    return search->found.count ||
           refuse(search, scope ? "is not an address of that interface"
                                : "is not local, and the option takes this end's address");
}

/* Nearly every interface has a link-local address too, which is seldom the one that is meant. */
static void add_interface(struct search *search, bool link_local)
{
    for (size_t i = 0; i < search->local_count; i++)
        if (strcmp(search->local[i].interface, search->text) == 0 &&
            model_ip_is_link_local(search->local[i].ip) == link_local)
            add_choice(&search->found, &search->local[i]);
}

static bool find_host(struct search *search)
{
    struct addrinfo *answers, hints = {.ai_socktype = SOCK_DGRAM};
    if (getaddrinfo(search->text, NULL, &hints, &answers))
        return refuse(search, "is no address, interface or known host");
    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next) {
        struct model_ip ip;
        if (model_ip_from_sockaddr(answer->ai_addr, &ip, NULL))
            add_if_local(search, ip, NULL);
    }
    freeaddrinfo(answers);
    return search->found.count ||
           refuse(search, "gives no local address, and the option takes this end's");
}

static bool find_name(struct search *search)
{
    add_interface(search, false);
    if (!search->found.count)
        add_interface(search, true);
    if (search->found.count)
        return true;
    if (if_nametoindex(search->text))
        return refuse(search, "is an interface with no address");
    if (strpbrk(search->text, "/:[]"))
        return refuse(search, "is no plain address; leave out any prefix length or port");
    return find_host(search);
}

static bool find(struct search *search)
{
    char number[sizeof search->text];
    struct model_ip ip;
    size_t length = strlen(search->text);
    bool has_brackets = length && search->text[0] == '[' && search->text[length - 1] == ']';
    snprintf(number, sizeof number, "%.*s", (int)length - 2 * has_brackets,
             search->text + has_brackets);
    char *scope = strchr(number, '%');
    if (scope)
        *scope++ = '\0';
    return model_ip_parse(number, &ip) ? find_number(search, ip, scope) : find_name(search);
}

static bool is_usable(const struct machine_address *address)
{
    const char *interface = address->interface;
    if (!(address->flags & IFF_UP))
        return !cli_fail("--wire: %s is down; `ip link set %s up` brings it up", interface,
                         interface);
    if (!wire_largest_mtu(address->mtu))
        return !cli_fail("--wire: the MTU of %s is %u, and RoCE needs %d at least; raise it",
                         interface, address->mtu, 256 + WIRE_HEADER_BYTES);
    int error = machine_try_udp(address, 0);
    if (error == EADDRNOTAVAIL)
        return !cli_fail("--wire: %s cannot be used yet; wait until `ip address show %s` no "
                         "longer calls it tentative",
                         MODEL_IP_TEXT(address->ip), interface);
    return !error || !cli_fail("--wire: cannot use UDP on %s: %s", MODEL_IP_TEXT(address->ip),
                               strerror(error));
}

bool wire_address_parse(const char *text, struct machine_address *address)
{
    struct search search = {0};
    while (isspace((unsigned char)*text))
        text++;
    int length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    snprintf(search.text, sizeof search.text, "%.*s", length, text);
    words_make_printable(search.text);

    search.local_count = machine_addresses(&search.local);
    bool found = find(&search);
    free(search.local);
    if (search.found.count > 1)
        return !cli_fail("--wire: '%s' gives %u addresses; choose one: %s", search.text,
                         search.found.count, format_choices(&search.found).text);
    *address = search.found.at[0];
    return found && is_usable(address);
}

#include "transport/domain.h"

#include "base/fork.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

int vbi_domain_create(struct vbi_domain **out)
{
    struct vbi_domain *domain = *out = calloc(1, sizeof *domain);
    if (!domain)
        return vbi_no_memory();
    domain->id = vbi_random();
    domain->forks = vbi_forks;
    domain->users = 1;
    domain->arena_fd = VBI_FD_OPEN(memfd_create("verbena", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (domain->arena_fd >= 0) /* A peer maps only a file that cannot shrink under it. */
        fcntl(domain->arena_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL);
    domain->host =
        (struct vbi_device){.name = "this host", .event_fd = -1, .index = VBI_HOST_DEVICE};
    vbi_key_table_init(&domain->keys);
    pthread_mutex_init(&domain->lock, NULL);
    pthread_mutex_init(&domain->device_index.lock, NULL);
    pthread_mutex_init(&domain->workers_lock, NULL);
    pthread_mutex_init(&domain->standby.regions_lock, NULL);
    pthread_mutex_init(&domain->standby.pinners_lock, NULL);
    VBI_LISTS_INIT(&domain->regions, &domain->workers, &domain->standby.regions);
    domain->port_news_fd = VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return domain->port_news_fd < 0 ? vbi_fail_errno(errno, "cannot watch the ports") : 0;
}

void vbi_domain_free(struct vbi_domain *domain)
{
    for (unsigned i = 0; i < domain->device_count; i++)
        domain->devices[i]->transport->close_device(domain->devices[i]);
    vbi_key_table_free(&domain->keys);
    vbi_fd_close(domain->arena_fd);
    vbi_fd_close(domain->port_news_fd);
    free(domain->device_index.at);
    pthread_mutex_destroy(&domain->device_index.lock);
    pthread_mutex_destroy(&domain->lock);
    pthread_mutex_destroy(&domain->workers_lock);
    pthread_mutex_destroy(&domain->standby.regions_lock);
    pthread_mutex_destroy(&domain->standby.pinners_lock);
    free(domain);
}

unsigned vbi_domain_cards_in_use(const struct vbi_domain *domain)
{
    unsigned count = 0;
    for (unsigned i = 0; i < domain->device_count; i++)
        count += !domain->devices[i]->is_standby;
    return VBI_MAX(count, 1);
}

const char *vbi_domain_name_cards(const struct vbi_domain *domain, uint32_t cards,
                                  char names[VBI_CARD_NAMES_MAX])
{
    char *end = names;
    *end = '\0';
    for (unsigned i = 0; i < domain->device_count; i++)
        if (cards >> i & 1)
            end += sprintf(end, "%s%s", end == names ? "" : ",", domain->devices[i]->name);
    return names;
}

struct vbi_device *vbi_domain_device(const struct vbi_domain *domain, const char *name)
{
    for (unsigned i = 0; i < domain->device_count; i++)
        if (!strcmp(domain->devices[i]->name, name))
            return domain->devices[i];
    return NULL;
}

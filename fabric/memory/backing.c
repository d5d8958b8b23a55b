#include "memory/backing.h"

#include "base/raw.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* A line of /proc/self/maps. */
struct mapping {
    uint64_t start, end, file_offset, file_system, inode;
    const char *rights, *path;
};

/* A file that this process has put in shared->files. */
struct offer {
    struct node node;
    struct file_record *record;
    int fd; /* as in the record, which the parent of a fork may be changing */
    unsigned regions;
};

static struct node *offers;

static struct mapping parse_mapping(char *line)
{
    struct mapping mapping;
    line[strcspn(line, "\n")] = '\0';
    mapping.start = strtoull(line, &line, 16);
    mapping.end = strtoull(line + 1, &line, 16);
    mapping.rights = line + 1;
    mapping.file_offset = strtoull(line + sizeof(" rwxp"), &line, 16);
    unsigned major = strtoul(line, &line, 16);
    mapping.file_system = makedev(major, strtoul(line + 1, &line, 16));
    mapping.inode = strtoull(line, &line, 10);
    mapping.path = line + strspn(line, " ");
    return mapping;
}

static bool is_file_of(const struct stat *file, const struct mapping *mapping)
{
    return S_ISREG(file->st_mode) && file->st_dev == mapping->file_system &&
           file->st_ino == mapping->inode;
}

/* O_PATH, because closing any other descriptor would drop the program's locks on the file. */
static int open_if_file_of(const char *path, const struct mapping *mapping, struct stat *file)
{
    return stat(path, file) == 0 && is_file_of(file, mapping) ? raw_open(path, O_PATH) : -1;
}

static int open_mapped_file(const struct mapping *mapping, struct stat *file)
{
    int fd = open_if_file_of(mapping->path, mapping, file);
    DIR *descriptors = fd < 0 ? opendir("/proc/self/fd") : NULL;
    if (!descriptors)
        return fd;
    for (struct dirent *entry; fd < 0 && (entry = readdir(descriptors));) {
        char path[sizeof("/proc/self/fd/") + NAME_MAX];
        snprintf(path, sizeof(path), "/proc/self/fd/%s", entry->d_name);
        fd = open_if_file_of(path, mapping, file);
    }
    closedir(descriptors);
    return fd;
}

static struct offer *offer_create(const struct mapping *mapping, uint64_t end_offset)
{
    struct stat file;
    int fd = open_mapped_file(mapping, &file);
    if (fd < 0)
        return NULL;
    struct offer *offer = (uint64_t)file.st_size < end_offset ? NULL : calloc(1, sizeof(*offer));
    uint32_t index = offer ? table_claim(TABLE_FILES, 1) : 0;
    if (!index) {
        free(offer);
        raw_close(fd);
        return NULL;
    }
    struct file_record *record = offer->record = &shared->files[index];
    record->fd = offer->fd = fd;
    record->file_system = file.st_dev;
    record->inode = file.st_ino;
    record->size = file.st_size;
    record->serial = shared_serial();
    list_add(&offers, &offer->node);
    return offer;
}

static struct offer *offer_get(const struct mapping *mapping, uint64_t end_offset)
{
    LIST_EACH (struct offer, offer, offers, node) {
        struct file_record *record = offer->record;
        if (record->file_system == mapping->file_system && record->inode == mapping->inode &&
            record->size >= end_offset)
            return offer;
    }
    return offer_create(mapping, end_offset);
}

static void share(const struct mapping *mapping, size_t length, struct place *place)
{
    place->file_offset = mapping->file_offset + (place->address - mapping->start);
    struct offer *offer = offer_get(mapping, place->file_offset + length);
    if (offer) {
        offer->regions++;
        place->file = offer->record - shared->files;
    }
}

int backing_find(uintptr_t address, size_t length, bool writable, struct place *place,
                 const char **problem)
{
    *place = (struct place){.owner = model_self, .address = address};
    FILE *maps = length ? fopen("/proc/self/maps", "re") : NULL;
    if (!maps)
        return 0; /* Without /proc or a spare descriptor, take the program's word. */

    char line[PATH_MAX + 128];
    uintptr_t checked = address, end = address + length;
    *problem = "is not mapped";
    while (checked < end && fgets(line, sizeof(line), maps)) {
        if (strtoull(line + strcspn(line, "-") + 1, NULL, 16) <= checked)
            continue;
        struct mapping mapping = parse_mapping(line);
        if (mapping.start > checked)
            break;
        if (mapping.rights[writable] == '-') {
            *problem = writable ? "is not writable" : "is not readable";
            break;
        }
        if (mapping.rights[3] == 's' && checked == address && mapping.end >= end)
            share(&mapping, length, place);
        checked = mapping.end;
    }
    fclose(maps);
    return checked < end ? EFAULT : 0;
}

static struct offer *offer_of(uint32_t file)
{
    LIST_EACH (struct offer, offer, offers, node)
        if (offer->record == &shared->files[file])
            return offer;
    return NULL;
}

void backing_release(const struct place *place)
{
    struct offer *offer = offer_of(place->file);
    if (!offer || --offer->regions)
        return;
    offer->record->serial = 0;
    raw_close(offer->record->fd);
    table_release(TABLE_FILES, place->file);
    list_remove(&offer->node);
    free(offer);
}

void backing_forget(void)
{
    /* They would keep the parent's memory in being for as long as the child lives. */
    LIST_EACH (struct offer, offer, offers, node)
        raw_close(offer->fd);
    offers = NULL;
}

#include "memory/backing.h"

#include "base/list.h"
#include "base/raw.h"
#include "memory/dmabuf.h"
#include "memory/mappings.h"
#include "shared/shared.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MAX_OPEN_FILES = 64,        /* regions in further files are treated as private memory */
    MAX_PROBED_BYTES = 16 << 20 /* above this, reading /proc/self/maps is cheaper */
};

/* A file that backs regions of this process. It is kept open so that peers can map it. */
struct open_file {
    struct node node;
    uint64_t file_system, inode;
    int fd;
    struct node *offers; /* the largest first */
};

/*
 * A record in shared->files that offers a file to peers. They map as many bytes as it says, and
 * keep that mapping while any of its regions exists. So a file that has grown gets a new offer.
 */
struct offer {
    struct node node;
    struct file_record *record;
    unsigned regions;
};

static struct node *open_files;
static unsigned open_file_count;

static bool is_file_of(const struct stat *file, const struct mapping *mapping)
{
    return S_ISREG(file->st_mode) && file->st_dev == mapping->file_system &&
           file->st_ino == mapping->inode;
}

/* O_PATH, because closing any other descriptor would drop the program's locks on the file. */
static int open_if_file_of(const char *path, const struct mapping *mapping)
{
    struct stat file;
    return stat(path, &file) == 0 && is_file_of(&file, mapping) ? raw_open(path, O_PATH) : -1;
}

static bool can_have_descriptor(const struct mapping *mapping)
{
    return strcmp(mapping->path, "/dev/zero (deleted)") != 0 &&
           strncmp(mapping->path, "/SYSV", strlen("/SYSV")) != 0;
}

static int open_mapped_file(const struct mapping *mapping)
{
    int fd = open_if_file_of(mapping->path, mapping);
    DIR *descriptors = fd < 0 && can_have_descriptor(mapping) ? opendir("/proc/self/fd") : NULL;
    if (!descriptors)
        return fd;
    for (struct dirent *entry; fd < 0 && (entry = readdir(descriptors));) {
        char path[sizeof("/proc/self/fd/") + NAME_MAX];
        snprintf(path, sizeof(path), "/proc/self/fd/%s", entry->d_name);
        fd = open_if_file_of(path, mapping);
    }
    closedir(descriptors);
    return fd;
}

static struct open_file *file_find(uint64_t file_system, uint64_t inode)
{
    LIST_EACH (struct open_file, file, open_files, node)
        if (file->file_system == file_system && file->inode == inode)
            return file;
    return NULL;
}

static struct open_file *file_open(const struct mapping *mapping)
{
    int fd = open_file_count < MAX_OPEN_FILES ? open_mapped_file(mapping) : -1;
    if (fd < 0)
        return NULL;
    struct open_file *file = malloc(sizeof(*file));
    if (!file) {
        raw_close(fd);
        return NULL;
    }
    *file =
        (struct open_file){.file_system = mapping->file_system, .inode = mapping->inode, .fd = fd};
    list_add(&open_files, &file->node);
    open_file_count++;
    return file;
}

static void file_close_if_unused(struct open_file *file)
{
    if (file->offers)
        return;
    raw_close(file->fd);
    list_remove(&file->node);
    open_file_count--;
    free(file);
}

/* Offer double for a file that has grown, but not in hugetlbfs, which would allocate the pages. */
static uint64_t bytes_to_offer(const struct open_file *file, uint64_t size)
{
    struct statfs system = {0};
    if (!file->offers || syscall(SYS_fstatfs, file->fd, &system))
        return size;
    return system.f_type == HUGETLBFS_MAGIC ? size : 2 * size;
}

static void clear_file(void *record)
{
    ((struct file_record *)record)->serial = 0;
}

static struct offer *offer_create(struct open_file *file, uint64_t size)
{
    struct offer *offer = calloc(1, sizeof(*offer));
    uint32_t index = offer ? table_claim(TABLE_FILES, 1, (struct reclaim){.clear = clear_file}) : 0;
    if (!index) {
        free(offer);
        return NULL;
    }
    struct file_record *record = offer->record = &shared->files[index];
    record->fd = file->fd;
    record->file_system = file->file_system;
    record->inode = file->inode;
    record->size = bytes_to_offer(file, size);
    record->serial = shared_serial();
    list_add(&file->offers, &offer->node);
    return offer;
}

static struct offer *offer_get(struct open_file *file, uint64_t end_offset)
{
    struct stat status = {0};
    if (syscall(SYS_fstat, file->fd, &status) || (uint64_t)status.st_size < end_offset)
        return NULL;
    struct offer *largest = file->offers ? CONTAINER_OF(file->offers, struct offer, node) : NULL;
    return largest && largest->record->size >= end_offset ? largest
                                                          : offer_create(file, status.st_size);
}

static void share(const struct mapping *mapping, size_t length, struct place *place)
{
    place->file_offset = mapping->file_offset + (place->address - mapping->start);
    struct open_file *file = file_find(mapping->file_system, mapping->inode);
    if (!file && !(file = file_open(mapping)))
        return;
    struct offer *offer = offer_get(file, place->file_offset + length);
    if (offer) {
        offer->regions++;
        place->file = offer->record - shared->files;
    }
    file_close_if_unused(file);
}

static const char *check_mappings(struct mappings *mappings, size_t length, bool writable,
                                  struct place *place, bool *is_shared)
{
    struct mapping mapping;
    for (uint64_t at = place->address, end = at + length; at < end; at = mapping.end) {
        if (!mappings_find(mappings, at, &mapping))
            return "is not mapped";
        if (writable ? !mapping.is_writable : !mapping.is_readable)
            return writable ? "is not writable" : "is not readable";
        *is_shared |= mapping.is_shared;
        if (mapping.is_shared && at == place->address && mapping.end >= end)
            share(&mapping, length, place);
    }
    return NULL;
}

const char *backing_find(uintptr_t address, size_t length, bool writable, struct place *place,
                         bool *is_shared)
{
    *place = (struct place){.owner = model_self, .address = address};
    *is_shared = false;
    struct mappings mappings;
    if (!mappings_open(&mappings)) {
        *is_shared = true; /* Without /proc, trust the program and assume shared memory. */
        return NULL;
    }
    const char *problem = NULL;
    if (length > MAX_PROBED_BYTES || !mappings_are_slow(&mappings) ||
        !mappings_probe(address, length, writable))
        problem = check_mappings(&mappings, length, writable, place, is_shared);
    mappings_close(&mappings);
    return problem;
}

int backing_open_device_memory(uintptr_t address, size_t length, uint64_t *offset)
{
    struct mappings mappings;
    struct mapping mapping;
    if (!mappings_open(&mappings))
        return -1;
    int fd = -1;
    if (mappings_find(&mappings, address, &mapping) && mapping.end - address >= length &&
        mapping.is_shared && !mapping.is_readable && !mapping.is_writable &&
        is_memfd_path(mapping.path)) {
        *offset = mapping.file_offset + (address - mapping.start);
        fd = open_mapped_file(&mapping);
    }
    mappings_close(&mappings);
    return fd;
}

static struct offer *offer_of(const struct open_file *file, const struct file_record *record)
{
    LIST_EACH (struct offer, offer, file->offers, node)
        if (offer->record == record)
            return offer;
    return NULL;
}

void backing_release(const struct place *place)
{
    struct file_record *record = &shared->files[place->file];
    struct open_file *file = place->file ? file_find(record->file_system, record->inode) : NULL;
    struct offer *offer = file ? offer_of(file, record) : NULL;
    if (!offer || --offer->regions)
        return;
    record->serial = 0;
    table_release(TABLE_FILES, place->file);
    list_remove(&offer->node);
    free(offer);
    file_close_if_unused(file);
}

void backing_after_fork(void)
{
    /* The open files would keep the parent's memory allocated for as long as the child lives. */
    LIST_EACH (struct open_file, file, open_files, node)
        raw_close(file->fd);
    open_files = NULL;
    open_file_count = 0;
}

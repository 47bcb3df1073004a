#include "record/stacks/image.h"

#include "base/array.h"
#include "base/map.h"
#include "record/host/clock.h"
#include "record/stacks/mapped_id.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

static struct sr_image *new_image(const char *path)
{
    size_t size = strlen(path) + 1;
    struct sr_image *image = calloc(1, sizeof(*image) + size);

    if (!image)
        return NULL;
    image->users = 1;
    image->source = sr_source_of_buffer(NULL, 0);
    memcpy(image->path, path, size);
    return image;
}

struct sr_image *sr_image_hold(struct sr_image *image)
{
    image->users++;
    return image;
}

void sr_image_release(struct sr_image *image)
{
    if (!image || --image->users)
        return;
    if (image->source.fd >= 0)
        close(image->source.fd);
    free(image);
}

static int64_t to_ns(struct timespec time)
{
    return SR_MAX(0, SR_MIN(time.tv_sec, INT64_MAX / SR_SECOND - 1)) * SR_SECOND + time.tv_nsec;
}

static uint64_t version_of(const struct stat *status)
{
    uint64_t facts[] = {status->st_dev, status->st_ino, (uint64_t)status->st_size,
                        (uint64_t)to_ns(status->st_mtim)};

    return sr_hash_bytes(facts, sizeof(facts));
}

bool sr_image_is_intact(const struct sr_image *image)
{
    struct stat status;

    return image->source.fd < 0 ||
           (fstat(image->source.fd, &status) == 0 && version_of(&status) == image->version);
}

/* Inode numbers are used again at once, and the generation tells the new file from the old. */
static bool is_mapped_file(int fd, const struct sr_file_id *id, struct stat *status)
{
    struct statfs system;
    long generation = 0;

    if (fstat(fd, status) != 0 || fstatfs(fd, &system) != 0)
        return false;
    if (status->st_ino != id->inode)
        return system.f_type == OVERLAYFS_SUPER_MAGIC && sr_is_mapped_as(fd, id);
    /* On these, stat and a mapping name different devices for one file. */
    if (status->st_dev != id->device && system.f_type != OVERLAYFS_SUPER_MAGIC &&
        system.f_type != BTRFS_SUPER_MAGIC)
        return false;
    return !id->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) != 0 ||
           (uint32_t)generation == (uint32_t)id->generation;
}

/* The ways to a mapped file. Those through map_files and exe reach a deleted one, and come later
 * because they can wait for the process. */
static bool format_way(int way, const struct sr_mapping *mapping,
                       const struct sr_mapped_process *process, char *path, size_t size)
{
    const char *name = mapping->file->path;

    switch (way) {
    case 0:
        return snprintf(path, size, "/proc/%u/root%s", process->tgid, name) > 0;
    case 1:
        return snprintf(path, size, "%s", name) > 0;
    case 2:
        return snprintf(path, size, "/proc/%u/root%s", process->parent_tgid, name) > 0;
    case 3:
        return snprintf(path, size, "/proc/%u/exe", process->tgid) > 0;
    case 4:
        return snprintf(path, size, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, process->tgid,
                        mapping->start, mapping->end) > 0;
    default:
        return false;
    }
}

static int open_mapped_file(const struct sr_mapping *mapping,
                            const struct sr_mapped_process *process, struct stat *status)
{
    char path[PATH_MAX + 32];

    for (int way = 0; format_way(way, mapping, process, path, sizeof(path)); way++) {
        int fd = sr_open_regular(path, 0);

        if (fd < 0)
            continue;
        if (is_mapped_file(fd, &mapping->file->id, status))
            return fd;
        close(fd);
    }
    return -1;
}

struct sr_image *sr_image_open_file(const struct sr_mapping *mapping,
                                    const struct sr_mapped_process *process)
{
    struct sr_image *image = new_image(mapping->file->path);
    struct stat status;
    int fd = image ? open_mapped_file(mapping, process, &status) : -1;
    int64_t age_ns;

    if (fd < 0) {
        free(image);
        return NULL;
    }
    image->source = sr_source_of_fd(fd);
    image->tgid = process->tgid;
    image->version = version_of(&status);
    /* Unlinking moves ctime, and a package can set any mtime. A time in the future says nothing. */
    age_ns = sr_clock_wall_ns() - SR_MIN(to_ns(status.st_mtim), to_ns(status.st_ctim));
    image->modified_ns = age_ns < 0 ? 0 : sr_clock_now_ns() - age_ns;
    sr_elf_parse(&image->source, &image->elf);
    return image;
}

/* Every 64-bit process has the same as ours. Its section headers come last. */
struct sr_image *sr_image_open_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct sr_image *image = header ? new_image(SR_VDSO_PATH) : NULL;

    if (!image)
        return NULL;
    image->source = sr_source_of_buffer(header, header->e_shoff +
                                                    (size_t)header->e_shnum * header->e_shentsize);
    sr_elf_parse(&image->source, &image->elf);
    return image;
}

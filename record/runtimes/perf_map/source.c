/* Names code from the list that its compiler keeps in /tmp/perf-PID.map. */
#include "record/runtimes/sources.h"
#include "symbols/perf_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAT_START_TIME_FIELD 22
#define MAX_UNLISTED 8192

struct unlisted {
    uint64_t address;
    uint32_t frame;
};

struct listing {
    int folder_fd; /* The process's /tmp, which outlives a container. */
    int fd;        /* -1 until the map exists. */
    uint32_t inner_tgid;
    uid_t owner;
    time_t started;
    uint64_t walk_serial;
    struct sr_perf_map map;
    SR_ARRAY(struct unlisted) unlisted; /* Code that the map may list later. */
};

static FILE *open_proc_file(uint32_t tgid, const char *name)
{
    char path[48];

    snprintf(path, sizeof(path), "/proc/%u/%s", tgid, name);
    return fopen(path, "re");
}

/* The last of the ids after "Uid:" owns the files that it makes, and the last after "NSpid:" is
 * what the process calls itself. */
static void read_identity(struct listing *listing, uint32_t tgid)
{
    FILE *file = open_proc_file(tgid, "status");
    char line[512];

    while (file && fgets(line, sizeof(line), file)) {
        const char *last = strrchr(line, '\t');

        if (last && !strncmp(line, "Uid:", 4))
            listing->owner = (uid_t)strtoul(last, NULL, 10);
        else if (last && !strncmp(line, "NSpid:", 6))
            listing->inner_tgid = (uint32_t)strtoul(last, NULL, 10);
    }
    if (file)
        fclose(file);
}

/* In seconds of wall time, rounded down; or 0. */
static time_t read_start_time(uint32_t tgid)
{
    FILE *file = open_proc_file(tgid, "stat");
    char text[1024] = "";
    struct timespec uptime;
    const char *at;

    if (!file)
        return 0;
    text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    fclose(file);
    at = strrchr(text, ')');
    for (int field = 2; at && field < STAT_START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    if (!at || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0)
        return 0;
    return time(NULL) - uptime.tv_sec + strtol(at, NULL, 10) / sysconf(_SC_CLK_TCK) - 2;
}

static int open_map(const struct listing *listing)
{
    struct stat status;
    char path[64];
    int fd;

    snprintf(path, sizeof(path), "/proc/self/fd/%d/perf-%u.map", listing->folder_fd,
             listing->inner_tgid);
    fd = sr_open_regular(path, O_NOFOLLOW);
    if (fd < 0)
        return -1;
    /* Anyone can write to /tmp, and an earlier process with this id may have left its own. */
    if (fstat(fd, &status) == 0 && (!status.st_uid || status.st_uid == listing->owner) &&
        status.st_mtime >= listing->started)
        return fd;
    close(fd);
    return -1;
}

static bool open_listing(struct sr_runtime *runtime)
{
    struct listing *listing = calloc(1, sizeof(*listing));
    uint32_t tgid = runtime->process.tgid;
    char path[48];

    snprintf(path, sizeof(path), "/proc/%u/root/tmp", tgid);
    if (!listing || (listing->folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0) {
        free(listing);
        return false;
    }
    listing->fd = -1;
    listing->inner_tgid = tgid;
    read_identity(listing, tgid);
    listing->started = read_start_time(tgid);
    runtime->state = listing;
    return true;
}

static void forget(struct sr_runtime *runtime)
{
    struct listing *listing = runtime->state;

    sr_perf_map_free(&listing->map);
    sr_array_free(&listing->unlisted);
}

static void close_listing(struct sr_runtime *runtime)
{
    struct listing *listing = runtime->state;

    forget(runtime);
    if (listing->fd >= 0)
        close(listing->fd);
    close(listing->folder_fd);
    free(listing);
}

static char *name_of(const struct listing *listing, uint64_t address)
{
    struct sr_source source = sr_source_of_fd(listing->fd);

    return sr_perf_map_name(&listing->map, &source, address);
}

static void update(struct sr_runtime *runtime)
{
    struct listing *listing = runtime->state;
    uint64_t read_bytes = listing->map.read_bytes;
    struct sr_source source;

    if (listing->fd < 0 && (listing->fd = open_map(listing)) < 0)
        return;
    source = sr_source_of_fd(listing->fd);
    sr_perf_map_update(&listing->map, &source);
    if (listing->map.read_bytes == read_bytes)
        return;
    for (size_t i = listing->unlisted.count; i-- > 0;) {
        struct unlisted *code = &listing->unlisted.items[i];
        char *name = name_of(listing, code->address);

        if (name) {
            sr_runtime_name_frame(runtime, code->frame, name);
            *code = listing->unlisted.items[--listing->unlisted.count];
        }
        free(name);
    }
}

static void await_listing(struct listing *listing, struct unlisted code)
{
    for (size_t i = 0; i < listing->unlisted.count; i++)
        if (listing->unlisted.items[i].frame == code.frame)
            return;
    if (code.frame && listing->unlisted.count < MAX_UNLISTED)
        (void)sr_array_push(&listing->unlisted, code);
}

static enum sr_step step(struct sr_runtime *runtime, struct sr_walk *walk)
{
    struct listing *listing = runtime->state;
    uint64_t address = walk->ip - walk->is_return;
    char *name;

    if (listing->walk_serial != walk->serial)
        update(runtime);
    listing->walk_serial = walk->serial;
    name = name_of(listing, address);
    if (!name) {
        await_listing(listing, (struct unlisted){address, sr_walk_native_frame(walk)});
        return SR_STEP_NATIVE;
    }
    sr_walk_add(walk, name, walk->mapping.file->path[0] ? walk->mapping.file->path : "[jit]", 0);
    free(name);
    return SR_STEP_NAMED;
}

static size_t size_bytes(const struct sr_runtime *runtime)
{
    const struct listing *listing = runtime->state;

    return listing->map.lines.capacity * sizeof(struct sr_perf_map_line) +
           listing->unlisted.capacity * sizeof(struct unlisted);
}

static void tend(struct sr_runtime *runtime)
{
    if (((struct listing *)runtime->state)->unlisted.count)
        update(runtime);
}

const struct sr_name_source sr_perf_map_source = {.open = open_listing,
                                                  .close = close_listing,
                                                  .step = step,
                                                  .size_bytes = size_bytes,
                                                  .forget = forget,
                                                  .tend = tend};

/* Names code from the list that its compiler keeps in /tmp/perf-PID.map. A later line for an
 * address replaces the earlier one, from some time between two readings of the file. */
#include "base/map.h"
#include "record/runtimes/sources.h"
#include "symbols/perf_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAT_START_TIME_FIELD 22
#define MAX_CODES 16384
#define MAX_COMPARISONS (1U << 24) /* Of known addresses with new lines, in one reading. */
#define ENTRY_OVERHEAD_BYTES 96
#define TIMESTAMP_LAG_NS (10 * SR_MS) /* A file's time of change is that of the last tick. */

/* What is known of an address that stacks have had. */
struct code {
    char *name, *former_name; /* Either may be NULL. */
    int64_t former_until_ns, since_ns;
    uint32_t frame; /* A native one, which waits for the first name. */
};

struct jit_listing {
    int folder_fd; /* The process's /tmp, which outlives a container. */
    int fd;        /* -1 until the map exists. */
    uint32_t inner_tgid;
    uid_t owner;
    time_t started;
    uint64_t walk_serial;
    struct sr_perf_map map;
    struct stat status;  /* As of the last reading. */
    int64_t read_ns;     /* No new line is older. */
    int64_t written_ns;  /* By its timestamp, as of the last reading. */
    struct sr_map codes; /* An address -> struct code */
    size_t name_bytes;
    struct sr_outdated outdated; /* Since the last poll. */
};

static FILE *open_proc_file(uint32_t tgid, const char *name)
{
    char path[48];

    snprintf(path, sizeof(path), "/proc/%u/%s", tgid, name);
    return fopen(path, "re");
}

/* The last of the ids after "Uid:" owns the files that it makes, and the last after "NSpid:" is
 * what the process calls itself. */
static void read_identity(struct jit_listing *listing, uint32_t tgid)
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

static int open_map(const struct jit_listing *listing)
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
    struct jit_listing *listing = calloc(1, sizeof(*listing));
    uint32_t tgid = runtime->process.tgid;
    char path[48];

    snprintf(path, sizeof(path), "/proc/%u/root/tmp", tgid);
    if (!listing || (listing->folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0) {
        free(listing);
        return false;
    }
    listing->fd = -1;
    listing->codes = SR_MAP(uint64_t, struct code);
    listing->outdated.since_ns = SR_NEVER;
    listing->inner_tgid = tgid;
    read_identity(listing, tgid);
    listing->started = read_start_time(tgid);
    runtime->state = listing;
    return true;
}

static void outdate(struct jit_listing *listing, uint64_t set)
{
    listing->outdated.set |= set;
    listing->outdated.since_ns = SR_MIN(listing->outdated.since_ns, listing->read_ns);
}

/* Nothing would now tell of a change to any of them. */
static void forget_codes(struct jit_listing *listing)
{
    for (size_t i = 0; i < listing->codes.count; i++) {
        struct code *code = sr_map_value_at(&listing->codes, i);

        free(code->name);
        free(code->former_name);
    }
    sr_map_free(&listing->codes);
    listing->name_bytes = 0;
    outdate(listing, UINT64_MAX);
}

static void forget(struct sr_runtime *runtime)
{
    struct jit_listing *listing = runtime->state;

    sr_perf_map_free(&listing->map);
    forget_codes(listing);
}

static void close_listing(struct sr_runtime *runtime)
{
    struct jit_listing *listing = runtime->state;

    forget(runtime);
    if (listing->fd >= 0)
        close(listing->fd);
    close(listing->folder_fd);
    free(listing);
}

static size_t bytes_of(const char *name)
{
    return name ? strlen(name) : 0;
}

/* Takes over the name. */
static void rename_code(struct sr_runtime *runtime, uint64_t address, struct code *code, char *name)
{
    struct jit_listing *listing = runtime->state;

    if (!name || (code->name && !strcmp(name, code->name))) {
        free(name);
        return;
    }
    if (code->name) {
        outdate(listing, sr_set_bit(address));
        code->former_until_ns = code->since_ns <= listing->read_ns ? listing->read_ns : 0;
        code->since_ns = SR_MIN(listing->written_ns + TIMESTAMP_LAG_NS, sr_clock_now_ns());
    } else if (code->frame) {
        sr_runtime_name_frame(runtime, code->frame, name);
    }
    listing->name_bytes += bytes_of(name) - bytes_of(code->former_name);
    free(code->former_name);
    code->former_name = code->name;
    code->name = name;
}

static void read_new_lines(struct sr_runtime *runtime, const struct stat *status)
{
    struct jit_listing *listing = runtime->state;
    struct sr_source source = sr_source_of_fd(listing->fd);
    const struct sr_perf_map *map = &listing->map;
    int64_t age_ns;

    sr_perf_map_update(&listing->map, &source);
    if (fstat(listing->fd, &listing->status) != 0 || listing->status.st_size != status->st_size)
        listing->status.st_size = -1;
    age_ns = sr_clock_wall_ns() - listing->status.st_ctim.tv_sec * SR_SECOND -
             listing->status.st_ctim.tv_nsec;
    listing->written_ns = sr_clock_now_ns() - SR_MAX(age_ns, 0);
    if ((map->lines.count - map->old_count) * listing->codes.count > MAX_COMPARISONS)
        forget_codes(listing);
    for (size_t i = 0; i < listing->codes.count; i++) {
        uint64_t address = *(const uint64_t *)sr_map_key_at(&listing->codes, i);

        rename_code(runtime, address, sr_map_value_at(&listing->codes, i),
                    sr_perf_map_name(
                        sr_perf_map_find(map, address, map->old_count, map->lines.count), &source));
    }
}

static void update(struct sr_runtime *runtime)
{
    struct jit_listing *listing = runtime->state;
    int64_t now_ns = sr_clock_now_ns();
    struct stat status;

    if (listing->fd < 0)
        listing->fd = open_map(listing);
    if (listing->fd >= 0 && fstat(listing->fd, &status) == 0 &&
        (listing->map.is_behind || !listing->map.read_bytes ||
         status.st_size != listing->status.st_size ||
         memcmp(&status.st_ctim, &listing->status.st_ctim, sizeof(status.st_ctim)) != 0))
        read_new_lines(runtime, &status);
    if (!listing->map.is_behind)
        listing->read_ns = now_ns;
}

static struct code *code_at(struct jit_listing *listing, uint64_t address)
{
    struct sr_source source = sr_source_of_fd(listing->fd);
    const struct sr_perf_map *map = &listing->map;
    struct code *code = sr_map_find(&listing->codes, &address);
    const struct sr_perf_map_line *line;

    if (code)
        return code;
    if (listing->codes.count == MAX_CODES)
        forget_codes(listing);
    code = sr_map_put(&listing->codes, &address);
    line = sr_perf_map_find(map, address, 0, map->lines.count);
    if (!code || !line)
        return code;
    code->name = sr_perf_map_name(line, &source);
    listing->name_bytes += bytes_of(code->name);
    if (sr_perf_map_find(map, address, 0, (size_t)(line - map->lines.items)))
        code->since_ns = listing->written_ns;
    return code;
}

static enum sr_walk_step step(struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    const char *path = walk->mapping.file->path[0] ? walk->mapping.file->path : "[jit]";
    struct jit_listing *listing = runtime->state;
    uint64_t address = walk->ip - walk->is_return;
    int64_t time_ns = walk->copy->time_ns;
    struct code *code;

    if (listing->walk_serial != walk->serial && time_ns >= listing->read_ns)
        update(runtime);
    listing->walk_serial = walk->serial;
    code = listing->map.is_behind ? NULL : code_at(listing, address);
    if (code && !code->name) {
        code->frame = sr_walk_native_frame(walk);
        if (listing->fd >= 0)
            sr_walk_watch(walk, sr_set_bit(address));
        return SR_STEP_NATIVE;
    }
    if (code && time_ns >= code->since_ns) {
        sr_walk_add(walk, code->name, path, 0);
        sr_walk_watch(walk, sr_set_bit(address));
        return SR_STEP_NAMED;
    }
    sr_walk_use_once(walk);
    if (code && time_ns < code->former_until_ns) {
        sr_walk_add(walk, code->former_name, path, 0);
    } else {
        sr_walk_add(walk, NULL, NULL, 0);
        sr_walk_doubt(walk);
    }
    return SR_STEP_NAMED;
}

static size_t size_bytes(const struct sr_runtime *runtime)
{
    const struct jit_listing *listing = runtime->state;

    return listing->map.lines.capacity * sizeof(struct sr_perf_map_line) +
           listing->codes.count * ENTRY_OVERHEAD_BYTES + listing->name_bytes;
}

static bool poll_listing(struct sr_runtime *runtime, struct sr_outdated *outdated)
{
    struct jit_listing *listing = runtime->state;

    if (listing->fd >= 0)
        update(runtime);
    *outdated = listing->outdated;
    listing->outdated = (struct sr_outdated){.since_ns = SR_NEVER};
    return listing->name_bytes || listing->map.is_behind;
}

const struct sr_name_source sr_perf_map_source = {.open = open_listing,
                                                  .close = close_listing,
                                                  .step = step,
                                                  .size_bytes = size_bytes,
                                                  .forget = forget,
                                                  .tend = update,
                                                  .poll = poll_listing};

#include "record/flight/rotation.h"

#include "base/array.h"
#include "record/flight/numbering.h"
#include "record/output/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define HEADING "# Saves that --rotate may delete: number, bytes, time, worst stall, by hand\n"

/* Lines have one width, so that rewriting them in place needs no new space, and cannot leave a
 * mixture of two. */
#define LINE_FORMAT "%10" PRIu64 " %20" PRIu64 " %20" PRIu64 " %20" PRIu64 " %d\n"

struct entry {
    uint64_t number, size_bytes, modified_ns;
    struct sr_save_worth worth;
};

struct sr_rotation {
    const char *pattern;
    char list_path[PATH_MAX + 16];
    FILE *list;
    SR_ARRAY(struct entry) entries;
};

void sr_rotation_free(struct sr_rotation *rotation)
{
    if (!rotation)
        return;
    if (rotation->list)
        fclose(rotation->list);
    sr_array_free(&rotation->entries);
    free(rotation);
}

static bool fail_list(const struct sr_rotation *rotation, struct sr_error *err)
{
    return sr_fail_errno(err, "cannot keep the list of saves in %.500s", rotation->list_path);
}

static bool refuse_list(const struct sr_rotation *rotation, struct sr_error *err)
{
    return sr_fail(err, SR_SYSTEM,
                   "%.500s is not this user's list of saves; move it away, or name other files "
                   "with -o",
                   rotation->list_path);
}

static uint64_t modified_ns(const struct stat *file)
{
    return (uint64_t)file->st_mtim.tv_sec * 1000000000 + (uint64_t)file->st_mtim.tv_nsec;
}

static bool parse_entry(char *line, struct entry *entry)
{
    entry->number = strtoull(line, &line, 10);
    entry->size_bytes = strtoull(line, &line, 10);
    entry->modified_ns = strtoull(line, &line, 10);
    entry->worth.worst_ns = strtoull(line, &line, 10);
    entry->worth.by_hand = strtoull(line, &line, 10) != 0;
    return *line == '\n';
}

static bool read_list(struct sr_rotation *rotation, struct sr_error *err)
{
    char line[128];
    struct entry entry;

    if (fgets(line, sizeof(line), rotation->list) && strcmp(line, HEADING) != 0)
        return refuse_list(rotation, err);
    while (fgets(line, sizeof(line), rotation->list)) {
        if (parse_entry(line, &entry) && !sr_array_push(&rotation->entries, entry))
            return sr_fail_memory(err);
    }
    return !ferror(rotation->list) || fail_list(rotation, err);
}

static bool write_list(struct sr_rotation *rotation, struct sr_error *err)
{
    FILE *list = rotation->list;

    rewind(list);
    fputs(HEADING, list);
    for (size_t i = 0; i < rotation->entries.count; i++) {
        const struct entry *entry = &rotation->entries.items[i];

        fprintf(list, LINE_FORMAT, entry->number, entry->size_bytes, entry->modified_ns,
                entry->worth.worst_ns, entry->worth.by_hand);
    }
    return (fflush(list) == 0 && !ferror(list) && ftruncate(fileno(list), ftello(list)) == 0 &&
            fdatasync(fileno(list)) == 0) ||
           fail_list(rotation, err);
}

static bool open_list(struct sr_rotation *rotation, bool is_dry_run, struct sr_error *err)
{
    int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int descriptor = open(rotation->list_path, is_dry_run ? flags : flags | O_CREAT, 0600);
    struct stat found;

    if (descriptor < 0)
        return (is_dry_run && errno == ENOENT) || fail_list(rotation, err);
    rotation->list = fdopen(descriptor, "r+");
    if (!rotation->list) {
        close(descriptor);
        return sr_fail_memory(err);
    }
    /* In a shared folder, someone else's list could name files that are not ours. */
    if (fstat(descriptor, &found) != 0 || !S_ISREG(found.st_mode) || found.st_uid != geteuid())
        return refuse_list(rotation, err);
    if (!is_dry_run)
        flock(descriptor, LOCK_EX);
    return read_list(rotation, err);
}

static bool make(const char *pattern, bool is_dry_run, struct sr_rotation **out,
                 struct sr_error *err)
{
    struct sr_rotation *rotation = calloc(1, sizeof(*rotation));
    const char *name = sr_path_name(pattern);

    if (!rotation)
        return sr_fail_memory(err);
    rotation->pattern = pattern;
    snprintf(rotation->list_path, sizeof(rotation->list_path), "%.*s.%s.saves",
             (int)(name - pattern), pattern, name);
    if (!open_list(rotation, is_dry_run, err)) {
        sr_rotation_free(rotation);
        return false;
    }
    *out = rotation;
    return true;
}

bool sr_rotation_open(const char *pattern, struct sr_rotation **out, struct sr_error *err)
{
    return make(pattern, false, out, err);
}

bool sr_rotation_dry_run(const char *pattern, struct sr_error *err)
{
    struct sr_rotation *rotation = NULL;
    bool is_usable = make(pattern, true, &rotation, err);

    sr_rotation_free(rotation);
    return is_usable;
}

static bool is_as_saved(const struct sr_rotation *rotation, const struct entry *entry)
{
    char path[PATH_MAX];
    struct stat found;

    return sr_numbering_path(rotation->pattern, entry->number, path) && lstat(path, &found) == 0 &&
           S_ISREG(found.st_mode) && (uint64_t)found.st_size == entry->size_bytes &&
           modified_ns(&found) == entry->modified_ns;
}

static int newest_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return (a->number < b->number) - (a->number > b->number);
}

static int worst_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    if (a->worth.worst_ns != b->worth.worst_ns)
        return a->worth.worst_ns > b->worth.worst_ns ? -1 : 1;
    return newest_first(a, b);
}

static int by_hand_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    if (a->worth.by_hand != b->worth.by_hand)
        return a->worth.by_hand ? -1 : 1;
    return a->worth.by_hand ? newest_first(a, b) : worst_first(a, b);
}

/* A save that was moved, changed or touched is the user's from then on. */
static void forget_what_is_not_ours(struct sr_rotation *rotation)
{
    struct entry *entries = rotation->entries.items;
    size_t kept = 0;

    sr_array_sort(&rotation->entries, newest_first);
    for (size_t i = 0; i < rotation->entries.count; i++) {
        if ((!kept || entries[kept - 1].number != entries[i].number) &&
            is_as_saved(rotation, &entries[i]))
            entries[kept++] = entries[i];
    }
    rotation->entries.count = kept;
}

bool sr_rotation_add(struct sr_rotation *rotation, unsigned long number, const struct stat *file,
                     struct sr_save_worth worth, struct sr_error *err)
{
    struct entry entry = {number, (uint64_t)file->st_size, modified_ns(file), worth};

    forget_what_is_not_ours(rotation);
    return sr_array_push(&rotation->entries, entry) ? write_list(rotation, err)
                                                    : sr_fail_memory(err);
}

bool sr_rotation_prune(struct sr_rotation *rotation, uint64_t max_files,
                       struct sr_deletions *deletions, struct sr_error *err)
{
    size_t newest = (max_files + 1) / 2, worst = (max_files - newest + 1) / 2;
    struct entry *entries = rotation->entries.items;
    size_t count;

    forget_what_is_not_ours(rotation);
    count = rotation->entries.count;
    if (count <= max_files)
        return true;
    qsort(entries + newest, count - newest, sizeof(*entries), worst_first);
    qsort(entries + newest + worst, count - newest - worst, sizeof(*entries), by_hand_first);
    for (; rotation->entries.count > max_files; rotation->entries.count--) {
        char path[PATH_MAX];

        sr_numbering_path(rotation->pattern, entries[rotation->entries.count - 1].number, path);
        if (unlink(path) != 0 && errno != ENOENT)
            return sr_fail_errno(err, "cannot delete %.500s", path);
        memcpy(deletions->last, path, sizeof(path));
        deletions->count++;
    }
    return write_list(rotation, err);
}

#include "record/flight/save.h"

#include "record/host/thread.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Another recorder can take a number between our choosing and our using it. */
#define NAME_ATTEMPTS 3

struct sr_save {
    struct sr_save_options options;
    SR_ARRAY(struct sr_kept_piece *) pieces;
    struct sr_thread_handle worker;
    struct sr_save_result result; /* The worker's, until it is done. */
};

/* Where the number goes: before the last extension, or at the end. */
static const char *extension_of(const char *pattern)
{
    const char *name = sr_path_name(pattern);
    const char *dot = strrchr(name, '.');

    return dot && dot != name ? dot : name + strlen(name);
}

/* The number in a saved file's name, or 0 for any other name. */
static unsigned long number_in(const char *name, const char *pattern)
{
    const char *stem = sr_path_name(pattern), *extension = extension_of(pattern);
    size_t length = (size_t)(extension - stem);
    unsigned long number;
    char *end;

    if (strncmp(name, stem, length) != 0 || name[length] != '.' ||
        !isdigit((unsigned char)name[length + 1]))
        return 0;
    number = strtoul(name + length + 1, &end, 10);
    return strcmp(end, extension) == 0 && number < INT_MAX ? number : 0;
}

static bool scan_folder(const char *pattern, unsigned long *count, unsigned long *highest,
                        struct sr_error *err)
{
    int descriptor = sr_path_open_folder(pattern, O_RDONLY);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);

    if (!folder) {
        sr_error_set_errno(err, "cannot list the folder of %.500s", pattern);
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        unsigned long number = number_in(entry->d_name, pattern);

        *count += number != 0;
        *highest = SR_MAX(*highest, number);
    }
    closedir(folder);
    return true;
}

/* Sets the result's path, and marks it capped if there are too many files. */
static bool choose_path(const struct sr_save_options *options, struct sr_save_result *result,
                        struct sr_error *err)
{
    const char *pattern = options->pattern, *extension = extension_of(pattern);
    unsigned long count = 0, highest = 0;

    if (!scan_folder(pattern, &count, &highest, err))
        return false;
    if (snprintf(result->path, sizeof(result->path), "%.*s.%lu%s", (int)(extension - pattern),
                 pattern, highest + 1, extension) >= (int)sizeof(result->path))
        return sr_fail(err, SR_USAGE, "%.500s is too long a path", pattern);
    if (count >= options->max_files) {
        result->outcome = SR_SAVE_CAPPED;
        sr_error_set(&result->reason, SR_SYSTEM,
                     "the folder has %lu saved file%s already; "
                     "move some away, or raise --max-saves",
                     count, count == 1 ? "" : "s");
    }
    return true;
}

bool sr_save_rehearse(const struct sr_save_options *options, struct sr_save_result *result,
                      struct sr_error *err)
{
    struct sr_file *file = NULL;
    struct stat found;
    bool possible;

    if (stat(options->pattern, &found) == 0 && !S_ISREG(found.st_mode))
        return sr_fail(
            err, SR_USAGE,
            "%.500s is a folder, device or FIFO; the flight recorder needs a file's name, "
            "such as -o stall.sched, which it numbers",
            options->pattern);
    possible = sr_file_create(options->pattern, options->owner, &file, err);
    sr_file_free(file);
    file = NULL;
    possible = possible && choose_path(options, result, err) &&
               sr_file_create(result->path, options->owner, &file, err);
    sr_file_free(file);
    return possible;
}

struct destination {
    struct sr_file *file;
    struct sr_written *extent;
};

static bool write_piece(void *context, const struct sr_piece *piece, struct sr_error *err)
{
    struct destination *destination = context;

    sr_written_add(destination->extent, piece);
    return sr_file_write(destination->file, piece->bytes, piece->size, err);
}

static bool write_file(struct sr_save *save, struct sr_error *err)
{
    struct destination to = {.extent = &save->result.extent};
    struct sr_outline outline = {0};
    bool written = sr_file_create(save->result.path, save->options.owner, &to.file, err);

    *to.extent = (struct sr_written){0};
    for (size_t i = 0; written && i < save->pieces.count; i++) {
        const struct sr_piece *piece = &save->pieces.items[i]->piece;

        written = sr_outline_add(&outline, piece, err) && write_piece(&to, piece, err);
    }
    written = written && sr_outline_close(&outline, (struct sr_sink){write_piece, &to}, err) &&
              sr_file_sync(to.file, err) && sr_file_publish(to.file, SR_PUBLISH_IF_ABSENT, err);
    sr_outline_free(&outline);
    sr_file_free(to.file);
    return written;
}

static bool write_next_file(struct sr_save *save, struct sr_error *err)
{
    for (int attempt = 1; choose_path(&save->options, &save->result, err); attempt++) {
        if (save->result.outcome == SR_SAVE_CAPPED || write_file(save, err))
            return true;
        if (err->system_error != EEXIST || attempt == NAME_ATTEMPTS)
            break;
    }
    return false;
}

static void *run_worker(void *context)
{
    struct sr_save *save = context;

    /* The host has just stalled, and this can wait: give up the draining thread's priority. */
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
    if (!write_next_file(save, &save->result.reason))
        save->result.outcome = SR_SAVE_FAILED;
    return NULL;
}

static bool begin(struct sr_save *save, struct sr_kept_piece *first, int64_t until_ns,
                  struct sr_error *err)
{
    for (struct sr_kept_piece *kept = first; kept; kept = kept->next) {
        if (!sr_array_push(&save->pieces, kept))
            return sr_fail_memory(err);
        kept->holders++;
        if (kept->piece.end_ns > until_ns)
            break;
    }
    return sr_thread_begin(&save->worker, "rec-save", run_worker, save, err);
}

bool sr_save_start(const struct sr_save_options *options, struct sr_kept_piece *first,
                   int64_t until_ns, struct sr_save **out, struct sr_error *err)
{
    struct sr_save *save = calloc(1, sizeof(*save));

    if (!save)
        return sr_fail_memory(err);
    save->options = *options;
    if (!begin(save, first, until_ns, err)) {
        sr_save_free(save);
        return false;
    }
    *out = save;
    return true;
}

const struct sr_save_result *sr_save_wait(struct sr_save *save, int64_t max_wait_ns)
{
    return sr_thread_await(&save->worker, sr_clock_now_ns() + max_wait_ns) ? &save->result : NULL;
}

void sr_save_free(struct sr_save *save)
{
    if (!save || !sr_save_wait(save, 0))
        return;
    for (size_t i = 0; i < save->pieces.count; i++)
        sr_piece_release(save->pieces.items[i]);
    sr_array_free(&save->pieces);
    free(save);
}

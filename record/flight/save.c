#include "record/flight/save.h"

#include "record/flight/numbering.h"
#include "record/host/thread.h"
#include "record/output/destination.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Another recorder can take a number between our choosing and our using it. */
#define NAME_ATTEMPTS 3

struct sr_save {
    struct sr_save_options options;
    SR_ARRAY(struct sr_kept_block *) blocks;
    struct sr_thread_handle worker;
    struct sr_save_result result; /* The worker's, until it is done. */
};

/* Sets the result's number and path, and marks it capped if there are too many files. */
static bool choose_path(const struct sr_save_options *options, struct sr_save_result *result,
                        struct sr_error *err)
{
    struct sr_numbered found;

    if (!sr_numbering_scan(options->pattern, &found, err))
        return false;
    result->number = found.highest + 1;
    if (!sr_numbering_path(options->pattern, result->number, result->path))
        return sr_fail(err, SR_USAGE, "%.500s is too long a path", options->pattern);
    /* A storm must not lock out the person on call. */
    if (!options->rotates && found.count >= options->max_files * (options->worth.by_hand ? 2 : 1)) {
        result->outcome = SR_SAVE_CAPPED;
        sr_error_set(&result->reason, SR_SYSTEM,
                     "the folder has %lu saved file%s already; "
                     "move some away, raise --max-saves, or add --rotate",
                     found.count, found.count == 1 ? "" : "s");
    }
    return true;
}

bool sr_save_dry_run(const struct sr_save_options *options, struct sr_save_result *result,
                     struct sr_error *err)
{
    struct sr_file *file = NULL;
    struct stat found;
    bool possible;

    if (sr_path_descriptor(options->pattern) >= 0 ||
        (stat(options->pattern, &found) == 0 && !S_ISREG(found.st_mode)))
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
    return possible && (!options->rotates || sr_rotation_dry_run(options->pattern, err));
}

static bool write_blocks(const struct sr_save *save, struct sr_destination *to,
                         struct sr_error *err)
{
    for (size_t i = 0; i < save->blocks.count; i++) {
        if (!sr_destination_write(to, &save->blocks.items[i]->block, err))
            return false;
    }
    return sr_destination_write(to, &(struct sr_output_block){.closes = true}, err) &&
           sr_file_sync(to->file, err);
}

static bool publish_and_rotate(struct sr_save *save, struct sr_file *file, struct sr_error *err)
{
    const struct sr_save_options *options = &save->options;
    struct sr_save_result *result = &save->result;
    struct sr_rotation *rotation = NULL;
    struct stat status;
    bool published = sr_file_stat(file, &status, err) &&
                     sr_rotation_open(options->pattern, &rotation, err) &&
                     sr_rotation_add(rotation, result->number, &status, options->worth, err) &&
                     sr_file_publish(file, SR_PUBLISH_IF_ABSENT, err);

    if (published && !sr_rotation_prune(rotation, options->max_files, &result->deletions, err))
        result->outcome = SR_SAVE_FLAWED;
    sr_rotation_free(rotation);
    return published;
}

/* The folder can be moved while the file is written. */
static bool confirm(struct sr_save *save, struct sr_destination *to, struct sr_error *err)
{
    struct sr_save_result *result = &save->result;
    const struct sr_whereabouts *whereabouts = &to->whereabouts;

    if (!sr_destination_check(to, false, err))
        return false;
    if (whereabouts->mishap) {
        sr_error_set(err, SR_SYSTEM, "%.500s was %s as it was saved", result->path,
                     whereabouts->mishap);
        result->outcome = SR_SAVE_FLAWED;
    }
    memcpy(result->path, whereabouts->path, sizeof(result->path));
    result->extent = whereabouts->written;
    return !whereabouts->lacks_start;
}

static bool write_file(struct sr_save *save, struct sr_error *err)
{
    struct sr_destination to = {.path = save->result.path, .owner = save->options.owner};
    struct sr_file *file;
    bool written;

    if (!sr_file_create(to.path, to.owner, &file, err))
        return false;
    sr_destination_take(&to, file);
    written = write_blocks(save, &to, err) &&
              (save->options.rotates ? publish_and_rotate(save, file, err)
                                     : sr_file_publish(file, SR_PUBLISH_IF_ABSENT, err)) &&
              confirm(save, &to, err);
    sr_destination_free(&to);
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

/* The reason stays that of the first failure. */
static bool write_elsewhere(struct sr_save *save)
{
    struct sr_destination to = {.path = save->options.pattern, .owner = save->options.owner};
    struct sr_error ignored;
    bool written = sr_destination_divert(&to, &ignored) && write_blocks(save, &to, &ignored) &&
                   sr_file_publish(to.file, SR_PUBLISH_IF_ABSENT, &ignored) &&
                   confirm(save, &to, &ignored);

    sr_destination_free(&to);
    return written;
}

static void *run_worker(void *context)
{
    struct sr_save *save = context;
    bool has_no_folder;

    /* The host has just stalled, and this can wait: give up the draining thread's priority. */
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
    if (write_next_file(save, &save->result.reason))
        return NULL;
    has_no_folder = save->result.reason.system_error == ENOENT;
    save->result.outcome = has_no_folder && save->options.may_divert && write_elsewhere(save)
                               ? SR_SAVE_FLAWED
                               : SR_SAVE_FAILED;
    return NULL;
}

static bool begin(struct sr_save *save, struct sr_kept_block *first, int64_t until_ns,
                  struct sr_error *err)
{
    for (struct sr_kept_block *kept = first; kept; kept = kept->next) {
        if (!sr_array_push(&save->blocks, kept))
            return sr_fail_memory(err);
        kept->holders++;
        if (kept->block.end_ns >= until_ns)
            break;
    }
    return sr_thread_begin(&save->worker, "rec-save", run_worker, save, err);
}

bool sr_save_start(const struct sr_save_options *options, struct sr_kept_block *first,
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
    for (size_t i = 0; i < save->blocks.count; i++)
        sr_block_release(save->blocks.items[i]);
    sr_array_free(&save->blocks);
    free(save);
}

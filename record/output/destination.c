#include "record/output/destination.h"

#include <errno.h>
#include <string.h>

#define RESCUED_SUFFIX ".rescued"
/* Then something keeps clearing that folder, and each copy would only be the next to go. */
#define MAX_RESCUES_IN_PLACE 3
#define MAX_STEM_BYTES (NAME_MAX - 32)

/* Where a rescued trace may go, in order of choice. */
enum place {
    OWN_FOLDER,
    WORKING_FOLDER,
    TEMPORARY_FOLDER,
    PLACES
};

void sr_destination_take(struct sr_destination *to, struct sr_file *file)
{
    sr_file_free(to->file);
    to->file = file;
    snprintf(to->whereabouts.path, sizeof(to->whereabouts.path), "%s", sr_file_path(file));
    to->whereabouts.is_stream = sr_file_is_stream(file);
}

void sr_destination_free(struct sr_destination *to)
{
    sr_file_free(to->file);
    sr_outline_free(&to->outline);
    sr_history_free(&to->recent);
}

static bool write_bytes(void *context, const struct sr_output_block *block, struct sr_error *err)
{
    struct sr_destination *to = context;

    if (!sr_file_write(to->file, block->bytes, block->size, err))
        return false;
    sr_written_add(&to->whereabouts.written, block);
    return true;
}

static bool remember(struct sr_destination *to, const struct sr_output_block *block,
                     struct sr_error *err)
{
    struct sr_block_history *recent = &to->recent;

    if (!to->recent_bytes || (!recent->first && !block->starts_segment))
        return true;
    if (!sr_history_add(recent, block, err))
        return false;
    while (recent->memory_bytes > to->recent_bytes && recent->second_segment)
        sr_history_drop_segment(recent);
    if (recent->memory_bytes > to->recent_bytes)
        sr_history_free(recent);
    return true;
}

static bool append(struct sr_destination *to, const struct sr_output_block *block,
                   struct sr_error *err)
{
    if (!to->outline.segments.count && !block->starts_segment)
        return true;
    if (block->closes)
        return sr_outline_close(&to->outline, (struct sr_sink){write_bytes, to}, err);
    return sr_outline_add(&to->outline, block, err) && write_bytes(to, block, err);
}

bool sr_destination_write(struct sr_destination *to, const struct sr_output_block *block,
                          struct sr_error *err)
{
    return remember(to, block, err) && append(to, block, err);
}

bool sr_destination_wants_segment(const struct sr_destination *to)
{
    return to->whereabouts.lacks_start && !to->outline.segments.count;
}

static bool create_in(const struct sr_destination *to, enum place place, struct sr_file **out,
                      struct sr_error *err)
{
    const char *given = sr_path_descriptor(to->path) >= 0 ? "trace.sched" : to->path;
    const char *name = sr_path_name(given), *temporary = secure_getenv("TMPDIR");
    char path[2 * PATH_MAX];
    struct stat found;
    int length = 0;

    if (place == OWN_FOLDER)
        length = snprintf(path, PATH_MAX, "%.*s", (int)(name - given), given);
    else if (place == TEMPORARY_FOLDER)
        length =
            snprintf(path, PATH_MAX, "%.1000s/", temporary && *temporary ? temporary : "/var/tmp");
    length += sprintf(path + length, "%.*s" RESCUED_SUFFIX, MAX_STEM_BYTES, name);
    for (unsigned number = 2; lstat(path, &found) == 0; number++)
        sprintf(path + length, ".%u", number);
    return sr_file_create(path, to->owner, out, err);
}

bool sr_destination_divert(struct sr_destination *to, struct sr_error *err)
{
    for (enum place place = WORKING_FOLDER; place < PLACES; place++) {
        struct sr_file *file;

        if (create_in(to, place, &file, err)) {
            sr_destination_take(to, file);
            return true;
        }
    }
    return false;
}

static bool copy_to(struct sr_destination *to, enum place place, struct sr_error *err)
{
    struct sr_file *copy = NULL;

    if (!create_in(to, place, &copy, err) || !sr_file_copy(to->file, copy, err) ||
        !sr_file_sync(copy, err) || !sr_file_publish(copy, SR_PUBLISH_IF_ABSENT, err)) {
        sr_file_free(copy);
        return false;
    }
    sr_destination_take(to, copy);
    return true;
}

static bool start_again_in(struct sr_destination *to, enum place place, struct sr_error *err)
{
    struct sr_file *file;

    if (!create_in(to, place, &file, err))
        return false;
    sr_destination_take(to, file);
    sr_outline_free(&to->outline);
    to->outline = (struct sr_outline){0};
    to->whereabouts.written = (struct sr_written){0};
    for (const struct sr_kept_block *kept = to->recent.first; kept; kept = kept->next) {
        if (!append(to, &kept->block, err))
            return false;
    }
    return !to->recent.first ||
           (sr_file_sync(file, err) && sr_file_publish(file, SR_PUBLISH_IF_ABSENT, err));
}

static bool rescue(struct sr_destination *to, struct sr_error *err)
{
    struct sr_whereabouts *whereabouts = &to->whereabouts;
    bool can_copy = sr_file_copy(to->file, NULL, err);
    bool is_cleared_often = to->rescues++ >= MAX_RESCUES_IN_PLACE;

    whereabouts->lacks_start |=
        !can_copy &&
        (!to->recent.first || to->recent.first->block.start_ns != whereabouts->written.start_ns);
    for (enum place place = is_cleared_often ? TEMPORARY_FOLDER : OWN_FOLDER; place < PLACES;
         place++) {
        if (can_copy ? copy_to(to, place, err) : start_again_in(to, place, err))
            return true;
    }
    whereabouts->written = (struct sr_written){0};
    return sr_fail_within(err, "%.200s was %s, and no copy could be kept", sr_path_show(to->path),
                          whereabouts->mishap);
}

bool sr_destination_publish(struct sr_destination *to, struct sr_error *err)
{
    struct sr_whereabouts *whereabouts = &to->whereabouts;
    enum sr_publishing how = whereabouts->mishaps ? SR_PUBLISH_IF_ABSENT : SR_PUBLISH_KEEPING_OLD;

    if (!whereabouts->written.bytes || sr_file_publish(to->file, how, err))
        return true;
    if (err->system_error != ENOENT)
        return false;
    /* With its folder, before it had a name there. */
    whereabouts->mishaps++;
    whereabouts->mishap = "removed";
    return rescue(to, err);
}

bool sr_destination_check(struct sr_destination *to, bool thorough, struct sr_error *err)
{
    struct sr_whereabouts *whereabouts = &to->whereabouts;
    struct sr_mishap mishap = sr_file_inspect(to->file, thorough);

    if (!mishap.what)
        return true;
    whereabouts->mishaps++;
    whereabouts->mishap = mishap.what;
    if (!mishap.is_followed)
        return rescue(to, err);
    snprintf(whereabouts->path, sizeof(whereabouts->path), "%s", sr_file_path(to->file));
    return true;
}

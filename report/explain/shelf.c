#include "report/explain/shelf.h"

#include "base/system.h"
#include "report/explain/history.h"

#include <string.h>

#define THREAD_TRACKS 3
#define CPU_TRACKS 2
#define TRACKS (THREAD_TRACKS + CPU_TRACKS)

/* Any of a history's arrays. */
struct track {
    void *items; /* The address of its pointer. */
    size_t *count, *capacity;
    size_t item_bytes;
};

/* In a slice's file, this comes before each track's records. */
struct heading {
    size_t track, count;
};

#define TRACK(array) \
    ((struct track){&(array).items, &(array).count, &(array).capacity, sizeof(*(array).items)})

static size_t track_count(const struct sr_replay *replay)
{
    return TRACKS * SR_MAX(sr_replay_thread_count(replay), sr_replay_cpu_count(replay));
}

/* A track keeps its number as threads and CPUs are added. False if none has this one. */
static bool find_track(const struct sr_replay *replay, size_t number, struct track *track)
{
    size_t owner = number / TRACKS, kind = number % TRACKS;

    if (kind < THREAD_TRACKS && owner < sr_replay_thread_count(replay)) {
        struct sr_thread_past *past = sr_replay_thread_at(replay, owner)->data;

        *track = kind == 0   ? TRACK(past->stays)
                 : kind == 1 ? TRACK(past->locks)
                             : TRACK(past->samples);
        return true;
    }
    if (kind >= THREAD_TRACKS && owner < sr_replay_cpu_count(replay)) {
        struct sr_cpu_past *past = sr_replay_cpu_at(replay, owner)->data;

        *track = kind == THREAD_TRACKS ? TRACK(past->occupants) : TRACK(past->interruptions);
        return true;
    }
    return false;
}

static char *item_at(struct track track, size_t index)
{
    char *items;

    memcpy(&items, track.items, sizeof(items));
    return index ? items + index * track.item_bytes : items;
}

static const struct sr_span *span_at(struct track track, size_t index)
{
    return (const void *)item_at(track, index);
}

static size_t rank_of(struct track track, int64_t time_ns)
{
    return sr_spans_rank(item_at(track, 0), *track.count, track.item_bytes, time_ns);
}

static bool resize(struct track track, size_t capacity)
{
    void *items = realloc(item_at(track, 0), capacity * track.item_bytes);

    if (!items)
        return false;
    memcpy(track.items, &items, sizeof(items));
    *track.capacity = capacity;
    return true;
}

/* A record's neighbours tell about it, so one more stays on either side of what is held. */
static size_t count_before(struct track track, int64_t time_ns)
{
    size_t count = rank_of(track, time_ns);

    if (count && span_at(track, count - 1)->end_ns > time_ns)
        count--;
    return count ? count - 1 : 0;
}

static bool write_records(FILE **file, struct heading heading, struct track track)
{
    if (!*file)
        *file = sr_open_spool();
    return *file && fwrite(&heading, sizeof(heading), 1, *file) == 1 &&
           fwrite(item_at(track, 0), track.item_bytes, heading.count, *file) == heading.count;
}

static void close_slice(struct sr_slice *slice)
{
    if (slice->file)
        fclose(slice->file);
}

static void add_slice(struct sr_shelf *shelf, struct sr_slice slice)
{
    if (!slice.file && shelf->count)
        return;
    if (shelf->count == SR_MAX_SLICES) {
        close_slice(shelf->slices);
        memmove(shelf->slices, shelf->slices + 1, --shelf->count * sizeof(slice));
    }
    shelf->slices[shelf->count++] = slice;
}

size_t sr_shelf_put(struct sr_shelf *shelf, const struct sr_replay *replay, struct sr_window slice)
{
    struct sr_slice added = {.from_ns = slice.from_ns};
    bool written = true;
    size_t bytes = 0;

    for (size_t number = 0, end = track_count(replay); number < end; number++) {
        struct heading heading = {.track = number};
        struct track track;

        if (!find_track(replay, number, &track))
            continue;
        heading.count = count_before(track, slice.to_ns);
        if (heading.count) {
            written = written && write_records(&added.file, heading, track);
            *track.count -= heading.count;
            memmove(item_at(track, 0), item_at(track, heading.count),
                    *track.count * track.item_bytes);
            resize(track, *track.count + 1);
        }
        bytes += *track.count * track.item_bytes;
    }
    add_slice(shelf, added);
    if (!written || (added.file && fflush(added.file) != 0))
        sr_shelf_clear(shelf);
    return bytes;
}

static void drop_later(const struct sr_replay *replay, int64_t time_ns)
{
    for (size_t number = 0, end = track_count(replay); number < end; number++) {
        struct track track;
        size_t kept;

        if (!find_track(replay, number, &track))
            continue;
        kept = rank_of(track, time_ns) + 1;
        if (kept < *track.count)
            resize(track, *track.count = kept);
    }
}

/* They go before the one or more that stayed. */
static bool read_records(FILE *file, size_t count, struct track track)
{
    size_t stayed = *track.count, kept = count;

    if (!resize(track, stayed + count))
        return false;
    memmove(item_at(track, count), item_at(track, 0), stayed * track.item_bytes);
    if (fread(item_at(track, 0), track.item_bytes, count, file) != count)
        return false;
    /* A lock wait stands for those nested in it, which may have left before it ended. */
    while (stayed && kept &&
           span_at(track, kept - 1)->start_ns >= span_at(track, count)->start_ns &&
           span_at(track, kept - 1)->end_ns <= span_at(track, count)->end_ns)
        kept--;
    memmove(item_at(track, kept), item_at(track, count), stayed * track.item_bytes);
    *track.count = kept + stayed;
    return true;
}

static bool read_slice(FILE *file, const struct sr_replay *replay)
{
    struct heading heading;
    struct track track;

    rewind(file);
    while (fread(&heading, sizeof(heading), 1, file) == 1)
        if (!find_track(replay, heading.track, &track) || !read_records(file, heading.count, track))
            return false;
    return !ferror(file);
}

bool sr_shelf_take(struct sr_shelf *shelf, const struct sr_replay *replay, struct sr_window *held)
{
    struct sr_slice *slice;
    bool taken;

    if (!shelf->count)
        return false;
    slice = &shelf->slices[--shelf->count];
    *held = (struct sr_window){slice->from_ns, held->from_ns};
    drop_later(replay, held->to_ns);
    taken = !slice->file || read_slice(slice->file, replay);
    close_slice(slice);
    return taken;
}

void sr_shelf_clear(struct sr_shelf *shelf)
{
    while (shelf->count)
        close_slice(&shelf->slices[--shelf->count]);
}

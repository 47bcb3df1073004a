#include "report/explain/history_spill.h"

#include "base/system.h"
#include "report/explain/packing.h"
#include "report/explain/tracks.h"

#include <string.h>

#define THREAD_TRACKS 4
#define CPU_TRACKS 3
#define BUSY_RECORDS 64

/* Any of a history's arrays. */
struct track {
    void *items; /* The address of its pointer. */
    size_t *count, *capacity;
    size_t item_bytes;
};

/* In a slice's file, this comes before each track's packed records. */
struct heading {
    uint32_t owner; /* An index, since a thread's position changes. */
    uint32_t kind;
    size_t count, packed_bytes;
};

_Static_assert(sizeof(struct sr_stay) <= SR_MAX_PACKED_RECORD_BYTES, "the largest record packs");

#define TRACK(array) \
    ((struct track){&(array).items, &(array).count, &(array).capacity, sizeof(*(array).items)})

static size_t track_count(const struct sr_replay *replay)
{
    return THREAD_TRACKS * sr_replay_thread_count(replay) +
           CPU_TRACKS * sr_replay_cpu_count(replay);
}

static struct track track_of(void *data, uint32_t kind)
{
    struct sr_thread_past *thread = data;
    struct sr_cpu_past *cpu = data;

    if (kind >= THREAD_TRACKS)
        return kind == THREAD_TRACKS       ? TRACK(cpu->occupants)
               : kind == THREAD_TRACKS + 1 ? TRACK(cpu->interruptions)
                                           : TRACK(cpu->steals);
    return kind == 0   ? TRACK(thread->stays)
           : kind == 1 ? TRACK(thread->locks)
           : kind == 2 ? TRACK(thread->samples)
                       : TRACK(thread->reclaims);
}

/* The threads' tracks, then the CPUs'. */
static struct track track_at(const struct sr_replay *replay, size_t number, struct heading *heading)
{
    size_t of_threads = THREAD_TRACKS * sr_replay_thread_count(replay);
    const struct sr_thread *thread;
    const struct sr_cpu *cpu;

    if (number < of_threads) {
        thread = sr_replay_thread_at(replay, number / THREAD_TRACKS);
        *heading = (struct heading){thread->index, (uint32_t)(number % THREAD_TRACKS), 0, 0};
        return track_of(thread->data, heading->kind);
    }
    number -= of_threads;
    cpu = sr_replay_cpu_at(replay, number / CPU_TRACKS);
    *heading = (struct heading){cpu->index, (uint32_t)(THREAD_TRACKS + number % CPU_TRACKS), 0, 0};
    return track_of(cpu->data, heading->kind);
}

/* NULL for a thread that has been released. */
static void *owners_data(const struct sr_replay *replay, struct heading heading)
{
    const struct sr_thread *thread;

    if (heading.kind >= THREAD_TRACKS)
        return sr_replay_cpu_at(replay, heading.owner)->data;
    thread = sr_replay_thread_of_index(replay, heading.owner);
    return thread ? thread->data : NULL;
}

static char *item_at(struct track track, size_t index)
{
    char *items;

    memcpy(&items, track.items, sizeof(items));
    return index ? items + index * track.item_bytes : items;
}

static const struct sr_time_span *span_at(struct track track, size_t index)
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

/* A busy track will need its room again, and fresh pages cost more than filling them. The others
 * are thousands, and move: shrunk in place, they would pin the holes between them. */
static void give_back_room(struct track track, size_t former_count)
{
    size_t count = *track.count;
    void *items;

    if (former_count >= BUSY_RECORDS) {
        if (*track.capacity > 2 * (former_count + 1))
            resize(track, former_count + 1);
        return;
    }
    if (*track.capacity <= count + 1 || !(items = malloc((count + 1) * track.item_bytes)))
        return;
    memcpy(items, item_at(track, 0), count * track.item_bytes);
    free(item_at(track, 0));
    memcpy(track.items, &items, sizeof(items));
    *track.capacity = count + 1;
}

/* A record's neighbours tell about it, so one more stays on either side of what is held. */
static size_t count_before(struct track track, int64_t time_ns)
{
    size_t count = rank_of(track, time_ns);

    if (count && span_at(track, count - 1)->end_ns > time_ns)
        count--;
    return count ? count - 1 : 0;
}

static bool write_records(FILE **file, struct heading heading, struct track track,
                          struct sr_buffer *packed)
{
    if (!*file)
        *file = sr_open_spool();
    packed->size = 0;
    sr_pack_records(packed, item_at(track, 0), heading.count, track.item_bytes);
    heading.packed_bytes = packed->size;
    return *file && !packed->failed && fwrite(&heading, sizeof(heading), 1, *file) == 1 &&
           fwrite(packed->bytes, 1, packed->size, *file) == packed->size;
}

static void close_slice(struct sr_spilled_slice *slice)
{
    if (slice->file)
        fclose(slice->file);
}

static void drop_earliest(struct sr_history_spill *spill)
{
    close_slice(spill->slices);
    memmove(spill->slices, spill->slices + 1, --spill->count * sizeof(*spill->slices));
}

static void add_slice(struct sr_history_spill *spill, struct sr_spilled_slice slice)
{
    if (!slice.file && spill->count)
        return;
    if (spill->count == SR_MAX_SLICES)
        drop_earliest(spill);
    spill->slices[spill->count++] = slice;
}

size_t sr_history_spill_put(struct sr_history_spill *spill, const struct sr_replay *replay,
                            struct sr_window slice)
{
    struct sr_spilled_slice added = {.from_ns = slice.from_ns};
    struct sr_buffer packed = {0};
    bool written = true;
    size_t bytes = 0;

    for (size_t number = 0, end = track_count(replay); number < end; number++) {
        struct heading heading;
        struct track track = track_at(replay, number, &heading);

        heading.count = count_before(track, slice.to_ns);
        if (heading.count) {
            written = written && write_records(&added.file, heading, track, &packed);
            *track.count -= heading.count;
            memmove(item_at(track, 0), item_at(track, heading.count),
                    *track.count * track.item_bytes);
        }
        give_back_room(track, *track.count + heading.count);
        bytes += *track.count * track.item_bytes;
    }
    sr_buffer_free(&packed);
    add_slice(spill, added);
    if (!written || (added.file && fflush(added.file) != 0))
        sr_history_spill_clear(spill);
    return bytes;
}

static void drop_later(const struct sr_replay *replay, int64_t time_ns)
{
    for (size_t number = 0, end = track_count(replay); number < end; number++) {
        struct heading heading;
        struct track track = track_at(replay, number, &heading);
        size_t count = *track.count, kept = rank_of(track, time_ns) + 1;

        *track.count = SR_MIN(count, kept);
        give_back_room(track, count);
    }
}

/* They go before the one or more that stayed. */
static bool read_records(const uint8_t *packed, size_t count, struct track track)
{
    size_t stayed = *track.count, kept = count;

    if (*track.capacity < stayed + count && !resize(track, stayed + count))
        return false;
    memmove(item_at(track, count), item_at(track, 0), stayed * track.item_bytes);
    sr_unpack_records(packed, item_at(track, 0), count, track.item_bytes);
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
    struct sr_buffer packed = {0};
    struct heading heading;
    bool ok = true;

    rewind(file);
    while (ok && fread(&heading, sizeof(heading), 1, file) == 1) {
        void *data = owners_data(replay, heading);
        uint8_t *room = sr_buffer_room(&packed, heading.packed_bytes);

        ok = room && fread(room, 1, heading.packed_bytes, file) == heading.packed_bytes &&
             (!data || read_records(room, heading.count, track_of(data, heading.kind)));
    }
    sr_buffer_free(&packed);
    return ok && !ferror(file);
}

bool sr_history_spill_take(struct sr_history_spill *spill, const struct sr_replay *replay,
                           struct sr_window *held)
{
    struct sr_spilled_slice *slice;
    bool taken;

    if (!spill->count)
        return false;
    slice = &spill->slices[--spill->count];
    *held = (struct sr_window){slice->from_ns, held->from_ns};
    drop_later(replay, held->to_ns);
    taken = !slice->file || read_slice(slice->file, replay);
    close_slice(slice);
    return taken;
}

void sr_history_spill_forget(struct sr_history_spill *spill, int64_t time_ns, int64_t end_ns)
{
    while (spill->count && (spill->count > 1 ? spill->slices[1].from_ns : end_ns) <= time_ns)
        drop_earliest(spill);
    if (spill->count)
        spill->slices->from_ns = SR_MAX(spill->slices->from_ns, time_ns);
}

void sr_history_spill_clear(struct sr_history_spill *spill)
{
    while (spill->count)
        close_slice(&spill->slices[--spill->count]);
}

/* The fields of perf's samples, which each event chooses. */
#include "report/import/binary/perf_file.h"

/* clang-format off */
enum { READ_ENABLED = 1, READ_RUNNING = 2, READ_ID = 4, READ_GROUP = 8, READ_LOST = 16 };
/* clang-format on */

static const struct sr_perf_sample empty_sample = {
    .time_ns = -1, .tid = SR_NO_TID, .tgid = SR_NO_TID, .cpu = SR_NO_CPU};

/* Of fields that take a word each. */
static size_t bytes_of(uint64_t fields)
{
    size_t size = 0;

    for (; fields; fields &= fields - 1)
        size += 8;
    return size;
}

static void skip_counts(struct sr_bytes *body, uint64_t format)
{
    uint64_t counts = format & READ_GROUP ? sr_bytes_number(body, 8) : 1;

    sr_bytes_take(body,
                  bytes_of(format & (READ_ENABLED | READ_RUNNING)) +
                      SR_MIN(counts, UINT16_MAX) * (8 + bytes_of(format & (READ_ID | READ_LOST))));
}

/* A sample and a stamp have these in the same order. */
static inline void read_shared(struct sr_bytes *body, uint64_t fields,
                               struct sr_perf_sample *sample)
{
    if (fields & SR_PERF_TID) {
        sample->tgid = (uint32_t)sr_bytes_number(body, 4);
        sample->tid = (uint32_t)sr_bytes_number(body, 4);
    }
    if (fields & SR_PERF_TIME)
        sample->time_ns = (int64_t)sr_bytes_number(body, 8);
    if (fields & SR_PERF_ADDRESS)
        sr_bytes_take(body, 8);
    if (fields & SR_PERF_ID)
        sample->id = sr_bytes_number(body, 8);
    if (fields & SR_PERF_STREAM_ID)
        sr_bytes_take(body, 8);
    if (fields & SR_PERF_CPU) {
        sample->cpu = (uint32_t)sr_bytes_number(body, 4);
        sr_bytes_take(body, 4);
    }
}

/* perf sees to it that every event has its id in the same place. */
static struct sr_perf_id *id_of(struct sr_perf_file *file, struct sr_bytes body)
{
    uint64_t fields = file->events.items[0].sample_fields;

    if (!(fields & (SR_PERF_IDENTIFIER | SR_PERF_ID)))
        return NULL;
    if (!(fields & SR_PERF_IDENTIFIER))
        sr_bytes_take(
            &body, bytes_of(fields & (SR_PERF_IP | SR_PERF_TID | SR_PERF_TIME | SR_PERF_ADDRESS)));

    uint64_t number = sr_bytes_number(&body, 8);
    struct sr_perf_id **recent = &file->recent_ids[number % SR_COUNT(file->recent_ids)];

    if (!*recent || (*recent)->number != number)
        *recent = sr_map_find(&file->ids, &number);
    return *recent;
}

bool sr_perf_read_sample(struct sr_perf_file *file, const struct sr_perf_record *record,
                         struct sr_perf_sample *sample)
{
    struct sr_perf_id *id = file->events.count ? id_of(file, record->body) : NULL;
    struct sr_bytes body = record->body;

    if (!id && file->events.count != 1)
        return false;
    *sample = empty_sample;
    sample->event = &file->events.items[id ? id->event : 0];

    uint64_t fields = sample->event->sample_fields;

    if (fields & SR_PERF_IDENTIFIER)
        sr_bytes_take(&body, 8);
    if (fields & SR_PERF_IP)
        sample->ip = sr_bytes_number(&body, 8);
    read_shared(&body, fields, sample);
    if (fields & SR_PERF_PERIOD)
        sr_bytes_take(&body, 8);
    if (fields & SR_PERF_READ)
        skip_counts(&body, sample->event->read_format);
    if (fields & SR_PERF_CALLCHAIN) {
        uint64_t depth = sr_bytes_number(&body, 8);

        sample->callchain = sr_bytes_part(&body, 8 * SR_MIN(depth, UINT16_MAX));
    }
    if (fields & SR_PERF_RAW)
        sample->raw = sr_bytes_part(&body, sr_bytes_number(&body, 4));
    if (body.failed || (fields & SR_PERF_CPU && sample->cpu >= SR_MAX_CPUS))
        return false;
    if (id)
        id->cpu = sample->cpu;
    return true;
}

struct sr_perf_sample sr_perf_read_stamp(const struct sr_perf_file *file,
                                         const struct sr_perf_record *record)
{
    struct sr_perf_sample stamp = empty_sample;
    struct sr_bytes body = record->body;

    if (!file->events.count || !file->events.items[0].stamps_all || body.size < 8)
        return stamp;
    stamp.event = &file->events.items[0];
    if (stamp.event->sample_fields & SR_PERF_IDENTIFIER) {
        stamp.id = sr_load(body.at + body.size - 8, 8, body.is_big_endian);

        const struct sr_perf_id *id = sr_map_find(&file->ids, &stamp.id);

        stamp.event = &file->events.items[id ? id->event : 0];
    }

    uint64_t fields =
        stamp.event->sample_fields & (SR_PERF_TID | SR_PERF_TIME | SR_PERF_ID | SR_PERF_STREAM_ID |
                                      SR_PERF_CPU | SR_PERF_IDENTIFIER);

    if (bytes_of(fields) > body.size)
        return empty_sample;
    sr_bytes_take(&body, body.size - bytes_of(fields));
    read_shared(&body, fields, &stamp);
    return stamp;
}

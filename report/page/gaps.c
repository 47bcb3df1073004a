/* Where the trace is incomplete: its losses, the places where its events contradict each other, and
 * the stretches in which some detail was only sampled. */
#include "format/loss.h"
#include "report/page/gather.h"

#define GAP_BYTES 56 /* Roughly, in the page. */
/* Sampled stretches that are no further apart than this are one. */
#define SEAM_NS SR_MS

enum gap_kind {
    LOSS,
    ANOMALY,
    ESTIMATE,
};

struct gap_key {
    uint32_t cpu, kind;
    uint32_t cause; /* A loss's, an anomaly's kind, or sr_sampled_flags. */
    uint32_t classes, slot;
};

struct gap {
    struct sr_window span;
    uint64_t gaps, events;
};

void sr_gaps_start(struct sr_gathering *gathering)
{
    gathering->gaps = SR_MAP(struct gap_key, struct gap);
    gathering->last_sampled = SR_MAP(struct gap_key, struct gap_key);
}

/* Each is on its own at first. Then those of a CPU and a cause that are near each other are shown
 * as one, and at last those of all CPUs. */
static void choose_slot(const struct sr_gathering *gathering, struct gap_key *key, int64_t time_ns)
{
    const struct sr_page *page = gathering->page;
    size_t count = gathering->gaps.count;
    size_t most = (size_t)(sr_data_share(&page->data, SR_SHARE_GAPS) / GAP_BYTES);

    key->slot = count < most / 2
                    ? (uint32_t)(SR_HEAT_COLUMNS + count)
                    : (uint32_t)((time_ns - page->window.from_ns) / gathering->column_ns);
    if (count >= most && !sr_map_find(&gathering->gaps, key)) {
        key->cpu = SR_NO_CPU;
        key->slot = count >= most + most / 2 ? 0 : key->slot;
    }
}

/* Without a slot, the key is given one. */
static bool add(struct sr_gathering *gathering, struct gap_key *key, bool has_slot,
                struct sr_window span, uint64_t events)
{
    struct sr_window window = gathering->page->window;
    struct gap *gap;

    span =
        (struct sr_window){SR_MAX(span.from_ns, window.from_ns), SR_MIN(span.to_ns, window.to_ns)};
    if (span.to_ns < span.from_ns)
        return true;
    if (!has_slot)
        choose_slot(gathering, key, span.from_ns);
    gap = sr_map_put(&gathering->gaps, key);
    if (!gap)
        return false;
    gap->span.from_ns = gap->gaps++ ? SR_MIN(gap->span.from_ns, span.from_ns) : span.from_ns;
    gap->span.to_ns = SR_MAX(gap->span.to_ns, span.to_ns);
    gap->events += events;
    return true;
}

bool sr_gaps_see_loss(void *context, const struct sr_event *event)
{
    const struct sr_lost *lost = &event->lost;

    return add(
        context, &(struct gap_key){event->cpu, LOSS, lost->cause, lost->classes & SR_CLASS_ALL, 0},
        false, (struct sr_window){event->time_ns, event->time_ns + (int64_t)lost->duration_ns},
        lost->count);
}

/* A late waking leaves nothing unknown. */
bool sr_gaps_see_anomaly(void *context, const struct sr_anomaly *anomaly)
{
    return anomaly->kind == SR_ANOMALY_LATE_WAKING ||
           add(context, &(struct gap_key){anomaly->cpu, ANOMALY, anomaly->kind, SR_CLASS_SCHED, 0},
               false, (struct sr_window){anomaly->time_ns, anomaly->time_ns}, 0);
}

bool sr_gaps_see_sampling(struct sr_gathering *gathering, const struct sr_event *event)
{
    const struct gap_key key = {event->cpu, ESTIMATE, event->sampled.flags & SR_SAMPLED_ALL, 0, 0};
    const struct gap *before;
    struct gap_key *last;
    bool goes_on;

    if (!key.cause || !sr_input_meets_sampling(gathering->page->input, event))
        return true;
    last = sr_map_put(&gathering->last_sampled, &key);
    if (!last)
        return false;
    before = last->kind == ESTIMATE ? sr_map_find(&gathering->gaps, last) : NULL;
    goes_on = before && event->time_ns <= before->span.to_ns + SEAM_NS;
    if (!goes_on)
        *last = key;
    return add(
        gathering, last, goes_on,
        (struct sr_window){event->time_ns, event->time_ns + (int64_t)event->sampled.duration_ns},
        0);
}

static bool see_checkpoint_event(void *context, const struct sr_event *event)
{
    struct sr_gathering *gathering = context;

    if (event->type == SR_EVENT_SAMPLED)
        gathering->page->data.out_of_memory |= !sr_gaps_see_sampling(gathering, event);
    return true;
}

bool sr_gaps_read_checkpoint(struct sr_gathering *gathering, struct sr_error *err)
{
    return sr_input_visit_checkpoint(gathering->page->input, see_checkpoint_event, gathering, err);
}

static void write_reason(struct sr_page_data *data, const struct gap_key *key)
{
    if (key->kind == ESTIMATE)
        sr_data_name(data, sr_sampling_describe(key->cause).text);
    else if (key->kind == LOSS)
        sr_data_name(data, sr_loss_cause_text((enum sr_loss_cause)key->cause));
    else
        sr_data_name(data, key->cause == SR_ANOMALY_MISSING_EXIT
                               ? "a thread's exit is missing"
                               : "a switch is missing, as when the kernel withholds one");
}

void sr_gaps_write(struct sr_gathering *gathering)
{
    static const char *const kind_names[] = {"loss", "anomaly", "estimate"};
    struct sr_page_data *data = &gathering->page->data;

    sr_data_table(data, "gaps", "cpu kind @reason sampled classes start end gaps events");
    for (size_t i = 0; i < gathering->gaps.count; i++) {
        const struct gap_key *key = sr_map_key_at(&gathering->gaps, i);
        const struct gap *gap = sr_map_value_at(&gathering->gaps, i);

        sr_json_array(&data->json, NULL);
        sr_data_id(data, key->cpu);
        sr_json_text(&data->json, NULL, kind_names[key->kind]);
        write_reason(data, key);
        sr_json_uint(&data->json, NULL, key->kind == ESTIMATE ? key->cause : 0);
        sr_json_uint(&data->json, NULL, key->classes);
        sr_data_instant(data, gap->span.from_ns);
        sr_data_instant(data, gap->span.to_ns);
        sr_json_uint(&data->json, NULL, gap->gaps);
        sr_json_uint(&data->json, NULL, gap->events);
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
}

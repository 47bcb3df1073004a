/* The threads and CPUs that have rows in the page. A trace can have a million threads, so only the
 * most active are kept once they are gone. */
#include "report/page/gather.h"

/* Roughly what a thread takes in the page, outside the timeline. */
#define THREAD_BYTES 230
#define MOST_THREADS 20000
#define SPARE_THREADS 2000

static size_t most_threads(const struct sr_gathering *gathering)
{
    return (size_t)SR_MIN(sr_data_share(&gathering->page->data, SR_SHARE_THREADS) / THREAD_BYTES,
                          MOST_THREADS);
}

/* track_text.c measures the spans in the end. This only spares it most of its work. */
static void leave_room_for_threads(struct sr_gathering *gathering)
{
    size_t count = gathering->rows.count + sr_replay_thread_count(gathering->replay);
    uint64_t bytes = SR_MIN(count, most_threads(gathering)) * THREAD_BYTES;

    sr_spans_allow(gathering, gathering->span_bytes - SR_MIN(bytes, gathering->span_bytes / 2));
}

struct sr_page_thread *sr_page_thread_of(struct sr_gathering *gathering,
                                         const struct sr_thread *thread)
{
    struct sr_timeline *timeline = &gathering->page->timeline;
    struct sr_page_thread *own = thread->data;
    const uint32_t *known;
    uint32_t focuses;

    if (own->has_track)
        return own;
    known = sr_map_find(&gathering->page->focuses, &thread->tid);
    focuses = known ? *known : 0;
    leave_room_for_threads(gathering);
    if (gathering->spare_tracks.count) {
        own->track = gathering->spare_tracks.items[--gathering->spare_tracks.count];
        timeline->tracks.items[own->track] =
            (struct sr_track){.kind_count = SR_STATES, .focuses = focuses};
    } else {
        own->track = timeline->tracks.count;
        if (!sr_timeline_add_track(timeline, SR_STATES, focuses))
            return NULL;
    }
    own->has_track = true;
    return own;
}

struct sr_page_cpu *sr_page_cpu_of(struct sr_gathering *gathering, const struct sr_cpu *cpu)
{
    struct sr_timeline *timeline = &gathering->page->timeline;
    struct sr_page_cpu *own = cpu->data;

    if (!own->has_tracks) {
        leave_room_for_threads(gathering);
        own->track = timeline->tracks.count;
        own->has_tracks = sr_timeline_add_track(timeline, SR_USES, 0) &&
                          sr_timeline_add_track(timeline, 1, 0) &&
                          sr_timeline_add_track(timeline, 1, 0);
    }
    return own->has_tracks ? own : NULL;
}

/* The order of the timeline's rows, and of the claim to one: by time spent wanting a CPU or
 * blocked, but first those that a finding or the call names. */
static int64_t interest_in(const struct sr_gathering *gathering, const struct sr_thread *thread)
{
    const struct sr_page *page = gathering->page;
    const struct sr_page_thread *own = thread->data;
    const struct sr_filter *filter = &page->input->call->filter;
    bool named = page->timeline.tracks.items[own->track].focuses ||
                 (sr_filter_picks_threads(filter) &&
                  sr_filter_has_thread(filter, gathering->replay, thread));

    return own->active_ns + (named ? SR_MAX_TIME_NS : 0);
}

static int compare_rows(const void *left, const void *right)
{
    const struct sr_page_row *a = left, *b = right;

    if (a->interest != b->interest)
        return a->interest > b->interest ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static bool discard(struct sr_gathering *gathering, const struct sr_page_thread *own)
{
    if (!own->has_track)
        return true;
    sr_timeline_clear_track(&gathering->page->timeline, own->track);
    return sr_array_push(&gathering->spare_tracks, own->track);
}

static bool keep_most_active(struct sr_gathering *gathering)
{
    sr_array_sort(&gathering->rows, compare_rows);
    while (gathering->rows.count > most_threads(gathering))
        if (!discard(gathering, &gathering->rows.items[--gathering->rows.count].own))
            return false;
    return true;
}

bool sr_page_see_gone(void *context, const struct sr_thread *thread)
{
    struct sr_gathering *gathering = context;
    const struct sr_page_thread *own = thread->data;

    if (!own->lifetime_ns)
        return discard(gathering, own);
    return sr_array_push(&gathering->rows,
                         (struct sr_page_row){
                             .own = *own,
                             .index = thread->index,
                             .tid = thread->tid,
                             .first_tid = thread->first_tid,
                             .first_name = thread->names.count > 1 ? thread->names.items[0] : 0,
                             .process_name = thread->leader ? thread->leader->name : 0,
                             .start_ns = SR_MAX(thread->start_ns, gathering->page->window.from_ns),
                             .interest = interest_in(gathering, thread)}) &&
           (gathering->rows.count < most_threads(gathering) + SPARE_THREADS ||
            keep_most_active(gathering));
}

static void write_row(struct sr_page *page, const struct sr_page_row *row)
{
    struct sr_page_data *data = &page->data;
    size_t bins = SR_DELAY_BINS;

    sr_json_array(&data->json, NULL);
    sr_json_uint(&data->json, NULL, row->index);
    sr_json_uint(&data->json, NULL, row->own.track);
    sr_json_uint(&data->json, NULL, row->tid);
    sr_json_uint(&data->json, NULL, row->first_tid == row->tid ? 0 : row->first_tid);
    sr_data_name(data, sr_dict_string(page->input->dict, row->first_name));
    sr_data_name(data, sr_dict_string(page->input->dict, row->process_name));
    sr_data_instant(data, row->start_ns);
    while (bins && !row->own.delays[bins - 1])
        bins--;
    for (size_t i = 0; i < bins; i++)
        sr_data_number(data, row->own.delays[i]);
    sr_data_end_numbers(data, NULL);
    sr_json_end(&data->json);
}

void sr_page_write_rows(struct sr_gathering *gathering)
{
    struct sr_page_data *data = &gathering->page->data;

    data->out_of_memory |= !keep_most_active(gathering);
    sr_data_table(data, "threads", "index track tid first_tid @first_name @process start bins");
    for (size_t i = 0; i < gathering->rows.count; i++) {
        write_row(gathering->page, &gathering->rows.items[i]);
        data->out_of_memory |=
            !sr_thread_set_add(&gathering->listed, gathering->rows.items[i].index);
    }
    sr_json_end(&data->json);
    sr_data_table(data, "cpus", "cpu track unrecorded");
    for (size_t i = 0; i < sr_replay_cpu_count(gathering->replay); i++) {
        const struct sr_cpu *cpu = sr_replay_cpu_at(gathering->replay, i);
        const struct sr_page_cpu *own = cpu->data;

        if (!own->has_tracks)
            continue;
        sr_json_array(&data->json, NULL);
        sr_json_uint(&data->json, NULL, cpu->id);
        sr_json_uint(&data->json, NULL, own->track);
        sr_json_uint(&data->json, NULL, cpu->unrecorded);
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
}

/* Fills and writes the series. Each takes the cases that its table in rep counts for the window. */
#include "format/schema.h"
#include "report/page/gather.h"
#include "report/print/frames.h"
#include "report/replay/frames.h"
#include "report/requests/scan.h"
#include "report/requests/words.h"

/* A focus that is longer than one part in so many of the window would gain nothing. */
#define LONGEST_FOCUS_SHARE 8
/* The kind of time off CPU is its state, or this: a wait for work, or one that fills the trace. */
#define IDLE SR_STATES

/* With the class of some work: it is runs that were only counted. */
#define UNTIMED 0x100

enum lock_ending {
    LOCK_UNFINISHED = 1 << 0,
    LOCK_OWNER_INFERRED = 1 << 1,
};

static size_t focus_slot(const struct sr_gathering *gathering, int64_t time_ns)
{
    struct sr_window window = gathering->page->window;

    return (size_t)(sr_window_overlap(window, window.from_ns, time_ns) >> gathering->focus_shift);
}

static inline bool add(struct sr_gathering *gathering, enum sr_page_series series,
                       struct sr_series_key key, struct sr_series_case one)
{
    return sr_series_add(&gathering->series[series], &key, &one,
                         gathering->in_focus[focus_slot(gathering, one.span.to_ns)]);
}

static uint32_t index_of(const struct sr_thread *thread)
{
    return thread ? thread->index : SR_NO_THREAD;
}

bool sr_cases_see_interval(struct sr_gathering *gathering, const struct sr_interval *interval)
{
    const uint32_t both_ends = SR_INTERVAL_CUT_START | SR_INTERVAL_CUT_END;
    struct sr_series_key key = {
        interval->thread->index,
        .subject = {interval->state, interval->kernel_stack, interval->user_stack}};
    int64_t ns = sr_window_overlap(gathering->page->window, interval->start_ns, interval->end_ns);

    if (interval->state == SR_RUNNING || interval->state == SR_UNKNOWN || !ns)
        return true;
    if (interval->stack_source == SR_STACKS_UNSAMPLED) {
        const struct sr_interval estimate = sr_interval_for_totals(interval);

        key.subject[1] = estimate.kernel_stack;
        key.subject[2] = estimate.user_stack;
    }
    if (interval->state == SR_SLEEPING &&
        ((interval->thread->flags & (SR_THREAD_KERNEL | SR_THREAD_RECORDER)) ||
         (interval->flags & both_ends) == both_ends))
        key.subject[0] = IDLE;
    return sr_series_add(&gathering->series[SR_SERIES_OFF_CPU], &key,
                         &(struct sr_series_case){.span = {interval->start_ns, interval->end_ns},
                                                  .ns = ns,
                                                  .cpu = SR_NO_CPU},
                         false);
}

static void count_delay(struct sr_gathering *gathering, const struct sr_delay *delay)
{
    int power = 63 - __builtin_clzll((uint64_t)delay->delay_ns | 1);
    int bin = SR_MIN(SR_MAX(power - SR_DELAY_BIN_POWER, 0), SR_DELAY_BINS - 1);
    uint32_t *own = &((struct sr_page_thread *)delay->thread->data)->delays[bin];
    struct sr_heat_cell *cell =
        &gathering->heat[sr_window_overlap(gathering->page->window, 0, delay->start_ns) /
                         gathering->column_ns][bin];

    *own += *own < UINT32_MAX;
    if (!cell->count++ || delay->delay_ns > cell->longest_ns)
        *cell = (struct sr_heat_cell){
            cell->count, {delay->start_ns, delay->end_ns}, delay->delay_ns, delay->thread->index};
}

/* One that outlasts the trace is shown wherever it began. */
static bool counts(const struct sr_input *input, int64_t start_ns, bool finished)
{
    return sr_input_covers(input, finished ? start_ns : SR_MAX(start_ns, input->from_ns));
}

bool sr_cases_see_delay(void *context, const struct sr_delay *delay)
{
    struct sr_gathering *gathering = context;

    if ((delay->finished && delay->found) ||
        !counts(gathering->page->input, delay->start_ns, delay->finished))
        return true;
    if (delay->finished)
        count_delay(gathering, delay);
    return add(gathering, SR_SERIES_DELAYS,
               (struct sr_series_key){delay->thread->index, .subject[0] = !delay->finished},
               (struct sr_series_case){.span = {delay->start_ns, delay->end_ns},
                                       .ns = delay->delay_ns,
                                       .cpu = delay->cpu});
}

bool sr_cases_see_work(struct sr_gathering *gathering, const struct sr_work_run *run)
{
    const struct sr_kernel_work *work = &run->work;
    uint32_t name = work->work_class == SR_WORK_SOFTIRQ ? work->number : work->name;

    return !sr_input_covers(gathering->page->input, work->start_ns) ||
           add(gathering, SR_SERIES_WORK,
               (struct sr_series_key){index_of(run->thread),
                                      .subject = {work->work_class, name, work->cpu}},
               (struct sr_series_case){
                   .span = {work->start_ns, run->end_ns}, .ns = run->self_ns, .cpu = work->cpu});
}

bool sr_cases_see_skipped(void *context, const struct sr_skipped_runs *runs)
{
    struct sr_gathering *gathering = context;
    const struct sr_kernel_work *work = &runs->work;

    return !sr_input_covers(gathering->page->input, work->start_ns) ||
           add(gathering, SR_SERIES_WORK,
               (struct sr_series_key){index_of(runs->thread), .subject = {SR_WORK_SOFTIRQ | UNTIMED,
                                                                          work->number, work->cpu}},
               (struct sr_series_case){
                   {work->start_ns, work->start_ns}, runs->self_ns, work->cpu, {runs->count, 0}});
}

bool sr_cases_see_lock(void *context, const struct sr_lock_wait *wait)
{
    struct sr_gathering *gathering = context;
    uint32_t ending =
        (wait->finished ? 0 : LOCK_UNFINISHED) | (wait->owner_inferred ? LOCK_OWNER_INFERRED : 0);

    return !counts(gathering->page->input, wait->start_ns, wait->finished) ||
           add(gathering, SR_SERIES_LOCKS,
               (struct sr_series_key){index_of(wait->thread),
                                      .subject = {ending, wait->flags, wait->name,
                                                  wait->kernel_stack, index_of(wait->owner)}},
               (struct sr_series_case){.span = {wait->start_ns, wait->end_ns},
                                       .ns = wait->end_ns - wait->start_ns,
                                       .cpu = wait->cpu});
}

/* A case counts for the samples that it stands for, not for a time. */
bool sr_cases_see_sample(void *context, const struct sr_thread *thread,
                         const struct sr_event *event)
{
    struct sr_gathering *gathering = context;

    return !thread || !sr_input_covers(gathering->page->input, event->time_ns) ||
           add(gathering, SR_SERIES_SAMPLES,
               (struct sr_series_key){
                   thread->index,
                   .subject = {SR_RUNNING, event->sample.kernel_stack, event->sample.user_stack}},
               (struct sr_series_case){.span = {event->time_ns, event->time_ns},
                                       .ns = sr_sample_weight(&event->sample),
                                       .cpu = SR_NO_CPU});
}

static bool add_block(struct sr_gathering *gathering, const struct sr_event *event)
{
    const struct sr_block *block = &event->block;
    int64_t queue_ns = block->queue_us * SR_US, ns = queue_ns + block->device_us * SR_US;

    return !sr_input_covers(gathering->page->input, event->time_ns) ||
           add(gathering, SR_SERIES_IO,
               (struct sr_series_key){
                   index_of(sr_replay_find_thread(gathering->replay, block->tid)),
                   .subject = {(block->flags & SR_BLOCK_FAILED) != 0, block->device, block->op,
                               block->cgroup}},
               (struct sr_series_case){{event->time_ns - ns, event->time_ns},
                                       ns,
                                       event->cpu,
                                       {block->bytes, queue_ns}});
}

bool sr_cases_see_event(void *context, const struct sr_event *event)
{
    struct sr_gathering *gathering = context;

    if (event->type == SR_EVENT_BLOCK)
        return add_block(gathering, event);
    return !sr_input_has_requests(gathering->page->input) ||
           sr_request_tracker_add(&gathering->requests, event);
}

/* By tid. */
static bool see_request(void *context, const struct sr_request *request)
{
    struct sr_gathering *gathering = context;
    struct sr_window window = gathering->page->window;

    return !sr_request_is_timed(request) || request->end_ns < window.from_ns ||
           request->start_ns >= window.to_ns ||
           add(gathering, SR_SERIES_REQUESTS,
               (struct sr_series_key){
                   request->end_tid,
                   .subject = {request->outcome == SR_OUTCOME_UNFINISHED, request->name}},
               (struct sr_series_case){.span = {request->start_ns, request->end_ns},
                                       .ns = sr_request_ns(request),
                                       .cpu = SR_NO_CPU});
}

/* The writers of subjects. What was folded is null. */

static const char *string_of(const struct sr_gathering *gathering, uint32_t id)
{
    return id == SR_FOLDED ? NULL : sr_dict_string(gathering->page->input->dict, id);
}

static void write_delay(void *context, const uint32_t *subject)
{
    sr_json_bool(&((struct sr_gathering *)context)->page->data.json, NULL, subject[0]);
}

static void write_place(void *context, const uint32_t *subject)
{
    struct sr_page *page = ((struct sr_gathering *)context)->page;
    const uint32_t *place = sr_map_find(&page->places, &(struct sr_stacks){subject[1], subject[2]});

    sr_json_uint(&page->data.json, NULL, subject[0]);
    sr_data_id(&page->data, place ? *place : UINT32_MAX);
}

static void write_work(void *context, const uint32_t *subject)
{
    struct sr_gathering *gathering = context;
    struct sr_page_data *data = &gathering->page->data;
    const struct sr_kernel_work work = {.work_class =
                                            (enum sr_work_class)(subject[0] & ~(uint32_t)UNTIMED),
                                        .number = subject[1],
                                        .name = subject[1]};
    bool is_folded = subject[2] == SR_FOLDED;

    sr_json_bool(&data->json, NULL, subject[0] & UNTIMED);
    sr_json_text(&data->json, NULL, sr_work_class_names[work.work_class]);
    sr_data_name(data, is_folded ? NULL : sr_replay_work_name(gathering->replay, &work));
    sr_data_id(data, is_folded ? SR_NO_CPU : subject[2]);
}

static void write_lock(void *context, const uint32_t *subject)
{
    struct sr_gathering *gathering = context;
    struct sr_page_data *data = &gathering->page->data;
    const struct sr_dict *dict = gathering->page->input->dict;
    bool is_folded = subject[4] == SR_FOLDED;
    uint32_t caller = is_folded ? 0 : sr_lock_caller(dict, subject[3]);
    struct sr_frame_label label;

    sr_json_bool(&data->json, NULL, subject[0] & LOCK_UNFINISHED);
    sr_json_bool(&data->json, NULL, subject[0] & LOCK_OWNER_INFERRED);
    sr_data_name(data, is_folded ? NULL : sr_lock_type_name(subject[1]));
    sr_data_name(data, string_of(gathering, subject[2]));
    sr_data_name(data, caller ? sr_frame_name(dict, caller, &label) : NULL);
    sr_data_id(data, is_folded ? SR_NO_THREAD : subject[4]);
}

static void write_io(void *context, const uint32_t *subject)
{
    struct sr_gathering *gathering = context;
    struct sr_page_data *data = &gathering->page->data;

    sr_json_bool(&data->json, NULL, subject[0]);
    sr_data_name(data, string_of(gathering, subject[1]));
    sr_data_name(data, sr_name_at(sr_block_op_names, subject[2]));
    sr_data_name(data, string_of(gathering, subject[3]));
}

static void write_request(void *context, const uint32_t *subject)
{
    struct sr_page *page = ((struct sr_gathering *)context)->page;

    sr_json_bool(&page->data.json, NULL, subject[0]);
    sr_data_name(&page->data,
                 subject[1] == SR_FOLDED ? NULL : sr_request_name(page->input->dict, subject[1]));
}

static const struct {
    const char *name, *keys;
    sr_subject_writer *write_subject;
    unsigned share;
    bool keeps_threads;
} kinds[SR_PAGE_SERIES] = {
    [SR_SERIES_DELAYS] = {"delays", "unfinished", write_delay, SR_SHARE_LARGE_SERIES, false},
    [SR_SERIES_OFF_CPU] = {"off_cpu", "kind place", write_place, SR_SHARE_LARGE_SERIES, true},
    [SR_SERIES_SAMPLES] = {"samples", "kind place", write_place, SR_SHARE_LARGE_SERIES, true},
    [SR_SERIES_WORK] = {"work", "untimed class @name cpu", write_work, SR_SHARE_SMALL_SERIES,
                        false},
    [SR_SERIES_LOCKS] = {"locks", "unfinished owner_inferred @type @lock @caller owner", write_lock,
                         SR_SHARE_SMALL_SERIES, false},
    [SR_SERIES_IO] = {"io", "failed @device @op @cgroup", write_io, SR_SHARE_SMALL_SERIES, false},
    [SR_SERIES_REQUESTS] = {"requests", "unfinished @name", write_request, SR_SHARE_SMALL_SERIES,
                            false},
};

void sr_cases_start(struct sr_gathering *gathering)
{
    const struct sr_page *page = gathering->page;
    int64_t window_ns = sr_window_ns(page->window);

    for (size_t i = 0; i < SR_PAGE_SERIES; i++) {
        gathering->series[i] =
            (struct sr_series){.window = page->window,
                               .keeps_threads = kinds[i].keeps_threads,
                               .is_timeless = i == SR_SERIES_OFF_CPU,
                               .has_extras = i == SR_SERIES_IO || i == SR_SERIES_WORK};
        sr_series_start(&gathering->series[i], sr_data_share(&page->data, kinds[i].share));
    }
    gathering->requests = sr_request_tracker_new(see_request, gathering);
    gathering->column_ns = window_ns / SR_HEAT_COLUMNS + 1;
    while (window_ns >> gathering->focus_shift >= SR_FOCUS_SLOTS)
        gathering->focus_shift++;
    for (size_t i = 0; i < page->timeline.focus_count; i++) {
        struct sr_window focus = page->timeline.focuses[i];

        for (size_t slot = focus_slot(gathering, focus.from_ns);
             sr_window_ns(focus) <= window_ns / LONGEST_FOCUS_SHARE &&
             slot <= focus_slot(gathering, focus.to_ns);
             slot++)
            gathering->in_focus[slot] = true;
    }
}

/* web/delays.js reads this. */
static void write_heat(struct sr_gathering *gathering)
{
    struct sr_page_data *data = &gathering->page->data;

    for (size_t at = 0; at < (size_t)SR_HEAT_COLUMNS * SR_DELAY_BINS; at++) {
        const struct sr_heat_cell *cell = &gathering->heat[at / SR_DELAY_BINS][at % SR_DELAY_BINS];

        if (!cell->count)
            continue;
        sr_data_number(data, cell->count);
        sr_data_number(data, cell->thread);
        sr_data_signed(data, cell->longest.from_ns - data->origin_ns);
        sr_data_signed(data, sr_window_ns(cell->longest));
        sr_data_signed(data, sr_window_ns(cell->longest) - cell->longest_ns);
    }
    sr_data_end_numbers(data, "heat");
}

/* The stretches in which cases count as near a finding. */
static void write_focuses(const struct sr_gathering *gathering)
{
    struct sr_page_data *data = &gathering->page->data;

    sr_data_table(data, "focuses", "start end");
    for (size_t first = 0, end = 0; first < SR_FOCUS_SLOTS; first = ++end) {
        while (end < SR_FOCUS_SLOTS && gathering->in_focus[end])
            end++;
        if (end == first)
            continue;
        sr_json_array(&data->json, NULL);
        sr_data_instant(data, gathering->page->window.from_ns +
                                  (int64_t)((uint64_t)first << gathering->focus_shift));
        sr_data_instant(data, gathering->page->window.from_ns +
                                  (int64_t)((uint64_t)end << gathering->focus_shift));
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
}

void sr_cases_write(struct sr_gathering *gathering)
{
    for (size_t i = 0; i < SR_PAGE_SERIES; i++)
        sr_series_write(&gathering->series[i], &gathering->page->data, kinds[i].name, kinds[i].keys,
                        kinds[i].write_subject, gathering);
    write_focuses(gathering);
    write_heat(gathering);
}

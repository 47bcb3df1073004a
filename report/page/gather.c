/* Explains the findings, then replays the trace once for all else on the page. */
#include "base/units.h"
#include "report/explain/batch.h"
#include "report/page/page.h"
#include "report/words/object.h"

/* Roughly what a span takes in the page, and a thread outside the timeline; data.c measures them in
 * the end. */
#define SPAN_BYTES 14
#define THREAD_BYTES 300
#define WAITS_BYTES (3U << 20)
#define MOST_WORK_NAMES 1000
/* Objects' names get one part in so many of the page; those of short sleeps, less. */
#define OBJECTS_SHARE 25
#define SHORT_OBJECTS_SHARE 100
#define SHORT_SLEEP_NS (10 * SR_MS)
#define OBJECT_KEY_BYTES 8
/* Past this, losses that share a CPU and a column of the heat map are shown as one. */
#define MOST_EXACT_LOSSES 1000

static uint32_t thread_number(const struct sr_thread *thread)
{
    return thread ? thread->index + 1 : 0;
}

static uint32_t cpu_number(uint32_t cpu)
{
    return cpu == SR_NO_CPU ? 0 : cpu + 1;
}

static bool involve(struct sr_page *page, uint32_t tid, size_t focus)
{
    uint32_t *focuses = sr_map_put(&page->focuses, &tid);

    if (focuses)
        *focuses |= 1U << focus;
    return focuses != NULL;
}

static bool list_involved_threads(struct sr_page *page)
{
    bool ok = true;

    page->focuses = SR_MAP(uint32_t, uint32_t);
    for (size_t i = 0; ok && i < page->timeline.focus_count; i++) {
        const struct sr_explanation *why = &page->findings.list.items[i].explanation;

        ok = involve(page, page->findings.list.items[i].tid, i);
        /* The page's tree leaves out what is under 1%. */
        for (size_t step = 0; ok && step < why->steps.count; step++)
            if (why->steps.items[step].ns >= (why->window.to_ns - why->window.from_ns) / 100)
                ok = involve(page, why->steps.items[step].tid, i);
    }
    return ok;
}

/* Threads and their stacks take up to two fifths of the page. */
static void leave_room_for_threads(struct sr_page *page, uint64_t count)
{
    uint64_t bytes = SR_MIN(count * THREAD_BYTES, page->most_bytes * 2 / 5);

    page->timeline.most_spans = (size_t)((page->most_bytes - bytes) / SPAN_BYTES);
}

/* Both give tracks at first sight, and return NULL if memory ran out. */
static struct sr_page_thread *tracked_thread(struct sr_page *page, const struct sr_thread *thread)
{
    struct sr_page_thread *data = thread->data;
    const uint32_t *known;
    uint32_t focuses;

    if (data->has_track)
        return data;
    known = sr_map_find(&page->focuses, &thread->tid);
    focuses = known ? *known : 0;
    leave_room_for_threads(page, page->rows.count + sr_replay_thread_count(page->replay));
    if (page->spare_tracks.count) {
        data->track = page->spare_tracks.items[--page->spare_tracks.count];
        page->timeline.tracks.items[data->track] =
            (struct sr_track){.kind_count = SR_STATES, .focuses = focuses};
    } else {
        data->track = page->timeline.tracks.count;
        if (!sr_timeline_add_track(&page->timeline, SR_STATES, focuses))
            return NULL;
    }
    data->has_track = true;
    return data;
}

static struct sr_page_cpu *tracked_cpu(struct sr_page *page, const struct sr_cpu *cpu)
{
    struct sr_page_cpu *data = cpu->data;

    if (!data->has_tracks) {
        data->track = page->timeline.tracks.count;
        data->has_tracks = sr_timeline_add_track(&page->timeline, SR_USES, 0) &&
                           sr_timeline_add_track(&page->timeline, 1, 0) &&
                           sr_timeline_add_track(&page->timeline, 1, 0);
    }
    return data->has_tracks ? data : NULL;
}

/* As sr_page_add_name. */
static uint32_t work_name(struct sr_page *page, const struct sr_kernel_work *work)
{
    bool numbered = !work->name && work->work_class != SR_WORK_ITEM;
    uint32_t key[3] = {work->work_class, work->name, numbered ? work->number : 0};
    uint32_t *number = sr_map_find(&page->work_names, key);

    if (number)
        return *number;
    if (page->work_names.count >= MOST_WORK_NAMES)
        return sr_page_add_name(page, "(others)");
    number = sr_map_put(&page->work_names, key);
    if (number)
        *number = sr_page_add_name(page, sr_replay_work_name(page->replay, work));
    return number ? *number : 0;
}

static bool add_case(struct sr_map *map, const void *key, const struct sr_cases *one)
{
    struct sr_cases *cases = sr_map_put(map, key);

    if (cases)
        sr_cases_merge(cases, one);
    return cases != NULL;
}

static uint32_t notes_of(const struct sr_interval *interval)
{
    return (interval->flags & SR_INTERVAL_IOWAIT ? SR_SPAN_IOWAIT : 0) |
           (interval->flags & SR_INTERVAL_INFERRED ? SR_SPAN_INFERRED : 0) |
           (interval->flags & SR_INTERVAL_PREEMPTED ? SR_SPAN_PREEMPTED : 0) |
           (interval->flags & SR_INTERVAL_LOST ? SR_SPAN_LOST : 0) |
           (interval->flags & SR_INTERVAL_ANOMALY ? SR_SPAN_ANOMALY : 0);
}

static void note_wake(struct sr_page *page, const struct sr_wake *wake, struct sr_track_span *span)
{
    span->wait.notes |= SR_SPAN_WOKEN | (wake->timer ? SR_SPAN_TIMER : 0);
    span->wait.context = wake->context;
    span->wait.wake_cpu = cpu_number(wake->cpu);
    if (wake->context == SR_CONTEXT_TASK)
        span->wait.waker = thread_number(wake->waker);
    else if (wake->source.work_class != SR_WORK_NONE)
        span->wait.waker = work_name(page, &wake->source);
}

/* The name is as from sr_page_add_name, or 0 if there is no room. False if memory ran out. */
static bool name_object(struct sr_page *page, const struct sr_object *object, int64_t ns,
                        uint32_t *name)
{
    bool is_held = object->holder && sr_object_is_lock(object->kind);
    struct sr_object_key key = sr_object_key_of(object, is_held);
    uint32_t *known = sr_map_find(&page->object_names, &key);
    uint64_t room = page->most_bytes / (ns < SHORT_SLEEP_NS ? SHORT_OBJECTS_SHARE : OBJECTS_SHARE);
    size_t before = page->names.bytes;
    struct sr_phrase phrase = {0};
    char *words = NULL;

    *name = known ? *known : 0;
    if (known || !sr_object_key_is_set(&key) || page->object_bytes > room)
        return true;
    sr_say_object_key(&phrase, page->input->dict, &key);
    if (sr_phrase_take(&phrase, &words) && (known = sr_map_put(&page->object_names, &key)))
        *name = *known = sr_page_add_name(page, words);
    free(words);
    page->object_bytes += page->names.bytes - before + OBJECT_KEY_BYTES;
    return *name != 0;
}

static bool note_object(struct sr_page *page, const struct sr_object *object, int64_t ns,
                        struct sr_track_span *span)
{
    bool is_end = object->kind == SR_OBJECT_THREAD || object->kind == SR_OBJECT_CHILD;

    if (!name_object(page, object, ns, &span->wait.object))
        return false;
    if (!span->wait.object)
        return true;
    span->wait.holder = thread_number(object->holder);
    span->wait.notes |= SR_SPAN_OBJECT | (object->is_ready ? SR_SPAN_READY : 0) |
                        (sr_object_is_lock(object->kind) ? SR_SPAN_LOCK
                         : is_end                        ? 0
                                                         : SR_SPAN_PEER);
    return true;
}

static bool add_wait(struct sr_page *page, const struct sr_interval *interval, int64_t ns)
{
    const uint32_t both_ends = SR_INTERVAL_CUT_START | SR_INTERVAL_CUT_END;
    struct sr_wait_key key = {
        interval->thread->index, interval->state, {interval->kernel_stack, interval->user_stack}};
    int64_t *total_ns;

    if (interval->state == SR_RUNNING || interval->state == SR_UNKNOWN || !ns)
        return true;
    if (interval->state == SR_SLEEPING &&
        ((interval->thread->flags & (SR_THREAD_KERNEL | SR_THREAD_RECORDER)) ||
         (interval->flags & both_ends) == both_ends))
        key.kind = SR_WAIT_IDLE;
    total_ns = sr_totals_put(&page->waits, &key);
    if (total_ns)
        *total_ns += ns;
    return total_ns != NULL;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct sr_page *page = context;
    struct sr_page_thread *thread = tracked_thread(page, interval->thread);
    int64_t ns = sr_window_overlap(page->timeline.window, interval->start_ns, interval->end_ns);
    struct sr_track_span span = {
        .start_ns = interval->start_ns,
        .end_ns = interval->end_ns,
        .who = cpu_number(interval->cpu),
        .kind = (uint8_t)interval->state,
        .wait = {.place = {interval->kernel_stack, interval->user_stack},
                 .notes = notes_of(interval)},
    };

    if (!thread || (interval->object && ns && !note_object(page, interval->object, ns, &span)))
        return false;
    thread->state_ns[interval->state] += ns;
    if (interval->wake && interval->state >= SR_SLEEPING &&
        interval->end_ns <= page->timeline.window.to_ns)
        note_wake(page, interval->wake, &span);
    return add_wait(page, interval, ns) && sr_timeline_add(&page->timeline, thread->track, &span);
}

static uint32_t column_of(const struct sr_page *page, int64_t time_ns)
{
    return (uint32_t)((time_ns - page->timeline.window.from_ns) / page->column_ns);
}

static bool on_delay(void *context, const struct sr_delay *delay)
{
    struct sr_page *page = context;
    struct sr_page_thread *thread = delay->thread->data;
    const struct sr_cases one = {1,
                                 delay->delay_ns,
                                 delay->delay_ns,
                                 delay->start_ns,
                                 delay->end_ns,
                                 thread_number(delay->thread),
                                 delay->cpu};
    struct sr_heat_key key = {0};

    if (!delay->finished || delay->found || !sr_input_covers(page->input, delay->start_ns))
        return true;
    key.column = column_of(page, delay->start_ns);
    while (delay->delay_ns >> (SR_DELAY_BIN_POWER + 1) >> key.bin)
        key.bin++;
    sr_cases_merge(&thread->worst_delay, &one);
    return sr_histogram_add(&thread->delays, delay->delay_ns) && add_case(&page->heat, &key, &one);
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct sr_page *page = context;
    struct sr_page_cpu *cpu = tracked_cpu(page, interval->cpu);
    struct sr_track_span span = {.start_ns = interval->start_ns,
                                 .end_ns = interval->end_ns,
                                 .who = thread_number(interval->thread),
                                 .kind = (uint8_t)interval->use};

    if (!cpu)
        return false;
    cpu->use_ns[interval->use] +=
        sr_window_overlap(page->timeline.window, interval->start_ns, interval->end_ns);
    return sr_timeline_add(&page->timeline, cpu->track + SR_TRACK_USE, &span);
}

static bool on_handover(void *context, const struct sr_handover *handover)
{
    const struct sr_page *page = context;
    struct sr_page_cpu *cpu = handover->cpu->data;
    struct sr_page_thread *prev = handover->prev ? handover->prev->data : NULL;

    if (!sr_input_covers(page->input, handover->event->time_ns))
        return true;
    cpu->switches++;
    if (prev && handover->voluntary)
        prev->voluntary++;
    else if (prev)
        prev->involuntary++;
    return true;
}

static bool on_migration(void *context, const struct sr_thread *thread,
                         const struct sr_event *event)
{
    const struct sr_page *page = context;
    struct sr_page_thread *data = thread->data;

    data->migrations += sr_input_covers(page->input, event->time_ns);
    return true;
}

static bool draw_interrupt(struct sr_page *page, const struct sr_work_run *run, uint32_t name)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(page->replay, run->work.cpu);
    struct sr_page_cpu *data = cpu ? tracked_cpu(page, cpu) : NULL;
    struct sr_track_span span = {
        .start_ns = run->work.start_ns, .end_ns = run->end_ns, .who = name};
    size_t track = run->work.work_class == SR_WORK_IRQ ? SR_TRACK_IRQ : SR_TRACK_SOFTIRQ;

    return !cpu || (data && sr_timeline_add(&page->timeline, data->track + track, &span));
}

static bool on_work(void *context, const struct sr_work_run *run)
{
    struct sr_page *page = context;
    const struct sr_cases_key key = {run->work.work_class, work_name(page, &run->work)};
    const struct sr_cases one = {1,
                                 run->self_ns,
                                 run->self_ns,
                                 run->work.start_ns,
                                 run->end_ns,
                                 thread_number(run->thread),
                                 run->work.cpu};

    if (!key.id || (key.group != SR_WORK_ITEM && !draw_interrupt(page, run, key.id)))
        return false;
    return !sr_input_covers(page->input, run->work.start_ns) || add_case(&page->work, &key, &one);
}

static bool on_lock(void *context, const struct sr_lock_wait *wait)
{
    struct sr_page *page = context;
    const struct sr_cases_key key = {wait->flags, wait->kernel_stack};
    int64_t ns = wait->end_ns - wait->start_ns;
    const struct sr_cases one = {
        1, ns, ns, wait->start_ns, wait->end_ns, thread_number(wait->thread), wait->cpu};

    return !wait->finished || !sr_input_covers(page->input, wait->start_ns) ||
           add_case(&page->locks, &key, &one);
}

static bool on_loss(void *context, const struct sr_event *event)
{
    struct sr_page *page = context;
    struct sr_window window = page->timeline.window;
    int64_t start_ns = SR_MAX(event->time_ns, window.from_ns);
    int64_t end_ns = SR_MIN(event->time_ns + (int64_t)event->lost.duration_ns, window.to_ns);
    struct sr_loss_key key = {event->cpu, event->lost.cause, event->lost.classes & SR_CLASS_SCHED,
                              0};
    struct sr_cases *loss;

    if (end_ns < start_ns)
        return true;
    key.slot = page->losses.count < MOST_EXACT_LOSSES
                   ? (uint32_t)page->losses.count
                   : MOST_EXACT_LOSSES + column_of(page, start_ns);
    loss = sr_map_put(&page->losses, &key);
    if (!loss)
        return false;
    loss->start_ns = loss->end_ns ? SR_MIN(loss->start_ns, start_ns) : start_ns;
    loss->end_ns = SR_MAX(loss->end_ns, end_ns);
    loss->count += event->lost.count;
    return true;
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct sr_page *page = context;

    page->events += sr_input_covers(page->input, event->time_ns);
    return true;
}

/* The page shows a finding with a margin of a quarter on each side; this leaves room to pan. */
static struct sr_window focus_of(struct sr_window window)
{
    int64_t margin_ns = SR_MAX((window.to_ns - window.from_ns) / 2, SR_MS);

    return (struct sr_window){window.from_ns - margin_ns, window.to_ns + margin_ns};
}

static bool explain_findings(struct sr_page *page, struct sr_error *err)
{
    struct sr_case unexplained[SR_MAX_FOCUSES];
    size_t count = 0;

    if (!sr_find(page->input, false, &page->findings, err))
        return false;
    for (size_t i = 0; i < SR_MIN(page->findings.list.count, SR_MAX_FOCUSES); i++) {
        struct sr_finding *finding = &page->findings.list.items[i];

        page->timeline.focuses[page->timeline.focus_count++] = focus_of(finding->window);
        if (finding->tid == SR_NO_TID || finding->explanation.steps.count)
            continue;
        sr_explanation_free(&finding->explanation);
        finding->explanation = (struct sr_explanation){0};
        unexplained[count++] = (struct sr_case){
            .question = {.tid = finding->tid, .window = finding->window},
            .explanation = &finding->explanation,
        };
    }
    return sr_explain_all(page->input->reader, unexplained, count, err);
}

bool sr_page_gather(struct sr_page *page, struct sr_error *err)
{
    const struct sr_window window = {page->input->from_ns, page->input->to_ns};
    const struct sr_observer observer = {
        .context = page,
        .thread_data_bytes = sizeof(struct sr_page_thread),
        .cpu_data_bytes = sizeof(struct sr_page_cpu),
        .releases_threads = true,
        .interval = on_interval,
        .delay = on_delay,
        .cpu_interval = on_cpu_interval,
        .handover = on_handover,
        .migration = on_migration,
        .work = on_work,
        .lock = on_lock,
        .loss = on_loss,
        .event = on_event,
        .gone = sr_page_on_gone,
    };

    page->timeline.window = window;
    leave_room_for_threads(page, 0);
    page->column_ns = (window.to_ns - window.from_ns) / SR_HEAT_COLUMNS + 1;
    page->names.indexes = SR_MAP(uint32_t, uint32_t);
    page->object_names = SR_MAP(struct sr_object_key, uint32_t);
    page->work_names = SR_MAP(uint32_t[3], uint32_t);
    page->waits = SR_TOTALS(struct sr_wait_key, int64_t, sr_totals_add_ns);
    page->waits.max_bytes = WAITS_BYTES;
    page->heat = SR_MAP(struct sr_heat_key, struct sr_cases);
    page->work = page->locks = SR_MAP(struct sr_cases_key, struct sr_cases);
    page->losses = SR_MAP(struct sr_loss_key, struct sr_cases);
    if (!explain_findings(page, err))
        return false;
    page->names.dict = sr_dict_new();
    page->replay = sr_replay_new(page->input->reader, &observer);
    if (!page->names.dict || !page->replay || !list_involved_threads(page))
        return sr_fail_memory(err);
    /* As the tables do, since later events can change what the window held. */
    if (sr_replay_run(page->replay, SR_WHOLE_TRACE, err))
        return true;
    if (page->waits.error.kind)
        *err = page->waits.error;
    return false;
}

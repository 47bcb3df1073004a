/* Turns a replay's intervals into the spans of the timeline. */
#include "report/page/gather.h"
#include "report/words/object.h"

#define MOST_WORK_NAMES 1000
/* The objects of short sleeps may take only one part in so many of the objects' share. */
#define SHORT_OBJECTS_SHARE 4
#define SHORT_SLEEP_NS (10 * SR_MS)
#define OBJECT_KEY_BYTES 8
/* About what the series, the stacks and the lesser tables take of a full page. */
#define OTHERS_PERCENT 12

/* A wait makes about so many spans: its own, a run or none, and those of a CPU. */
#define SPANS_A_WAIT 2
#define WAITS_A_PACE 1024
/* Roughly what a span takes in the page: where many are mixed, and where none is. */
#define SPAN_BYTES 12
#define EXACT_SPAN_BYTES 8

void sr_spans_start(struct sr_gathering *gathering)
{
    const struct sr_page_data *data = &gathering->page->data;
    uint64_t used = sr_data_size(data) + data->name_bytes + sr_data_share(data, OTHERS_PERCENT);

    gathering->span_bytes = data->most_bytes - SR_MIN(used, data->most_bytes / 2);
    gathering->object_names = SR_MAP(struct sr_object_key, uint32_t);
    gathering->work_names = SR_MAP(uint32_t[3], uint32_t);
}

/* A trace that may fit whole must not lose detail to a cautious guess. */
void sr_spans_allow(struct sr_gathering *gathering, uint64_t bytes)
{
    struct sr_page *page = gathering->page;
    bool may_fit = page->wait_count * SPANS_A_WAIT <= bytes / EXACT_SPAN_BYTES;

    page->timeline.most_spans = (size_t)(bytes / (may_fit ? EXACT_SPAN_BYTES : SPAN_BYTES));
}

/* A trace that will not fit has its detail set by its first sixteenth, while that is cheap to
 * change. Later parts may need less, so the allowance runs ahead. */
static void keep_pace(struct sr_gathering *gathering)
{
    struct sr_timeline *timeline = &gathering->page->timeline;
    double seen = (double)gathering->waits_seen / (double)(gathering->page->wait_count + 1);
    double share = 1.0 / 16 + seen * 1.25;
    bool is_paced = gathering->page->wait_count * SPANS_A_WAIT > timeline->most_spans && share < 1;

    /* Each row needs a few spans, however short the time. */
    timeline->most_spans_yet =
        is_paced ? (size_t)((double)timeline->most_spans * share) + 2 * timeline->tracks.count : 0;
}

static uint32_t thread_number(const struct sr_thread *thread)
{
    return thread ? thread->index + 1 : 0;
}

static uint32_t cpu_number(uint32_t cpu)
{
    return cpu == SR_NO_CPU ? 0 : cpu + 1;
}

static uint32_t work_name(struct sr_gathering *gathering, const struct sr_kernel_work *work)
{
    struct sr_page_data *data = &gathering->page->data;
    bool numbered = !work->name && work->work_class != SR_WORK_ITEM;
    uint32_t key[3] = {work->work_class, work->name, numbered ? work->number : 0};
    uint32_t *number = sr_map_find(&gathering->work_names, key);

    if (number)
        return *number;
    if (gathering->work_names.count >= MOST_WORK_NAMES)
        return sr_data_add_name(data, "(others)");
    number = sr_map_put(&gathering->work_names, key);
    data->out_of_memory |= !number;
    return number ? *number = sr_data_add_name(data, sr_replay_work_name(gathering->replay, work))
                  : 0;
}

/* 0 if there is no room for it. */
static uint32_t object_name(struct sr_gathering *gathering, const struct sr_object *object,
                            int64_t ns)
{
    struct sr_page_data *data = &gathering->page->data;
    bool is_held = object->holder && sr_object_is_lock(object->kind);
    struct sr_object_key key = sr_object_key_of(object, is_held);
    uint32_t *known = sr_map_find(&gathering->object_names, &key);
    size_t before = data->name_bytes;
    struct sr_phrase phrase = {0};
    char *words = NULL;

    if (known || !sr_object_key_is_set(&key) ||
        gathering->object_bytes >
            sr_data_share(data, SR_SHARE_OBJECTS) / (ns < SHORT_SLEEP_NS ? SHORT_OBJECTS_SHARE : 1))
        return known ? *known : 0;
    sr_say_object_key(&phrase, gathering->page->input->dict, &key);
    if (sr_phrase_take(&phrase, &words) && (known = sr_map_put(&gathering->object_names, &key)))
        *known = sr_data_add_name(data, words);
    free(words);
    data->out_of_memory |= !known;
    gathering->object_bytes += data->name_bytes - before + OBJECT_KEY_BYTES;
    return known ? *known : 0;
}

static uint32_t notes_of(const struct sr_interval *interval)
{
    const uint32_t cut = SR_INTERVAL_CUT_START | SR_INTERVAL_CUT_END | SR_INTERVAL_FOUND;
    uint32_t flags = interval->flags;

    return !flags ? 0
                  : (flags & SR_INTERVAL_IOWAIT ? SR_SPAN_IOWAIT : 0) |
                        (flags & SR_INTERVAL_INFERRED ? SR_SPAN_INFERRED : 0) |
                        (flags & SR_INTERVAL_PREEMPTED ? SR_SPAN_PREEMPTED : 0) |
                        (flags & SR_INTERVAL_LOST ? SR_SPAN_LOST : 0) |
                        (flags & SR_INTERVAL_ANOMALY ? SR_SPAN_ANOMALY : 0) |
                        (flags & cut ? SR_SPAN_CUT : 0);
}

static void note_wake(struct sr_gathering *gathering, const struct sr_wake *wake,
                      struct sr_track_span *span)
{
    span->notes |= SR_SPAN_WOKEN | (wake->timer ? SR_SPAN_TIMER : 0);
    span->wait.context = wake->context;
    span->wait.wake_cpu = cpu_number(wake->cpu);
    if (wake->context == SR_CONTEXT_TASK)
        span->wait.waker = thread_number(wake->waker);
    else if (wake->source.work_class != SR_WORK_NONE)
        span->wait.waker = work_name(gathering, &wake->source);
}

static void note_object(struct sr_gathering *gathering, const struct sr_object *object, int64_t ns,
                        struct sr_track_span *span)
{
    bool is_end = object->kind == SR_OBJECT_THREAD || object->kind == SR_OBJECT_CHILD;

    span->wait.object = object_name(gathering, object, ns);
    if (!span->wait.object)
        return;
    span->wait.holder = thread_number(object->holder);
    span->notes |= SR_SPAN_OBJECT | (object->is_ready ? SR_SPAN_READY : 0) |
                   (sr_object_is_lock(object->kind) ? SR_SPAN_LOCK
                    : is_end                        ? 0
                                                    : SR_SPAN_PEER);
}

bool sr_spans_see_interval(struct sr_gathering *gathering, const struct sr_interval *interval)
{
    struct sr_page *page = gathering->page;
    struct sr_page_thread *thread = sr_page_thread_of(gathering, interval->thread);
    int64_t ns = sr_window_overlap(page->window, interval->start_ns, interval->end_ns);
    struct sr_track_span span;

    if (!thread)
        return false;
    thread->lifetime_ns += ns;
    if (ns && interval->state != SR_RUNNING && ++gathering->waits_seen % WAITS_A_PACE == 0)
        keep_pace(gathering);
    if (interval->state != SR_SLEEPING && interval->state != SR_UNKNOWN)
        thread->active_ns += ns;
    span.start_ns = interval->start_ns;
    span.end_ns = interval->end_ns;
    span.who = cpu_number(interval->cpu);
    span.kind = (uint8_t)interval->state;
    span.notes = notes_of(interval);
    if (sr_timeline_absorb(&page->timeline, thread->track, &span))
        return true;
    span.wait = (struct sr_span_wait){.place = {interval->kernel_stack, interval->user_stack}};
    if (interval->stack_source != SR_STACKS_TAKEN)
        span.notes |=
            interval->stack_source == SR_STACKS_PRESUMED ? SR_SPAN_PRESUMED : SR_SPAN_UNSAMPLED;
    if (interval->object && ns)
        note_object(gathering, interval->object, ns, &span);
    if (interval->wake && interval->state >= SR_SLEEPING && interval->end_ns <= page->window.to_ns)
        note_wake(gathering, interval->wake, &span);
    return sr_timeline_add(&page->timeline, thread->track, &span);
}

static bool add_plain(struct sr_timeline *timeline, size_t track, struct sr_window when,
                      uint32_t who, uint8_t kind)
{
    struct sr_track_span span;

    span.start_ns = when.from_ns;
    span.end_ns = when.to_ns;
    span.who = who;
    span.kind = kind;
    span.notes = 0;
    if (sr_timeline_absorb(timeline, track, &span))
        return true;
    span.wait = (struct sr_span_wait){0};
    return sr_timeline_add(timeline, track, &span);
}

bool sr_spans_see_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct sr_gathering *gathering = context;
    struct sr_page_cpu *cpu = sr_page_cpu_of(gathering, interval->cpu);

    return cpu && add_plain(&gathering->page->timeline, cpu->track,
                            (struct sr_window){interval->start_ns, interval->end_ns},
                            thread_number(interval->thread), (uint8_t)interval->use);
}

bool sr_spans_see_work(struct sr_gathering *gathering, const struct sr_work_run *run)
{
    const struct sr_kernel_work *work = &run->work;
    const struct sr_cpu *cpu =
        work->work_class == SR_WORK_ITEM ? NULL : sr_replay_find_cpu(gathering->replay, work->cpu);
    struct sr_page_cpu *own = cpu ? sr_page_cpu_of(gathering, cpu) : NULL;

    return !cpu || (own && add_plain(&gathering->page->timeline,
                                     own->track + (work->work_class == SR_WORK_IRQ ? 1 : 2),
                                     (struct sr_window){work->start_ns, run->end_ns},
                                     work_name(gathering, work), 0));
}

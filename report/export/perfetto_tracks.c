/* What ftrace has no event for, as slices: waits with their stacks, throttling, lock contention,
 * and unknown or sampled time. Also processes and samples. */
#include "report/export/perfetto.h"

#include "format/loss.h"
#include "report/requests/words.h"
#include "report/words/object.h"

#include <inttypes.h>

/* Requests that overlap all of these share the last. */
#define MAX_REQUEST_LANES 4096
/* Perfetto's samples have no weight, so one is repeated. A file can claim any; rec's is 4. */
#define MAX_SAMPLE_COPIES 64

/* clang-format off */
enum {
    TREE_PROCESS = 1, TREE_THREAD = 2,
    PROCESS_ID = 1, PROCESS_PARENT = 2, PROCESS_COMMAND = 3,
    THREAD_ID = 1, THREAD_PROCESS = 3,
    TRACK_UUID = 1, TRACK_NAME = 2, TRACK_THREAD = 4, TRACK_PARENT = 5,
    OWNER_PROCESS = 1, OWNER_THREAD = 2,
    EVENT_ANNOTATION = 4, EVENT_TYPE = 9, EVENT_TRACK = 11, EVENT_NAME = 23, EVENT_CALLSTACK = 56,
    SLICE_BEGIN = 1, SLICE_END = 2,
    ANNOTATION_TEXT = 6, ANNOTATION_NAME = 10,
    SAMPLE_CPU = 1, SAMPLE_PROCESS = 2, SAMPLE_THREAD = 3, SAMPLE_CALLSTACK = 4, SAMPLE_MODE = 5,
    MODE_KERNEL = 1, MODE_USER = 2,
};
/* clang-format on */

enum track {
    THREAD_ITSELF = 1,
    THREAD_WAITS,
    THREAD_LOCKS,
    CPU_NOTES,
    CPU_LOCKS,
    THREAD_REQUESTS,
    SHARED_REQUESTS,
    THREAD_LATENESS,
    CPU_SAMPLING,
};

static const char *const track_names[] = {
    [THREAD_WAITS] = "Waits",    [THREAD_LOCKS] = "Locks",         [THREAD_REQUESTS] = "Requests",
    [CPU_NOTES] = "notes",       [CPU_LOCKS] = "locks while idle", [THREAD_LATENESS] = "Lateness",
    [CPU_SAMPLING] = "sampling",
};

struct slice {
    int64_t start_ns, end_ns;
    const char *name;
    uint32_t kernel_stack, user_stack;
    bool has_presumed_stacks;
    const char *detail_name, *detail; /* No detail is NULL. */
    const struct sr_object *object;
};

static bool is_shown(const struct sr_perfetto *perfetto, int64_t start_ns, int64_t end_ns)
{
    return end_ns > perfetto->input->from_ns && start_ns < perfetto->input->to_ns &&
           end_ns > start_ns;
}

/* It has no name for the thread, since that would outrank every later rename. */
void sr_perfetto_describe(struct sr_perfetto *perfetto, const struct sr_thread *thread,
                          const struct sr_thread *parent)
{
    uint32_t tid = sr_perfetto_tid(perfetto, thread),
             process = sr_perfetto_process(perfetto, thread);
    struct sr_proto *packet = sr_perfetto_begin(perfetto, SR_PACKET_PROCESS_TREE,
                                                sr_perfetto_known_from(perfetto, thread));
    size_t mark = sr_proto_begin(packet, TREE_THREAD);

    sr_proto_uint(packet, THREAD_ID, tid);
    sr_proto_uint(packet, THREAD_PROCESS, process);
    sr_proto_end(packet, mark);
    if (process == tid) {
        mark = sr_proto_begin(packet, TREE_PROCESS);
        sr_proto_uint(packet, PROCESS_ID, tid);
        sr_proto_uint(packet, PROCESS_PARENT,
                      parent && parent->start_ns <= thread->start_ns
                          ? sr_perfetto_process(perfetto, parent)
                          : 0);
        sr_proto_text(packet, PROCESS_COMMAND, sr_replay_thread_name(perfetto->replay, thread));
        sr_proto_end(packet, mark);
    }
    sr_perfetto_end(perfetto);
}

static uint64_t uuid_of(enum track track, uint32_t index)
{
    return (uint64_t)index << 8 | track;
}

/* The packet to finish, or NULL if the track has been declared already. */
static struct sr_proto *declare(struct sr_perfetto *perfetto, unsigned *declared, enum track track,
                                uint32_t index, int64_t time_ns)
{
    if (*declared >> track & 1)
        return NULL;
    *declared |= 1U << track;

    struct sr_proto *packet = sr_perfetto_begin(perfetto, SR_PACKET_TRACK_DESCRIPTOR, time_ns);

    sr_proto_uint(packet, TRACK_UUID, uuid_of(track, index));
    return packet;
}

static uint64_t thread_track(struct sr_perfetto *perfetto, const struct sr_thread *thread,
                             enum track track)
{
    struct sr_perfetto_thread *marks = thread->data;
    struct sr_proto *packet = declare(perfetto, &marks->tracks, THREAD_ITSELF, thread->index,
                                      sr_perfetto_known_from(perfetto, thread));

    if (packet) {
        size_t mark = sr_proto_begin(packet, TRACK_THREAD);

        sr_proto_uint(packet, OWNER_PROCESS, sr_perfetto_process(perfetto, thread));
        sr_proto_uint(packet, OWNER_THREAD, sr_perfetto_tid(perfetto, thread));
        sr_proto_end(packet, mark);
        sr_perfetto_end(perfetto);
    }
    if ((packet = declare(perfetto, &marks->tracks, track, thread->index,
                          sr_perfetto_known_from(perfetto, thread)))) {
        sr_proto_text(packet, TRACK_NAME, track_names[track]);
        sr_proto_uint(packet, TRACK_PARENT, uuid_of(THREAD_ITSELF, thread->index));
        sr_perfetto_end(perfetto);
    }
    return uuid_of(track, thread->index);
}

static uint64_t cpu_track_by_id(struct sr_perfetto *perfetto, unsigned *declared, uint32_t cpu,
                                enum track track)
{
    struct sr_proto *packet = declare(perfetto, declared, track, cpu, -1);
    char name[48];

    if (packet) {
        snprintf(name, sizeof(name), "CPU %" PRIu32 " %s", cpu, track_names[track]);
        sr_proto_text(packet, TRACK_NAME, name);
        sr_perfetto_end(perfetto);
    }
    return uuid_of(track, cpu);
}

static uint64_t cpu_track(struct sr_perfetto *perfetto, const struct sr_cpu *cpu, enum track track)
{
    struct sr_perfetto_cpu *marks = cpu->data;

    return cpu_track_by_id(perfetto, &marks->tracks, cpu->id, track);
}

static struct sr_proto *begin_event(struct sr_perfetto *perfetto, uint64_t track, unsigned type,
                                    int64_t time_ns)
{
    struct sr_proto *packet = sr_perfetto_begin(perfetto, SR_PACKET_TRACK_EVENT, time_ns);

    sr_proto_uint(packet, EVENT_TYPE, type);
    sr_proto_uint(packet, EVENT_TRACK, track);
    return packet;
}

static void annotate(struct sr_proto *packet, const char *name, const char *text)
{
    size_t mark = sr_proto_begin(packet, EVENT_ANNOTATION);

    sr_proto_text(packet, ANNOTATION_NAME, name);
    sr_proto_text(packet, ANNOTATION_TEXT, text);
    sr_proto_end(packet, mark);
}

static void annotate_object(const struct sr_perfetto *perfetto, struct sr_proto *packet,
                            const struct sr_object *object)
{
    struct sr_phrase phrase = {0};
    char *words = NULL, tid[16];

    sr_say_object(&phrase, perfetto->input->dict, object, true);
    if (sr_phrase_take(&phrase, &words))
        annotate(packet, "object", words);
    else
        packet->failed = true;
    free(words);
    if (!object->holder)
        return;
    snprintf(tid, sizeof(tid), "%" PRIu32, object->holder->tid);
    annotate(packet, "holder", sr_replay_thread_name(perfetto->replay, object->holder));
    annotate(packet, "holder_tid", tid);
}

static bool put_slice(struct sr_perfetto *perfetto, uint64_t track, const struct slice *slice)
{
    const struct sr_input *input = perfetto->input;
    uint64_t callstack = sr_perfetto_callstack(perfetto, slice->kernel_stack, slice->user_stack);
    struct sr_proto *packet =
        begin_event(perfetto, track, SLICE_BEGIN, SR_MAX(slice->start_ns, input->from_ns));

    sr_proto_text(packet, EVENT_NAME, slice->name);
    if (callstack)
        sr_proto_uint(packet, EVENT_CALLSTACK, callstack);
    if (slice->has_presumed_stacks)
        annotate(packet, "stacks", "presumed");
    if (slice->detail)
        annotate(packet, slice->detail_name, slice->detail);
    if (slice->object)
        annotate_object(perfetto, packet, slice->object);
    sr_perfetto_end(perfetto);
    begin_event(perfetto, track, SLICE_END, SR_MIN(slice->end_ns, input->to_ns));
    sr_perfetto_end(perfetto);
    return !packet->failed;
}

/* Perfetto's own states lack stacks and quotas, and last through lost events. */
static bool adds_to_states(const struct sr_perfetto *perfetto, const struct sr_interval *interval)
{
    const struct sr_perfetto_thread *marks = interval->thread->data;

    if (interval->state == SR_UNKNOWN)
        return interval->flags & (SR_INTERVAL_LOST | SR_INTERVAL_ANOMALY) ||
               interval->thread->forked ||
               interval->start_ns > SR_MAX(perfetto->input->from_ns, interval->thread->start_ns);
    if (interval->state == SR_THROTTLED || marks->doubtful)
        return true;
    if (interval->state == SR_RUNNABLE && !(interval->flags & SR_INTERVAL_PREEMPTED))
        return false;
    return interval->kernel_stack || interval->user_stack || interval->object;
}

bool sr_perfetto_on_interval(void *context, const struct sr_interval *interval)
{
    struct sr_perfetto *perfetto = context;
    const struct sr_replay_cgroup *cgroup =
        interval->state == SR_THROTTLED ? interval->cgroup : NULL;
    struct slice slice = {
        .end_ns = interval->end_ns,
        .name = sr_state_names[interval->state],
        .kernel_stack = interval->kernel_stack,
        .user_stack = interval->user_stack,
        .has_presumed_stacks = interval->stack_source == SR_STACKS_PRESUMED,
        .detail_name = "cgroup",
        .detail = cgroup ? sr_dict_string(perfetto->input->dict, cgroup->path) : NULL,
        .object = interval->object,
    };

    sr_perfetto_follow(perfetto, interval);
    slice.start_ns = SR_MAX(interval->start_ns, sr_perfetto_known_from(perfetto, interval->thread));
    return !is_shown(perfetto, slice.start_ns, slice.end_ns) ||
           !adds_to_states(perfetto, interval) ||
           put_slice(perfetto, thread_track(perfetto, interval->thread, THREAD_WAITS), &slice);
}

/* From when its timer was due until it ran. Slices on a track must not overlap. */
bool sr_perfetto_on_delay(void *context, const struct sr_delay *delay)
{
    struct sr_perfetto *perfetto = context;
    struct sr_perfetto_thread *marks = delay->thread->data;
    int64_t late_ns = sr_lateness_ns(delay);
    const struct slice slice = {.start_ns = SR_MAX(delay->end_ns - late_ns, marks->late_end_ns),
                                .end_ns = delay->end_ns,
                                .name = "late"};

    if (late_ns < 0 || !is_shown(perfetto, slice.start_ns, slice.end_ns))
        return true;
    marks->late_end_ns = slice.end_ns;
    return put_slice(perfetto, thread_track(perfetto, delay->thread, THREAD_LATENESS), &slice);
}

bool sr_perfetto_on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct sr_perfetto *perfetto = context;
    const struct slice slice = {.start_ns = interval->start_ns,
                                .end_ns = interval->end_ns,
                                .name = sr_cpu_use_names[interval->use]};

    if (!is_shown(perfetto, slice.start_ns, slice.end_ns) || interval->use == SR_USE_IDLE ||
        interval->use == SR_USE_BUSY)
        return true;
    return put_slice(perfetto, cpu_track(perfetto, interval->cpu, CPU_NOTES), &slice);
}

bool sr_perfetto_on_lock(void *context, const struct sr_lock_wait *wait)
{
    struct sr_perfetto *perfetto = context;
    const struct sr_cpu *cpu = sr_replay_find_cpu(perfetto->replay, wait->cpu);
    const char *lock_name = sr_dict_string(perfetto->input->dict, wait->name);
    char name[128];
    const struct slice slice = {
        .start_ns = wait->start_ns,
        .end_ns = wait->end_ns,
        .name = name,
        .kernel_stack = wait->kernel_stack,
        .user_stack = wait->user_stack,
        .detail_name = "owner",
        .detail = wait->owner ? sr_replay_thread_name(perfetto->replay, wait->owner) : NULL,
    };

    if (!is_shown(perfetto, slice.start_ns, slice.end_ns) || (!wait->thread && !cpu))
        return true;
    snprintf(name, sizeof(name), "%s%s%s", sr_lock_type_name(wait->flags), lock_name ? " " : "",
             lock_name ? lock_name : "");
    return put_slice(perfetto,
                     wait->thread ? thread_track(perfetto, wait->thread, THREAD_LOCKS)
                                  : cpu_track(perfetto, cpu, CPU_LOCKS),
                     &slice);
}

/* Slices on one track must nest, so a request takes the first that is free. 0 if memory ran out. */
static uint64_t shared_request_track(struct sr_perfetto *perfetto, const struct slice *slice)
{
    size_t lane = 0, count = perfetto->request_lanes.count;

    while (lane < SR_MIN(count, MAX_REQUEST_LANES - 1) &&
           perfetto->request_lanes.items[lane] > slice->start_ns)
        lane++;
    if (lane == count) {
        if (!sr_array_push(&perfetto->request_lanes, 0))
            return 0;
        sr_proto_text(declare(perfetto, &(unsigned){0}, SHARED_REQUESTS, (uint32_t)lane, -1),
                      TRACK_NAME, "Requests");
        sr_perfetto_end(perfetto);
    }
    perfetto->request_lanes.items[lane] = slice->end_ns;
    return uuid_of(SHARED_REQUESTS, (uint32_t)lane);
}

bool sr_perfetto_on_request(void *context, const struct sr_request *request)
{
    struct sr_perfetto *perfetto = context;
    const struct sr_thread *thread = sr_replay_find_thread(perfetto->replay, request->tid);
    struct sr_perfetto_thread *marks = thread ? thread->data : NULL;
    char id[24];
    const struct slice slice = {.start_ns = request->start_ns,
                                .end_ns = request->end_ns,
                                .name = sr_request_name(perfetto->input->dict, request->name),
                                .detail_name = "id",
                                .detail = request->has_id ? id : NULL};
    uint64_t track;

    if (!sr_request_is_timed(request) || !is_shown(perfetto, slice.start_ns, slice.end_ns))
        return true;
    snprintf(id, sizeof(id), "%" PRIu64, request->id);
    if (marks && !thread->exited && !request->has_moved &&
        marks->request_end_ns <= slice.start_ns) {
        marks->request_end_ns = slice.end_ns;
        track = thread_track(perfetto, thread, THREAD_REQUESTS);
    } else {
        track = shared_request_track(perfetto, &slice);
    }
    return track && put_slice(perfetto, track, &slice);
}

bool sr_perfetto_on_sample(void *context, const struct sr_thread *thread,
                           const struct sr_event *event)
{
    struct sr_perfetto *perfetto = context;
    const struct sr_sample *sample = &event->sample;

    if (!thread || thread->exited || !sr_input_covers(perfetto->input, event->time_ns) ||
        event->cpu >= SR_PERFETTO_MAX_CPUS)
        return true;

    uint64_t callstack = sr_perfetto_callstack(perfetto, sample->kernel_stack, sample->user_stack);

    for (uint32_t i = 0; i < SR_MIN(sr_sample_weight(sample), MAX_SAMPLE_COPIES); i++) {
        struct sr_proto *packet =
            sr_perfetto_begin(perfetto, SR_PACKET_PERF_SAMPLE, event->time_ns);

        sr_proto_uint(packet, SAMPLE_CPU, event->cpu);
        sr_proto_uint(packet, SAMPLE_PROCESS, sr_perfetto_process(perfetto, thread));
        sr_proto_uint(packet, SAMPLE_THREAD, sr_perfetto_tid(perfetto, thread));
        if (callstack)
            sr_proto_uint(packet, SAMPLE_CALLSTACK, callstack);
        sr_proto_uint(packet, SAMPLE_MODE, sample->kernel_stack ? MODE_KERNEL : MODE_USER);
        sr_perfetto_end(perfetto);
    }
    return !perfetto->packet.failed;
}

bool sr_perfetto_mark_sampling(void *context, const struct sr_event *event)
{
    struct sr_perfetto *perfetto = context;

    if (event->type != SR_EVENT_SAMPLED || event->cpu >= SR_PERFETTO_MAX_CPUS)
        return true;

    const struct sr_loss_text words = sr_sampling_describe(event->sampled.flags);
    const struct slice slice = {.start_ns = event->time_ns,
                                .end_ns = event->time_ns + (int64_t)event->sampled.duration_ns,
                                .name = words.text};

    return !*words.text || !is_shown(perfetto, slice.start_ns, slice.end_ns) ||
           put_slice(perfetto,
                     cpu_track_by_id(perfetto, &perfetto->sampled_tracks[event->cpu], event->cpu,
                                     CPU_SAMPLING),
                     &slice);
}

#include "report/why/suspects.h"

#include "report/replay/select.h"
#include "report/why/place.h"

#include <string.h>

#define MIN_THROTTLED_NS (5 * SR_MS)
#define LONG_BLOCK_NS (50 * SR_MS)
#define MUCH_IO_NS (50 * SR_MS)
#define MUCH_IO_PERCENT 3
#define MIN_WAITS_FOR_USUAL 8

struct group_key {
    uint64_t symptom, group;
};

static struct sr_scanned *scanned(const struct sr_thread *thread)
{
    return thread->data;
}

bool sr_suspects_add(struct sr_suspects *suspects, uint64_t group, struct sr_suspect suspect)
{
    size_t *place = sr_map_put(&suspects->groups, &(struct group_key){suspect.symptom, group});
    struct sr_suspect *known, merged;

    if (!place)
        return false;
    if (!*place) {
        suspect.order = suspects->list.count;
        suspect.thread_count = 1;
        *place = suspect.order + 1;
        return sr_array_push(&suspects->list, suspect);
    }
    known = &suspects->list.items[*place - 1];
    merged = sr_stall_tally_worst_ns(&suspect.tally) > sr_stall_tally_worst_ns(&known->tally)
                 ? suspect
                 : *known;
    merged.order = known->order;
    merged.thread_count = known->thread_count + (suspect.thread != known->thread);
    merged.tally = known->tally;
    sr_stall_tally_merge(&merged.tally, &suspect.tally);
    *known = merged;
    return true;
}

static bool is_selected(const struct sr_scan *scan, const struct sr_thread *thread)
{
    return sr_filter_has_thread(&scan->input->call->filter, scan->replay, thread);
}

/* The recorder's own waits are of no interest, though it can be a culprit. */
static bool is_victim(const struct sr_scan *scan, const struct sr_thread *thread)
{
    return !(thread && (thread->flags & SR_THREAD_RECORDER)) && is_selected(scan, thread);
}

static uint64_t name_group(const struct sr_scan *scan, const struct sr_thread *thread)
{
    const char *name = sr_replay_thread_name(scan->replay, thread);

    return sr_hash_bytes(name, strlen(name));
}

static bool add_stalls(const struct sr_scan *scan, size_t index, struct sr_suspects *out)
{
    const struct sr_stall_key *key = sr_map_key_at(&scan->stalls, index);
    const struct sr_stalls *stalls = sr_map_value_at(&scan->stalls, index);
    const struct sr_thread *thread =
        key->thread == UINT32_MAX ? NULL : sr_replay_thread_at(scan->replay, key->thread);
    struct sr_suspect suspect = {.symptom = (enum sr_symptom)key->symptom,
                                 .thread = thread,
                                 .tally = stalls->tally,
                                 .usual_ns = -1,
                                 .work = stalls->work};

    if (key->symptom == SR_SYMPTOM_INTERRUPT)
        return !is_selected(scan, thread) ||
               sr_suspects_add(out, (uint64_t)key->detail << 32 | key->number, suspect);
    if (!is_victim(scan, thread))
        return true;
    if (key->symptom == SR_SYMPTOM_THROTTLED)
        return sr_stall_tally_worst_ns(&stalls->tally) < MIN_THROTTLED_NS ||
               sr_suspects_add(out, key->detail, suspect);
    return sr_suspects_add(out, name_group(scan, thread), suspect);
}

/* The median, if the worst wait is far beyond it and beyond most others; or -1. */
static int64_t usual_wait(const struct sr_waits *waits)
{
    int64_t worst_ns = sr_stall_tally_worst_ns(&waits->slow), median_ns;

    if (!waits->slow.count || waits->lengths.count < MIN_WAITS_FOR_USUAL)
        return -1;
    median_ns = sr_histogram_percentile(&waits->lengths, 500);
    return median_ns <= worst_ns / 20 &&
                   sr_histogram_percentile(&waits->lengths, 750) <= worst_ns / 5
               ? median_ns
               : -1;
}

/* A majority vote, by time. */
static void add_io(struct sr_scanned *thread, uint32_t user_stack, int64_t ns)
{
    thread->io_ns += ns;
    thread->io_lead_ns += user_stack == thread->io_stack ? ns : -ns;
    if (thread->io_lead_ns < 0) {
        thread->io_stack = user_stack;
        thread->io_lead_ns = -thread->io_lead_ns;
    }
}

/* A thread's main wait is where it spends most of its ordinary sleep: where it idles. */
static void find_main_waits(const struct sr_scan *scan)
{
    for (size_t i = 0; i < scan->waits.count; i++) {
        const struct sr_wait_key *key = sr_map_key_at(&scan->waits, i);
        const struct sr_waits *waits = sr_map_value_at(&scan->waits, i);
        struct sr_scanned *thread = scanned(sr_replay_thread_at(scan->replay, key->thread));
        int64_t ns = usual_wait(waits) < 0 ? waits->all.total_ns
                                           : waits->lengths.total_ns - waits->slow.total_ns;

        if (key->wait_class == SR_WAIT_IO)
            add_io(thread, key->user_stack, waits->all.total_ns);
        if (key->wait_class <= SR_WAIT_TIMER && ns >= thread->main_wait_ns) {
            thread->main_wait_ns = ns;
            thread->main_waits = waits->place;
        }
    }
}

static enum sr_habit habit_at(const struct sr_scan *scan, const struct sr_wait_key *key)
{
    return sr_place_wait(scan->input->dict, key->kernel_stack, key->user_stack).habit;
}

static bool is_event_loop(const struct sr_scan *scan, const struct sr_thread *thread)
{
    size_t place = thread ? scanned(thread)->main_waits : 0;

    return place && habit_at(scan, sr_map_key_at(&scan->waits, place - 1)) == SR_HABIT_EVENTS;
}

/* A client that waits for an answer and a server that waits for a request leave the same events.
 * They differ in where they wait, and in whether that is where they spend their spare time. */
static enum sr_symptom judge_long_wait(const struct sr_scan *scan, const struct sr_waits *waits,
                                       enum sr_habit habit, struct sr_suspect *suspect)
{
    bool idles_here = scanned(suspect->thread)->main_waits == waits->place;
    bool converses = waits->replies >= waits->lengths.count / 2;
    bool with_server = is_event_loop(scan, waits->worst_waker);
    bool believed;

    if (habit == SR_HABIT_PATIENT || waits->worst_waker != waits->usual_waker)
        return SR_SYMPTOM_IDLE_LOOP;
    if (habit == SR_HABIT_EVENTS) {
        believed = converses && with_server;
        suspect->needs_obstacle = true;
    } else if (habit == SR_HABIT_CONDITION) {
        believed = converses && !idles_here;
        suspect->needs_obstacle = true;
    } else {
        believed = converses || !idles_here;
        suspect->needs_obstacle = idles_here && !with_server;
    }
    return believed ? SR_SYMPTOM_UNUSUAL : SR_SYMPTOM_IDLE_LOOP;
}

/* Where most of it is at one place, a stray wait elsewhere must not give the finding its name. */
static bool has_much_io(const struct sr_scan *scan, const struct sr_thread *thread,
                        uint32_t user_stack)
{
    int64_t io_ns = scanned(thread)->io_ns;

    if (user_stack != scanned(thread)->io_stack && scanned(thread)->io_lead_ns >= io_ns / 2)
        return false;
    return io_ns >= MUCH_IO_NS &&
           io_ns >= sr_window_overlap(scan->window, thread->start_ns, thread->end_ns) / 100 *
                        MUCH_IO_PERCENT;
}

/* SR_SYMPTOMS if there is nothing to say. */
static enum sr_symptom judge_waits(const struct sr_scan *scan, const struct sr_waits *waits,
                                   struct sr_suspect *suspect)
{
    const struct sr_wait_key *key = &suspect->place;
    int64_t worst_ns = sr_stall_tally_worst_ns(&waits->all);
    enum sr_habit habit = worst_ns >= SR_LONG_WAIT_NS ? habit_at(scan, key) : SR_HABIT_UNKNOWN;

    suspect->tally = waits->all;
    if (waits->throughout && worst_ns >= SR_MIN_STUCK_NS &&
        (key->wait_class >= SR_WAIT_BLOCKED || habit == SR_HABIT_MUTEX))
        return SR_SYMPTOM_STUCK;
    /* Waiting on behalf of others is what kernel threads are for. */
    if (key->wait_class == SR_WAIT_TIMER || (suspect->thread->flags & SR_THREAD_KERNEL))
        return SR_SYMPTOMS;
    if (key->wait_class == SR_WAIT_IO)
        return worst_ns >= LONG_BLOCK_NS || has_much_io(scan, suspect->thread, key->user_stack)
                   ? SR_SYMPTOM_IO
                   : SR_SYMPTOMS;
    if (waits->slow.count && sr_stall_tally_worst_ns(&waits->slow) == worst_ns)
        suspect->tally = waits->slow;
    suspect->usual_ns = usual_wait(waits);
    if (habit == SR_HABIT_MUTEX || habit == SR_HABIT_KERNEL_LOCK)
        return SR_SYMPTOM_MUTEX;
    if (key->wait_class == SR_WAIT_BLOCKED)
        return worst_ns >= LONG_BLOCK_NS ? SR_SYMPTOM_BLOCKED : SR_SYMPTOMS;
    suspect->tally = waits->slow;
    return suspect->usual_ns < 0 ? SR_SYMPTOMS : judge_long_wait(scan, waits, habit, suspect);
}

static bool add_waits(const struct sr_scan *scan, size_t index, struct sr_suspects *out)
{
    const struct sr_wait_key *key = sr_map_key_at(&scan->waits, index);
    struct sr_suspect suspect = {
        .thread = sr_replay_thread_at(scan->replay, key->thread), .usual_ns = -1, .place = *key};
    uint64_t group;

    suspect.symptom = judge_waits(scan, sr_map_value_at(&scan->waits, index), &suspect);
    if (suspect.symptom == SR_SYMPTOMS || !is_victim(scan, suspect.thread))
        return true;
    group = name_group(scan, suspect.thread);
    /* Threads that are stuck at one place share a cause, whatever their names. */
    if (suspect.symptom == SR_SYMPTOM_STUCK && key->kernel_stack)
        group = key->kernel_stack;
    else if (suspect.symptom == SR_SYMPTOM_UNUSUAL || suspect.symptom == SR_SYMPTOM_MUTEX)
        group += key->user_stack;
    return sr_suspects_add(out, group, suspect);
}

static bool add_trigger(const struct sr_scan *scan, struct sr_suspects *out)
{
    const struct sr_trigger *trigger = &scan->trigger.trigger;
    struct sr_window stall = scan->triggering_stall;
    struct sr_suspect suspect = {
        .symptom = SR_SYMPTOM_TRIGGER,
        .tally = {1, stall.to_ns - stall.from_ns, stall, trigger->tid, SR_NO_CPU},
        .usual_ns = -1,
    };

    if (!scan->trigger.type || trigger->kind == SR_TRIGGER_SIGNAL)
        return true;
    suspect.thread = sr_replay_find_thread(scan->replay, trigger->tid);
    return !suspect.thread || !is_selected(scan, suspect.thread) ||
           sr_suspects_add(out, 0, suspect);
}

/* Of the suspects that turn out to share a cause, the first tells the story. */
static int precedence(const struct sr_suspect *suspect)
{
    if (suspect->symptom == SR_SYMPTOM_TRIGGER)
        return 0;
    if (suspect->symptom == SR_SYMPTOM_IDLE_LOOP)
        return 4;
    if (suspect->symptom == SR_SYMPTOM_INTERRUPT)
        return 2;
    return suspect->thread->flags & SR_THREAD_KERNEL ? 3 : 1;
}

static int compare_suspects(const void *a, const void *b)
{
    const struct sr_suspect *left = a, *right = b;
    int64_t left_ns = sr_stall_tally_worst_ns(&left->tally),
            right_ns = sr_stall_tally_worst_ns(&right->tally);

    if (precedence(left) != precedence(right))
        return precedence(left) - precedence(right);
    if (left_ns != right_ns)
        return left_ns > right_ns ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

bool sr_suspects_list(const struct sr_scan *scan, struct sr_suspects *out)
{
    bool ok;

    *out = (struct sr_suspects){.groups = SR_MAP(struct group_key, size_t)};
    find_main_waits(scan);
    ok = add_trigger(scan, out) && sr_suspects_add_storms(scan, out);
    for (size_t i = 0; ok && i < scan->stalls.count; i++)
        ok = add_stalls(scan, i, out);
    for (size_t i = 0; ok && i < scan->waits.count; i++)
        ok = add_waits(scan, i, out);
    sr_array_sort(&out->list, compare_suspects);
    return ok;
}

void sr_suspects_free(struct sr_suspects *suspects)
{
    sr_array_free(&suspects->list);
    sr_map_free(&suspects->groups);
}

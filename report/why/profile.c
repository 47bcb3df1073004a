#include "report/why/profile.h"

#include "report/replay/frames.h"
#include "report/replay/select.h"
#include "report/spill/totals.h"
#include "report/why/place.h"

#include <stdio.h>
#include <string.h>

#define NO_THREAD UINT32_MAX
#define MAX_WHAT_BYTES 256
#define SUMS_BYTES (4U << 20)

struct figure_key {
    uint64_t topic, name, what; /* The last two are hashes. */
};

struct thread_totals {
    int64_t state_ns[SR_STATES];
    struct sr_histogram delays;
};

/* Sums go by ids first, since names can come late. */
struct sum_key {
    uint32_t topic, thread;
    uint32_t kind;          /* Whether a timer ended it; a lock's flags; a class of work. */
    uint32_t first, second; /* The two stacks; or the work's number and name. */
};

struct pass {
    struct sr_profile *profile;
    enum sr_side side;
    const struct sr_input *input;
    struct sr_replay *replay;
    struct sr_window window;
    struct sr_totals sums;
};

static int64_t clipped(const struct pass *pass, uint32_t cpu, int64_t start_ns, int64_t end_ns)
{
    return sr_filter_has_cpu(&pass->input->call->filter, cpu)
               ? sr_window_overlap(pass->window, start_ns, end_ns)
               : 0;
}

static bool add_sum(struct pass *pass, struct sum_key key, int64_t ns)
{
    int64_t *total_ns;

    if (!ns || !pass->profile->compared[key.topic])
        return true;
    total_ns = sr_totals_put(&pass->sums, &key);
    if (total_ns)
        sr_totals_add_ns(total_ns, &ns);
    return total_ns != NULL;
}

/* Without a filter on threads it does not matter whose it was, and the sums stay few. */
static uint32_t owner(const struct pass *pass, const struct sr_thread *thread)
{
    return thread && sr_filter_picks_threads(&pass->input->call->filter) ? thread->index
                                                                         : NO_THREAD;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct thread_totals *totals = interval->thread->data;
    int64_t ns = clipped(context, interval->cpu, interval->start_ns, interval->end_ns);

    totals->state_ns[interval->state] += ns;
    if (interval->state != SR_SLEEPING && interval->state != SR_BLOCKED)
        return true;
    return add_sum(context,
                   (struct sum_key){SR_TOPIC_STACK, interval->thread->index,
                                    interval->state == SR_SLEEPING &&
                                        (!interval->wake || interval->wake->timer ||
                                         interval->flags & SR_INTERVAL_CUT_START),
                                    interval->kernel_stack, interval->user_stack},
                   ns);
}

static bool on_delay(void *context, const struct sr_delay *delay)
{
    const struct pass *pass = context;
    struct thread_totals *totals = delay->thread->data;

    return !delay->finished || !sr_input_covers(pass->input, delay->start_ns) ||
           !sr_filter_has_cpu(&pass->input->call->filter, delay->cpu) ||
           sr_histogram_add(&totals->delays, delay->delay_ns);
}

static bool on_lock(void *context, const struct sr_lock_wait *wait)
{
    return add_sum(context,
                   (struct sum_key){SR_TOPIC_LOCK, owner(context, wait->thread), wait->flags,
                                    wait->kernel_stack, 0},
                   clipped(context, wait->cpu, wait->start_ns, wait->end_ns));
}

static bool on_work(void *context, const struct sr_work_run *run)
{
    const struct sr_kernel_work *work = &run->work;
    int64_t ns = clipped(context, work->cpu, work->start_ns, run->end_ns);

    return add_sum(context,
                   (struct sum_key){SR_TOPIC_WORK, owner(context, run->thread), work->work_class,
                                    work->work_class == SR_WORK_ITEM ? 0 : work->number,
                                    work->name},
                   SR_MIN(ns, run->self_ns));
}

static struct sr_figure *figure_for(struct sr_profile *profile, enum sr_topic topic,
                                    const char *name, const char *what)
{
    struct figure_key key = {topic, sr_hash_bytes(name, strlen(name)),
                             sr_hash_bytes(what, strlen(what))};
    struct sr_figure *figure = sr_map_put(&profile->figures, &key);

    if (figure && !figure->name)
        *figure = (struct sr_figure){
            .topic = topic, .name = strdup(name), .what = strdup(what), .idle = true};
    return figure && figure->name && figure->what ? figure : NULL;
}

static bool add_time(const struct pass *pass, enum sr_topic topic, const char *name,
                     const char *what, int64_t ns, bool idle)
{
    struct sr_figure *figure = figure_for(pass->profile, topic, name, what);

    if (!figure)
        return false;
    figure->ns[pass->side] = sr_add_ns(figure->ns[pass->side], ns);
    figure->idle = figure->idle && idle;
    return true;
}

/* The kernel numbers its threads afresh, so "kworker/u8:3" is matched as "kworker". */
static const char *matching_name(const struct pass *pass, const struct sr_thread *thread,
                                 char *buffer, size_t size)
{
    const char *name = sr_replay_thread_name(pass->replay, thread);

    if (!(thread->flags & SR_THREAD_KERNEL))
        return name;
    (void)snprintf(buffer, size, "%.*s", (int)strcspn(name, "/"), name);
    return buffer;
}

static bool is_selected(const struct pass *pass, const struct sr_thread *thread)
{
    return sr_filter_has_thread(&pass->input->call->filter, pass->replay, thread);
}

static bool add_thread(const struct pass *pass, const struct sr_thread *thread)
{
    const struct thread_totals *totals = thread->data;
    char buffer[64];
    const char *name = matching_name(pass, thread, buffer, sizeof(buffer));
    struct sr_figure *figure;

    for (size_t state = 0; state < SR_UNKNOWN; state++) {
        if (totals->state_ns[state] && !add_time(pass, SR_TOPIC_STATE, name, sr_state_names[state],
                                                 totals->state_ns[state], state == SR_SLEEPING))
            return false;
    }
    if (!totals->delays.count)
        return true;
    figure = figure_for(pass->profile, SR_TOPIC_DELAY, name, "");
    if (figure && !figure->delays)
        figure->delays = calloc(SR_SIDES, sizeof(*figure->delays));
    return figure && figure->delays &&
           sr_histogram_merge(&figure->delays[pass->side], &totals->delays);
}

static bool add_place(const struct pass *pass, const struct sum_key *key,
                      const struct sr_thread *thread, int64_t ns)
{
    const struct sr_dict *dict = pass->input->dict;
    struct sr_wait_place place = sr_place_wait(dict, key->first, key->second);
    struct sr_frame_label label;
    const char *function = sr_place_function(dict, key->first, key->second, &label);
    char name[64], what[MAX_WHAT_BYTES];

    if (!place.what && !function)
        return true;
    (void)snprintf(what, sizeof(what), "%s%s%s", place.what ? place.what : "asleep",
                   function ? " in " : "", function ? function : "");
    return add_time(pass, SR_TOPIC_STACK, matching_name(pass, thread, name, sizeof(name)), what, ns,
                    key->kind || place.habit == SR_HABIT_EVENTS ||
                        place.habit == SR_HABIT_PATIENT || (thread->flags & SR_THREAD_KERNEL));
}

static bool name_sum(const struct pass *pass, const struct sum_key *key, int64_t ns)
{
    const struct sr_thread *thread =
        key->thread == NO_THREAD ? NULL : sr_replay_thread_at(pass->replay, key->thread);
    const struct sr_kernel_work work = {
        .work_class = (enum sr_work_class)key->kind, .number = key->first, .name = key->second};
    const struct sr_dict *dict = pass->input->dict;
    struct sr_frame_label label;

    if (!is_selected(pass, thread))
        return true;
    if (key->topic == SR_TOPIC_LOCK)
        return add_time(pass, SR_TOPIC_LOCK,
                        sr_frame_name(dict, sr_lock_caller(dict, key->first), &label),
                        sr_lock_type_name(key->kind), ns, false);
    if (key->topic == SR_TOPIC_WORK)
        return add_time(pass, SR_TOPIC_WORK, sr_replay_work_name(pass->replay, &work),
                        sr_work_class_names[work.work_class], ns, false);
    return !thread || add_place(pass, key, thread, ns);
}

static bool take_sum(void *pass, const void *key, const void *ns, struct sr_error *err)
{
    return name_sum(pass, key, *(const int64_t *)ns) || sr_fail_memory(err);
}

static bool name_all(struct pass *pass, struct sr_error *err)
{
    for (size_t i = 0; i < sr_replay_thread_count(pass->replay); i++) {
        const struct sr_thread *thread = sr_replay_thread_at(pass->replay, i);

        if (is_selected(pass, thread) && !add_thread(pass, thread))
            return sr_fail_memory(err);
    }
    return sr_totals_drain(&pass->sums, take_sum, pass, err);
}

bool sr_profile_add(struct sr_profile *profile, enum sr_side side, const struct sr_input *input,
                    struct sr_error *err)
{
    struct pass pass = {.profile = profile,
                        .side = side,
                        .input = input,
                        .window = {input->from_ns, input->to_ns},
                        .sums = SR_TOTALS(struct sum_key, int64_t, sr_totals_add_ns)};
    const struct sr_observer observer = {.context = &pass,
                                         .thread_data_bytes = sizeof(struct thread_totals),
                                         .interval = on_interval,
                                         .delay = on_delay,
                                         .work = on_work,
                                         .lock = on_lock};
    bool ok;

    pass.sums.max_bytes = SUMS_BYTES;
    profile->duration_ns[side] = input->to_ns - input->from_ns;
    pass.replay = sr_replay_new(input->reader, &observer);
    if (!pass.replay)
        return sr_fail_memory(err);
    ok = sr_replay_run(pass.replay, (struct sr_window){input->from_ns, INT64_MAX}, err) &&
         name_all(&pass, err);
    if (pass.sums.error.kind)
        *err = pass.sums.error;
    for (size_t i = 0; i < sr_replay_thread_count(pass.replay); i++)
        sr_histogram_free(
            &((struct thread_totals *)sr_replay_thread_at(pass.replay, i)->data)->delays);
    sr_replay_free(pass.replay);
    sr_totals_free(&pass.sums);
    return ok;
}

struct sr_profile sr_profile_new(void)
{
    return (struct sr_profile){.figures = SR_MAP(struct figure_key, struct sr_figure)};
}

void sr_profile_free(struct sr_profile *profile)
{
    for (size_t i = 0; i < profile->figures.count; i++) {
        struct sr_figure *figure = sr_map_value_at(&profile->figures, i);

        free(figure->name);
        free(figure->what);
        for (size_t side = 0; figure->delays && side < SR_SIDES; side++)
            sr_histogram_free(&figure->delays[side]);
        free(figure->delays);
    }
    sr_map_free(&profile->figures);
}

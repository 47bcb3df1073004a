#include "report/why/profile.h"

#include "report/findings/words/overview.h"
#include "report/print/frames.h"
#include "report/replay/frames.h"
#include "report/replay/select.h"
#include "report/waits/ledger.h"
#include "report/why/placement.h"

#include <stdio.h>
#include <string.h>

#define MAX_WHAT_BYTES 256
#define SUMS_BYTES (4U << 20)
/* Past this many figures, threads that lived for under a thousandth of the trace share a name. */
#define MAX_BRIEF_FIGURES 16384

struct figure_key {
    uint64_t topic, name, what; /* The last two are hashes. */
};

struct coverage {
    int64_t known_ns[SR_SIDES], unknown_ns[SR_SIDES];
};

struct thread_totals {
    int64_t state_ns[SR_STATES];
    struct sr_histogram delays;
    struct sr_placements placements;
};

/* Sums go by ids first, since names can come late. */
struct sum_key {
    uint32_t topic;
    uint32_t kind;          /* A lock's flags; a class of work. */
    uint32_t first, second; /* The lock's stack; or the work's number and name. */
};

struct pass {
    struct sr_profile *profile;
    enum sr_side side;
    const struct sr_input *input;
    struct sr_replay *replay;
    struct sr_window window;
    struct sr_totals sums;
    int64_t cpu_ns[SR_USES];
};

static int64_t clipped(const struct pass *pass, uint32_t cpu, int64_t start_ns, int64_t end_ns)
{
    return sr_filter_has_cpu(&pass->input->call->filter, cpu)
               ? sr_window_overlap(pass->window, start_ns, end_ns)
               : 0;
}

static bool is_selected(const struct pass *pass, const struct sr_thread *thread)
{
    const struct sr_filter *filter = &pass->input->call->filter;

    return !sr_filter_picks_threads(filter) || sr_filter_has_thread(filter, pass->replay, thread);
}

static bool add_sum(struct pass *pass, const struct sr_thread *thread, struct sum_key key,
                    int64_t ns)
{
    int64_t *total_ns;

    if (!ns || !pass->profile->compared[key.topic] || !is_selected(pass, thread))
        return true;
    total_ns = sr_totals_put(&pass->sums, &key);
    if (total_ns)
        sr_totals_add_ns(total_ns, &ns);
    return total_ns != NULL;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct thread_totals *totals = interval->thread->data;

    totals->state_ns[interval->state] +=
        clipped(context, interval->cpu, interval->start_ns, interval->end_ns);
    return true;
}

static bool cover(const struct pass *pass, uint64_t name, int64_t known_ns, int64_t unknown_ns)
{
    struct coverage *coverage = sr_map_put(&pass->profile->coverage, &name);

    if (coverage) {
        coverage->known_ns[pass->side] = sr_add_ns(coverage->known_ns[pass->side], known_ns);
        coverage->unknown_ns[pass->side] = sr_add_ns(coverage->unknown_ns[pass->side], unknown_ns);
    }
    return coverage != NULL;
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct pass *pass = context;
    int64_t *ns = &pass->cpu_ns[interval->use];

    if (!interval->cpu->unrecorded)
        *ns =
            sr_add_ns(*ns, clipped(pass, interval->cpu->id, interval->start_ns, interval->end_ns));
    return true;
}

static bool on_delay(void *context, const struct sr_delay *delay)
{
    const struct pass *pass = context;
    struct thread_totals *totals = delay->thread->data;
    bool counts = sr_input_covers(pass->input, delay->start_ns) &&
                  sr_filter_has_cpu(&pass->input->call->filter, delay->cpu);

    if (!delay->finished)
        return true;
    sr_placements_see_delay(&totals->placements, pass->replay, delay, counts);
    return !counts || sr_histogram_add(&totals->delays, delay->delay_ns);
}

static struct sr_placements *placements_of(const struct sr_thread *thread)
{
    return &((struct thread_totals *)thread->data)->placements;
}

static bool on_migration(void *context, const struct sr_thread *thread,
                         const struct sr_event *event)
{
    sr_placements_see_migration(((const struct pass *)context)->replay, thread, event,
                                placements_of);
    return true;
}

static bool on_lock(void *context, const struct sr_lock_wait *wait)
{
    return add_sum(context, wait->thread,
                   (struct sum_key){SR_TOPIC_LOCK, wait->flags, wait->kernel_stack, 0},
                   clipped(context, wait->cpu, wait->start_ns, wait->end_ns));
}

static bool on_skipped(void *context, const struct sr_skipped_runs *runs)
{
    const struct sr_kernel_work *work = &runs->work;

    return !clipped(context, work->cpu, work->start_ns, work->start_ns + 1) ||
           add_sum(context, runs->thread,
                   (struct sum_key){SR_TOPIC_WORK, SR_WORK_SOFTIRQ, work->number, 0},
                   runs->self_ns);
}

static bool on_work(void *context, const struct sr_work_run *run)
{
    const struct sr_kernel_work *work = &run->work;
    int64_t ns = clipped(context, work->cpu, work->start_ns, run->end_ns);

    return add_sum(context, run->thread,
                   (struct sum_key){SR_TOPIC_WORK, work->work_class,
                                    work->work_class == SR_WORK_ITEM ? 0 : work->number,
                                    work->name},
                   SR_MIN(ns, run->self_ns));
}

static struct figure_key key_of(enum sr_topic topic, const char *name, const char *what)
{
    return (struct figure_key){topic, sr_hash_bytes(name, strlen(name)),
                               sr_hash_bytes(what, strlen(what))};
}

struct sr_figure *sr_profile_state(const struct sr_profile *profile, const char *name,
                                   enum sr_state state)
{
    struct figure_key key = key_of(SR_TOPIC_STATE, name, sr_state_names[state]);

    return sr_map_find(&profile->figures, &key);
}

static struct sr_figure *figure_for(struct sr_profile *profile, enum sr_topic topic,
                                    const char *name, const char *what)
{
    struct figure_key key = key_of(topic, name, what);
    struct sr_figure *figure = sr_map_put(&profile->figures, &key);

    if (figure && !figure->name)
        *figure = (struct sr_figure){.topic = topic, .name = strdup(name), .what = strdup(what)};
    return figure && figure->name && figure->what ? figure : NULL;
}

static bool add_time(const struct pass *pass, enum sr_topic topic, const char *name,
                     const char *what, int64_t ns, enum sr_bearing bearing)
{
    struct sr_figure *figure = figure_for(pass->profile, topic, name, what);

    if (!figure)
        return false;
    figure->ns[pass->side] = sr_add_ns(figure->ns[pass->side], ns);
    figure->bearing = SR_MAX(figure->bearing, bearing);
    return true;
}

/* The kernel numbers its threads afresh, so "kworker/u8:3" is matched as "kworker". */
static const char *matching_name(const struct pass *pass, uint32_t id, bool of_kernel, char *buffer,
                                 size_t size)
{
    const char *name = sr_dict_string(pass->input->dict, id);

    if (!name || !of_kernel || pass->profile->matching == SR_MATCH_CGROUP)
        return name ? name : "";
    (void)snprintf(buffer, size, "%.*s", (int)strcspn(name, "/"), name);
    return buffer;
}

static uint32_t matching_id(const struct pass *pass, const struct sr_thread *thread)
{
    if (pass->profile->matching == SR_MATCH_CGROUP)
        return thread->cgroup ? thread->cgroup->path : 0;
    return pass->profile->matching == SR_MATCH_PROCESS && thread->leader ? thread->leader->name
                                                                         : thread->name;
}

static bool add_placements(const struct pass *pass, const char *name,
                           const struct sr_placements *placements)
{
    static const char *const words[SR_PLACINGS] = {
        [SR_LANDED_SAME_CPU] = "wakeups on the waker's CPU",
        [SR_LANDED_SHARED_CACHE] = "wakeups that share the waker's cache",
        [SR_LANDED_OTHER_CACHE] = "wakeups beyond the waker's cache",
        [SR_LANDED_OTHER_NODE] = "wakeups on another node",
        [SR_LANDED_ELSEWHERE] = "wakeups on another CPU",
        [SR_MOVED_AT_WAKEUP] = "migrations at wakeup",
        [SR_MOVED_BY_BALANCER] = "migrations by the load balancer",
        [SR_MOVED_BY_AFFINITY] = "migrations forced by affinity",
    };
    const char *mover = sr_dict_string(pass->input->dict, placements->mover);
    uint64_t wakeups = 0;

    for (size_t i = 0; i < SR_LANDINGS; i++)
        wakeups += placements->counts[i];
    for (size_t i = 0; i < SR_PLACINGS; i++) {
        bool is_of_cache = i == SR_LANDED_SHARED_CACHE || i == SR_LANDED_OTHER_CACHE;
        const char *what =
            words[is_of_cache && !pass->profile->knows_caches ? SR_LANDED_ELSEWHERE : i];
        struct sr_figure *figure;

        if (!(i < SR_LANDINGS ? wakeups : placements->counts[i]))
            continue;
        figure = figure_for(pass->profile, i < SR_LANDINGS ? SR_TOPIC_WAKEUP : SR_TOPIC_MIGRATION,
                            name, what);
        if (!figure || (i == SR_MOVED_BY_AFFINITY && mover && !figure->mover &&
                        !(figure->mover = strdup(mover))))
            return false;
        figure->bearing = SR_BEARING_CAUSE;
        figure->ns[pass->side] = sr_add_ns(figure->ns[pass->side], placements->delays_ns[i]);
        figure->counts[pass->side] += placements->counts[i];
        figure->wakeups[pass->side] += what == words[i] ? wakeups : 0;
    }
    return true;
}

static bool add_thread(struct pass *pass, const struct sr_thread *thread)
{
    const struct thread_totals *totals = thread->data;
    char buffer[64];
    const char *name = matching_name(pass, matching_id(pass, thread),
                                     thread->flags & SR_THREAD_KERNEL, buffer, sizeof(buffer));
    struct sr_figure *figure;
    int64_t known_ns = 0;

    if (pass->profile->figures.count >= MAX_BRIEF_FIGURES &&
        thread->end_ns - thread->start_ns < sr_window_ns(pass->window) / 1000)
        name = "[short-lived]";
    for (size_t state = 0; state < SR_UNKNOWN; state++) {
        if (totals->state_ns[state] &&
            !add_time(pass, SR_TOPIC_STATE, name, sr_state_names[state], totals->state_ns[state],
                      state == SR_SLEEPING ? SR_BEARING_IDLE : SR_BEARING_CAUSE))
            return false;
        known_ns += totals->state_ns[state];
    }
    if (!cover(pass, sr_hash_bytes(name, strlen(name)) | 1, known_ns, totals->state_ns[SR_UNKNOWN]))
        return false;
    if (!totals->delays.count)
        return true;
    if (!add_placements(pass, name, &totals->placements))
        return false;
    figure = figure_for(pass->profile, SR_TOPIC_DELAY, name, "");
    if (!figure)
        return false;
    figure->bearing = SR_BEARING_CAUSE;
    if (!figure->delays)
        figure->delays = calloc(SR_SIDES, sizeof(*figure->delays));
    return figure->delays && sr_histogram_merge(&figure->delays[pass->side], &totals->delays);
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    bool ok = !is_selected(context, thread) || add_thread(context, thread);

    sr_histogram_free(&((struct thread_totals *)thread->data)->delays);
    return ok;
}

static bool take_sum(void *context, const void *sum_key, const void *sum, struct sr_error *err)
{
    const struct pass *pass = context;
    const struct sum_key *key = sum_key;
    const struct sr_kernel_work work = {
        .work_class = (enum sr_work_class)key->kind, .number = key->first, .name = key->second};
    const struct sr_dict *dict = pass->input->dict;
    int64_t ns = *(const int64_t *)sum;
    struct sr_frame_label label;

    return (key->topic == SR_TOPIC_LOCK
                ? add_time(pass, SR_TOPIC_LOCK,
                           sr_frame_name(dict, sr_lock_caller(dict, key->first), &label),
                           sr_lock_type_name(key->kind), ns, SR_BEARING_CAUSE)
                : add_time(pass, SR_TOPIC_WORK, sr_replay_work_name(pass->replay, &work),
                           sr_work_class_names[work.work_class], ns, SR_BEARING_CAUSE)) ||
           sr_fail_memory(err);
}

static bool add_states(struct pass *pass, struct sr_error *err)
{
    const struct sr_observer observer = {.context = pass,
                                         .thread_data_bytes = sizeof(struct thread_totals),
                                         .releases_threads = true,
                                         .interval = on_interval,
                                         .delay = on_delay,
                                         .migration = on_migration,
                                         .work = on_work,
                                         .skipped = on_skipped,
                                         .lock = on_lock,
                                         .cpu_interval = on_cpu_interval,
                                         .gone = on_gone};
    bool ok;

    pass->replay = sr_replay_new(pass->input->reader, &observer);
    if (!pass->replay)
        return sr_fail_memory(err);
    ok = sr_replay_run(pass->replay, (struct sr_window){pass->window.from_ns, INT64_MAX}, err) &&
         sr_totals_drain(&pass->sums, take_sum, pass, err);
    if (pass->sums.error.kind)
        *err = pass->sums.error;
    sr_replay_free(pass->replay);
    sr_totals_free(&pass->sums);
    return ok;
}

static bool add_edge(const struct pass *pass, const struct sr_ledger *ledger,
                     const struct sr_edge *edge)
{
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);
    const struct sr_process *process = sr_process_at(ledger, place->process);
    const struct sr_site *site = sr_site_at(ledger, place->site);
    bool harms = sr_role_is_harm(edge->role) && !process->kernel;
    /* Only a name means the same in two traces. */
    const char *object =
        harms && place->object
            ? sr_dict_string(pass->input->dict, ledger->objects.items[place->object].name)
            : NULL;
    enum sr_matching matching = pass->profile->matching;
    uint32_t id = matching == SR_MATCH_CGROUP                ? process->cgroup
                  : matching == SR_MATCH_NAME && place->name ? place->name
                                                             : process->name;
    char name[64], what[MAX_WHAT_BYTES];
    struct sr_frame_label label;

    /* The states have waits for a CPU, and the locks have spinning. */
    if (!edge->tally.total_ns || site->mechanism < SR_BY_UNKNOWN ||
        (!site->what && !site->own.count))
        return true;
    (void)snprintf(what, sizeof(what), "%s%s%s%s%s", site->what ? site->what : "asleep",
                   object ? " on " : "", object ? object : "", site->own.count ? " in " : "",
                   site->own.count ? sr_frame_name(pass->input->dict, *site->own.frames, &label)
                                   : "");
    return add_time(pass, SR_TOPIC_STACK,
                    matching_name(pass, id, process->kernel, name, sizeof(name)), what,
                    edge->tally.total_ns,
                    !harms                        ? SR_BEARING_IDLE
                    : edge->role == SR_ROLE_REPLY ? SR_BEARING_SYMPTOM
                                                  : SR_BEARING_CAUSE);
}

static bool add_waits(const struct pass *pass, struct sr_error *err)
{
    struct sr_ledger ledger;
    char *no_match = NULL;
    bool read = sr_ledger_read(&ledger, pass->input, pass->window, SR_SECOND, err);
    bool ok = read && sr_word_no_match(&ledger, &no_match);

    for (size_t i = 1; ok && pass->profile->compared[SR_TOPIC_STACK] && i < ledger.edges.count; i++)
        ok = add_edge(pass, &ledger, &ledger.edges.items[i]);
    if (no_match)
        sr_call_warn(pass->input->call, "in %s, %s", pass->input->name, no_match);
    free(no_match);
    sr_ledger_free(&ledger);
    return read && (ok || sr_fail_memory(err));
}

bool sr_profile_add(struct sr_profile *profile, enum sr_side side, const struct sr_input *input,
                    struct sr_error *err)
{
    struct pass pass = {.profile = profile,
                        .side = side,
                        .input = input,
                        .window = {input->from_ns, input->to_ns},
                        .sums = SR_TOTALS(struct sum_key, int64_t, sr_totals_add_ns)};

    pass.sums.max_bytes = SUMS_BYTES;
    profile->duration_ns[side] = sr_window_ns(pass.window);
    return add_waits(&pass, err) && add_states(&pass, err) &&
           (cover(&pass, 0, sr_add_ns(pass.cpu_ns[SR_USE_BUSY], pass.cpu_ns[SR_USE_IDLE]),
                  pass.cpu_ns[SR_USE_UNKNOWN]) ||
            sr_fail_memory(err));
}

int64_t sr_profile_known_ns(const struct sr_profile *profile, const struct sr_figure *figure,
                            enum sr_side side)
{
    uint64_t name = sr_hash_bytes(figure->name, strlen(figure->name)) | 1;
    const struct coverage *coverage =
        figure->topic < SR_TOPIC_LOCK ? sr_map_find(&profile->coverage, &name) : NULL;
    double known, unknown;

    if (!coverage)
        coverage = sr_map_find(&profile->coverage, &(uint64_t){0});
    known = (double)coverage->known_ns[side];
    unknown = (double)coverage->unknown_ns[side];
    return coverage->unknown_ns[side]
               ? (int64_t)((double)profile->duration_ns[side] * (known / (known + unknown)))
               : profile->duration_ns[side];
}

struct sr_profile sr_profile_new(void)
{
    return (struct sr_profile){.figures = SR_MAP(struct figure_key, struct sr_figure),
                               .coverage = SR_MAP(uint64_t, struct coverage)};
}

void sr_profile_free(struct sr_profile *profile)
{
    for (size_t i = 0; i < profile->figures.count; i++) {
        struct sr_figure *figure = sr_map_value_at(&profile->figures, i);

        free(figure->name);
        free(figure->what);
        free(figure->mover);
        for (size_t side = 0; figure->delays && side < SR_SIDES; side++)
            sr_histogram_free(&figure->delays[side]);
        free(figure->delays);
    }
    sr_map_free(&profile->figures);
    sr_map_free(&profile->coverage);
}

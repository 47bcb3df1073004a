#include "report/input/trust.h"

#include "base/append.h"
#include "base/units.h"
#include "report/input/clocks.h"
#include "report/replay/histogram.h"

#include <ctype.h>
#include <string.h>

/* Unknown time that is shorter than this hides no stall that would be a finding. */
#define STALL_NS (10 * SR_MS)
/* Where only some switches are missing, the other threads' waits are still seen whole. Unknown
 * CPU time then matters once there is this much of it, in all or at a time. */
#define NOTABLE_UNKNOWN_PERCENT 10
#define NOTABLE_UNKNOWN_NS SR_SECOND
#define NOTABLE_STEAL_PERCENT 5

static int64_t in_window(const struct sr_trust *trust, int64_t start_ns, int64_t end_ns)
{
    return sr_window_overlap((struct sr_window){trust->input->from_ns, trust->input->to_ns},
                             start_ns, end_ns);
}

void sr_trust_start(struct sr_trust *trust, const struct sr_input *input)
{
    *trust = (struct sr_trust){.input = input, .signal_ns = -1};
}

void sr_trust_event(struct sr_trust *trust, const struct sr_event *event)
{
    /* Gaps come by sr_trust_loss, with those that began before the pass. */
    if (event->type == SR_EVENT_LOST || !sr_input_covers(trust->input, event->time_ns) ||
        event->time_ns > trust->input->to_ns)
        return;
    if (event->type == SR_EVENT_TRIGGER && event->trigger.kind == SR_TRIGGER_SIGNAL)
        trust->signal_ns = event->time_ns;
    else if (event->type == SR_EVENT_TRIGGER)
        trust->has_stall_trigger = true;
    else if (event->type == SR_EVENT_SWITCH)
        trust->has_unseen_wait |= (event->switched.flags & SR_SWITCH_UNSEEN) != 0;
    else if (event->type == SR_EVENT_WAKING || event->type == SR_EVENT_WAKEUP_NEW)
        trust->has_unseen_wait |= (event->waking.flags & SR_WAKING_UNSEEN) != 0;
    trust->context.shed = sr_dict_shed_stacks(trust->input->dict);
    sr_loss_count(&trust->loss, &trust->context, event, 1);
}

void sr_trust_loss(struct sr_trust *trust, const struct sr_event *event)
{
    const struct sr_lost *lost = &event->lost;
    int64_t end_ns = event->time_ns + (int64_t)lost->duration_ns;

    if (event->time_ns > trust->input->to_ns || end_ns < trust->input->from_ns)
        return;
    if ((lost->classes & SR_CLASS_SCHED) && lost->duration_ns) {
        trust->has_timed_gap = true;
        /* The switches that survive in a gap cut its unknown time into short intervals. */
        trust->longest_unknown_ns =
            SR_MAX(trust->longest_unknown_ns, in_window(trust, event->time_ns, end_ns));
    }
    sr_loss_count(&trust->loss, &trust->context, event, 1);
}

void sr_trust_anomaly(struct sr_trust *trust, const struct sr_anomaly *anomaly)
{
    /* A late waking leaves nothing unknown. */
    trust->anomalies +=
        anomaly->kind != SR_ANOMALY_LATE_WAKING && sr_input_covers(trust->input, anomaly->time_ns);
}

/* A gap may hold the waking of any thread that is not running. If a later waking ends that doubt,
 * or the thread is not seen again, it was asleep. */
void sr_trust_interval(struct sr_trust *trust, const struct sr_interval *interval)
{
    if (interval->state == SR_UNKNOWN && (interval->flags & SR_INTERVAL_LOST) && !interval->wake &&
        !(interval->flags & SR_INTERVAL_CUT_END))
        trust->longest_unseen_ns = SR_MAX(trust->longest_unseen_ns,
                                          in_window(trust, interval->start_ns, interval->end_ns));
}

void sr_trust_cpu_interval(struct sr_trust *trust, const struct sr_cpu_interval *interval)
{
    int64_t ns = in_window(trust, interval->start_ns, interval->end_ns);

    if (interval->cpu->unrecorded)
        return;
    trust->cpu_ns[interval->use] = sr_add_ns(trust->cpu_ns[interval->use], ns);
    if (interval->use == SR_USE_UNKNOWN)
        trust->longest_unknown_ns = SR_MAX(trust->longest_unknown_ns, ns);
}

void sr_trust_counter(struct sr_trust *trust, const struct sr_event *event, uint64_t increase)
{
    if (event->counter.kind == SR_COUNTER_STEAL_NS && sr_input_covers(trust->input, event->time_ns))
        trust->steal_ns =
            sr_add_ns(trust->steal_ns, (int64_t)SR_MIN(increase, (uint64_t)INT64_MAX));
}

static const char *separator(const struct sr_trust_text *clauses)
{
    return *clauses->text ? "; " : "";
}

/* Of the time that recorded CPUs were online; rounded. */
static int percent_of(const struct sr_trust *trust, int64_t ns)
{
    double online_ns = (double)trust->cpu_ns[SR_USE_BUSY] + (double)trust->cpu_ns[SR_USE_IDLE] +
                       (double)trust->cpu_ns[SR_USE_UNKNOWN];

    return online_ns > 0 ? (int)SR_MIN(100 * (double)ns / online_ns + 0.5, 100) : 0;
}

static bool has_long_unseen_wait(const struct sr_trust *trust)
{
    return trust->has_unseen_wait && trust->longest_unseen_ns >= STALL_NS;
}

static bool may_hide_a_stall(const struct sr_trust *trust)
{
    int64_t longest_ns = trust->longest_unknown_ns;

    if (has_long_unseen_wait(trust))
        return true;
    if (trust->has_timed_gap && SR_MAX(longest_ns, trust->longest_unseen_ns) >= STALL_NS)
        return true;
    return longest_ns >= NOTABLE_UNKNOWN_NS ||
           (longest_ns >= STALL_NS &&
            percent_of(trust, trust->cpu_ns[SR_USE_UNKNOWN]) >= NOTABLE_UNKNOWN_PERCENT);
}

static void say_unknown_time(struct sr_trust_text *clauses, const struct sr_trust *trust)
{
    int percent = percent_of(trust, trust->cpu_ns[SR_USE_UNKNOWN]);

    if (!trust->longest_unknown_ns)
        return;
    SR_APPEND(clauses->text, "%s%s%d%% of CPU time is unknown, at most %s at a time",
              separator(clauses), percent ? "" : "under ", SR_MAX(percent, 1),
              sr_show_time(trust->longest_unknown_ns).text);
}

static struct sr_trust_text list_lacks(const struct sr_trust *trust)
{
    const struct sr_reader_status *status = sr_reader_status(trust->input->reader);
    const char *source = sr_header_get(trust->input->header, "source");
    struct sr_loss_text loss = sr_loss_describe(&trust->loss, source && strcmp(source, "rec") != 0);
    bool is_explained = trust->loss.scheduling.gaps || sr_loss_withheld_switches(&trust->loss);
    struct sr_trust_text clauses = {""};

    if (!status->finished)
        SR_APPEND(clauses.text, "the file is unfinished");
    if (status->damage_count && !(trust->loss.scheduling.causes >> SR_LOSS_DAMAGE & 1))
        SR_APPEND(clauses.text, "%sthe file is damaged", separator(&clauses));
    if (*loss.text)
        SR_APPEND(clauses.text, "%s%s", separator(&clauses), loss.text);
    if (trust->anomalies && !is_explained)
        SR_APPEND(clauses.text, "%sevents contradict each other %s time%s", separator(&clauses),
                  sr_show_count(trust->anomalies).text, trust->anomalies == 1 ? "" : "s");
    if (has_long_unseen_wait(trust) && !is_explained)
        SR_APPEND(clauses.text, "%sthreads were out of sight for up to %s", separator(&clauses),
                  sr_show_time(trust->longest_unseen_ns).text);
    /* With no cause, a little is the moment in which a recording's threads are being listed. */
    if (is_explained || trust->anomalies || may_hide_a_stall(trust))
        say_unknown_time(&clauses, trust);
    return clauses;
}

static size_t count_unrecorded_cpus(const struct sr_replay *replay)
{
    size_t count = 0;

    for (size_t i = 0; i < sr_replay_cpu_count(replay); i++)
        count += sr_replay_cpu_at(replay, i)->unrecorded;
    return count;
}

static void say_blind_spots(struct sr_trust_text *out, const struct sr_header *header,
                            size_t unrecorded_cpus)
{
    char cpus[64];
    const struct {
        bool recorded;
        const char *name;
    } parts[] = {
        {!unrecorded_cpus, cpus},
        {header->facts & SR_FACT_WAKINGS, "wakeups"},
        {header->facts & (SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS), "stacks"},
        {header->facts & SR_FACT_THROTTLING, "CPU quotas"},
        {header->facts & SR_FACT_IOWAIT, "I/O waits"},
        {header->classes & SR_CLASS_LOCK, "kernel locks"},
        {header->classes & (SR_CLASS_IRQ | SR_CLASS_SOFTIRQ), "interrupts"},
    };
    const char *joint = " Not recorded: ";
    size_t left = 0;

    snprintf(cpus, sizeof(cpus), "%s of the CPUs", sr_show_count(unrecorded_cpus).text);
    for (size_t i = 0; i < SR_COUNT(parts); i++)
        left += !parts[i].recorded;
    for (size_t i = 0; i < SR_COUNT(parts); i++) {
        if (parts[i].recorded)
            continue;
        SR_APPEND(out->text, "%s%s%s", joint, parts[i].name, --left ? "" : ".");
        joint = left == 1 ? " and " : ", ";
    }
}

struct sr_trust_verdict sr_trust_judge(const struct sr_trust *trust, const struct sr_replay *replay)
{
    const struct sr_reader_status *status = sr_reader_status(trust->input->reader);
    bool is_incomplete = may_hide_a_stall(trust) || !status->finished || status->damage_count;
    size_t unrecorded_cpus = count_unrecorded_cpus(replay);
    int steal_percent = percent_of(trust, trust->steal_ns);
    struct sr_trust_text clauses = list_lacks(trust);
    struct sr_trust_verdict out = {.trusted = !is_incomplete && !unrecorded_cpus};

    SR_APPEND(out.lacks.text, "%s%s.", is_incomplete ? "Incomplete: " : "",
              *clauses.text ? clauses.text : "nothing lost");
    out.lacks.text[0] = (char)toupper((unsigned char)out.lacks.text[0]);
    out.line = out.lacks;
    if (may_hide_a_stall(trust))
        SR_APPEND(out.line.text,
                  " A stall may be hidden there; '" SR_REP_NAME " info' shows where.");
    if (status->recording_count > 1)
        SR_APPEND(out.line.text, " This is number %zu of the file's %s recordings.",
                  status->recording, sr_show_count(status->recording_count).text);
    if (trust->input->sampled & SR_SAMPLED_ALL)
        SR_APPEND(out.line.text, " Some detail is estimated from samples.");
    say_blind_spots(&out.line, trust->input->header, unrecorded_cpus);
    if (steal_percent >= NOTABLE_STEAL_PERCENT)
        SR_APPEND(out.line.text,
                  " The hypervisor took %d%% of CPU time, which can lengthen any wait.",
                  steal_percent);
    return out;
}

struct sr_trust_text sr_trust_overview(const struct sr_trust *trust, const struct sr_replay *replay)
{
    const struct sr_input *input = trust->input;
    const char *host = sr_header_get(input->header, "host");
    const char *kernel = sr_header_get(input->header, "kernel");
    size_t cpus = sr_replay_cpu_count(replay);
    struct sr_trust_text out = {""};
    int64_t wall_ns;

    if (host)
        SR_APPEND(out.text, "%s, ", host);
    if (kernel)
        SR_APPEND(out.text, "Linux %s, ", kernel);
    SR_APPEND(out.text, "%s CPU%s (%d%% idle), %s", sr_show_count(cpus).text, cpus == 1 ? "" : "s",
              percent_of(trust, trust->cpu_ns[SR_USE_IDLE]),
              sr_show_time(input->to_ns - input->from_ns).text);
    if (sr_wall_time(input->reader, input->from_ns, &wall_ns))
        SR_APPEND(out.text, " from %s", sr_show_date(wall_ns, 0).text);
    SR_APPEND(out.text, ".");
    if (trust->signal_ns >= 0 && !trust->has_stall_trigger)
        SR_APPEND(out.text, " Saved on request at %s.",
                  sr_show_instant(trust->signal_ns - input->start_ns).text);
    return out;
}

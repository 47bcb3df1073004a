/* The lines that open a summary: what was recorded, and how far it can be trusted. */
#include "report/why/findings.h"
#include "report/why/scan.h"
#include "report/words/phrase.h"

#define NOTABLE_STEAL_PERCENT 5

static int64_t online_ns(const struct sr_scan *scan)
{
    return scan->cpu_ns[SR_USE_BUSY] / 4 + scan->cpu_ns[SR_USE_IDLE] / 4 +
           scan->cpu_ns[SR_USE_UNKNOWN] / 4;
}

/* Of the time that CPUs were online. Quarters, so that sums cannot overflow. */
static int share_of(const struct sr_scan *scan, enum sr_cpu_use use)
{
    return sr_percent(scan->cpu_ns[use] / 4, online_ns(scan));
}

static void say_overview(struct sr_phrase *phrase, const struct sr_scan *scan)
{
    const struct sr_input *input = scan->input;
    const char *host = sr_header_get(input->header, "host");
    const char *kernel = sr_header_get(input->header, "kernel");
    size_t cpus = sr_replay_cpu_count(scan->replay);
    int64_t wall_ns;

    if (host)
        sr_say(phrase, "%s, ", host);
    if (kernel)
        sr_say(phrase, "Linux %s, ", kernel);
    sr_say(phrase, "%s CPU%s (%d%% idle), %s", sr_show_count(cpus).text, sr_plural(cpus),
           share_of(scan, SR_USE_IDLE), sr_show_time(input->to_ns - input->from_ns).text);
    if (sr_wall_time(input->reader, input->from_ns, &wall_ns))
        sr_say(phrase, " from %s", sr_show_date(wall_ns, 0).text);
    sr_say(phrase, ".");
    if (scan->trigger.type && scan->trigger.trigger.kind == SR_TRIGGER_SIGNAL)
        sr_say(phrase, " Saved on request at %s.",
               sr_show_instant(scan->trigger.time_ns - input->start_ns).text);
}

static void say_doubts(struct sr_phrase *phrase, const struct sr_scan *scan)
{
    const struct sr_reader_status *status = sr_reader_status(scan->input->reader);

    if (!status->finished)
        sr_say(phrase, "the file is unfinished");
    if (status->damage_count) {
        sr_say_next(phrase, "; ");
        sr_say(phrase, "the file is damaged");
    }
    if (scan->gaps) {
        sr_say_next(phrase, "; ");
        if (scan->lost)
            sr_say(phrase, "%s event%s lost", sr_show_count(scan->lost).text,
                   scan->lost == 1 ? " was" : "s were");
        else
            sr_say(phrase, "events were lost");
        sr_say(phrase, " in %s gap%s", sr_show_count(scan->gaps).text, sr_plural(scan->gaps));
    }
    if (scan->anomalies && (phrase->bytes.count || share_of(scan, SR_USE_UNKNOWN) >= 1)) {
        sr_say_next(phrase, "; ");
        sr_say(phrase, "events contradict each other %s time%s",
               sr_show_count(scan->anomalies).text, sr_plural(scan->anomalies));
    }
    /* A recording opens with a moment in which the threads are still being listed. */
    if (share_of(scan, SR_USE_UNKNOWN) >= (phrase->bytes.count ? 1 : 5)) {
        sr_say_next(phrase, "; ");
        sr_say(phrase, "%d%% of CPU time is unknown", share_of(scan, SR_USE_UNKNOWN));
    }
}

static void say_blind_spots(struct sr_phrase *phrase, const struct sr_header *header)
{
    const struct {
        bool recorded;
        const char *name;
    } parts[] = {
        {header->facts & SR_FACT_WAKINGS, "wakeups"},
        {header->facts & (SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS), "stacks"},
        {header->facts & SR_FACT_THROTTLING, "CPU quotas"},
        {header->facts & SR_FACT_IOWAIT, "I/O waits"},
        {header->classes & SR_CLASS_LOCK, "kernel locks"},
        {header->classes & (SR_CLASS_IRQ | SR_CLASS_SOFTIRQ), "interrupts"},
    };
    size_t count = 0, said = 0;

    for (size_t i = 0; i < SR_COUNT(parts); i++)
        count += !parts[i].recorded;
    for (size_t i = 0; i < SR_COUNT(parts); i++) {
        if (parts[i].recorded)
            continue;
        sr_say_joint(phrase, said, count);
        sr_say(phrase, "%s%s", said ? "" : " Not recorded: ", parts[i].name);
        said++;
    }
    if (count)
        sr_say(phrase, ".");
}

static void say_steal(struct sr_phrase *phrase, const struct sr_scan *scan)
{
    int percent = sr_percent(scan->steal_ns / 4, online_ns(scan));

    if (percent >= NOTABLE_STEAL_PERCENT)
        sr_say(phrase, " The hypervisor took %d%% of CPU time, which can lengthen any wait.",
               SR_MIN(percent, 100));
}

bool sr_scan_describe(const struct sr_scan *scan, struct sr_findings *out)
{
    struct sr_phrase overview = {0}, doubts = {0}, trust = {0};
    char *text;

    say_doubts(&doubts, scan);
    if (!sr_phrase_take(&doubts, &text))
        return false;
    out->trusted = !text;
    if (text)
        sr_say(&trust,
               "Incomplete: %s. A stall may be hidden there; '" SR_REP_NAME " info' shows where.",
               text);
    else if (scan->anomalies)
        sr_say(&trust, "Nothing lost, but %s contradictory event%s under 1%% of CPU time unknown.",
               sr_show_count(scan->anomalies).text, scan->anomalies == 1 ? " leaves" : "s leave");
    else
        sr_say(&trust, "Nothing lost.");
    free(text);
    say_blind_spots(&trust, scan->input->header);
    say_steal(&trust, scan);
    if (!sr_phrase_take(&trust, &out->trust))
        return false;
    say_overview(&overview, scan);
    return sr_phrase_take(&overview, &out->overview);
}

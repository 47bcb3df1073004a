#include "report/requests/words.h"

#include "base/units.h"
#include "report/print/frames.h"
#include "report/waits/thresholds.h"
#include "report/words/object.h"

#include <inttypes.h>

/* A party with less of a reason than this is "partly" behind it, and with less than that, not
 * worth naming. */
#define MOSTLY 0.6
#define PARTLY 0.1

const char *sr_request_name(const struct sr_dict *dict, uint32_t name)
{
    const char *text = sr_dict_string(dict, name);

    return text ? text : "unnamed";
}

static struct sr_shown show(double ns)
{
    return sr_show_time(sr_whole_ns(ns));
}

static void say_function(struct sr_phrase *phrase, const struct sr_dict *dict,
                         const struct sr_share *share)
{
    struct sr_frame_label label;

    if (share && share->site.count)
        sr_say(phrase, " in %s", sr_frame_name(dict, share->site.frames[0], &label));
}

static void say_object(struct sr_phrase *phrase, const struct sr_dict *dict,
                       const struct sr_share *share, const char *joint, const char *otherwise)
{
    if (!share || !sr_object_key_is_set(&share->object)) {
        sr_say(phrase, "%s", otherwise);
        return;
    }
    sr_say(phrase, "%s", joint);
    sr_say_object_key(phrase, dict, &share->object);
}

static void say_party(struct sr_phrase *phrase, const struct sr_dict *dict,
                      const struct sr_share *share, const char *joint, bool is_partly)
{
    const char *name;

    if (!share || share->party.tid == SR_NO_TID)
        return;
    name = sr_tree_name(dict, share->party.name);
    sr_say(phrase, "%s ", joint);
    sr_say_thread(phrase, name, share->party.tid);
    if (name && *name)
        sr_say(phrase, " (%" PRIu32 "%s)", share->party.tid, share->inferred ? ", inferred" : "");
    if (is_partly)
        sr_say(phrase, " and others");
}

void sr_say_lead(struct sr_phrase *phrase, const struct sr_dict *dict, const struct sr_lead *lead)
{
    const struct sr_share *share = lead->share_ns >= PARTLY * lead->ns ? lead->share : NULL;
    bool is_partly = lead->share_ns < MOSTLY * lead->ns;
    /* A function is named only if it has most of the time. */
    const struct sr_share *site = is_partly ? NULL : share;
    const char *cgroup = share ? sr_dict_string(dict, share->party.cgroup) : NULL;
    const char *what = site ? site->what : NULL;

    switch (lead->reason) {
    case SR_REASON_RUNNING:
        sr_say(phrase, "running");
        say_function(phrase, dict, site);
        break;
    case SR_REASON_LOCK:
        sr_say(phrase, "waiting");
        say_function(phrase, dict, share);
        say_object(phrase, dict, share, " for ", " for a lock");
        say_party(phrase, dict, share, " held by", is_partly);
        break;
    case SR_REASON_CPU:
        sr_say(phrase, "waiting for a CPU");
        say_party(phrase, dict, share, " behind", is_partly);
        break;
    case SR_REASON_QUOTA:
        sr_say(phrase, "throttled by the CPU quota of %s%s", cgroup ? "cgroup " : "its cgroup",
               cgroup ? cgroup : "");
        break;
    case SR_REASON_STEAL:
        sr_say(phrase, "on a CPU that the hypervisor had taken");
        break;
    case SR_REASON_MEMORY:
        sr_say(phrase, "reclaiming memory");
        break;
    case SR_REASON_INTERRUPT:
        sr_say(phrase, "interrupted");
        break;
    case SR_REASON_QUEUED:
        sr_say(phrase, "queued");
        say_party(phrase, dict, share, " behind", is_partly);
        break;
    case SR_REASON_THREAD:
        sr_say(phrase, "waiting");
        say_function(phrase, dict, site);
        say_party(phrase, dict, share, " for", is_partly);
        if (!share)
            sr_say(phrase, " for other threads");
        break;
    case SR_REASON_SLEEP:
        sr_say(phrase, "asleep on a timer");
        say_function(phrase, dict, site);
        break;
    case SR_REASON_IO:
    case SR_REASON_WAIT:
        sr_say(phrase, lead->reason == SR_REASON_IO ? "waiting for I/O" : "waiting");
        say_function(phrase, dict, site);
        say_object(phrase, dict, site, " on ", "");
        if (what)
            sr_say(phrase, " (%s)", what);
        break;
    default:
        sr_say(phrase, "in a way that was not recorded");
    }
}

void sr_say_main_cause(struct sr_phrase *phrase, const struct sr_dict *dict,
                       const struct sr_request *request, const struct sr_reasons *reasons)
{
    struct sr_lead lead;

    if (request->outcome == SR_OUTCOME_UNFINISHED)
        sr_say(phrase, "unfinished");
    if (!reasons)
        return;
    lead = sr_reasons_main(reasons);
    sr_say_next(phrase, "; ");
    sr_say_lead(phrase, dict, &lead);
}

/* The largest reason, and the next if it is not much smaller. */
static void say_reasons(struct sr_phrase *phrase, const struct sr_dict *dict,
                        const struct sr_reasons *reasons, const char *more)
{
    enum sr_reason order[SR_REASONS];

    sr_reasons_rank(reasons, order);
    for (size_t i = 0; i < 2 && reasons->ns[order[i]] * SR_MINOR_RATIO >= reasons->ns[*order];
         i++) {
        struct sr_lead lead = sr_reasons_lead(reasons, order[i]);

        sr_say(phrase, "%s %s%s ", i ? ", and" : "", show(lead.ns).text, more);
        sr_say_lead(phrase, dict, &lead);
    }
    sr_say(phrase, ".");
}

void sr_say_tail(struct sr_phrase *phrase, const struct sr_dict *dict, const struct sr_tail *tail)
{
    double tail_ns = sr_reasons_total_ns(&tail->mean);
    double median_ns = sr_reasons_total_ns(&tail->median);
    bool is_one = tail->count == 1;

    sr_say(phrase, "%s: the slowest ", sr_request_name(dict, tail->kind->name));
    if (is_one)
        sr_say(phrase, "request takes %s", show(tail_ns).text);
    else
        sr_say(phrase, "1%% (%s requests) take %s on average", sr_show_count(tail->count).text,
               show(tail_ns).text);
    sr_say(phrase, ", and the median one %s. ", show(median_ns).text);
    if (tail_ns < median_ns * 1.1) {
        sr_say(phrase, "Nothing sets the tail apart.");
        return;
    }
    sr_say(phrase, is_one ? "It spends" : "They spend");
    say_reasons(phrase, dict, &tail->excess, " more");
}

void sr_say_slow_requests(struct sr_phrase *phrase, const struct sr_dict *dict,
                          const struct sr_tail *tail, const struct sr_reasons *reasons,
                          bool is_excess)
{
    const struct sr_request_kind *kind = tail->kind;
    const struct sr_studied *worst = tail->members.items->studied;
    const char *process = sr_dict_string(dict, worst->process_name);
    uint64_t all = kind->lengths.count + kind->unfinished;
    bool is_one = tail->count == 1;

    sr_say(phrase, "%s of %s %s request%s", sr_show_count(tail->count).text,
           sr_show_count(all).text, sr_request_name(dict, kind->name), sr_plural(all));
    if (process)
        sr_say(phrase, " in %s", process);
    if (is_one)
        sr_say(phrase, " took %s", sr_show_time(sr_request_ns(&kind->worst)).text);
    else
        sr_say(phrase, " took over %s, at worst %s", sr_show_time(tail->slow_ns).text,
               sr_show_time(sr_request_ns(&kind->worst)).text);
    if (kind->worst.outcome == SR_OUTCOME_UNFINISHED)
        sr_say(phrase, is_one ? " and never ended" : ", and the worst never ended");
    if (is_excess)
        sr_say(phrase, "; the median is %s", sr_show_time(tail->median_ns).text);
    sr_say(phrase, is_one ? ". It spent" : ". On average they spent");
    say_reasons(phrase, dict, reasons, is_excess ? " more" : "");
    sr_say(phrase, " %s %s", is_one ? "In detail," : "In the worst,", tail->explanation->sentence);
}

void sr_say_slow_too(struct sr_phrase *phrase, const struct sr_dict *dict,
                     const struct sr_tail *tail)
{
    sr_say(phrase, " The same held up %s %s request%s, for up to %s.",
           sr_show_count(tail->count).text, sr_request_name(dict, tail->kind->name),
           sr_plural(tail->count), sr_show_time(sr_request_ns(&tail->kind->worst)).text);
}

void sr_say_request(struct sr_phrase *phrase, const struct sr_dict *dict, uint64_t number,
                    const struct sr_request *request)
{
    sr_say(phrase, "Request %" PRIu64 ", %s", number, sr_request_name(dict, request->name));
    if (request->has_id)
        sr_say(phrase, " with id %" PRIu64, request->id);
    if (request->outcome == SR_OUTCOME_UNFINISHED)
        sr_say(phrase, ", unfinished");
    sr_say(phrase, request->tid == request->end_tid ? ", on" : ", last on");
}

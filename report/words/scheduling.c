#include "report/words/scheduling.h"

#include "base/units.h"
#include "report/print/frames.h"

#define DEFAULT_WEIGHT 100
#define DEFAULT_SHARES 1024

void sr_say_rank(struct sr_phrase *phrase, struct sr_rank rank)
{
    if (rank.own_priority == rank.priority) {
        sr_say_priority(phrase, rank.priority, rank.policy);
        return;
    }
    sr_say(phrase, "boosted from ");
    sr_say_priority(phrase, rank.own_priority, rank.policy);
    sr_say(phrase, " to ");
    if (rank.priority >= 0 && rank.own_priority < SR_FIRST_FAIR_PRIORITY)
        sr_say(phrase, "%d", SR_FIRST_FAIR_PRIORITY - 1 - rank.priority);
    else
        sr_say_priority(phrase, rank.priority, 0);
}

void sr_say_limit(struct sr_phrase *phrase, int64_t limit_ns, int64_t period_ns)
{
    if (limit_ns)
        sr_say(phrase, " (%s%s%s)", sr_show_time(limit_ns).text, period_ns ? " in " : "",
               period_ns ? sr_show_time(period_ns).text : "");
}

void sr_say_barrier(struct sr_phrase *phrase, enum sr_barrier barrier, const char *list,
                    const char *scheduler)
{
    if (barrier == SR_BARRIER_ISOLATED)
        sr_say(phrase, ", but the balancer moves no thread to or from an isolated CPU");
    else if (barrier != SR_BARRIER_NONE)
        sr_say(phrase, ", but the %s %s bars it",
               barrier == SR_BARRIER_CPUSET ? "cpuset" : "affinity", list ? list : "");
    else if (list && scheduler)
        sr_say(phrase, " and allowed, which points at the sched_ext scheduler %s", scheduler);
    else if (list)
        sr_say(phrase, " and allowed, which points at the load balancer");
}

void sr_say_section(struct sr_phrase *phrase, const struct sr_dict *dict, const char *before,
                    uint32_t kernel_stack)
{
    uint32_t frames[SR_SECTION_FRAMES];
    size_t count = sr_interrupted_frames(dict, kernel_stack, frames);
    struct sr_frame_label label;

    for (size_t i = 0; i < count; i++)
        sr_say(phrase, "%s%s", i ? " < " : before, sr_frame_name(dict, frames[i], &label));
}

void sr_say_cgroup(struct sr_phrase *phrase, const struct sr_share_of_cpu *own,
                   const struct sr_share_of_cpu *other)
{
    bool is_weighed = own->weight || other->weight || own->shares || other->shares;

    sr_say(phrase, "%.*s", own->length, own->path);
    if (own->weight || other->weight)
        sr_say(phrase, " (weight %lu", (unsigned long)(own->weight ? own->weight : DEFAULT_WEIGHT));
    else if (own->shares || other->shares)
        sr_say(phrase, " (%lu shares", (unsigned long)(own->shares ? own->shares : DEFAULT_SHARES));
    if (own->quota_ns)
        sr_say(phrase, "%squota %s per %s", is_weighed ? ", " : " (",
               sr_show_time(own->quota_ns).text, sr_show_time(own->period_ns).text);
    if (own->quota_ns || is_weighed)
        sr_say(phrase, ")");
}

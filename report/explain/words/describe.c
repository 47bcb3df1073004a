#include "report/explain/words/describe.h"

#include "base/units.h"
#include "report/print/frames.h"
#include "report/replay/frames.h"
#include "report/words/object.h"
#include "report/words/scheduling.h"

#include <string.h>

static void say_sleep(struct sr_phrase *what, const struct sr_site *site)
{
    if (site->iowait)
        sr_say(what, "I/O%s%s", site->what ? " for " : "", site->what ? site->what : "");
    else if (site->what)
        sr_say(what, "%s", site->what);
    else
        sr_say(what, site->mechanism == SR_BY_BLOCKING ? "blocked" : "asleep");
}

static void say_lock(struct sr_phrase *what, const struct sr_dict *dict,
                     const struct sr_node_key *key)
{
    const char *name = sr_dict_string(dict, key->label);

    if (name)
        sr_say(what, "kernel lock %s (%s)", name, sr_lock_type_name(key->detail));
    else
        sr_say(what, "kernel lock (%s)", sr_lock_type_name(key->detail));
}

static const char *unknown_reason(uint32_t flags)
{
    if (flags & SR_INTERVAL_LOST)
        return "unknown: events were lost";
    return flags & SR_INTERVAL_ANOMALY ? "unknown: events contradict" : "unknown: not recorded";
}

static void say_device(struct sr_phrase *what, const struct sr_node_key *key,
                       const struct sr_node *node)
{
    if (key->detail == SR_WORK_ITEM)
        sr_say(what, "an interrupt queued %s", node->work_name);
    else if (node->work_name)
        sr_say(what, "%s %s", key->detail == SR_WORK_IRQ ? "interrupt" : "softirq",
               node->work_name);
    else
        sr_say(what, key->cause == SR_CAUSE_IO ? "device" : "an interrupt");
}

static void say_limit(struct sr_phrase *phrase, const struct sr_node *node)
{
    sr_say_limit(phrase, (int64_t)SR_MIN(node->quota_ns, INT64_MAX),
                 (int64_t)SR_MIN(node->period_ns, INT64_MAX));
}

static void say_obstacle(struct sr_phrase *what, const struct sr_dict *dict,
                         const struct sr_node_key *key, const struct sr_node *node)
{
    const char *state = sr_dict_string(dict, key->label);

    if (key->kind == SR_STEP_IDLE) {
        sr_say(what, "CPU %lu was idle%s%s", (unsigned long)key->detail, state ? ", in state " : "",
               state ? state : "");
    } else if (key->obstacle == SR_OBSTACLE_SLACK) {
        sr_say(what, "timer slack");
    } else if (key->obstacle == SR_OBSTACLE_LATE_INTERRUPT) {
        sr_say(what, "was on the CPU");
    } else if (key->obstacle == SR_OBSTACLE_UNPREEMPTED) {
        sr_say(what, "could not be preempted");
    } else {
        sr_say(what, "used up the real-time budget, and so met %s",
               key->obstacle == SR_OBSTACLE_FAIR_SERVER ? "the fair server" : "RT throttling");
        say_limit(what, node);
    }
}

static void say_what(struct sr_phrase *what, const struct sr_dict *dict, const struct sr_site *site,
                     const struct sr_node_key *key, const struct sr_node *node)
{
    static const char *const plain[SR_STEP_KINDS] = {
        [SR_STEP_CYCLE] = "deadlock",
        [SR_STEP_RUNNING] = "running",
        [SR_STEP_THROTTLED] = "throttled",
        [SR_STEP_RIVAL] = "ran instead",
        [SR_STEP_UNBORN] = "not yet forked",
        [SR_STEP_HOLDER] = "holding it",
        [SR_STEP_TIMER] = "timer",
        [SR_STEP_QUEUED] = "left it queued",
        [SR_STEP_FOLD] = "more threads",
        [SR_STEP_RUNNABLE] = "waiting for a CPU",
        [SR_STEP_LATE] = "due, but not yet woken",
    };

    if (key->kind == SR_STEP_IDLE || (key->obstacle && key->kind != SR_STEP_THROTTLED)) {
        say_obstacle(what, dict, key, node);
        return;
    }
    switch (key->kind) {
    case SR_STEP_ASLEEP:
    case SR_STEP_IO:
        say_sleep(what, site);
        break;
    case SR_STEP_LOCK:
        say_lock(what, dict, key);
        break;
    case SR_STEP_STEAL:
        sr_say(what, "the hypervisor (steal)");
        break;
    case SR_STEP_RECLAIM:
        sr_say(what, key->detail ? "compacting memory" : "reclaiming memory");
        break;
    case SR_STEP_IRQ:
    case SR_STEP_SOFTIRQ:
    case SR_STEP_DEVICE:
        say_device(what, key, node);
        break;
    case SR_STEP_UNWOKEN:
        if (key->cause == SR_CAUSE_LOCK)
            sr_say(what, "holder not known");
        else if (key->number == SR_UNWOKEN_SIGNALLED)
            sr_say(what, "ended by a signal");
        else
            sr_say(what, key->number ? "still waiting at the end" : "no waker recorded");
        break;
    case SR_STEP_UNKNOWN:
        sr_say(what, "%s", unknown_reason(key->detail));
        break;
    default:
        sr_say(what, "%s", plain[key->kind]);
    }
}

bool sr_describe_node(struct sr_tree *tree, const struct sr_node_key *key,
                      const struct sr_node *node, struct sr_step *step)
{
    const struct sr_dict *dict = tree->classifier.dict;
    struct sr_site site = sr_tree_site(tree, key);
    struct sr_phrase what = {0};
    struct sr_frame_label label;
    const char *function = NULL;

    if (key->kind == SR_STEP_RIVAL && key->obstacle) {
        struct sr_phrase section = {0};

        sr_say_section(&section, dict, "", key->kernel_stack);
        what.failed = !sr_phrase_take(&section, &step->function);
    } else if (node->frame)
        function = sr_frame_name(dict, node->frame, &label);
    else if (key->kind != SR_STEP_THROTTLED && site.own.count)
        function = sr_frame_name(dict, site.own.frames[0], &label);
    if (function)
        step->function = strdup(function);
    say_what(&what, dict, &site, key, node);
    return sr_phrase_take(&what, &step->what) && (!function || step->function);
}

static void say_idle_cpus(struct sr_phrase *note, const struct sr_dict *dict,
                          const struct sr_node *wait)
{
    const struct sr_idle_beside *idle =
        wait->allowed.ns > wait->ns / 4 ? &wait->allowed : &wait->barred;
    const char *list = sr_dict_string(dict, idle->list);

    if (idle->ns <= wait->ns / 4)
        return;
    sr_say(note, "CPU %lu%s was idle for %s of that", (unsigned long)idle->cpu,
           list && idle->barrier == SR_BARRIER_NONE ? ", which it may use," : "",
           sr_show_time(idle->ns).text);
    if (idle->barrier == SR_BARRIER_ISOLATED)
        sr_say_barrier(note, SR_BARRIER_ISOLATED, list, NULL);
    else if (idle->barrier != SR_BARRIER_NONE)
        sr_say(note, ", but its %s (%s) kept it off",
               idle->barrier == SR_BARRIER_CPUSET ? "cpuset" : "affinity", list);
}

static void say_quota(struct sr_phrase *note, const struct sr_dict *dict,
                      const struct sr_node_key *key, const struct sr_node *node)
{
    const char *path = sr_dict_string(dict, key->detail);

    if (key->obstacle == SR_OBSTACLE_RUNTIME) {
        sr_say(note, "it had used up its deadline runtime");
        say_limit(note, node);
        return;
    }
    sr_say(note, "%s%s had used up its CPU quota", path ? "cgroup " : "its cgroup",
           path ? path : "");
    if (node->quota_ns)
        sr_say(note, " (%s per %s)", sr_show_time((int64_t)node->quota_ns).text,
               sr_show_time((int64_t)node->period_ns).text);
    if (node->quota_users)
        sr_say(note, ", spent by %s", node->quota_users);
}

static bool name_queue(struct sr_step *wait, uint32_t cpu_count, struct sr_phrase *detail)
{
    struct sr_phrase what = {0};

    if (cpu_count > 1) {
        sr_say_next(detail, ", ");
        sr_say(detail, "queued on %s CPUs in turn", sr_show_count(cpu_count).text);
        wait->cpu = SR_NO_CPU;
    }
    if (wait->cpu == SR_NO_CPU)
        return true;
    free(wait->what);
    sr_say(&what, "waiting for CPU %lu", (unsigned long)wait->cpu);
    return sr_phrase_take(&what, &wait->what);
}

bool sr_describe_total(const struct sr_dict *dict, const struct sr_node_key *key,
                       const struct sr_node *total, uint32_t cpu_count, struct sr_step *step)
{
    struct sr_phrase detail = {0}, note = {0}, on = {0};
    uint32_t caller = key->kind == SR_STEP_LOCK ? sr_lock_caller(dict, key->kernel_stack) : 0;
    const char *work = sr_dict_string(dict, key->label);
    struct sr_frame_label label;
    bool ok;

    if (key->recorder)
        sr_say(&detail, "the recorder's own");
    else if (key->kind == SR_STEP_RIVAL ? total->rank.priority != SR_NO_PRIORITY
                                        : sr_rank_is_urgent(total->rank))
        sr_say_rank(&detail, total->rank);
    if (key->kind == SR_STEP_SOFTIRQ && total->sender.tid && !key->recorder) {
        sr_say(&detail, "raised by ");
        sr_say_thread(&detail, sr_dict_string(dict, total->sender.name), total->sender.tid);
    } else if (key->kind == SR_STEP_RUNNABLE)
        say_idle_cpus(&note, dict, total);
    else if (key->kind == SR_STEP_THROTTLED)
        say_quota(&note, dict, key, total);
    else if (caller)
        sr_say(&detail, "%staken in %s", key->recorder ? ", " : "",
               sr_frame_name(dict, caller, &label));
    else if (work && (key->kind == SR_STEP_ASLEEP || key->kind == SR_STEP_IO))
        sr_say(&detail, "%swoken by work item %s", key->recorder ? ", " : "", work);
    if (key->kind == SR_STEP_RUNNABLE && !name_queue(step, cpu_count, &detail))
        detail.failed = true;
    if (sr_object_key_is_set(&key->object))
        sr_say_object_key(&on, dict, &key->object);
    ok = sr_phrase_take(&on, &step->on);
    ok &= sr_phrase_take(&detail, &step->detail);
    return sr_phrase_take(&note, &step->note) && ok;
}

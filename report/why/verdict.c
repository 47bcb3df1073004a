#include "report/why/verdict.h"

#include "report/why/place.h"
#include "report/words/sentence.h"

#include <string.h>

#define EXPLAINED_EVENTS 250000
#define MIN_EXPLAINED_NS (20 * SR_MS)

static uint64_t culprit(enum sr_step_kind kind, const char *name)
{
    return (sr_hash_bytes(name ? name : "", name ? strlen(name) : 0) + kind) | UINT64_C(1) << 63;
}

static void say_name(struct sr_phrase *text, const struct sr_scan *scan,
                     const struct sr_thread *thread)
{
    sr_say_thread(text, sr_replay_thread_name(scan->replay, thread), thread->tid);
}

static void judge_interrupt(const struct sr_scan *scan, const struct sr_suspect *suspect,
                            struct sr_verdict *out)
{
    const struct sr_kernel_work *work = &suspect->work;
    bool hard = work->work_class == SR_WORK_IRQ;

    out->kind = SR_FINDING_INTERRUPT;
    sr_say(&out->text, "%s %s", hard ? "interrupt" : "softirq",
           sr_replay_work_name(scan->replay, work));
    out->culprits[0] = culprit(hard ? SR_STEP_IRQ : SR_STEP_SOFTIRQ, out->text.bytes.items);
    if (work->queuer) {
        sr_say(&out->text, ", raised by ");
        say_name(&out->text, scan, work->queuer);
        sr_say(&out->text, ",");
    }
    sr_say(&out->text, " held CPU %lu for %s", (unsigned long)work->cpu,
           sr_show_time(sr_stall_tally_worst_ns(&suspect->tally)).text);
}

static void judge_storm(const struct sr_scan *scan, const struct sr_suspect *suspect,
                        struct sr_verdict *out)
{
    out->kind = SR_FINDING_STORM;
    say_name(&out->text, scan, suspect->thread);
    sr_say(&out->text, " started %s short-lived processes, such as ",
           sr_show_count(suspect->tally.count).text);
    say_name(&out->text, scan, suspect->child);
    sr_say(&out->text, ", in %s; they used %s of CPU",
           sr_show_time(sr_stall_tally_worst_ns(&suspect->tally)).text,
           sr_show_time(suspect->tally.total_ns).text);
}

static void judge_stuck(const struct sr_scan *scan, const struct sr_suspect *suspect,
                        struct sr_verdict *out)
{
    const struct sr_wait_key *key = &suspect->place;
    const struct sr_dict *dict = scan->input->dict;
    const char *what = sr_place_wait(dict, key->kernel_stack, key->user_stack).what;
    struct sr_frame_label label;
    const char *function = sr_place_function(dict, key->kernel_stack, key->user_stack, &label);

    out->kind = SR_FINDING_STUCK;
    say_name(&out->text, scan, suspect->thread);
    sr_say(&out->text, " was stuck for the whole %s, %s",
           sr_show_time(scan->window.to_ns - scan->window.from_ns).text,
           key->wait_class == SR_WAIT_IO        ? "waiting on I/O"
           : key->wait_class == SR_WAIT_BLOCKED ? "in uninterruptible sleep"
                                                : "waiting for a lock");
    if (what)
        sr_say(&out->text, ": %s", what);
    if (function)
        sr_say(&out->text, " in %s", function);
    if (suspect->thread_count > 1)
        sr_say(&out->text, "; so %s %s more thread%s", suspect->thread_count == 2 ? "was" : "were",
               sr_show_count(suspect->thread_count - 1).text, sr_plural(suspect->thread_count - 1));
}

static enum sr_finding_kind judge_delay(const struct sr_step *wait, struct sr_verdict *out)
{
    const struct sr_step *first = wait + 1, *rival = first;

    for (size_t i = 0; i < SR_MAX_CULPRITS && rival < wait + wait->size; i++) {
        if (!i || rival->ns > wait->ns / 4)
            out->culprits[i] = culprit(rival->kind, rival->name ? rival->name : rival->what);
        rival += rival->size;
    }
    if (first->kind == SR_STEP_UNKNOWN)
        return SR_FINDING_KINDS;
    if (first->kind == SR_STEP_IRQ || first->kind == SR_STEP_SOFTIRQ)
        return SR_FINDING_INTERRUPT;
    return first->kind == SR_STEP_IDLE || wait->beside_idle_cpu ? SR_FINDING_IDLE_CPU
                                                                : SR_FINDING_STARVATION;
}

/* The last wait for a lock or for I/O on the longest path names the finding. */
static enum sr_finding_kind judge_path(const struct sr_explanation *explanation,
                                       const struct sr_step *last)
{
    enum sr_finding_kind kind = SR_FINDING_LONG_WAIT;

    for (const struct sr_step *step = explanation->steps.items; step <= last; step++) {
        if (step->kind == SR_STEP_IO)
            kind = SR_FINDING_IO;
        else if (step->kind == SR_STEP_LOCK || step->on_mutex)
            kind = SR_FINDING_LOCK;
    }
    return kind;
}

static enum sr_finding_kind judge_explanation(const struct sr_explanation *explanation,
                                              const struct sr_suspect *suspect,
                                              struct sr_verdict *out)
{
    const struct sr_step *last = sr_explanation_last_hop(explanation);
    enum sr_finding_kind kind = judge_path(explanation, last);

    out->culprits[0] =
        culprit(last->kind == SR_STEP_HOLDER ? SR_STEP_RUNNING : last->kind, last->name);
    switch (last->kind) {
    case SR_STEP_RUNNABLE:
        return judge_delay(last, out);
    case SR_STEP_THROTTLED:
        out->culprits[0] = culprit(last->kind, NULL) ^ last->cgroup;
        return SR_FINDING_THROTTLING;
    case SR_STEP_IRQ:
    case SR_STEP_SOFTIRQ:
        out->culprits[0] = culprit(last->kind, last->what);
        return SR_FINDING_INTERRUPT;
    case SR_STEP_UNKNOWN:
        return last == explanation->steps.items || suspect->needs_obstacle ? SR_FINDING_KINDS
                                                                           : kind;
    case SR_STEP_ASLEEP:
        return suspect->needs_obstacle && kind == SR_FINDING_LONG_WAIT ? SR_FINDING_IDLE_LOOP
                                                                       : kind;
    default:
        return kind;
    }
}

static void say_trigger(const struct sr_scan *scan, struct sr_phrase *text)
{
    const struct sr_trigger *trigger = &scan->trigger.trigger;

    sr_say(text, "Saved by %s>%s: ", trigger->kind == SR_TRIGGER_DELAY ? "delay" : "blocked",
           sr_show_time((int64_t)SR_MIN(trigger->threshold_ns, (uint64_t)INT64_MAX)).text);
}

static void judge_stall(const struct sr_scan *scan, const struct sr_suspect *suspect,
                        const struct sr_explanation *explanation, struct sr_verdict *out)
{
    out->kind = judge_explanation(explanation, suspect, out);
    if (suspect->symptom == SR_SYMPTOM_IDLE_LOOP)
        out->kind = SR_FINDING_IDLE_LOOP;
    if (suspect->symptom == SR_SYMPTOM_TRIGGER) {
        out->kind = SR_FINDING_TRIGGER;
        say_trigger(scan, &out->text);
    }
    sr_say_explanation(&out->text, explanation, sr_stall_tally_worst_ns(&suspect->tally));
}

/* A longer stall is judged by its end, so that a summary takes few passes. */
static int64_t longest_explained_ns(const struct sr_scan *scan)
{
    const struct sr_replay_totals *totals = sr_replay_totals(scan->replay);
    uint64_t shares = totals->events / EXPLAINED_EVENTS + 1;

    return SR_MAX((int64_t)((uint64_t)(totals->end_ns - totals->start_ns) / shares),
                  MIN_EXPLAINED_NS);
}

bool sr_verdict_question(const struct sr_scan *scan, const struct sr_suspect *suspect,
                         struct sr_question *out)
{
    *out = (struct sr_question){.tid = suspect->tally.tid, .window = suspect->tally.worst};
    out->window.from_ns =
        SR_MAX(out->window.from_ns, out->window.to_ns - longest_explained_ns(scan));
    return suspect->symptom != SR_SYMPTOM_INTERRUPT && suspect->symptom != SR_SYMPTOM_STORM &&
           suspect->symptom != SR_SYMPTOM_STUCK && out->window.from_ns < out->window.to_ns;
}

struct sr_verdict sr_verdict_reach(const struct sr_scan *scan, const struct sr_suspect *suspect,
                                   const struct sr_explanation *explanation)
{
    struct sr_verdict verdict = {.kind = SR_FINDING_KINDS};

    if (suspect->symptom == SR_SYMPTOM_INTERRUPT)
        judge_interrupt(scan, suspect, &verdict);
    else if (suspect->symptom == SR_SYMPTOM_STORM)
        judge_storm(scan, suspect, &verdict);
    else if (suspect->symptom == SR_SYMPTOM_STUCK)
        judge_stuck(scan, suspect, &verdict);
    else if (explanation->steps.count)
        judge_stall(scan, suspect, explanation, &verdict);
    return verdict;
}

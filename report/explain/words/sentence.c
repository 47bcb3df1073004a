#include "report/explain/words/sentence.h"

#include "base/units.h"
#include "report/words/scheduling.h"

#include <string.h>

#define MAX_SPOKEN_HOPS 4
#define MAX_SPOKEN_RIVALS 3

/* The next thread on the longest path, or NULL. */
static const struct sr_step *next_hop(const struct sr_step *step)
{
    const struct sr_step *child = sr_step_main_child(step);

    while (child && child->kind == SR_STEP_FOLD)
        child = sr_step_main_child(child);
    return child && child->tid != SR_NO_TID && child->kind != SR_STEP_RIVAL ? child : NULL;
}

static bool is_lost_time(const struct sr_step *step)
{
    const struct sr_step *ending = sr_step_main_child(step);

    return step->kind != SR_STEP_RUNNING && step->kind != SR_STEP_UNKNOWN &&
           !(step->kind == SR_STEP_ASLEEP && ending && ending->kind == SR_STEP_TIMER);
}

/* The longest; but of a real-time thread the question is where its lost time went. */
static const struct sr_step *first_hop(const struct sr_explanation *explanation)
{
    const struct sr_step *steps = explanation->steps.items, *lost = NULL;
    bool is_urgent = false;

    for (const struct sr_step *step = steps; step < steps + explanation->steps.count;
         step += step->size) {
        is_urgent |= sr_rank_is_urgent(step->rank);
        lost = !lost && is_lost_time(step) ? step : lost;
    }
    return is_urgent && lost ? lost : steps;
}

const struct sr_step *sr_explanation_last_hop(const struct sr_explanation *explanation)
{
    const struct sr_step *step = first_hop(explanation);

    while (next_hop(step))
        step = next_hop(step);
    return step;
}

/* Whether the next thread, in whatever states, accounts for most of the wait. */
static bool waits_for_one(const struct sr_step *wait)
{
    const struct sr_step *first = wait + 1;
    int64_t ns = 0;

    for (const struct sr_step *child = first; child < wait + wait->size; child += child->size) {
        if (child == first || (child->in_convoy && first->in_convoy) ||
            (child->name && first->name && strcmp(child->name, first->name) == 0))
            ns += child->ns;
    }
    return ns > wait->ns / 10 * 8;
}

static void say_function(struct sr_phrase *phrase, const struct sr_step *step)
{
    if (step->function)
        sr_say(phrase, " in %s", step->function);
}

static void say_who(struct sr_phrase *phrase, const struct sr_step *step)
{
    if (step->thread_count > 1)
        sr_say(phrase, "%s%s threads %s ", step->kind == SR_STEP_RIVAL ? "" : "each of ",
               sr_show_count(step->thread_count).text, step->in_convoy ? "like" : "named");
    if (step->tid == SR_NO_TID)
        sr_say(phrase, "its thread");
    else
        sr_say_thread(phrase, step->name, step->tid);
}

static void say_rival(struct sr_phrase *phrase, const struct sr_step *rival, int64_t wait_ns)
{
    bool whole = rival->ns > wait_ns / 20 * 19;
    bool ranked = rival->detail && (rival->rank.priority != SR_NICE_0_PRIORITY ||
                                    rival->rank.policy || rival->obstacle || rival->recorder);

    if (rival->kind == SR_STEP_RIVAL && rival->name)
        say_who(phrase, rival);
    else if (rival->kind == SR_STEP_RIVAL)
        sr_say(phrase, "threads that %s", rival->what);
    else if (rival->kind == SR_STEP_UNKNOWN)
        sr_say(phrase, "something unknown");
    else
        sr_say(phrase, "%s", rival->what);
    if (!rival->obstacle)
        say_function(phrase, rival);
    if (!whole || ranked) {
        sr_say(phrase, " (%s%s", ranked ? rival->detail : "", ranked && !whole ? ", " : "");
        if (!whole)
            sr_say(phrase, "%d%%", sr_percent(rival->ns, wait_ns));
        sr_say(phrase, ")");
    }
    if (rival->obstacle && rival->name) {
        sr_say(phrase, ", which %s", rival->what);
        if (rival->function && rival->obstacle == SR_OBSTACLE_LATE_INTERRUPT)
            sr_say(phrase, " with interrupts off");
        say_function(phrase, rival);
    }
}

static void say_rivals(struct sr_phrase *phrase, const struct sr_step *wait)
{
    const struct sr_step *rivals[MAX_SPOKEN_RIVALS], *end = wait + wait->size;
    int64_t rest_ns = wait->ns;
    size_t count = 0;
    bool others;

    for (const struct sr_step *rival = wait + 1; rival < end && count < MAX_SPOKEN_RIVALS;
         rival += rival->size) {
        if (count && rival->ns < wait->ns / 10)
            break;
        if (rival->kind != SR_STEP_IDLE)
            rivals[count++] = rival;
        rest_ns -= rival->ns;
    }
    others = rest_ns > wait->ns / 10;
    for (size_t i = 0; i < count; i++) {
        sr_say_joint(phrase, i, count + others);
        say_rival(phrase, rivals[i], wait->ns);
    }
    if (others)
        sr_say(phrase, " and others");
}

static void say_runnable(struct sr_phrase *phrase, const struct sr_step *wait, const char *time)
{
    const struct sr_step *first = wait + 1;

    sr_say(phrase, "waited%s for ", time);
    if (wait->cpu == SR_NO_CPU)
        sr_say(phrase, "a CPU");
    else
        sr_say(phrase, "CPU %lu", (unsigned long)wait->cpu);
    if (first->kind == SR_STEP_IDLE) {
        sr_say(phrase, ", although that CPU was idle");
        if (first->ns <= wait->ns / 10 * 9)
            sr_say(phrase, " for %d%% of that", sr_percent(first->ns, wait->ns));
        return;
    }
    sr_say(phrase, " behind ");
    say_rivals(phrase, wait);
    if (wait->note)
        sr_say(phrase, "; %s", wait->note);
}

static void say_late(struct sr_phrase *phrase, const struct sr_step *wait, const char *time)
{
    const struct sr_step *first = wait + 1;

    sr_say(phrase, "was woken%s late", time);
    if (first->obstacle == SR_OBSTACLE_SLACK) {
        sr_say(phrase, ", as its timer slack allowed");
    } else if (first->kind == SR_STEP_IDLE) {
        sr_say(phrase, ": the timer fired late while %s", first->what);
    } else {
        sr_say(phrase, first->obstacle ? ": the timer fired late, behind " : ", behind ");
        say_rivals(phrase, wait);
    }
}

static void say_lock(struct sr_phrase *phrase, const struct sr_step *wait, const char *time)
{
    sr_say(phrase, "waited%s", time);
    say_function(phrase, wait);
    sr_say(phrase, " for %s", wait->what);
    if (next_hop(wait))
        sr_say(phrase, waits_for_one(wait) ? ", held by " : ", held partly by ");
    else
        sr_say(phrase, ", whose holder is not known");
}

static void say_asleep(struct sr_phrase *phrase, const struct sr_step *wait, const char *time)
{
    const struct sr_step *ending = wait + 1;
    bool on_lock = sr_mechanisms[wait->mechanism].role == SR_ROLE_LOCK;

    if (ending->kind == SR_STEP_TIMER && !on_lock) {
        sr_say(phrase, "slept%s on a timer", time);
        say_function(phrase, wait);
        return;
    }
    sr_say(phrase, "waited%s", time);
    say_function(phrase, wait);
    if (on_lock)
        sr_say(phrase, " for %s",
               wait->mechanism == SR_BY_GIL                       ? "the GIL"
               : wait->on && wait->object.kind != SR_OBJECT_FUTEX ? wait->on
                                                                  : "a lock");
    else if (wait->on)
        sr_say(phrase, " on %s", wait->on);
    else if (wait->mechanism != SR_BY_UNKNOWN && !next_hop(wait))
        sr_say(phrase, " (%s)", wait->what);
    if (next_hop(wait) && on_lock)
        sr_say(phrase, waits_for_one(wait) ? " held by " : " held partly by ");
    else if (next_hop(wait))
        sr_say(phrase, waits_for_one(wait) ? " for " : ", partly for ");
    else if (ending->unfinished)
        sr_say(phrase, ", and was still waiting when the trace ended");
    else if (ending->kind == SR_STEP_TIMER || ending->signalled)
        sr_say(phrase, ending->signalled ? " until a signal came" : " until it timed out");
    else if (ending->kind == SR_STEP_UNWOKEN)
        sr_say(phrase, ", and no waker was recorded");
    else
        sr_say(phrase, " until %s", ending->what);
}

/* What the thread did. If the path goes on, it ends where the next thread's name belongs. */
static void say_deed(struct sr_phrase *phrase, const struct sr_step *step, const char *time)
{
    const char *lasting = *time ? " for" : "";

    switch (step->kind) {
    case SR_STEP_RUNNING:
    case SR_STEP_HOLDER:
        sr_say(phrase, "was running%s%s", lasting, time);
        say_function(phrase, step);
        break;
    case SR_STEP_RUNNABLE:
        say_runnable(phrase, step, time);
        break;
    case SR_STEP_LATE:
        say_late(phrase, step, time);
        break;
    case SR_STEP_THROTTLED:
        sr_say(phrase, "was throttled%s%s: %s", lasting, time, step->note);
        break;
    case SR_STEP_LOCK:
        say_lock(phrase, step, time);
        break;
    case SR_STEP_IO:
        sr_say(phrase, "waited%s", time);
        say_function(phrase, step);
        sr_say(phrase, " on %s", step->what);
        if (step->on)
            sr_say(phrase, " (%s)", step->on);
        if (next_hop(step))
            sr_say(phrase, waits_for_one(step) ? ", held up by " : ", held up partly by ");
        break;
    case SR_STEP_ASLEEP:
        say_asleep(phrase, step, time);
        break;
    case SR_STEP_QUEUED:
        sr_say(phrase, "left it queued%s%s", lasting, time);
        if (next_hop(step))
            sr_say(phrase, waits_for_one(step) ? ", waiting for " : ", waiting partly for ");
        else if (step[1].unfinished)
            sr_say(phrase, ", and no thread had taken it up when the trace ended");
        break;
    case SR_STEP_RECLAIM:
        sr_say(phrase, "was %s%s%s", step->what, lasting, time);
        break;
    case SR_STEP_UNBORN:
        sr_say(phrase, "had yet to be forked by ");
        break;
    case SR_STEP_CYCLE:
        sr_say(phrase, "closes the cycle: a deadlock");
        break;
    case SR_STEP_UNKNOWN:
        sr_say(phrase, "spent%s in a state that is %s", *time ? time : " it", step->what);
        break;
    default:
        sr_say(phrase, "lost%s to %s", *time ? time : " its CPU", step->what);
        if (step->detail)
            sr_say(phrase, " (%s)", step->detail);
    }
}

/* The part of a step's time that its deed covers. */
static int64_t deed_ns(const struct sr_step *step)
{
    return step->size > 1 && step->kind != SR_STEP_RUNNABLE && step->kind != SR_STEP_LATE &&
                   !next_hop(step)
               ? step[1].ns
               : step->ns;
}

/* The first thread waited, through a lock, for one that it outranks. */
static void say_inversion(struct sr_phrase *phrase, const struct sr_explanation *explanation,
                          const struct sr_step *first, const struct sr_step *last)
{
    const struct sr_step *steps = explanation->steps.items, *rival = sr_step_main_child(last);
    struct sr_rank rank = first->rank;

    for (const struct sr_step *step = steps; step < steps + explanation->steps.count;
         step += step->size)
        rank = step->rank.priority < rank.priority ? step->rank : rank;
    if (!sr_rank_is_urgent(rank) || last == first || last->kind != SR_STEP_RUNNABLE ||
        (first->kind != SR_STEP_LOCK && sr_mechanisms[first->mechanism].role != SR_ROLE_LOCK) ||
        rival->kind != SR_STEP_RIVAL || rival->obstacle || rival->rank.priority <= rank.priority ||
        rival->rank.priority == SR_NO_PRIORITY || last->rank.priority == SR_NO_PRIORITY)
        return;
    sr_say(phrase, ". That is a priority inversion: the waiter has ");
    sr_say_rank(phrase, rank);
    sr_say(phrase, ", and the holder ");
    sr_say_rank(phrase, last->rank);
}

void sr_say_explanation(struct sr_phrase *phrase, const struct sr_explanation *explanation,
                        int64_t length_ns)
{
    const struct sr_step *first = first_hop(explanation), *step = first;
    const struct sr_step *last = sr_explanation_last_hop(explanation);
    int64_t window_ns = explanation->window.to_ns - explanation->window.from_ns;
    int64_t spoken_ns = deed_ns(step);
    char time[96];

    if (spoken_ns > window_ns / 10 * 9)
        (void)snprintf(time, sizeof(time), " %s",
                       sr_show_time(spoken_ns + length_ns - window_ns).text);
    else
        (void)snprintf(time, sizeof(time), " %s of %s%s", sr_show_time(spoken_ns).text,
                       length_ns > window_ns ? "the last " : "", sr_show_time(window_ns).text);
    say_who(phrase, step);
    sr_say(phrase, " ");
    say_deed(phrase, step, time);
    for (size_t hops = 1; step != last; hops++) {
        const struct sr_step *next = hops + 1 < MAX_SPOKEN_HOPS ? next_hop(step) : last;

        if (next != step + 1)
            sr_say(phrase, "a chain of threads that ends at ");
        say_who(phrase, next);
        if (next->thread_count == 1 && step->name && *step->name &&
            strcmp(step->name, next->name) == 0)
            sr_say(phrase, " (%lu)", (unsigned long)next->tid);
        if (next->detail && (next->rank.own_priority != next->rank.priority || next->recorder))
            sr_say(phrase, " (%s)", next->detail);
        sr_say(phrase, ", which ");
        *time = '\0';
        /* A hop that explains only part of the wait says how much. */
        if (deed_ns(next) <= spoken_ns / 10 * 8) {
            spoken_ns = deed_ns(next);
            (void)snprintf(time, sizeof(time), " %s of that", sr_show_time(spoken_ns).text);
        }
        say_deed(phrase, next, time);
        step = next;
    }
    if (deed_ns(last) < (first == explanation->steps.items ? window_ns : first->ns) / 3)
        sr_say(phrase, "; no one cause dominates");
    say_inversion(phrase, explanation, first, last);
}

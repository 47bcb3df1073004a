#include "report/findings/words/lapses.h"

#include "report/findings/words/finding.h"
#include "report/words/scheduling.h"

#define MAX_TOLD_VICTIMS 2

static const char *string_of(const struct sr_telling *telling, uint32_t id)
{
    return sr_dict_string(telling->ledger->input->dict, id);
}

static void tell_name(struct sr_telling *telling, const struct sr_actor *actor)
{
    uint32_t process = sr_process_with_tgid(telling->ledger, actor->tgid);

    if (actor->recorder)
        sr_say(&telling->text,
               sr_starts_sentence(&telling->text) ? "The recorder's own " : "the recorder's own ");
    if (process)
        sr_tell_party(telling, (struct sr_party){process, actor->who});
    else
        sr_say_thread(&telling->text, string_of(telling, actor->who.name), actor->who.tid);
}

/* It ends with a comma if `goes_on` and it says a priority. */
static void tell_actor(struct sr_telling *telling, const struct sr_actor *actor, bool goes_on)
{
    tell_name(telling, actor);
    if (actor->rank.priority == SR_NO_PRIORITY)
        return;
    sr_say(&telling->text, actor->rank.own_priority != actor->rank.priority ? ", "
                           : actor->rank.priority < 0                       ? ", in the "
                                                                            : ", at ");
    sr_say_rank(&telling->text, actor->rank);
    if (goes_on)
        sr_say(&telling->text, ",");
}

static void tell_place(struct sr_telling *telling, const struct sr_cycles *cycles,
                       struct sr_stacks stacks)
{
    struct sr_own_frames frames = sr_own_frames_of(cycles->classifier, stacks, 0);

    sr_tell_frames(telling, &frames);
}

static void tell_late_interrupt(struct sr_telling *telling, const struct sr_hindrance *cause)
{
    struct sr_phrase *text = &telling->text;
    const char *state = string_of(telling, cause->name);

    sr_say(text, "The timer fired %s late, while ", sr_show_time(cause->ns).text);
    if (!cause->actor.who.tid) {
        sr_say(text, "CPU %lu was idle%s%s", (unsigned long)cause->cpu, state ? ", in state " : "",
               state ? state : "");
        return;
    }
    tell_actor(telling, &cause->actor, true);
    sr_say(text, " was on CPU %lu", (unsigned long)cause->cpu);
    sr_say_section(text, telling->ledger->input->dict, ", with interrupts off, in ",
                   cause->stacks.kernel);
}

static void tell_interrupt(struct sr_telling *telling, const struct sr_hindrance *cause)
{
    bool soft = cause->obstacle == SR_OBSTACLE_SOFTIRQ;
    const struct sr_kernel_work work = sr_work_of(cause);

    sr_say(&telling->text, "%s %s", soft ? "Softirq" : "Interrupt",
           sr_replay_work_name(telling->ledger->replay, &work));
    if (cause->actor.who.tid) {
        sr_say(&telling->text, ", raised by ");
        tell_name(telling, &cause->actor);
        sr_say(&telling->text, ",");
    } else if (cause->actor.recorder) {
        sr_say(&telling->text, ", the recorder's own,");
    }
    sr_say(&telling->text, " held CPU %lu", (unsigned long)cause->cpu);
}

static void tell_budget(struct sr_telling *telling, const struct sr_hindrance *cause)
{
    struct sr_phrase *text = &telling->text;
    bool is_throttled = cause->obstacle == SR_OBSTACLE_RT_THROTTLING;

    sr_say(text, is_throttled ? "RT throttling: " : "The fair server: ");
    if (cause->actor.who.tid)
        tell_actor(telling, &cause->actor, true);
    else
        sr_say(text, "real-time threads");
    sr_say(text,
           is_throttled ? " used up the real-time budget of CPU %lu"
                        : " used up the real-time budget of CPU %lu, so the kernel gave "
                          "ordinary threads their share",
           (unsigned long)cause->cpu);
    sr_say_limit(text, cause->limit_ns, cause->period_ns);
}

static void tell_cause(struct sr_telling *telling, const struct sr_cycles *cycles,
                       const struct sr_lapse *lapse)
{
    const struct sr_hindrance *cause = &lapse->cause;
    struct sr_phrase *text = &telling->text;
    unsigned long cpu = cause->cpu;

    switch (cause->obstacle) {
    case SR_OBSTACLE_SLACK:
        sr_say(text, "A timer slack of %s let the kernel put off",
               sr_show_time(cause->limit_ns).text);
        sr_say(text, " the end of a sleep%s%s", lapse->asked_ns ? " of " : "",
               lapse->asked_ns ? sr_show_time(lapse->asked_ns).text : "");
        break;
    case SR_OBSTACLE_LATE_INTERRUPT:
        tell_late_interrupt(telling, cause);
        break;
    case SR_OBSTACLE_IRQ:
    case SR_OBSTACLE_SOFTIRQ:
        tell_interrupt(telling, cause);
        break;
    case SR_OBSTACLE_UNPREEMPTED:
        tell_actor(telling, &cause->actor, true);
        sr_say(text, " could not be preempted on CPU %lu", cpu);
        sr_say_section(text, telling->ledger->input->dict, ", in ", cause->stacks.kernel);
        break;
    case SR_OBSTACLE_THREAD:
        tell_actor(telling, &cause->actor, true);
        sr_say(text, " took CPU %lu", cpu);
        break;
    case SR_OBSTACLE_IDLE:
        sr_say(text, "CPU %lu was idle, and slow to run what was queued on it", cpu);
        break;
    case SR_OBSTACLE_RT_THROTTLING:
    case SR_OBSTACLE_FAIR_SERVER:
        tell_budget(telling, cause);
        break;
    case SR_OBSTACLE_RUNTIME:
        tell_name(telling, &cause->actor);
        sr_say(text, " used up its deadline runtime");
        sr_say_limit(text, cause->limit_ns, cause->period_ns);
        tell_place(telling, cycles, cause->stacks);
        sr_say(text, ", and was throttled until its next period");
        break;
    case SR_OBSTACLE_STEAL:
        sr_say(text, "The hypervisor took CPU %lu away (steal)", cpu);
        break;
    case SR_OBSTACLE_QUOTA:
        sr_say(text, "A cgroup used up its CPU quota");
        break;
    case SR_OBSTACLE_HOLDER:
        tell_actor(telling, &cause->actor, true);
        sr_say(text, " held a lock");
        tell_place(telling, cycles, cause->stacks);
        break;
    case SR_OBSTACLE_INVERSION:
        sr_say(text, "Priority inversion: ");
        tell_actor(telling, &cause->actor, true);
        sr_say(text, " kept CPU %lu from ", cpu);
        tell_actor(telling, &cause->holder, true);
        sr_say(text, " which held a lock");
        break;
    case SR_OBSTACLE_BLOCKED:
        tell_name(telling, &lapse->victim);
        sr_say(text, " blocked in the midst of its work");
        tell_place(telling, cycles, cause->stacks);
        break;
    case SR_OBSTACLE_OWN_WORK:
        tell_name(telling, &cause->actor);
        sr_say(text, " ran for %s, longer than its period", sr_show_time(cause->ns).text);
        break;
    default:
        sr_say(text, "The trace does not show why");
    }
    sr_say(text, ".");
}

static void tell_victim(struct sr_telling *telling, const struct sr_cycles *cycles,
                        const struct sr_lapses *lapses, bool was_named)
{
    const struct sr_lapse *worst = &lapses->worst;
    const uint64_t *all = sr_map_find(&cycles->counts, &lapses->thread);
    uint64_t count = lapses->missed ? lapses->missed : lapses->count;
    struct sr_phrase *text = &telling->text;

    sr_say(text, " ");
    if (was_named)
        sr_say(text, "It");
    else
        tell_actor(telling, &worst->victim, true);
    if (worst->period_ns > 0 && sr_rank_is_urgent(worst->victim.rank))
        sr_say(text, " runs every %s and", sr_show_time(worst->period_ns).text);
    sr_say(text, lapses->missed ? " missed %s" : " was late %s", sr_show_count(count).text);
    if (all && *all >= count)
        sr_say(text, " of %s", sr_show_count(*all).text);
    sr_say(text, " %s%s: %sit %s %s", lapses->missed ? "period" : "time",
           sr_plural(all ? SR_MAX(*all, count) : count), lapses->count > 1 ? "at worst " : "",
           worst->whole   ? "finished"
           : worst->timed ? "ran"
                          : "waited",
           sr_show_time(sr_window_ns(worst->window)).text);
    if (worst->whole || worst->timed)
        sr_say(text, worst->timed ? " after it was due" : " after it was woken");
    if (!worst->whole && worst->usual_ns >= 0 && worst->usual_ns < sr_window_ns(worst->window) / 2)
        sr_say(text, " (usually %s)", sr_show_time(worst->usual_ns).text);
    sr_say(text, ".");
}

void sr_say_lapses(struct sr_phrase *phrase, const struct sr_cycles *cycles,
                   const struct sr_lapses *lapses, size_t count)
{
    struct sr_telling telling = {.ledger = cycles->ledger, .text = *phrase};

    tell_cause(&telling, cycles, &lapses->worst);
    for (size_t i = 0; i < SR_MIN(count, MAX_TOLD_VICTIMS); i++)
        tell_victim(&telling, cycles, &lapses[i],
                    !i && lapses->worst.cause.actor.who.tid == lapses->worst.victim.who.tid);
    if (count > MAX_TOLD_VICTIMS)
        sr_say(&telling.text, " %s more thread%s late too.",
               sr_show_count(count - MAX_TOLD_VICTIMS).text,
               count - MAX_TOLD_VICTIMS == 1 ? " was" : "s were");
    *phrase = telling.text;
}

/* A finding's first sentence: who did what. */
#include "report/findings/words/finding.h"
#include "report/words/scheduling.h"

static const char *string_of(const struct sr_telling *telling, uint32_t id)
{
    return sr_dict_string(telling->ledger->input->dict, id);
}

static bool is_turn(const struct sr_telling *telling)
{
    return telling->diagnosis->lead.hold.key.kind == SR_HOLD_TURN && !telling->blame->through;
}

/* A cgroup helps where it is not also the victim's. */
static void tell_culprit(struct sr_telling *telling)
{
    const struct sr_ledger *ledger = telling->ledger;
    const struct sr_diagnosis *diagnosis = telling->diagnosis;
    uint32_t cgroup = sr_process_at(ledger, telling->blame->culprit.process)->cgroup;
    const char *path = string_of(telling, cgroup);
    bool is_victims = diagnosis->victims.count &&
                      diagnosis->victims.items->process != telling->blame->culprit.process &&
                      sr_process_at(ledger, diagnosis->victims.items->process)->cgroup == cgroup;

    sr_tell_party(telling, telling->blame->culprit);
    if (path && path[0] && path[1] && !is_victims)
        sr_say(&telling->text, " in cgroup %s", path);
}

static void tell_awaited(struct sr_telling *telling, const struct sr_site *site)
{
    const struct sr_party *other = &telling->blame->other;

    sr_say(&telling->text, " waited");
    if (!other->process) {
        sr_tell_object(telling, site, &telling->ledger->objects.items[telling->blame->object]);
        return;
    }
    sr_say(&telling->text, " for %s",
           site->mechanism == SR_BY_CLIENT ? "its client "
           : sr_process_at(telling->ledger, other->process)->parent ==
                   telling->blame->culprit.process
               ? "its child "
               : "");
    if (other->process == telling->blame->culprit.process)
        sr_say(&telling->text, "another of its threads");
    else
        sr_say_process(&telling->text, telling->ledger, other->process);
}

static void tell_deed(struct sr_telling *telling)
{
    const struct sr_diagnosis *diagnosis = telling->diagnosis;
    const struct sr_site *site = sr_site_at(telling->ledger, telling->blame->site);
    enum sr_doing doing = telling->blame->cause.doing;

    if (diagnosis->forking)
        sr_say(&telling->text, " was copying its page tables for a fork");
    else if (doing == SR_DOING_RUNNING)
        sr_say(&telling->text, " %s %s",
               diagnosis->many && !diagnosis->convoy && !is_turn(telling) ? "were" : "was",
               diagnosis->collecting ? "collecting garbage" : "running");
    else if (doing == SR_DOING_SLEEPING)
        sr_say(&telling->text, " slept");
    else
        tell_awaited(telling, site);
    if (site->mechanism != SR_BY_CLIENT)
        sr_tell_frames(telling, &diagnosis->culprit_frames);
}

/* What the culprit's victim needed of it. */
static void tell_debt(struct sr_telling *telling)
{
    uint32_t through = telling->blame->through;
    const struct sr_site *site = sr_site_of_edge(telling->ledger, through);
    enum sr_role role = sr_edge_at(telling->ledger, through)->role;
    const char *object = sr_mechanisms[site->mechanism].object;

    if (!through)
        return;
    if (role == SR_ROLE_LOCK) {
        sr_say(&telling->text, " while holding ");
        sr_tell_lock(telling,
                     sr_site_role(site) == SR_ROLE_LOCK || site->mechanism == SR_BY_SEMAPHORE
                         ? object
                         : "a lock",
                     sr_object_of_edge(telling->ledger, through));
    } else if (role == SR_ROLE_WRITE)
        sr_say(&telling->text, " instead of draining %s",
               sr_site_role(site) == SR_ROLE_WRITE ? object : "a full queue");
    else if (role != SR_ROLE_PAUSE && role != SR_ROLE_IO)
        sr_say(&telling->text, " before answering");
}

static void tell_thread(struct sr_telling *telling)
{
    const struct sr_diagnosis *diagnosis = telling->diagnosis;
    const struct sr_process *process =
        sr_process_at(telling->ledger, telling->blame->culprit.process);
    const struct sr_who *who = &telling->blame->culprit.who;

    if (telling->blame->inferred)
        sr_say(&telling->text, "Most likely, ");
    if (is_turn(telling)) {
        sr_say(&telling->text, "The event loop of ");
        tell_culprit(telling);
    } else if (diagnosis->many) {
        sr_say(&telling->text, diagnosis->convoy ? "A convoy: one thread after another of "
                               : sr_starts_sentence(&telling->text) ? "Threads of "
                                                                    : "threads of ");
        sr_say_process(&telling->text, telling->ledger, telling->blame->culprit.process);
        if (!diagnosis->convoy && who->name != process->name && string_of(telling, who->name))
            sr_say(&telling->text, ", such as %s,", string_of(telling, who->name));
    } else {
        tell_culprit(telling);
    }
    tell_deed(telling);
    tell_debt(telling);
}

static void tell_cpu(struct sr_telling *telling, const char *verb)
{
    if (telling->worst->cpu == SR_NO_CPU || telling->blame->through)
        sr_say(&telling->text, " %s a CPU", verb);
    else
        sr_say(&telling->text, " %s CPU %lu", verb, (unsigned long)telling->worst->cpu);
    if (!telling->blame->through || !telling->blame->other.process)
        return;
    sr_say(&telling->text, " that ");
    sr_tell_party(telling, telling->blame->other);
    sr_say(&telling->text, " needed");
    tell_debt(telling);
}

static void tell_rival(struct sr_telling *telling)
{
    const struct sr_example *worst = telling->worst;
    const char *runner_up = string_of(telling, worst->runner_up.name);
    int priority = (int)worst->trail.detail - 2;
    struct sr_phrase *text = &telling->text;

    if (telling->diagnosis->crowded)
        sr_say(text, "Too many wanted the CPUs. Among them, ");
    tell_culprit(telling);
    if (worst->trail.detail && priority != SR_NICE_0_PRIORITY) {
        sr_say(text, ", at ");
        sr_say_priority(text, priority, 0);
        sr_say(text, ",");
    }
    tell_cpu(telling, "took");
    if (telling->diagnosis->culprit_frames.count || telling->diagnosis->culprit_frames.language)
        sr_say(text, ", running");
    sr_tell_frames(telling, &telling->diagnosis->culprit_frames);
    if (runner_up && worst->runner_up.name != telling->blame->culprit.who.name)
        sr_say(text, "; so did %s", runner_up);
    if (worst->idle_cpu == SR_NO_CPU || telling->blame->through)
        return;
    sr_say(text, ". CPU %lu was idle", (unsigned long)worst->idle_cpu);
    sr_say_barrier(text, (enum sr_barrier)worst->barrier, string_of(telling, worst->affinity),
                   string_of(telling, sr_replay_scheduler(telling->ledger->replay)));
}

static void tell_quota(struct sr_telling *telling)
{
    const struct sr_replay *replay = telling->ledger->replay;
    const char *path = string_of(telling, telling->blame->cause.detail);

    sr_say(&telling->text, "%s%s used up its CPU quota", path ? "Cgroup " : "A cgroup",
           path ? path : "");
    for (size_t i = 0; i < sr_replay_cgroup_count(replay); i++) {
        const struct sr_replay_cgroup *cgroup = sr_replay_cgroup_at(replay, i);

        if (cgroup->path == telling->blame->cause.detail && cgroup->quota_ns)
            sr_say(&telling->text, " (%s per %s)", sr_show_time((int64_t)cgroup->quota_ns).text,
                   sr_show_time((int64_t)cgroup->period_ns).text);
    }
    if (!telling->blame->culprit.process)
        return;
    sr_say(&telling->text, ", most of it spent by ");
    sr_tell_party(telling, telling->blame->culprit);
}

static void tell_pause(struct sr_telling *telling)
{
    const struct sr_ledger *ledger = telling->ledger;
    const struct sr_blame *blame = telling->blame;
    const struct sr_pauses *stops = &sr_process_at(ledger, blame->cause.process)->stops;
    enum sr_mechanism mechanism = sr_site_at(ledger, blame->cause.site)->mechanism;
    struct sr_phrase *text = &telling->text;

    sr_say_process(text, ledger, blame->cause.process);
    sr_say(text, mechanism == SR_BY_SAFEPOINT ? " stopped the world, as for garbage collection"
                 : mechanism == SR_BY_FREEZER ? " was frozen"
                 : mechanism == SR_BY_TRACER  ? " was stopped by a tracer"
                                              : " was stopped by a signal");
    if (mechanism != SR_BY_SAFEPOINT && blame->culprit.process) {
        sr_say(text, mechanism != SR_BY_STOP ? ", "
                     : blame->inferred       ? ", and resumed by "
                                             : " from ");
        tell_culprit(telling);
    }
    if (stops->count > 1)
        sr_say(text, ": %s pauses, %d%% of the time", sr_show_count(stops->count).text,
               SR_MIN(sr_percent(stops->total_ns, sr_window_ns(ledger->window)), 100));
}

static void tell_interrupt(struct sr_telling *telling)
{
    const struct sr_diagnosis *diagnosis = telling->diagnosis;
    const struct sr_trail *trail = &telling->worst->trail;
    bool soft = trail->path.at % 2;
    const struct sr_kernel_work work = {.work_class = soft ? SR_WORK_SOFTIRQ : SR_WORK_IRQ,
                                        .number = trail->path.at / 2,
                                        .name = trail->detail};

    sr_say(&telling->text, "%s %s", soft ? "Softirq" : "Interrupt",
           sr_replay_work_name(telling->ledger->replay, &work));
    if (trail->end.tid) {
        sr_say(&telling->text, ", raised by ");
        sr_say_thread(&telling->text, string_of(telling, trail->end.name), trail->end.tid);
        sr_say(&telling->text, ",");
    }
    tell_cpu(telling, "held");
    if (diagnosis->victims.count)
        return;
    sr_say(&telling->text, " for %s", sr_show_time(sr_window_ns(telling->worst->window)).text);
    if (diagnosis->count > 1)
        sr_say(&telling->text, ", the worst of %s runs that took %s in all",
               sr_show_count(diagnosis->count).text, sr_show_time(diagnosis->total_ns).text);
}

static void tell_steal(struct sr_telling *telling)
{
    sr_say(&telling->text, "The hypervisor");
    tell_cpu(telling, "took away");
    sr_say(&telling->text, " (steal time)");
}

static void tell_storm(struct sr_telling *telling)
{
    const struct sr_who *child = &telling->blame->other.who;

    tell_culprit(telling);
    sr_say(&telling->text, " started %s short-lived processes, such as ",
           sr_show_count(telling->diagnosis->count).text);
    sr_say_thread(&telling->text, string_of(telling, child->name), child->tid);
    sr_say(&telling->text, ", in %s; they used %s of CPU",
           sr_show_time(sr_window_ns(telling->worst->window)).text,
           sr_show_time(telling->diagnosis->total_ns).text);
}

static void tell_deadlock(struct sr_telling *telling)
{
    const struct sr_blame *blame = telling->blame;
    const struct sr_site *site = sr_site_of_edge(telling->ledger, blame->through);
    struct sr_phrase *text = &telling->text;

    if (!blame->cycle_length) {
        sr_say(text, "Most likely a deadlock in ");
        sr_say_process(text, telling->ledger, blame->culprit.process);
        sr_say(text, ": none of its threads looks about to release the others");
        return;
    }
    sr_say(text, "A deadlock, in which ");
    sr_tell_party(telling, blame->culprit);
    sr_say(text, " waits");
    sr_tell_object(telling, site, sr_object_of_edge(telling->ledger, blame->through));
    if (blame->cycle_length == 1) {
        sr_say(text, " that it holds itself");
        return;
    }
    sr_say(text, sr_site_role(site) == SR_ROLE_LOCK ? " held by " : " to ");
    sr_tell_party(telling, blame->other);
    sr_say(text, ", which waits for it");
    if (blame->cycle_length > 2)
        sr_say(text, " through %lu more", (unsigned long)blame->cycle_length - 2);
}

/* The trace shows who has the object, and not what that one did. */
static void tell_holder(struct sr_telling *telling)
{
    uint32_t through = telling->blame->through;
    const struct sr_site *site = sr_site_of_edge(telling->ledger, through);
    const char *plain = sr_mechanisms[site->mechanism].object;

    tell_culprit(telling);
    if (sr_site_role(site) == SR_ROLE_WRITE) {
        sr_say(&telling->text, " did not drain %s", plain);
        return;
    }
    sr_say(&telling->text, " held ");
    sr_tell_lock(telling, sr_site_role(site) == SR_ROLE_LOCK ? plain : "a kernel lock",
                 sr_object_of_edge(telling->ledger, through));
}

static void tell_remote_peer(struct sr_telling *telling)
{
    sr_say_next(&telling->text, " ");
    sr_say(&telling->text, "The peer at %s, which this trace does not show, was slow.",
           string_of(telling, sr_object_of_edge(telling->ledger, telling->blame->through)->name));
}

void sr_tell_cause(struct sr_telling *telling)
{
    const struct sr_blame *blame = telling->blame;
    enum sr_doing doing = blame->cause.doing;

    if (doing == SR_DOING_UNKNOWN && !blame->culprit.process &&
        sr_edge_is_remote_call(telling->ledger, blame->through))
        tell_remote_peer(telling);
    /* A victim's own I/O needs no sentence besides the victim's. */
    if ((doing == SR_DOING_UNKNOWN && !blame->culprit.process) ||
        (doing == SR_DOING_IO && !blame->through && !is_turn(telling)))
        return;
    sr_say_next(&telling->text, " ");
    if (doing == SR_DOING_UNKNOWN) {
        tell_holder(telling);
    } else if (doing == SR_DOING_CPU && !blame->culprit.process) {
        sr_say(&telling->text, "An idle CPU was slow to run what was queued on it");
    } else {
        static void (*const tellers[])(struct sr_telling *) = {
            [SR_DOING_CPU] = tell_rival,           [SR_DOING_QUOTA] = tell_quota,
            [SR_DOING_STOPPED] = tell_pause,       [SR_DOING_GC] = tell_pause,
            [SR_DOING_INTERRUPT] = tell_interrupt, [SR_DOING_DEADLOCK] = tell_deadlock,
            [SR_DOING_FORKING] = tell_storm,       [SR_DOING_STEAL] = tell_steal,
        };

        (tellers[doing] ? tellers[doing] : tell_thread)(telling);
    }
    sr_say(&telling->text, ".");
}

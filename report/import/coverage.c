#include "report/import/coverage.h"

#include "base/units.h"
#include "report/import/tid_table.h"
#include "report/spill/store.h"

/* Too short for a thread to run elsewhere and come back. Placing a woken one takes this long. */
#define BRIEF_NS (50 * SR_US)
/* No idle CPU takes this long to answer a waking. */
#define UNANSWERED_NS (10 * SR_MS)
/* With holes before more of its switches than this, a file was filtered by thread. */
#define FILTERED_PERCENT 10
/* perf starts on one CPU after another, which on a busy machine takes up to this long. */
#define STARTUP_NS (100 * SR_MS)
#define ROAMING_PERCENT 25
#define MIN_SHIFTED_SLEEPS 8

/* What the survey found about the wait that an event began. */
enum mark {
    DOUBTED = 1 << 0,
    SPANS_BLINDNESS = 1 << 1, /* Some CPU was out of sight meanwhile. */
    SPANS_HOLE = 1 << 2,      /* Switches are missing from its CPU. */
    WOKEN = 1 << 3,           /* A waking ended it. */
    RESUMED = 1 << 4,         /* A switch did. */
    IRREGULAR = 1 << 5,       /* The event does not show that it began one. */
    SPANS_STARTUP = 1 << 6,
};

enum whereabouts {
    UNSEEN,
    RUNNING,
    ASLEEP,
    ASLEEP_BUT_WOKEN, /* Its waking came before its switch-out. */
    PREEMPTED,
    QUEUED, /* By a waking. */
};

struct surveyed_thread {
    enum whereabouts place;
    uint32_t cpu, letters;
    int64_t since_ns, on_cpu_since_ns;
    uint64_t opener; /* The index of the event that began its wait. */
    uint8_t marks;
    bool woken_early;
    bool was_followed, was_missed; /* From a switch-in to its switch-out. */
    bool roams;                    /* To CPUs that have no records. */
};

struct surveyed_cpu {
    uint32_t tid;
    int64_t idled_ns, hole_ns; /* The latest of each; or -1. */
    bool ran_unseen;
};

struct sr_coverage {
    const struct sr_intake *intake;
    struct sr_tid_table threads;
    struct surveyed_cpu cpus[SR_MAX_CPUS];
    struct sr_store marks; /* A byte for each event. */
    int64_t now_ns;
    int64_t blind_until_ns; /* Until the last CPU's first record, if the starts are unproven. */
    int64_t started_ns; /* The first CPU's first record, plus the time that starting may take. */
    bool has_late_start;
    int64_t gap_end_ns, first_waking_ns;
    uint32_t cpu_count;
    bool has_silent_cpu, is_partial, is_filtered;
    bool is_mixed; /* So many threads roam that any may, though it was never caught at it. */
    uint64_t switches, unchained, holes;
    /* Sleepers that came back with no waking, while some CPU was out of sight and while none was.
     */
    uint64_t unwoken_blind, unwoken_clear;
    int64_t first_unwoken_ns;
    uint64_t left_as[2][2]; /* By S or D, and by whether a waking followed. */
};

/* A CPU with no records was idle or offline, or else left out. */
static bool is_silent(const struct sr_coverage *coverage, uint32_t cpu)
{
    return cpu < SR_MAX_CPUS && coverage->intake->first_ns[cpu] < 0 &&
           coverage->intake->origin.scope != SR_CPUS_ALL;
}

static bool is_hidden(const struct sr_coverage *coverage, uint32_t cpu, int64_t time_ns)
{
    return is_silent(coverage, cpu) || (cpu < SR_MAX_CPUS && time_ns < coverage->blind_until_ns &&
                                        time_ns < coverage->intake->first_ns[cpu]);
}

static bool is_blind(const struct sr_coverage *coverage, int64_t time_ns)
{
    return coverage->has_silent_cpu || time_ns < coverage->blind_until_ns;
}

struct sr_coverage *sr_coverage_new(const struct sr_intake *intake)
{
    struct sr_coverage *coverage = calloc(1, sizeof(*coverage));
    uint32_t heard = 0;

    if (!coverage)
        return NULL;
    coverage->intake = intake;
    coverage->threads.value_bytes = sizeof(struct surveyed_thread);
    coverage->gap_end_ns = -1;
    coverage->started_ns = coverage->first_waking_ns = coverage->first_unwoken_ns = INT64_MAX;
    coverage->cpu_count = SR_MIN(intake->origin.cpu_count, SR_MAX_CPUS);
    for (uint32_t cpu = 0; cpu < SR_MAX_CPUS; cpu++) {
        coverage->cpus[cpu] = (struct surveyed_cpu){SR_NO_TID, -1, -1, false};
        if (intake->first_ns[cpu] < 0)
            continue;
        heard++;
        coverage->cpu_count = SR_MAX(coverage->cpu_count, cpu + 1);
        coverage->started_ns = SR_MIN(coverage->started_ns, intake->first_ns[cpu] + STARTUP_NS);
        coverage->blind_until_ns = SR_MAX(coverage->blind_until_ns, intake->first_ns[cpu]);
    }
    if (intake->origin.starts == SR_STARTS_IN_TURN)
        coverage->blind_until_ns = SR_MIN(coverage->blind_until_ns, coverage->started_ns);
    else if (intake->origin.starts != SR_STARTS_UNPROVEN)
        coverage->blind_until_ns = 0;
    /* Few machines have one CPU. */
    if (!intake->origin.cpu_count)
        coverage->cpu_count = SR_MAX(coverage->cpu_count, 2);
    coverage->has_silent_cpu = heard < coverage->cpu_count && intake->origin.scope != SR_CPUS_ALL;
    coverage->is_partial = intake->origin.scope == SR_CPUS_SOME;
    return coverage;
}

void sr_coverage_free(struct sr_coverage *coverage)
{
    if (!coverage)
        return;
    sr_tid_table_free(&coverage->threads);
    sr_store_free(&coverage->marks);
    free(coverage);
}

static bool is_waiting(const struct surveyed_thread *thread)
{
    return thread->place >= ASLEEP_BUT_WOKEN;
}

/* After a gap, which the replay allows for, nothing is a sign of anything else. */
static bool is_in_view(const struct sr_coverage *coverage, const struct surveyed_thread *thread)
{
    return thread->place != UNSEEN && thread->since_ns > coverage->gap_end_ns;
}

/* The thread has been on a CPU whose records do not show it. */
static void ran_unseen(struct sr_coverage *coverage, struct surveyed_thread *thread, uint32_t cpu)
{
    thread->marks |= DOUBTED;
    if (!is_in_view(coverage, thread))
        return;
    thread->was_missed = true;
    if (is_hidden(coverage, cpu, thread->since_ns))
        coverage->cpus[cpu].ran_unseen = true;
    if (is_silent(coverage, cpu) || (cpu == SR_NO_CPU && coverage->has_silent_cpu))
        coverage->is_partial = thread->roams = true;
}

static void name_cpu(struct sr_coverage *coverage, struct surveyed_thread *thread, uint32_t cpu)
{
    if (!is_silent(coverage, cpu))
        return;
    thread->roams = coverage->has_silent_cpu = true;
    coverage->cpu_count = SR_MAX(coverage->cpu_count, cpu + 1);
}

static void begin(struct sr_coverage *coverage, struct surveyed_thread *thread,
                  enum whereabouts place, uint32_t cpu, uint64_t index)
{
    /* Only shifted letters need to know how a wait ended. */
    uint8_t marks =
        coverage->intake->dialect.is_shifted ? thread->marks : thread->marks & ~(WOKEN | RESUMED);

    if (marks && is_waiting(thread))
        sr_store_write(&coverage->marks, thread->opener, &marks, 1);
    thread->place = place;
    thread->cpu = cpu;
    thread->since_ns = thread->on_cpu_since_ns = coverage->now_ns;
    thread->opener = index;
    thread->marks = 0;
    thread->woken_early = false;
}

static void check_holes(const struct sr_coverage *coverage, struct surveyed_thread *thread,
                        uint32_t cpu)
{
    if (cpu < SR_MAX_CPUS && coverage->cpus[cpu].hole_ns > thread->since_ns)
        thread->marks |= SPANS_HOLE;
}

/* The waiting thread leaves its queue: for a CPU, for another queue, or at the trace's end. */
static void leave_queue(struct sr_coverage *coverage, struct surveyed_thread *thread,
                        uint32_t for_cpu)
{
    int64_t queued_ns = thread->on_cpu_since_ns, waited_ns = coverage->now_ns - queued_ns;
    uint32_t cpu = thread->cpu;
    /* A CPU that perf has not reached yet is rare, and one that was idle is not. */
    int64_t believed_ns =
        coverage->intake->origin.starts == SR_STARTS_IN_TURN && !is_silent(coverage, cpu)
            ? SR_MS
            : BRIEF_NS;

    check_holes(coverage, thread, cpu);
    if (is_hidden(coverage, cpu, queued_ns) && waited_ns > believed_ns) {
        thread->marks |= DOUBTED;
        if (is_silent(coverage, cpu) ? waited_ns > UNANSWERED_NS
                                     : coverage->intake->first_ns[cpu] - queued_ns > UNANSWERED_NS)
            ran_unseen(coverage, thread, cpu);
    }
    if (!is_blind(coverage, thread->since_ns) || coverage->now_ns - thread->since_ns <= BRIEF_NS)
        return;
    thread->marks |= SPANS_BLINDNESS;
    if (thread->since_ns < SR_MIN(coverage->started_ns, coverage->blind_until_ns))
        thread->marks |= SPANS_STARTUP;
    /* A CPU does not idle while a thread waits for it, so that thread had been taken away. */
    if (cpu < SR_MAX_CPUS && (for_cpu == cpu || for_cpu == SR_NO_CPU) &&
        (coverage->cpus[cpu].idled_ns > queued_ns + (thread->place == QUEUED ? BRIEF_NS : 0) ||
         (coverage->cpus[cpu].tid == 0 && waited_ns > UNANSWERED_NS)))
        ran_unseen(coverage, thread, SR_NO_CPU);
}

static void count_letters(struct sr_coverage *coverage, const struct surveyed_thread *thread,
                          bool woken)
{
    if (thread->letters == SR_LETTER_S || thread->letters == SR_LETTER_D)
        coverage->left_as[thread->letters == SR_LETTER_D][woken]++;
}

static void switch_in(struct sr_coverage *coverage, struct surveyed_thread *thread, uint32_t cpu)
{
    if (is_waiting(thread)) {
        leave_queue(coverage, thread, cpu);
        check_holes(coverage, thread, cpu);
        thread->marks |= RESUMED;
    } else if (thread->place == ASLEEP && is_in_view(coverage, thread) &&
               thread->since_ns > coverage->first_waking_ns) {
        count_letters(coverage, thread, false);
        thread->was_missed = true;
        if (is_blind(coverage, thread->since_ns)) {
            coverage->unwoken_blind++;
            coverage->first_unwoken_ns = SR_MIN(coverage->first_unwoken_ns, thread->since_ns);
        } else {
            coverage->unwoken_clear++;
        }
    }
    begin(coverage, thread, RUNNING, cpu, 0);
}

static void switch_out(struct sr_coverage *coverage, struct surveyed_thread *thread,
                       const struct sr_event *event, uint64_t index)
{
    const struct sr_switch *switched = &event->switched;
    enum whereabouts place = thread->woken_early ? ASLEEP_BUT_WOKEN : ASLEEP;

    /* It may have been running when it was first seen, and woken just before it slept. */
    if (thread->place != RUNNING && coverage->now_ns - thread->since_ns > BRIEF_NS)
        ran_unseen(coverage, thread, event->cpu);
    if (switched->state == SR_TASK_RUNNABLE || switched->flags & SR_SWITCH_PREEMPT)
        place = PREEMPTED;
    else if (switched->state == SR_TASK_DEAD || switched->state == SR_TASK_ZOMBIE)
        place = UNSEEN;
    begin(coverage, thread, place, event->cpu, index);
    thread->marks = place == ASLEEP_BUT_WOKEN ? IRREGULAR : 0;
}

/* The switch is not from the thread that the one before it went to. */
static void break_chain(struct sr_coverage *coverage, struct surveyed_cpu *cpu,
                        struct surveyed_thread *prev)
{
    struct surveyed_thread *lost = sr_tid_table_find(&coverage->threads, cpu->tid);

    coverage->unchained++;
    /* Some hypervisors' guests lose just the switch that leaves the idle task. */
    if (cpu->tid != 0 || !prev || !is_waiting(prev)) {
        cpu->hole_ns = coverage->now_ns;
        coverage->holes++;
    }
    if (prev)
        prev->was_missed = true;
    if (lost)
        lost->was_missed = true;
    if (lost && lost->place == RUNNING && &coverage->cpus[lost->cpu] == cpu)
        lost->place = UNSEEN;
}

/* NULL for the idle task too. */
static struct surveyed_thread *thread_of(struct sr_coverage *coverage, uint32_t tid, bool *failed)
{
    struct surveyed_thread *thread = sr_tid_table_find(&coverage->threads, tid);

    if (thread || tid == 0 || tid == SR_NO_TID)
        return thread;
    thread = sr_tid_table_add(&coverage->threads, tid);
    *failed |= !thread;
    return thread;
}

static bool see_switch(struct sr_coverage *coverage, const struct sr_event *event, uint64_t index,
                       uint32_t letters)
{
    const struct sr_switch *switched = &event->switched;
    struct surveyed_cpu *cpu = &coverage->cpus[event->cpu];
    bool failed = false;
    struct surveyed_thread *thread = thread_of(coverage, switched->prev_tid, &failed);

    coverage->switches++;
    if (cpu->tid != SR_NO_TID && cpu->tid != switched->prev_tid)
        break_chain(coverage, cpu, thread);
    else if (thread)
        thread->was_followed |= cpu->tid == switched->prev_tid;
    if (thread) {
        switch_out(coverage, thread, event, index);
        thread->letters = letters;
    }
    if ((thread = thread_of(coverage, switched->next_tid, &failed)))
        switch_in(coverage, thread, event->cpu);
    else
        cpu->idled_ns = coverage->now_ns;
    cpu->tid = switched->next_tid;
    return !failed;
}

static void move(struct sr_coverage *coverage, struct surveyed_thread *thread, uint32_t to_cpu)
{
    name_cpu(coverage, thread, to_cpu);
    if (thread->place == RUNNING || to_cpu == thread->cpu)
        return;
    if (is_waiting(thread))
        leave_queue(coverage, thread, to_cpu);
    thread->cpu = to_cpu;
    thread->on_cpu_since_ns = coverage->now_ns;
}

/* An event says that the thread last was on this CPU. */
static void find_on(struct sr_coverage *coverage, struct surveyed_thread *thread, uint32_t cpu)
{
    name_cpu(coverage, thread, cpu);
    if (thread->place != UNSEEN && thread->place != RUNNING && cpu != thread->cpu &&
        is_hidden(coverage, cpu, thread->since_ns))
        ran_unseen(coverage, thread, cpu);
}

static void see_waking(struct sr_coverage *coverage, struct surveyed_thread *thread,
                       const struct sr_event *event, uint64_t index)
{
    coverage->first_waking_ns = SR_MIN(coverage->first_waking_ns, coverage->now_ns);
    if (thread->place == RUNNING) {
        thread->woken_early = true;
        return;
    }
    /* Where sched_wakeup stands in, the CPU is the thread's next one. */
    if (event->type == SR_EVENT_WAKING && coverage->intake->counts[SR_EVENT_WAKING])
        find_on(coverage, thread, event->waking.target_cpu);
    name_cpu(coverage, thread, event->waking.target_cpu);
    switch (thread->place) {
    case QUEUED: /* Nobody is woken twice without running. */
        if (thread->since_ns == coverage->now_ns)
            return;
        ran_unseen(coverage, thread, thread->cpu);
        break;
    case PREEMPTED: /* That can happen, on its way to sleep. */
        thread->marks |= WOKEN;
        if (coverage->intake->dialect.is_shifted)
            break;
        if (!is_blind(coverage, thread->since_ns))
            return;
        thread->marks |= DOUBTED;
        break;
    case ASLEEP_BUT_WOKEN: /* It did sleep, then. */
        thread->marks = 0;
        break;
    case ASLEEP:
        count_letters(coverage, thread, true);
        break;
    default:
        break;
    }
    begin(coverage, thread, QUEUED, event->waking.target_cpu, index);
}

static void see_wakeup(struct sr_coverage *coverage, struct surveyed_thread *thread,
                       uint32_t target_cpu, uint64_t index)
{
    thread->woken_early = false;
    if (thread->place == ASLEEP) {
        begin(coverage, thread, QUEUED, target_cpu, index);
        thread->marks = IRREGULAR;
    }
    move(coverage, thread, target_cpu);
}

static void see_gap(struct sr_coverage *coverage, const struct sr_event *event)
{
    if (!(event->lost.classes & SR_CLASS_SCHED))
        return;
    coverage->gap_end_ns =
        SR_MAX(coverage->gap_end_ns, event->time_ns + (int64_t)event->lost.duration_ns);
    if (event->cpu < SR_MAX_CPUS)
        coverage->cpus[event->cpu].tid = SR_NO_TID;
}

bool sr_coverage_see(struct sr_coverage *coverage, const struct sr_event *event, uint64_t index,
                     uint32_t letters, struct sr_error *err)
{
    bool failed = false;
    struct surveyed_thread *thread;

    coverage->now_ns = event->time_ns;
    if (event->type == SR_EVENT_SWITCH)
        return see_switch(coverage, event, index, letters) || sr_fail_memory(err);
    if (event->type == SR_EVENT_LOST)
        see_gap(coverage, event);
    if (event->type > SR_EVENT_FORK || !(thread = thread_of(coverage, event->words[0], &failed)))
        return !failed || sr_fail_memory(err);
    if (event->type == SR_EVENT_FORK) {
        thread->marks |= DOUBTED; /* Of an earlier holder, whose end was not seen. */
        begin(coverage, thread, UNSEEN, event->cpu, 0);
    } else if (event->type == SR_EVENT_MIGRATE) {
        find_on(coverage, thread, event->migrate.from_cpu);
        move(coverage, thread, event->migrate.to_cpu);
    } else if (event->type == SR_EVENT_WAKEUP) {
        see_wakeup(coverage, thread, event->wakeup.target_cpu, index);
    } else {
        see_waking(coverage, thread, event, index);
    }
    return true;
}

static bool missed_its_start(const struct sr_coverage *coverage, uint32_t cpu)
{
    return !is_silent(coverage, cpu) && coverage->switches && !coverage->is_filtered &&
           (coverage->cpus[cpu].ran_unseen ||
            (!coverage->is_partial && is_hidden(coverage, cpu, coverage->first_unwoken_ns)));
}

bool sr_coverage_finish(struct sr_coverage *coverage, int64_t end_ns, struct sr_error *err)
{
    uint64_t followed = 0, roaming = 0;

    coverage->now_ns = end_ns;
    coverage->is_filtered = coverage->holes * 100 > coverage->switches * FILTERED_PERCENT ||
                            coverage->unchained > coverage->switches / 2;
    for (size_t i = 0; i < coverage->threads.tids.count; i++) {
        struct surveyed_thread *thread = sr_tid_table_at(&coverage->threads, i);

        if (is_waiting(thread)) {
            leave_queue(coverage, thread, SR_NO_CPU);
            begin(coverage, thread, UNSEEN, SR_NO_CPU, 0);
        }
        followed += thread->was_followed;
        roaming += thread->was_followed && thread->roams;
    }
    /* It is migrations that catch them. */
    coverage->is_mixed = coverage->intake->counts[SR_EVENT_MIGRATE]
                             ? roaming * 100 > followed * ROAMING_PERCENT
                             : roaming != 0;
    /* Their wakers were out of sight, unless the same happens in full view. */
    if (coverage->unwoken_clear || coverage->is_filtered)
        coverage->first_unwoken_ns = INT64_MAX;
    else if (coverage->has_silent_cpu && coverage->unwoken_blind * 100 > coverage->switches)
        coverage->is_partial = true;
    for (uint32_t cpu = 0; cpu < coverage->cpu_count; cpu++)
        coverage->has_late_start |= missed_its_start(coverage, cpu);
    return sr_coverage_check(coverage, err);
}

uint32_t sr_coverage_cpu_count(const struct sr_coverage *coverage)
{
    return coverage->cpu_count;
}

bool sr_coverage_is_left_out(const struct sr_coverage *coverage, uint32_t cpu)
{
    return coverage->is_partial && coverage->switches && !coverage->is_filtered &&
           cpu < coverage->cpu_count && is_silent(coverage, cpu);
}

uint32_t sr_coverage_example_left_out(const struct sr_coverage *coverage)
{
    uint32_t example = SR_NO_CPU;

    for (uint32_t cpu = 0; cpu < coverage->cpu_count; cpu++)
        if (sr_coverage_is_left_out(coverage, cpu) &&
            (example == SR_NO_CPU ||
             coverage->cpus[cpu].ran_unseen > coverage->cpus[example].ran_unseen))
            example = cpu;
    return example;
}

bool sr_coverage_starts_late(const struct sr_coverage *coverage, uint32_t cpu)
{
    return coverage->intake->origin.starts == SR_STARTS_UNPROVEN &&
           coverage->intake->first_ns[cpu] > coverage->started_ns &&
           missed_its_start(coverage, cpu);
}

static bool is_nearly_always(const uint64_t counts[2], bool outcome)
{
    return counts[outcome] >= MIN_SHIFTED_SLEEPS && counts[outcome] >= 10 * counts[!outcome];
}

bool sr_coverage_finds_shift(const struct sr_coverage *coverage)
{
    return !coverage->intake->idle_left && is_nearly_always(coverage->left_as[0], false) &&
           is_nearly_always(coverage->left_as[1], true);
}

uint64_t sr_coverage_unchained_switches(const struct sr_coverage *coverage)
{
    return coverage->unchained;
}

static bool is_doubted(const struct sr_coverage *coverage, uint32_t tid, uint8_t marks)
{
    const struct surveyed_thread *thread = sr_tid_table_find(&coverage->threads, tid);

    if (!thread || marks & DOUBTED || (marks & SPANS_STARTUP && coverage->has_late_start))
        return true;
    if (marks & SPANS_BLINDNESS && coverage->is_partial && (thread->roams || coverage->is_mixed))
        return true;
    /* A filter keeps all the events of the threads that it was given. */
    if (coverage->is_filtered)
        return thread->was_missed || !thread->was_followed;
    return marks & SPANS_HOLE;
}

/* With shifted letters, an idle worker looks preempted. Only it needs a waking to run again. */
static void judge_preemption(const struct sr_coverage *coverage, struct sr_switch *switched,
                             uint8_t marks)
{
    if (marks & RESUMED && coverage->first_waking_ns != INT64_MAX &&
        !(marks & SPANS_BLINDNESS && coverage->is_partial))
        return;
    switched->state = SR_TASK_IDLE;
    switched->flags &= ~(uint32_t)SR_SWITCH_PREEMPT;
    switched->flags |= marks & WOKEN ? 0 : SR_SWITCH_UNSEEN;
}

static bool begins_wait(const struct sr_event *event)
{
    if (event->type != SR_EVENT_SWITCH)
        return event->type != SR_EVENT_WAKEUP;
    return event->switched.prev_tid && event->switched.state == SR_TASK_RUNNABLE;
}

bool sr_coverage_judge(struct sr_coverage *coverage, struct sr_event *event, uint64_t index)
{
    uint8_t marks = 0;

    if (event->type > SR_EVENT_WAKEUP)
        return true;
    if (index < coverage->marks.size)
        sr_store_read(&coverage->marks, index, &marks, 1);
    if (event->type == SR_EVENT_SWITCH && coverage->intake->dialect.is_shifted &&
        event->switched.flags & SR_SWITCH_PREEMPT && event->switched.prev_tid)
        judge_preemption(coverage, &event->switched, marks);
    if (!(marks || (coverage->is_filtered && begins_wait(event))) ||
        !is_doubted(coverage, event->words[0], marks))
        return true;
    if (event->type == SR_EVENT_SWITCH)
        event->switched.flags |= SR_SWITCH_UNSEEN;
    else if (event->type != SR_EVENT_WAKEUP)
        event->waking.flags |= SR_WAKING_UNSEEN;
    return event->type != SR_EVENT_WAKEUP;
}

bool sr_coverage_check(const struct sr_coverage *coverage, struct sr_error *err)
{
    return sr_store_check(&coverage->marks, err);
}

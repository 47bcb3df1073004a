/* Pairs the starts and ends of interrupts, softirqs and work items, and shares out their time. */
#include "base/units.h"
#include "report/replay/frames.h"
#include "report/replay/machine.h"

/* Hooks tell them many times a second. With this no forged sum can overflow. */
#define LONGEST_SKIPPED_NS ((uint64_t)SR_SECOND)

void sr_work_init(struct sr_replay *replay)
{
    replay->softirq_stacks = SR_MAP(uint32_t, struct sr_softirq_stack);
    replay->queued_work = SR_MAP(uint32_t, struct sr_work_request);
}

static bool is_intact(const struct sr_replay *replay, const struct sr_live_cpu *cpu,
                      const struct sr_kernel_work *work)
{
    return sr_cpu_intact(replay, cpu, (enum sr_gap_class)(SR_GAP_IRQ + work->work_class),
                         work->start_ns);
}

/* A worker can move, so a loss on any CPU may hide its item's end. */
static bool has_item(const struct sr_replay *replay, const struct sr_live_thread *thread)
{
    return thread && thread->work && thread->work->item.work.work_class == SR_WORK_ITEM &&
           replay->gaps_anywhere.end_ns[SR_GAP_WORKQUEUE] <= thread->work->item.work.start_ns;
}

static void charge_innermost(struct sr_replay *replay, struct sr_live_cpu *cpu)
{
    struct sr_open_work *top = &cpu->nest[cpu->depth - 1];
    int64_t length_ns = replay->now_ns - cpu->slice_start_ns;
    struct sr_interrupt_slice slice = {
        .work = &top->work,
        .cpu = &cpu->seen,
        .thread = sr_thread_seen(cpu->thread),
        .start_ns = SR_MAX(cpu->slice_start_ns, replay->totals.start_ns),
        .end_ns = replay->now_ns,
        .hard = top->work.work_class == SR_WORK_IRQ,
    };

    top->self_ns += length_ns;
    if (cpu->worker)
        cpu->worker->work->item.self_ns -= length_ns;
    if (slice.end_ns > slice.start_ns)
        SR_NOTIFY(replay, interrupt, &slice);
}

void sr_work_charge(struct sr_replay *replay, struct sr_live_cpu *cpu)
{
    while (cpu->depth && !is_intact(replay, cpu, &cpu->nest[cpu->depth - 1].work))
        cpu->depth--;
    if (cpu->depth)
        charge_innermost(replay, cpu);
    cpu->slice_start_ns = replay->now_ns;
}

void sr_work_charge_everywhere(struct sr_replay *replay)
{
    while (replay->interrupted_cpus.count) {
        struct sr_live_cpu *cpu = replay->interrupted_cpus.items[--replay->interrupted_cpus.count];

        cpu->listed_as_interrupted = false;
        sr_work_charge(replay, cpu);
    }
}

/* Its depth if it is open on the CPU, counting from 1; otherwise 0. */
static size_t find_open(const struct sr_live_cpu *cpu, enum sr_work_class work_class,
                        uint32_t number)
{
    size_t depth = cpu->depth;

    while (depth && (cpu->nest[depth - 1].work.work_class != work_class ||
                     cpu->nest[depth - 1].work.number != number))
        depth--;
    return depth;
}

static void enter(struct sr_replay *replay, struct sr_live_cpu *cpu,
                  const struct sr_kernel_work *work)
{
    size_t again = find_open(cpu, work->work_class, work->number);

    /* Nothing nests in itself, and a softirq in nothing: what is open has lost its end. */
    if (work->work_class == SR_WORK_SOFTIRQ || cpu->depth == SR_MAX_NESTING)
        cpu->depth = 0;
    else if (again)
        cpu->depth = again - 1;
    sr_work_charge(replay, cpu);
    cpu->nest[cpu->depth++] = (struct sr_open_work){.work = *work};
    if (!cpu->listed_as_interrupted)
        cpu->listed_as_interrupted =
            sr_machine_check(replay, sr_array_push(&replay->interrupted_cpus, cpu));
}

static void report_run(struct sr_replay *replay, const struct sr_open_work *open,
                       const struct sr_live_thread *thread)
{
    SR_NOTIFY(replay, work,
              &(struct sr_work_run){.work = open->work,
                                    .end_ns = replay->now_ns,
                                    .self_ns = SR_MAX(open->self_ns, 0),
                                    .thread = sr_thread_seen(thread)});
}

/* False if it was not open. */
static bool leave(struct sr_replay *replay, struct sr_live_cpu *cpu, enum sr_work_class work_class,
                  uint32_t number)
{
    size_t depth = find_open(cpu, work_class, number);

    if (!depth)
        return false;
    cpu->depth = depth;
    sr_work_charge(replay, cpu);
    if (cpu->depth != depth)
        return true;
    if (work_class == SR_WORK_IRQ && number + 1 == cpu->tick_irq)
        cpu->tick_ns = cpu->nest[depth - 1].work.start_ns;
    report_run(replay, &cpu->nest[--cpu->depth], cpu->thread);
    return true;
}

static struct sr_kernel_work starting(const struct sr_replay *replay, const struct sr_live_cpu *cpu,
                                      enum sr_work_class work_class, uint32_t number, uint32_t name)
{
    return (struct sr_kernel_work){.work_class = work_class,
                                   .number = number,
                                   .name = name,
                                   .cpu = cpu->seen.id,
                                   .start_ns = replay->now_ns,
                                   .queued_ns = -1};
}

static void answer(struct sr_kernel_work *work, const struct sr_work_request *request)
{
    work->queued_ns = request->time_ns;
    work->queuer = request->thread;
}

static void raise_softirq(const struct sr_replay *replay, struct sr_live_cpu *cpu,
                          const struct sr_softirq *softirq)
{
    enum sr_context context = (enum sr_context)softirq->context;
    const struct sr_thread *raiser =
        context == SR_CONTEXT_TASK ? sr_thread_seen(cpu->thread) : NULL;
    struct sr_work_request *raise;

    if (softirq->vector >= SR_SOFTIRQ_VECTORS)
        return;
    raise = &cpu->raises[softirq->vector];
    if (!raise->pending)
        *raise = (struct sr_work_request){replay->now_ns, raiser, true};
    else if (raise->thread != raiser)
        raise->thread = NULL;
}

static void enter_softirq(struct sr_replay *replay, struct sr_live_cpu *cpu,
                          const struct sr_softirq *softirq)
{
    uint32_t vector = softirq->vector;
    struct sr_kernel_work work = starting(replay, cpu, SR_WORK_SOFTIRQ, vector, 0);

    work.found = softirq->flags & SR_SOFTIRQ_FOUND;
    if (vector < SR_SOFTIRQ_VECTORS && !work.found && cpu->raises[vector].pending) {
        if (sr_cpu_intact(replay, cpu, SR_GAP_SOFTIRQ, cpu->raises[vector].time_ns))
            answer(&work, &cpu->raises[vector]);
        cpu->raises[vector].pending = false;
    }
    enter(replay, cpu, &work);
}

static void report_skipped(struct sr_replay *replay, const struct sr_live_cpu *cpu,
                           const struct sr_skipped *skipped)
{
    SR_NOTIFY(replay, skipped,
              &(struct sr_skipped_runs){
                  .work = starting(replay, cpu, SR_WORK_SOFTIRQ, skipped->vector, 0),
                  .cpu = &cpu->seen,
                  .thread = sr_thread_seen(cpu->thread),
                  .count = skipped->count,
                  .self_ns = (int64_t)SR_MIN(skipped->duration_ns, LONGEST_SKIPPED_NS)});
}

/* An item cannot be queued twice, so an earlier queueing that never started was cancelled. */
static void queue_item(struct sr_replay *replay, const struct sr_live_cpu *cpu,
                       const struct sr_work *item)
{
    struct sr_work_request *queueing = sr_map_put(&replay->queued_work, &item->work);

    if (!sr_machine_check(replay, queueing))
        return;
    queueing->time_ns = replay->now_ns;
    queueing->thread = item->context == SR_CONTEXT_TASK && replay->in_pass
                           ? sr_thread_seen(sr_thread_current(replay, cpu, item->tid))
                           : NULL;
}

static bool equip(struct sr_replay *replay, struct sr_live_thread *thread)
{
    if (thread->work)
        return true;
    thread->work = calloc(1, sizeof(*thread->work));
    if (!sr_machine_check(replay, thread->work))
        return false;
    thread->work->item.work.work_class = thread->work->softirq.work.work_class = SR_WORK_NONE;
    return true;
}

static void start_item(struct sr_replay *replay, struct sr_live_cpu *cpu,
                       const struct sr_work *item)
{
    struct sr_kernel_work work = starting(replay, cpu, SR_WORK_ITEM, item->work, item->name);
    const struct sr_work_request *queueing = sr_map_find(&replay->queued_work, &item->work);
    struct sr_live_thread *worker = sr_thread_current(replay, cpu, item->tid);

    if (queueing && replay->gaps_anywhere.end_ns[SR_GAP_WORKQUEUE] <= queueing->time_ns)
        answer(&work, queueing);
    if (queueing)
        sr_map_remove(&replay->queued_work, &item->work);
    sr_work_charge(replay, cpu);
    /* From Linux 6.9 some items run inside a softirq, on whatever that interrupted. */
    if (cpu->depth || !worker) {
        enter(replay, cpu, &work);
    } else if (equip(replay, worker)) {
        worker->work->item = (struct sr_open_work){.work = work};
        worker->work->item_resumed_ns = replay->now_ns;
        cpu->worker = worker;
    }
}

static void pause_item(const struct sr_replay *replay, struct sr_thread_work *work)
{
    work->item.self_ns += replay->now_ns - work->item_resumed_ns;
    work->item_resumed_ns = replay->now_ns;
}

static void end_item(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_work *item)
{
    struct sr_live_thread *worker = sr_thread_find(replay, item->tid);

    if (leave(replay, cpu, SR_WORK_ITEM, item->work) || !has_item(replay, worker))
        return;
    pause_item(replay, worker->work);
    if (worker->work->item.work.number == item->work)
        report_run(replay, &worker->work->item, worker);
    worker->work->item.work.work_class = SR_WORK_NONE;
    cpu->worker = NULL;
}

void sr_work_apply(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_event *event)
{
    struct sr_kernel_work work;
    uint32_t vector = event->softirq.vector;

    switch (event->type) {
    case SR_EVENT_IRQ_ENTRY:
        work = starting(replay, cpu, SR_WORK_IRQ, event->irq.irq, event->irq.name);
        enter(replay, cpu, &work);
        break;
    case SR_EVENT_IRQ_EXIT:
        leave(replay, cpu, SR_WORK_IRQ, event->irq.irq);
        break;
    case SR_EVENT_SOFTIRQ_RAISE:
        raise_softirq(replay, cpu, &event->softirq);
        break;
    case SR_EVENT_SOFTIRQ_ENTRY:
        enter_softirq(replay, cpu, &event->softirq);
        break;
    case SR_EVENT_SOFTIRQ_SKIPPED:
        report_skipped(replay, cpu, &event->skipped);
        break;
    case SR_EVENT_SOFTIRQ_EXIT:
        leave(replay, cpu, SR_WORK_SOFTIRQ, vector);
        break;
    case SR_EVENT_WORK_QUEUE:
        queue_item(replay, cpu, &event->work);
        break;
    case SR_EVENT_WORK_START:
        start_item(replay, cpu, &event->work);
        break;
    default:
        end_item(replay, cpu, &event->work);
        break;
    }
}

void sr_work_switch_out(struct sr_replay *replay, struct sr_live_cpu *cpu,
                        struct sr_live_thread *thread)
{
    /* Only a softirq, on PREEMPT_RT, can be open across a switch. */
    cpu->depth = thread && cpu->depth && cpu->nest[0].work.work_class == SR_WORK_SOFTIRQ;
    sr_work_charge(replay, cpu);
    if (thread && cpu->depth && equip(replay, thread))
        thread->work->softirq = cpu->nest[0];
    cpu->depth = 0;
    if (cpu->worker)
        pause_item(replay, cpu->worker->work);
    cpu->worker = NULL;
}

void sr_work_switch_in(struct sr_replay *replay, struct sr_live_cpu *cpu,
                       struct sr_live_thread *thread)
{
    struct sr_thread_work *work = thread->work;

    if (work->softirq.work.work_class == SR_WORK_SOFTIRQ) {
        cpu->nest[0] = work->softirq;
        cpu->depth = 1;
        cpu->slice_start_ns = replay->now_ns;
        work->softirq.work.work_class = SR_WORK_NONE;
    }
    if (has_item(replay, thread)) {
        work->item_resumed_ns = replay->now_ns;
        cpu->worker = thread;
    }
}

const struct sr_kernel_work *sr_work_source(const struct sr_replay *replay,
                                            const struct sr_live_cpu *cpu, uint32_t context)
{
    const struct sr_kernel_work *top = cpu->depth ? &cpu->nest[cpu->depth - 1].work : NULL;

    if (context == SR_CONTEXT_TASK || (context == SR_CONTEXT_UNKNOWN && !top))
        return has_item(replay, cpu->worker) ? &cpu->worker->work->item.work : NULL;
    if (!top || !is_intact(replay, cpu, top) || context == SR_CONTEXT_NMI)
        return NULL;
    /* The interrupt that did the waking may be one that has no tracepoint. */
    if (context != SR_CONTEXT_UNKNOWN &&
        (context == SR_CONTEXT_HARDIRQ) != (top->work_class == SR_WORK_IRQ))
        return NULL;
    return top;
}

static struct sr_softirq_stack read_softirq_stack(struct sr_replay *replay, uint32_t kernel_stack)
{
    struct sr_softirq_stack *known = sr_map_put(&replay->softirq_stacks, &kernel_stack);

    if (!sr_machine_check(replay, known))
        return (struct sr_softirq_stack){0};
    if (!known->is_read)
        *known = sr_softirq_of_stack(sr_reader_dict(replay->reader), kernel_stack);
    return *known;
}

/* All that is known of the run is that it is going on now. */
struct sr_kernel_work sr_work_skipped_source(struct sr_replay *replay, const struct sr_event *event)
{
    const struct sr_waking *waking = &event->waking;
    struct sr_softirq_stack run = {true, true, waking->flags & SR_WAKING_SENT, SR_SOFTIRQ_NET_RX};
    const struct sr_thread *sender;

    if (!(waking->flags & SR_WAKING_NET_RX))
        run = read_softirq_stack(replay, waking->kernel_stack);
    sender = run.is_sent ? sr_thread_seen(sr_thread_find(replay, waking->waker_tid)) : NULL;
    return (struct sr_kernel_work){.work_class = run.has_vector ? SR_WORK_SOFTIRQ : SR_WORK_NONE,
                                   .number = run.vector,
                                   .cpu = event->cpu,
                                   .start_ns = replay->now_ns,
                                   .queued_ns = sender ? replay->now_ns : -1,
                                   .queuer = sender,
                                   .found = true};
}

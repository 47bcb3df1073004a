/* One clock serves all CPUs and each event advances it, so any step that is legal in the present
 * state keeps the whole schedule legal. */
#include "tests/bench/simulation.h"

#include "base/array.h"
#include "base/units.h"

#include <string.h>

#define START_NS (1000 * SR_SECOND)
#define FIRST_TID 1000
#define PROCESS_THREADS 8
#define QUEUE_SLOTS 4
#define FUNCTIONS 2000
#define NET_IRQ 24
#define NET_RX 3

enum wait {
    WAIT_FUTEX,
    WAIT_SOCKET,
    WAIT_TIMER,
    WAIT_DISK,
    WAIT_MUTEX,
    WAIT_WORK,
    WAITS
};
enum {
    PREEMPTED = WAITS,
    WAKING,
    SPINNING,
    KERNEL_STACKS
};

/* Leaf first. */
static const char *const kernel_paths[KERNEL_STACKS][6] = {
    [WAIT_FUTEX] = {"schedule", "futex_wait", "do_futex", "__x64_sys_futex", "do_syscall_64"},
    [WAIT_SOCKET] = {"schedule", "ep_poll", "__x64_sys_epoll_wait", "do_syscall_64"},
    [WAIT_TIMER] = {"schedule", "do_nanosleep", "__x64_sys_clock_nanosleep", "do_syscall_64"},
    [WAIT_DISK] = {"io_schedule", "ext4_sync_file", "__x64_sys_fsync", "do_syscall_64"},
    [WAIT_MUTEX] = {"__mutex_lock", "pipe_write", "vfs_write", "ksys_write", "do_syscall_64"},
    [WAIT_WORK] = {"schedule", "worker_thread", "kthread", "ret_from_fork"},
    [PREEMPTED] = {"schedule", "irqentry_exit_to_user_mode", "asm_sysvec_apic_timer_interrupt"},
    [WAKING] = {"try_to_wake_up", "futex_wake", "do_futex", "__x64_sys_futex", "do_syscall_64"},
    [SPINNING] = {"_raw_spin_lock", "futex_wake", "do_futex", "__x64_sys_futex", "do_syscall_64"},
};

static const char *const services[] = {"nginx", "postgres", "java",  "redis-server",
                                       "envoy", "python3",  "kafka", "node"};

struct thread {
    uint32_t tid, cpu;
    enum wait wait; /* Its present or latest one. */
    bool asleep, in_mutex, in_work;
};

struct cpu {
    uint32_t id;
    struct thread *current, *worker;
    struct thread *queue[QUEUE_SLOTS];
    size_t queued;
};

struct simulation {
    struct sr_simulation_options options;
    struct sr_dict *dict;
    struct sr_writer *writer;
    struct sr_error *err;
    bool failed; /* Sticks, so that steps need no checks. */
    uint64_t random, events;
    int64_t now_ns, gap_ns;
    struct thread *threads; /* Those of processes, then the workers. */
    struct cpu *cpus;
    uint32_t *user_stacks;
    uint32_t kernel_stacks[KERNEL_STACKS];
    uint32_t net_name, tick_name, work_name;
};

/* splitmix64, scaled to below `bound`, which fits 32 bits. */
static uint64_t below(struct simulation *sim, uint64_t bound)
{
    uint64_t bits = sim->random += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits >> 32) * bound >> 32;
}

/* Favours small numbers, as programs favour a few paths. */
static uint64_t skewed(struct simulation *sim, uint64_t bound)
{
    return below(sim, below(sim, bound) + 1);
}

static void append(struct simulation *sim, const struct sr_event *event)
{
    sim->failed = sim->failed || !sr_writer_append(sim->writer, event, 0, sim->err);
}

static void emit(struct simulation *sim, const struct cpu *cpu, uint32_t type,
                 struct sr_event event)
{
    if (sim->options.sched_only && type >= SR_EVENT_IRQ_ENTRY)
        return;
    sim->now_ns += 1 + (int64_t)skewed(sim, 4 * (uint64_t)sim->gap_ns);
    event.time_ns = sim->now_ns;
    event.cpu = cpu->id;
    event.type = type;
    sim->events++;
    append(sim, &event);
}

static void declare(struct simulation *sim, uint32_t type, struct sr_event event)
{
    event.time_ns = START_NS - 1;
    event.cpu = SR_NO_CPU;
    event.type = type;
    append(sim, &event);
}

static uint32_t tid_of(const struct thread *thread)
{
    return thread ? thread->tid : 0;
}

/* A thread waits in a few places, which its neighbours share. */
static uint32_t user_stack(struct simulation *sim, const struct thread *thread)
{
    if (!thread || thread->wait == WAIT_WORK || !sim->options.stacks)
        return 0;
    return sim->user_stacks[(thread->tid / 2 * 7 + skewed(sim, 16)) % sim->options.stacks];
}

static struct sr_event lock_event(const struct thread *thread)
{
    return (struct sr_event){.lock = {.tid = thread->tid, .lock = 1 + thread->tid / 64}};
}

static void begin_lock(struct simulation *sim, struct cpu *cpu, uint32_t flags, int kernel_stack)
{
    struct sr_event event = lock_event(cpu->current);

    event.lock.flags = flags;
    event.lock.owner_tid = SR_NO_TID;
    event.lock.kernel_stack = sim->kernel_stacks[kernel_stack];
    emit(sim, cpu, SR_EVENT_LOCK_BEGIN, event);
}

/* `out` says how the current thread leaves. One that stays runnable joins the queue. */
static void switch_to_next(struct simulation *sim, struct cpu *cpu, struct sr_switch out)
{
    struct thread *prev = cpu->current, *next = cpu->queued ? cpu->queue[0] : NULL;

    if (next)
        memmove(cpu->queue, cpu->queue + 1, --cpu->queued * sizeof(cpu->queue[0]));
    if (prev && !prev->asleep)
        cpu->queue[cpu->queued++] = prev;
    cpu->current = next;
    out.prev_tid = tid_of(prev);
    out.next_tid = tid_of(next);
    out.user_stack = user_stack(sim, prev);
    emit(sim, cpu, SR_EVENT_SWITCH, (struct sr_event){.switched = out});

    if (next && next->in_mutex) {
        next->in_mutex = false;
        emit(sim, cpu, SR_EVENT_LOCK_END, lock_event(next));
    } else if (next == cpu->worker && !next->in_work) {
        struct sr_work work = {.tid = next->tid, .work = 1 + cpu->id, .name = sim->work_name};

        next->in_work = true;
        emit(sim, cpu, SR_EVENT_WORK_START, (struct sr_event){.work = work});
    }
}

static void fall_asleep(struct simulation *sim, struct cpu *cpu)
{
    static const enum wait waits[16] = {WAIT_SOCKET, WAIT_SOCKET, WAIT_TIMER, WAIT_DISK,
                                        WAIT_MUTEX};
    struct thread *thread = cpu->current;
    struct sr_switch out = {.state = SR_TASK_SLEEPING};

    if (thread == cpu->worker) {
        struct sr_work work = {.tid = thread->tid, .work = 1 + cpu->id};

        thread->in_work = false;
        emit(sim, cpu, SR_EVENT_WORK_END, (struct sr_event){.work = work});
        out.state = SR_TASK_IDLE;
    } else {
        thread->wait = waits[below(sim, SR_COUNT(waits))];
    }
    if (thread->wait == WAIT_MUTEX) {
        thread->in_mutex = true;
        begin_lock(sim, cpu, SR_LOCK_MUTEX, WAIT_MUTEX);
        out.state = SR_TASK_BLOCKED;
    } else if (thread->wait == WAIT_DISK) {
        out = (struct sr_switch){.state = SR_TASK_BLOCKED, .flags = SR_SWITCH_IOWAIT};
    }
    thread->asleep = true;
    out.kernel_stack = sim->kernel_stacks[thread->wait];
    switch_to_next(sim, cpu, out);
}

static void wake(struct simulation *sim, struct cpu *cpu, struct thread *thread,
                 struct sr_waking waking, struct cpu *target)
{
    waking.tid = thread->tid;
    waking.waker_tid = tid_of(cpu->current);
    waking.target_cpu = thread->cpu;
    if (waking.context == SR_CONTEXT_TASK) {
        waking.kernel_stack = sim->kernel_stacks[WAKING];
        waking.user_stack = user_stack(sim, cpu->current);
    }
    emit(sim, cpu, SR_EVENT_WAKING, (struct sr_event){.waking = waking});
    if (target->id != thread->cpu) {
        struct sr_migrate migrate = {thread->tid, thread->cpu, target->id};

        emit(sim, cpu, SR_EVENT_MIGRATE, (struct sr_event){.migrate = migrate});
    }
    thread->asleep = false;
    thread->cpu = target->id;
    target->queue[target->queued++] = thread;
}

/* Where a woken thread will queue: where it was, or here if that is crowded. NULL if both are. */
static struct cpu *place(struct simulation *sim, struct cpu *cpu, const struct thread *thread)
{
    struct cpu *home = &sim->cpus[thread->cpu];

    if (!thread->asleep)
        return NULL;
    if (home->queued < 2)
        return home;
    return cpu->queued < 2 ? cpu : NULL;
}

static void interrupt(struct simulation *sim, struct cpu *cpu, struct thread *thread,
                      struct cpu *target)
{
    struct sr_event softirq = {.softirq.vector = NET_RX};
    struct sr_irq irq = {NET_IRQ, sim->net_name};
    bool by_device = thread->wait == WAIT_SOCKET || thread->wait == WAIT_DISK;

    if (!by_device)
        irq = (struct sr_irq){SR_IRQ_VECTOR_BASE, sim->tick_name};
    emit(sim, cpu, SR_EVENT_IRQ_ENTRY, (struct sr_event){.irq = irq});
    if (by_device)
        emit(sim, cpu, SR_EVENT_SOFTIRQ_RAISE, softirq);
    else
        wake(sim, cpu, thread,
             (struct sr_waking){.context = SR_CONTEXT_HARDIRQ, .flags = SR_WAKING_TIMER}, target);
    emit(sim, cpu, SR_EVENT_IRQ_EXIT, (struct sr_event){.irq.irq = irq.irq});
    if (by_device) {
        emit(sim, cpu, SR_EVENT_SOFTIRQ_ENTRY, softirq);
        wake(sim, cpu, thread, (struct sr_waking){.context = SR_CONTEXT_SOFTIRQ}, target);
        emit(sim, cpu, SR_EVENT_SOFTIRQ_EXIT, softirq);
    }
}

/* A running thread mostly wakes one of its own process. */
static void wake_someone(struct simulation *sim, struct cpu *cpu)
{
    uint64_t index = below(sim, sim->options.threads);

    if (cpu->current && cpu->current != cpu->worker && below(sim, 8)) {
        index = (uint64_t)(cpu->current - sim->threads) / PROCESS_THREADS * PROCESS_THREADS;
        index = (index + below(sim, PROCESS_THREADS)) % sim->options.threads;
    }

    struct thread *thread = &sim->threads[index];
    struct cpu *target = place(sim, cpu, thread);
    if (!target)
        return;
    if (cpu->current && (thread->wait == WAIT_FUTEX || thread->wait == WAIT_MUTEX))
        wake(sim, cpu, thread, (struct sr_waking){.context = SR_CONTEXT_TASK}, target);
    else
        interrupt(sim, cpu, thread, target);
    if (!target->current)
        switch_to_next(sim, target, (struct sr_switch){0});
}

static void queue_work(struct simulation *sim, struct cpu *cpu)
{
    struct sr_work work = {.tid = cpu->current->tid, .work = 1 + cpu->id, .name = sim->work_name};

    if (!cpu->worker->asleep)
        return;
    emit(sim, cpu, SR_EVENT_WORK_QUEUE, (struct sr_event){.work = work});
    wake(sim, cpu, cpu->worker, (struct sr_waking){.context = SR_CONTEXT_TASK}, cpu);
}

static void step(struct simulation *sim, struct cpu *cpu)
{
    uint64_t percent = below(sim, 100);

    if (!cpu->current || percent < 52) {
        wake_someone(sim, cpu);
    } else if (percent < 94 || cpu->current == cpu->worker) {
        fall_asleep(sim, cpu);
    } else if (percent < 95) {
        queue_work(sim, cpu);
    } else if (percent < 96) {
        begin_lock(sim, cpu, SR_LOCK_SPIN, SPINNING);
        emit(sim, cpu, SR_EVENT_LOCK_END, lock_event(cpu->current));
    } else if (cpu->queued) {
        struct sr_switch out = {.flags = SR_SWITCH_PREEMPT,
                                .kernel_stack = sim->kernel_stacks[PREEMPTED]};

        switch_to_next(sim, cpu, out);
    }
}

static uint32_t add_string(struct simulation *sim, const char *text)
{
    return sr_dict_add_string(sim->dict, text, strlen(text));
}

static uint32_t add_frame(struct simulation *sim, uint32_t module, const char *function,
                          uint32_t flags)
{
    uint32_t name = add_string(sim, function);
    struct sr_frame frame = {name * UINT64_C(208), module, name, flags};

    return sr_dict_add_frame(sim->dict, &frame);
}

static void define_kernel_stacks(struct simulation *sim)
{
    struct sr_module kernel = {.path = add_string(sim, "[kernel]"), .kind = SR_MODULE_KERNEL};
    uint32_t module = sr_dict_add_module(sim->dict, &kernel);

    for (size_t i = 0; i < KERNEL_STACKS; i++) {
        uint32_t leaf_flags = i == SPINNING ? SR_FRAME_LOCKING
                              : i == WAKING ? 0
                                            : SR_FRAME_SCHEDULER;
        uint32_t frames[SR_COUNT(kernel_paths[0])];
        size_t depth = 0;

        for (; kernel_paths[i][depth]; depth++)
            frames[depth] = add_frame(sim, module, kernel_paths[i][depth], depth ? 0 : leaf_flags);
        sim->kernel_stacks[i] = sr_dict_add_stack(sim->dict, SR_STACK_COMPLETE, frames, depth);
    }
}

static void define_user_stacks(struct simulation *sim)
{
    struct sr_module server = {.path = add_string(sim, "/usr/bin/server"), .kind = SR_MODULE_USER};
    uint32_t module = sr_dict_add_module(sim->dict, &server);

    for (uint64_t i = 0; i < sim->options.stacks; i++) {
        uint32_t frames[32];
        size_t depth = 5 + below(sim, 20);

        for (size_t level = 0; level < depth; level++) {
            char name[32];

            /* Paths fan out towards the leaf. */
            snprintf(name, sizeof(name), "handle_step_%u",
                     (unsigned)skewed(sim, FUNCTIONS * (depth - level) / depth));
            frames[level] = add_frame(sim, module, name, 0);
        }
        frames[depth++] = add_frame(sim, module, "start_thread", 0);
        sim->user_stacks[i] = sr_dict_add_stack(sim->dict, SR_STACK_COMPLETE, frames, depth);
    }
}

static void declare_thread(struct simulation *sim, size_t index)
{
    struct thread *thread = &sim->threads[index];
    bool is_worker = index >= sim->options.threads;
    size_t process = index / PROCESS_THREADS;
    const char *service = services[process % SR_COUNT(services)];
    char name[32], cgroup[32];

    *thread = (struct thread){.tid = FIRST_TID + (uint32_t)index, .asleep = true};
    struct sr_thread_facts facts = {thread->tid, thread->tid, 1, 0, 0};
    if (is_worker) {
        thread->cpu = (uint32_t)(index - sim->options.threads);
        thread->wait = WAIT_WORK;
        sim->cpus[thread->cpu].worker = thread;
        facts.flags = SR_THREAD_KERNEL;
        snprintf(name, sizeof(name), "kworker/%u:0", thread->cpu);
    } else {
        thread->cpu = (uint32_t)below(sim, sim->options.cpus - sim->options.silent_cpus);
        facts.tgid -= index % PROCESS_THREADS;
        snprintf(name, sizeof(name), "%s-%zu", service, index % PROCESS_THREADS);
    }
    facts.name = add_string(sim, name);
    snprintf(cgroup, sizeof(cgroup), "/%s", is_worker ? "" : service);

    struct sr_attributes attributes = {
        .tid = thread->tid, .priority = 120, .cgroup = add_string(sim, cgroup)};
    struct sr_snapshot snapshot = {.tid = thread->tid,
                                   .state = is_worker ? SR_TASK_IDLE : SR_TASK_SLEEPING,
                                   .task_cpu = thread->cpu,
                                   .kernel_stack = sim->kernel_stacks[thread->wait],
                                   .user_stack = user_stack(sim, thread)};
    declare(sim, SR_EVENT_THREAD, (struct sr_event){.thread = facts});
    declare(sim, SR_EVENT_ATTRIBUTES, (struct sr_event){.attributes = attributes});
    declare(sim, SR_EVENT_SNAPSHOT, (struct sr_event){.snapshot = snapshot});
}

static void declare_machine(struct simulation *sim)
{
    sim->net_name = add_string(sim, "eth0-rx");
    sim->tick_name = add_string(sim, "local_timer");
    sim->work_name = add_string(sim, "flush_to_ldisc");
    if (sim->options.stacks) {
        define_kernel_stacks(sim);
        define_user_stacks(sim);
    }
    for (uint32_t id = 0; id < sim->options.cpus; id++) {
        struct sr_processor processor = {.id = id, .state = SR_CPU_ONLINE, .core = (int32_t)id / 2};
        struct sr_snapshot idle = {.flags = SR_SNAPSHOT_ON_CPU, .task_cpu = id};

        sim->cpus[id].id = id;
        declare(sim, SR_EVENT_CPU, (struct sr_event){.processor = processor});
        declare(sim, SR_EVENT_SNAPSHOT, (struct sr_event){.snapshot = idle});
    }
    for (size_t i = 0; i < sim->options.threads + sim->options.cpus; i++)
        declare_thread(sim, i);
}

static bool open_writer(struct simulation *sim, struct sr_sink sink)
{
    struct sr_writer_options writer_options = {.sink = sink};
    struct sr_header header = {
        .start_ns = START_NS,
        .wall_offset_ns = INT64_C(1700000000) * SR_SECOND,
        .classes = SR_CLASS_SCHED,
        .facts = SR_FACT_ALL & ~(SR_FACT_STEAL | SR_FACT_TASK_THROTTLING),
    };

    if (!sim->options.sched_only)
        header.classes |= SR_CLASS_IRQ | SR_CLASS_SOFTIRQ | SR_CLASS_WORKQUEUE | SR_CLASS_LOCK;
    if (!sim->options.stacks)
        header.facts &= ~(uint32_t)(SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS);
    sr_header_set(&header, "host", "synthetic");
    sr_header_set(&header, "kernel", "6.1.0");
    sr_header_set(&header, "writer", "gentrace");
    return sr_writer_open(&header, sim->dict, &writer_options, &sim->writer, sim->err);
}

static bool run(struct simulation *sim)
{
    uint64_t active = sim->options.cpus - sim->options.silent_cpus;

    declare_machine(sim);
    while (sim->events < sim->options.events && !sim->failed)
        step(sim, &sim->cpus[below(sim, active)]);
    for (struct cpu *cpu = sim->cpus + active; cpu < sim->cpus + sim->options.cpus; cpu++) {
        wake(sim, cpu, cpu->worker, (struct sr_waking){.context = SR_CONTEXT_HARDIRQ}, cpu);
        switch_to_next(sim, cpu, (struct sr_switch){0});
    }
    return !sim->failed && sr_writer_finish(sim->writer, sim->now_ns + 1, sim->err);
}

bool sr_simulate(const struct sr_simulation_options *options, struct sr_sink sink,
                 struct sr_error *err)
{
    struct simulation sim = {
        .options = *options,
        .dict = sr_dict_new(),
        .err = err,
        .random = options->seed,
        .now_ns = START_NS,
        .gap_ns = SR_MAX(1, SR_SECOND / (int64_t)(options->rate * options->cpus)),
        .threads = calloc(options->threads + options->cpus, sizeof(struct thread)),
        .cpus = calloc(options->cpus, sizeof(struct cpu)),
        .user_stacks = calloc(options->stacks + 1, sizeof(uint32_t)),
    };
    bool done = sim.dict && sim.threads && sim.cpus && sim.user_stacks
                    ? open_writer(&sim, sink) && run(&sim)
                    : sr_fail_memory(err);

    sr_writer_free(sim.writer);
    sr_dict_free(sim.dict);
    free(sim.threads);
    free(sim.cpus);
    free(sim.user_stacks);
    return done;
}

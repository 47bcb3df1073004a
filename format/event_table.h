/* The one declaration of each event class and type. Enums, the schema, the recorder's dispatch, the
 * checkpoint's rules and dump's columns are all made from it, so a row that lacks a part does not
 * build. Its numbers are the file's: never reuse one. This header includes nothing. */
#ifndef SR_FORMAT_EVENT_TABLE_H
#define SR_FORMAT_EVENT_TABLE_H

/* clang-format off */

/* What `rec -e` selects, and what a loss hits, from bit 0 on: the constant, the name, and whether
 * it is recorded by DEFAULT, when NAMED, or by an OPTION of its own. */
#define SR_CLASSES(X)                  \
    X(SCHED,     "sched",     DEFAULT) \
    X(IRQ,       "irq",       DEFAULT) \
    X(SOFTIRQ,   "softirq",   DEFAULT) \
    X(WORKQUEUE, "workqueue", DEFAULT) \
    X(LOCK,      "lock",      DEFAULT) \
    X(WAKEUP,    "wakeup",    NAMED)   \
    X(SAMPLE,    "sample",    OPTION)  \
    X(OBJECT,    "object",    DEFAULT) \
    X(BLOCK,     "block",     DEFAULT) \
    X(MEMORY,    "memory",    DEFAULT) \
    X(REQUEST,   "request",   OPTION)  \
    /* The end. */

/* Fields, each a member of one struct in sr_event. Whoever expands them defines SR_DECLARE_FIELD.
 * The kind, an sr_field_kind, says how long a string lives and what `rep redact` does. */
#define SR_F(member, field, kind) SR_DECLARE_FIELD(member, field, kind, NOTHING, NULL)
#define SR_F_NAMED(member, field, kind, names) SR_DECLARE_FIELD(member, field, kind, NOTHING, names)
/* The predictor is what the tid most often is: the RUNNING or last WOKEN thread, or the PREVIOUS. */
#define SR_F_TID(member, field, predictor) SR_DECLARE_FIELD(member, field, TID, predictor, NULL)
/* A 32-bit number that is most often a fixed step from the one before. */
#define SR_F_RISING(member, field, kind) SR_DECLARE_FIELD(member, field, kind, PREVIOUS, NULL)
#define SR_F_CONTEXT(member) SR_F_NAMED(member, context, CHOICE, sr_context_names)
#define SR_F_STACKS(member) SR_F(member, kernel_stack, STACK) SR_F(member, user_stack, STACK)

#define SR_WAKING_FIELDS                                                                      \
    SR_F_TID(waking, tid, PREVIOUS) SR_F_TID(waking, waker_tid, RUNNING) SR_F_CONTEXT(waking) \
    SR_F_NAMED(waking, flags, FLAGS, waking_flags) SR_F(waking, target_cpu, CPU)              \
    SR_F_STACKS(waking)
#define SR_REQUEST_STEP_FIELDS                                           \
    SR_F_TID(request, tid, RUNNING) SR_F_RISING(request, serial, NUMBER) \
    SR_F_NAMED(request, step, CHOICE, request_steps)
#define SR_THREAD_FIELDS                                                  \
    SR_F_TID(thread, tid, PREVIOUS) SR_F_TID(thread, tgid, PREVIOUS)      \
    SR_F_TID(thread, parent_tid, RUNNING) SR_F(thread, name, THREAD_NAME) \
    SR_F_NAMED(thread, flags, FLAGS, thread_flags)
#define SR_WAITED_FIELDS(predictor)                                                          \
    SR_F_TID(waited, tid, predictor) SR_F_TID(waited, holder_tid, NOTHING)                   \
    SR_F(waited, object, NUMBER) SR_F_NAMED(waited, kind, CHOICE, sr_object_kind_names)      \
    SR_F_NAMED(waited, flags, FLAGS, sr_object_flag_names) SR_F(waited, name, OBJECT_NAME)   \
    SR_F(waited, device, DEVICE_NAME) SR_F(waited, port, NUMBER)

/* X(constant, number, name, class, translator, kept, fields), in order of number; gaps are fine.
 *
 * class       NONE for what rec finds by looking, which holds a moment later too.
 * translator  sr_translate_<this> makes the event of a hook's record: record/capture/translate.h.
 *             It is `nothing` if no hook sends this type.
 * kept        What a checkpoint keeps of the type:
 *               NEVER
 *               LATEST(scope, subject, until): the latest event for each value of `subject`, a
 *                 32-bit member of sr_event.
 *               LATEST_BY(scope, keys, until): the same, by a function in format/write/picker.c.
 *             scope  THREAD: the subject is a tid, and the event goes when that thread does.
 *                    CGROUP: it is a cgroup's path; unused ones go once there are very many.
 *                    FEW: a CPU, or something else of which a host has a fixed number.
 *                    MANY: anything else. Only some thousands are kept.
 *             until  ALWAYS; RUNS, its thread's next switch-in; AT_ONCE, if it only ends another;
 *                    or the constant of the type that ends it, for the same subject. */
#define SR_EVENTS(X)                                                                               \
    X(SWITCH, 1, "switch", SCHED, switch, LATEST_BY(THREAD, keys_of_switch, RUNS),                 \
      SR_F_TID(switched, prev_tid, RUNNING) SR_F_TID(switched, next_tid, WOKEN)                    \
      SR_F_NAMED(switched, state, CHOICE, sr_task_state_names)                                     \
      SR_F_NAMED(switched, flags, FLAGS, switch_flags) SR_F_STACKS(switched)                       \
      SR_F_NAMED(switched, stack_flags, FLAGS, stack_flags))                                       \
    X(WAKING, 2, "waking", SCHED, waking, LATEST_BY(THREAD, keys_of_waking, RUNS),                 \
      SR_WAKING_FIELDS SR_F(waking, object, NUMBER))                                               \
    X(WAKEUP_NEW, 3, "wakeup_new", SCHED, waking, LATEST(THREAD, waking.tid, RUNS),                \
      SR_WAKING_FIELDS)                                                                            \
    X(WAKEUP, 4, "wakeup", WAKEUP, wakeup, LATEST(THREAD, wakeup.tid, RUNS),                       \
      SR_F_TID(wakeup, tid, WOKEN) SR_F(wakeup, target_cpu, CPU))                                  \
    X(MIGRATE, 5, "migrate", SCHED, migrate, LATEST(THREAD, migrate.tid, RUNS),                    \
      SR_F_TID(migrate, tid, WOKEN) SR_F(migrate, from_cpu, CPU) SR_F(migrate, to_cpu, CPU))       \
    X(FORK, 6, "fork", SCHED, description, LATEST(THREAD, thread.tid, ALWAYS), SR_THREAD_FIELDS)   \
    X(EXEC, 7, "exec", SCHED, exec, LATEST_BY(THREAD, keys_of_exec, ALWAYS),                       \
      SR_F_TID(exec, tid, PREVIOUS) SR_F_TID(exec, old_tid, RUNNING))                              \
    X(EXIT, 8, "exit", SCHED, exit, LATEST(THREAD, exit.tid, ALWAYS),                              \
      SR_F_TID(exit, tid, RUNNING))                                                                \
    X(RENAME, 9, "rename", SCHED, rename, LATEST(THREAD, rename.tid, ALWAYS),                      \
      SR_F_TID(rename, tid, RUNNING) SR_F(rename, name, THREAD_NAME))                              \
    X(THREAD, 10, "thread", NONE, nothing, LATEST(THREAD, thread.tid, ALWAYS), SR_THREAD_FIELDS)   \
    X(ATTRIBUTES, 11, "attributes", NONE, nothing, LATEST(THREAD, attributes.tid, ALWAYS),         \
      SR_F_TID(attributes, tid, PREVIOUS) SR_F(attributes, priority, SIGNED)                       \
      SR_F(attributes, policy, NUMBER) SR_F(attributes, affinity, CPU_LIST)                        \
      SR_F(attributes, cgroup, CGROUP_PATH) SR_F(attributes, boost, NUMBER)                        \
      SR_F(attributes, cpuset, CPU_LIST))                                                          \
    X(SNAPSHOT, 12, "snapshot", NONE, nothing, LATEST_BY(THREAD, keys_of_snapshot, RUNS),          \
      SR_F_TID(snapshot, tid, PREVIOUS) SR_F_NAMED(snapshot, state, CHOICE, sr_task_state_names)   \
      SR_F_NAMED(snapshot, flags, FLAGS, snapshot_flags) SR_F(snapshot, task_cpu, CPU)             \
      SR_F_STACKS(snapshot))                                                                       \
    X(STACK, 13, "stack", NONE, nothing, LATEST(THREAD, stack.tid, RUNS),                          \
      SR_F_TID(stack, tid, PREVIOUS) SR_F_STACKS(stack))                                           \
    X(SAMPLE, 14, "sample", SAMPLE, sample, NEVER,                                                 \
      SR_F_TID(sample, tid, RUNNING) SR_F_CONTEXT(sample) SR_F_STACKS(sample)                      \
      SR_F(sample, weight, NUMBER))                                                                \
    X(IRQ_ENTRY, 15, "irq_entry", IRQ, irq_entry, LATEST(FEW, cpu, IRQ_EXIT),                      \
      SR_F(irq, irq, NUMBER) SR_F(irq, name, IRQ_NAME))                                            \
    X(IRQ_EXIT, 16, "irq_exit", IRQ, irq_exit, LATEST(FEW, cpu, AT_ONCE), SR_F(irq, irq, NUMBER))  \
    X(SOFTIRQ_RAISE, 17, "softirq_raise", SOFTIRQ, softirq,                                        \
      LATEST_BY(FEW, keys_of_softirq, SOFTIRQ_ENTRY),                                              \
      SR_F(softirq, vector, NUMBER) SR_F_CONTEXT(softirq))                                         \
    X(SOFTIRQ_ENTRY, 18, "softirq_entry", SOFTIRQ, softirq,                                        \
      LATEST_BY(FEW, keys_of_softirq, SOFTIRQ_EXIT),                                               \
      SR_F(softirq, vector, NUMBER) SR_F_NAMED(softirq, flags, FLAGS, softirq_flags))              \
    X(SOFTIRQ_EXIT, 19, "softirq_exit", SOFTIRQ, softirq,                                          \
      LATEST_BY(FEW, keys_of_softirq, AT_ONCE), SR_F(softirq, vector, NUMBER))                     \
    X(WORK_QUEUE, 20, "work_queue", WORKQUEUE, work, LATEST(MANY, work.work, ITEM_STARTED),        \
      SR_F_TID(work, tid, RUNNING) SR_F(work, work, NUMBER) SR_F(work, name, KERNEL_NAME)          \
      SR_F_CONTEXT(work))                                                                          \
    X(WORK_START, 21, "work_start", WORKQUEUE, work,                                               \
      LATEST_BY(THREAD, keys_of_work_start, WORK_END),                                             \
      SR_F_TID(work, tid, RUNNING) SR_F(work, work, NUMBER) SR_F(work, name, KERNEL_NAME))         \
    X(WORK_END, 22, "work_end", WORKQUEUE, work, LATEST(THREAD, work.tid, AT_ONCE),                \
      SR_F_TID(work, tid, RUNNING) SR_F(work, work, NUMBER))                                       \
    X(LOCK_BEGIN, 23, "lock_begin", LOCK, lock_begin, LATEST_BY(THREAD, keys_of_lock, LOCK_END),   \
      SR_F_TID(lock, tid, RUNNING) SR_F(lock, lock, NUMBER) SR_F_CONTEXT(lock)                     \
      SR_F_NAMED(lock, flags, FLAGS, lock_flags) SR_F(lock, owner_tid, TID)                        \
      SR_F(lock, name, KERNEL_NAME) SR_F_STACKS(lock))                                             \
    X(LOCK_END, 24, "lock_end", LOCK, lock_end, LATEST_BY(THREAD, keys_of_lock, AT_ONCE),          \
      SR_F_TID(lock, tid, RUNNING) SR_F(lock, lock, NUMBER) SR_F_CONTEXT(lock))                    \
    X(LOST, 25, "lost", NONE, nothing, LATEST_BY(FEW, keys_of_loss, ALWAYS),                       \
      SR_F(lost, duration_ns, NUMBER) SR_F(lost, count, NUMBER)                                    \
      SR_F_NAMED(lost, classes, FLAGS, sr_class_names)                                             \
      SR_F_NAMED(lost, cause, CHOICE, sr_loss_cause_names))                                        \
    X(CPU, 26, "cpu", NONE, nothing, LATEST(FEW, processor.id, ALWAYS),                            \
      SR_F(processor, id, CPU) SR_F_NAMED(processor, state, CHOICE, cpu_states)                    \
      SR_F(processor, core, SIGNED) SR_F(processor, package, SIGNED)                               \
      SR_F(processor, node, SIGNED) SR_F(processor, cache, NUMBER)                                 \
      SR_F_NAMED(processor, flags, FLAGS, cpu_flags))                                              \
    X(CGROUP, 27, "cgroup", NONE, nothing, LATEST(CGROUP, cgroup.path, ALWAYS),                    \
      SR_F(cgroup, path, CGROUP_PATH) SR_F(cgroup, quota_ns, NUMBER)                               \
      SR_F(cgroup, period_ns, NUMBER) SR_F(cgroup, weight, NUMBER) SR_F(cgroup, shares, NUMBER))   \
    X(REFILL, 28, "refill", SCHED, description, LATEST(CGROUP, refill.cgroup, ALWAYS),             \
      SR_F(refill, cgroup, CGROUP_PATH))                                                           \
    X(COUNTER, 29, "counter", NONE, nothing, LATEST_BY(FEW, keys_of_counter, ALWAYS),              \
      SR_F_NAMED(counter, kind, CHOICE, counter_kinds) SR_F(counter, of_cpu, CPU)                  \
      SR_F(counter, value, NUMBER))                                                                \
    X(TRIGGER, 30, "trigger", NONE, nothing, NEVER,                                                \
      SR_F_NAMED(trigger, kind, CHOICE, sr_trigger_names) SR_F(trigger, tid, TID)                  \
      SR_F(trigger, threshold_ns, NUMBER) SR_F(trigger, waited_ns, NUMBER))                        \
    X(WAIT, 31, "wait", OBJECT, object, LATEST(THREAD, waited.tid, ALWAYS),                        \
      SR_WAITED_FIELDS(RUNNING))                                                                   \
    X(READY, 32, "ready", OBJECT, object, LATEST(THREAD, waited.tid, ALWAYS),                      \
      SR_WAITED_FIELDS(PREVIOUS))                                                                  \
    X(OBJECT, 33, "object", NONE, nothing, LATEST(THREAD, waited.tid, ALWAYS),                     \
      SR_F_TID(waited, tid, PREVIOUS) SR_F_TID(waited, holder_tid, NOTHING)                        \
      SR_F(waited, object, NUMBER) SR_F_NAMED(waited, flags, FLAGS, sr_object_flag_names)          \
      SR_F(waited, name, OBJECT_NAME))                                                             \
    X(BLOCK, 34, "block", BLOCK, block, NEVER,                                                     \
      SR_F_TID(block, tid, PREVIOUS) SR_F(block, device, DEVICE_NAME)                              \
      SR_F(block, cgroup, CGROUP_PATH) SR_F_NAMED(block, op, CHOICE, sr_block_op_names)            \
      SR_F_NAMED(block, flags, FLAGS, block_flags) SR_F(block, bytes, NUMBER)                      \
      SR_F(block, queue_us, NUMBER) SR_F(block, device_us, NUMBER))                                \
    X(IO_LIMIT, 35, "io_limit", BLOCK, io_limit, NEVER,                                            \
      SR_F_TID(io_limit, tid, RUNNING) SR_F(io_limit, device, DEVICE_NAME)                         \
      SR_F(io_limit, cgroup, CGROUP_PATH) SR_F_NAMED(io_limit, op, CHOICE, sr_block_op_names)      \
      SR_F(io_limit, bytes_per_s, NUMBER) SR_F(io_limit, ops_per_s, NUMBER))                       \
    X(RECLAIM, 36, "reclaim", MEMORY, reclaim, NEVER,                                              \
      SR_F_TID(reclaim, tid, RUNNING) SR_F_NAMED(reclaim, kind, CHOICE, reclaim_kinds)             \
      SR_F(reclaim, cgroup, CGROUP_PATH) SR_F(reclaim, limit_bytes, NUMBER)                        \
      SR_F(reclaim, bytes, NUMBER) SR_F(reclaim, duration_ns, NUMBER))                             \
    X(PAGING, 37, "paging", NONE, nothing, NEVER,                                                  \
      SR_F(paging, total_bytes, NUMBER) SR_F(paging, available_bytes, NUMBER)                      \
      SR_F(paging, evicted_bytes, NUMBER) SR_F(paging, reread_bytes, NUMBER))                      \
    X(STEAL, 38, "steal", SCHED, steal, NEVER, SR_F(steal, duration_ns, NUMBER))                   \
    X(TIMER, 40, "timer", SCHED, timer, LATEST(THREAD, timer.tid, RUNS),                           \
      SR_F_TID(timer, tid, PREVIOUS) SR_F(timer, overdue_ns, NUMBER) SR_F(timer, slack_ns, NUMBER) \
      SR_F_NAMED(timer, flags, FLAGS, timer_flags) SR_F(timer, idle_state, KERNEL_NAME))           \
    X(DEPLETED, 41, "depleted", SCHED, depleted, LATEST(THREAD, depleted.tid, RUNS),               \
      SR_F_TID(depleted, tid, PREVIOUS) SR_F_NAMED(depleted, flags, FLAGS, depleted_flags)         \
      SR_F(depleted, duration_ns, NUMBER) SR_F(depleted, runtime_ns, NUMBER)                       \
      SR_F(depleted, period_ns, NUMBER))                                                           \
    X(RESERVED, 42, "reserved", SCHED, reserved, LATEST(FEW, cpu, CPU_RUNS),                       \
      SR_F_NAMED(reserved, kind, CHOICE, reserved_kinds) SR_F(reserved, runtime_ns, NUMBER)        \
      SR_F(reserved, period_ns, NUMBER))                                                           \
    X(SCHEDULER, 43, "scheduler", NONE, nothing, LATEST(FEW, cpu, ALWAYS),                         \
      SR_F(scheduler, name, THREAD_NAME))                                                          \
    X(IPI, 44, "ipi", IRQ, ipi, NEVER,                                                             \
      SR_F_TID(ipi, tid, RUNNING) SR_F_CONTEXT(ipi) SR_F(ipi, to_cpus, CPU_LIST)                   \
      SR_F(ipi, name, KERNEL_NAME))                                                                \
    X(REQUEST_BEGIN, 46, "request_begin", REQUEST, request_begin,                                  \
      LATEST(MANY, request.serial, REQUEST_END),                                                   \
      SR_F_TID(request, tid, RUNNING) SR_F_RISING(request, serial, NUMBER)                         \
      SR_F(request, name, LABEL) SR_F_NAMED(request, flags, FLAGS, request_flags)                  \
      SR_F_RISING(request, id_low, PRIVATE_NUMBER) SR_F(request, id_high, PRIVATE_NUMBER))         \
    X(REQUEST_MOVE, 47, "request_move", REQUEST, request_step,                                     \
      LATEST(MANY, request.serial, REQUEST_END), SR_REQUEST_STEP_FIELDS)                           \
    X(REQUEST_END, 48, "request_end", REQUEST, request_step,                                       \
      LATEST(MANY, request.serial, AT_ONCE), SR_REQUEST_STEP_FIELDS)                               \
    X(WHOLE_NAME, 49, "whole_name", NONE, nothing, LATEST(THREAD, whole_name.tid, ALWAYS),         \
      SR_F_TID(whole_name, tid, PREVIOUS) SR_F(whole_name, name, THREAD_NAME)                      \
      SR_F(whole_name, comm, THREAD_NAME))                                                         \
    X(UNREAD_RUNTIME, 51, "unread_runtime", NONE, nothing,                                         \
      LATEST(FEW, unread_runtime.name, ALWAYS),                                                    \
      SR_F(unread_runtime, name, LABEL) SR_F(unread_runtime, cause, LABEL))                        \
    X(SOFTIRQ_SKIPPED, 52, "softirq_skipped", SOFTIRQ, skipped, NEVER,                             \
      SR_F(skipped, vector, NUMBER) SR_F(skipped, count, NUMBER)                                   \
      SR_F(skipped, duration_ns, NUMBER))                                                          \
    X(SAMPLED, 53, "sampled", NONE, nothing, LATEST(FEW, cpu, ALWAYS),                             \
      SR_F(sampled, duration_ns, NUMBER) SR_F_NAMED(sampled, flags, FLAGS, sr_sampled_names))      \
    /* The end. */

/* clang-format on */

#endif

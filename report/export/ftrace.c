/* The kernel's ftrace text. A whole trace also gets notes, from which rep import restores what
 * that text cannot say. */
#include "base/units.h"
#include "format/schema.h"
#include "report/export/export.h"
#include "report/export/task.h"
#include "report/import/notes.h"
#include "report/import/text/bodies.h"
#include "report/print/text.h"

#include <inttypes.h>
#include <string.h>

#define NAME_WIDTH 16

struct ftrace_exporter {
    struct sr_input *input;
    struct sr_replay *replay;
    FILE *file;
    bool with_notes;
};

static const char *const event_names[SR_EVENT_TYPES] = {
    [SR_EVENT_SWITCH] = "sched_switch",
    [SR_EVENT_WAKING] = "sched_waking",
    [SR_EVENT_WAKEUP_NEW] = "sched_wakeup_new",
    [SR_EVENT_WAKEUP] = "sched_wakeup",
    [SR_EVENT_MIGRATE] = "sched_migrate_task",
    [SR_EVENT_FORK] = "sched_process_fork",
    [SR_EVENT_EXEC] = "sched_process_exec",
    [SR_EVENT_EXIT] = "sched_process_exit",
    [SR_EVENT_RENAME] = "task_rename",
    [SR_EVENT_IRQ_ENTRY] = "irq_handler_entry",
    [SR_EVENT_IRQ_EXIT] = "irq_handler_exit",
    [SR_EVENT_SOFTIRQ_RAISE] = "softirq_raise",
    [SR_EVENT_SOFTIRQ_ENTRY] = "softirq_entry",
    [SR_EVENT_SOFTIRQ_EXIT] = "softirq_exit",
    [SR_EVENT_WORK_QUEUE] = "workqueue_queue_work",
    [SR_EVENT_WORK_START] = "workqueue_execute_start",
    [SR_EVENT_WORK_END] = "workqueue_execute_end",
    [SR_EVENT_LOCK_BEGIN] = "contention_begin",
    [SR_EVENT_LOCK_END] = "contention_end",
};

/* A name as one field of a line. It is cut where no real one reaches, and loses the "=" and "["
 * with which it could pose as other columns. */
struct field {
    char text[64];
};

static struct field field_of(const char *name)
{
    struct field field;

    sr_escape(name, field.text, sizeof(field.text));
    if (strlen(field.text) >= NAME_WIDTH && strchr(field.text, ' '))
        for (char *at = field.text; (at = strpbrk(at, "=[")); at++)
            *at = '_';
    return field;
}

static struct field name_of(const struct ftrace_exporter *exporter, uint32_t string)
{
    const char *name = sr_dict_string(exporter->input->dict, string);

    return field_of(name ? name : "[unknown]");
}

static void put_prefix(const struct ftrace_exporter *exporter, const struct sr_event *event)
{
    static const char *const flags[SR_CONTEXTS] = {" d....", " d.s..", " d.h..", " d.z..", ""};
    uint32_t tid = sr_event_current_tid(exporter->replay, event);
    struct sr_task_label task;

    tid = tid == SR_NO_TID ? 0 : tid;
    sr_task_label_of(exporter->replay, tid, event->cpu, &task);

    struct field name = field_of(tid ? task.name : "<idle>");

    fprintf(exporter->file,
            "%*s-%-7" PRIu32 " [%03" PRIu32 "]%s %5" PRId64 ".%09" PRId64 ": %s: ", NAME_WIDTH,
            name.text, tid, event->cpu, flags[sr_event_context(event)], event->time_ns / SR_SECOND,
            event->time_ns % SR_SECOND, event_names[event->type]);
}

/* "comm=a pid=1 prio=120", with a prefix on each key. */
static void put_task(const struct ftrace_exporter *exporter, const char *prefix, uint32_t tid,
                     uint32_t cpu)
{
    struct sr_task_label task;

    sr_task_label_of(exporter->replay, tid, cpu, &task);
    fprintf(exporter->file, "%scomm=%s %spid=%" PRIu32 " %sprio=%" PRId32, prefix,
            field_of(task.name).text, prefix, tid, prefix, task.priority);
}

static void put_switch(const struct ftrace_exporter *exporter, const struct sr_event *event)
{
    const struct sr_switch *switched = &event->switched;
    const char *state = sr_task_state_names[switched->state];

    if (switched->flags & SR_SWITCH_PREEMPT)
        state = "R+";
    else if (switched->state == SR_TASK_FROZEN)
        state = "I";
    put_task(exporter, "prev_", switched->prev_tid, event->cpu);
    fprintf(exporter->file, " prev_state=%s ==> ", state);
    put_task(exporter, "next_", switched->next_tid, event->cpu);
}

static void put_identity(const struct ftrace_exporter *exporter, const struct sr_event *event)
{
    uint32_t tid = event->words[0];
    const struct sr_thread *thread = sr_replay_find_thread(exporter->replay, tid);
    struct sr_task_label task;

    sr_task_label_of(exporter->replay,
                     event->type == SR_EVENT_FORK ? event->thread.parent_tid : tid, event->cpu,
                     &task);
    if (event->type == SR_EVENT_FORK)
        fprintf(exporter->file, "comm=%s pid=%" PRIu32 " child_comm=%s child_pid=%" PRIu32,
                field_of(task.name).text,
                event->thread.parent_tid == SR_NO_TID ? 0 : event->thread.parent_tid,
                name_of(exporter, event->thread.name).text, tid);
    else if (event->type == SR_EVENT_EXEC)
        fprintf(exporter->file, "filename=%s pid=%" PRIu32 " old_pid=%" PRIu32,
                field_of(task.name).text, tid, event->exec.old_tid);
    else
        fprintf(exporter->file, "pid=%" PRIu32 " oldcomm=%s newcomm=%s oom_score_adj=0", tid,
                name_of(exporter, thread ? thread->former_name : 0).text,
                name_of(exporter, event->rename.name).text);
}

static void put_lock_flags(FILE *file, uint32_t flags)
{
    const char *separator = "";

    for (size_t bit = 0; sr_lock_flag_words[bit]; bit++) {
        if (flags >> bit & 1) {
            fprintf(file, "%s%s", separator, sr_lock_flag_words[bit]);
            separator = "|";
        }
    }
}

static void put_kernel_work(const struct ftrace_exporter *exporter, const struct sr_event *event)
{
    FILE *file = exporter->file;
    const char *action;

    switch (event->type) {
    case SR_EVENT_IRQ_ENTRY:
        fprintf(file, "irq=%" PRIu32 " name=%s", event->irq.irq,
                name_of(exporter, event->irq.name).text);
        break;
    case SR_EVENT_IRQ_EXIT:
        fprintf(file, "irq=%" PRIu32 " ret=handled", event->irq.irq);
        break;
    case SR_EVENT_WORK_QUEUE:
        fprintf(file, "work struct=0x%" PRIx32 " function=%s", event->work.work,
                name_of(exporter, event->work.name).text);
        break;
    case SR_EVENT_WORK_START:
        fprintf(file, "work struct 0x%" PRIx32 ": function %s", event->work.work,
                name_of(exporter, event->work.name).text);
        break;
    case SR_EVENT_WORK_END:
        fprintf(file, "work struct 0x%" PRIx32, event->work.work);
        break;
    case SR_EVENT_LOCK_BEGIN:
        fprintf(file, "0x%" PRIx32 " (flags=", event->lock.lock);
        put_lock_flags(file, event->lock.flags);
        putc(')', file);
        break;
    case SR_EVENT_LOCK_END:
        fprintf(file, "0x%" PRIx32 " (ret=0)", event->lock.lock);
        break;
    default:
        action = sr_name_at(sr_softirq_names, event->softirq.vector);
        fprintf(file, "vec=%" PRIu32 " [action=%s]", event->softirq.vector, action ? action : "");
        break;
    }
}

static uint32_t cpu_or(uint32_t cpu, uint32_t otherwise)
{
    return cpu == SR_NO_CPU ? otherwise : cpu;
}

static void put_body(const struct ftrace_exporter *exporter, const struct sr_event *event)
{
    switch (event->type) {
    case SR_EVENT_SWITCH:
        put_switch(exporter, event);
        break;
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP_NEW:
    case SR_EVENT_WAKEUP:
        put_task(exporter, "", event->words[0], event->cpu);
        fprintf(exporter->file, " target_cpu=%03" PRIu32,
                cpu_or(event->type == SR_EVENT_WAKEUP ? event->wakeup.target_cpu
                                                      : event->waking.target_cpu,
                       event->cpu));
        break;
    case SR_EVENT_MIGRATE:
        put_task(exporter, "", event->migrate.tid, event->cpu);
        fprintf(exporter->file, " orig_cpu=%" PRIu32 " dest_cpu=%" PRIu32,
                cpu_or(event->migrate.from_cpu, event->cpu),
                cpu_or(event->migrate.to_cpu, event->cpu));
        break;
    case SR_EVENT_EXIT:
        put_task(exporter, "", event->exit.tid, event->cpu);
        break;
    case SR_EVENT_FORK:
    case SR_EVENT_EXEC:
    case SR_EVENT_RENAME:
        put_identity(exporter, event);
        break;
    default:
        put_kernel_work(exporter, event);
        break;
    }
}

static void put_loss(const struct ftrace_exporter *exporter, const struct sr_event *event)
{
    uint64_t count = event->lost.count;

    for (size_t i = 0; i < sr_replay_cpu_count(exporter->replay); i++) {
        uint32_t cpu = sr_replay_cpu_at(exporter->replay, i)->id;

        if (cpu != cpu_or(event->cpu, cpu))
            continue;
        if (count)
            fprintf(exporter->file, "CPU:%" PRIu32 " [LOST %" PRIu64 " EVENTS]\n", cpu, count);
        else
            fprintf(exporter->file, "CPU:%" PRIu32 " [LOST EVENTS]\n", cpu);
        count = 0;
    }
}

static bool has_line(const struct sr_event *event)
{
    return event_names[event->type] && event->cpu != SR_NO_CPU && event->words[0] != SR_NO_TID &&
           (event->type != SR_EVENT_SWITCH || event->switched.next_tid != SR_NO_TID);
}

static void put_notes(const struct ftrace_exporter *exporter, const struct sr_event *event)
{
    uint32_t flags = 0;

    if (event->type == SR_EVENT_SAMPLE || event->type == SR_EVENT_STACK)
        return;
    if (sr_note_carries(event->type) || !has_line(event))
        sr_note_put_event(exporter->file, exporter->input->dict, event);
    else if (event->type == SR_EVENT_SWITCH)
        flags = event->switched.flags & ~(uint32_t)SR_SWITCH_PREEMPT;
    else if (event->type == SR_EVENT_WAKING || event->type == SR_EVENT_WAKEUP_NEW)
        flags = event->waking.flags;
    else if (event->type == SR_EVENT_SOFTIRQ_ENTRY)
        flags = event->softirq.flags;
    if (flags)
        sr_note_put_flags(exporter->file, flags);
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct ftrace_exporter *exporter = context;

    if (!sr_input_covers(exporter->input, event->time_ns))
        return true;
    if (exporter->with_notes)
        put_notes(exporter, event);
    if (event->type == SR_EVENT_LOST && (event->lost.classes & SR_CLASS_SCHED))
        put_loss(exporter, event);
    if (has_line(event)) {
        put_prefix(exporter, event);
        put_body(exporter, event);
        putc('\n', exporter->file);
    }
    if (ferror(exporter->file))
        sr_replay_stop(exporter->replay);
    return true;
}

static bool put_checkpoint_note(void *context, const struct sr_event *event)
{
    const struct ftrace_exporter *exporter = context;

    sr_note_put_event(exporter->file, exporter->input->dict, event);
    return true;
}

static bool put_opening(struct ftrace_exporter *exporter, struct sr_error *err)
{
    struct sr_header header = *exporter->input->header;

    fputs("# tracer: nop\n"
          "#\n"
          "#           TASK-PID     CPU#  FLAGS       TIMESTAMP  FUNCTION\n",
          exporter->file);
    if (!exporter->with_notes)
        return true;
    header.classes &= ~(uint32_t)SR_CLASS_SAMPLE;
    header.facts &= ~(uint32_t)(SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS);
    sr_note_put_header(exporter->file, &header);
    return sr_input_visit_checkpoint(exporter->input, put_checkpoint_note, exporter, err);
}

bool sr_export_ftrace(struct sr_input *input, FILE *file, struct sr_error *err)
{
    struct ftrace_exporter exporter = {
        .input = input,
        .file = file,
        .with_notes = input->from_ns == input->start_ns,
    };
    const struct sr_observer observer = {
        .context = &exporter, .releases_threads = true, .event = on_event};

    if (!(exporter.replay = sr_replay_new(input->reader, &observer)))
        return sr_fail_memory(err);

    bool exported =
        put_opening(&exporter, err) &&
        sr_replay_run(exporter.replay, (struct sr_window){input->from_ns, input->to_ns + 1}, err);

    if (exported && exporter.with_notes)
        sr_note_put_end(file, input->to_ns);
    sr_replay_free(exporter.replay);
    return exported;
}

#include "report/import/text/bodies.h"

#include "base/array.h"
#include "base/map.h"
#include "report/import/letters.h"

#include <string.h>

#define MAX_PATTERNS 4

struct form {
    const char *event;
    uint32_t type;
    const char *patterns[MAX_PATTERNS];
};

/* Where the line goes on, a pattern reaches past the last field that matters, so that a cut line
 * cannot match. */
/* clang-format off */
#define WAKING_PATTERNS {                                \
    "comm=%n pid=%t prio=%_ target_cpu=%c",              \
    "%n:%t [%_] CPU:%c",                                 \
    "%n:%t [%_]<CANT FIND FIELD %w> CPU:%c"}
#define WORK_PATTERNS {                                  \
    "work struct %w: function %W", "work struct=%w function=%W", "work=%w function=%W"}

static const struct form forms[] = {
    {"sched_switch", SR_EVENT_SWITCH, {
        "prev_comm=%n prev_pid=%t prev_prio=%_ prev_state=%w ==> next_comm=%N next_pid=%T next_prio=%_",
        "prev_comm=%n prev_pid=%t prev_prio=%_ prev_state=%w next_comm=%N next_pid=%T next_prio=%_",
        "%n:%t [%_] %w ==> %N:%T [%_]"}},
    {"sched_waking", SR_EVENT_WAKING, WAKING_PATTERNS},
    {"sched_wakeup", SR_EVENT_WAKEUP, WAKING_PATTERNS},
    {"sched_wakeup_new", SR_EVENT_WAKEUP_NEW, WAKING_PATTERNS},
    {"sched_migrate_task", SR_EVENT_MIGRATE, {"comm=%n pid=%t prio=%_ orig_cpu=%c dest_cpu=%C"}},
    {"sched_process_fork", SR_EVENT_FORK, {
        "comm=%N pid=%T child_comm=%n child_pid=%t",
        "parent_comm=%N parent_pid=%T child_comm=%n child_pid=%t"}},
    {"task_newtask", SR_EVENT_FORK, {"pid=%t comm=%n clone_flags=%w oom_score_adj=%_"}},
    {"sched_process_exec", SR_EVENT_EXEC, {"filename=%n pid=%t old_pid=%T"}},
    {"sched_process_exit", SR_EVENT_EXIT, {"comm=%n pid=%t prio=%_"}},
    {"task_rename", SR_EVENT_RENAME, {
        "pid=%t oldcomm=%N newcomm=%n oom_score_adj=%_",
        "oldcomm=%N newcomm=%n oom_score_adj=%_"}},
    {"irq_handler_entry", SR_EVENT_IRQ_ENTRY, {"irq=%u name=%n$"}},
    {"irq_handler_exit", SR_EVENT_IRQ_EXIT, {"irq=%u ret=%w"}},
    {"softirq_raise", SR_EVENT_SOFTIRQ_RAISE, {"vec=%u"}},
    {"softirq_entry", SR_EVENT_SOFTIRQ_ENTRY, {"vec=%u"}},
    {"softirq_exit", SR_EVENT_SOFTIRQ_EXIT, {"vec=%u"}},
    {"workqueue_queue_work", SR_EVENT_WORK_QUEUE, WORK_PATTERNS},
    {"workqueue_activate_work", SR_RECORD_WORK_ACTIVATE, {
        "work struct %w function=%W", "work=%w function=%W", "work struct %w", "work=%w"}},
    {"workqueue_execute_start", SR_EVENT_WORK_START, WORK_PATTERNS},
    {"workqueue_execute_end", SR_EVENT_WORK_END, {
        "work struct %w: function %W", "work=%w function=%W", "work struct %w", "work=%w"}},
    {"contention_begin", SR_EVENT_LOCK_BEGIN, {"%w (flags=%W)", "lock_addr=%w flags=%W"}},
    {"contention_end", SR_EVENT_LOCK_END, {"%w (ret=%_)", "lock_addr=%w ret=%_"}},
    {"hrtimer_expire_entry", SR_RECORD_TIMER_ENTRY, {"%w"}},
    {"hrtimer_expire_exit", SR_RECORD_TIMER_EXIT, {"%w"}},
    {"timer_expire_entry", SR_RECORD_TIMER_ENTRY, {"%w"}},
    {"timer_expire_exit", SR_RECORD_TIMER_EXIT, {"%w"}},
    {"<stack", SR_LINE_STACK, {"%w"}},
    {"kernel_stack", SR_LINE_STACK, {"%w"}},
    {"PERF_RECORD_LOST", SR_LINE_PERF_LOST, {"lost %u"}},
};
/* clang-format on */

/* x86 has a pair of events for each vector, such as local_timer_entry and local_timer_exit. */
static void parse_vector(struct sr_event_text *text)
{
    struct sr_slice name = text->prefix.event;

    if (!sr_pattern_match("vector=%u$", text->prefix.body, &text->fields))
        return;
    if (sr_slice_drop_suffix(&name, "_entry"))
        text->type = SR_EVENT_IRQ_ENTRY;
    else if (sr_slice_drop_suffix(&name, "_exit"))
        text->type = SR_EVENT_IRQ_EXIT;
    text->fields.names[0] = name;
    text->fields.number += SR_IRQ_VECTOR_BASE;
}

bool sr_body_is_plugins(const struct sr_event_text *text)
{
    return text->type == SR_EVENT_SWITCH && strncmp(text->prefix.body, "prev_comm=", 10) != 0;
}

bool sr_body_parse(struct sr_event_text *text)
{
    text->type = 0;
    for (const struct form *form = forms; form < forms + SR_COUNT(forms); form++) {
        if (!sr_slice_is(text->prefix.event, form->event))
            continue;
        text->type = form->type;
        for (size_t i = 0; i < MAX_PATTERNS && form->patterns[i]; i++)
            if (sr_pattern_match(form->patterns[i], text->prefix.body, &text->fields))
                return form->type != SR_EVENT_SWITCH ||
                       sr_letters_parse(text->fields.words[0], sr_body_is_plugins(text),
                                        &text->letters);
        return false;
    }
    parse_vector(text);
    return true;
}

const char *const sr_lock_flag_words[] = {"SPIN", "READ", "WRITE", "RT", "PERCPU", "MUTEX", NULL};

static uint32_t parse_lock_flags(struct sr_slice word)
{
    uint32_t flags = 0;

    if (word.size && sr_is_digit(*word.text))
        return (uint32_t)strtoull(word.text, NULL, 0);
    for (size_t bit = 0; sr_lock_flag_words[bit]; bit++)
        flags |= (uint32_t)sr_slice_has(word, sr_lock_flag_words[bit]) << bit;
    return flags;
}

static uint32_t object_of(struct sr_builder *builder, struct sr_slice address)
{
    return sr_builder_object(builder, sr_hash_bytes(address.text, address.size));
}

static void fill_work(struct sr_builder *builder, const struct sr_captures *fields,
                      struct sr_tracer_record *record)
{
    /* Early in boot every address prints the same, so a queueing cannot be matched to its run. */
    if (record->type != SR_EVENT_WORK_START && record->type != SR_EVENT_WORK_END &&
        sr_slice_has(fields->words[0], "ptrval"))
        record->type = SR_RECORD_OTHER;
    record->values[0] = object_of(builder, fields->words[0]);
    /* An address is no name, and must not be stored. */
    if (fields->words[1].size && !sr_slice_starts(fields->words[1], "0x"))
        record->names[0] = sr_builder_name(builder, fields->words[1]);
}

void sr_body_fill(const struct sr_event_text *text, struct sr_builder *builder,
                  struct sr_tracer_record *record)
{
    const struct sr_captures *fields = &text->fields;

    for (size_t i = 0; i < 2 && text->type != SR_RECORD_OTHER; i++) {
        record->tids[i] = fields->tids[i];
        record->values[i] = fields->cpus[i];
        if (text->type != SR_EVENT_EXEC)
            record->names[i] = sr_builder_name(builder, fields->names[i]);
    }
    switch (text->type) {
    case SR_EVENT_SWITCH:
        record->values[0] = text->letters;
        break;
    case SR_EVENT_FORK:
        if (fields->words[0].text)
            record->values[0] = sr_birth_of(strtoull(fields->words[0].text, NULL, 16));
        break;
    case SR_EVENT_IRQ_ENTRY:
    case SR_EVENT_IRQ_EXIT:
    case SR_EVENT_SOFTIRQ_RAISE:
    case SR_EVENT_SOFTIRQ_ENTRY:
    case SR_EVENT_SOFTIRQ_EXIT:
        record->values[0] = (uint32_t)fields->number;
        break;
    case SR_EVENT_WORK_QUEUE:
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
    case SR_RECORD_WORK_ACTIVATE:
        fill_work(builder, fields, record);
        break;
    case SR_EVENT_LOCK_BEGIN:
    case SR_EVENT_LOCK_END:
        record->values[0] = object_of(builder, fields->words[0]);
        record->values[1] = parse_lock_flags(fields->words[1]);
        break;
    default:
        break;
    }
}

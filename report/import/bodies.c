#include "report/import/bodies.h"

#include "base/array.h"
#include "format/schema.h"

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
    "comm=%n pid=%t prio=%_ success=%_ target_cpu=%c",   \
    "%n:%t [%_] CPU:%c",                                 \
    "%n:%t [%_] success=%_ CPU:%c"}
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
    {"workqueue_execute_start", SR_EVENT_WORK_START, WORK_PATTERNS},
    {"workqueue_execute_end", SR_EVENT_WORK_END, {
        "work struct %w: function %W", "work=%w function=%W", "work struct %w", "work=%w"}},
    {"contention_begin", SR_EVENT_LOCK_BEGIN, {"%w (flags=%W)", "lock_addr=%w flags=%W"}},
    {"contention_end", SR_EVENT_LOCK_END, {"%w (ret=%_)", "lock_addr=%w ret=%_"}},
    {"hrtimer_expire_entry", SR_LINE_TIMER_ENTRY, {"%w"}},
    {"hrtimer_expire_exit", SR_LINE_TIMER_EXIT, {"%w"}},
    {"timer_expire_entry", SR_LINE_TIMER_ENTRY, {"%w"}},
    {"timer_expire_exit", SR_LINE_TIMER_EXIT, {"%w"}},
    {"<stack", SR_LINE_STACK, {"%w"}},
    {"kernel_stack", SR_LINE_STACK, {"%w"}},
    {"PERF_RECORD_LOST", SR_LINE_PERF_LOST, {"lost %u"}},
};
/* clang-format on */

static bool drop_suffix(struct sr_slice *slice, const char *suffix)
{
    size_t size = strlen(suffix);

    if (slice->size <= size || memcmp(slice->text + slice->size - size, suffix, size) != 0)
        return false;
    slice->size -= size;
    return true;
}

/* x86 has a pair of events for each vector, such as local_timer_entry and local_timer_exit. */
static void parse_vector(struct sr_event_text *text)
{
    struct sr_slice name = text->prefix.event;

    if (!sr_pattern_match("vector=%u$", text->prefix.body, &text->fields))
        return;
    if (drop_suffix(&name, "_entry"))
        text->type = SR_EVENT_IRQ_ENTRY;
    else if (drop_suffix(&name, "_exit"))
        text->type = SR_EVENT_IRQ_EXIT;
    text->fields.names[0] = name;
    text->fields.number += SR_IRQ_VECTOR_BASE;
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
                       sr_state_parse(text->fields.words[0], false, &(struct sr_switch){0});
        return false;
    }
    parse_vector(text);
    return true;
}

/* Since Linux 4.14 there is one bit for each of the letters, and the next one marks preemption. */
static void read_state_bits(uint64_t bits, struct sr_switch *switched)
{
    const uint64_t preempted = 1 << SR_TASK_IDLE, old_idle = 0x402;

    switched->state = SR_TASK_RUNNABLE;
    for (uint32_t state = SR_TASK_IDLE; state > SR_TASK_RUNNABLE; state--)
        if (bits >> (state - 1) & 1)
            switched->state = state;
    if (bits == old_idle)
        switched->state = SR_TASK_IDLE;
    else if (bits >= preempted && switched->state == SR_TASK_RUNNABLE)
        switched->flags = SR_SWITCH_PREEMPT;
}

bool sr_state_parse(struct sr_slice word, bool exiting, struct sr_switch *switched)
{
    const char letter[] = {*word.text, '\0'};
    int state = sr_name_find(sr_task_state_names, letter);

    if (sr_is_digit(*letter)) {
        read_state_bits(strtoull(word.text, NULL, 0), switched);
        return true;
    }
    /* trace-cmd's plugin has an old kernel's letters: it prints I as W, and P as x. */
    if (*letter == 'W' || sr_slice_has(word, "|N"))
        state = SR_TASK_IDLE;
    else if (*letter == 'x')
        state = exiting ? SR_TASK_DEAD : SR_TASK_PARKED;
    else if (*letter == 'K')
        state = SR_TASK_BLOCKED;
    switched->state = (uint32_t)state;
    switched->flags = sr_slice_has(word, "+") ? SR_SWITCH_PREEMPT : 0;
    return state >= 0 && (word.size == 1 || strchr("+|KW", word.text[1]));
}

const char *const sr_lock_flag_words[] = {"SPIN", "READ", "WRITE", "RT", "PERCPU", "MUTEX", NULL};

uint32_t sr_lock_flags_parse(struct sr_slice word)
{
    uint32_t flags = 0;

    if (word.size && sr_is_digit(*word.text))
        return (uint32_t)strtoull(word.text, NULL, 0) & (2 * SR_LOCK_MUTEX - 1);
    for (size_t bit = 0; sr_lock_flag_words[bit]; bit++)
        flags |= (uint32_t)sr_slice_has(word, sr_lock_flag_words[bit]) << bit;
    return flags;
}

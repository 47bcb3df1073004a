#include "report/replay/frames.h"

#include "base/array.h"
#include "base/glob.h"
#include "format/event.h"
#include "sites/known.h"

#include <string.h>

#define SIGNAL_DEPTH 5U

/* For locking code that lies outside the two text sections, and kernels that do not show them. */
static bool is_locking_name(const char *name)
{
    static const char *const prefixes[] = {
        "bpf_prog_",
        "bpf_trace_run",
        "bpf_trace_contention",
        "traceiter_contention",
        "trace_contention",
        "queued_spin_",
        "queued_read_",
        "queued_write_",
        "native_queued_",
        "pv_queued_",
        "raw_spin_",
        "raw_read_",
        "raw_write_",
        "do_raw_",
        "mutex_lock",
        "ww_mutex_",
        "rwsem_",
        "down_read",
        "down_write",
        "down_common",
        "down_interruptible",
        "down_killable",
        "down_timeout",
        "percpu_down_",
        "percpu_rwsem_",
        "rt_mutex_",
        "rtlock_",
        "rt_spin_",
        "rt_read_",
        "rt_write_",
        "rwbase_",
    };

    name += strspn(name, "_");
    for (size_t i = 0; i < SR_COUNT(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return strcmp(name, "down") == 0;
}

uint32_t sr_lock_caller(const struct sr_dict *dict, uint32_t kernel_stack)
{
    const struct sr_stack *stack = sr_dict_stack(dict, kernel_stack);

    for (uint32_t i = 0; stack && i < stack->depth; i++) {
        const struct sr_frame *frame = sr_dict_frame(dict, stack->frames[i]);
        const char *name = frame ? sr_dict_string(dict, frame->name) : NULL;

        if (frame && !(frame->flags & (SR_FRAME_SCHEDULER | SR_FRAME_LOCKING)) &&
            !(name && is_locking_name(name)))
            return stack->frames[i];
    }
    return 0;
}

bool sr_stack_sends_signal(const struct sr_dict *dict, uint32_t kernel_stack)
{
    const struct sr_stack *stack = sr_dict_stack(dict, kernel_stack);

    for (uint32_t i = 0; stack && i < SR_MIN(stack->depth, SIGNAL_DEPTH); i++) {
        const struct sr_frame *frame = sr_dict_frame(dict, stack->frames[i]);
        const char *name = frame ? sr_dict_string(dict, frame->name) : NULL;

        if (name && (strstr(name, "signal_wake_up") || strstr(name, "complete_signal") ||
                     strstr(name, "zap_other_threads")))
            return true;
    }
    return false;
}

bool sr_stack_is_in_fault(const struct sr_dict *dict, uint32_t kernel_stack)
{
    const struct sr_stack *stack = sr_dict_stack(dict, kernel_stack);

    for (uint32_t i = 0; stack && i < stack->depth; i++) {
        const struct sr_frame *frame = sr_dict_frame(dict, stack->frames[i]);
        const char *name = frame ? sr_dict_string(dict, frame->name) : NULL;

        if (name && (strstr(name, "handle_mm_fault") || strstr(name, "page_fault")))
            return true;
    }
    return false;
}

/* A card's packets come through its driver and not the backlog, and those of another CPU after an
 * interrupt, or in a thread that is not sending. */
struct sr_softirq_stack sr_softirq_of_stack(const struct sr_dict *dict, uint32_t kernel_stack)
{
    const struct sr_stack *stack = sr_dict_stack(dict, kernel_stack);
    struct sr_softirq_stack run = {.is_read = true};
    bool is_backlog = false;

    for (uint32_t i = 0; stack && i < stack->depth && !run.is_sent; i++) {
        const struct sr_frame *frame = sr_dict_frame(dict, stack->frames[i]);
        const char *name = frame ? sr_dict_string(dict, frame->name) : NULL;
        int vector = name ? sr_softirq_run_by(name) : -1;

        if (!name)
            continue;
        if (vector >= 0)
            run = (struct sr_softirq_stack){true, true, false, (uint32_t)vector};
        else if (!run.has_vector)
            is_backlog |= strcmp(name, "process_backlog") == 0;
        else if (strstr(name, "irq_exit") || strncmp(name, "asm_", strlen("asm_")) == 0)
            break;
        else
            run.is_sent = is_backlog && run.vector == SR_SOFTIRQ_NET_RX &&
                          (strstr(name, "dev_queue_xmit") || sr_glob_matches("ip*_output*", name));
    }
    return run;
}

#include "report/import/callchain.h"

#include "base/array.h"

#include <string.h>

/* Text gives no offset that can be trusted to tell functions apart, and a kernel address must not
 * be stored. So a named frame's offset is its name's id, above any real offset. */
#define NAMED_OFFSET (UINT64_C(1) << 48)

void sr_callchain_clear(struct sr_callchain *chain)
{
    chain->kernel.depth = chain->user.depth = 0;
    chain->context = SR_CONTEXT_UNKNOWN;
    chain->in_timer = false;
}

/* The first of these from the leaf says what the CPU was doing. */
static void read_context(struct sr_callchain *chain, struct sr_slice name)
{
    static const struct {
        const char *prefix;
        enum sr_context context;
    } entries[] = {
        {"__do_softirq", SR_CONTEXT_SOFTIRQ},
        {"handle_softirqs", SR_CONTEXT_SOFTIRQ},
        {"__handle_irq_event", SR_CONTEXT_HARDIRQ},
        {"hrtimer_interrupt", SR_CONTEXT_HARDIRQ},
        {"__sysvec_", SR_CONTEXT_HARDIRQ},
        {"asm_sysvec_", SR_CONTEXT_HARDIRQ},
        {"asm_common_interrupt", SR_CONTEXT_HARDIRQ},
        {"gic_handle_irq", SR_CONTEXT_HARDIRQ},
        {"do_IRQ", SR_CONTEXT_HARDIRQ},
        {"asm_exc_nmi", SR_CONTEXT_NMI},
        {"do_syscall_", SR_CONTEXT_TASK},
        {"el0_svc", SR_CONTEXT_TASK},
        {"ret_from_fork", SR_CONTEXT_TASK},
        {"asm_exc_page_fault", SR_CONTEXT_TASK},
    };

    if (chain->context != SR_CONTEXT_UNKNOWN)
        return;
    chain->in_timer |= sr_slice_is(name, "call_timer_fn") || sr_slice_is(name, "hrtimer_wakeup") ||
                       sr_slice_is(name, "__hrtimer_run_queues");
    for (size_t i = 0; i < SR_COUNT(entries); i++)
        if (sr_slice_starts(name, entries[i].prefix))
            chain->context = entries[i].context;
    if (sr_slice_starts(name, "smp_") && sr_slice_has(name, "_interrupt"))
        chain->context = SR_CONTEXT_HARDIRQ;
}

static bool is_the_tracer(struct sr_slice name)
{
    return sr_slice_starts(name, "trace_event_") || sr_slice_starts(name, "__traceiter_") ||
           sr_slice_starts(name, "perf_trace_") || sr_slice_starts(name, "ftrace_raw_event_");
}

static bool add_slice(struct sr_dict *dict, struct sr_slice slice, uint32_t *id)
{
    return !slice.text || (*id = sr_dict_add_string(dict, slice.text, slice.size));
}

bool sr_callchain_add(struct sr_callchain *chain, struct sr_dict *dict,
                      const struct sr_call_site *site)
{
    static const struct sr_slice kernel_path = {"[kernel]", sizeof("[kernel]") - 1};
    struct sr_callchain_part *part = site->is_kernel ? &chain->kernel : &chain->user;
    struct sr_module module = {.kind = site->is_kernel ? SR_MODULE_KERNEL : SR_MODULE_USER};
    struct sr_frame frame = {0};

    if (part->depth == SR_COUNT(part->frames) || (site->is_kernel && is_the_tracer(site->name)))
        return true;
    if (site->is_kernel) {
        read_context(chain, site->name);
        frame.flags = sr_slice_has(site->name, "schedule") ? SR_FRAME_SCHEDULER : 0;
    }
    if (!add_slice(dict, site->is_kernel ? kernel_path : site->module, &module.path) ||
        !add_slice(dict, site->name, &frame.name) ||
        !(frame.module = sr_dict_add_module(dict, &module)))
        return false;
    if (frame.name)
        frame.offset = NAMED_OFFSET + frame.name;
    else
        frame.offset = site->offset % NAMED_OFFSET;
    return (part->frames[part->depth++] = sr_dict_add_frame(dict, &frame)) != 0;
}

void sr_callchain_add_user_frame(struct sr_callchain *chain, uint32_t frame)
{
    if (chain->user.depth < SR_COUNT(chain->user.frames))
        chain->user.frames[chain->user.depth++] = frame;
}

static bool add_stack(struct sr_dict *dict, const struct sr_callchain_part *part,
                      enum sr_stack_status status, uint32_t *id)
{
    return !part->depth || (*id = sr_dict_add_stack(dict, status, part->frames, part->depth));
}

bool sr_callchain_finish(const struct sr_callchain *chain, struct sr_dict *dict,
                         struct sr_stack_pair *stacks)
{
    *stacks = (struct sr_stack_pair){.context = chain->context, .in_timer = chain->in_timer};
    /* perf does not say whether frame pointers took it to the end. */
    return add_stack(dict, &chain->kernel, SR_STACK_COMPLETE, &stacks->kernel) &&
           add_stack(dict, &chain->user, SR_STACK_GUESSED, &stacks->user);
}

void sr_stack_pair_attach(const struct sr_stack_pair *stacks, struct sr_tracer_record *record)
{
    record->kernel_stack = stacks->kernel;
    record->user_stack = stacks->user;
    if (record->type != SR_EVENT_WAKING && record->type != SR_EVENT_WAKEUP_NEW &&
        record->type != SR_EVENT_WAKEUP)
        return;
    if (record->context == SR_CONTEXT_UNKNOWN)
        record->context = (uint8_t)stacks->context;
    record->flags |= stacks->in_timer ? SR_WAKING_TIMER : 0;
}

bool sr_record_takes_stacks(uint32_t type)
{
    return (type >= SR_EVENT_SWITCH && type <= SR_EVENT_WAKEUP) || type == SR_EVENT_SAMPLE ||
           type == SR_EVENT_LOCK_BEGIN;
}

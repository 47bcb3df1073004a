#include "report/import/callchain.h"

#include "base/array.h"
#include "format/schema.h"

#include <string.h>

#define HEX_DIGITS "0123456789abcdef"
/* Text gives no offset that can be trusted to tell functions apart, and a kernel address must not
 * be stored. So a named frame's offset is its name's id, above any real offset. */
#define NAMED_OFFSET (UINT64_C(1) << 48)

/* trace-cmd prints a frame that it cannot name as bare digits. */
static bool is_address(const char *text, size_t size)
{
    return sr_is_digit(*text) || (size >= 8 && strspn(text, HEX_DIGITS) >= size);
}

static struct sr_slice function_of(const char *text, size_t size)
{
    struct sr_slice name = {text, size};

    for (size_t i = 0; i + 2 < size; i++)
        if (strncmp(text + i, "+0x", 3) == 0 || strncmp(text + i, "@@", 2) == 0)
            return (struct sr_slice){text, i};
    if (size == 0 || sr_slice_is(name, "[unknown]") || *text == '<' || is_address(text, size))
        return (struct sr_slice){0};
    return name;
}

/* A C++ name holds parentheses too, and a path may end in " (deleted)". */
static const char *find_module(const char *text)
{
    const char *found = strstr(text, " (/");

    if (text[0] && text[strlen(text) - 1] != ')')
        return NULL;
    if (found)
        return found;
    for (const char *next = text; (next = strstr(next, " (")); next++)
        found = next;
    return found;
}

/* "ffffffff823e9cec schedule+0x5c ([kernel.kallsyms])" */
static bool parse_perf_frame(const char *line, struct sr_frame_text *frame)
{
    size_t digits = strspn(line, HEX_DIGITS);
    const char *rest = line + digits;

    if (digits == 0 || digits > 16 || *rest != ' ')
        return false;

    const char *module = find_module(rest), *end = module ? module : rest + strlen(rest);

    if (!module && digits < 4)
        return false;
    rest += rest < end;
    frame->address = strtoull(line, NULL, 16);
    frame->name = function_of(rest, (size_t)(end - rest));
    if (module && strcmp(module, " ([unknown])") != 0)
        frame->module = (struct sr_slice){module + 2, strlen(module) - 3};
    frame->is_kernel = frame->address >> 63 || sr_slice_has(frame->module, "[kernel");
    return true;
}

bool sr_frame_text_parse(const char *line, bool is_perf, struct sr_frame_text *frame)
{
    *frame = (struct sr_frame_text){0};
    if (strncmp(line, "=> ", 3) != 0)
        return is_perf && parse_perf_frame(line, frame);
    frame->name = function_of(line + 3, strcspn(line + 3, " "));
    frame->is_kernel = true;
    return true;
}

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
           sr_slice_starts(name, "perf_trace_");
}

static bool add_slice(struct sr_dict *dict, struct sr_slice slice, uint32_t *id)
{
    return !slice.text || (*id = sr_dict_add_string(dict, slice.text, slice.size));
}

bool sr_callchain_add(struct sr_callchain *chain, struct sr_dict *dict,
                      const struct sr_frame_text *text)
{
    static const struct sr_slice kernel_path = {"[kernel]", sizeof("[kernel]") - 1};
    struct sr_callchain_part *part = text->is_kernel ? &chain->kernel : &chain->user;
    struct sr_module module = {.kind = text->is_kernel ? SR_MODULE_KERNEL : SR_MODULE_USER};
    struct sr_frame frame = {0};

    if (part->depth == SR_COUNT(part->frames) || (text->is_kernel && is_the_tracer(text->name)))
        return true;
    if (text->is_kernel) {
        read_context(chain, text->name);
        frame.flags = sr_slice_has(text->name, "schedule") ? SR_FRAME_SCHEDULER : 0;
    }
    if (!add_slice(dict, text->is_kernel ? kernel_path : text->module, &module.path) ||
        !add_slice(dict, text->name, &frame.name) ||
        !(frame.module = sr_dict_add_module(dict, &module)))
        return false;
    if (frame.name)
        frame.offset = NAMED_OFFSET + frame.name;
    else if (!text->is_kernel && module.path)
        frame.offset = text->address % NAMED_OFFSET;
    return (part->frames[part->depth++] = sr_dict_add_frame(dict, &frame)) != 0;
}

bool sr_callchain_attach(const struct sr_callchain *chain, struct sr_dict *dict,
                         struct sr_event *event)
{
    for (const struct sr_field *field = sr_schema[event->type].fields; field->name; field++) {
        bool is_kernel = field->kind == SR_FIELD_STACK && strcmp(field->name, "kernel_stack") == 0;
        const struct sr_callchain_part *part = is_kernel ? &chain->kernel : &chain->user;

        if (field->kind != SR_FIELD_STACK || part->depth == 0)
            continue;

        /* The text does not say how perf unwound, or whether it got to the end. */
        uint32_t stack = sr_dict_add_stack(dict, is_kernel ? SR_STACK_COMPLETE : SR_STACK_GUESSED,
                                           part->frames, part->depth);

        if (!stack)
            return false;
        sr_field_set(field, event, stack);
    }
    if (event->type == SR_EVENT_WAKING || event->type == SR_EVENT_WAKEUP_NEW) {
        if (event->waking.context == SR_CONTEXT_UNKNOWN)
            event->waking.context = chain->context;
        event->waking.flags |= chain->in_timer ? SR_WAKING_TIMER : 0;
    }
    return true;
}

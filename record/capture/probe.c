#include "record/capture/probe.h"

#include "base/array.h"
#include "format/header.h"
#include "record/capture/batch.h"

#include <bpf/btf.h>
#include <string.h>

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define TRACEPOINT_PREFIX "btf_trace_"

/* Where the preempt count lives: in a per-CPU variable, or in the task. */
#ifdef __x86_64__
#define COUNTS_PER_CPU true
#else
#define COUNTS_PER_CPU false
#endif

struct sr_kernel {
    struct btf *btf;
    SR_ARRAY(const struct btf_type *) tracepoints;
    const struct btf_type *task, *cfs_rq, *per_cpu, *hotplug_steps;
    struct sr_direct_read direct_read;
};

static const char *name_of(const struct sr_kernel *kernel, uint32_t offset)
{
    const char *name = btf__name_by_offset(kernel->btf, offset);

    return name ? name : "";
}

/* libbpf's searches are linear in over 100,000 types, so one pass finds all that is needed. */
static bool index_types(struct sr_kernel *kernel)
{
    for (uint32_t id = 1; id < btf__type_cnt(kernel->btf); id++) {
        const struct btf_type *type = btf__type_by_id(kernel->btf, id);
        const char *name;

        if (!btf_is_typedef(type) && !btf_is_struct(type) && !btf_is_enum(type) &&
            !btf_is_datasec(type) && !btf_is_func(type))
            continue;
        name = name_of(kernel, type->name_off);
        if (btf_is_func(type))
            kernel->direct_read.function =
                strcmp(name, "bpf_rdonly_cast") ? kernel->direct_read.function : id;
        else if (btf_is_struct(type) && strcmp(name, "timespec64") == 0)
            kernel->direct_read.word_type = id;
        else if (btf_is_struct(type) && !kernel->task && strcmp(name, "task_struct") == 0)
            kernel->task = type;
        else if (btf_is_struct(type) && !kernel->cfs_rq && strcmp(name, "cfs_rq") == 0)
            kernel->cfs_rq = type;
        else if (btf_is_enum(type) && strcmp(name, "cpuhp_state") == 0)
            kernel->hotplug_steps = type;
        else if (btf_is_datasec(type) && strcmp(name, ".data..percpu") == 0)
            kernel->per_cpu = type;
        else if (strncmp(name, TRACEPOINT_PREFIX, strlen(TRACEPOINT_PREFIX)) == 0 &&
                 !sr_array_push(&kernel->tracepoints, type))
            return false;
    }
    return true;
}

bool sr_kernel_probe(struct sr_kernel **out, struct sr_error *err)
{
    struct sr_kernel *kernel = calloc(1, sizeof(*kernel));

    if (!kernel)
        return sr_fail_memory(err);
    kernel->btf = btf__load_vmlinux_btf();
    if (!kernel->btf) {
        sr_kernel_free(kernel);
        return sr_fail(err, SR_UNSUPPORTED,
                       "cannot read the kernel's BTF at " BTF_PATH
                       ": mount sysfs, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y");
    }
    if (!index_types(kernel)) {
        sr_kernel_free(kernel);
        return sr_fail_memory(err);
    }
    if (!sr_direct_read_works(kernel->direct_read))
        kernel->direct_read = (struct sr_direct_read){0};
    *out = kernel;
    return true;
}

void sr_kernel_free(struct sr_kernel *kernel)
{
    if (!kernel)
        return;
    sr_array_free(&kernel->tracepoints);
    btf__free(kernel->btf);
    free(kernel);
}

const struct btf *sr_kernel_btf(const struct sr_kernel *kernel)
{
    return kernel->btf;
}

struct sr_direct_read sr_kernel_direct_read(const struct sr_kernel *kernel)
{
    return kernel->direct_read;
}

int sr_kernel_count_arguments(const struct sr_kernel *kernel, const char *tracepoint)
{
    for (size_t i = 0; i < kernel->tracepoints.count; i++) {
        const struct btf_type *type = kernel->tracepoints.items[i];

        if (strcmp(name_of(kernel, type->name_off) + strlen(TRACEPOINT_PREFIX), tracepoint) != 0)
            continue;
        type = btf__type_by_id(kernel->btf, btf__type_by_id(kernel->btf, type->type)->type);
        return btf_vlen(type) - 1;
    }
    return -1;
}

bool sr_kernel_has_tracepoint(const struct sr_kernel *kernel, const char *name)
{
    return sr_kernel_count_arguments(kernel, name) >= 0;
}

/* In bytes, looking into unnamed members too; -1 if there is none. */
static int64_t member_offset(const struct sr_kernel *kernel, const struct btf_type *type,
                             const char *name)
{
    for (uint32_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        int64_t offset = btf_member_bit_offset(type, i) / 8, inner;

        if (strcmp(name_of(kernel, member->name_off), name) == 0)
            return offset;
        if (member->name_off)
            continue;
        inner = member_offset(kernel, btf__type_by_id(kernel->btf, member->type), name);
        if (inner >= 0)
            return offset + inner;
    }
    return -1;
}

static bool has_member(const struct sr_kernel *kernel, const struct btf_type *type,
                       const char *name)
{
    return member_offset(kernel, type, name) >= 0;
}

/* Of a per-CPU variable, or of one member of it; -1 if there is none. */
static int64_t per_cpu_offset(const struct sr_kernel *kernel, const char *name, const char *member)
{
    for (uint32_t i = 0; kernel->per_cpu && i < btf_vlen(kernel->per_cpu); i++) {
        const struct btf_var_secinfo *place = &btf_var_secinfos(kernel->per_cpu)[i];
        const struct btf_type *variable = btf__type_by_id(kernel->btf, place->type);
        int64_t inner = 0;

        if (strcmp(name_of(kernel, variable->name_off), name) != 0)
            continue;
        if (member)
            inner = member_offset(kernel, btf__type_by_id(kernel->btf, variable->type), member);
        return inner < 0 ? -1 : place->offset + inner;
    }
    return -1;
}

bool sr_kernel_needs_symbols(const struct sr_kernel *kernel)
{
    return COUNTS_PER_CPU && per_cpu_offset(kernel, "runqueues", NULL) < 0;
}

static bool locate_preempt_count(const struct sr_kernel *kernel, const struct sr_kallsyms *symbols,
                                 struct sr_settings *settings)
{
    int64_t runqueue = per_cpu_offset(kernel, "runqueues", NULL);
    int64_t count = per_cpu_offset(kernel, "__preempt_count", NULL);
    struct sr_kernel_symbol runqueue_symbol, count_symbol;

    if (!COUNTS_PER_CPU)
        return true;
    if (count < 0)
        count = per_cpu_offset(kernel, "pcpu_hot", "preempt_count");
    if (runqueue >= 0 && count >= 0)
        settings->preempt_count_offset = count - runqueue;
    else if (sr_kallsyms_named(symbols, "runqueues", &runqueue_symbol) &&
             sr_kallsyms_named(symbols, "__preempt_count", &count_symbol))
        settings->preempt_count_offset = (int64_t)(count_symbol.start - runqueue_symbol.start);
    else
        return false;
    return has_member(kernel, kernel->cfs_rq, "rq");
}

/* Of a member of a per-CPU variable; or 0. */
static int64_t offset_from_runqueue(const struct sr_kernel *kernel, const char *name,
                                    const char *member)
{
    int64_t runqueue = per_cpu_offset(kernel, "runqueues", NULL);
    int64_t offset = per_cpu_offset(kernel, name, member);

    return runqueue < 0 || offset < 0 || !has_member(kernel, kernel->cfs_rq, "rq")
               ? 0
               : offset - runqueue;
}

/* Kernels that count interrupt-disabling in the preempt count have moved the fields above it. */
static void choose_context_masks(const struct sr_kernel *kernel, struct sr_settings *settings)
{
    bool moved = per_cpu_offset(kernel, "local_interrupt_disable_state", NULL) >= 0 ||
                 per_cpu_offset(kernel, "nmi_nesting", NULL) >= 0;

    /* The old layout never sets the new bits, so they are tested in either case. */
    settings->hardirq_mask = moved ? 0x0f000000 : 0x0f0f0000;
    settings->nmi_mask = moved ? 0x70000000 : 0x70f00000;
}

static uint32_t hotplug_step(const struct sr_kernel *kernel, const char *name)
{
    const struct btf_type *steps = kernel->hotplug_steps;

    for (uint32_t i = 0; steps && i < btf_vlen(steps); i++)
        if (strcmp(name_of(kernel, btf_enum(steps)[i].name_off), name) == 0)
            return (uint32_t)btf_enum(steps)[i].val;
    return UINT32_MAX;
}

uint32_t sr_kernel_describe(const struct sr_kernel *kernel, const struct sr_kallsyms *symbols,
                            struct sr_settings *settings)
{
    uint32_t facts = SR_FACT_IOWAIT | SR_FACT_SNAPSHOT | SR_FACT_ATTRIBUTES | SR_FACT_WALL_CLOCK |
                     SR_FACT_MIGRATIONS | SR_FACT_WAKINGS | SR_FACT_TIMERS | SR_FACT_THROTTLING |
                     SR_FACT_LATENESS;

    settings->switch_has_state = sr_kernel_count_arguments(kernel, "sched_switch") >= 4;
    /* On PREEMPT_RT softirqs are preempted, and these allow only for interrupts. */
    settings->samples_softirqs = !has_member(kernel, kernel->task, "softirq_disable_cnt");
    settings->batches = settings->samples_softirqs && sr_batch_suits_host();
    settings->bringup_step = hotplug_step(kernel, "CPUHP_BRINGUP_CPU");
    settings->teardown_step = hotplug_step(kernel, "CPUHP_TEARDOWN_CPU");
    if (locate_preempt_count(kernel, symbols, settings)) {
        choose_context_masks(kernel, settings);
        settings->softirq_counts_offset = offset_from_runqueue(kernel, "kstat", "softirqs");
        settings->in_net_rx_offset =
            offset_from_runqueue(kernel, "softnet_data", "in_net_rx_action");
        facts |= SR_FACT_CONTEXT;
    }
    if (has_member(kernel, kernel->task, "throttled"))
        facts |= SR_FACT_TASK_THROTTLING;
    return facts;
}

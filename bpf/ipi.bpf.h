/* Who interrupts a CPU that was set aside. The tracepoints are new in Linux 6.4. */
#ifndef SR_BPF_IPI_H
#define SR_BPF_IPI_H

#include "bpf/emit.bpf.h"

__noinline int report_ipi(uint64_t word, uint64_t cpus, uint64_t function)
{
    struct sr_raw_ipi *record;
    struct sr_hook hook;
    uint8_t context;

    barrier_var(word);
    if (word >= SR_QUIET_CPU_WORDS)
        return 0;
    cpus &= settings.quiet_cpus[word];
    if (!cpus || !begin_hook(&hook))
        return 0;
    context = find_context(&hook);
    record = reserve_event(&hook, SR_RAW_CLASS_IRQ, SR_EVENT_IPI, sizeof(*record));
    if (record) {
        stamp(&hook, &record->head, SR_EVENT_IPI, current_tid(), context);
        record->word = word;
        record->cpus = cpus;
        record->function = function;
        submit(record);
    }
    return end_hook(&hook);
}

SEC("raw_tp/ipi_send_cpu")
int BPF_PROG(on_ipi, uint32_t cpu, uint64_t caller, uint64_t function)
{
    report_ipi(cpu / 64, 1ULL << cpu % 64, function);
    return 0;
}

SEC("raw_tp/ipi_send_cpumask")
int BPF_PROG(on_ipis, const uint64_t *mask, uint64_t caller, uint64_t function)
{
    for (uint32_t word = 0; word < SR_QUIET_CPU_WORDS && word * 8 < settings.affinity_bytes; word++)
        report_ipi(word, read_word(mask + word), function);
    return 0;
}

#endif

/* What sysfs and procfs say about the host: its CPUs, its cgroups and this process's limits. */
#ifndef SR_RECORD_HOST_MACHINE_H
#define SR_RECORD_HOST_MACHINE_H

#include "base/error.h"
#include "format/event.h"
#include "format/limits.h"

#include <limits.h>
#include <stddef.h>

struct sr_cpu_set {
    uint64_t words[SR_MAX_CPUS / 64];
};

static inline bool sr_cpu_set_has(const struct sr_cpu_set *set, uint32_t cpu)
{
    return cpu < SR_MAX_CPUS && set->words[cpu / 64] >> (cpu % 64) & 1;
}

static inline void sr_cpu_set_add(struct sr_cpu_set *set, uint32_t cpu)
{
    set->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

static inline void sr_cpu_set_remove(struct sr_cpu_set *set, uint32_t cpu)
{
    set->words[cpu / 64] &= ~(UINT64_C(1) << (cpu % 64));
}

uint32_t sr_cpu_set_count(const struct sr_cpu_set *set);

/* Room for any list that sr_show_cpu_mask makes. */
#define SR_CPU_LIST_BYTES (SR_MAX_CPUS / 3 * 10 + 16)

/* Writes "0-3,8" for the first `cpu_count` bits of a mask, which need not be aligned. */
void sr_show_cpu_mask(const void *mask, uint32_t cpu_count, char list[SR_CPU_LIST_BYTES]);

/* `which` is "possible", "present" or "online". */
SR_MUST_CHECK bool sr_machine_cpus(const char *which, struct sr_cpu_set *set, struct sr_error *err);
/* All but the state. An offline CPU has no core or package. */
struct sr_processor sr_machine_processor(uint32_t cpu);
/* Those that are isolated from load balancing, or tickless: `flags` are of enum sr_cpu_flags. */
struct sr_cpu_set sr_machine_cpus_with(uint32_t flags);

#define SR_IDLE_STATES 10
#define SR_IDLE_NAME_BYTES 24
#define SR_SCHEDULER_NAME_BYTES 128

/* False if the CPU has no such idle state. */
bool sr_machine_idle_state(uint32_t cpu, uint32_t index, char name[SR_IDLE_NAME_BYTES]);
/* That of sched_ext; empty if none is loaded. */
void sr_machine_scheduler(char name[SR_SCHEDULER_NAME_BYTES]);
/* Sets steal_ns[cpu] for each online CPU below `cpu_count`. False if it cannot be read. */
bool sr_machine_steal(uint64_t *steal_ns, uint32_t cpu_count);

/* Whether /proc/interrupts shows ticks from Hyper-V's synthetic timer, which has no tracepoint. */
bool sr_machine_has_hyperv_ticks(void);

struct sr_cgroup_place {
    char directory[2 * PATH_MAX];
    bool is_unified;
};

/* Takes a directory of a cgroup file system, or a path within the hierarchy. */
SR_MUST_CHECK bool sr_machine_find_cgroup(const char *path, struct sr_cgroup_place *out,
                                          struct sr_error *err);
/* The lowest limit on this process's memory cgroup and its ancestors, or UINT64_MAX. */
uint64_t sr_machine_memory_limit(void);

uint64_t sr_machine_peak_memory(void);

/* False inside a time namespace whose monotonic clock is not the kernel's. */
bool sr_machine_has_kernel_clock(void);
int64_t sr_wall_offset_ns(void);

#endif

#include "record/capture/state.h"

#include <string.h>
#include <unistd.h>

static bool choose_recorded(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_id_list wanted = capture->options.cpus;
    char possible[SR_CPU_LIST_BYTES];

    if (!wanted.count)
        capture->recorded = capture->possible;
    for (size_t i = 0; i < wanted.count; i++) {
        if (!sr_cpu_set_has(&capture->possible, wanted.ids[i])) {
            sr_show_cpu_mask(&capture->possible, capture->cpu_count, possible);
            return sr_fail(err, SR_USAGE, "-C: this machine cannot have a CPU %u; it has %.200s",
                           wanted.ids[i], possible);
        }
        sr_cpu_set_add(&capture->recorded, wanted.ids[i]);
    }
    return true;
}

bool sr_cpus_open(struct sr_capture *capture, struct sr_error *err)
{
    if (!sr_machine_cpus("possible", &capture->possible, err) ||
        !sr_machine_cpus("present", &capture->present, err) ||
        !sr_machine_cpus("online", &capture->online, err))
        return false;
    for (uint32_t cpu = 0; cpu < SR_MAX_CPUS; cpu++)
        if (sr_cpu_set_has(&capture->possible, cpu))
            capture->cpu_count = cpu + 1;
    capture->cpus = calloc(capture->cpu_count, sizeof(*capture->cpus));
    if (!capture->cpus)
        return sr_fail_memory(err);
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        capture->cpus[cpu] =
            (struct sr_capture_cpu){.processor = sr_machine_processor(cpu), .sampler = -1};
    capture->steal_ns = calloc(capture->cpu_count, sizeof(*capture->steal_ns));
    return (capture->steal_ns || sr_fail_memory(err)) && choose_recorded(capture, err);
}

static bool store_cpu(struct sr_capture *capture, uint32_t cpu, int64_t time_ns,
                      struct sr_error *err)
{
    struct sr_processor processor = capture->cpus[cpu].processor;

    processor.state = !sr_cpu_set_has(&capture->online, cpu)    ? SR_CPU_OFFLINE
                      : sr_cpu_set_has(&capture->recorded, cpu) ? SR_CPU_ONLINE
                                                                : SR_CPU_UNRECORDED;
    return sr_capture_store(
        capture,
        (struct sr_event){.time_ns = time_ns, .type = SR_EVENT_CPU, .processor = processor}, err);
}

bool sr_cpus_store_all(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    if (!sr_machine_cpus("online", &capture->online, err))
        return false;
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        if (sr_cpu_set_has(&capture->present, cpu) && !store_cpu(capture, cpu, time_ns, err))
            return false;
    return sr_cpus_store_scheduler(capture, time_ns, err);
}

bool sr_cpus_store_scheduler(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    struct sr_event event = {.time_ns = time_ns, .type = SR_EVENT_SCHEDULER};
    char name[SR_SCHEDULER_NAME_BYTES] = "";

    sr_machine_scheduler(name);
    if (strcmp(name, capture->scheduler) == 0)
        return true;
    memcpy(capture->scheduler, name, sizeof(name));
    if (*name)
        event.scheduler.name =
            sr_names_string(&capture->names, SR_ACCOUNT_KERNEL, name, sizeof(name));
    return sr_capture_store(capture, event, err);
}

static bool store_change(struct sr_capture *capture, uint32_t id, bool is_online, int64_t time_ns,
                         struct sr_error *err)
{
    if (is_online)
        sr_cpu_set_add(&capture->online, id);
    else
        sr_cpu_set_remove(&capture->online, id);
    capture->cpus[id].is_waking_up = is_online;
    return store_cpu(capture, id, time_ns, err);
}

/* A CPU runs tasks a little before sysfs has its topology and perf will take events for it. */
static bool finish_waking_up(struct sr_capture *capture, uint32_t id, struct sr_error *err)
{
    struct sr_capture_cpu *cpu = &capture->cpus[id];
    struct sr_processor found = sr_machine_processor(id);
    bool is_news = memcmp(&found, &cpu->processor, sizeof(found)) != 0;
    char path[64];

    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/topology", id);
    if (access(path, F_OK) != 0)
        return true;
    cpu->is_waking_up = false;
    cpu->processor = found;
    sr_stacks_cpu_came_online(capture->stacks, id);
    sr_sampling_cpu_came_online(capture, id);
    /* Timed with the change itself, since the CPU may have gone offline again by now. */
    return !is_news || store_cpu(capture, id, cpu->changed_ns, err);
}

bool sr_cpus_follow_hotplug(struct sr_capture *capture, struct sr_error *err)
{
    for (uint32_t id = 0; id < capture->cpu_count; id++) {
        const struct sr_cpu_slot *slot = &capture->bpf.slots[id];
        struct sr_capture_cpu *cpu = &capture->cpus[id];

        for (uint64_t count = __atomic_load_n(&slot->change_count, __ATOMIC_ACQUIRE);
             cpu->changes_read < count; cpu->changes_read++) {
            uint64_t change;

            if (count - cpu->changes_read > SR_CPU_CHANGES)
                cpu->changes_read = count - SR_CPU_CHANGES;
            change = slot->changes[cpu->changes_read % SR_CPU_CHANGES];
            /* On arm64 the count can show before its entry does. The next drain will have both. */
            if (!change || (int64_t)change < cpu->changed_ns)
                break;
            cpu->changed_ns = (int64_t)(change & ~SR_CAME_ONLINE);
            if (!store_change(capture, id, change & SR_CAME_ONLINE, cpu->changed_ns, err))
                return false;
        }
        if (cpu->is_waking_up && !finish_waking_up(capture, id, err))
            return false;
    }
    return true;
}

void sr_cpus_close(struct sr_capture *capture)
{
    free(capture->cpus);
    free(capture->steal_ns);
}

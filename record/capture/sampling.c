#include "record/capture/state.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Names a function within a run of 20 ms, and keeps out of step with ticks and round periods. */
#define DEFAULT_SAMPLE_HZ 49

static bool is_by_default(const struct sr_capture *capture)
{
    return !capture->options.sample_hz;
}

/* The owner of a nohz_full CPU has gone to lengths to keep timer interrupts off it. */
static void spare_tickless_cpus(struct sr_capture *capture)
{
    struct sr_cpu_set tickless = sr_machine_cpus_with(SR_CPU_TICKLESS);
    char list[SR_CPU_LIST_BYTES];

    if (!sr_cpu_set_count(&tickless))
        return;
    for (size_t i = 0; i < SR_COUNT(tickless.words); i++)
        capture->sampled.words[i] &= ~tickless.words[i];
    sr_show_cpu_mask(&tickless, capture->cpu_count, list);
    sr_capture_note_missing(capture, "samples on the nohz_full CPUs %.80s", list);
}

void sr_sampling_plan(struct sr_capture *capture)
{
    const struct sr_capture_options *options = &capture->options;

    capture->sampled = capture->recorded;
    if (!is_by_default(capture)) {
        capture->sample_hz = options->sample_hz == SR_SAMPLING_OFF ? 0 : options->sample_hz;
    } else if (!options->classes && !options->no_stacks) {
        capture->sample_hz = DEFAULT_SAMPLE_HZ;
        spare_tickless_cpus(capture);
    }
}

static void stop_timer(struct sr_capture_cpu *cpu)
{
    if (cpu->sampler >= 0)
        close(cpu->sampler);
    cpu->sampler = -1;
}

/* Sets errno if it fails. */
static bool start_timer(struct sr_capture *capture, uint32_t id)
{
    struct sr_capture_cpu *cpu = &capture->cpus[id];

    stop_timer(cpu);
    if (!capture->sample_hz || !sr_cpu_set_has(&capture->sampled, id))
        return true;
    cpu->sampler = sr_bpf_sample_cpu(&capture->bpf, id, capture->sample_hz);
    return cpu->sampler >= 0 || errno == ENODEV;
}

static bool give_up(struct sr_capture *capture, uint32_t cpu, struct sr_error *err)
{
    if (!is_by_default(capture))
        return sr_fail_errno(err,
                             "--sample: cannot start a timer on CPU %u (it needs CAP_PERFMON, "
                             "and CAP_SYS_ADMIN if kernel.perf_event_paranoid is above 2)",
                             cpu);
    sr_capture_note_missing(capture, "class sample (perf_event_open: %s)", strerror(errno));
    sr_sampling_stop(capture);
    capture->sample_hz = 0;
    return true;
}

bool sr_sampling_start(struct sr_capture *capture, struct sr_error *err)
{
    char rate[16];

    if (!capture->sample_hz)
        return true;
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        if (sr_cpu_set_has(&capture->online, cpu) && !start_timer(capture, cpu))
            return give_up(capture, cpu, err);
    snprintf(rate, sizeof(rate), "%u", capture->sample_hz);
    sr_header_set(&capture->header, "sample_hz", rate);
    capture->header.classes |= SR_CLASS_SAMPLE;
    return true;
}

void sr_sampling_cpu_came_online(struct sr_capture *capture, uint32_t id)
{
    if (start_timer(capture, id))
        return;
    sr_capture_warn(capture, "CPU %u came online, and cannot be sampled: %s", id, strerror(errno));
    sr_capture_note_missing(capture, "samples on CPUs that came online after the start");
}

void sr_sampling_stop(struct sr_capture *capture)
{
    for (uint32_t cpu = 0; capture->cpus && cpu < capture->cpu_count; cpu++)
        stop_timer(&capture->cpus[cpu]);
}

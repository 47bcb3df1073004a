/* The verifier works for milliseconds at a stretch, which only a fully preemptible kernel cuts
 * into. A real-time thread that wakes on that CPU waits, even while others are idle. */
#include "record/capture/state.h"
#include "record/host/privilege.h"

#include <errno.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define STAT_FLAGS 9
#define STAT_CPU 39
#define KERNEL_THREAD 0x200000

/* Leaves the set as it is if nothing would remain. */
static void remove_cpus(struct sr_cpu_set *set, const struct sr_cpu_set *unwanted)
{
    struct sr_cpu_set rest;

    for (size_t i = 0; i < SR_COUNT(rest.words); i++)
        rest.words[i] = set->words[i] & ~unwanted->words[i];
    if (sr_cpu_set_count(&rest))
        *set = rest;
}

static void add_last_cpu(const char *folder, struct sr_cpu_set *cpus)
{
    char path[64], line[1024], *field = NULL;
    FILE *file;

    snprintf(path, sizeof(path), "%s/stat", folder);
    file = fopen(path, "re");
    if (!file)
        return;
    line[fread(line, 1, sizeof(line) - 1, file)] = '\0';
    fclose(file);
    field = strrchr(line, ')');
    for (int number = 3; field && (field = strchr(field + 1, ' ')); number++) {
        unsigned long value = strtoul(field, NULL, 10);

        if (number == STAT_FLAGS && value & KERNEL_THREAD)
            return;
        if (number == STAT_CPU && value < SR_MAX_CPUS)
            sr_cpu_set_add(cpus, (uint32_t)value);
    }
}

static struct sr_cpu_set list_real_time_cpus(void)
{
    struct sr_cpu_set cpus = {0};
    glob_t threads;

    if (glob("/proc/[0-9]*/task/[0-9]*", GLOB_NOSORT, NULL, &threads) != 0)
        return cpus;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        pid_t tid = (pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);
        int policy = sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;

        if (policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE)
            add_last_cpu(threads.gl_pathv[i], &cpus);
    }
    globfree(&threads);
    return cpus;
}

/* No process is read with a capability that we are going to give up, so a child does it. */
static struct sr_cpu_set find_real_time_cpus(void)
{
    struct sr_cpu_set cpus = {0}, *shared;
    struct sr_error ignored;
    pid_t child;

    if (!sr_privilege_has_spare_admin())
        return list_real_time_cpus();
    shared = mmap(NULL, sizeof(cpus), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return cpus;
    child = fork();
    if (child == 0) {
        if (sr_privilege_drop_admin(&ignored))
            *shared = list_real_time_cpus();
        _exit(0);
    }
    if (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)) == child)
        cpus = *shared;
    munmap(shared, sizeof(cpus));
    return cpus;
}

void sr_isolation_withdraw(struct sr_capture *capture)
{
    struct sr_cpu_set quiet = sr_machine_cpus_with(SR_CPU_ISOLATED | SR_CPU_TICKLESS), busy, cpus;

    if (sched_getaffinity(0, sizeof(cpus), (cpu_set_t *)&cpus) != 0 || sr_cpu_set_count(&cpus) < 2)
        return;
    /* The affinity names only CPUs that are online, and one that comes later is as good. */
    if (memcmp(&cpus, &capture->online, sizeof(cpus)) == 0)
        capture->home = capture->possible;
    else
        capture->home = cpus;
    remove_cpus(&cpus, &quiet);
    remove_cpus(&capture->home, &quiet);
    sched_setaffinity(0, sizeof(cpus), (cpu_set_t *)&cpus);
    busy = find_real_time_cpus();
    remove_cpus(&cpus, &busy);
    sched_setaffinity(0, sizeof(cpus), (cpu_set_t *)&cpus);
}

void sr_isolation_settle(const struct sr_capture *capture)
{
    if (sr_cpu_set_count(&capture->home))
        sched_setaffinity(0, sizeof(capture->home), (const cpu_set_t *)&capture->home);
}

void sr_isolation_plan(struct sr_capture *capture, struct sr_hook_choice *choice)
{
    struct sr_cpu_set quiet = sr_machine_cpus_with(SR_CPU_ISOLATED | SR_CPU_TICKLESS);
    char name[SR_IDLE_NAME_BYTES];

    memcpy(capture->bpf.settings->quiet_cpus, &quiet, sizeof(capture->bpf.settings->quiet_cpus));
    choice->has_quiet_cpus = sr_cpu_set_count(&quiet) && !capture->options.work;
    choice->has_idle_states = sr_machine_idle_state(0, 0, name);
}

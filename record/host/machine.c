#include "record/host/machine.h"

#include "base/array.h"
#include "record/host/clock.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MOST_CACHES 5
#define CPU_FOLDER "/sys/devices/system/cpu"

/* Reads a small file, without its last newline. */
static bool read_text(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length;

    if (fd < 0)
        return false;
    length = read(fd, text, size - 1);
    close(fd);
    if (length < 0)
        return false;
    if (length && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    return true;
}

uint32_t sr_cpu_set_count(const struct sr_cpu_set *set)
{
    uint32_t count = 0;

    for (size_t i = 0; i < SR_COUNT(set->words); i++)
        count += (uint32_t)__builtin_popcountll(set->words[i]);
    return count;
}

static bool has_bit(const uint8_t *mask, uint32_t bit)
{
    return mask[bit / 8] >> (bit % 8) & 1;
}

void sr_show_cpu_mask(const void *mask, uint32_t cpu_count, char list[SR_CPU_LIST_BYTES])
{
    char *end = list;

    *end = '\0';
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
        uint32_t first = cpu;

        if (!has_bit(mask, cpu))
            continue;
        while (cpu + 1 < cpu_count && has_bit(mask, cpu + 1))
            cpu++;
        end += snprintf(end, 8, end == list ? "%u" : ",%u", first % SR_MAX_CPUS);
        if (cpu > first)
            end += snprintf(end, 8, "-%u", cpu % SR_MAX_CPUS);
    }
}

static bool add_cpus(void *set, uint32_t first, uint32_t last, struct sr_error *err)
{
    (void)err;
    for (uint32_t cpu = first; cpu <= last; cpu++)
        sr_cpu_set_add(set, cpu);
    return true;
}

bool sr_machine_cpus(const char *which, struct sr_cpu_set *set, struct sr_error *err)
{
    char path[64], list[SR_CPU_LIST_BYTES];

    snprintf(path, sizeof(path), CPU_FOLDER "/%s", which);
    if (!read_text(path, list, sizeof(list)))
        return sr_fail_errno(err, "cannot read %s (is sysfs mounted?)", path);
    *set = (struct sr_cpu_set){0};
    if (sr_parse_list(list, SR_MAX_CPUS - 1, add_cpus, set, err))
        return true;
    err->kind = SR_UNSUPPORTED;
    return sr_fail_within(err, "%s", path);
}

static int32_t read_topology(uint32_t cpu, const char *name)
{
    char path[128], text[32];

    snprintf(path, sizeof(path), CPU_FOLDER "/cpu%u/topology/%s", cpu, name);
    return read_text(path, text, sizeof(text)) ? (int32_t)strtol(text, NULL, 10) : -1;
}

static int32_t read_node(uint32_t cpu)
{
    const struct dirent *entry;
    int32_t node = -1;
    char path[64];
    DIR *folder;

    snprintf(path, sizeof(path), CPU_FOLDER "/cpu%u", cpu);
    folder = opendir(path);
    if (!folder)
        return -1;
    while (node < 0 && (entry = readdir(folder)))
        if (strncmp(entry->d_name, "node", 4) == 0 && isdigit((unsigned char)entry->d_name[4]))
            node = (int32_t)strtol(entry->d_name + 4, NULL, 10);
    closedir(folder);
    return node;
}

static uint32_t read_cache(uint32_t cpu)
{
    char path[128], text[16];

    for (int index = MOST_CACHES - 1; index >= 0; index--) {
        snprintf(path, sizeof(path), CPU_FOLDER "/cpu%u/cache/index%d/shared_cpu_list", cpu, index);
        if (read_text(path, text, sizeof(text)))
            return (uint32_t)strtoul(text, NULL, 10) + 1;
    }
    return 0;
}

struct sr_cpu_set sr_machine_cpus_with(uint32_t flags)
{
    static const struct {
        uint32_t flag;
        const char *path;
    } lists[] = {{SR_CPU_ISOLATED, CPU_FOLDER "/isolated"},
                 {SR_CPU_ISOLATED, "/sys/fs/cgroup/cpuset.cpus.isolated"},
                 {SR_CPU_TICKLESS, CPU_FOLDER "/nohz_full"}};
    struct sr_cpu_set set = {0};
    char list[SR_CPU_LIST_BYTES];
    struct sr_error ignored;

    for (size_t i = 0; i < SR_COUNT(lists); i++)
        if (lists[i].flag & flags && read_text(lists[i].path, list, sizeof(list)) &&
            !sr_parse_list(list, SR_MAX_CPUS - 1, add_cpus, &set, &ignored))
            continue; /* It is empty, or says "(null)". */
    return set;
}

bool sr_machine_idle_state(uint32_t cpu, uint32_t index, char name[SR_IDLE_NAME_BYTES])
{
    char path[128];

    snprintf(path, sizeof(path), CPU_FOLDER "/cpu%u/cpuidle/state%u/name", cpu, index);
    return read_text(path, name, SR_IDLE_NAME_BYTES) && *name;
}

void sr_machine_scheduler(char name[SR_SCHEDULER_NAME_BYTES])
{
    if (!read_text("/sys/kernel/sched_ext/root/ops", name, SR_SCHEDULER_NAME_BYTES))
        *name = '\0';
}

struct sr_processor sr_machine_processor(uint32_t cpu)
{
    struct sr_cpu_set isolated = sr_machine_cpus_with(SR_CPU_ISOLATED);
    struct sr_cpu_set tickless = sr_machine_cpus_with(SR_CPU_TICKLESS);

    return (struct sr_processor){.id = cpu,
                                 .core = read_topology(cpu, "core_id"),
                                 .package = read_topology(cpu, "physical_package_id"),
                                 .node = read_node(cpu),
                                 .cache = read_cache(cpu),
                                 .flags = (sr_cpu_set_has(&isolated, cpu) ? SR_CPU_ISOLATED : 0U) |
                                          (sr_cpu_set_has(&tickless, cpu) ? SR_CPU_TICKLESS : 0U)};
}

bool sr_machine_steal(uint64_t *steal_ns, uint32_t cpu_count)
{
    const int steal_column = 8;
    uint64_t tick_ns = (uint64_t)(SR_SECOND / sysconf(_SC_CLK_TCK));
    FILE *file = fopen("/proc/stat", "re");
    char line[512];

    if (!file)
        return false;
    while (fgets(line, sizeof(line), file) && strncmp(line, "cpu", 3) == 0) {
        char *rest = line + 3;
        uint64_t cpu, ticks = 0;

        if (!isdigit((unsigned char)*rest))
            continue;
        cpu = strtoull(rest, &rest, 10);
        for (int column = 1; column <= steal_column; column++)
            ticks = strtoull(rest, &rest, 10);
        if (cpu < cpu_count)
            steal_ns[cpu] = ticks * tick_ns;
    }
    fclose(file);
    return true;
}

/* Where the version 1 hierarchy with this controller is mounted, or for NULL the unified one. */
static bool find_hierarchy(const char *controller, char root[PATH_MAX])
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char strings[2 * PATH_MAX];
    struct mntent mount;
    bool found = false;

    if (!mounts)
        return false;
    while (!found && getmntent_r(mounts, &mount, strings, sizeof(strings)))
        found = controller ? strcmp(mount.mnt_type, "cgroup") == 0 && hasmntopt(&mount, controller)
                           : strcmp(mount.mnt_type, "cgroup2") == 0;
    if (found)
        snprintf(root, PATH_MAX, "%s", mount.mnt_dir);
    endmntent(mounts);
    return found;
}

static bool find_in_hierarchy(const char *controller, const char *path, bool is_within,
                              struct sr_cgroup_place *out)
{
    char root[PATH_MAX];
    struct stat top, found;

    if (!find_hierarchy(controller, root) || stat(root, &top) != 0)
        return false;
    snprintf(out->directory, sizeof(out->directory), "%s%s%s", is_within ? root : "",
             is_within ? "/" : "", path);
    out->is_unified = !controller;
    return stat(out->directory, &found) == 0 && found.st_dev == top.st_dev &&
           S_ISDIR(found.st_mode);
}

bool sr_machine_find_cgroup(const char *path, struct sr_cgroup_place *out, struct sr_error *err)
{
    for (int is_within = 0; is_within <= 1; is_within++) {
        if (find_in_hierarchy("cpu", path, is_within, out) ||
            find_in_hierarchy(NULL, path, is_within, out))
            return true;
    }
    return sr_fail(err, SR_UNSUPPORTED,
                   "--cgroup: there is no cgroup '%s' in the unified hierarchy or the cpu "
                   "controller's; give its directory, or its path as in /proc/PID/cgroup",
                   path);
}

/* Shortens `path` as it climbs. */
static uint64_t lowest_limit(const char *controller, char *path, const char *setting)
{
    uint64_t lowest = UINT64_MAX;
    char root[PATH_MAX], file[2 * PATH_MAX + 32], text[32];

    if (!find_hierarchy(controller, root))
        return lowest;
    for (;;) {
        char *slash = strrchr(path, '/');

        snprintf(file, sizeof(file), "%s%s/%s", root, path, setting);
        if (read_text(file, text, sizeof(text)) && isdigit((unsigned char)text[0]))
            lowest = SR_MIN(lowest, strtoull(text, NULL, 10));
        if (!slash)
            return lowest;
        *slash = '\0';
    }
}

uint64_t sr_machine_memory_limit(void)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    uint64_t lowest = UINT64_MAX;
    char line[PATH_MAX];

    if (!file)
        return lowest;
    while (fgets(line, sizeof(line), file)) {
        char *version_1 = strstr(line, ":memory:");
        uint64_t limit = UINT64_MAX;

        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "0::", 3) == 0)
            limit = lowest_limit(NULL, line + 3, "memory.max");
        else if (version_1)
            limit = lowest_limit("memory", version_1 + 8, "memory.limit_in_bytes");
        lowest = SR_MIN(lowest, limit);
    }
    fclose(file);
    return lowest;
}

uint64_t sr_machine_peak_memory(void)
{
    const char *label = "\nVmHWM:", *line;
    struct rusage usage = {0};
    char status[4096];

    line = read_text("/proc/self/status", status, sizeof(status)) ? strstr(status, label) : NULL;
    if (line)
        return strtoull(line + strlen(label), NULL, 10) * 1024;
    /* This one survives exec, so it may be the parent's. */
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_maxrss * 1024;
}

bool sr_machine_has_hyperv_ticks(void)
{
    FILE *file = fopen("/proc/interrupts", "re");
    bool has_ticks = false;
    size_t capacity = 0;
    char *line = NULL;

    while (file && !has_ticks && getline(&line, &capacity, file) > 0) {
        const char *row = line + strspn(line, " ");

        if (strncmp(row, "HVS:", 4) == 0)
            has_ticks = isdigit((unsigned char)row[4 + strspn(row + 4, " 0")]);
    }
    free(line);
    if (file)
        fclose(file);
    return has_ticks;
}

bool sr_machine_has_kernel_clock(void)
{
    char text[256], *rest = text + strlen("monotonic");

    if (!read_text("/proc/self/timens_offsets", text, sizeof(text)) ||
        strncmp(text, "monotonic", strlen("monotonic")) != 0)
        return true;
    return strtoll(rest, &rest, 10) == 0 && strtoll(rest, NULL, 10) == 0;
}

int64_t sr_wall_offset_ns(void)
{
    int64_t offset_ns = 0, spread_ns = INT64_MAX;

    /* A preemption between the two clocks would look like a jump. */
    for (int attempt = 0; attempt < 8 && spread_ns > 100 * SR_US; attempt++) {
        int64_t before_ns = sr_clock_now_ns();

        offset_ns = sr_clock_wall_ns() - before_ns;
        spread_ns = sr_clock_now_ns() - before_ns;
    }
    return offset_ns;
}

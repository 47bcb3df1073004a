#include "record/requests/probes.h"

#include "base/units.h"
#include "record/host/thread.h"
#include "record/requests/cost.h"
#include "record/requests/files.h"
#include "record/requests/hazards.h"
#include "record/requests/operand.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Searches are this far apart, or further where they would take over 1/500 of a CPU. */
#define SEARCH_PERIOD_NS (250 * SR_MS)
#define SEARCH_RATIO 500
#define PATIENCE_NS (2 * SR_SECOND)
#define MARKS_GROUP SR_MAX_REQUEST_SPECS

struct attachment {
    struct bpf_link *link;
    size_t spec, file; /* Their numbers. */
};

struct sr_probes {
    struct sr_probes_options options;
    bool has_cookies;
    struct sr_trap_costs costs;
    /* The watcher's, once it runs. */
    struct sr_file_search searches[SR_MAX_REQUEST_SPECS];
    SR_ARRAY(struct sr_probe_role) roles;
    SR_ARRAY(struct attachment) links;

    struct sr_thread_handle watcher;
    pthread_mutex_t lock; /* Of all below. */
    pthread_cond_t stopped;
    bool is_stopping;
    SR_ARRAY(char *) warnings;
    struct sr_probe_totals totals;
};

/* One search for one spec's files. */
struct file_scan {
    struct sr_probes *probes;
    size_t index;
    bool is_late;
    size_t probed;
    struct sr_error failure; /* The first, if its kind is set. */
};

static struct bpf_map *map_named(const struct sr_probes *probes, const char *name)
{
    return bpf_object__find_map_by_name(probes->options.object, name);
}

static struct bpf_program *program_of(const struct sr_probes *probes, size_t role)
{
    char name[32] = "on_probe";

    if (!probes->has_cookies)
        snprintf(name, sizeof(name), "on_probe_%zu", role);
    return bpf_object__find_program_by_name(probes->options.object, name);
}

static bool needs_returns(const struct sr_probes *probes)
{
    for (size_t i = 0; i < probes->options.spec_count; i++)
        if (probes->options.specs[i].kind == SR_SPEC_FUNCTION && !probes->options.specs[i].end)
            return !sr_kernel_breaks_returns();
    return false;
}

static bool explain_no_file(const struct sr_file_search *search, const struct sr_error *failure,
                            struct sr_error *err)
{
    if (failure->kind)
        *err = *failure;
    else
        sr_file_search_fail(search, err);
    return sr_fail_within(err, "--request");
}

struct trial {
    const struct sr_request_spec *spec;
    struct sr_error failure; /* The first, if its kind is set. */
};

static bool is_unfit(void *context, const struct sr_found_file *file)
{
    struct trial *trial = context;
    struct sr_probed_binary binary;
    sr_probe_sites sites = {0};
    struct sr_error err;
    bool is_fit = sr_probed_binary_open(&binary, file->fd, file->root, file->path, &err) &&
                  sr_probe_sites_find(&binary, trial->spec, &sites, &err);

    if (!is_fit && !trial->failure.kind)
        trial->failure = err;
    sr_probed_binary_close(&binary);
    sr_array_free(&sites);
    return !is_fit;
}

bool sr_probes_check(const sr_request_specs *specs, struct sr_error *err)
{
    bool ok = true;

    for (size_t i = 0; ok && i < specs->count; i++) {
        struct sr_file_search search = {.spec = &specs->items[i]};
        struct trial trial = {.spec = search.spec};

        ok = !sr_file_search_run(&search, is_unfit, &trial) ||
             explain_no_file(&search, &trial.failure, err);
        sr_file_search_free(&search);
    }
    return ok;
}

bool sr_probes_open(const struct sr_probes_options *options, struct sr_probes **out,
                    struct sr_error *err)
{
    struct sr_probes *probes = calloc(1, sizeof(*probes));

    if (!probes)
        return sr_fail_memory(err);
    *out = probes;
    probes->options = *options;
    pthread_mutex_init(&probes->lock, NULL);
    sr_condition_init(&probes->stopped);
    for (size_t i = 0; i < options->spec_count; i++)
        probes->searches[i].spec = &options->specs[i];
    probes->has_cookies =
        libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie, NULL) > 0;
    for (size_t role = 0; role < SR_NUMBERED_PROBES; role++)
        bpf_program__set_autoload(program_of(probes, role), true);
    bpf_map__set_max_entries(map_named(probes, "sr_probe_roles"), SR_MAX_PROBE_ROLES);
    bpf_map__set_max_entries(map_named(probes, "sr_requests"), options->map_entries);
    if (access("/sys/bus/event_source/devices/uprobe", F_OK) != 0)
        return sr_fail(err, SR_UNSUPPORTED,
                       "--request needs a kernel built with CONFIG_UPROBE_EVENTS=y, and /sys");
    return true;
}

static bool fail_to_attach(const char *path, struct sr_error *err)
{
    if (errno == EACCES || errno == EPERM)
        return sr_fail(err, SR_SYSTEM,
                       "no permission to probe %.200s: this kernel wants root or CAP_SYS_ADMIN",
                       path);
    return sr_fail_errno(err, "the kernel would not probe %.200s", path);
}

static bool find_role(struct sr_probes *probes, const struct sr_probe_role *role, uint32_t *index,
                      struct sr_error *err)
{
    size_t most = probes->has_cookies ? SR_MAX_PROBE_ROLES : SR_NUMBERED_PROBES;

    for (*index = 0; *index < probes->roles.count; ++*index)
        if (memcmp(&probes->roles.items[*index], role, sizeof(*role)) == 0)
            return true;
    if (*index == most)
        return sr_fail(err, SR_UNSUPPORTED, "this kernel can tell only %zu kinds of probe apart",
                       most);
    if (bpf_map_update_elem(bpf_map__fd(map_named(probes, "sr_probe_roles")), index, role, 0) != 0)
        return sr_fail_errno(err, "cannot tell the hooks of a probe");
    return sr_array_push(&probes->roles, *role) || sr_fail_memory(err);
}

static bool attach_site(const struct file_scan *scan, const struct sr_found_file *file,
                        const struct sr_probe_site *site, struct sr_error *err)
{
    struct sr_probes *probes = scan->probes;
    const struct sr_probes_options *options = &probes->options;
    const struct sr_probe_role role = {
        .id = site->id,
        .cost_ns = probes->costs.ns[site->trap],
        .name = *site->name ? options->add_name(options->context, site->name) : 0,
        .group =
            options->specs[scan->index].kind == SR_SPEC_MARKS ? MARKS_GROUP : (uint16_t)scan->index,
        .stack = sr_stack_pointer_offset(),
        .at = sr_program_counter_offset(),
        .action = (uint8_t)site->action,
        .pairs_by_id = site->pairs_by_id};
    LIBBPF_OPTS(bpf_uprobe_opts, uprobe, .ref_ctr_offset = site->semaphore_offset,
                .retprobe = site->trap == SR_TRAP_RETURN);
    struct bpf_link *link;
    uint32_t index;
    char path[32];

    if (!find_role(probes, &role, &index, err))
        return false;
    if (!sr_array_reserve(&probes->links, 1))
        return sr_fail_memory(err);
    /* By the descriptor, so that the offsets are surely those of the file that is probed. */
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);
    uprobe.bpf_cookie = probes->has_cookies ? index : 0;
    link =
        bpf_program__attach_uprobe_opts(program_of(probes, index), -1, path, site->offset, &uprobe);
    if (!link)
        return fail_to_attach(file->path, err);
    probes->links.items[probes->links.count++] =
        (struct attachment){link, scan->index, file->number};
    return true;
}

static void detach_down_to(struct sr_probes *probes, size_t count)
{
    while (probes->links.count > count)
        bpf_link__destroy(probes->links.items[--probes->links.count].link);
}

static void detach_file(struct sr_probes *probes, size_t spec, size_t file)
{
    size_t kept = 0;

    for (size_t i = 0; i < probes->links.count; i++) {
        struct attachment each = probes->links.items[i];

        if (each.spec == spec && each.file == file)
            bpf_link__destroy(each.link);
        else
            probes->links.items[kept++] = each;
    }
    probes->links.count = kept;
}

static bool is_stopping(struct sr_probes *probes)
{
    bool answer;

    pthread_mutex_lock(&probes->lock);
    answer = probes->is_stopping;
    pthread_mutex_unlock(&probes->lock);
    return answer;
}

static void gather_warning(struct sr_probes *probes, const char *opening, const char *text)
{
    char *warning;

    if (asprintf(&warning, "%s%s", opening, text) < 0)
        return;
    pthread_mutex_lock(&probes->lock);
    if (!sr_array_push(&probes->warnings, warning))
        free(warning);
    pthread_mutex_unlock(&probes->lock);
}

static bool has_doubtful_semaphore(const struct sr_probed_binary *binary,
                                   const sr_probe_sites *sites)
{
    for (size_t i = 0; i < sites->count; i++)
        if (sites->items[i].semaphore_offset &&
            sr_probed_binary_maps_twice(binary, sites->items[i].semaphore_offset))
            return true;
    return false;
}

static bool probe_file(const struct file_scan *scan, const struct sr_found_file *file,
                       struct sr_error *err)
{
    struct sr_probes *probes = scan->probes;
    size_t before = probes->links.count;
    struct sr_probed_binary binary;
    sr_probe_sites sites = {0};
    bool ok = sr_probed_binary_open(&binary, file->fd, file->root, file->path, err) &&
              sr_probe_sites_find(&binary, &probes->options.specs[scan->index], &sites, err);

    for (size_t i = 0; ok && i < sites.count && !is_stopping(probes); i++)
        ok = attach_site(scan, file, &sites.items[i], err);
    if (!ok)
        detach_down_to(probes, before);
    else if (has_doubtful_semaphore(&binary, &sites))
        gather_warning(probes,
                       "the kernel can turn on these probes only in processes that are running "
                       "already, unless the file is linked with -z separate-loadable-segments: ",
                       file->path);
    pthread_mutex_lock(&probes->lock);
    probes->totals.files += ok;
    probes->totals.places = (uint32_t)probes->links.count;
    pthread_mutex_unlock(&probes->lock);
    sr_probed_binary_close(&binary);
    sr_array_free(&sites);
    return ok;
}

static bool on_file(void *context, const struct sr_found_file *file)
{
    struct file_scan *scan = context;
    struct sr_error err;

    /* Its probes are at offsets that mean nothing any more. */
    if (file->is_overwritten)
        detach_file(scan->probes, scan->index, file->number);
    if (probe_file(scan, file, &err)) {
        scan->probed++;
        if (file->is_overwritten)
            gather_warning(
                scan->probes,
                "a file has changed, and some of its requests may be missed: ", file->path);
        else if (scan->is_late && file->is_running)
            gather_warning(
                scan->probes,
                "a new copy has started, whose first requests may be missed: ", file->path);
    } else {
        scan->failure = scan->failure.kind ? scan->failure : err;
        gather_warning(scan->probes, "not recording the requests of one file: ", err.message);
    }
    return !is_stopping(scan->probes);
}

static void search_for_files(struct file_scan *scan)
{
    struct sr_file_search *search = &scan->probes->searches[scan->index];
    bool has_warned = search->has_passed_over;

    sr_file_search_run(search, on_file, scan);
    if (search->has_passed_over && !has_warned)
        gather_warning(scan->probes, "one --request has met too many files, so the requests of ",
                       "new ones are not recorded: restart " SR_REC_NAME " to forget the old ones");
}

bool sr_probes_attach(struct sr_probes *probes, struct sr_error *err)
{
    if (!sr_trap_costs_measure(&probes->costs, program_of(probes, 0), needs_returns(probes)))
        return fail_to_attach("programs", err) || sr_fail_within(err, "--request");
    for (size_t i = 0; i < probes->options.spec_count; i++) {
        struct file_scan scan = {.probes = probes, .index = i};

        search_for_files(&scan);
        if (!scan.probed)
            return explain_no_file(&probes->searches[i], &scan.failure, err);
    }
    sr_probes_tell(probes);
    return true;
}

static void *watch(void *argument)
{
    struct sr_probes *probes = argument;
    int64_t period_ns = SEARCH_PERIOD_NS;

    sr_trap_costs_detach(&probes->costs);
    for (;;) {
        size_t links = probes->links.count;
        int64_t start_ns;

        pthread_mutex_lock(&probes->lock);
        if (!probes->is_stopping)
            sr_condition_wait(&probes->stopped, &probes->lock, sr_clock_now_ns() + period_ns);
        pthread_mutex_unlock(&probes->lock);
        if (is_stopping(probes))
            return NULL;
        start_ns = sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        for (size_t i = 0; i < probes->options.spec_count; i++)
            search_for_files(&(struct file_scan){.probes = probes, .index = i, .is_late = true});
        if (probes->links.count == links)
            period_ns =
                SR_MAX(SEARCH_PERIOD_NS,
                       (sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * SEARCH_RATIO);
    }
}

bool sr_probes_watch(struct sr_probes *probes, struct sr_error *err)
{
    return sr_thread_begin(&probes->watcher, "rec-probes", watch, probes, err);
}

void sr_probes_tell(struct sr_probes *probes)
{
    pthread_mutex_lock(&probes->lock);
    for (size_t i = 0; i < probes->warnings.count; i++) {
        probes->options.warn(probes->options.context, probes->warnings.items[i]);
        free(probes->warnings.items[i]);
    }
    probes->warnings.count = 0;
    pthread_mutex_unlock(&probes->lock);
}

struct sr_probe_totals sr_probes_totals(struct sr_probes *probes)
{
    int cpus = libbpf_num_possible_cpus();
    struct sr_probe_counters *counters = cpus > 0 ? calloc((size_t)cpus, sizeof(*counters)) : NULL;
    struct sr_probe_totals totals;

    pthread_mutex_lock(&probes->lock);
    if (counters && bpf_map_lookup_elem(bpf_map__fd(map_named(probes, "sr_probe_counts")),
                                        &(uint32_t){0}, counters) == 0) {
        probes->totals.requests = probes->totals.hits = probes->totals.trap_ns = 0;
        for (int cpu = 0; cpu < cpus; cpu++) {
            probes->totals.requests += counters[cpu].begun;
            probes->totals.hits += counters[cpu].hits;
            probes->totals.trap_ns += counters[cpu].cost_ns;
        }
    }
    totals = probes->totals;
    pthread_mutex_unlock(&probes->lock);
    free(counters);
    return totals;
}

void sr_probes_close(struct sr_probes *probes)
{
    if (!probes)
        return;
    pthread_mutex_lock(&probes->lock);
    probes->is_stopping = true;
    pthread_cond_signal(&probes->stopped);
    pthread_mutex_unlock(&probes->lock);
    /* A hung file system can hold it. The kernel detaches everything when rec exits. */
    if (!sr_thread_await(&probes->watcher, sr_clock_now_ns() + PATIENCE_NS))
        return;
    sr_trap_costs_detach(&probes->costs);
    detach_down_to(probes, 0);
    for (size_t i = 0; i < probes->options.spec_count; i++)
        sr_file_search_free(&probes->searches[i]);
    for (size_t i = 0; i < probes->warnings.count; i++)
        free(probes->warnings.items[i]);
    sr_array_free(&probes->warnings);
    sr_array_free(&probes->links);
    sr_array_free(&probes->roles);
    free(probes);
}

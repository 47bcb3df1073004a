#include "record/capture/state.h"

#include "base/glob.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

static bool check_ids(struct sr_id_list list, const char *option, const char *kind,
                      struct sr_error *err)
{
    for (size_t i = 0; i < list.count; i++)
        if (!list.ids[i] || (kill((pid_t)list.ids[i], 0) != 0 && errno == ESRCH))
            return sr_fail(err, SR_UNSUPPORTED, "%s: there is no %s %u in this pid namespace",
                           option, kind, list.ids[i]);
    return true;
}

bool sr_focus_check(const struct sr_capture_options *options, struct sr_error *err)
{
    return check_ids(options->tgids, "-p", "process", err) &&
           check_ids(options->tids, "-t", "thread", err);
}

/* A name has at most SR_GLOB_PLACES bytes, so a longer pattern is cut as the kernel cuts names. */
void sr_focus_compile_glob(const char *pattern, struct sr_glob *out)
{
    unsigned place = 0;

    for (; pattern && *pattern && place < SR_GLOB_PLACES; place++) {
        const char *rest = NULL;

        if (*pattern == '*')
            out->stars |= 1U << place;
        pattern += strspn(pattern, "*");
        if (!*pattern)
            break;
        for (unsigned byte = 1; byte < SR_COUNT(out->takes); byte++) {
            const char *after = sr_glob_step(pattern, (char)byte);

            out->takes[byte] |= (after != NULL) << place;
            rest = after ? after : rest;
        }
        pattern = rest;
    }
    out->end = (uint16_t)(1U << place);
}

void sr_focus_warn_of_names(const struct sr_capture *capture)
{
    const struct sr_settings *settings = capture->bpf.settings;

    for (uint32_t i = 0; i < settings->glob_count && !capture->options.command_tgid; i++) {
        struct sr_found_thread thread;
        bool is_found = false;

        for (size_t offset = 0; !is_found && sr_snapshot_next(capture, &offset, &thread);)
            is_found = sr_glob_takes(&settings->globs[i], thread.description->name);
        if (!is_found)
            sr_capture_warn(capture, "--name: nothing is called '%s' at present",
                            capture->options.names[i]);
    }
}

static bool is_named(const struct sr_settings *settings, const char *name)
{
    for (uint32_t i = 0; i < settings->glob_count; i++)
        if (sr_glob_takes(&settings->globs[i], name))
            return true;
    return false;
}

static bool is_listed(struct sr_id_list list, uint32_t id)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.ids[i] == id)
            return true;
    return false;
}

/* How a thread comes to be in the focus. */
enum membership {
    OUTSIDE,
    ALONE,        /* Named by -t or by its own name, which does not cover its siblings. */
    WITH_PROCESS, /* Its process was named, or is a descendant. */
};

static enum membership membership_of(const struct sr_map *members, uint32_t tid)
{
    const enum membership *found = sr_map_find(members, &tid);

    return found ? *found : OUTSIDE;
}

static enum membership deserved(const struct sr_capture *capture, const struct sr_map *members,
                                const struct sr_found_thread *thread)
{
    const struct sr_raw_description *facts = thread->description;
    const struct sr_capture_options *options = &capture->options;
    bool has_name = is_named(capture->bpf.settings, facts->name);
    bool is_leader = facts->head.subject == facts->tgid;
    enum membership parent = membership_of(members, facts->parent_tid);

    if (is_listed(options->tgids, thread->found->local_tgid) || parent == WITH_PROCESS ||
        (is_leader && (has_name || parent == ALONE)))
        return WITH_PROCESS;
    return has_name || is_listed(options->tids, thread->found->local_tid) ||
                   is_listed(options->tgids, thread->found->local_tid)
               ? ALONE
               : OUTSIDE;
}

/* A child's tid may be below its parent's, so it goes round until nothing changes. */
static bool find_members(const struct sr_capture *capture, struct sr_map *members)
{
    for (bool has_grown = true; has_grown;) {
        struct sr_found_thread thread;

        has_grown = false;
        for (size_t offset = 0; sr_snapshot_next(capture, &offset, &thread);) {
            enum membership due = deserved(capture, members, &thread), *entry;
            uint32_t tid = thread.description->head.subject;

            if (due <= membership_of(members, tid))
                continue;
            entry = sr_map_put(members, &tid);
            if (!entry)
                return false;
            *entry = due;
            has_grown = true;
        }
    }
    return true;
}

static bool tell_hooks(const struct sr_capture *capture, const struct sr_map *members,
                       struct sr_error *err)
{
    const uint8_t present = 1;

    for (size_t i = 0; i < members->count; i++)
        if (bpf_map_update_elem(sr_bpf_focus_fd(&capture->bpf), sr_map_key_at(members, i), &present,
                                BPF_ANY) != 0)
            return sr_fail(
                err, SR_SYSTEM,
                "the focus covers %zu threads, which do not fit (%s): raise --map-entries",
                members->count, strerror(errno));
    return true;
}

bool sr_focus_seed(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_map members = SR_MAP(uint32_t, enum membership);
    bool is_seeded = (find_members(capture, &members) || sr_fail_memory(err)) &&
                     tell_hooks(capture, &members, err);

    sr_map_free(&members);
    return is_seeded;
}

/* A cgroup's id is its directory's inode number. */
void sr_focus_follow_cgroup(const struct sr_capture *capture)
{
    struct stat found;

    if (capture->options.cgroup && stat(capture->focus_cgroup.directory, &found) == 0)
        capture->bpf.control->focus_cgroup_id = found.st_ino;
}

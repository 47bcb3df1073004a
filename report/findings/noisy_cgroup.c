/* One cgroup takes the CPUs that another needs. Which of its threads ran is then a detail, and so
 * are their waits behind each other. */
#include "report/findings/detector.h"
#include "report/findings/scheduling.h"
#include "report/timing/rivals.h"
#include "report/words/scheduling.h"

/* Each looks at every rivalry. */
#define MAX_EXAMINED 16

struct contest {
    struct sr_share_of_cpu victim, rival; /* Siblings. */
    const char *path;                     /* The victim's own cgroup, at or below that. */
    int64_t lost_ns, all_ns, wall_ns;
    uint64_t thread_bits;
};

static const struct sr_process *process_of(const struct sr_ledger *ledger, uint32_t tgid)
{
    return sr_process_at(ledger, sr_process_with_tgid(ledger, tgid));
}

/* The culprit's own cgroup can wait longest in all, just by having more threads. */
static uint32_t cgroup_of_victim(const struct sr_ledger *ledger, const struct sr_finding *finding)
{
    const struct sr_victim *first = finding->victims.items;
    int64_t least_ns = first->total_ns / SR_MAX(first->threads, 1) / 2;

    for (const struct sr_victim *each = first; each < first + finding->victims.count; each++) {
        uint32_t cgroup = process_of(ledger, each->tgid)->cgroup;

        if (sr_dict_string(ledger->input->dict, cgroup) != finding->culprit.cgroup &&
            each->total_ns / SR_MAX(each->threads, 1) >= least_ns)
            return cgroup;
    }
    return process_of(ledger, first->tgid)->cgroup;
}

/* The rival is the sibling, of the victim's cgroup or of an ancestor, that holds the culprit. */
static bool find_contest(const struct sr_ledger *ledger, const struct sr_cgroup_settings *settings,
                         const struct sr_finding *finding, struct contest *out)
{
    const struct sr_dict *dict = ledger->input->dict;
    uint32_t victim = cgroup_of_victim(ledger, finding);
    const char *path = sr_dict_string(dict, victim), *rival = finding->culprit.cgroup;
    struct sr_share_of_cpu shares[2];

    if (!sr_find_competitors(settings, dict, path, rival, shares))
        return false;
    *out = (struct contest){.victim = shares[0], .rival = shares[1], .path = path};
    for (size_t i = 0; i < ledger->rivalries.count; i++) {
        const struct sr_rivalry_key *key = sr_map_key_at(&ledger->rivalries, i);
        const struct sr_rivalry *rivalry = sr_map_value_at(&ledger->rivalries, i);

        if (key->victim == victim && !key->rival) {
            out->all_ns = rivalry->ns;
            out->wall_ns = rivalry->wall_ns;
        } else if (key->victim == victim &&
                   sr_share_holds(&out->rival, sr_dict_string(dict, key->rival))) {
            out->lost_ns = sr_add_ns(out->lost_ns, rivalry->ns);
            out->thread_bits |= rivalry->thread_bits;
        }
    }
    /* Of one rival at equal weights, the finding says all that there is to say. */
    return out->lost_ns > out->all_ns / 2 &&
           (sr_shares_differ(shares) || __builtin_popcountll(out->thread_bits) > 1);
}

static int64_t life_of(const struct sr_ledger *ledger, const char *path)
{
    struct sr_window life = {INT64_MAX, 0};

    for (uint32_t id = SR_FIRST_PROCESS; id < ledger->processes.count; id++) {
        const struct sr_process *process = sr_process_at(ledger, id);

        if (sr_dict_string(ledger->input->dict, process->cgroup) == path)
            life = (struct sr_window){SR_MIN(life.from_ns, process->life.from_ns),
                                      SR_MAX(life.to_ns, process->life.to_ns)};
    }
    return sr_window_overlap(ledger->window, life.from_ns, life.to_ns);
}

static bool reword(const struct sr_ledger *ledger, const struct contest *contest,
                   struct sr_finding *finding)
{
    const char *scheduler =
        sr_dict_string(ledger->input->dict, sr_replay_scheduler(ledger->replay));
    int threads = __builtin_popcountll(contest->thread_bits);
    int share = sr_percent(contest->lost_ns, contest->all_ns);
    int percent =
        sr_percent(contest->wall_ns / 100 * SR_MIN(share, 100), life_of(ledger, contest->path));
    struct sr_phrase text = {0};
    char *before = finding->text;

    sr_say(&text, "Cgroup ");
    if (contest->path[contest->victim.length])
        sr_say(&text, "%s, in ", contest->path);
    sr_say_cgroup(&text, &contest->victim, &contest->rival);
    sr_say(&text, "%s lost ", contest->path[contest->victim.length] ? "," : "");
    if (percent)
        sr_say(&text, "%d%% of its time to ", SR_MIN(percent, 100));
    else
        sr_say(&text, "%s to ", sr_show_time(contest->lost_ns).text);
    sr_say_cgroup(&text, &contest->rival, &contest->victim);
    if (threads > 1)
        sr_say(&text, ", where %s%d threads ran", threads > 32 ? "at least " : "", threads);
    if (scheduler)
        sr_say(&text, ", under the sched_ext scheduler %s", scheduler);
    sr_say(&text, ". %s", before);
    if (!sr_phrase_take(&text, &finding->text)) {
        finding->text = before;
        return false;
    }
    free(before);
    return true;
}

/* Whether its culprit is in the rival cgroup, and its victims are on either side. */
static bool is_part_of(const struct sr_ledger *ledger, const struct contest *contest,
                       const struct sr_finding *finding, const struct sr_finding *whole)
{
    if (!sr_finding_is_about_cpus(finding) ||
        !sr_share_holds(&contest->rival, finding->culprit.cgroup))
        return false;
    for (size_t i = 0; i < finding->victims.count; i++) {
        uint32_t tgid = finding->victims.items[i].tgid;
        const struct sr_process *process = process_of(ledger, tgid);
        const char *path = sr_dict_string(ledger->input->dict, process->cgroup);
        bool is_named = false;

        for (size_t known = 0; known < whole->victims.count; known++)
            is_named |= whole->victims.items[known].tgid == tgid;
        if (!is_named &&
            !(sr_share_holds(&contest->rival, path) && sr_process_is_batch(ledger, process)))
            return false;
    }
    return true;
}

/* The whole takes the rank of its first part. Returns its new position. */
static size_t drop_parts(const struct sr_ledger *ledger, const struct contest *contest,
                         struct sr_findings *findings, size_t position)
{
    struct sr_finding *list = findings->list.items, whole = list[position];
    size_t kept = 0, place = SIZE_MAX;

    for (size_t i = 0; i < findings->list.count; i++) {
        struct sr_finding finding = list[i];

        if (i != position && !is_part_of(ledger, contest, &finding, &whole)) {
            list[kept++] = finding;
            continue;
        }
        if (i != position)
            sr_finding_free(&finding);
        if (place == SIZE_MAX)
            list[place = kept++] = whole;
    }
    findings->list.count = kept;
    return place;
}

bool sr_findings_join_cgroups(const struct sr_ledger *ledger, struct sr_findings *findings)
{
    struct sr_cgroup_settings settings = {0};
    bool ok = sr_cgroup_settings_read(&settings, ledger->replay);

    for (size_t i = 0; ok && i < SR_MIN(findings->list.count, MAX_EXAMINED); i++) {
        struct sr_finding *finding = &findings->list.items[i];
        struct contest contest;

        if (!sr_finding_is_about_cpus(finding) || !finding->victims.count ||
            !find_contest(ledger, &settings, finding, &contest))
            continue;
        ok = reword(ledger, &contest, finding);
        i = drop_parts(ledger, &contest, findings, i);
    }
    sr_array_free(&settings.list);
    return ok;
}

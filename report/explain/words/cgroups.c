#include "report/explain/words/cgroups.h"

#include "report/words/scheduling.h"

/* Rivals come longest first, and one of these is in any cgroup that had most of the time. */
#define MAX_TRIED 8

static void say_contest(struct sr_phrase *note, const struct sr_step *wait,
                        const struct sr_share_of_cpu shares[2])
{
    uint32_t threads = 0;
    int64_t ns = 0;

    for (const struct sr_step *rival = wait + 1; rival < wait + wait->size; rival += rival->size) {
        if (sr_share_holds(&shares[1], rival->cgroup) && !sr_rank_is_urgent(rival->rank)) {
            threads += rival->thread_count;
            ns += rival->ns;
        }
    }
    if (ns <= wait->ns / 2 || (threads < 2 && !sr_shares_differ(shares)))
        return;
    sr_say(note, "cgroup ");
    sr_say_cgroup(note, &shares[0], &shares[1]);
    sr_say(note, " was behind ");
    sr_say_cgroup(note, &shares[1], &shares[0]);
    sr_say(note, " for %d%% of that", sr_percent(ns, wait->ns));
}

static bool note_wait(const struct sr_cgroup_settings *settings, const struct sr_dict *dict,
                      struct sr_step *wait)
{
    const struct sr_step *rival = wait + 1;
    struct sr_share_of_cpu shares[2];
    struct sr_phrase note = {0};

    for (size_t i = 0; i < MAX_TRIED && rival < wait + wait->size && !note.bytes.count;
         i++, rival += rival->size)
        if (sr_find_competitors(settings, dict, wait->cgroup, rival->cgroup, shares))
            say_contest(&note, wait, shares);
    if (settings->scheduler) {
        sr_say_next(&note, "; ");
        sr_say(&note, "the sched_ext scheduler %s was in charge",
               sr_dict_string(dict, settings->scheduler));
    }
    if (wait->note) {
        sr_say_next(&note, "; ");
        sr_say(&note, "%s", wait->note);
    }
    free(wait->note);
    return sr_phrase_take(&note, &wait->note);
}

bool sr_note_cgroups(const struct sr_cgroup_settings *settings, struct sr_explanation *explanation)
{
    for (size_t i = 0; i < explanation->steps.count; i++) {
        struct sr_step *step = &explanation->steps.items[i];

        if (step->kind == SR_STEP_RUNNABLE && !sr_rank_is_urgent(step->rank) &&
            !note_wait(settings, sr_reader_dict(explanation->reader), step))
            return false;
    }
    return true;
}

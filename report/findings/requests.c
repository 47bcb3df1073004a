#include "report/findings/requests.h"

#include "report/findings/blame.h"
#include "report/findings/fingerprint.h"
#include "report/print/text.h"
#include "report/requests/words.h"
#include "report/waits/thresholds.h"

#include <inttypes.h>
#include <string.h>

#define MAX_VICTIMS 64

/* Why a name is looked at. */
enum suspicion {
    UNSUSPECTED,
    OUTLIERS, /* Some requests are slow, and far slower than most. */
    TAIL,     /* The slowest 1% are far slower than most, if not slow. */
    STEADY,   /* Most are slow, or there are too few to compare. */
};

struct suspects {
    struct sr_tails tails;
    enum suspicion suspicions[SR_MAX_TAILS];
    struct sr_explanation explanations[SR_MAX_TAILS];
    int64_t limit_ns;                         /* Of the trigger; or 0. */
    struct sr_party_key causes[SR_MAX_TAILS]; /* Of the findings so far. */
};

static const enum sr_doing doings[SR_REASONS] = {
    [SR_REASON_RUNNING] = SR_DOING_RUNNING, [SR_REASON_CPU] = SR_DOING_CPU,
    [SR_REASON_QUOTA] = SR_DOING_QUOTA,     [SR_REASON_IO] = SR_DOING_IO,
    [SR_REASON_SLEEP] = SR_DOING_SLEEPING,  [SR_REASON_INTERRUPT] = SR_DOING_INTERRUPT,
    [SR_REASON_STEAL] = SR_DOING_STEAL,     [SR_REASON_WAIT] = SR_DOING_BLOCKED,
};

static enum suspicion suspect(const struct sr_request_kind *kind, int64_t limit_ns,
                              int64_t *slow_ns)
{
    int64_t worst_ns = sr_request_ns(&kind->worst);
    int64_t median_ns = sr_histogram_percentile(&kind->lengths, 500);
    int64_t p99_ns = sr_histogram_percentile(&kind->lengths, 990);

    *slow_ns = limit_ns;
    if (limit_ns && worst_ns >= limit_ns)
        return OUTLIERS;
    *slow_ns = SR_SLOW_REQUEST_NS;
    if (kind->lengths.count && worst_ns >= *slow_ns &&
        worst_ns / SR_SLOW_REQUEST_RATIO >= median_ns) {
        *slow_ns = SR_MAX(*slow_ns, median_ns * SR_SLOW_REQUEST_RATIO);
        return OUTLIERS;
    }
    if (worst_ns >= *slow_ns)
        return STEADY;
    *slow_ns = p99_ns - p99_ns / 32;
    return kind->lengths.count >= SR_TAIL_SAMPLE && p99_ns >= SR_TAIL_NS &&
                   p99_ns / SR_TAIL_RATIO >= median_ns
               ? TAIL
               : UNSUSPECTED;
}

/* One that never ended has only missed its mark if its thread waited for work; or, where others
 * have missed theirs, if it waited for anything that can be work. */
static bool has_missed_its_end(const struct sr_tail *tail, const struct sr_studied *studied)
{
    const double *ns = studied->reasons.ns;
    double idle_ns =
        tail->kind->abandoned ? ns[SR_REASON_WAIT] + ns[SR_REASON_THREAD] + ns[SR_REASON_SLEEP] : 0;

    return studied->route.request.outcome == SR_OUTCOME_UNFINISHED &&
           2 * SR_MAX(idle_ns, studied->reasons.idle_ns) >
               (double)sr_request_ns(&studied->route.request);
}

/* The mean of the tail's members. */
static bool sum_slow(const struct sr_tail *tail, struct sr_reasons *out)
{
    struct sr_reasons sum = {0};
    double weight = 0;
    bool ok = true;

    for (size_t i = 0; ok && i < tail->members.count; i++) {
        const struct sr_tail_member *member = &tail->members.items[i];

        if (has_missed_its_end(tail, member->studied))
            continue;
        ok = sr_reasons_add(&sum, &member->studied->reasons, member->weight);
        weight += member->weight;
    }
    ok = ok && (weight == 0 || sr_reasons_add(out, &sum, 1 / weight));
    sr_reasons_free(&sum);
    return ok;
}

static bool is_trouble(const struct sr_tail *tail, enum suspicion suspicion,
                       const struct sr_reasons *reasons)
{
    double total_ns = sr_reasons_total_ns(reasons);
    double contended_ns = reasons->ns[SR_REASON_LOCK] + reasons->ns[SR_REASON_CPU] +
                          reasons->ns[SR_REASON_QUOTA] + reasons->ns[SR_REASON_STEAL];

    if (total_ns <= 0)
        return false;
    if (suspicion == OUTLIERS || (!tail->kind->lengths.count && total_ns >= SR_SILENT_NS))
        return true;
    if (suspicion == STEADY)
        contended_ns += reasons->ns[SR_REASON_IO] + reasons->ns[SR_REASON_MEMORY];
    return 2 * contended_ns > total_ns;
}

static bool list_victims(const struct sr_tail *tail, const struct sr_dict *dict,
                         struct sr_finding *finding)
{
    uint32_t threads[MAX_VICTIMS] = {0};

    for (size_t i = 0; i < tail->members.count; i++) {
        const struct sr_studied *studied = tail->members.items[i].studied;
        const struct sr_request *request = &studied->route.request;
        struct sr_victim *victim;
        size_t place = 0, first = 0;

        while (place < finding->victims.count &&
               finding->victims.items[place].tgid != studied->tgid)
            place++;
        if (place == MAX_VICTIMS)
            continue;
        if (place == finding->victims.count &&
            !sr_array_push(&finding->victims,
                           (struct sr_victim){.tgid = studied->tgid,
                                              .name = sr_dict_string(dict, studied->process_name)}))
            return false;
        while (tail->members.items[first].studied->route.request.end_tid != request->end_tid)
            first++;
        victim = &finding->victims.items[place];
        threads[place] += first == i;
        victim->threads = SR_MAX(victim->threads, threads[place]);
        victim->total_ns = sr_add_ns(
            victim->total_ns,
            sr_whole_ns(SR_MIN(tail->members.items[i].weight * (double)sr_request_ns(request),
                               (double)SR_MAX_TIME_NS)));
    }
    return true;
}

static bool name_cause(const struct sr_input *input, const struct sr_reasons *reasons,
                       uint32_t process_name, struct sr_finding *finding)
{
    static const struct sr_own_frames nowhere;
    const struct sr_dict *dict = input->dict;
    struct sr_lead lead = sr_reasons_main(reasons);
    const struct sr_share *share = lead.share;

    finding->cause =
        doings[lead.reason] ? sr_doing_names[doings[lead.reason]] : sr_reason_names[lead.reason];
    finding->culprit = (struct sr_culprit){.tgid = SR_NO_TID, .tid = SR_NO_TID};
    if (share && share->party.tid != SR_NO_TID)
        finding->culprit = (struct sr_culprit){.tgid = share->party.tgid,
                                               .tid = share->party.tid,
                                               .name = sr_tree_name(dict, share->party.name),
                                               .stacks = share->stacks,
                                               .inferred = share->inferred};
    finding->fingerprint = sr_fingerprint_of_parts(
        input, finding->cause,
        share && share->party.tid != SR_NO_TID ? share->party.name : process_name,
        share && lead.reason != SR_REASON_IO ? &share->site : &nowhere);
    for (size_t i = 0; share && i < share->site.count; i++)
        if (!sr_array_push(&finding->site, share->site.frames[i]))
            return false;
    return true;
}

static bool publish(const struct sr_input *input, const struct sr_tail *tail,
                    const struct sr_reasons *reasons, bool is_excess, int64_t limit_ns,
                    struct sr_findings *out)
{
    const struct sr_request *worst = &tail->kind->worst;
    struct sr_phrase text = {0}, command = {0};
    struct sr_finding *finding;
    char word[4200];
    bool ok;

    if (!sr_array_reserve(&out->list, 1))
        return false;
    if (limit_ns && tail->slow_ns == limit_ns)
        sr_say(&text, "Saved by request>%s: ", sr_show_time(limit_ns).text);
    sr_say_slow_requests(&text, input->dict, tail, reasons, is_excess);
    sr_say(&command, SR_REP_NAME " why");
    if (!input->call->default_file)
        sr_say(&command, " %s", sr_shell_word(input->path, word, sizeof(word)));
    sr_say(&command, " --request %" PRIu64, tail->worst_number);
    finding = &out->list.items[out->list.count++];
    *finding = (struct sr_finding){
        .number = (uint32_t)out->list.count,
        .kind = SR_FINDING_SLOW_REQUEST,
        .request = tail->worst_number,
        .tid = worst->end_tid,
        .window = {worst->start_ns, worst->end_ns},
        .name = tail->explanation->name,
        .cpu = SR_NO_CPU,
        .count = tail->count,
        .worst_ns = sr_request_ns(worst),
        .total_ns = tail->total_ns,
        .usual_ns = tail->kind->lengths.count ? tail->median_ns : -1,
        .explanation = *tail->explanation,
    };
    *tail->explanation = (struct sr_explanation){0};
    ok = sr_phrase_take(&text, &finding->text);
    return sr_phrase_take(&command, &finding->command) && ok &&
           list_victims(tail, input->dict, finding) &&
           name_cause(input, reasons, tail->members.items->studied->process_name, finding);
}

/* Equal for the requests of any names that one thing held up. Zeros if that is not known. */
static struct sr_party_key cause_of(const struct sr_reasons *reasons)
{
    struct sr_lead lead = sr_reasons_main(reasons);
    struct sr_party_key cause = {0};

    if (!lead.share || (lead.share->party.tid == SR_NO_TID && !lead.share->party.cgroup))
        return cause;
    cause = lead.share->party;
    if (cause.reason != SR_REASON_LOCK && cause.tgid != SR_NO_TID)
        cause.tid = cause.name = 0;
    return cause;
}

static bool join(const struct sr_dict *dict, const struct sr_tail *tail, struct sr_finding *finding)
{
    struct sr_phrase text = {0};

    sr_say(&text, "%s", finding->text);
    sr_say_slow_too(&text, dict, tail);
    free(finding->text);
    finding->text = NULL;
    finding->count += tail->count;
    finding->total_ns = sr_add_ns(finding->total_ns, tail->total_ns);
    return sr_phrase_take(&text, &finding->text) && list_victims(tail, dict, finding);
}

static bool judge(const struct sr_input *input, struct suspects *suspects, size_t index,
                  struct sr_findings *out)
{
    const struct sr_tail *tail = &suspects->tails.items[index];
    enum suspicion suspicion = suspects->suspicions[index];
    bool is_excess =
        suspicion != STEADY && tail->kind->lengths.count && tail->median_ns <= tail->slow_ns / 2;
    struct sr_reasons reasons = {0};
    bool ok =
        sum_slow(tail, &reasons) && (!is_excess || sr_reasons_add(&reasons, &tail->median, -1));

    if (ok && is_trouble(tail, suspicion, &reasons)) {
        struct sr_party_key cause = suspects->causes[out->list.count] = cause_of(&reasons);
        size_t same = cause.reason ? 0 : out->list.count;

        while (memcmp(&suspects->causes[same], &cause, sizeof(cause)) != 0)
            same++;
        ok = same < out->list.count
                 ? join(input->dict, tail, &out->list.items[same])
                 : publish(input, tail, &reasons, is_excess, suspects->limit_ns, out);
    }
    sr_reasons_free(&reasons);
    return ok;
}

static void choose_suspects(const struct sr_request_census *census, struct suspects *out)
{
    const struct sr_request_kind *kinds[SR_MAX_REQUEST_NAMES];

    sr_request_kinds_rank(census, kinds);
    for (size_t i = 0; i < census->kinds.count && out->tails.count < SR_MAX_TAILS; i++) {
        size_t place = out->tails.count;
        struct sr_tail tail = {.kind = kinds[i], .explanation = &out->explanations[place]};

        out->suspicions[place] = suspect(kinds[i], out->limit_ns, &tail.slow_ns);
        if (out->suspicions[place] != UNSUSPECTED)
            out->tails.items[out->tails.count++] = tail;
    }
}

bool sr_find_slow_requests(struct sr_input *input, struct sr_window window,
                           const struct sr_event *trigger, struct sr_findings *out,
                           struct sr_error *err)
{
    struct sr_request_scan scan = {.input = input, .choice = {window, &input->call->filter, NULL}};
    int64_t limit_ns = trigger->type && trigger->trigger.kind == SR_TRIGGER_REQUEST
                           ? (int64_t)trigger->trigger.threshold_ns
                           : 0;
    struct sr_request_census census;
    struct suspects suspects = {.limit_ns = limit_ns};
    bool ok;

    if (!sr_input_has_requests(input))
        return true;
    ok = sr_request_census_take(&scan, 0, &census, err);
    if (ok)
        choose_suspects(&census, &suspects);
    ok = ok && sr_tails_compare(&suspects.tails, &scan, &census, 0, err);
    for (size_t i = 0; i < suspects.tails.count; i++) {
        ok = ok && (judge(input, &suspects, i, out) || sr_fail_memory(err));
        sr_explanation_free(&suspects.explanations[i]);
    }
    sr_tails_free(&suspects.tails);
    sr_request_census_free(&census);
    return ok;
}

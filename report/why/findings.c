#include "report/why/findings.h"

#include "report/explain/batch.h"
#include "report/print/text.h"
#include "report/why/verdict.h"

#include <string.h>

/* Each suspect costs an explanation. */
#define MAX_EXAMINED_PER_SYMPTOM 8
#define MAX_NAMED_VICTIMS 3

const char *const sr_finding_names[] = {
    "trigger",   "starvation", "idle_cpu", "throttling", "lock",      "io",
    "interrupt", "storm",      "stuck",    "long_wait",  "idle_loop", NULL,
};

/* The stalls that share a culprit. */
struct story {
    const struct sr_suspect *lead;
    struct sr_explanation *explanation;
    struct sr_verdict verdict;
    int64_t weight_ns;
    const char *victims[MAX_NAMED_VICTIMS]; /* Beside the lead. */
    size_t victim_count;
    bool more_victims;
    char *aside; /* About the long interrupt that is to blame; or NULL. */
};

struct hearing {
    const struct sr_suspect *suspect;
    struct sr_explanation explanation;
};

struct inquest {
    const struct sr_scan *scan;
    SR_ARRAY(struct hearing) hearings;
    SR_ARRAY(struct story) stories;
    bool with_idle_loops;
    struct sr_findings *out;
};

static struct story *story_with_culprit(const struct inquest *inquest,
                                        const struct sr_verdict *verdict)
{
    for (size_t i = 0; verdict->culprits[0] && i < inquest->stories.count; i++) {
        struct story *story = &inquest->stories.items[i];

        for (size_t j = 0; j < SR_MAX_CULPRITS; j++) {
            if (story->verdict.culprits[j] == verdict->culprits[0])
                return story;
        }
    }
    return NULL;
}

static void add_victim(const struct inquest *inquest, struct story *story,
                       const struct sr_suspect *suspect)
{
    const struct sr_replay *replay = inquest->scan->replay;
    const char *name = sr_replay_thread_name(replay, suspect->thread);

    if (story->lead->thread &&
        strcmp(name, sr_replay_thread_name(replay, story->lead->thread)) == 0)
        return;
    for (size_t i = 0; i < story->victim_count; i++) {
        if (strcmp(name, story->victims[i]) == 0)
            return;
    }
    if (story->victim_count < MAX_NAMED_VICTIMS)
        story->victims[story->victim_count++] = name;
    else
        story->more_victims = true;
}

static bool join_story(const struct inquest *inquest, struct story *story,
                       const struct sr_suspect *suspect, struct sr_verdict *verdict)
{
    story->weight_ns = SR_MAX(story->weight_ns, suspect->tally.total_ns);
    if (suspect->symptom != SR_SYMPTOM_INTERRUPT) {
        add_victim(inquest, story, suspect);
        return true;
    }
    if (suspect->tally.count > 1)
        sr_say(&verdict->text, ", the longest of %s such runs",
               sr_show_count(suspect->tally.count).text);
    return story->aside || sr_phrase_take(&verdict->text, &story->aside);
}

static bool examine(struct inquest *inquest, struct hearing *hearing)
{
    const struct sr_suspect *suspect = hearing->suspect;
    struct story story = {
        .lead = suspect,
        .explanation = &hearing->explanation,
        .verdict = sr_verdict_reach(inquest->scan, suspect, &hearing->explanation),
        .weight_ns = suspect->tally.total_ns,
    };
    bool wanted = story.verdict.kind != SR_FINDING_KINDS, ok = true;

    if (story.verdict.kind == SR_FINDING_IDLE_LOOP) {
        memset(story.verdict.culprits, 0, sizeof(story.verdict.culprits));
        wanted = inquest->with_idle_loops;
        inquest->out->idle_loops += !wanted;
    }
    if (wanted) {
        struct story *known = story_with_culprit(inquest, &story.verdict);

        if (!known && sr_array_push(&inquest->stories, story))
            return true;
        ok = known && join_story(inquest, known, suspect, &story.verdict);
    }
    sr_array_free(&story.verdict.text.bytes);
    return ok;
}

static bool summon(struct inquest *inquest, const struct sr_suspects *suspects)
{
    size_t summoned[SR_SYMPTOMS] = {0};

    for (size_t i = 0; i < suspects->list.count; i++) {
        const struct sr_suspect *suspect = &suspects->list.items[i];
        bool idle = suspect->symptom == SR_SYMPTOM_IDLE_LOOP;

        if ((idle && !inquest->with_idle_loops) ||
            summoned[suspect->symptom]++ >= MAX_EXAMINED_PER_SYMPTOM) {
            inquest->out->idle_loops += idle;
            inquest->out->unexamined += !idle;
        } else if (!sr_array_push(&inquest->hearings, (struct hearing){.suspect = suspect})) {
            return false;
        }
    }
    return true;
}

static bool examine_all(struct inquest *inquest, const struct sr_suspects *suspects,
                        struct sr_error *err)
{
    struct sr_case cases[SR_SYMPTOMS * MAX_EXAMINED_PER_SYMPTOM];
    size_t count = 0;

    if (!summon(inquest, suspects))
        return sr_fail_memory(err);
    for (size_t i = 0; i < inquest->hearings.count; i++) {
        struct hearing *hearing = &inquest->hearings.items[i];

        cases[count].explanation = &hearing->explanation;
        count += sr_verdict_question(inquest->scan, hearing->suspect, &cases[count].question);
    }
    if (!sr_explain_all(inquest->scan->input->reader, cases, count, err))
        return false;
    for (size_t i = 0; i < inquest->hearings.count; i++) {
        if (!examine(inquest, &inquest->hearings.items[i]))
            return sr_fail_memory(err);
    }
    return true;
}

static int precedence(const struct story *story)
{
    return (story->verdict.kind == SR_FINDING_IDLE_LOOP) -
           (story->verdict.kind == SR_FINDING_TRIGGER);
}

static int compare_stories(const void *a, const void *b)
{
    const struct story *left = a, *right = b;

    if (precedence(left) != precedence(right))
        return precedence(left) - precedence(right);
    if (left->weight_ns != right->weight_ns)
        return left->weight_ns > right->weight_ns ? -1 : 1;
    return (left->lead > right->lead) - (left->lead < right->lead);
}

static void say_extent(struct sr_phrase *text, const struct story *story)
{
    const struct sr_suspect *lead = story->lead;
    bool repeats = lead->tally.count > 1 && lead->symptom != SR_SYMPTOM_STORM &&
                   lead->symptom != SR_SYMPTOM_STUCK;

    sr_say(text, ".");
    if (repeats) {
        sr_say(text, " Worst of %s", sr_show_count(lead->tally.count).text);
        if (lead->thread_count > 1 && lead->symptom == SR_SYMPTOM_THROTTLED)
            sr_say(text, " in %s threads", sr_show_count(lead->thread_count).text);
        sr_say(text, ", %s in all", sr_show_time(lead->tally.total_ns).text);
    }
    if (lead->usual_ns >= 0)
        sr_say(text, "%s waits %s there", repeats ? "; it usually" : " It usually",
               sr_show_time(lead->usual_ns).text);
    if (repeats || lead->usual_ns >= 0)
        sr_say(text, ".");
    if (story->aside)
        sr_say(text, " The %s.", story->aside);
    for (size_t i = 0; i < story->victim_count; i++) {
        sr_say_joint(text, i, story->victim_count + story->more_victims);
        sr_say(text, "%s%s", i ? "" : " Also held up: ", story->victims[i]);
    }
    if (story->victim_count)
        sr_say(text, story->more_victims ? " and others." : ".");
}

/* A number means nothing under other filters, so then the command spells the window out. */
static void say_command(struct sr_phrase *command, const struct sr_input *input,
                        const struct sr_finding *finding)
{
    const struct sr_filter *filter = &input->call->filter;
    bool by_number = !sr_filter_picks_threads(filter) && !filter->cpus.count &&
                     !filter->from.clock && !filter->to.clock && finding->tid != SR_NO_TID &&
                     finding->kind != SR_FINDING_IDLE_LOOP;
    char word[4200];

    sr_say(command, SR_REP_NAME " %s", finding->tid == SR_NO_TID ? "kwork" : "why");
    if (by_number)
        sr_say(command, " %lu", (unsigned long)finding->number);
    if (!input->call->default_file)
        sr_say(command, " %s", sr_shell_word(input->path, word, sizeof(word)));
    if (by_number)
        return;
    if (finding->tid == SR_NO_TID)
        sr_say(command, " -C %lu", (unsigned long)finding->cpu);
    else
        sr_say(command, " -t %lu", (unsigned long)finding->tid);
    sr_say(command, " --from %s --to %s",
           sr_show_instant_exactly(finding->window.from_ns - input->start_ns).text,
           sr_show_instant_exactly(finding->window.to_ns - input->start_ns).text);
}

static bool publish(const struct inquest *inquest, struct story *story)
{
    const struct sr_input *input = inquest->scan->input;
    const struct sr_suspect *lead = story->lead;
    struct sr_findings *out = inquest->out;
    struct sr_phrase command = {0};
    struct sr_finding *finding;

    if (!sr_array_reserve(&out->list, 1))
        return false;
    finding = &out->list.items[out->list.count++];
    *finding = (struct sr_finding){
        .number = (uint32_t)out->list.count,
        .kind = story->verdict.kind,
        .tid = lead->tally.tid,
        .window = lead->tally.worst,
        .name = lead->thread ? sr_dict_string(input->dict, lead->thread->name) : NULL,
        .cpu = lead->tally.cpu,
        .count = lead->tally.count,
        .worst_ns = sr_stall_tally_worst_ns(&lead->tally),
        .total_ns = lead->tally.total_ns,
        .usual_ns = lead->usual_ns,
    };
    if (story->explanation->window.from_ns == finding->window.from_ns) {
        finding->explanation = *story->explanation;
        *story->explanation = (struct sr_explanation){0};
    }
    say_extent(&story->verdict.text, story);
    if (!sr_phrase_take(&story->verdict.text, &finding->text))
        return false;
    say_command(&command, input, finding);
    return sr_phrase_take(&command, &finding->command);
}

bool sr_find(struct sr_input *input, bool with_idle_loops, struct sr_findings *out,
             struct sr_error *err)
{
    struct sr_scan scan;
    struct sr_suspects suspects = {0};
    struct inquest inquest = {.scan = &scan, .with_idle_loops = with_idle_loops, .out = out};
    bool ok;

    *out = (struct sr_findings){0};
    ok = sr_scan_run(input, &scan, err) &&
         ((sr_scan_describe(&scan, out) && sr_suspects_list(&scan, &suspects)) ||
          sr_fail_memory(err));
    sr_scan_free_tallies(&scan);
    ok = ok && examine_all(&inquest, &suspects, err);
    sr_array_sort(&inquest.stories, compare_stories);
    for (size_t i = 0; i < inquest.stories.count; i++) {
        ok = ok && (publish(&inquest, &inquest.stories.items[i]) || sr_fail_memory(err));
        sr_array_free(&inquest.stories.items[i].verdict.text.bytes);
        free(inquest.stories.items[i].aside);
    }
    for (size_t i = 0; i < inquest.hearings.count; i++)
        sr_explanation_free(&inquest.hearings.items[i].explanation);
    sr_array_free(&inquest.hearings);
    sr_array_free(&inquest.stories);
    sr_suspects_free(&suspects);
    sr_scan_free(&scan);
    return ok;
}

void sr_findings_free(struct sr_findings *findings)
{
    for (size_t i = 0; i < findings->list.count; i++) {
        free(findings->list.items[i].text);
        free(findings->list.items[i].command);
        sr_explanation_free(&findings->list.items[i].explanation);
    }
    sr_array_free(&findings->list);
    free(findings->overview);
    free(findings->trust);
    *findings = (struct sr_findings){0};
}

bool sr_findings_get(const struct sr_findings *findings, uint32_t number,
                     const struct sr_finding **out, struct sr_error *err)
{
    if (!number || number > findings->list.count)
        return sr_fail(err, SR_USAGE, "there is no finding %lu: '" SR_REP_NAME " summary' has %zu",
                       (unsigned long)number, findings->list.count);
    *out = &findings->list.items[number - 1];
    return true;
}

void sr_finding_write_json(const struct sr_finding *finding, int64_t start_ns, struct sr_json *json)
{
    sr_json_uint(json, "number", finding->number);
    sr_json_text(json, "kind", sr_finding_names[finding->kind]);
    sr_json_text(json, "text", finding->text);
    sr_json_text(json, "command", finding->command);
    sr_json_int_if(json, "tid", finding->tid != SR_NO_TID, finding->tid);
    sr_json_text(json, "name", finding->name);
    sr_json_int_if(json, "cpu", finding->cpu != SR_NO_CPU, finding->cpu);
    sr_json_int(json, "start_ns", finding->window.from_ns - start_ns);
    sr_json_int(json, "end_ns", finding->window.to_ns - start_ns);
    sr_json_uint(json, "count", finding->count);
    sr_json_int(json, "worst_ns", finding->worst_ns);
    sr_json_int(json, "total_ns", finding->total_ns);
    sr_json_int_if(json, "usual_ns", finding->usual_ns >= 0, finding->usual_ns);
}

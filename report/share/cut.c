/* rep cut */
#include "base/units.h"
#include "report/files/output.h"
#include "report/findings/findings.h"
#include "report/share/commands.h"
#include "report/share/copy.h"

#define LEAST_CONTEXT_NS (100 * SR_MS)
#define TRIALS_BY_RATE 4

struct cut {
    struct sr_call *call;
    struct sr_input *input;
    struct sr_window window;
    struct sr_window core; /* What a size limit gives up last. It may be an instant. */
};

/* A sink that only counts, and fails once it is past its limit. */
struct size_trial {
    uint64_t limit, size;
    int64_t reached_ns;
};

static bool copy_window(const struct cut *cut, struct sr_window window, struct sr_sink sink,
                        struct sr_writer_totals *totals, struct sr_error *err)
{
    struct sr_header header = *cut->input->header;
    const struct sr_copy_options options = {.command = "cut",
                                            .sink = sink,
                                            .header = &header,
                                            .end_ns = window.to_ns,
                                            .compression_level = SR_SHARING_COMPRESSION};

    header.start_ns = window.from_ns;
    return sr_copy_trace(cut->input->reader, &options, totals, err);
}

static bool count_block(void *context, const struct sr_output_block *block, struct sr_error *err)
{
    struct size_trial *trial = context;

    trial->size += block->size;
    trial->reached_ns = block->end_ns;
    return trial->size <= trial->limit || sr_fail(err, SR_USAGE, "too large");
}

static bool try_window(const struct cut *cut, struct sr_window window, struct size_trial *trial,
                       struct sr_error *err)
{
    trial->size = 0;
    return copy_window(cut, window, (struct sr_sink){count_block, trial}, NULL, err) ||
           trial->size > trial->limit;
}

/* The stretch of that length around the core; of a core that is longer still, its end, where a
 * stall's cause comes to light. */
static struct sr_window narrowed(const struct cut *cut, int64_t length_ns)
{
    int64_t spare_ns = length_ns - (cut->core.to_ns - cut->core.from_ns);
    int64_t after_ns = spare_ns >= 0 ? spare_ns / 2 : length_ns / 8;
    int64_t to_ns = SR_MIN(cut->core.to_ns + after_ns, cut->window.to_ns);

    to_ns = SR_MAX(to_ns, cut->window.from_ns + length_ns);
    return (struct sr_window){to_ns - length_ns, to_ns};
}

/* Aims a little under the limit at the trial's rate, and halves if that is out of bounds. */
static int64_t next_length(const struct size_trial *trial, int64_t tried_ns, int64_t fits_ns,
                           int64_t too_long_ns)
{
    uint64_t ns = (uint64_t)tried_ns, aim = trial->limit - trial->limit / 32, size = trial->size;
    int64_t guess_ns;

    /* In integers, so that each platform cuts at the same time. */
    for (; size > UINT16_MAX || aim > UINT32_MAX; size /= 2)
        aim /= 2;
    if (size && ns / size < (uint64_t)SR_MAX_TIME_NS / (aim + 1)) {
        guess_ns = (int64_t)(ns / size * aim + ns % size * aim / size);
        if (guess_ns > fits_ns && guess_ns < too_long_ns)
            return guess_ns;
    }
    return fits_ns + (too_long_ns - fits_ns) / 2;
}

/* Narrows a window whose trial failed until the file fits, and fills nine tenths of the limit if
 * it can. */
static bool fit_window(struct cut *cut, struct size_trial *trial, struct sr_error *err)
{
    int64_t fits_ns = 0, too_long_ns = cut->window.to_ns - cut->window.from_ns;
    struct sr_window tried = cut->window;

    for (int trials = 0; too_long_ns - fits_ns > SR_MAX(too_long_ns / 64, 1); trials++) {
        int64_t length_ns = fits_ns + (too_long_ns - fits_ns) / (fits_ns ? 2 : 4) + 1;

        /* The rate misleads where the opening checkpoint is most of the size. */
        if (trials < TRIALS_BY_RATE)
            length_ns = next_length(trial, trial->reached_ns - tried.from_ns, fits_ns, too_long_ns);
        length_ns = SR_MIN(length_ns, too_long_ns - 1);
        tried = narrowed(cut, length_ns);
        if (!try_window(cut, tried, trial, err))
            return false;
        if (trial->size > trial->limit) {
            too_long_ns = length_ns;
            continue;
        }
        fits_ns = length_ns;
        if (trial->size >= trial->limit - trial->limit / 10)
            break;
    }
    if (!fits_ns)
        return sr_fail(err, SR_BAD_INPUT,
                       "no part of %s fits in %s: its threads and their stacks alone take %s",
                       cut->input->name, sr_show_size(trial->limit).text,
                       sr_show_size(trial->size).text);
    cut->window = narrowed(cut, fits_ns);
    return true;
}

static struct sr_window widened(const struct sr_input *input, struct sr_window window,
                                int64_t margin_ns)
{
    return (struct sr_window){
        window.from_ns - SR_MIN(margin_ns, window.from_ns - input->start_ns),
        window.to_ns + SR_MIN(margin_ns, input->end_ns - window.to_ns),
    };
}

/* Makes that finding the core. With a `number` of 0 it is the worst one, if there is any. */
static bool centre_on_finding(struct cut *cut, uint32_t number, struct sr_error *err)
{
    struct sr_findings findings = {0};
    const struct sr_finding *finding = NULL;
    bool ok = sr_find(cut->input, number != 0, &findings, err);

    if (ok && (number || findings.list.count))
        ok = sr_findings_get(&findings, SR_MAX(number, 1), &finding, err);
    if (ok && finding) {
        cut->core.from_ns = SR_MAX(finding->window.from_ns, cut->input->start_ns);
        cut->core.to_ns = SR_MIN(finding->window.to_ns, cut->input->end_ns);
    }
    sr_findings_free(&findings);
    return ok;
}

static bool choose_window(struct cut *cut, struct sr_error *err)
{
    const struct sr_call *call = cut->call;
    const struct sr_input *input = cut->input;
    int64_t context_ns = 0;

    cut->window = (struct sr_window){input->from_ns, input->to_ns};
    if (call->finding) {
        if (!centre_on_finding(cut, call->finding, err))
            return false;
        cut->window = cut->core;
        context_ns = SR_MAX(cut->core.to_ns - cut->core.from_ns, LEAST_CONTEXT_NS);
    } else {
        /* The edge that was named is the one to keep. */
        cut->core.from_ns = call->filter.from.clock ? input->from_ns : input->to_ns;
        cut->core.to_ns = cut->core.from_ns;
    }
    context_ns = (int64_t)sr_call_number(call, "context", (uint64_t)context_ns);
    cut->window = widened(input, cut->window, context_ns);
    return true;
}

static bool limit_size(struct cut *cut, struct sr_error *err)
{
    const struct sr_call *call = cut->call;
    int64_t asked_ns = cut->window.to_ns - cut->window.from_ns;
    struct size_trial trial = {.limit = sr_call_number(call, "max-size", 0)};
    bool placed = call->finding || call->filter.from.clock || call->filter.to.clock;

    if (sr_call_has(call, "max-size") && !try_window(cut, cut->window, &trial, err))
        return false;
    if (trial.size <= trial.limit)
        return true;
    if ((!placed && !centre_on_finding(cut, 0, err)) || !fit_window(cut, &trial, err))
        return false;
    sr_call_warn(
        call, "to fit %s, kept %s of %s%s", sr_show_size(trial.limit).text,
        sr_show_time(cut->window.to_ns - cut->window.from_ns).text, sr_show_time(asked_ns).text,
        cut->window.from_ns > cut->core.from_ns ? "; that is only the end of the finding" : "");
    return true;
}

static bool write_cut(const struct cut *cut, struct sr_output *output, struct sr_error *err)
{
    int64_t start_ns = cut->input->start_ns;
    struct sr_writer_totals totals;
    char remark[256];

    if (!copy_window(cut, cut->window, sr_sink_of_file(output->file), &totals, err) ||
        !sr_output_commit(output, err))
        return false;
    snprintf(remark, sizeof(remark), "It holds %s events: --from %s --to %s of the original.",
             sr_show_count(totals.events).text,
             sr_show_instant_exactly(cut->window.from_ns - start_ns).text,
             sr_show_instant_exactly(cut->window.to_ns - start_ns).text);
    sr_output_note_written(output, remark);
    return true;
}

static bool run_cut(struct sr_call *call, struct sr_error *err)
{
    struct cut cut = {.call = call};
    struct sr_output output = {0};
    bool ok;

    if (!call->finding && (sr_filter_picks_threads(&call->filter) || call->filter.cpus.count))
        return sr_fail(err, SR_USAGE,
                       "a cut keeps every thread and CPU; -C, -p, -t, --name and --cgroup only say "
                       "which summary a finding's number is from");
    ok = sr_input_open(call, 0, &cut.input, err) &&
         sr_output_open(call, call->output_path, SR_OUTPUT_TRACE, &output, err) &&
         choose_window(&cut, err) &&
         sr_copy_survey(cut.input->reader, cut.window.from_ns, cut.window.to_ns, NULL, NULL, err) &&
         limit_size(&cut, err) && write_cut(&cut, &output, err);
    sr_output_close(&output);
    sr_input_close(cut.input);
    return ok;
}

const struct sr_command sr_cut_command = {
    .name = "cut",
    .summary = "Write a window or a finding as a smaller trace; or repair one",
    .details = "With a finding's number, give the window and filters that its summary had. With "
               "neither a window nor a finding, the result is a whole copy of what can be read, "
               "with damage marked as lost time.",
    .example = "cut 2 -o stall.sched\n"
               "cut trace.sched --from 12s --to 14s -o part.sched\n"
               "cut --max-size 25M -o attach.sched\n"
               "cut crashed.sched -o whole.sched\n"
               "cut appended.sched --recording 2 -o second.sched",
    .takes =
        SR_TAKES_OUTPUT | SR_TAKES_FINDING | SR_TAKES_WINDOW | SR_TAKES_CPUS | SR_TAKES_THREADS,
    .options =
        (const struct sr_option[]){
            {"max-size", SR_OPTION_SIZE, .help = "Narrow the window until the file fits"},
            {"context", SR_OPTION_TIME,
             .help = "Keep this much more on each side (for a finding: its length, or 100ms)"},
            {"recording", SR_OPTION_NUMBER, .min = 1, .max = UINT32_MAX,
             .help = "Take this one of several recordings that were appended to one file"},
            {0},
        },
    .run = run_cut,
};

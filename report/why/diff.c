/* rep diff: what changed from a good recording to a bad one. */
#include "base/units.h"
#include "report/print/table.h"
#include "report/print/text.h"
#include "report/why/commands.h"
#include "report/why/profile.h"

#include <string.h>

/* A change must be this large, per second, and move its figure by a fifth. */
#define MIN_IMPACT_NS (500 * SR_US)
#define MIN_DELAY_CHANGE_NS (20 * SR_US)
/* With less of a trace known than this, there is nothing to scale up. */
#define MIN_KNOWN_RATIO 20
/* What no trace shows: the cache misses that follow a migration, and a wakeup's own cost. */
#define MIGRATION_NS (50 * SR_US)
#define WAKEUP_NS (5 * SR_US)
#define MIN_PLACEMENTS 10

static const int64_t discounts[] = {
    [SR_BEARING_IDLE] = 100, [SR_BEARING_SYMPTOM] = 10, [SR_BEARING_CAUSE] = 1};

static const char *const topic_names[] = {"state",     "delay", "stack", "wakeup",
                                          "migration", "lock",  "kwork"};

static const struct sr_column columns[] = {
    {.key = "topic", .title = "TOPIC", .kind = SR_COLUMN_TEXT, .flags = SR_COLUMN_OPTIONAL},
    {.key = "name", .title = "WHO", .kind = SR_COLUMN_TEXT},
    {.key = "what", .title = "WHAT", .kind = SR_COLUMN_TEXT},
    {.key = "before_ns", .title = "BEFORE", .kind = SR_COLUMN_TIME},
    {.key = "after_ns", .title = "AFTER", .kind = SR_COLUMN_TIME},
    {.title = "CHANGE", .kind = SR_COLUMN_TEXT},
    {.key = "impact_ns", .kind = SR_COLUMN_TIME},
    {.key = "before", .kind = SR_COLUMN_REAL},
    {.key = "after", .kind = SR_COLUMN_REAL},
    {0},
};

struct change {
    const char *what;
    int64_t ns[SR_SIDES];
    int64_t impact_ns; /* Time per second that the change stands for. */
};

/* value * times / per, exactly while that fits, and the same on every platform. */
static int64_t scale(int64_t value, int64_t times, int64_t per)
{
    while (times && value > INT64_MAX / times) {
        if (per < 2)
            return INT64_MAX;
        per /= 2;
        if (value > times)
            value /= 2;
        else
            times /= 2;
    }
    return per ? value * times / per : 0;
}

static int64_t distance(const struct change *change)
{
    return SR_MAX(change->ns[SR_BEFORE], change->ns[SR_AFTER]) -
           SR_MIN(change->ns[SR_BEFORE], change->ns[SR_AFTER]);
}

static const char *describe(const struct change *change, char *buffer, size_t size)
{
    int64_t before_ns = change->ns[SR_BEFORE], after_ns = change->ns[SR_AFTER];
    int64_t tenths = scale(SR_MAX(before_ns, after_ns), 10, SR_MIN(before_ns, after_ns));
    const char *direction = after_ns > before_ns ? "more" : "less";

    if (!before_ns || !after_ns)
        return before_ns ? "gone" : "new";
    if (tenths < 100)
        (void)snprintf(buffer, size, "%d.%dx %s", (int)tenths / 10, (int)tenths % 10, direction);
    else
        (void)snprintf(buffer, size, "%sx %s", sr_show_count((uint64_t)tenths / 10).text,
                       direction);
    return buffer;
}

static bool add_change(struct sr_table *table, const struct sr_figure *figure, struct change change,
                       struct sr_error *err)
{
    char buffer[48];

    if (change.impact_ns < MIN_IMPACT_NS ||
        distance(&change) < SR_MAX(change.ns[SR_BEFORE], change.ns[SR_AFTER]) / 5)
        return true;
    /* The second trace is the bad one, so growth is the likelier cause. */
    if (change.ns[SR_AFTER] < change.ns[SR_BEFORE])
        change.impact_ns /= 2;
    change.impact_ns /= discounts[figure->bearing];
    return sr_table_add(
        table,
        (struct sr_cell[]){sr_cell_text(topic_names[figure->topic]), sr_cell_text(figure->name),
                           sr_cell_text(change.what), sr_cell_int(change.ns[SR_BEFORE]),
                           sr_cell_int(change.ns[SR_AFTER]),
                           sr_cell_text(describe(&change, buffer, sizeof(buffer))),
                           sr_cell_int(change.impact_ns), sr_cell_null(), sr_cell_null()},
        err);
}

/* All of the change in the threads' waits for a CPU, if most of those now go with this placing. */
static int64_t explained_ns(const struct sr_profile *profile, const struct sr_figure *figure)
{
    const struct sr_figure *waits = sr_profile_state(profile, figure->name, SR_RUNNABLE);
    struct change change = {0};

    if (!waits || figure->ns[SR_AFTER] < waits->ns[SR_AFTER] / 2)
        return 0;
    for (enum sr_side side = SR_BEFORE; side < SR_SIDES; side++)
        change.ns[side] =
            scale(waits->ns[side], SR_SECOND, sr_profile_known_ns(profile, waits, side));
    return distance(&change);
}

/* What a thread does that keeps moving others follows from that. */
static void discount_movers(const struct sr_profile *profile)
{
    for (size_t i = 0; i < profile->figures.count; i++) {
        const struct sr_figure *moves = sr_map_value_at(&profile->figures, i);

        for (enum sr_state state = SR_RUNNING;
             moves->mover &&
             moves->counts[SR_AFTER] > 2 * moves->counts[SR_BEFORE] + MIN_PLACEMENTS &&
             strcmp(moves->mover, moves->name) != 0 && state < SR_UNKNOWN;
             state++) {
            struct sr_figure *time = sr_profile_state(profile, moves->mover, state);

            if (time)
                time->bearing = SR_MIN(time->bearing, SR_BEARING_SYMPTOM);
        }
    }
}

/* A share of wakeups, or migrations a second. Its times are those of the delays that went with
 * them, and it ranks a little above what those alone would. */
static bool add_placement(struct sr_table *table, const struct sr_profile *profile,
                          const struct sr_figure *figure, struct change change,
                          struct sr_error *err)
{
    bool is_share = figure->topic == SR_TOPIC_WAKEUP;
    double rates[SR_SIDES], values[SR_SIDES], gain, step;
    char what[160], words[64];

    for (enum sr_side side = SR_BEFORE; side < SR_SIDES; side++) {
        if (is_share && figure->wakeups[side] < MIN_PLACEMENTS)
            return true;
        rates[side] = (double)figure->counts[side] * SR_SECOND /
                      (double)SR_MAX(sr_profile_known_ns(profile, figure, side), 1);
        values[side] =
            is_share ? (double)figure->counts[side] / (double)figure->wakeups[side] : rates[side];
    }
    gain = values[SR_AFTER] - values[SR_BEFORE];
    step = SR_MAX(rates[SR_BEFORE], rates[SR_AFTER]) - SR_MIN(rates[SR_BEFORE], rates[SR_AFTER]);
    step = step * (is_share ? WAKEUP_NS : MIGRATION_NS) +
           (double)SR_MAX(distance(&change), explained_ns(profile, figure));
    change.impact_ns = (int64_t)SR_MIN(gain > 0 ? step : step / 2, (double)(INT64_MAX / 2));
    /* A share that fell is told by the one that grew. */
    if ((is_share ? gain : SR_MAX(gain, -gain) / SR_MAX(rates[SR_BEFORE], rates[SR_AFTER])) < 0.2 ||
        SR_MAX(figure->counts[SR_BEFORE], figure->counts[SR_AFTER]) < MIN_PLACEMENTS ||
        change.impact_ns < MIN_IMPACT_NS)
        return true;
    (void)snprintf(what, sizeof(what), "%s%s%.64s", figure->what, figure->mover ? ", set by " : "",
                   figure->mover ? figure->mover : "");
    (void)snprintf(words, sizeof(words), is_share ? "%.0f%% to %.0f%%" : "%.0f to %.0f a second",
                   values[SR_BEFORE] * (is_share ? 100 : 1),
                   values[SR_AFTER] * (is_share ? 100 : 1));
    return sr_table_add(
        table,
        (struct sr_cell[]){sr_cell_text(topic_names[figure->topic]), sr_cell_text(figure->name),
                           sr_cell_text(what), sr_cell_int(change.ns[SR_BEFORE]),
                           sr_cell_int(change.ns[SR_AFTER]), sr_cell_text(words),
                           sr_cell_int(change.impact_ns), sr_cell_real(values[SR_BEFORE]),
                           sr_cell_real(values[SR_AFTER])},
        err);
}

/* A percentile's change counts for each delay at or beyond it. */
static bool add_percentile(struct sr_table *table, const struct sr_profile *profile,
                           const struct sr_figure *figure, unsigned per_mille, const char *what,
                           struct sr_error *err)
{
    struct change change = {.what = what};
    enum sr_side worse;
    uint64_t beyond;

    for (size_t side = 0; side < SR_SIDES; side++) {
        if (!figure->delays[side].count)
            return true;
        change.ns[side] = sr_histogram_percentile(&figure->delays[side], per_mille);
    }
    if (distance(&change) < MIN_DELAY_CHANGE_NS)
        return true;
    worse = change.ns[SR_AFTER] > change.ns[SR_BEFORE] ? SR_AFTER : SR_BEFORE;
    beyond = (figure->delays[worse].count * (1000 - per_mille) + 999) / 1000;
    change.impact_ns =
        scale(scale(distance(&change), (int64_t)beyond, 1), SR_SECOND, profile->duration_ns[worse]);
    return add_change(table, figure, change, err);
}

static bool add_figure(struct sr_table *table, const struct sr_profile *profile,
                       const struct sr_figure *figure, struct sr_error *err)
{
    struct change change = {.what = figure->what};

    if (!profile->compared[figure->topic])
        return true;
    if (figure->topic == SR_TOPIC_DELAY)
        return add_percentile(table, profile, figure, 500, "median delay", err) &&
               add_percentile(table, profile, figure, 990, "p99 delay", err);
    for (enum sr_side side = SR_BEFORE; side < SR_SIDES; side++) {
        int64_t known_ns = sr_profile_known_ns(profile, figure, side);

        if (known_ns < profile->duration_ns[side] / MIN_KNOWN_RATIO)
            return true;
        change.ns[side] = scale(figure->ns[side], SR_SECOND, known_ns);
    }
    if (figure->topic == SR_TOPIC_WAKEUP || figure->topic == SR_TOPIC_MIGRATION)
        return add_placement(table, profile, figure, change, err);
    change.impact_ns = distance(&change);
    return add_change(table, figure, change, err);
}

/* What only one trace recorded would look new, or gone. */
static void choose_topics(const struct sr_call *call, struct sr_input *const inputs[SR_SIDES],
                          struct sr_profile *profile)
{
    const struct sr_header *before = inputs[SR_BEFORE]->header, *after = inputs[SR_AFTER]->header;
    uint32_t facts = before->facts ^ after->facts, classes = before->classes ^ after->classes;
    bool same_stacks = !(facts & (SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS));

    profile->compared[SR_TOPIC_STATE] = profile->compared[SR_TOPIC_DELAY] =
        !(facts & (SR_FACT_WAKINGS | SR_FACT_THROTTLING));
    profile->compared[SR_TOPIC_WAKEUP] = !(facts & (SR_FACT_WAKINGS | SR_FACT_CONTEXT));
    profile->compared[SR_TOPIC_MIGRATION] = !(facts & (SR_FACT_WAKINGS | SR_FACT_MIGRATIONS));
    profile->knows_caches = !(facts & SR_FACT_LATENESS);
    profile->compared[SR_TOPIC_STACK] = same_stacks;
    profile->compared[SR_TOPIC_LOCK] = same_stacks && !(classes & SR_CLASS_LOCK);
    profile->compared[SR_TOPIC_WORK] =
        !(classes & (SR_CLASS_IRQ | SR_CLASS_SOFTIRQ | SR_CLASS_WORKQUEUE));
    for (size_t topic = 0; topic < SR_TOPICS; topic++) {
        if (!profile->compared[topic])
            sr_call_warn(call, "the traces were recorded differently, so '%s' is not compared",
                         topic_names[topic]);
    }
}

static bool compare(const struct sr_call *call, struct sr_input *const inputs[SR_SIDES],
                    struct sr_table *table, struct sr_error *err)
{
    struct sr_profile profile = sr_profile_new();
    bool ok = true;

    profile.matching = (enum sr_matching)sr_call_number(call, "by", SR_MATCH_NAME);
    choose_topics(call, inputs, &profile);
    for (enum sr_side side = SR_BEFORE; ok && side < SR_SIDES; side++)
        ok = sr_profile_add(&profile, side, inputs[side], err);
    discount_movers(&profile);
    for (size_t i = 0; ok && i < profile.figures.count; i++)
        ok = add_figure(table, &profile, sr_map_value_at(&profile.figures, i), err);
    if (ok && call->out.format == SR_FORMAT_TEXT) {
        sr_print_line(call->out.file, "Before: %s (%s). After: %s (%s).", inputs[SR_BEFORE]->name,
                      sr_show_time(profile.duration_ns[SR_BEFORE]).text, inputs[SR_AFTER]->name,
                      sr_show_time(profile.duration_ns[SR_AFTER]).text);
        (void)fputs("Times are per second that the trace shows, but for delays.\n\n",
                    call->out.file);
    }
    sr_profile_free(&profile);
    return ok && sr_table_finish(table, err);
}

static bool run_diff(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {
        .key = "changes", .columns = columns, .sort = "impact", .empty = "Nothing changed much."};
    struct sr_input *inputs[SR_SIDES] = {0};
    struct sr_table *table = NULL;
    bool ok = sr_table_open(&call->out, &spec, &table, err) &&
              sr_input_open(call, 0, &inputs[SR_BEFORE], err) &&
              sr_input_open(call, 1, &inputs[SR_AFTER], err) && compare(call, inputs, table, err);

    sr_table_free(table);
    sr_input_close(inputs[SR_BEFORE]);
    sr_input_close(inputs[SR_AFTER]);
    return ok;
}

static const char *const matching_names[] = {"name", "process", "cgroup", NULL};

static const struct sr_option options[] = {
    {.name = "by",
     .kind = SR_OPTION_CHOICE,
     .choices = matching_names,
     .help = "Match threads by their own name (the default), their process's, or their cgroup"},
    {0},
};

const struct sr_command sr_diff_command = {
    .name = "diff",
    .summary = "Rank what changed from a good recording to a bad one",
    .details = "Compares thread states, delay percentiles, places of waiting, where wakeups land, "
               "migrations, kernel locks and "
               "kernel work. Threads are matched by name, and times are scaled to one second of "
               "trace. A window applies to both files.",
    .example = "diff good.sched bad.sched\ndiff good.sched bad.sched --name 'nginx*'",
    .takes = SR_TAKES_REPORT | SR_TAKES_TWO_FILES,
    .estimates = SR_SAMPLED_ALL,
    .options = options,
    .run = run_diff,
};

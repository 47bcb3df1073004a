/* rep map: what each CPU mostly ran, in slots of time that fit the terminal. */
#include "base/units.h"
#include "report/print/text.h"
#include "report/tables/commands.h"
#include "report/tables/survey.h"

#define DEFAULT_WIDTH 100
#define MARGIN 6 /* A CPU's number. */
#define MIN_SLOTS 10
#define MAX_SLOTS 2000
#define SPARE_SHARES 1024

/* The symbols of the threads that lead the most slots. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
#define LETTERS (sizeof(letters) - 1)

struct slot {
    int64_t use_ns[SR_USES];
    const struct sr_thread *thread; /* The selected one that ran longest; held. */
    int64_t thread_ns;
};

struct lane {
    struct slot *slots;
    size_t current;
    struct sr_map shares; /* Of the current slot: time by thread index. */
    size_t kept_shares;   /* By the last pruning. */
};

struct mark {
    const struct sr_thread *thread;
    size_t slots;
    char symbol;
};

struct report {
    struct sr_survey survey;
    size_t slot_count;
    int64_t slot_ns;
};

static const struct sr_column columns[] = {
    {"cpu", "CPU", SR_COLUMN_ID, 0, 0},
    {"start_ns", "START", SR_COLUMN_INSTANT, 0, 0},
    {"end_ns", "END", SR_COLUMN_INSTANT, 0, 0},
    {"busy_ns", "BUSY", SR_COLUMN_TIME, 0, 0},
    {"idle_ns", "IDLE", SR_COLUMN_TIME, 0, 0},
    {"unknown_ns", "UNKNOWN", SR_COLUMN_TIME, 0, 0},
    {"tid", "TID", SR_COLUMN_ID, 0, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"running_ns", "RUNNING", SR_COLUMN_TIME, 0, 0},
    {0},
};

/* A thread that has been released will add nothing to its share. */
static void prune_shares(struct lane *lane, const struct sr_replay *replay)
{
    for (size_t i = lane->shares.count; i--;) {
        uint32_t index = *(const uint32_t *)sr_map_key_at(&lane->shares, i);

        if (!sr_replay_thread_of_index(replay, index))
            sr_map_remove(&lane->shares, &index);
    }
    lane->kept_shares = lane->shares.count;
}

static bool add_share(const struct report *report, struct lane *lane, size_t index,
                      const struct sr_thread *thread, int64_t ns)
{
    struct slot *slot = &lane->slots[index];
    int64_t *share_ns;

    if (index != lane->current) {
        sr_map_free(&lane->shares);
        lane->kept_shares = 0;
    } else if (lane->shares.count > 2 * lane->kept_shares + SPARE_SHARES) {
        prune_shares(lane, report->survey.replay);
    }
    lane->current = index;
    share_ns = sr_map_put(&lane->shares, &thread->index);
    if (!share_ns)
        return false;
    *share_ns += ns;
    if (*share_ns > slot->thread_ns) {
        sr_thread_assign(&slot->thread, thread);
        slot->thread_ns = *share_ns;
    }
    return true;
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    const struct report *report = context;
    const struct sr_input *input = report->survey.input;
    struct lane *lane = interval->cpu->data;
    int64_t from_ns = SR_MAX(interval->start_ns, input->from_ns) - input->from_ns;
    int64_t to_ns = SR_MIN(interval->end_ns, input->to_ns) - input->from_ns;

    if (from_ns >= to_ns || !sr_survey_has_cpu(&report->survey, interval->cpu->id))
        return true;
    if (!lane->slots)
        *lane = (struct lane){.slots = calloc(report->slot_count, sizeof(*lane->slots)),
                              .shares = SR_MAP(uint32_t, int64_t)};
    while (lane->slots && from_ns < to_ns) {
        size_t index = (size_t)(from_ns / report->slot_ns);
        int64_t ns = SR_MIN(to_ns - from_ns, report->slot_ns - from_ns % report->slot_ns);

        lane->slots[index].use_ns[interval->use] += ns;
        if (interval->thread && sr_survey_selects(&report->survey, interval->thread) &&
            !add_share(report, lane, index, interval->thread, ns))
            return false;
        from_ns += ns;
    }
    return lane->slots != NULL;
}

/* NULL unless that CPU is shown. */
static const struct slot *slots_of(const struct report *report, uint32_t cpu_id)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(report->survey.replay, cpu_id);

    return cpu ? ((const struct lane *)cpu->data)->slots : NULL;
}

static bool add_row(const struct report *report, uint32_t cpu, size_t index, struct sr_error *err)
{
    const struct sr_survey *survey = &report->survey;
    const struct slot *slot = &slots_of(report, cpu)[index];
    int64_t start_ns = survey->input->from_ns + (int64_t)index * report->slot_ns;
    int64_t length_ns = SR_MIN(report->slot_ns, survey->input->to_ns - start_ns);
    const struct sr_cell cells[] = {
        sr_cell_int(cpu),
        sr_cell_int(start_ns - survey->input->start_ns),
        sr_cell_int(start_ns - survey->input->start_ns + length_ns),
        sr_cell_int(slot->use_ns[SR_USE_BUSY]),
        sr_cell_int(slot->use_ns[SR_USE_IDLE]),
        sr_cell_int(slot->use_ns[SR_USE_UNKNOWN] + slot->use_ns[SR_USE_OFFLINE]),
        sr_cell_tid(slot->thread),
        sr_cell_thread_name(survey, slot->thread),
        sr_cell_int_if(slot->thread != NULL, slot->thread_ns),
    };

    return sr_table_add(survey->table, cells, err);
}

static bool print_rows(const struct report *report, struct sr_error *err)
{
    for (uint32_t cpu = 0; cpu < SR_MAX_CPUS; cpu++)
        for (size_t i = 0; slots_of(report, cpu) && i < report->slot_count; i++)
            if (!add_row(report, cpu, i, err))
                return false;
    return sr_table_finish(report->survey.table, err);
}

/* A thread stands for a mostly busy slot if it had a fair part of it; when filtering, any part. */
static const struct sr_thread *leader_of(const struct report *report, const struct slot *slot)
{
    int64_t busy_ns = slot->use_ns[SR_USE_BUSY];

    if (sr_filter_names_threads(&report->survey.call->filter))
        return slot->thread;
    return busy_ns > slot->use_ns[SR_USE_IDLE] && slot->thread_ns >= busy_ns / 4 ? slot->thread
                                                                                 : NULL;
}

static char symbol_of(const struct report *report, const struct slot *slot)
{
    const struct sr_thread *thread = leader_of(report, slot);
    const int64_t *use_ns = slot->use_ns;
    int64_t known_ns = use_ns[SR_USE_BUSY] + use_ns[SR_USE_IDLE];

    if (use_ns[SR_USE_UNKNOWN] + use_ns[SR_USE_OFFLINE] > known_ns)
        return use_ns[SR_USE_OFFLINE] > use_ns[SR_USE_UNKNOWN] ? '_' : '?';
    if (thread && ((const struct mark *)thread->data)->symbol)
        return ((const struct mark *)thread->data)->symbol;
    if (thread || use_ns[SR_USE_BUSY] > use_ns[SR_USE_IDLE])
        return '#';
    return use_ns[SR_USE_BUSY] > known_ns / 10 ? ':' : '.';
}

static bool outranks(const struct mark *a, const struct mark *b)
{
    return a->slots != b->slots ? a->slots > b->slots : a->thread->tid < b->thread->tid;
}

/* Gives a letter to each of the threads that lead the most slots, and returns their number. */
static size_t hand_out_letters(const struct report *report, struct mark *marks[LETTERS])
{
    const struct sr_replay *replay = report->survey.replay;
    size_t top = report->survey.call->out.top, count = 0;

    for (uint32_t cpu = 0; cpu < SR_MAX_CPUS; cpu++) {
        for (size_t i = 0; slots_of(report, cpu) && i < report->slot_count; i++) {
            const struct sr_thread *thread = leader_of(report, &slots_of(report, cpu)[i]);

            if (thread) {
                ((struct mark *)thread->data)->thread = thread;
                ((struct mark *)thread->data)->slots++;
            }
        }
    }
    for (top = top ? SR_MIN(top, LETTERS) : LETTERS / 2; count < top; count++) {
        struct mark *best = NULL;

        for (size_t i = 0; i < sr_replay_thread_count(replay); i++) {
            struct mark *mark = sr_replay_thread_at(replay, i)->data;

            if (!mark->symbol && mark->slots && (!best || outranks(mark, best)))
                best = mark;
        }
        if (!best)
            break;
        best->symbol = letters[count];
        marks[count] = best;
    }
    return count;
}

static void draw(const struct report *report)
{
    const struct sr_input *input = report->survey.input;
    FILE *file = report->survey.call->out.file;
    struct mark *marks[LETTERS];
    size_t count = hand_out_letters(report, marks);

    fprintf(file, " CPU  %s to %s, %s a column\n",
            sr_show_instant(input->from_ns - input->start_ns).text,
            sr_show_instant(input->to_ns - input->start_ns).text,
            sr_show_time(report->slot_ns).text);
    for (uint32_t cpu = 0; cpu < SR_MAX_CPUS; cpu++) {
        if (!slots_of(report, cpu))
            continue;
        fprintf(file, "%4u  ", (unsigned)cpu);
        for (size_t i = 0; i < report->slot_count; i++)
            fputc(symbol_of(report, &slots_of(report, cpu)[i]), file);
        fputc('\n', file);
    }
    fputs("\n   .  idle   :  over 10% busy   #  other threads   ?  unknown   _  offline\n", file);
    for (size_t i = 0; i < count; i++)
        sr_print_line(file, "   %c  %s (%u)", marks[i]->symbol,
                      sr_replay_thread_name(report->survey.replay, marks[i]->thread),
                      (unsigned)marks[i]->thread->tid);
}

static void choose_slots(struct report *report)
{
    const struct sr_call *call = report->survey.call;
    int64_t length_ns = SR_MAX(report->survey.input->to_ns - report->survey.input->from_ns, 1);
    size_t width = call->out.format == SR_FORMAT_TEXT && call->out.width
                       ? SR_MAX(call->out.width, MARGIN + MIN_SLOTS) - MARGIN
                       : DEFAULT_WIDTH;
    int64_t slots = (int64_t)sr_call_number(call, "slots", SR_MIN(width, MAX_SLOTS));

    report->slot_ns = (length_ns - 1) / slots + 1;
    report->slot_count = (size_t)((length_ns - 1) / report->slot_ns + 1);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {.key = "slots", .columns = columns};
    struct report report = {0};
    struct sr_survey *survey = &report.survey;
    const struct sr_observer observer = {.context = &report,
                                         .thread_data_bytes = sizeof(struct mark),
                                         .cpu_data_bytes = sizeof(struct lane),
                                         .cpu_interval = on_cpu_interval};
    bool done = sr_survey_open(survey, call, &spec, err) && sr_survey_prepare(survey, err);

    if (done) {
        choose_slots(&report);
        done = sr_survey_replay(survey, &observer, INT64_MAX, err);
    }
    if (done && call->out.format == SR_FORMAT_TEXT)
        draw(&report);
    else if (done)
        done = print_rows(&report, err);
    for (size_t i = 0; survey->replay && i < sr_replay_cpu_count(survey->replay); i++) {
        struct lane *lane = sr_replay_cpu_at(survey->replay, i)->data;

        free(lane->slots);
        sr_map_free(&lane->shares);
    }
    sr_survey_close(survey);
    return done;
}

static const struct sr_option options[] = {
    {.name = "slots",
     .kind = SR_OPTION_NUMBER,
     .min = 1,
     .max = MAX_SLOTS,
     .help = "Split the window into this many columns (default: as fit)"},
    {0},
};

const struct sr_command sr_map_command = {
    .name = "map",
    .summary = "Draw what each CPU ran, over time",
    .details = "Each line is a CPU and each column a slot of time, marked with the thread that ran "
               "longest in it, unless many shared it. Narrow the window to see single switches. "
               "With thread filters, a "
               "selected thread marks every slot in which it ran. --top is how many threads get a "
               "letter.",
    .example = "map\nmap --from 1.2s --to +5ms -C 0-7",
    .takes = SR_TAKES_REPORT,
    .options = options,
    .run = run,
};

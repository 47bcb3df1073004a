/* rep dump: every event, as it is stored, with the names that its threads had at the time. */
#include "report/inspect/dump.h"

#include "base/map.h"
#include "format/schema.h"
#include "report/cli/arguments.h"
#include "report/inspect/inspect.h"
#include "report/replay/select.h"

#include <string.h>

struct holder {
    uint32_t index;
    bool selected;
};

struct dump_pass {
    struct sr_dump *dump;
    struct sr_replay *replay;
    /* What a first pass learnt: filters look at a thread's whole life. */
    sr_thread_set selected;
    struct sr_map first_holders; /* By tid, for the checkpoint. */
    bool with_checkpoint;
    struct sr_error *err;
    bool failed;
};

static bool parse_types(struct sr_dump *dump, const char *text, struct sr_error *err)
{
    const char *names[SR_EVENT_TYPES] = {0};
    char word[32], list[1024];

    for (uint32_t type = 1, count = 0; type < SR_EVENT_TYPES; type++)
        if (sr_is_event_type(type))
            names[count++] = sr_schema[type].name;
    do {
        text += strspn(text, ", ");

        size_t size = strcspn(text, ", ");

        snprintf(word, sizeof(word), "%.*s", (int)SR_MIN(size, sizeof(word) - 1), text);

        uint32_t type = sr_event_type_called(word);

        if (!type)
            return sr_fail(err, SR_USAGE, "--type: '%s' is not one of %s", word,
                           sr_join_words(names, ", ", list, sizeof(list)));
        dump->types |= UINT64_C(1) << type;
        text += size;
    } while (*text);
    return true;
}

static bool selects_thread(const struct dump_pass *pass, uint32_t tid)
{
    const struct sr_filter *filter = &pass->dump->call->filter;
    const struct sr_thread *thread = sr_replay_find_thread(pass->replay, tid);
    const struct holder *first = thread ? NULL : sr_map_find(&pass->first_holders, &tid);

    if (thread)
        return sr_thread_set_has(&pass->selected, thread->index);
    if (first)
        return first->selected;
    return sr_filter_has_ids(filter, tid, SR_NO_TID) && sr_filter_has_name(filter, NULL) &&
           sr_filter_has_cgroup(filter, NULL);
}

static bool selects(const struct dump_pass *pass, const struct sr_event *event)
{
    const struct sr_filter *filter = &pass->dump->call->filter;
    bool has_thread = false;

    if ((pass->dump->types && !(pass->dump->types >> event->type & 1)) ||
        !sr_filter_has_cpu(filter, event->cpu))
        return false;
    if (!sr_filter_picks_threads(filter))
        return true;
    for (const struct sr_field *field = sr_schema[event->type].fields; field->name; field++) {
        if (field->kind != SR_FIELD_TID)
            continue;
        if (selects_thread(pass, (uint32_t)sr_field_get(field, event)))
            return true;
        has_thread = true;
    }
    return !has_thread && !sr_filter_names_threads(filter);
}

static bool is_done(const struct dump_pass *pass)
{
    const struct sr_console *out = &pass->dump->call->out;

    return pass->failed || (out->top && pass->dump->rows >= out->top);
}

/* Returns whether more events are wanted. */
static bool put_if_selected(void *context, const struct sr_event *event)
{
    struct dump_pass *pass = context;

    if (!is_done(pass) && selects(pass, event)) {
        pass->failed = !sr_dump_put(pass->dump, pass->replay, event, pass->err);
        pass->dump->rows++;
    }
    return !is_done(pass);
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct dump_pass *pass = context;
    const struct sr_input *input = pass->dump->input;
    /* A checkpoint may be from well before the window. */
    bool leads_up = pass->with_checkpoint && event->time_ns < input->from_ns;

    if ((leads_up || sr_input_covers(input, event->time_ns)) && !put_if_selected(pass, event))
        sr_replay_stop(pass->replay);
    return true;
}

static struct sr_window span_of(const struct sr_input *input)
{
    return (struct sr_window){input->from_ns, input->to_ns + (input->to_ns == input->end_ns)};
}

static bool note_selection(void *context, const struct sr_thread *thread)
{
    struct dump_pass *pass = context;
    bool selected = sr_filter_has_thread(&pass->dump->call->filter, pass->replay, thread);

    if (!thread->forked) {
        struct holder *first = sr_map_find(&pass->first_holders, &thread->first_tid);

        if (!first || first->index > thread->index) {
            if (!(first = sr_map_put(&pass->first_holders, &thread->first_tid)))
                return false;
            *first = (struct holder){thread->index, selected};
        }
    }
    return !selected || sr_thread_set_add(&pass->selected, thread->index);
}

static bool look_ahead(struct dump_pass *pass, struct sr_error *err)
{
    const struct sr_input *input = pass->dump->input;
    const struct sr_observer observer = {
        .context = pass, .releases_threads = true, .gone = note_selection};

    if (!(pass->replay = sr_replay_new(input->reader, &observer)))
        return sr_fail_memory(err);

    bool ok = sr_replay_run(pass->replay, (struct sr_window){input->from_ns, INT64_MAX}, err);

    sr_replay_free(pass->replay);
    pass->replay = NULL;
    return ok;
}

static bool put_events(struct dump_pass *pass, struct sr_error *err)
{
    struct sr_dump *dump = pass->dump;
    const struct sr_observer observer = {
        .context = pass, .releases_threads = true, .event = on_event};

    if ((dump->stacks && !sr_input_load_names(dump->input, err)) ||
        (sr_filter_picks_threads(&dump->call->filter) && !look_ahead(pass, err)))
        return false;
    if (!dump->call->out.to_file)
        sr_input_hide_progress(dump->input);
    if (!(pass->replay = sr_replay_new(dump->input->reader, &observer)))
        return sr_fail_memory(err);
    if (pass->with_checkpoint &&
        !sr_input_visit_checkpoint(dump->input, put_if_selected, pass, err))
        return false;
    return sr_replay_run(pass->replay, span_of(dump->input), err) && !pass->failed;
}

static bool dump_file(struct sr_dump *dump, size_t index, struct sr_error *err)
{
    struct dump_pass pass = {.dump = dump,
                             .first_holders = SR_MAP(uint32_t, struct holder),
                             .with_checkpoint = sr_call_has(dump->call, "checkpoint"),
                             .err = err};

    if (!sr_input_open(dump->call, index, &dump->input, err))
        return false;
    dump->host = sr_header_get(dump->input->header, "host");

    bool ok = put_events(&pass, err) || sr_fail_within(err, "%s", dump->input->name);

    fflush(dump->call->out.file);
    sr_replay_free(pass.replay);
    sr_array_free(&pass.selected);
    sr_map_free(&pass.first_holders);
    sr_input_close(dump->input);
    return ok;
}

static bool run_dump(struct sr_call *call, struct sr_error *err)
{
    struct sr_dump dump = {.call = call, .stacks = sr_call_has(call, "stacks")};
    const char *types;

    for (size_t i = 0; (types = sr_call_text_at(call, "type", i)); i++)
        if (!parse_types(&dump, types, err))
            return false;

    bool ok = sr_dump_begin(&dump, err);

    for (size_t i = 0; ok && i < call->files.count; i++)
        ok = dump_file(&dump, i, err);
    ok = ok && (!dump.table || sr_table_finish(dump.table, err));
    sr_table_free(dump.table);
    return ok;
}

const struct sr_command sr_dump_command = {
    .name = "dump",
    .summary = "Print every event, for scripts and SQL",
    .details = "JSON is one object a line. CSV has the same columns for every file and type of "
               "event, so that many hosts' dumps form one table. A thread filter selects the "
               "events that name such a thread.",
    .example = "dump --type switch,waking -t 14233 --from 0.6s --to +100ms\n"
               "dump web-*.sched --csv > events.csv",
    .takes = (SR_TAKES_REPORT & ~SR_TAKES_SORT) | SR_TAKES_FILES,
    .options =
        (const struct sr_option[]){
            {.name = "type",
             .kind = SR_OPTION_TEXT,
             .value = "LIST",
             .help = "Only these types of event, such as switch,waking"},
            {.name = "stacks", .help = "Show each event's stacks"},
            {.name = "checkpoint",
             .help = "Begin with the earlier events that set the opening state"},
            {0},
        },
    .run = run_dump,
};

/* rep waits: what each process waits on, as the ledger has it. */
#include "report/why/waits.h"

#include "report/findings/findings.h"
#include "report/findings/words/overview.h"
#include "report/print/frames.h"
#include "report/why/commands.h"
#include "report/words/object.h"

#define TEXT_ROWS 12

const struct sr_column sr_waits_columns[] = {
    {.key = "tgid", .title = "PID", .kind = SR_COLUMN_ID},
    {.key = "name", .title = "NAME", .kind = SR_COLUMN_TEXT},
    {.key = "role", .title = "ROLE", .kind = SR_COLUMN_TEXT},
    {.key = "share", .title = "SHARE", .kind = SR_COLUMN_SHARE},
    {.key = "total_ns", .title = "TOTAL", .kind = SR_COLUMN_TIME},
    {.key = "max_ns", .title = "MAX", .kind = SR_COLUMN_TIME, .flags = SR_COLUMN_OPTIONAL},
    {.key = "count", .title = "WAITS", .kind = SR_COLUMN_COUNT, .flags = SR_COLUMN_OPTIONAL},
    {.key = "threads", .title = "THREADS", .kind = SR_COLUMN_COUNT, .flags = SR_COLUMN_OPTIONAL},
    {.key = "waker_tgid", .kind = SR_COLUMN_ID},
    {.key = "waker_name", .kind = SR_COLUMN_TEXT},
    {.title = "WOKEN BY", .kind = SR_COLUMN_TEXT},
    {.key = "mechanism", .title = "ON", .kind = SR_COLUMN_TEXT},
    {.key = "object", .kind = SR_COLUMN_OBJECT},
    {.title = "OBJECT", .kind = SR_COLUMN_TEXT, .flags = SR_COLUMN_IF_ANY},
    {.key = "site", .title = "IN", .kind = SR_COLUMN_STACK},
    {.key = "id", .kind = SR_COLUMN_ID, .flags = SR_COLUMN_LEFT_OUT},
    {0},
};

struct row_key {
    uint32_t place, waker, role, object;
};

struct row {
    struct row_key key;
    struct sr_tally_of_waits tally;
    uint32_t id; /* That of its first edge. */
    bool leads;  /* It is harm, and no trifle. */
};

static int compare_rows(const void *a, const void *b)
{
    const struct row *left = a, *right = b;

    if (left->leads != right->leads)
        return left->leads ? -1 : 1;
    if (left->tally.total_ns != right->tally.total_ns)
        return left->tally.total_ns > right->tally.total_ns ? -1 : 1;
    if (left->key.place != right->key.place)
        return left->key.place < right->key.place ? -1 : 1;
    if (left->key.waker != right->key.waker)
        return left->key.waker < right->key.waker ? -1 : 1;
    if (left->key.object != right->key.object)
        return left->key.object < right->key.object ? -1 : 1;
    return (left->key.role > right->key.role) - (left->key.role < right->key.role);
}

static bool add_row(const struct sr_ledger *ledger, const struct row *row, struct sr_table *table,
                    struct sr_error *err)
{
    static const char *const others[SR_FIRST_PROCESS] = {NULL, "[timer]", "[interrupt]",
                                                         "[signal]"};
    const struct sr_dict *dict = ledger->input->dict;
    const struct sr_place *place = sr_place_at(ledger, row->key.place);
    const struct sr_process *process = sr_process_at(ledger, place->process);
    const struct sr_process *waker = sr_process_at(ledger, row->key.waker);
    const struct sr_site *site = sr_site_at(ledger, place->site);
    const char *waker_name = row->key.waker < SR_FIRST_PROCESS ? others[row->key.waker]
                                                               : sr_dict_string(dict, waker->name);
    struct sr_frame_label labels[SR_SITE_FRAMES];
    const char *frames[SR_SITE_FRAMES];
    const struct sr_object_key *object = &ledger->objects.items[row->key.object];
    struct sr_object_label label;
    const char *kind_and_name[] = {sr_object_kind_names[object->kind],
                                   sr_object_name(dict, object, &label)};
    struct sr_phrase phrase = {0};
    char woken_by[128], *on;
    bool ok;

    if (row->key.object)
        sr_say_object_key(&phrase, dict, object);
    if (!sr_phrase_take(&phrase, &on))
        return sr_fail_memory(err);
    for (size_t i = 0; i < site->own.count; i++)
        frames[i] = sr_frame_name(dict, site->own.frames[i], &labels[i]);
    (void)snprintf(woken_by, sizeof(woken_by), "%.100s %lu", waker_name ? waker_name : "",
                   (unsigned long)waker->tgid);
    ok = sr_table_add(
        table,
        (struct sr_cell[]){
            sr_cell_int_if(process->tgid != SR_NO_TID, process->tgid),
            sr_cell_text(sr_dict_string(dict, process->name)),
            sr_cell_text(sr_role_names[row->key.role]),
            sr_cell_real((double)row->tally.total_ns / (double)SR_MAX(process->thread_ns, 1)),
            sr_cell_int(row->tally.total_ns),
            sr_cell_int(row->tally.max_ns),
            sr_cell_int(row->tally.count),
            sr_cell_int(sr_count_threads(process, row->tally.thread_bits,
                                         (uint32_t)SR_MIN(place->threads, row->tally.count))),
            sr_cell_int_if(waker->tgid != SR_NO_TID, waker->tgid),
            sr_cell_text(waker_name),
            sr_cell_text(waker == process           ? "[itself]"
                         : waker->tgid == SR_NO_TID ? waker_name
                                                    : woken_by),
            sr_cell_text(site->what),
            on ? sr_cell_names(kind_and_name, 2) : sr_cell_null(),
            sr_cell_text(on),
            sr_cell_names(frames, site->own.count),
            sr_cell_int(row->id),
        },
        err);
    free(on);
    return ok;
}

/* The ledger keeps a socket apart by who sent last, which a row does not show. So the first id that
 * is met of each object stands for both. */
static struct row *add_edge(const struct sr_ledger *ledger, uint32_t edge_id,
                            struct sr_map *object_ids, struct sr_map *sums)
{
    const struct sr_edge *edge = sr_edge_at(ledger, edge_id);
    struct sr_object_key object = ledger->objects.items[edge->key.object];
    struct row_key key = {edge->key.place, edge->key.waker, edge->role, 0};
    struct row *row;
    uint32_t *id;

    object.flags &= ~(uint32_t)SR_OBJECT_SENT_LAST;
    if (!(id = sr_map_put(object_ids, &object)))
        return NULL;
    key.object = *id = *id ? *id : edge->key.object;
    row = sr_map_put(sums, &key);
    if (row && !row->id)
        *row = (struct row){.key = key, .id = edge_id};
    if (row)
        sr_tally_of_waits_add(&row->tally, &edge->tally);
    return row;
}

bool sr_waits_list(const struct sr_ledger *ledger, struct sr_table *table, uint32_t *row_ids,
                   struct sr_error *err)
{
    struct sr_map sums = SR_MAP(struct row_key, struct row);
    struct sr_map object_ids = SR_MAP(struct sr_object_key, uint32_t);
    SR_ARRAY(struct row) rows = {0};
    bool ok = true;

    for (uint32_t i = 1; ok && i < ledger->edges.count; i++) {
        const struct row *row;

        if (!ledger->edges.items[i].tally.count)
            continue;
        row = add_edge(ledger, i, &object_ids, &sums);
        if (row && row_ids)
            row_ids[i] = row->id;
        ok = row != NULL;
    }
    sr_map_free(&object_ids);
    for (size_t i = 0; ok && i < sums.count; i++) {
        struct row row = *(const struct row *)sr_map_value_at(&sums, i);
        const struct sr_process *process =
            sr_process_at(ledger, sr_place_at(ledger, row.key.place)->process);

        row.leads = sr_role_is_harm((enum sr_role)row.key.role) && !process->recorder &&
                    row.tally.total_ns >= sr_window_ns(ledger->window) / 100;
        ok = sr_array_push(&rows, row);
    }
    sr_map_free(&sums);
    sr_array_sort(&rows, compare_rows);
    ok = ok || sr_fail_memory(err);
    for (size_t i = 0; ok && i < rows.count; i++)
        ok = add_row(ledger, &rows.items[i], table, err);
    sr_array_free(&rows);
    return ok;
}

static bool report(const struct sr_input *input, struct sr_table *table, struct sr_error *err)
{
    struct sr_ledger ledger;
    char *no_match = NULL;
    bool ok = sr_ledger_read(&ledger, input, (struct sr_window){input->from_ns, input->to_ns},
                             SR_FINDING_REACH_NS, err) &&
              (sr_word_no_match(&ledger, &no_match) || sr_fail_memory(err)) &&
              sr_waits_list(&ledger, table, NULL, err);

    if (no_match)
        sr_call_warn(input->call, "%s", no_match);
    free(no_match);
    sr_ledger_free(&ledger);
    return ok;
}

static bool run_waits(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {
        .key = "waits", .columns = sr_waits_columns, .text_rows = TEXT_ROWS, .empty = "No waits."};
    struct sr_input *input = NULL;
    struct sr_table *table = NULL;
    bool ok = sr_table_open(&call->out, &spec, &table, err) &&
              sr_input_open(call, 0, &input, err) && report(input, table, err);

    if (ok)
        sr_input_hide_progress(input);
    ok = ok && sr_table_finish(table, err);
    sr_table_free(table);
    sr_input_close(input);
    return ok;
}

const struct sr_command sr_waits_command = {
    .name = "waits",
    .summary = "What each process waits on, and who ends those waits",
    .details =
        "A row is one place in one process, and one waker. Waits that hold work up come "
        "first: the roles lock, reply, write, io, cpu and stopped. The others are work, pause "
        "and unknown. The share is of the time of all the process's threads.",
    .example = "waits -p 14233\nwaits --name postgres --from 09:34:40 --to +5s",
    .takes = SR_TAKES_REPORT,
    .estimates = SR_SAMPLED_SHORT_WAITS,
    .run = run_waits,
};

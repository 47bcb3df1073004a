/* One event as a line of text, JSON or CSV. docs/exports.md documents the schema. */
#include "base/units.h"
#include "report/input/clocks.h"
#include "report/inspect/dump.h"
#include "report/print/frames.h"
#include "report/print/text.h"

#include <inttypes.h>
#include <string.h>

#define MAX_FLAGS 32

/* People's tables depend on this order: add at the end only. A field is in the column of its name.
 */
/* clang-format off */
#define EACH_COLUMN(TEXT, INTEGER, LIST)                                                      \
    TEXT(host) INTEGER(time_ns) INTEGER(wall_ns) INTEGER(cpu) TEXT(type)                      \
    INTEGER(tid) TEXT(thread_name) INTEGER(prev_tid) TEXT(prev_name)                          \
    INTEGER(next_tid) TEXT(next_name) INTEGER(waker_tid) TEXT(waker_name)                     \
    TEXT(state) LIST(flags) TEXT(context) TEXT(name)                                          \
    INTEGER(target_cpu) INTEGER(from_cpu) INTEGER(to_cpu) INTEGER(task_cpu)                   \
    INTEGER(tgid) INTEGER(parent_tid) INTEGER(old_tid)                                        \
    INTEGER(priority) INTEGER(policy) TEXT(affinity) TEXT(cgroup)                             \
    INTEGER(irq) INTEGER(vector) INTEGER(work) INTEGER(lock) INTEGER(owner_tid)               \
    INTEGER(duration_ns) INTEGER(count) LIST(classes) TEXT(cause)                             \
    INTEGER(id) INTEGER(core) INTEGER(package) INTEGER(node)                                  \
    TEXT(path) INTEGER(quota_ns) INTEGER(period_ns)                                           \
    TEXT(kind) INTEGER(of_cpu) INTEGER(value) INTEGER(threshold_ns) INTEGER(waited_ns)        \
    LIST(kernel_stack) TEXT(kernel_stack_status) LIST(user_stack) TEXT(user_stack_status)     \
    INTEGER(object) INTEGER(holder_tid) TEXT(holder_name) TEXT(device) INTEGER(port)          \
    INTEGER(boost) TEXT(cpuset) INTEGER(cache) INTEGER(weight) INTEGER(shares)                \
    INTEGER(overdue_ns) INTEGER(slack_ns) TEXT(idle_state) INTEGER(runtime_ns) TEXT(to_cpus)  \
    TEXT(op) INTEGER(bytes) INTEGER(queue_us) INTEGER(device_us)                              \
    INTEGER(bytes_per_s) INTEGER(ops_per_s) INTEGER(limit_bytes) INTEGER(total_bytes)         \
    INTEGER(available_bytes) INTEGER(evicted_bytes) INTEGER(reread_bytes)                     \
    INTEGER(serial) TEXT(step) INTEGER(id_low) INTEGER(id_high)                               \
    TEXT(comm) LIST(stack_flags)                                                              \
    /* The end. */

#define INDEX(name) COLUMN_##name,
enum { EACH_COLUMN(INDEX, INDEX, INDEX) COLUMNS };

#define TEXT(name) {.key = #name, .kind = SR_COLUMN_TEXT},
#define INTEGER(name) {.key = #name, .kind = SR_COLUMN_ID},
#define LIST(name) {.key = #name, .kind = SR_COLUMN_STACK},
static const struct sr_column columns[] = {EACH_COLUMN(TEXT, INTEGER, LIST) {0}};

#define SR_DECLARE_FIELD(member, field, kind, predictor, names) COLUMN_##field,
#define ROW(constant, number, name, class, translator, kept, fields) [number] = {fields},
static const unsigned char columns_of_fields[SR_EVENT_TYPES][SR_MAX_EVENT_FIELDS] = {SR_EVENTS(ROW)};
/* clang-format on */

/* What follows a tid's or a stack's column, if anything. */
static const unsigned char companions[COLUMNS] = {
    [COLUMN_tid] = COLUMN_thread_name,
    [COLUMN_prev_tid] = COLUMN_prev_name,
    [COLUMN_next_tid] = COLUMN_next_name,
    [COLUMN_waker_tid] = COLUMN_waker_name,
    [COLUMN_holder_tid] = COLUMN_holder_name,
    [COLUMN_kernel_stack] = COLUMN_kernel_stack_status,
    [COLUMN_user_stack] = COLUMN_user_stack_status,
};

/* The cells that an event fills, and their columns in the order of its fields. */
struct event_row {
    struct sr_cell cells[COLUMNS];
    unsigned char filled[COLUMNS];
    size_t count;
    const char *flags[2 * MAX_FLAGS]; /* No event has three fields of them. */
    size_t flag_count;
};

bool sr_dump_begin(struct sr_dump *dump, struct sr_error *err)
{
    static const struct sr_table_spec spec = {.columns = columns, .streams = true};

    return dump->call->out.format != SR_FORMAT_CSV ||
           sr_table_open(&dump->call->out, &spec, &dump->table, err);
}

static struct sr_cell flags_cell(struct event_row *row, const char *const *names, uint64_t bits)
{
    size_t first = row->flag_count;

    for (size_t bit = 0; bit < MAX_FLAGS && names[bit]; bit++)
        if (bits >> bit & 1)
            row->flags[row->flag_count++] = names[bit];
    return sr_cell_names(row->flags + first, row->flag_count - first);
}

static struct sr_cell value_cell(struct event_row *row, const struct sr_dict *dict,
                                 const struct sr_field *field, uint64_t value)
{
    switch (field->kind) {
    case SR_FIELD_NUMBER:
    case SR_FIELD_PRIVATE_NUMBER:
        return sr_cell_int(SR_MIN(value, (uint64_t)INT64_MAX));
    case SR_FIELD_SIGNED:
        return sr_cell_int((int32_t)value);
    case SR_FIELD_CHOICE:
        return sr_cell_text(sr_name_at(field->names, value));
    case SR_FIELD_FLAGS:
        return flags_cell(row, field->names, value);
    case SR_FIELD_TID:
    case SR_FIELD_CPU:
        return sr_cell_int_if(value != SR_NO_TID, value);
    case SR_FIELD_STACK:
        return sr_dict_stack(dict, (uint32_t)value) ? sr_cell_stack(dict, (uint32_t)value)
                                                    : sr_cell_null();
    default:
        return sr_cell_text(sr_dict_string(dict, (uint32_t)value));
    }
}

static const char *companion_text(const struct sr_dict *dict, const struct sr_replay *replay,
                                  const struct sr_field *field, uint32_t value)
{
    if (field->kind == SR_FIELD_STACK) {
        const struct sr_stack *stack = sr_dict_stack(dict, value);

        return stack ? sr_name_at(sr_stack_status_names, stack->status) : NULL;
    }
    if (value == 0)
        return "<idle>";

    const struct sr_thread *thread = sr_replay_find_thread(replay, value);

    return thread ? sr_dict_string(dict, thread->name) : NULL;
}

static void fill(struct event_row *row, unsigned char column, struct sr_cell cell)
{
    row->cells[column] = cell;
    row->filled[row->count++] = column;
}

static void fill_row(struct event_row *row, const struct sr_dump *dump,
                     const struct sr_replay *replay, const struct sr_event *event)
{
    const struct sr_input *input = dump->input;
    const unsigned char *column = columns_of_fields[event->type];
    int64_t wall_ns = 0;
    bool has_wall = sr_wall_time(input->reader, event->time_ns, &wall_ns);

    row->count = row->flag_count = 0;
    fill(row, COLUMN_host, sr_cell_text(dump->host));
    fill(row, COLUMN_time_ns, sr_cell_int(event->time_ns - input->start_ns));
    fill(row, COLUMN_wall_ns, sr_cell_int_if(has_wall, wall_ns));
    fill(row, COLUMN_cpu, sr_cell_int_if(event->cpu != SR_NO_CPU, event->cpu));
    fill(row, COLUMN_type, sr_cell_text(sr_schema[event->type].name));
    for (const struct sr_field *field = sr_schema[event->type].fields; field->name;
         field++, column++) {
        uint64_t value = sr_field_get(field, event);

        if (field->kind == SR_FIELD_STACK && !dump->stacks)
            continue;
        fill(row, *column, value_cell(row, input->dict, field, value));
        if (companions[*column])
            fill(row, companions[*column],
                 sr_cell_text(companion_text(input->dict, replay, field, (uint32_t)value)));
    }
}

static void put_json(FILE *file, const struct event_row *row)
{
    struct sr_json json = {.file = file};

    sr_json_object(&json, NULL);
    for (size_t i = 0; i < row->count; i++) {
        const struct sr_cell *cell = &row->cells[row->filled[i]];
        const char *key = columns[row->filled[i]].key;

        if (cell->dict) {
            sr_json_stack(&json, key, cell->dict, (uint32_t)cell->number);
        } else if (cell->names) {
            sr_json_array(&json, key);
            for (int64_t item = 0; item < cell->number; item++)
                sr_json_text(&json, NULL, cell->names[item]);
            sr_json_end(&json);
        } else if (cell->text) {
            sr_json_text(&json, key, cell->text);
        } else {
            sr_json_int_if(&json, key, cell->known, cell->number);
        }
    }
    sr_json_end(&json);
}

static void put_pair(FILE *file, const char *key, const struct sr_cell *cell)
{
    if (!cell->known || cell->dict || (cell->names && cell->number == 0))
        return;
    fprintf(file, " %s=", key);
    if (cell->names) {
        for (int64_t item = 0; item < cell->number; item++)
            fprintf(file, "%s%s", item ? "," : "", cell->names[item]);
    } else if (!cell->text) {
        sr_put_signed(file, cell->number);
    } else if (!*cell->text || strpbrk(cell->text, " =\"")) {
        sr_put_json(file, cell->text);
    } else {
        sr_put_text(file, cell->text);
    }
}

static void put_frames(FILE *file, const char *key, const struct sr_cell *cell)
{
    struct sr_frame_label label;
    uint32_t stack = (uint32_t)cell->number;

    for (size_t i = 0; cell->dict && i < sr_stack_depth(cell->dict, stack); i++)
        sr_print_line(file, "    %-14s%s", i ? "" : key,
                      sr_stack_name_at(cell->dict, stack, i, &label));
}

static void put_text(const struct sr_call *call, const struct event_row *row)
{
    FILE *file = call->out.file;
    int64_t time_ns = row->cells[COLUMN_time_ns].number,
            magnitude = time_ns < 0 ? -time_ns : time_ns;

    if (call->files.count > 1)
        sr_print(file, "%s ", row->cells[COLUMN_host].known ? row->cells[COLUMN_host].text : "-");
    fprintf(file, "%c%" PRId64 ".%09" PRId64, time_ns < 0 ? '-' : ' ', magnitude / SR_SECOND,
            magnitude % SR_SECOND);
    if (row->cells[COLUMN_cpu].known)
        fprintf(file, " [%03" PRId64 "] %s", row->cells[COLUMN_cpu].number,
                row->cells[COLUMN_type].text);
    else
        fprintf(file, " [---] %s", row->cells[COLUMN_type].text);
    for (size_t i = COLUMN_type + 1; i < row->count; i++)
        put_pair(file, columns[row->filled[i]].key, &row->cells[row->filled[i]]);
    putc('\n', file);
    for (size_t i = COLUMN_type + 1; i < row->count; i++)
        put_frames(file, columns[row->filled[i]].key, &row->cells[row->filled[i]]);
}

bool sr_dump_put(const struct sr_dump *dump, const struct sr_replay *replay,
                 const struct sr_event *event, struct sr_error *err)
{
    struct event_row row;

    if (dump->table)
        memset(row.cells, 0, sizeof(row.cells));
    fill_row(&row, dump, replay, event);
    if (dump->table)
        return sr_table_add(dump->table, row.cells, err);
    if (dump->call->out.format == SR_FORMAT_JSON)
        put_json(dump->call->out.file, &row);
    else
        put_text(dump->call, &row);
    return sr_console_check(&dump->call->out, err);
}

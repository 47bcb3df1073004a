#include "report/import/binary/perf_guess.h"

#define COMM_BYTES 16
#define COMMON_PID_OFFSET 4
#define MAX_SAMPLES 100000
#define MAX_PRIORITY 140

/* Fields, a letter each: a name, one that lies after the fields, a tid, a priority, a state, a CPU,
 * and the "success" of wakeups before Linux 5.14. */
struct layout {
    uint32_t type;
    uint32_t start, long_bytes; /* PREEMPT_RT adds to the fields that come first. */
    const char *fields;
};

static const struct layout layouts[SR_PERF_LAYOUTS] = {
    {SR_EVENT_SWITCH, 8, 8, "ntpsntp"},  {SR_EVENT_SWITCH, 8, 4, "ntpsntp"},
    {SR_EVENT_SWITCH, 12, 8, "ntpsntp"}, {SR_EVENT_SWITCH, 12, 4, "ntpsntp"},
    {SR_EVENT_WAKING, 8, 4, "ntp1c"},    {SR_EVENT_WAKING, 8, 4, "ntpc"},
    {SR_EVENT_WAKING, 12, 4, "ntp1c"},   {SR_EVENT_WAKING, 12, 4, "ntpc"},
    {SR_EVENT_MIGRATE, 8, 4, "ntpcc"},   {SR_EVENT_MIGRATE, 12, 4, "ntpcc"},
    {SR_EVENT_MIGRATE, 8, 4, "ltpcc"},   {SR_EVENT_MIGRATE, 12, 4, "ltpcc"},
};

static struct sr_field_place next_place(const struct layout *layout, char field, uint32_t *offset)
{
    uint32_t size = field == 'n' ? COMM_BYTES : field == 's' ? layout->long_bytes : 4;

    *offset += field == 's' ? *offset % size : 0;
    *offset += size;
    return (struct sr_field_place){*offset - size, size, SR_PLACE_HERE};
}

static bool field_fits(char field, struct sr_bytes raw, struct sr_field_place place)
{
    sr_bytes_take(&raw, place.offset);
    raw = sr_bytes_part(&raw, place.size);
    if (field == 'n' || raw.failed)
        return !raw.failed && memchr(raw.at, 0, raw.size);

    uint64_t value = sr_bytes_number(&raw, place.size);

    switch (field) {
    case 'l':
        return (value & 0xffff) == place.offset + 5 * 4;
    case 't':
        return value < SR_MAX_TIDS;
    case 'p':
        return (uint32_t)(value + 1) <= MAX_PRIORITY + 1;
    case 's':
        return value <= UINT16_MAX;
    case 'c':
        return value < SR_MAX_CPUS;
    default:
        return value == 1;
    }
}

static bool is_about_itself(const struct layout *layout, struct sr_bytes raw)
{
    return memcmp(raw.at + COMMON_PID_OFFSET, raw.at + layout->start + COMM_BYTES, 4) == 0;
}

static bool fits(const struct layout *layout, struct sr_bytes raw)
{
    uint32_t offset = layout->start;

    for (const char *field = layout->fields; *field; field++)
        if (!field_fits(*field, raw, next_place(layout, *field, &offset)))
            return false;
    if (layout->type == SR_EVENT_SWITCH)
        return is_about_itself(layout, raw);
    /* perf pads the bytes and their size to a whole word. */
    return *layout->fields == 'l' || raw.size == (offset + 4 + 7) / 8 * 8 - 4;
}

void sr_perf_shape_see(struct sr_perf_shape *shape, struct sr_bytes raw)
{
    bool about_itself = false;

    if (shape->samples == MAX_SAMPLES)
        return;
    shape->samples++;
    for (size_t i = 0; i < SR_PERF_LAYOUTS; i++) {
        if (!fits(&layouts[i], raw))
            continue;
        shape->fits[i]++;
        about_itself |= layouts[i].type == SR_EVENT_WAKING && is_about_itself(&layouts[i], raw);
    }
    shape->about_itself += about_itself;
}

/* The first that all but a few damaged samples fit; or NULL. A start of 0 is any. */
static const struct layout *layout_of(const struct sr_perf_shape *shape, uint32_t type,
                                      uint32_t start)
{
    for (size_t i = 0; shape && shape->samples && i < SR_PERF_LAYOUTS; i++)
        if (layouts[i].type == type && (!start || layouts[i].start == start) &&
            shape->fits[i] >= shape->samples - shape->samples / 100)
            return &layouts[i];
    return NULL;
}

static const struct sr_perf_shape *shape_of(const struct sr_perf_file *file,
                                            const struct sr_perf_shape *shapes, uint64_t id)
{
    for (size_t i = 0; i < file->events.count; i++)
        if (file->events.items[i].type == SR_PERF_TYPE_TRACEPOINT &&
            file->events.items[i].config == id)
            return &shapes[i];
    return NULL;
}

static void add_format(struct sr_perf_file *file, const char *event, uint64_t id,
                       const struct layout *layout)
{
    static const char *const switch_names[] = {"prev_comm", "prev_pid", "prev_prio", "prev_state",
                                               "next_comm", "next_pid", "next_prio"};
    static const char *const other_names[] = {"comm", "pid", "prio", "orig_cpu", "dest_cpu"};
    char format[1024];
    uint32_t offset = layout ? layout->start : 0;
    int size = snprintf(format, sizeof(format),
                        "name: %s\nID: %u\nfield:char common_flags; offset:2; size:1;\n"
                        "field:int common_pid; offset:%d; size:4;\n",
                        event, (unsigned)id, COMMON_PID_OFFSET);

    for (size_t i = 0; layout && layout->fields[i]; i++) {
        struct sr_field_place place = next_place(layout, layout->fields[i], &offset);
        const char *name = layout->type == SR_EVENT_SWITCH ? switch_names[i] : other_names[i];

        if (layout->type == SR_EVENT_WAKING && layout->fields[i] == 'c')
            name = "target_cpu";
        size += snprintf(format + size, sizeof(format) - (size_t)size,
                         "field:%s %s; offset:%u; size:%u;\n",
                         layout->fields[i] == 'l' ? "__data_loc" : "int", name,
                         (unsigned)place.offset, (unsigned)place.size);
    }
    if (layout && id < SR_TRACEPOINT_IDS)
        sr_tracepoints_add(&file->tracepoints, (struct sr_slice){format, (size_t)size});
}

/* The events of a thread's exit, on the other side, have the same shape. They are far fewer. */
static bool is_waking(const struct sr_perf_shape *shape, const struct sr_perf_shape *switches)
{
    return shape && shape->samples >= switches->samples / 20 &&
           shape->about_itself <= shape->samples / 2;
}

static void add_neighbours(struct sr_perf_file *file, const struct sr_perf_shape *shapes,
                           uint64_t id, const struct sr_perf_shape *switches)
{
    static const char *const wakings[] = {"sched_wakeup_new", "sched_wakeup", "sched_waking"};
    uint32_t start = layout_of(switches, SR_EVENT_SWITCH, 0)->start;

    /* gcc and clang number them in opposite orders. */
    for (int side = 1; side >= -1; side -= 2) {
        uint64_t step = (uint64_t)(int64_t)side;
        const struct layout *layout = NULL;

        for (uint64_t distance = 2; distance <= 3 && !layout; distance++)
            if (is_waking(shape_of(file, shapes, id + distance * step), switches))
                layout =
                    layout_of(shape_of(file, shapes, id + distance * step), SR_EVENT_WAKING, start);
        if (!layout)
            continue;
        for (size_t i = 0; i < SR_COUNT(wakings); i++)
            if (layout_of(shape_of(file, shapes, id + (i + 1) * step), SR_EVENT_WAKING, start))
                add_format(file, wakings[i], id + (i + 1) * step, layout);
        add_format(file, "sched_migrate_task", id - step,
                   layout_of(shape_of(file, shapes, id - step), SR_EVENT_MIGRATE, start));
        return;
    }
}

void sr_perf_guess_formats(struct sr_perf_file *file, const struct sr_perf_shape *shapes)
{
    for (size_t i = 0; i < file->events.count; i++) {
        const struct layout *layout = layout_of(&shapes[i], SR_EVENT_SWITCH, 0);

        if (!layout)
            continue;
        add_format(file, "sched_switch", file->events.items[i].config, layout);
        add_neighbours(file, shapes, file->events.items[i].config, &shapes[i]);
        return;
    }
}

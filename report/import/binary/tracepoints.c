#include "report/import/binary/tracepoints.h"

#include "report/import/letters.h"

#include <stdio.h>

#define MAX_FORMAT_BYTES 65536 /* The rest of a longer one is not looked at. */

_Static_assert(SR_TRACEPOINT_STACK < 64, "each type has a bit");

struct event_fields {
    const char *event;
    uint32_t type;
    const char *fields[SR_SLOTS];
};

/* clang-format off */
#define WAKING {"pid", NULL, "target_cpu", NULL, "comm"}
#define WORK {NULL, NULL, "work", "function"}

static const struct event_fields meanings[] = {
    {"sched_switch", SR_EVENT_SWITCH,
     {"prev_pid", "next_pid", "prev_state", NULL, "prev_comm", "next_comm"}},
    {"sched_waking", SR_EVENT_WAKING, WAKING},
    {"sched_wakeup", SR_EVENT_WAKEUP, WAKING},
    {"sched_wakeup_new", SR_EVENT_WAKEUP_NEW, WAKING},
    {"sched_migrate_task", SR_EVENT_MIGRATE, {"pid", NULL, "orig_cpu", "dest_cpu", "comm"}},
    {"sched_process_fork", SR_EVENT_FORK,
     {"child_pid", "parent_pid", NULL, NULL, "child_comm", "parent_comm"}},
    {"task_newtask", SR_EVENT_FORK, {"pid", NULL, "clone_flags", NULL, "comm"}},
    {"sched_process_exec", SR_EVENT_EXEC, {"pid", "old_pid"}},
    {"sched_process_exit", SR_EVENT_EXIT, {"pid", NULL, NULL, NULL, "comm"}},
    {"task_rename", SR_EVENT_RENAME, {"pid", NULL, NULL, NULL, "newcomm", "oldcomm"}},
    {"irq_handler_entry", SR_EVENT_IRQ_ENTRY, {NULL, NULL, "irq", NULL, "name"}},
    {"irq_handler_exit", SR_EVENT_IRQ_EXIT, {NULL, NULL, "irq"}},
    {"softirq_raise", SR_EVENT_SOFTIRQ_RAISE, {NULL, NULL, "vec"}},
    {"softirq_entry", SR_EVENT_SOFTIRQ_ENTRY, {NULL, NULL, "vec"}},
    {"softirq_exit", SR_EVENT_SOFTIRQ_EXIT, {NULL, NULL, "vec"}},
    {"workqueue_queue_work", SR_EVENT_WORK_QUEUE, WORK},
    {"workqueue_activate_work", SR_RECORD_WORK_ACTIVATE, WORK},
    {"workqueue_execute_start", SR_EVENT_WORK_START, WORK},
    {"workqueue_execute_end", SR_EVENT_WORK_END, {NULL, NULL, "work"}},
    {"contention_begin", SR_EVENT_LOCK_BEGIN, {NULL, NULL, "lock_addr", "flags"}},
    {"contention_end", SR_EVENT_LOCK_END, {NULL, NULL, "lock_addr"}},
    {"hrtimer_expire_entry", SR_RECORD_TIMER_ENTRY, {NULL}},
    {"hrtimer_expire_exit", SR_RECORD_TIMER_EXIT, {NULL}},
    {"timer_expire_entry", SR_RECORD_TIMER_ENTRY, {NULL}},
    {"timer_expire_exit", SR_RECORD_TIMER_EXIT, {NULL}},
    {"kernel_stack", SR_TRACEPOINT_STACK, {NULL, NULL, "size", NULL, "caller"}},
};
/* clang-format on */

void sr_tracepoints_free(struct sr_tracepoints *tracepoints)
{
    sr_array_free(&tracepoints->known);
}

static uint32_t number_after(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    uint64_t number;

    if (!at)
        return 0;
    at += strlen(key) + strspn(at + strlen(key), " ");
    return sr_take_decimal(&at, UINT32_MAX, &number) ? (uint32_t)number : 0;
}

/* "field:char prev_comm[16];	offset:8;	size:16;	signed:1;" */
static struct sr_field_place place_of(const char *format, const char *name)
{
    size_t size = name ? strlen(name) : 0;

    for (const char *at = format; name && (at = strstr(at, "field:")); at++) {
        char line[256];

        snprintf(line, sizeof(line), "%.*s", (int)sizeof(line) - 1, at);
        line[strcspn(line, "\n")] = '\0';

        const char *end = line + strcspn(line, ";");

        if (end[-1] == ']' && strrchr(line, '[') && strrchr(line, '[') < end)
            end = strrchr(line, '[');
        if ((size_t)(end - line) <= size || memcmp(end - size, name, size) != 0 ||
            !strchr(" *", *(end - size - 1)))
            continue;
        return (struct sr_field_place){number_after(line, "offset:"), number_after(line, "size:"),
                                       strstr(line, "__data_loc")  ? SR_PLACE_FROM_START
                                       : strstr(line, "__rel_loc") ? SR_PLACE_FROM_FIELD
                                                                   : SR_PLACE_HERE};
    }
    return (struct sr_field_place){0};
}

/* The format prints the state with a table: { 0x01, "S" }, { 0x02, "D" }, one bit after another. */
static void read_letters(const char *format, struct sr_tracepoint *tracepoint)
{
    const char *at = strstr(format, "__print_flags(");

    while (at && tracepoint->letter_count < SR_COUNT(tracepoint->letters) &&
           (at = strchr(at, '{'))) {
        char *end;
        unsigned long long bit = strtoull(at + 1, &end, 0);
        const char *quote = strchr(at, '"');
        uint32_t letters = 0;

        if (!quote || (end != at + 1 && *end == ',' && bit != 1ULL << tracepoint->letter_count))
            break;
        sr_letters_parse((struct sr_slice){quote + 1, strcspn(quote + 1, "\"")}, false, &letters);
        tracepoint->letters[tracepoint->letter_count++] = (uint16_t)letters;
        at = quote;
    }
}

/* x86 has a pair of events for each vector, such as local_timer_entry and local_timer_exit. */
static void read_vector(struct sr_tracepoints *tracepoints, const char *format,
                        struct sr_slice name, struct sr_tracepoint *tracepoint)
{
    if (!strstr(format, "print fmt: \"vector=%d\""))
        return;
    if (sr_slice_drop_suffix(&name, "_entry"))
        tracepoint->type = SR_EVENT_IRQ_ENTRY;
    else if (sr_slice_drop_suffix(&name, "_exit"))
        tracepoint->type = SR_EVENT_IRQ_EXIT;
    tracepoint->slots[SR_SLOT_VALUE] = place_of(format, "vector");
    tracepoint->vector_name = sr_builder_name(tracepoints->builder, name);
}

static void add(struct sr_tracepoints *tracepoints, const char *format)
{
    struct sr_tracepoint tracepoint = {0};
    uint32_t id = number_after(format, "\nID:");

    if (strncmp(format, "name: ", 6) != 0 || id >= SR_TRACEPOINT_IDS || !id ||
        tracepoints->index[id])
        return;

    struct sr_slice name = {format + 6, strcspn(format + 6, "\n")};

    for (const struct event_fields *meaning = meanings; meaning < meanings + SR_COUNT(meanings);
         meaning++) {
        if (!sr_slice_is(name, meaning->event))
            continue;
        tracepoint.type = meaning->type;
        for (size_t slot = 0; slot < SR_SLOTS; slot++)
            tracepoint.slots[slot] = place_of(format, meaning->fields[slot]);
    }
    if (!tracepoint.type)
        read_vector(tracepoints, format, name, &tracepoint);
    if (!tracepoint.type)
        return;
    if (tracepoint.type == SR_EVENT_SWITCH)
        read_letters(format, &tracepoint);
    tracepoint.tid = place_of(format, "common_pid");
    tracepoint.flags = place_of(format, "common_flags");
    tracepoints->types |= UINT64_C(1) << tracepoint.type;
    if (sr_array_push(&tracepoints->known, tracepoint))
        tracepoints->index[id] = (uint16_t)tracepoints->known.count;
    else
        tracepoints->out_of_memory = true;
}

static void terminate(struct sr_slice text, char *copy)
{
    text.size = SR_MIN(text.size, MAX_FORMAT_BYTES - 1);
    memcpy(copy, text.text, text.size);
    copy[text.size] = '\0';
}

void sr_tracepoints_add(struct sr_tracepoints *tracepoints, struct sr_slice format)
{
    char text[MAX_FORMAT_BYTES];

    terminate(format, text);
    add(tracepoints, text);
}

bool sr_tracing_open(struct sr_scanner *scanner, char *version, size_t capacity,
                     uint32_t *page_bytes)
{
    struct sr_bytes magic = sr_scanner_take(scanner, 10);

    if (magic.failed || memcmp(magic.at, "\x17\x08\x44tracing", 10) != 0)
        return false;
    sr_scanner_string(scanner, version, capacity);
    scanner->view->is_big_endian = sr_scanner_number(scanner, 1) != 0;
    sr_scanner_number(scanner,
                      1); /* The size of the recorder's long, which may not be the kernel's. */
    *page_bytes = (uint32_t)sr_scanner_number(scanner, 4);
    return !sr_scanner_failed(scanner);
}

static struct sr_slice take_text(struct sr_scanner *scanner)
{
    struct sr_bytes bytes = sr_scanner_sized(scanner, 8);

    return sr_text_in(bytes.at, bytes.size);
}

void sr_tracepoints_read_headers(struct sr_tracepoints *tracepoints, struct sr_scanner *scanner)
{
    char text[MAX_FORMAT_BYTES];

    sr_scanner_take(scanner, sizeof("header_page"));
    terminate(take_text(scanner), text);
    tracepoints->page_time = place_of(text, "timestamp");
    tracepoints->page_size = place_of(text, "commit");
    tracepoints->page_data = place_of(text, "data");
    sr_scanner_take(scanner, sizeof("header_event"));
    take_text(scanner);
}

void sr_tracepoints_read_formats(struct sr_tracepoints *tracepoints, struct sr_scanner *scanner)
{
    for (uint64_t left = sr_scanner_number(scanner, 4); left && !sr_scanner_failed(scanner); left--)
        sr_tracepoints_add(tracepoints, take_text(scanner));
}

void sr_tracepoints_read_systems(struct sr_tracepoints *tracepoints, struct sr_scanner *scanner)
{
    char name[256];

    for (uint64_t left = sr_scanner_number(scanner, 4); left && !sr_scanner_failed(scanner);
         left--) {
        sr_scanner_string(scanner, name, sizeof(name));
        sr_tracepoints_read_formats(tracepoints, scanner);
    }
}

static uint64_t number_at(struct sr_bytes *raw, struct sr_field_place place)
{
    if (place.size > 8 || place.offset > raw->size || place.size > raw->size - place.offset) {
        raw->failed = true;
        return 0;
    }
    return sr_load(raw->at + place.offset, place.size, raw->is_big_endian);
}

static struct sr_slice text_at(struct sr_bytes *raw, struct sr_field_place place)
{
    uint64_t offset = place.offset, size = place.size;

    if (place.kind != SR_PLACE_HERE) {
        uint64_t location = number_at(raw, place);

        offset = (location & 0xffff) + (place.kind == SR_PLACE_FROM_FIELD ? offset + size : 0);
        size = location >> 16 & 0xffff;
    }
    if (offset > raw->size) {
        raw->failed = true;
        return (struct sr_slice){0};
    }
    return sr_text_in(raw->at + offset, (size_t)SR_MIN(size, raw->size - offset));
}

/* Above the bits that have letters, any means preemption. */
static uint32_t letters_of(const struct sr_tracepoint *tracepoint, uint64_t bits)
{
    uint32_t letters = bits >> tracepoint->letter_count ? SR_LETTER_PLUS : 0;

    if (tracepoint->letter_count < 7)
        return sr_letters_of_bits(bits);
    /* Before Linux 4.14 some tables stop short of the bit of an idle sleep. */
    if (letters && bits & ((1U << tracepoint->letter_count) - 1))
        letters = sr_letters_of_bits(bits) & SR_LETTER_NO_LOAD;
    for (unsigned bit = 0; bit < tracepoint->letter_count && bits >> bit; bit++)
        letters |= bits >> bit & 1 ? tracepoint->letters[bit] : 0;
    return letters;
}

bool sr_tracepoint_decode(const struct sr_tracepoints *tracepoints,
                          const struct sr_tracepoint *tracepoint, struct sr_bytes raw,
                          struct sr_tracer_record *record)
{
    struct sr_tracepoint_fields fields = {0};
    uint32_t type = tracepoint->type;

    record->type = (uint8_t)type;
    for (unsigned slot = 0; slot < SR_SLOTS; slot++) {
        if (!tracepoint->slots[slot].size)
            continue;
        fields.present |= 1U << slot;
        if (slot < SR_SLOT_NAME)
            fields.numbers[slot] = number_at(&raw, tracepoint->slots[slot]);
        else
            fields.names[slot - SR_SLOT_NAME] = text_at(&raw, tracepoint->slots[slot]);
    }
    if (tracepoint->tid.size)
        record->tid = (uint32_t)number_at(&raw, tracepoint->tid);
    if (tracepoint->flags.size)
        record->context = (uint8_t)sr_context_of_flags(number_at(&raw, tracepoint->flags));
    if (raw.failed)
        return false;
    if ((type == SR_EVENT_WORK_QUEUE || type == SR_EVENT_WORK_START ||
         type == SR_RECORD_WORK_ACTIVATE) &&
        fields.numbers[SR_SLOT_OTHER_VALUE])
        fields.names[0] = tracepoints->namer.name(tracepoints->namer.context,
                                                  fields.numbers[SR_SLOT_OTHER_VALUE]);
    sr_fields_fill(&fields, tracepoints->builder, record);
    if (type == SR_EVENT_SWITCH)
        record->values[0] = letters_of(tracepoint, fields.numbers[SR_SLOT_VALUE]);
    if (tracepoint->vector_name) {
        record->values[0] += SR_IRQ_VECTOR_BASE;
        record->names[0] = tracepoint->vector_name;
    }
    return type != SR_EVENT_SWITCH || (fields.present >> SR_SLOT_VALUE & 1);
}

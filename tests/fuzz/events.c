/* Any events in any order, through the writer to every report. The file is always well formed
 * and the schedule hardly ever legal, which reaches far more of the replay than a changed file
 * does. SCHEDREC_FUZZ_SAVE names a file to keep the trace in. */
#include "base/array.h"
#include "format/codec/bytes.h"
#include "format/schema.h"
#include "format/writer.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

#define START_NS 1000
#define FEW 6 /* Of threads, CPUs and stacks, so that events meet. */

static const char *const texts[] = {"a", "/a", "/a/b", "0-3", "\033[2J\n;\"<\xff", "", "/"};

static void define(struct sr_dict *dict)
{
    uint32_t frames[FEW];

    for (size_t i = 0; i < SR_COUNT(texts); i++)
        sr_dict_add_string(dict, texts[i], strlen(texts[i]));
    for (uint32_t i = 0; i < FEW; i++) {
        struct sr_module module = {.path = 1 + i, .kind = i % 2};
        struct sr_frame frame = {i, sr_dict_add_module(dict, &module), i, i % 3};

        frames[i] = sr_dict_add_frame(dict, &frame);
        sr_dict_add_stack(dict, i ? SR_STACK_COMPLETE : SR_STACK_SHED, frames, i);
    }
}

/* Small numbers mostly, but any magnitude up to 2^63. */
static uint64_t magnitude(uint8_t byte)
{
    return byte < 128 ? byte : (UINT64_C(1) << (byte - 128) / 2) - byte % 2;
}

static uint32_t cpu_or_none(uint8_t byte)
{
    return byte >= 240 ? SR_NO_CPU : byte == 239 ? SR_MAX_CPUS - 1 : byte % FEW;
}

static uint64_t value_for(const struct sr_field *field, uint8_t byte)
{
    switch (field->kind) {
    case SR_FIELD_NUMBER:
    case SR_FIELD_PRIVATE_NUMBER:
        return magnitude(byte) % SR_MAX_TIME_NS;
    case SR_FIELD_SIGNED:
        return magnitude(byte);
    case SR_FIELD_CHOICE:
        return sr_name_at(field->names, byte % 16) ? byte % 16 : 0;
    case SR_FIELD_FLAGS:
        return byte;
    case SR_FIELD_TID:
        return byte >= 240 ? SR_NO_TID : byte % FEW;
    case SR_FIELD_CPU:
        return cpu_or_none(byte);
    default:
        return byte % (FEW + 1);
    }
}

static uint8_t take(struct sr_cursor *input)
{
    return (uint8_t)sr_take_fixed(input, 1);
}

static bool write_events(struct sr_cursor *input, struct sr_writer *writer, struct sr_error *err)
{
    int64_t now_ns = START_NS - 2;

    while (sr_cursor_left(input) && !input->failed) {
        struct sr_event event = {.type = take(input) % SR_EVENT_TYPES};
        uint8_t step = take(input);

        now_ns += (int64_t)(step < 128 ? step * step * step : magnitude(step) % (1ULL << 44));
        if (!sr_is_event_type(event.type)) {
            sr_writer_break_segment(writer);
            if (!sr_writer_end_round(writer, now_ns, err))
                return false;
            continue;
        }
        event.time_ns = now_ns;
        event.cpu = cpu_or_none(take(input));
        for (const struct sr_field *field = sr_schema[event.type].fields; field->name; field++)
            sr_field_set(field, &event, value_for(field, take(input)));
        if (!sr_writer_add(writer, &event, 1, err))
            return false;
    }
    return sr_writer_finish(writer, SR_MAX(now_ns, START_NS), err);
}

static void save(const struct sr_fuzz_bytes *trace)
{
    const char *path = getenv("SCHEDREC_FUZZ_SAVE");
    FILE *file = path ? fopen(path, "wb") : NULL;

    if (file) {
        fwrite(trace->bytes, 1, trace->size, file);
        fclose(file);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sr_cursor input = sr_cursor_of(data, size);
    struct sr_header header = {.start_ns = START_NS};
    struct sr_fuzz_bytes trace = {0};
    FILE *file = open_memstream(&trace.bytes, &trace.size);
    struct sr_writer_options options = {.sink = sr_sink_of_file(file)};
    struct sr_dict *dict = sr_dict_new();
    struct sr_writer *writer = NULL;
    struct sr_error err;

    header.classes = SR_CLASS_ALL & ~(uint32_t)take(&input);
    header.facts = SR_FACT_ALL & ~(uint32_t)sr_take_fixed(&input, 2);
    define(dict);
    bool written = sr_writer_open(&header, dict, &options, &writer, &err) &&
                   write_events(&input, writer, &err);
    sr_writer_free(writer);
    sr_dict_free(dict);
    fclose(file);
    save(&trace);
    if (written)
        sr_fuzz_reports(trace.bytes, trace.size);
    free(trace.bytes);
    return 0;
}

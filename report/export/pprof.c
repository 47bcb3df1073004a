/* A gzipped pprof profile of time by thread and stack. The numbers are profile.proto's. */
#include "report/export/export.h"
#include "report/export/proto.h"
#include "report/input/clocks.h"
#include "report/print/frames.h"
#include "report/tables/survey.h"
#include "report/words/object.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define GZIP_MEMORY_LEVEL 8
#define GZIP_UNKNOWN_SYSTEM 255
#define FLUSH_BYTES 65536
#define ONLY_MAPPING 1
/* Past this many, threads' names are forgotten, and the string table may repeat one. */
#define MAX_REMEMBERED_NAMES 32768

/* clang-format off */
enum {
    PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE = 2, PROFILE_MAPPING = 3, PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5, PROFILE_STRING = 6, PROFILE_TIME = 9, PROFILE_DURATION = 10,
    TYPE_NAME = 1, TYPE_UNIT = 2,
    SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2, SAMPLE_LABEL = 3,
    LABEL_KEY = 1, LABEL_TEXT = 2, LABEL_NUMBER = 3,
    MAPPING_ID = 1, MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4, LINE_FUNCTION = 1,
    FUNCTION_ID = 1, FUNCTION_NAME = 2,
};
/* clang-format on */

struct sample_key {
    uint32_t thread, kernel_stack, user_stack, state;
    struct sr_object_key object;
};

struct sample_values {
    int64_t count, total_ns;
};

/* A string's index in the table. One that names a function is also its id, and its location's. */
struct table_string {
    uint64_t index;
    bool is_function;
};

struct pprof_exporter {
    struct sr_survey survey;
    enum sr_pprof_kind profile;
    struct sr_totals paths; /* Of the file being read. */
    struct sr_map entries;  /* By id in survey.names. */
    struct sr_map names;    /* Of the file being read: the index of a thread's name, by its id. */
    uint64_t string_count;
    struct sr_proto proto, sample;
    z_stream stream;
    FILE *file;
};

static void add_figures(void *sum, const void *part)
{
    struct sample_values *figures = sum;
    const struct sample_values *more = part;

    figures->count += more->count;
    figures->total_ns = sr_add_ns(figures->total_ns, more->total_ns);
}

static bool charge(struct pprof_exporter *exporter, const struct sample_key *path, uint32_t count,
                   int64_t ns)
{
    struct sample_values *figures;

    sr_totals_allow_for(&exporter->paths, sr_replay_thread_count(exporter->survey.replay));
    figures = sr_totals_put(&exporter->paths, path);
    if (figures)
        add_figures(figures, &(struct sample_values){count, ns});
    return figures != NULL;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct pprof_exporter *exporter = context;
    bool *counted = interval->thread->data;
    int64_t ns = sr_window_overlap(exporter->survey.window, interval->start_ns, interval->end_ns);
    const struct sr_interval estimate = sr_interval_for_totals(interval);
    const struct sample_key path = {interval->thread->index, estimate.kernel_stack,
                                    estimate.user_stack, interval->state,
                                    sr_object_key_of(interval->object, false)};

    if (interval->state == SR_RUNNING || interval->state == SR_UNKNOWN) {
        *counted = false;
        return true;
    }
    if (!ns || (exporter->profile == SR_PROFILE_DELAY && interval->state != SR_RUNNABLE) ||
        !sr_survey_has_cpu(&exporter->survey, interval->cpu))
        return true;

    bool counts = !*counted;

    *counted = true;
    return charge(exporter, &path, counts, ns);
}

static bool on_sample(void *context, const struct sr_thread *thread, const struct sr_event *event)
{
    struct pprof_exporter *exporter = context;
    const struct sample_key path = {thread ? thread->index : 0,
                                    event->sample.kernel_stack,
                                    event->sample.user_stack,
                                    SR_RUNNING,
                                    {0}};

    return !thread || !sr_window_holds(exporter->survey.window, event->time_ns) ||
           !sr_survey_has_cpu(&exporter->survey, event->cpu) ||
           charge(exporter, &path, sr_sample_weight(&event->sample), 0);
}

static uint64_t put_string(struct pprof_exporter *exporter, const char *text)
{
    sr_proto_text(&exporter->proto, PROFILE_STRING, text);
    return exporter->string_count++;
}

/* Adds the text to the profile's string table, if it is new. NULL if memory ran out. */
static struct table_string *entry_of(struct pprof_exporter *exporter, const char *text)
{
    uint32_t id = sr_survey_text(&exporter->survey, text);
    size_t count = exporter->entries.count;
    struct table_string *entry = sr_survey_put(&exporter->survey, &exporter->entries, &id);

    if (entry && exporter->entries.count > count)
        entry->index = put_string(exporter, text);
    return entry;
}

static uint64_t index_of(struct pprof_exporter *exporter, const char *text)
{
    const struct table_string *entry = entry_of(exporter, text);

    return entry ? entry->index : 0;
}

static uint64_t index_of_name(struct pprof_exporter *exporter, uint32_t id_in_file)
{
    const char *name = sr_dict_string(exporter->survey.input->dict, id_in_file);
    uint64_t *index;

    if (!name || !*name)
        return 0;
    if (exporter->names.count == MAX_REMEMBERED_NAMES)
        sr_map_clear(&exporter->names);
    index = sr_survey_put(&exporter->survey, &exporter->names, &id_in_file);
    if (index && !*index)
        *index = put_string(exporter, name);
    return index ? *index : 0;
}

static void add_location(struct pprof_exporter *exporter, const char *function)
{
    struct sr_proto *proto = &exporter->proto;
    struct table_string *entry = entry_of(exporter, function);

    if (!entry)
        return;
    sr_proto_uint(&exporter->sample, SAMPLE_LOCATION, entry->index);
    if (entry->is_function)
        return;
    entry->is_function = true;

    size_t mark = sr_proto_begin(proto, PROFILE_FUNCTION);

    sr_proto_uint(proto, FUNCTION_ID, entry->index);
    sr_proto_uint(proto, FUNCTION_NAME, entry->index);
    sr_proto_end(proto, mark);
    mark = sr_proto_begin(proto, PROFILE_LOCATION);
    sr_proto_uint(proto, LOCATION_ID, entry->index);
    sr_proto_uint(proto, LOCATION_MAPPING, ONLY_MAPPING);

    size_t line = sr_proto_begin(proto, LOCATION_LINE);

    sr_proto_uint(proto, LINE_FUNCTION, entry->index);
    sr_proto_end(proto, line);
    sr_proto_end(proto, mark);
}

static void add_stack(struct pprof_exporter *exporter, uint32_t stack)
{
    const struct sr_dict *dict = exporter->survey.input->dict;
    struct sr_frame_label label;

    for (size_t i = 0; i < sr_stack_depth(dict, stack); i++)
        add_location(exporter, sr_stack_name_at(dict, stack, i, &label));
    if (sr_stack_mark(dict, stack, &label))
        add_location(exporter, label.text);
}

static void add_label(struct pprof_exporter *exporter, const char *key, unsigned field,
                      uint64_t value)
{
    size_t mark = sr_proto_begin(&exporter->sample, SAMPLE_LABEL);

    sr_proto_uint(&exporter->sample, LABEL_KEY, index_of(exporter, key));
    sr_proto_uint(&exporter->sample, field, value);
    sr_proto_end(&exporter->sample, mark);
}

static void add_object(struct pprof_exporter *exporter, const struct sr_object_key *object)
{
    struct sr_phrase phrase = {0};
    char *words = NULL;

    sr_say_object_key(&phrase, exporter->survey.input->dict, object);
    if (sr_phrase_take(&phrase, &words))
        add_label(exporter, "object", LABEL_TEXT, index_of(exporter, words));
    else
        exporter->proto.failed = true;
    free(words);
}

static void put_sample(struct pprof_exporter *exporter, const struct sr_thread_record *thread,
                       const struct sample_key *path, struct sample_values figures)
{
    const struct sr_survey *survey = &exporter->survey;
    const char *host = sr_header_get(survey->input->header, "host");
    struct sr_proto *sample = &exporter->sample;

    if (exporter->profile == SR_PROFILE_ON_CPU)
        figures.total_ns =
            SR_MIN(figures.count, UINT32_MAX) * sr_sample_period_ns(survey->input->header);
    sample->bytes.count = 0;

    size_t mark = sr_proto_begin(sample, PROFILE_SAMPLE);

    add_stack(exporter, path->kernel_stack);
    add_stack(exporter, path->user_stack);
    /* pprof leaves a sample with no frames out of its listings. */
    if (sample->bytes.count == mark)
        add_location(exporter, "[no stack]");
    sr_proto_int(sample, SAMPLE_VALUE, figures.count);
    sr_proto_int(sample, SAMPLE_VALUE, figures.total_ns);
    add_label(exporter, "thread", LABEL_TEXT, index_of_name(exporter, thread->name));
    add_label(exporter, "tid", LABEL_NUMBER, thread->tid);
    add_label(exporter, "state", LABEL_TEXT, index_of(exporter, sr_state_names[path->state]));
    if (sr_object_key_is_set(&path->object))
        add_object(exporter, &path->object);
    if (host)
        add_label(exporter, "host", LABEL_TEXT, index_of(exporter, host));
    sr_proto_end(sample, mark);
    sr_proto_append(&exporter->proto, sample);
}

static void flush(struct pprof_exporter *exporter, int mode)
{
    z_stream *stream = &exporter->stream;
    unsigned char block[16384];

    stream->next_in = exporter->proto.bytes.items;
    stream->avail_in = (uInt)exporter->proto.bytes.count;
    do {
        stream->next_out = block;
        stream->avail_out = sizeof(block);
        deflate(stream, mode);
        fwrite(block, 1, sizeof(block) - stream->avail_out, exporter->file);
    } while (stream->avail_out == 0);
    exporter->proto.bytes.count = 0;
}

static bool collect_path(void *context, const void *key, const void *figures, struct sr_error *err)
{
    struct pprof_exporter *exporter = context;
    const struct sample_key *path = key;
    struct sr_thread_record thread = sr_thread_log_get(&exporter->survey.threads, path->thread);

    if (thread.selected)
        put_sample(exporter, &thread, path, *(const struct sample_values *)figures);
    if (exporter->proto.bytes.count >= FLUSH_BYTES)
        flush(exporter, Z_NO_FLUSH);
    return !exporter->proto.failed || sr_fail_memory(err);
}

static bool collect(void *context, struct sr_error *err)
{
    struct pprof_exporter *exporter = context;
    const struct sr_survey *survey = &exporter->survey;
    int64_t wall_ns;

    sr_map_clear(&exporter->names);
    if (!sr_totals_drain(&exporter->paths, collect_path, exporter, err))
        return false;
    if (sr_survey_merges(survey))
        return true;
    sr_proto_int(&exporter->proto, PROFILE_DURATION, survey->input->to_ns - survey->input->from_ns);
    if (sr_wall_time(survey->input->reader, survey->input->from_ns, &wall_ns))
        sr_proto_int(&exporter->proto, PROFILE_TIME, wall_ns);
    return true;
}

static void put_type(struct pprof_exporter *exporter, const char *name, const char *unit)
{
    uint64_t name_index = index_of(exporter, name), unit_index = index_of(exporter, unit);
    size_t mark = sr_proto_begin(&exporter->proto, PROFILE_SAMPLE_TYPE);

    sr_proto_uint(&exporter->proto, TYPE_NAME, name_index);
    sr_proto_uint(&exporter->proto, TYPE_UNIT, unit_index);
    sr_proto_end(&exporter->proto, mark);
}

static void put_opening(struct pprof_exporter *exporter)
{
    static const char *const time_names[] = {"off_cpu", "delay", "cpu"};

    index_of(exporter, "");
    put_type(exporter, exporter->profile == SR_PROFILE_ON_CPU ? "samples" : "waits", "count");
    put_type(exporter, time_names[exporter->profile], "nanoseconds");

    /* This tells pprof not to look for binaries. */
    size_t mark = sr_proto_begin(&exporter->proto, PROFILE_MAPPING);

    sr_proto_uint(&exporter->proto, MAPPING_ID, ONLY_MAPPING);
    sr_proto_uint(&exporter->proto, MAPPING_HAS_FUNCTIONS, true);
    sr_proto_end(&exporter->proto, mark);
}

static bool put_profile(struct pprof_exporter *exporter, struct sr_error *err)
{
    struct sr_survey *survey = &exporter->survey;
    const struct sr_observer samples = {
        .context = exporter, .sample = on_sample, .gone = sr_survey_log_thread};
    const struct sr_observer waits = {.context = exporter,
                                      .thread_data_bytes = sizeof(bool),
                                      .interval = on_interval,
                                      .gone = sr_survey_log_thread};
    bool on_cpu = exporter->profile == SR_PROFILE_ON_CPU;

    put_opening(exporter);
    if (!sr_survey_run(survey, on_cpu ? &samples : &waits, collect, err))
        return false;
    if (on_cpu && !(survey->classes & SR_CLASS_SAMPLE))
        return sr_fail(err, SR_UNSUPPORTED,
                       "the trace has no samples; record them with " SR_REC_NAME " --sample HZ");
    if (!(survey->facts & (SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS)))
        sr_call_warn(survey->call, "stacks were not recorded");
    flush(exporter, Z_FINISH);
    return !(exporter->proto.failed || survey->out_of_memory) || sr_fail_memory(err);
}

bool sr_export_pprof(struct sr_call *call, enum sr_pprof_kind profile, FILE *file,
                     struct sr_error *err)
{
    gz_header header = {.os = GZIP_UNKNOWN_SYSTEM}; /* The same bytes on every system. */
    struct pprof_exporter exporter = {
        .profile = profile,
        .paths = SR_TOTALS(struct sample_key, struct sample_values, add_figures),
        .entries = SR_MAP(uint32_t, struct table_string),
        .names = SR_MAP(uint32_t, uint64_t),
        .file = file,
    };

    if (deflateInit2(&exporter.stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return sr_fail_memory(err);
    deflateSetHeader(&exporter.stream, &header);

    bool exported =
        sr_survey_open(&exporter.survey, call, NULL, err) && put_profile(&exporter, err);

    deflateEnd(&exporter.stream);
    sr_survey_close(&exporter.survey);
    sr_map_free(&exporter.entries);
    sr_map_free(&exporter.names);
    sr_array_free(&exporter.proto.bytes);
    sr_array_free(&exporter.sample.bytes);
    return exported;
}

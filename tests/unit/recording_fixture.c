#include "tests/unit/recording_fixture.h"

#include "format/reader.h"

#include <CUnit/Basic.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CPUS 4
#define THREADS 50
#define SWITCH_NS (FEED_ROUND_NS / FEED_ROUND_SWITCHES)

/* Scattered, so that rounds do not compress to nothing. */
static uint32_t tid_at(int64_t time_ns)
{
    return 1 + (uint32_t)((((uint64_t)time_ns * 0x9e3779b97f4a7c15U) >> 40) % THREADS);
}

bool feed_open(struct feed *feed, struct sr_sink sink, struct sr_error *err)
{
    struct sr_header header = {.start_ns = FEED_START_NS, .classes = SR_CLASS_SCHED};
    struct sr_writer_options options = {.sink = sink, .segment_ns = FEED_SEGMENT_NS};

    *feed = (struct feed){.dict = sr_dict_new(), .now_ns = FEED_START_NS};
    if (!feed->dict)
        return sr_fail_memory(err);
    return sr_writer_open(&header, feed->dict, &options, &feed->writer, err);
}

/* A stack of one frame, named after the round. Returns 0 if memory ran out. */
static uint32_t define_stack(struct sr_dict *dict, int64_t round_ns)
{
    struct sr_module module = {.path = sr_dict_add_string(dict, "/bin/fed", SIZE_MAX)};
    struct sr_frame frame = {.offset = (uint64_t)round_ns};
    uint32_t frame_id;

    frame.module = module.path ? sr_dict_add_module(dict, &module) : 0;
    frame.name = sr_dict_add_string(dict, sr_show_count(frame.offset).text, SIZE_MAX);
    frame_id = frame.module && frame.name ? sr_dict_add_frame(dict, &frame) : 0;
    return frame_id ? sr_dict_add_stack(dict, SR_STACK_COMPLETE, &frame_id, 1) : 0;
}

bool feed_round(struct feed *feed, struct sr_error *err)
{
    uint32_t stack = define_stack(feed->dict, feed->now_ns);

    if (!stack)
        return sr_fail_memory(err);
    for (uint32_t i = 0; i < FEED_ROUND_SWITCHES; i++, feed->now_ns += SWITCH_NS) {
        struct sr_event event = {.time_ns = feed->now_ns, .cpu = i % CPUS, .type = SR_EVENT_SWITCH};

        event.switched = (struct sr_switch){.prev_tid = tid_at(feed->now_ns - CPUS * SWITCH_NS),
                                            .next_tid = tid_at(feed->now_ns),
                                            .state = SR_TASK_SLEEPING,
                                            .user_stack = stack};
        if (!sr_writer_add(feed->writer, &event, 1, err))
            return false;
    }
    return sr_writer_end_round(feed->writer, feed->now_ns, err);
}

bool feed_finish(struct feed *feed, struct sr_error *err)
{
    return sr_writer_finish(feed->writer, feed->now_ns, err);
}

void feed_free(struct feed *feed)
{
    sr_writer_free(feed->writer);
    sr_dict_free(feed->dict);
}

static bool is_as_fed(const struct sr_dict *dict, const struct sr_event *event, int64_t time_ns)
{
    uint64_t round_ns = (uint64_t)(time_ns - time_ns % FEED_ROUND_NS);
    const struct sr_stack *stack = sr_dict_stack(dict, event->switched.user_stack);
    const struct sr_frame *frame = stack ? sr_dict_frame(dict, stack->frames[0]) : NULL;
    const char *name = frame ? sr_dict_string(dict, frame->name) : NULL;

    return event->time_ns == time_ns && event->switched.next_tid == tid_at(time_ns) && name &&
           strcmp(name, sr_show_count(round_ns).text) == 0;
}

static bool read_events(struct sr_reader *reader, struct reading *reading)
{
    const struct sr_event *events;
    struct sr_error err;
    size_t count;

    do {
        if (!sr_reader_read(reader, &events, &count, &err))
            return false;
        for (const struct sr_event *event = events; count && event < events + count; event++) {
            int64_t due_ns = reading->start_ns + (int64_t)reading->switches * SWITCH_NS;

            if (event->time_ns < reading->start_ns)
                continue;
            if (event->type != SR_EVENT_SWITCH || !is_as_fed(sr_reader_dict(reader), event, due_ns))
                return false;
            reading->switches++;
        }
    } while (count);
    return reading->switches == (uint64_t)((reading->end_ns - reading->start_ns) / SWITCH_NS);
}

struct reading read_back(const char *path)
{
    FILE *file = fopen(path, "rb");
    struct sr_reader *reader = NULL;
    struct reading reading = {0};
    struct sr_error err;

    if (file && sr_reader_open(file, &reader, &err)) {
        reading.finished = sr_reader_status(reader)->finished;
        reading.size = sr_reader_status(reader)->size;
        reading.start_ns = sr_reader_header(reader)->start_ns;
        reading.end_ns = sr_reader_status(reader)->end_ns;
        reading.faithful = read_events(reader, &reading);
    }
    sr_reader_free(reader);
    if (file)
        fclose(file);
    return reading;
}

static char scratch[4096];

void scratch_enter(void)
{
    const char *parent = getenv("TMPDIR");

    snprintf(scratch, sizeof(scratch), "%s/schedrec-test-XXXXXX", parent ? parent : "/tmp");
    CU_ASSERT_FATAL(mkdtemp(scratch) && chdir(scratch) == 0);
}

static unsigned visit_files(int (*visit)(const char *name))
{
    DIR *folder = opendir(scratch);
    unsigned count = 0;

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        count++;
        if (visit)
            visit(entry->d_name);
    }
    if (folder)
        closedir(folder);
    return count;
}

void scratch_leave(void)
{
    visit_files(remove);
    CU_ASSERT(chdir("/") == 0 && rmdir(scratch) == 0);
}

unsigned scratch_count_files(void)
{
    return visit_files(NULL);
}

void scratch_write(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    CU_ASSERT(file && fputs(text, file) >= 0);
    CU_ASSERT(file && fclose(file) == 0);
}

bool scratch_holds(const char *path, const char *text)
{
    FILE *file = fopen(path, "r");
    char found[64] = "";
    bool holds = file && fgets(found, sizeof(found), file) && strcmp(found, text) == 0;

    if (file)
        fclose(file);
    return holds;
}

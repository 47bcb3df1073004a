/* Writes a trace into a temporary file and reads it back, for the format's unit tests. */
#ifndef SR_TESTS_MEMORY_TRACE_H
#define SR_TESTS_MEMORY_TRACE_H

#include "base/array.h"
#include "format/reader.h"
#include "format/writer.h"
#include "tests/unit/unit.h"

#define START_NS INT64_C(1000000000)

typedef SR_ARRAY(struct sr_event) event_list;

struct trace {
    FILE *file;
    struct sr_dict *dict;
    struct sr_writer *writer;
    struct sr_reader *reader;
    event_list past, events; /* As read: the checkpoint, and the rest. */
    struct sr_error error;
};

#define MUST(trace, call)                 \
    do {                                  \
        if (!(call)) {                    \
            puts((trace)->error.message); \
            CU_FAIL_FATAL(#call);         \
        }                                 \
    } while (0)

static inline void trace_begin(struct trace *trace, struct sr_writer_options options)
{
    struct sr_header header = {.start_ns = START_NS, .classes = SR_CLASS_ALL};

    *trace = (struct trace){.file = tmpfile(), .dict = sr_dict_new()};
    options.sink = sr_sink_of_file(trace->file);
    MUST(trace, sr_writer_open(&header, trace->dict, &options, &trace->writer, &trace->error));
}

static inline void trace_add(struct trace *trace, struct sr_event event)
{
    MUST(trace, sr_writer_add(trace->writer, &event, 1, &trace->error));
}

static inline void trace_end_round(struct trace *trace, int64_t watermark_ns)
{
    MUST(trace, sr_writer_end_round(trace->writer, watermark_ns, &trace->error));
}

static inline void trace_read_from(struct trace *trace, int64_t time_ns)
{
    const struct sr_event *run;
    size_t count = 1;

    if (!trace->reader)
        MUST(trace, sr_reader_open(trace->file, &trace->reader, &trace->error));
    sr_reader_seek(trace->reader, time_ns);
    trace->past.count = trace->events.count = 0;
    while (count) {
        MUST(trace, sr_reader_read(trace->reader, &run, &count, &trace->error));
        for (size_t i = 0; i < count; i++) {
            bool past = run[i].time_ns < sr_reader_position(trace->reader).start_ns;

            MUST(trace, sr_array_push(past ? &trace->past : &trace->events, run[i]));
        }
    }
}

static inline void trace_finish(struct trace *trace, int64_t end_ns)
{
    MUST(trace, sr_writer_finish(trace->writer, end_ns, &trace->error));
    trace_read_from(trace, 0);
}

static inline void trace_free(struct trace *trace)
{
    sr_reader_free(trace->reader);
    sr_writer_free(trace->writer);
    sr_dict_free(trace->dict);
    sr_array_free(&trace->past);
    sr_array_free(&trace->events);
    fclose(trace->file);
}

static inline struct sr_event switch_event(int64_t time_ns, uint32_t cpu, uint32_t prev_tid,
                                           uint32_t next_tid, enum sr_task_state state)
{
    struct sr_event event = {.time_ns = time_ns, .cpu = cpu, .type = SR_EVENT_SWITCH};

    event.switched.prev_tid = prev_tid;
    event.switched.next_tid = next_tid;
    event.switched.state = state;
    return event;
}

static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 24;
}

#endif

/* The container of perf.data: its events' attributes, its features, and its records one by one,
 * from a file or from what went through a pipe. The numbers are those of perf_event.h and of perf's
 * perf.data-file-format.txt. */
#ifndef SR_REPORT_IMPORT_BINARY_PERF_FILE_H
#define SR_REPORT_IMPORT_BINARY_PERF_FILE_H

#include "base/map.h"
#include "report/import/binary/tracepoints.h"
#include "report/import/binary/unpacker.h"

#define SR_PERF_MAX_EVENTS 4096
#define SR_PERF_MAX_IDS (1U << 20)

enum sr_perf_record_type {
    SR_PERF_DAMAGE = 0, /* Not perf's: bytes that are no record. */
    SR_PERF_MMAP = 1,
    SR_PERF_LOST = 2,
    SR_PERF_COMM = 3,
    SR_PERF_FORK = 7,
    SR_PERF_SAMPLE = 9,
    SR_PERF_MMAP2 = 10,
    SR_PERF_LOST_SAMPLES = 13,
    SR_PERF_SWITCH_CPU_WIDE = 15,
    SR_PERF_FINISHED_ROUND = 68,
};

enum sr_perf_sample_field {
    SR_PERF_IP = 1 << 0,
    SR_PERF_TID = 1 << 1,
    SR_PERF_TIME = 1 << 2,
    SR_PERF_ADDRESS = 1 << 3,
    SR_PERF_READ = 1 << 4,
    SR_PERF_CALLCHAIN = 1 << 5,
    SR_PERF_ID = 1 << 6,
    SR_PERF_CPU = 1 << 7,
    SR_PERF_PERIOD = 1 << 8,
    SR_PERF_STREAM_ID = 1 << 9,
    SR_PERF_RAW = 1 << 10,
    SR_PERF_IDENTIFIER = 1 << 16,
};

/* Of a record's `misc`. Bit 13 means something else for each type. */
#define SR_PERF_MODE(misc) ((misc)&7)
#define SR_PERF_MODE_KERNEL 1
#define SR_PERF_MODE_USER 2
#define SR_PERF_MISC_OWN (1U << 13)

struct sr_perf_event {
    uint32_t type;
    uint64_t config, period, sample_fields, read_format;
    bool by_frequency, stamps_all, is_backward;
    uint32_t id_count;
};

#define SR_PERF_TYPE_TRACEPOINT 2

/* One event on one CPU or thread. */
struct sr_perf_id {
    uint64_t number;
    uint32_t event;
    uint32_t cpu; /* Of its latest sample, or SR_NO_CPU. */
};

struct sr_perf_record {
    uint32_t type, misc;
    struct sr_bytes body;
    uint64_t offset;
};

/* A sample, or the stamp on another record. What is absent is -1, SR_NO_TID, SR_NO_CPU or empty. */
struct sr_perf_sample {
    const struct sr_perf_event *event;
    int64_t time_ns;
    uint32_t tid, tgid, cpu;
    uint64_t ip, id;
    struct sr_bytes callchain, raw;
};

struct sr_perf_build_id {
    uint8_t size, bytes[20];
};

struct sr_perf_file {
    struct sr_builder *builder;
    struct sr_view view;
    struct sr_unpacker unpacker;
    bool is_pipe, is_cut, has_walked;
    uint64_t data_start, data_end;
    uint32_t cpus_online; /* 0 if not known. */
    SR_ARRAY(struct sr_perf_event) events;
    struct sr_map ids; /* Of struct sr_perf_id. */
    struct sr_perf_id *recent_ids[1024];
    struct sr_map build_ids; /* By the string id of a path. */
    struct sr_tracepoints tracepoints;
    bool has_formats;
};

typedef bool sr_perf_visitor(void *context, const struct sr_perf_record *record,
                             struct sr_error *err);

/* Set the builder and the view of a zeroed file first. A pipe's events and features are known only
 * after a walk. */
SR_MUST_CHECK bool sr_perf_open(struct sr_perf_file *file, struct sr_error *err);
void sr_perf_close(struct sr_perf_file *file);
SR_MUST_CHECK bool sr_perf_walk(struct sr_perf_file *file, sr_perf_visitor *visit, void *context,
                                struct sr_error *err);

/* perf_samples.c. False if the record is malformed, or of no event that the file has. */
bool sr_perf_read_sample(struct sr_perf_file *file, const struct sr_perf_record *record,
                         struct sr_perf_sample *sample);
struct sr_perf_sample sr_perf_read_stamp(const struct sr_perf_file *file,
                                         const struct sr_perf_record *record);

/* perf_header.c, for the walk: a pipe has as records what a file has in its header. */
SR_MUST_CHECK bool sr_perf_take_header_record(struct sr_perf_file *file,
                                              const struct sr_perf_record *record,
                                              struct sr_error *err);
void sr_perf_read_tracing_data(struct sr_perf_file *file, uint64_t offset);

#endif

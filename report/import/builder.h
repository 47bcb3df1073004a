/* Makes a trace of any source's records. The builder owns what all tracers have in common: order,
 * gaps, which CPUs were in sight, state letters, and who a thread is.
 *
 * A source fills the origin and puts its records, each CPU's in their own order. A failure sticks:
 * it is in the error that the builder was given, and sr_builder_put returns false from then on. */
#ifndef SR_REPORT_IMPORT_BUILDER_H
#define SR_REPORT_IMPORT_BUILDER_H

#include "format/writer.h"
#include "report/files/progress.h"
#include "report/import/callchain.h"
#include "report/import/record.h"

/* Beyond the free ones. The best compression takes over a byte for an event. */
#define SR_FREE_RECORDS (1U << 20)
#define SR_MAX_RECORDS_PER_BYTE 2

enum sr_starts {
    SR_STARTS_UNPROVEN, /* Nothing says that each CPU's first event is here. */
    SR_STARTS_WHOLE,    /* It is, or else a gap says so. */
    SR_STARTS_IN_TURN,  /* Likewise, but the tracer started on one CPU after another. */
    SR_STARTS_OVERWRITTEN,
};

enum sr_cpu_scope {
    SR_CPUS_UNPROVEN,
    SR_CPUS_ALL,
    SR_CPUS_SOME,
};

/* What a source knows about its file. */
struct sr_origin {
    struct sr_header header; /* Its properties and wall clock. */
    const char *source;
    enum sr_starts starts;
    enum sr_cpu_scope scope;
    uint32_t cpu_count;   /* Of the machine; 0 if not known. */
    bool is_unordered;    /* A CPU's records may come in any order. */
    bool has_local_tids;  /* Those of sr_builder_hint are from a pid namespace. */
    bool has_notes;       /* Our own export, which leaves nothing to infer, the header included. */
    int64_t noted_end_ns; /* With that. */
    uint64_t skipped_lines, first_skipped_line, first_backward_line;
    uint64_t damage_offset; /* Of the first damage, if the source can place it. */
    const char *remark;     /* A warning for the user. */
    const char *advice;     /* Why there may be no events. */
};

/* What the builder found. */
struct sr_import_totals {
    int64_t first_ns, last_ns;
    uint64_t events, events_by_type[SR_EVENT_TYPES];
    uint64_t other_events, broken_events, gaps, damaged_places;
    uint64_t unchained_switches;
    uint32_t cpu_left_out; /* One of them, or SR_NO_CPU. */
    bool is_cut, is_shifted;
};

struct sr_import_gap {
    int64_t start_ns, end_ns; /* -1 is the trace's own start or end. */
    uint64_t count;
    uint32_t cpu, buffer;
    enum sr_loss_cause cause;
};

struct sr_builder;

/* `progress` is of the source's file. NULL if memory ran out. */
struct sr_builder *sr_builder_new(uint64_t file_bytes, struct sr_progress *progress,
                                  struct sr_error *err);
void sr_builder_free(struct sr_builder *builder);

struct sr_origin *sr_builder_origin(struct sr_builder *builder);
const struct sr_import_totals *sr_builder_outcome(const struct sr_builder *builder);
struct sr_dict *sr_builder_dict(struct sr_builder *builder);
/* How far the source has read. It reads the clock. */
void sr_builder_progress(struct sr_builder *builder, uint64_t offset);

/* Of the header. An empty value is passed over, and a long one cut. */
void sr_builder_set_property(struct sr_builder *builder, const char *key, struct sr_slice value);
/* For a record's names; 0 for none. */
uint32_t sr_builder_name(struct sr_builder *builder, struct sr_slice text);
/* A small id in place of a kernel address. */
uint32_t sr_builder_object(struct sr_builder *builder, uint64_t address);
/* A thread's name or process as of some unknown time, for want of better. Either may be none. */
void sr_builder_hint(struct sr_builder *builder, uint32_t tid, uint32_t tgid, struct sr_slice name);

/* One with a tid, a CPU or a time that is out of range counts as broken. */
SR_MUST_CHECK bool sr_builder_put(struct sr_builder *builder,
                                  const struct sr_tracer_record *record);
/* A record of which only the time, the CPU and the type could be read. */
SR_MUST_CHECK bool sr_builder_put_broken(struct sr_builder *builder,
                                         const struct sr_tracer_record *record);
/* The buffer's latest record on that CPU, to which a stack may be added; or NULL. */
struct sr_tracer_record *sr_builder_latest(struct sr_builder *builder, uint32_t buffer,
                                           uint32_t cpu);

/* Events were lost between that buffer's latest record on the CPU and its next. */
void sr_builder_lose(struct sr_builder *builder, uint32_t buffer, uint32_t cpu, uint64_t count,
                     enum sr_loss_cause cause);
/* The same on every CPU. */
void sr_builder_lose_everywhere(struct sr_builder *builder, enum sr_loss_cause cause);
void sr_builder_gap(struct sr_builder *builder, struct sr_import_gap gap);
/* Counts bytes that could not be read. The source says separately what they may have held. */
void sr_builder_note_damage(struct sr_builder *builder, uint64_t offset);
/* The same, where they may have held any CPU's events. */
void sr_builder_lose_to_damage(struct sr_builder *builder, uint64_t offset);
/* The file ends too soon. It has every CPU's events up to `whole_until_ns`, or INT64_MAX if the
 * source has said what is missing. */
void sr_builder_note_cut(struct sr_builder *builder, int64_t whole_until_ns);

/* After the last record: fills the outcome, and completes the origin's header. */
SR_MUST_CHECK bool sr_builder_survey(struct sr_builder *builder);
SR_MUST_CHECK bool sr_builder_write(struct sr_builder *builder,
                                    const struct sr_writer_options *options);

#endif

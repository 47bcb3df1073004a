/* Perfetto's protobuf trace. Scheduling and interrupts go in as ftrace events, from which Perfetto
 * makes its own thread states. What ftrace has no event for goes in as slices on tracks.
 * The field numbers in these files are those of Perfetto's protos/perfetto/trace. */
#ifndef SR_REPORT_EXPORT_PERFETTO_H
#define SR_REPORT_EXPORT_PERFETTO_H

#include "base/map.h"
#include "report/export/export.h"
#include "report/export/proto.h"

#define SR_PERFETTO_MAX_CPUS 1024 /* Its importer refuses higher ids. */

enum sr_packet_field {
    SR_PACKET_FTRACE_EVENTS = 1,
    SR_PACKET_PROCESS_TREE = 2,
    SR_PACKET_CLOCK_SNAPSHOT = 6,
    SR_PACKET_TRACK_EVENT = 11,
    SR_PACKET_INTERNED_DATA = 12,
    SR_PACKET_SYSTEM_INFO = 45,
    SR_PACKET_TRACK_DESCRIPTOR = 60,
    SR_PACKET_PERF_SAMPLE = 66,
};

struct sr_perfetto_cpu {
    struct sr_proto events; /* Not yet written. */
    bool after_loss;
    unsigned tracks; /* A bit for each that has been declared. */
    bool has_switched;
    int64_t first_switch_ns;
};

struct sr_perfetto_thread {
    unsigned tracks;
    bool described;
};

struct sr_perfetto {
    struct sr_input *input;
    struct sr_replay *replay;
    FILE *file;
    struct sr_proto packet;
    size_t packet_mark, payload_mark;
    bool has_packets, dropped_cpus;
    struct sr_map interned, callstacks;
};

/* perfetto.c. One packet is open at a time; fill its payload in the buffer that this returns.
 * A negative time is none. Every function here notes failure in perfetto->packet. */
struct sr_proto *sr_perfetto_begin(struct sr_perfetto *perfetto, enum sr_packet_field payload,
                                   int64_t time_ns);
void sr_perfetto_end(struct sr_perfetto *perfetto);

/* perfetto_ftrace.c */
void sr_perfetto_add_event(struct sr_perfetto *perfetto, const struct sr_event *event);
void sr_perfetto_flush_events(struct sr_perfetto *perfetto, const struct sr_cpu *cpu);

/* perfetto_stacks.c. Each defines what is new, and returns the id to use, or 0 for none. */
uint64_t sr_perfetto_callstack(struct sr_perfetto *perfetto, uint32_t kernel_stack,
                               uint32_t user_stack);
uint64_t sr_perfetto_kernel_symbol(struct sr_perfetto *perfetto, uint32_t name);

/* perfetto_tracks.c: the observer's callbacks, for a context that is a struct sr_perfetto. */
bool sr_perfetto_on_interval(void *context, const struct sr_interval *interval);
bool sr_perfetto_on_cpu_interval(void *context, const struct sr_cpu_interval *interval);
bool sr_perfetto_on_lock(void *context, const struct sr_lock_wait *wait);
bool sr_perfetto_on_sample(void *context, const struct sr_thread *thread,
                           const struct sr_event *event);

#endif

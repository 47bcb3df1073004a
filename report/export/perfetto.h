/* Perfetto's protobuf trace. Scheduling and interrupts go in as ftrace events, from which Perfetto
 * makes its own thread states. What ftrace has no event for goes in as slices on tracks.
 * The field numbers in these files are those of Perfetto's protos/perfetto/trace. */
#ifndef SR_REPORT_EXPORT_PERFETTO_H
#define SR_REPORT_EXPORT_PERFETTO_H

#include "base/map.h"
#include "report/export/proto.h"
#include "report/export/task.h"
#include "report/input/input.h"
#include "report/requests/request.h"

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
    int64_t last_ns; /* Of its latest event. */
};

struct sr_perfetto_thread {
    unsigned tracks;
    uint32_t tid, process; /* Perfetto's; 0 until they are needed. */
    bool keeps_tid;
    bool introduced, was_forked;
    bool switched_at_start;
    bool lacks_waking; /* The event at hand has ended its sleep. */
    bool doubtful;     /* Perfetto's state may be wrong until the thread next runs. */
    uint32_t cpu, out_cpu;
    int64_t last_ns, out_ns; /* Of its latest event and switch-out, as written on those CPUs. */
    int64_t born_ns;         /* If `was_forked`. */
    int64_t request_end_ns;  /* Of the last on its own track. */
    int64_t late_end_ns;     /* Likewise. */
    int64_t others_end_ns;   /* A leader: how far the rest of its process has come. */
};

#define SR_PERFETTO_EVENT_FREE SR_EVENT_TYPES /* A thread's end. */

/* An event, with the threads that stand for its tids. NULL is the idle task. */
struct sr_ftrace_event {
    struct sr_event event;
    const struct sr_thread *current;       /* What its CPU was running. */
    const struct sr_thread *thread, *next; /* Whom it is about; in a switch, from and to. */
};

struct sr_perfetto {
    struct sr_input *input;
    struct sr_replay *replay;
    FILE *file;
    struct sr_proto packet;
    size_t packet_mark, payload_mark;
    bool has_packets, dropped_cpus;
    struct sr_map interned, callstacks;
    struct sr_request_tracker requests;
    SR_ARRAY(int64_t) request_lanes; /* The end of the last request on each shared track. */
    struct sr_map kept_tids;         /* Of threads that an exec has moved to another. */
    /* As `tracks`, by a CPU's id: the checkpoint's stretches come before the replay knows it. */
    unsigned sampled_tracks[SR_PERFETTO_MAX_CPUS];
};

/* perfetto.c. One packet is open at a time; fill its payload in the buffer that this returns.
 * A negative time is none. Every function here notes failure in perfetto->packet. */
struct sr_proto *sr_perfetto_begin(struct sr_perfetto *perfetto, enum sr_packet_field payload,
                                   int64_t time_ns);
void sr_perfetto_end(struct sr_perfetto *perfetto);

/* perfetto_ftrace.c */
bool sr_perfetto_has_event(uint32_t type);
/* Its CPU is one that the replay knows and Perfetto takes. */
void sr_perfetto_put_event(struct sr_perfetto *perfetto, const struct sr_ftrace_event *ftrace);
void sr_perfetto_put_loss(struct sr_perfetto *perfetto, const struct sr_event *event);
void sr_perfetto_flush_events(struct sr_perfetto *perfetto, const struct sr_cpu *cpu);

/* perfetto_stacks.c. Each defines what is new, and returns the id to use, or 0 for none. */
uint64_t sr_perfetto_callstack(struct sr_perfetto *perfetto, uint32_t kernel_stack,
                               uint32_t user_stack);
uint64_t sr_perfetto_kernel_symbol(struct sr_perfetto *perfetto, uint32_t name);

/* perfetto_threads.c. Here and below, a callback's context is a struct sr_perfetto. */
uint32_t sr_perfetto_tid(struct sr_perfetto *perfetto, const struct sr_thread *thread);
uint32_t sr_perfetto_process(struct sr_perfetto *perfetto, const struct sr_thread *thread);
/* From when Perfetto is sure to take the tid for this thread. */
int64_t sr_perfetto_known_from(const struct sr_perfetto *perfetto, const struct sr_thread *thread);
void sr_perfetto_add_event(struct sr_perfetto *perfetto, const struct sr_event *event);
/* Writes what Perfetto needs, besides the trace's events, to have this interval. */
void sr_perfetto_follow(struct sr_perfetto *perfetto, const struct sr_interval *interval);
bool sr_perfetto_on_handover(void *context, const struct sr_handover *handover);
bool sr_perfetto_on_gone(void *context, const struct sr_thread *thread);

/* perfetto_tracks.c */
/* Puts a thread whose fork Perfetto does not see in its process. `parent` may be NULL. */
void sr_perfetto_describe(struct sr_perfetto *perfetto, const struct sr_thread *thread,
                          const struct sr_thread *parent);
bool sr_perfetto_on_interval(void *context, const struct sr_interval *interval);
bool sr_perfetto_on_delay(void *context, const struct sr_delay *delay);
bool sr_perfetto_on_cpu_interval(void *context, const struct sr_cpu_interval *interval);
bool sr_perfetto_on_lock(void *context, const struct sr_lock_wait *wait);
bool sr_perfetto_on_request(void *context, const struct sr_request *request);
bool sr_perfetto_on_sample(void *context, const struct sr_thread *thread,
                           const struct sr_event *event);
/* Marks the stretch of a `sampled` event, and passes over any other. */
bool sr_perfetto_mark_sampling(void *context, const struct sr_event *event);

#endif

/* Empties rings: checks each record's owner, has it translated, and queues the events in the
 * writer. A lane is one thread's share of the rings. Lanes may drain at once; while any does,
 * nothing else may touch the structures here. */
#ifndef SR_RECORD_CAPTURE_DRAIN_H
#define SR_RECORD_CAPTURE_DRAIN_H

#include "base/array.h"
#include "format/writer.h"
#include "record/capture/ring.h"
#include "record/capture/translate.h"
#include "record/objects/objects.h"

#define SR_PENDING_EVENTS 256

/* Lost events that are not in the trace yet. */
struct sr_gap {
    uint64_t count;
    int64_t first_ns, last_ns;
    uint32_t classes;
};

/* One CPU's ring. */
struct sr_ring_source {
    struct sr_ring ring;
    uint32_t cpu;
    int64_t complete_ns;  /* Every record from before this time has been read. */
    uint64_t events_read; /* Whatever became of them. */
    /* What to add to the hooks' count of attempts, which includes those outside the trace. */
    int64_t attempts_correction;
    struct sr_gap discarded;
    const struct sr_open_batch *open_batch; /* NULL if hooks do not use it. */
    uint64_t batched_count;                 /* How many of its records have been read. */
    uint64_t broke_off_at; /* That count, when a batch last went to another ring. */
    int64_t batched_ns;    /* The time of the last that was read. */
    /* Records of this CPU's that were found in another ring. Under the names' lock. */
    struct sr_gap misplaced;
    int64_t misplaced_correction;
    struct sr_ring_memory memory;
    int64_t last_raw_ns, last_ns;
};

struct sr_drain {
    struct sr_describer describer;
    struct sr_writer *writer;
    struct sr_stack_resolver *stacks; /* NULL if records have none. */
    struct sr_ring_source *sources;   /* By CPU, describer.cpu_count of them. */
    struct sr_tid_set *living;        /* The threads that the trace shows as alive. */
    int64_t start_ns, end_ns;         /* Of the trace. */
    int64_t watermark_ns;
    int64_t now_ns;       /* From before this pass. */
    int64_t resumed_ns;   /* When rec last came out of a standstill. */
    bool discarding;      /* The output has no room. */
    bool out_of_patience; /* No event may wait for its stacks. */
};

struct sr_lane {
    SR_ARRAY(struct sr_ring_source *) sources;
    SR_ARRAY(struct sr_event) held; /* Waiting for their stacks. */
    struct sr_object_lane objects;
    bool failed;
    struct sr_error error;
    /* Private. */
    struct sr_name_cache cache;
    struct sr_record record; /* The one that is being read. */
    size_t pending_count;
    struct sr_event pending[SR_PENDING_EVENTS + SR_MAX_RECORD_EVENTS + SR_BATCH_RECORDS];
};

/* Reads each of the lane's rings as far as it was filled on arrival, so that a busy one cannot
 * starve the others. Sets the lane's `failed` and `error` if it fails. */
void sr_lane_drain(struct sr_lane *lane, const struct sr_drain *drain);
/* No event that the lane has yet to queue is earlier than this. */
int64_t sr_lane_complete_ns(const struct sr_lane *lane);
void sr_lane_empty_cache(struct sr_lane *lane);
/* With the names' lock held, before a sweep. */
void sr_lane_keep(const struct sr_lane *lane, struct sr_dict *dict);
void sr_lane_free(struct sr_lane *lane);

#endif

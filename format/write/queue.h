/* The events that wait for their round, in one stream per CPU. */
#ifndef SR_FORMAT_WRITE_QUEUE_H
#define SR_FORMAT_WRITE_QUEUE_H

#include "base/array.h"
#include "base/error.h"
#include "format/event.h"
#include "format/limits.h"

typedef SR_ARRAY(struct sr_event) sr_event_list;

/* Events of one CPU, in time order. */
struct sr_span {
    const struct sr_event *events;
    size_t count;
};

typedef SR_ARRAY(struct sr_span) sr_span_list;

struct sr_queue {
    struct sr_stream *streams[SR_MAX_CPUS + 1]; /* The last is for SR_NO_CPU. */
    int64_t floor_ns;                           /* An event before this is late. */
    uint64_t late;
    sr_event_list scratch;
};

/* Threads may add at once to different streams. */
SR_MUST_CHECK bool sr_queue_add(struct sr_queue *queue, const struct sr_event *events, size_t count,
                                struct sr_error *err);
size_t sr_queue_count(const struct sr_queue *queue);

/* Turns late events into losses, and sorts each stream. Call it before the two below.
 * These return false only if memory ran out. */
bool sr_queue_settle(struct sr_queue *queue);
/* Lists, by CPU, the events before `end_ns`. They stay valid until the queue changes. */
bool sr_queue_spans(const struct sr_queue *queue, int64_t end_ns, sr_span_list *spans);
void sr_queue_drop(struct sr_queue *queue, int64_t end_ns);

void sr_queue_free(struct sr_queue *queue);

#endif

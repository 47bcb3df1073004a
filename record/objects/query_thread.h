/* A thread that finds out what a hook cannot, a batch of queries at a time. It may take long or
 * never return, and gets a fixed share of a CPU. Call these from one thread. */
#ifndef SR_RECORD_OBJECTS_QUERY_THREAD_H
#define SR_RECORD_OBJECTS_QUERY_THREAD_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>

#include "bpf/objects/records.h"

/* About the object of one `wait` or `ready`. */
struct sr_query {
    int64_t time_ns; /* The event's. */
    uint64_t key;    /* Under which the answer is remembered. */
    uint32_t tid, tgid, account, object;
    uint8_t kind, raw_flags;
    union {
        uint64_t peers[SR_PEER_KEYS];
        struct sr_raw_futex futex;
    };
    /* The answer. */
    bool is_answered;
    uint32_t holder; /* A process, or a futex's owner as its process knows it; or 0. */
    uint32_t flags;
    char *name; /* Allocated, or NULL. */
};

typedef SR_ARRAY(struct sr_query) sr_queries;

/* It may reorder them. */
typedef void sr_answer_fn(int fd, sr_queries *queries);

/* `fd` is the link of the iterator over open files. */
sr_answer_fn sr_find_peers;
sr_answer_fn sr_read_futexes;

struct sr_query_thread;

/* It takes over `fd`, which may be -1, and passes it to `answer`. */
SR_MUST_CHECK bool sr_query_thread_open(const char *name, sr_answer_fn *answer, int fd,
                                        struct sr_query_thread **out, struct sr_error *err);
/* Accepts NULL. One that is at work frees itself when it is done. */
void sr_query_thread_close(struct sr_query_thread *worker);

/* Moves the queries to the thread; unless it has others, or is past its share and this is not the
 * last chance. */
bool sr_query_thread_ask(struct sr_query_thread *worker, sr_queries *queries, bool is_last);
bool sr_query_thread_is_working(struct sr_query_thread *worker);
/* Moves its queries to an empty list, if it has been through them by the deadline. */
void sr_query_thread_collect(struct sr_query_thread *worker, int64_t deadline_ns,
                             sr_queries *answered);
void sr_queries_free(sr_queries *queries);

#endif

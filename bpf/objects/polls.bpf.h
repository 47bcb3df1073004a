/* Epoll, poll and select. Their object is known when it becomes ready, unless there is only one. */
#ifndef SR_BPF_OBJECTS_POLLS_H
#define SR_BPF_OBJECTS_POLLS_H

#include "bpf/objects/locks.bpf.h"

#define POLL_IN 1
#define POLL_OUT 4
#define ENTRY_STEPS 64 /* A page of a poll's table has fewer, where pages are 4 KiB. */
#define TABLE_STEPS 4
#define AMBIGUOUS 1

static __always_inline uint32_t directions_of(uint64_t events)
{
    return (events & POLL_IN ? SR_OBJECT_READ : 0) | (events & POLL_OUT ? SR_OBJECT_WRITE : 0);
}

static __always_inline int identify_polled(uint32_t slot, uint64_t entry, enum proof proof)
{
    return identify_file(slot, GET(entry, polled_file), directions_of(GET(entry, polled_events)),
                         proof);
}

static __always_inline int identify_poll(uint32_t slot, struct object_scratch *scratch,
                                         enum sought sought)
{
    uint64_t poll, first;
    uint32_t count;

    if (!READS(POLL) || !(poll = find_on_stack(slot, sought)))
        return false;
    first = poll + AT(poll_entries);
    count = GET_INLINE(poll, poll_count);
    /* One file can have a queue for each direction. */
    if (count == 1 ||
        (count == 2 && GET(first, polled_file) == GET(first + AT(polled_bytes), polled_file)))
        return identify_polled(slot, first, PROOF_OF_SLEEP);
    scratch->sleep = poll | SLEEP_IN_POLL;
    return false;
}

/* A spinlock starts with its locked byte. On PREEMPT_RT it is a mutex, with an owner. */
static __always_inline bool is_queue_locked(uint64_t queue)
{
    return GET(queue, queue_owner) & (AT(queue_owner) ? ~0ULL : 0xff);
}

/* Adds to `found` the entry whose queue is locked. */
__noinline uint64_t find_locked(uint64_t entry, uint64_t end, uint64_t found)
{
#pragma nounroll
    for (int step = 0; step < ENTRY_STEPS && entry < end; step++, entry += AT(polled_bytes))
        if (is_queue_locked(GET(entry, polled_queue)))
            return found ? AMBIGUOUS : entry;
    return entry < end ? AMBIGUOUS : found;
}

/* Twice, to see that there is no second. */
static __always_inline uint64_t find_only_locked(uint64_t entry, uint64_t end, uint64_t found)
{
    uint64_t first = find_locked(entry, end, found);

    return first == found || first == AMBIGUOUS ? first
                                                : find_locked(first + AT(polled_bytes), end, first);
}

/* A poll keeps no list of what is ready. But the waker holds the lock of the queue that it wakes.
 */
__noinline int identify_ready_in_poll(uint32_t slot, uint64_t poll, uint64_t task)
{
    uint64_t first = poll + AT(poll_entries), found, more;

    if (!READS(POLL) || GET(poll, poll_task) != task || !(uint32_t)GET(poll, poll_triggered) ||
        !struct_around(poll + AT(poll_task), SOUGHT_POLL))
        return false;
    found = find_only_locked(first, first + (uint32_t)GET(poll, poll_count) * AT(polled_bytes), 0);
    more = GET(poll, poll_more);
#pragma nounroll
    for (int step = 0; step < TABLE_STEPS && more; step++, more = GET(more, more_next))
        found = find_only_locked(more + AT(more_entries), GET(more, more_end), found);
    return !more && found > AMBIGUOUS && identify_polled(slot, found, PROOF_OF_READY);
}

/* A thread sleeps only while nothing is ready, and an item joins the list before the waking. */
static __always_inline int identify_ready_in_epoll(uint32_t slot, uint64_t epoll, uint64_t task)
{
    uint64_t list = epoll + AT(epoll_ready), last = GET_INLINE(list, list_prev);
    uint64_t item = last - AT(item_link);

    return READS(EPOLL) && last != list && GET_INLINE(item, item_epoll) == epoll &&
           is_queued(epoll + AT(epoll_queue), task) &&
           identify_file(slot, GET_INLINE(item, item_file),
                         directions_of(GET_INLINE(item, item_events)), PROOF_OF_READY);
}

#endif

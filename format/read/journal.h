/* What a stretch of a pass found, in order. A pass changes nothing that the reader's caller can
 * see: the reader applies each entry when the caller gets that far. So the caller sees the same,
 * however far ahead the pass has run. */
#ifndef SR_FORMAT_READ_JOURNAL_H
#define SR_FORMAT_READ_JOURNAL_H

#include "base/array.h"
#include "format/event.h"
#include "format/read/source.h"

#define SR_JOURNAL_EVENTS 2048

/* Where a pass stands. */
struct sr_pass_position {
    uint64_t round_offset, round_end;
    int64_t reached_ns; /* Where the next round should start. */
};

enum sr_journal_kind {
    SR_JOURNAL_RUN,         /* The next `run_events` of the events. None is the pass's end. */
    SR_JOURNAL_DEFINITIONS, /* A sound chunk of them. */
    SR_JOURNAL_DAMAGE,
    SR_JOURNAL_ABSENCE, /* Damage that left no unreadable byte, as when chunks were taken out. */
    SR_JOURNAL_UNKNOWN, /* What the round had from a newer writer. */
};

struct sr_journal_entry {
    enum sr_journal_kind kind;
    struct sr_pass_position position; /* Not for definitions or damage. */
    union {
        size_t run_events;
        struct sr_found_chunk definitions;
        struct sr_damage damage; /* Or the absence. */
        struct {
            uint64_t events, chunks;
        } unknown;
    };
};

struct sr_journal {
    SR_ARRAY(struct sr_journal_entry) entries;
    bool is_last;
    struct sr_error error; /* If its kind is set, the pass failed after the entries. */
    size_t event_count;
    struct sr_event events[SR_JOURNAL_EVENTS];
};

static inline void sr_journal_add(struct sr_journal *journal, struct sr_journal_entry entry)
{
    if (!journal->error.kind && !sr_array_push(&journal->entries, entry))
        sr_error_set(&journal->error, SR_NO_MEMORY, "out of memory");
}

#endif

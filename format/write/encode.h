/* spec/format.md, "Groups": turns a run of one CPU's events into columns. */
#ifndef SR_FORMAT_WRITE_ENCODE_H
#define SR_FORMAT_WRITE_ENCODE_H

#include "format/codec/planes.h"
#include "format/dict.h"
#include "format/schema.h"
#include "format/write/queue.h"

/* Large enough to pay for its entropy tables, small enough to stay in cache. */
#define SR_GROUP_EVENTS 16384

/* The groups that will make one chunk. Zeroed, it is empty. */
struct sr_bundle {
    struct sr_planes_out out;
    uint16_t first_plane[SR_EVENT_TYPES]; /* Of each type that it has ever held. */
    uint32_t events;
};

_Static_assert(SR_EVENT_TYPES *(SR_MAX_EVENT_FIELDS + 1) * 2 <= SR_MAX_PLANES,
               "each column has two planes");

struct sr_reference {
    uint32_t kind, id;
};

/* Padded, so that the same place in each does not fall in one set of the cache. */
typedef uint32_t sr_encoder_column[SR_GROUP_EVENTS + 80];

/* Working space for one thread. Zeroed, it is ready. */
struct sr_encoder {
    SR_ARRAY(struct sr_reference) references; /* The definitions used, with some repeats. */
    struct sr_reference recent[1024];
    /* The group, turned on its side: in each of these, one type's events follow another's. */
    sr_encoder_column words[SR_EVENT_WORDS];
    sr_encoder_column gaps, gaps_high; /* The halves of the time since the event before. */
    sr_encoder_column running, woken;  /* What the predictors expect. */
    sr_encoder_column codes;
};

/* Appends a group of 1 to SR_GROUP_EVENTS events. Fails on a tid or a CPU that is out of range. */
SR_MUST_CHECK bool sr_encode_group(struct sr_encoder *encoder, struct sr_span group,
                                   struct sr_bundle *bundle, struct sr_error *err);
void sr_encoder_forget_references(struct sr_encoder *encoder);

#endif

/* Makes events of a hook's record. format/event_table.h names the function for each type. */
#ifndef SR_RECORD_CAPTURE_TRANSLATE_H
#define SR_RECORD_CAPTURE_TRANSLATE_H

#include "bpf/resources.h"
#include "record/capture/description.h"
#include "record/host/machine.h"

#define SR_MAX_RECORD_EVENTS SR_DESCRIPTION_EVENTS

/* A set of tids that lanes may change at once. */
struct sr_tid_set {
    uint64_t words[SR_MAX_TIDS / 64];
};

struct sr_keyed_cgroup {
    uint32_t key, path;
};

/* What one ring's records say once, and later ones rely on. */
struct sr_ring_memory {
    uint32_t irq_names[SR_IRQ_SLOTS];
    uint32_t released_tid, released_object;   /* For the next waking. */
    uint32_t found_softirq;                   /* The vector of the last that was found. */
    uint32_t found_runs[SR_COUNTED_SOFTIRQS]; /* That will be among those counted as skipped. */
    char idle_states[SR_IDLE_STATES][SR_IDLE_NAME_BYTES]; /* Each is read at first need. */
    struct sr_keyed_cgroup cgroups[SR_CGROUP_SLOTS];
};

/* A record, and what reading it takes. */
struct sr_record {
    const struct sr_raw_head *head;
    uint32_t size;
    const struct sr_describer *describer;
    struct sr_name_cache *cache;
    struct sr_object_lane *objects;
    struct sr_ring_memory *ring;
    struct sr_tid_set *living; /* The threads that the trace shows as alive. */
    int64_t start_ns, watermark_ns;
};

/* The first of `events` comes with the record's time, CPU and type, and zeros. Returns how many it
 * has filled, at most SR_MAX_RECORD_EVENTS. The last may have the record's references in place of
 * stack ids. */
typedef size_t sr_translate_fn(const struct sr_record *record, struct sr_event *events);

/* Any record but a batch of batched ones. */
sr_translate_fn sr_translate;
sr_translate_fn sr_translate_cgroup_path;
sr_translate_fn sr_translate_found_softirq;

/* NOLINTBEGIN(readability-redundant-declaration): types share translators. */
#define SR_DECLARE_TRANSLATOR(constant, number, name, class, translator, kept, fields) \
    sr_translate_fn sr_translate_##translator;
SR_EVENTS(SR_DECLARE_TRANSLATOR)
/* NOLINTEND(readability-redundant-declaration) */

sr_translate_fn sr_translate_release;

/* Learns what later records need from one that is not kept. */
void sr_translate_discarded(const struct sr_record *record);
/* The class that lacks something if this record is lost. */
uint32_t sr_record_class(const struct sr_raw_head *head);
/* With the names' lock held, before a sweep. */
void sr_ring_memory_keep(const struct sr_ring_memory *memory, struct sr_dict *dict);

static inline void sr_tid_set_put(struct sr_tid_set *set, uint32_t tid, bool present)
{
    uint64_t *word = &set->words[tid % SR_MAX_TIDS / 64], bit = UINT64_C(1) << (tid % 64);

    if (present)
        __atomic_fetch_or(word, bit, __ATOMIC_RELAXED);
    else
        __atomic_fetch_and(word, ~bit, __ATOMIC_RELAXED);
}

#endif

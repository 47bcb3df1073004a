/* The reading end of a CPU's stage of softirq events: see bpf/stage.bpf.h. */
#ifndef SR_RECORD_CAPTURE_STAGE_H
#define SR_RECORD_CAPTURE_STAGE_H

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"

/* Staged events are put in order among the others by time alone, so times must differ. */
bool sr_stage_suits_clock(void);

/* Copies the events that have not gone to the ring, as the record that would carry them. Those
 * before them are in the ring by then, or lost. False if a hook was at work on the stage, so that
 * an earlier event may yet follow. */
bool sr_stage_copy(const struct sr_stage *stage, uint32_t cpu, struct sr_raw_staged *copy);

static inline struct sr_raw_head sr_staged_event(const struct sr_raw_staged *record, uint32_t index)
{
    uint64_t word = record->words[index];

    return (struct sr_raw_head){.time_ns = SR_STAGED_TIME(word, record->head.time_ns),
                                .subject = SR_STAGED_VECTOR(word),
                                .cpu = record->head.cpu,
                                .type = SR_STAGED_TYPE(word),
                                .flags = SR_STAGED_CONTEXT(word)};
}

#endif

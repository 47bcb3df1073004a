/* The reading end of a CPU's batch: see bpf/batch.bpf.h. */
#ifndef SR_RECORD_CAPTURE_BATCH_H
#define SR_RECORD_CAPTURE_BATCH_H

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"

/* Hooks have no barriers, so the CPU must keep stores in order. Batched events are put in order
 * among the others by time alone, so times must differ. */
bool sr_batch_suits_host(void);

/* Copies the records that have not gone to the ring, as the batch that would carry them. Those
 * before them are in the ring by then. False if a hook was at work on the batch, so that an earlier
 * event may yet follow. */
bool sr_batch_copy(const struct sr_open_batch *open, struct sr_raw_batch *copy);

#endif

/* spec/format.md, "Checkpoints": the latest events about each live thread and CPU, kept as they
 * were so that a segment can open with them. It interprets states only to forget the dead. */
#ifndef SR_FORMAT_WRITE_CHECKPOINT_H
#define SR_FORMAT_WRITE_CHECKPOINT_H

#include "base/map.h"
#include "format/write/picker.h"

struct sr_checkpoint {
    struct sr_map kept;
    uint64_t updates;
    size_t count_after_pruning;
};

/* Those that return bool fail only when memory runs out. */
void sr_checkpoint_init(struct sr_checkpoint *checkpoint);
/* Takes a flushed picker's picks, and empties them. Rounds may come in any order of time. */
bool sr_checkpoint_update(struct sr_checkpoint *checkpoint, struct sr_picker *picker);
/* Forgets the dead once they are many. It must have taken every event before `now_ns`. */
void sr_checkpoint_trim(struct sr_checkpoint *checkpoint, int64_t now_ns);
/* Lists the events that still matter, by CPU and then time. */
bool sr_checkpoint_list(struct sr_checkpoint *checkpoint, int64_t now_ns, sr_event_list *events);
void sr_checkpoint_free(struct sr_checkpoint *checkpoint);

#endif

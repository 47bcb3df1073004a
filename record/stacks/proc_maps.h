/* The executable mappings that /proc lists for a process. */
#ifndef SR_RECORD_STACKS_PROC_MAPS_H
#define SR_RECORD_STACKS_PROC_MAPS_H

#include "base/array.h"
#include "record/stacks/mapping.h"

struct sr_proc_maps {
    SR_ARRAY(struct sr_new_mapping) mappings;
    SR_ARRAY(char *) lines; /* What the paths point into. */
};

/* Fills a zeroed list, which stays empty if the process is gone or closed to us. */
void sr_proc_maps_read(uint32_t tgid, struct sr_proc_maps *maps);
void sr_proc_maps_free(struct sr_proc_maps *maps);

#endif

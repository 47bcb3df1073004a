/* The executable mappings that /proc lists for a process. */
#ifndef SR_RECORD_STACKS_PROC_MAPS_H
#define SR_RECORD_STACKS_PROC_MAPS_H

#include "base/array.h"
#include "record/stacks/spaces.h"

#define SR_VDSO_PATH "[vdso]"

struct sr_proc_maps {
    SR_ARRAY(struct sr_new_mapping) mappings;
    SR_ARRAY(char *) lines; /* What the paths point into. */
};

/* Fills a zeroed list, which stays empty if the process is gone or closed to us. */
void sr_proc_maps_read(uint32_t tgid, struct sr_proc_maps *maps);
void sr_proc_maps_free(struct sr_proc_maps *maps);

/* Sets the path from the kernel's text, which it may shorten, once the other fields are set. */
void sr_mapping_set_path(struct sr_new_mapping *mapping, char *text);
/* One line of a list of mappings, which keeps the path. */
bool sr_mapping_parse(char *line, struct sr_new_mapping *mapping, bool *is_code);

#endif

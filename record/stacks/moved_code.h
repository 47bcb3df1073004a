/* Code that a program has copied to huge pages, in place. To the kernel that is anonymous memory
 * in the midst of a file's mappings. */
#ifndef SR_RECORD_STACKS_MOVED_CODE_H
#define SR_RECORD_STACKS_MOVED_CODE_H

#include "record/stacks/mapping.h"

/* Makes `code` a mapping of the file whose first page `head` maps, if it holds that file's bytes
 * where they belong. It reads the process's memory, and so may wait. */
void sr_restore_moved_code(uint32_t tgid, const struct sr_new_mapping *head,
                           struct sr_new_mapping *code);

#endif

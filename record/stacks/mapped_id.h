/* On overlayfs, older kernels name a mapped file by the layer's inode, which stat does not show. */
#ifndef SR_RECORD_STACKS_MAPPED_ID_H
#define SR_RECORD_STACKS_MAPPED_ID_H

#include "record/stacks/mapping.h"

/* Maps a page of the file, and says whether the kernel then gives it this id. */
bool sr_is_mapped_as(int fd, const struct sr_file_id *id);

#endif

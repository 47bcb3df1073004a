/* spec/format.md, "Several recordings": finds where one recording ends and the next begins. */
#ifndef SR_FORMAT_READ_RECORDINGS_H
#define SR_FORMAT_READ_RECORDINGS_H

#include "format/read/source.h"

/* Lists the file's recordings in the source's status, and narrows the source to the one of that
 * number, from 1. With 0 it is the first that has a round, or else the first. */
SR_MUST_CHECK bool sr_recordings_choose(struct sr_chunk_source *source, size_t number,
                                        struct sr_error *err);

#endif

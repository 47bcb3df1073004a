/* Finds the chunks of the next round, loads its definitions, and tells whether it is whole. */
#ifndef SR_FORMAT_READ_GATHER_H
#define SR_FORMAT_READ_GATHER_H

#include "base/array.h"
#include "format/dict.h"
#include "format/read/source.h"

struct sr_gathered {
    struct sr_chunk round; /* Its times, and whether it is a checkpoint. */
    uint64_t offset, end;
    bool whole; /* No chunk is missing, though a body may yet fail its checksum. */
    bool lacks_definitions;
    uint64_t unknown_chunks;
    SR_ARRAY(struct sr_found_chunk) groups;
};

/* Gathers the round that starts at `round->end`, if one does before `limit`. Bytes that are no
 * chunk are noted as damage that lies after `reached_ns`. Definitions go to `dict`, or if that is
 * NULL, to the source's journal. */
enum sr_lookup sr_gather_round(struct sr_gathered *round, struct sr_chunk_source *source,
                               struct sr_dict *dict, uint64_t limit, int64_t reached_ns,
                               struct sr_error *err);
/* Loads one chunk of definitions. With no `dict` it only checks the chunk, of whatever kind. */
enum sr_lookup sr_gather_definitions(struct sr_chunk_source *source,
                                     const struct sr_found_chunk *chunk, struct sr_dict *dict,
                                     struct sr_error *err);

#endif

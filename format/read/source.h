/* A trace file as a series of chunks, with a way past damage and a list of it. */
#ifndef SR_FORMAT_READ_SOURCE_H
#define SR_FORMAT_READ_SOURCE_H

#include "base/error.h"
#include "base/map.h"
#include "format/codec/chunk.h"
#include "format/read/status.h"

#include <stdio.h>

struct sr_chunk_source {
    FILE *file;
    bool knows_id; /* The status has the recording's. */
    struct sr_reader_status status;
    struct sr_map noted;        /* The offsets of damage. */
    struct sr_journal *journal; /* If set, damage is noted there instead. */
    ZSTD_DCtx *unpacker;
    struct sr_buffer packed;
};

struct sr_found_chunk {
    struct sr_chunk header;
    uint64_t offset, end;
};

enum sr_lookup {
    SR_FAILED, /* The error is set. */
    SR_MISSING,
    SR_FOUND,
};

SR_MUST_CHECK bool sr_source_open(struct sr_chunk_source *source, FILE *file, struct sr_error *err);
/* Opens a second source on the same recording, for use on another thread. */
SR_MUST_CHECK bool sr_source_share(const struct sr_chunk_source *source,
                                   struct sr_chunk_source *second, struct sr_error *err);
void sr_source_close(struct sr_chunk_source *source);

/* Finds the first sound header that starts at or after `offset`, and before `end`. */
enum sr_lookup sr_source_find_any(struct sr_chunk_source *source, uint64_t offset, uint64_t end,
                                  struct sr_found_chunk *chunk, struct sr_error *err);
/* Likewise, but passes over those of other recordings, and refuses one that is past a limit. */
enum sr_lookup sr_source_find(struct sr_chunk_source *source, uint64_t offset, uint64_t end,
                              struct sr_found_chunk *chunk, struct sr_error *err);

/* Decompresses a chunk into memory that the caller frees. A damaged one is noted, and missing. */
enum sr_lookup sr_source_unpack(struct sr_chunk_source *source, const struct sr_found_chunk *chunk,
                                uint8_t **body, struct sr_error *err);

/* Adds to the status, unless damage at that offset is there already. */
void sr_source_note(struct sr_chunk_source *source, struct sr_damage damage);

void sr_source_forget_damage(struct sr_chunk_source *source);

/* Says which chunk the error is about, and returns false. */
bool sr_fail_in_chunk(struct sr_error *err, const struct sr_found_chunk *chunk);

#endif

/* spec/format.md, "Definitions": the dictionary's entries as bytes. */
#ifndef SR_FORMAT_CODEC_DEFINITIONS_H
#define SR_FORMAT_CODEC_DEFINITIONS_H

#include "format/codec/bytes.h"
#include "format/dict.h"

/* The definitions that a round must store, kept by kind because like compresses with like. */
struct sr_definitions {
    struct sr_dict *dict;
    uint32_t segment;
    struct sr_buffer records[SR_DEFINITION_KINDS];
    struct sr_buffer scratch;
};

/* From here on, every definition is stored anew. */
void sr_definitions_start_segment(struct sr_definitions *definitions);
/* Adds a definition and those that it names, unless this segment has them. */
void sr_definitions_need(struct sr_definitions *definitions, enum sr_definition_kind kind,
                         uint32_t id);
void sr_definitions_need_renamed(struct sr_definitions *definitions);
void sr_definitions_free(struct sr_definitions *definitions);

/* Moves past one record. */
void sr_definition_skip(struct sr_cursor *records);
/* Adds a chunk's records to the dictionary, which may come to hold `max_count` in all. */
SR_MUST_CHECK bool sr_definitions_take(struct sr_cursor body, struct sr_dict *dict,
                                       uint64_t max_count, struct sr_error *err);

#endif

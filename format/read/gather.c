#include "format/read/gather.h"

#include "format/codec/definitions.h"
#include "format/read/journal.h"

enum sr_lookup sr_gather_definitions(struct sr_chunk_source *source,
                                     const struct sr_found_chunk *chunk, struct sr_dict *dict,
                                     struct sr_error *err)
{
    uint8_t *body = NULL;
    enum sr_lookup outcome = sr_source_unpack(source, chunk, &body, err);

    if (outcome == SR_FOUND && dict &&
        !sr_definitions_take(sr_cursor_of(body, chunk->header.body_bytes), dict,
                             SR_FREE_DEFINITIONS + source->status.size, err))
        outcome = SR_FAILED;
    free(body);
    return outcome;
}

/* Bodies other than definitions are checked too, so that a pass finds all damage. */
static bool read_body(struct sr_gathered *round, struct sr_chunk_source *source,
                      struct sr_dict *dict, const struct sr_found_chunk *chunk,
                      struct sr_error *err)
{
    bool defines = chunk->header.kind == SR_CHUNK_DEFINITIONS;
    enum sr_lookup outcome = sr_gather_definitions(source, chunk, defines ? dict : NULL, err);

    if (defines && outcome == SR_FOUND && !dict)
        sr_journal_add(source->journal, (struct sr_journal_entry){.kind = SR_JOURNAL_DEFINITIONS,
                                                                  .definitions = *chunk});
    round->lacks_definitions |= defines && outcome == SR_MISSING;
    return outcome != SR_FAILED;
}

static bool add_chunk(struct sr_gathered *round, struct sr_chunk_source *source,
                      struct sr_dict *dict, const struct sr_found_chunk *chunk,
                      uint64_t *group_bytes, struct sr_error *err)
{
    uint8_t kind = chunk->header.kind;

    if (kind != SR_CHUNK_GROUPS) {
        round->unknown_chunks += !kind || kind > SR_CHUNK_CLOSE;
        return read_body(round, source, dict, chunk, err);
    }
    *group_bytes += chunk->header.body_bytes;
    if (*group_bytes > SR_MAX_ROUND_BYTES || round->groups.count == SR_MAX_ROUND_CHUNKS)
        return sr_fail(err, SR_BAD_INPUT, "its round is over the limit of %u MiB or %d chunks",
                       SR_MAX_ROUND_BYTES >> 20, SR_MAX_ROUND_CHUNKS);
    return sr_array_push(&round->groups, *chunk) || sr_fail_memory(err);
}

static void note_stray_bytes(struct sr_chunk_source *source, uint64_t offset, uint64_t end,
                             int64_t start_ns, int64_t end_ns)
{
    if (end > offset)
        sr_source_note(source,
                       (struct sr_damage){offset, end - offset, start_ns, SR_MAX(start_ns, end_ns),
                                          "a chunk's header is unreadable"});
}

enum sr_lookup sr_gather_round(struct sr_gathered *round, struct sr_chunk_source *source,
                               struct sr_dict *dict, uint64_t limit, int64_t reached_ns,
                               struct sr_error *err)
{
    uint64_t chunks = 0, stray_bytes = 0, group_bytes = 0, first = UINT64_MAX, last = 0;
    struct sr_found_chunk chunk;

    round->offset = round->end;
    round->groups.count = round->unknown_chunks = 0;
    round->lacks_definitions = false;
    for (;; chunks++) {
        enum sr_lookup found = sr_source_find(source, round->end, limit, &chunk, err);
        uint64_t next = found == SR_FOUND ? chunk.offset : SR_MAX(limit, round->end);
        bool belongs =
            found == SR_FOUND && (!chunks || sr_chunk_same_round(&round->round, &chunk.header));

        if (found == SR_FAILED)
            return SR_FAILED;
        if (belongs)
            round->round = chunk.header;
        note_stray_bytes(source, round->end, next, reached_ns,
                         chunks || belongs ? round->round.end_ns : source->status.end_ns);
        if (!belongs) {
            /* Damage of just a watermark's size and number, where one is due, took no events. */
            round->whole = !stray_bytes && next - round->end == SR_CHUNK_HEADER_BYTES &&
                           last - first + 1 == chunks && found == SR_FOUND &&
                           chunk.header.sequence == last + 2;
            round->end = next;
            return chunks ? SR_FOUND : SR_MISSING;
        }
        stray_bytes += next - round->end;
        round->end = chunk.end;
        if (chunk.header.kind == SR_CHUNK_WATERMARK) {
            round->whole = chunk.header.count == chunks;
            return SR_FOUND;
        }
        first = SR_MIN(first, chunk.header.sequence);
        last = SR_MAX(last, chunk.header.sequence);
        /* The caller drops a round that is out of order, and its ids may be another recording's. */
        if (chunk.header.start_ns < reached_ns || chunk.header.end_ns > source->status.end_ns)
            continue;
        if (!add_chunk(round, source, dict, &chunk, &group_bytes, err)) {
            sr_fail_in_chunk(err, &chunk);
            return SR_FAILED;
        }
    }
}

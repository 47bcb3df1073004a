#include "record/output/history.h"

bool sr_history_add(struct sr_history *history, const struct sr_piece *piece, struct sr_error *err)
{
    struct sr_kept_piece *kept = sr_piece_keep(piece);

    if (!kept)
        return sr_fail_memory(err);
    if (!history->first) {
        history->first = kept;
    } else {
        history->last->next = kept;
        if (piece->starts_segment && !history->second_segment)
            history->second_segment = kept;
    }
    history->last = kept;
    history->memory_bytes += sr_piece_memory_bytes(kept);
    if (piece->starts_segment)
        history->open_segment_ns = piece->start_ns;
    history->open_segment_bytes =
        piece->starts_segment ? 0 : history->open_segment_bytes + piece->size;
    return true;
}

static struct sr_kept_piece *next_segment(const struct sr_kept_piece *after)
{
    struct sr_kept_piece *kept = after->next;

    while (kept && !kept->piece.starts_segment)
        kept = kept->next;
    return kept;
}

static void drop_before(struct sr_history *history, const struct sr_kept_piece *end)
{
    while (history->first && history->first != end) {
        struct sr_kept_piece *kept = history->first;

        history->first = kept->next;
        history->memory_bytes -= sr_piece_memory_bytes(kept);
        sr_piece_release(kept);
    }
}

void sr_history_drop_segment(struct sr_history *history)
{
    drop_before(history, history->second_segment);
    history->second_segment = next_segment(history->second_segment);
}

struct sr_kept_piece *sr_history_seek(const struct sr_history *history, int64_t time_ns)
{
    struct sr_kept_piece *found = history->first;

    for (struct sr_kept_piece *kept = history->second_segment;
         kept && kept->piece.start_ns <= time_ns; kept = next_segment(kept))
        found = kept;
    return found;
}

void sr_history_free(struct sr_history *history)
{
    drop_before(history, NULL);
    *history = (struct sr_history){0};
}

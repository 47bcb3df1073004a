#include "record/output/history.h"

bool sr_history_add(struct sr_block_history *history, const struct sr_output_block *block,
                    struct sr_error *err)
{
    struct sr_kept_block *kept = sr_block_keep(block);

    if (!kept)
        return sr_fail_memory(err);
    if (!history->first) {
        history->first = kept;
    } else {
        history->last->next = kept;
        if (block->starts_segment && !history->second_segment)
            history->second_segment = kept;
    }
    history->last = kept;
    history->memory_bytes += sr_block_memory_bytes(kept);
    if (block->starts_segment)
        history->open_segment_ns = block->start_ns;
    history->open_segment_bytes =
        block->starts_segment ? 0 : history->open_segment_bytes + block->size;
    return true;
}

static struct sr_kept_block *next_segment(const struct sr_kept_block *after)
{
    struct sr_kept_block *kept = after->next;

    while (kept && !kept->block.starts_segment)
        kept = kept->next;
    return kept;
}

static void drop_before(struct sr_block_history *history, const struct sr_kept_block *end)
{
    while (history->first && history->first != end) {
        struct sr_kept_block *kept = history->first;

        history->first = kept->next;
        history->memory_bytes -= sr_block_memory_bytes(kept);
        sr_block_release(kept);
    }
}

void sr_history_drop_segment(struct sr_block_history *history)
{
    drop_before(history, history->second_segment);
    history->second_segment = next_segment(history->second_segment);
}

struct sr_kept_block *sr_history_seek(const struct sr_block_history *history, int64_t time_ns)
{
    struct sr_kept_block *found = history->first;

    for (struct sr_kept_block *kept = history->second_segment;
         kept && kept->block.start_ns <= time_ns; kept = next_segment(kept))
        found = kept;
    return found;
}

void sr_history_free(struct sr_block_history *history)
{
    drop_before(history, NULL);
    *history = (struct sr_block_history){0};
}

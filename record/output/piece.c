#include "record/output/piece.h"

#include <string.h>

struct sr_kept_piece *sr_piece_keep(const struct sr_piece *piece)
{
    struct sr_kept_piece *kept = malloc(sizeof(*kept) + piece->size);

    if (!kept)
        return NULL;
    *kept = (struct sr_kept_piece){.piece = *piece, .holders = 1};
    kept->piece.bytes = memcpy(kept->bytes, piece->bytes, piece->size);
    return kept;
}

void sr_piece_release(struct sr_kept_piece *kept)
{
    if (--kept->holders == 0)
        free(kept);
}

size_t sr_piece_memory_bytes(const struct sr_kept_piece *kept)
{
    return sizeof(*kept) + kept->piece.size;
}

void sr_written_add(struct sr_written *extent, const struct sr_piece *piece)
{
    if (!piece->closes) {
        if (extent->bytes == 0)
            extent->start_ns = piece->start_ns;
        extent->end_ns = piece->end_ns;
        extent->events += piece->events;
        sr_loss_add(&extent->loss, &piece->loss);
    }
    extent->bytes += piece->size;
}

bool sr_outline_add(struct sr_outline *outline, const struct sr_piece *piece, struct sr_error *err)
{
    struct sr_segment segment = {outline->extent.bytes, piece->start_ns, piece->wall_offset_ns};

    if (piece->starts_segment && !sr_array_push(&outline->segments, segment))
        return sr_fail_memory(err);
    sr_written_add(&outline->extent, piece);
    return true;
}

bool sr_outline_close(const struct sr_outline *outline, struct sr_sink sink, struct sr_error *err)
{
    return sr_index_write(outline->segments.items, outline->segments.count, outline->extent.bytes,
                          outline->extent.end_ns, sink, err);
}

void sr_outline_free(struct sr_outline *outline)
{
    sr_array_free(&outline->segments);
}

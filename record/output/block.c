#include "record/output/block.h"

#include <string.h>

struct sr_kept_block *sr_block_keep(const struct sr_output_block *block)
{
    struct sr_kept_block *kept = malloc(sizeof(*kept) + block->size);

    if (!kept)
        return NULL;
    *kept = (struct sr_kept_block){.block = *block, .holders = 1};
    kept->block.bytes = memcpy(kept->bytes, block->bytes, block->size);
    return kept;
}

void sr_block_release(struct sr_kept_block *kept)
{
    if (--kept->holders == 0)
        free(kept);
}

size_t sr_block_memory_bytes(const struct sr_kept_block *kept)
{
    return sizeof(*kept) + kept->block.size;
}

void sr_written_add(struct sr_written *extent, const struct sr_output_block *block)
{
    if (!block->closes) {
        if (extent->bytes == 0)
            extent->start_ns = block->start_ns;
        extent->end_ns = block->end_ns;
        extent->events += block->events;
        sr_loss_add(&extent->loss, &block->loss);
    }
    extent->bytes += block->size;
}

bool sr_outline_add(struct sr_outline *outline, const struct sr_output_block *block,
                    struct sr_error *err)
{
    struct sr_segment segment = {outline->extent.bytes, block->start_ns, block->wall_offset_ns};

    if (block->starts_segment && !sr_array_push(&outline->segments, segment))
        return sr_fail_memory(err);
    sr_written_add(&outline->extent, block);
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

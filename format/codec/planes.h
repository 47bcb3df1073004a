/* spec/format.md, "Planes": the body of a chunk of groups keeps each kind of bytes together, so
 * that one entropy table serves a column of all its groups. */
#ifndef SR_FORMAT_CODEC_PLANES_H
#define SR_FORMAT_CODEC_PLANES_H

#include "format/codec/chunk.h"
#include "format/limits.h"

enum {
    SR_PLANE_OUTLINE, /* Counts, tags and constants. */
    SR_PLANE_TYPES,
    SR_PLANE_FIRST_FREE,
};

/* Zeroed, it is empty. */
struct sr_planes_out {
    size_t count;
    struct sr_buffer planes[SR_MAX_PLANES];
};

/* Moves the planes into an empty body. */
void sr_planes_put(struct sr_planes_out *out, struct sr_body *body);
void sr_planes_free(struct sr_planes_out *out);

struct sr_planes_in {
    size_t count;
    struct sr_cursor planes[SR_MAX_PLANES];
};

/* Here and below, a failure sticks in the outline. */
void sr_planes_take(struct sr_planes_in *in, struct sr_cursor body);
/* The next bytes of a plane. */
struct sr_cursor sr_plane_take(struct sr_planes_in *in, uint64_t plane, uint64_t size);

#endif

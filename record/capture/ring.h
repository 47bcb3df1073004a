/* The reading end of a BPF ring buffer. libbpf 1.1's own stays on one ring for as long as records
 * keep coming, and calls a function for each. */
#ifndef SR_RECORD_CAPTURE_RING_H
#define SR_RECORD_CAPTURE_RING_H

#include "base/error.h"

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

#define SR_LARGEST_RECORD_BYTES 8192

struct sr_ring {
    int fd; /* -1 if there is none, as for a ring that a test simulates. */
    uint64_t size;
    uint64_t *consumed;
    const uint64_t *produced;
    const uint8_t *data; /* Its start is mapped again after its end, so that no record wraps. */
};

/* A ring's map, which the caller closes; or -1, with errno set. */
int sr_ring_create_map(uint64_t size, uint32_t node);
/* Fails with SR_SYSTEM. Close the ring even then. */
SR_MUST_CHECK bool sr_ring_open(struct sr_ring *ring, uint64_t size, uint32_t node,
                                struct sr_error *err);
void sr_ring_close(struct sr_ring *ring);

/* The length word of the record at a position: its size, and the kernel's two flags. */
static inline uint32_t sr_ring_length_at(const struct sr_ring *ring, uint64_t position)
{
    return __atomic_load_n((const uint32_t *)(ring->data + (position & (ring->size - 1))),
                           __ATOMIC_ACQUIRE);
}

static inline const void *sr_ring_record_at(const struct sr_ring *ring, uint64_t position)
{
    return ring->data + (position & (ring->size - 1)) + BPF_RINGBUF_HDR_SZ;
}

/* What a record of this size takes up. */
static inline uint64_t sr_ring_footprint(uint32_t size)
{
    return ((uint64_t)size + BPF_RINGBUF_HDR_SZ + 7) & ~UINT64_C(7);
}

#endif

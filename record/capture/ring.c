#include "record/capture/ring.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* The kernel offers the data twice over, and all that is mapped counts as resident. */
static size_t mapped_bytes(uint64_t size)
{
    size_t page = page_bytes(), overhang = (SR_LARGEST_RECORD_BYTES + page - 1) / page * page;

    return page + size + (overhang < size ? overhang : size);
}

int sr_ring_create_map(uint64_t size, uint32_t node)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NUMA_NODE, .numa_node = node);
    int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "sr_ring", 0, 0, (uint32_t)size, &options);

    /* A CPU's node may be offline, or have no memory. */
    if (fd < 0 && node != UINT32_MAX)
        return sr_ring_create_map(size, UINT32_MAX);
    return fd < 0 ? -1 : fd;
}

bool sr_ring_open(struct sr_ring *ring, uint64_t size, uint32_t node, struct sr_error *err)
{
    size_t page = page_bytes();
    void *mapped;

    *ring = (struct sr_ring){.fd = sr_ring_create_map(size, node), .size = size};
    if (ring->fd < 0)
        return sr_fail_errno(err, "the kernel refused a ring");

    mapped = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
    if (mapped == MAP_FAILED)
        return sr_fail_errno(err, "cannot map a ring");
    ring->consumed = mapped;

    mapped = mmap(NULL, mapped_bytes(size), PROT_READ, MAP_SHARED, ring->fd, (off_t)page);
    if (mapped == MAP_FAILED)
        return sr_fail_errno(err, "cannot map a ring");
    ring->produced = mapped;
    ring->data = (const uint8_t *)mapped + page;
    return true;
}

void sr_ring_close(struct sr_ring *ring)
{
    if (ring->fd < 0)
        return;
    if (ring->consumed)
        munmap(ring->consumed, page_bytes());
    if (ring->produced)
        munmap((void *)ring->produced, mapped_bytes(ring->size));
    close(ring->fd);
    *ring = (struct sr_ring){.fd = -1};
}

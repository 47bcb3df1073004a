/* Learns the sizes of the kernel's frames, by finding the addresses that bpf_get_stack reported in
 * the stack itself, and writes the rules by which hooks hop. One thread at a time. */
#ifndef SR_RECORD_STACKS_HOPS_H
#define SR_RECORD_STACKS_HOPS_H

#include "base/map.h"

#include "bpf/stacks_tables.h"

typedef bool sr_entry_test(const void *context, uint64_t return_address);

struct sr_hops {
    uint64_t *rules; /* The hooks' table. */
    sr_entry_test *is_exception_entry;
    const void *context;
    struct sr_map by_address; /* What has been seen above each. */
    uint32_t evictions;
};

struct sr_hops sr_hops_new(uint64_t *rules, sr_entry_test *is_exception_entry, const void *context);
void sr_hops_free(struct sr_hops *hops);

/* `chain` is a whole one, from the first return address above the hook's arguments. */
void sr_hops_learn(struct sr_hops *hops, enum sr_stack_site site, const uint64_t *chain,
                   size_t depth, const uint64_t *words, size_t word_count);
/* What a hook that hops along this chain arrives at. */
uint64_t sr_hops_hash(enum sr_stack_site site, const uint64_t *chain, size_t depth);

#endif

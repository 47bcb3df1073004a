#include "record/stacks/hops.h"

#include "base/array.h"

#define MAX_SIZES (2 * SR_RULE_COUNT)
#define MAX_END_WORDS 16 /* A chain that ends further from the top was cut short. */
#define UNKNOWN UINT32_MAX

/* What has been seen above one return address. */
struct frame_sizes {
    uint16_t steps[2]; /* The first two distances to the next slot. */
    uint16_t from_top; /* That slot's depth, the first time. */
    uint16_t last_at;
    uint16_t flags; /* SR_RULE_ENTERS, or 0. */
    bool has_third_step, depth_varies;
};

struct sr_hops sr_hops_new(uint64_t *rules, sr_entry_test *is_exception_entry, const void *context)
{
    return (struct sr_hops){.rules = rules,
                            .is_exception_entry = is_exception_entry,
                            .context = context,
                            .by_address = SR_MAP(uint64_t, struct frame_sizes)};
}

void sr_hops_free(struct sr_hops *hops)
{
    sr_map_free(&hops->by_address);
}

uint64_t sr_hops_hash(enum sr_stack_site site, const uint64_t *chain, size_t depth)
{
    uint64_t hash = site;

    for (size_t i = 0; i < depth; i++)
        hash = sr_mix(hash, chain[i]);
    return hash;
}

/* Stacks are full of stale copies of return addresses. A slot is certain if packing the chain as
 * low as it goes and as high as it goes both choose it. */
static bool locate(const uint64_t *chain, size_t depth, const uint64_t *words, size_t count,
                   uint32_t *slots)
{
    size_t at = 0;

    for (size_t i = 0; i < depth; i++, at++) {
        while (at < count && words[at] != chain[i])
            at++;
        if (at >= count)
            return false;
        slots[i] = (uint32_t)at;
    }
    at = count;
    for (size_t i = depth; i-- > 0;) {
        do
            at--;
        while (words[at] != chain[i]);
        if (slots[i] != at)
            slots[i] = UNKNOWN;
    }
    return true;
}

/* A system call's entry leaves a gap of random size, but what is above the gap stays put. Two
 * sizes alone could be alignment. */
static uint64_t rule_of(uint64_t address, const struct frame_sizes *sizes)
{
    uint16_t shorter = SR_MIN(sizes->steps[0], sizes->steps[1]);

    if (!sizes->steps[1])
        return SR_RULE(address, sizes->steps[0], 0, sizes->last_at);
    if (!sizes->has_third_step && SR_MAX(sizes->steps[0], sizes->steps[1]) == shorter + 1)
        return SR_RULE(address, shorter, SR_RULE_ALIGNS, sizes->last_at);
    if (sizes->has_third_step && !sizes->depth_varies)
        return SR_RULE(address, sizes->from_top, SR_RULE_FROM_TOP, sizes->last_at);
    return SR_RULE(address, 0, 0, sizes->last_at);
}

static void publish(struct sr_hops *hops, uint64_t address, const struct frame_sizes *sizes)
{
    uint64_t *slot = &hops->rules[SR_RULE_INDEX(address)];
    uint64_t *other = &hops->rules[SR_RULE_INDEX(address) ^ 1];
    uint64_t rule = rule_of(address, sizes) | sizes->flags;

    if (!SR_RULE_IS_FOR(*slot, address) &&
        (SR_RULE_IS_FOR(*other, address) || (*slot && (!*other || hops->evictions++ % 2))))
        slot = other;
    if (*slot != rule)
        __atomic_store_n(slot, rule, __ATOMIC_RELAXED);
}

static struct frame_sizes *sizes_at(struct sr_hops *hops, uint64_t key)
{
    size_t known = hops->by_address.count;
    struct frame_sizes *sizes = sr_map_put(&hops->by_address, &key);

    if (hops->by_address.count > known && hops->is_exception_entry(hops->context, key))
        sizes->flags = SR_RULE_ENTERS;
    return sizes;
}

static void learn_step(struct frame_sizes *sizes, uint32_t step, uint32_t from_top)
{
    if (!sizes->steps[0]) {
        sizes->steps[0] = (uint16_t)step;
        sizes->from_top = (uint16_t)from_top;
    } else if (step != sizes->steps[0] && !sizes->steps[1]) {
        sizes->steps[1] = (uint16_t)step;
    }
    sizes->has_third_step |= step != sizes->steps[0] && step != sizes->steps[1];
    sizes->depth_varies |= from_top != sizes->from_top;
}

static void forget_all(struct sr_hops *hops)
{
    sr_map_clear(&hops->by_address);
    for (size_t i = 0; i < SR_RULE_COUNT; i++)
        __atomic_store_n(&hops->rules[i], 0, __ATOMIC_RELAXED);
}

void sr_hops_learn(struct sr_hops *hops, enum sr_stack_site site, const uint64_t *chain,
                   size_t depth, const uint64_t *words, size_t word_count)
{
    uint32_t slots[SR_KERNEL_MAX_FRAMES], count = (uint32_t)word_count;
    uint64_t key = SR_FIRST_RULE(site);

    if (!depth || depth > SR_KERNEL_MAX_FRAMES || !locate(chain, depth, words, count, slots))
        return;
    if (hops->by_address.count > MAX_SIZES)
        forget_all(hops);
    /* The first turn is for the hook's own frame. */
    for (size_t next = 0; next <= depth; next++) {
        struct frame_sizes *sizes = sizes_at(hops, key);
        uint32_t slot = next ? slots[next - 1] : 0;

        if (!sizes)
            return;
        if (slot != UNKNOWN && next == depth && count - slot <= MAX_END_WORDS)
            sizes->last_at = (uint16_t)(count - slot);
        if (slot != UNKNOWN && next < depth && slots[next] != UNKNOWN && slots[next] != slot)
            learn_step(sizes, slots[next] - slot, count - slots[next]);
        if (sizes->steps[0] || sizes->last_at)
            publish(hops, key, sizes);
        if (next < depth)
            key = SR_RULE_KEY((uint64_t)sizes->flags, chain[next]);
    }
}

#include "record/names/name_limit.h"

#include "base/array.h"
#include "base/units.h"

#define BASE_LIMIT_BYTES (UINT64_C(32) << 20)
#define MAX_LIMIT_BYTES (UINT64_C(1) << 30)
#define BYTES_PER_CPU (UINT64_C(1) << 20)
/* A minute of new stacks, for each sample a second. */
#define BYTES_PER_SAMPLE_HZ (UINT64_C(16) << 10)
/* An entry's header, malloc's, and its places in two hash tables. */
#define OVERHEAD_BYTES 128
#define FADE_NS (30 * SR_SECOND)
#define FADE_STEP_NS (100 * SR_MS)

uint64_t sr_name_limit_bytes(uint32_t cpu_count, uint32_t sample_hz)
{
    uint64_t per_cpu = SR_MAX(BYTES_PER_CPU, sample_hz * BYTES_PER_SAMPLE_HZ);

    return SR_MIN(BASE_LIMIT_BYTES + cpu_count * per_cpu, MAX_LIMIT_BYTES);
}

struct tallies {
    struct sr_name_tally *total, *user, *parent, *process;
};

static struct tallies tallies_of(struct sr_pool *pool, uint32_t owner)
{
    return (struct tallies){&pool->total, &pool->users[SR_ACCOUNT_USER(owner)],
                            &pool->parents[SR_ACCOUNT_PARENT(owner)],
                            &pool->processes[SR_ACCOUNT_PROCESS(owner)]};
}

static uint64_t use_of(const struct sr_name_tally *tally)
{
    return (uint64_t)tally->held_bytes + tally->recent_bytes;
}

/* With the weight of stacks, one process stops at half of the pool, the children of one parent at
 * two thirds, and one user at four fifths. */
static bool fits_common(struct tallies tallies, enum sr_purpose purpose, uint64_t bytes,
                        uint64_t pool_bytes)
{
    static const uint8_t weights[] = {
        [SR_FOR_NAME] = 1, [SR_FOR_LATE_STACK] = 1, [SR_FOR_STACK] = 2, [SR_FOR_SAMPLE] = 3};
    uint64_t shares =
        use_of(tallies.user) + use_of(tallies.parent) + use_of(tallies.process) * weights[purpose];

    return use_of(tallies.total) + shares / 4 + bytes <= pool_bytes;
}

static bool fits_reserve(struct tallies tallies, uint64_t bytes, uint64_t pool_bytes)
{
    return use_of(tallies.process) + bytes <= pool_bytes / 16 &&
           use_of(tallies.parent) + bytes <= pool_bytes / 2 &&
           use_of(tallies.user) + bytes <= pool_bytes / 8 * 7 &&
           use_of(tallies.total) + bytes <= pool_bytes;
}

/* SR_POOLS if neither has room. */
static enum sr_pool_kind choose_pool(struct sr_name_limit *name_limit, uint32_t owner,
                                     uint32_t bytes)
{
    enum sr_purpose purpose = owner >> SR_ACCOUNT_BITS;
    uint64_t reserve_bytes = name_limit->limit_bytes / 4, common_bytes = 3 * reserve_bytes;
    struct tallies common = tallies_of(&name_limit->pools[SR_POOL_COMMON], owner);

    if (fits_common(common, purpose, bytes, common_bytes))
        return SR_POOL_COMMON;
    if (purpose == SR_FOR_SAMPLE || use_of(common.process) > common_bytes / 16)
        return SR_POOLS;
    return fits_reserve(tallies_of(&name_limit->pools[SR_POOL_RESERVE], owner), bytes,
                        reserve_bytes)
               ? SR_POOL_RESERVE
               : SR_POOLS;
}

static void add_to(struct sr_name_tally *tally, uint32_t bytes)
{
    tally->held_bytes += bytes;
    tally->recent_bytes += bytes;
}

/* The entry's owner has its pool in place of its purpose. */
static bool charge(void *context, uint32_t *owner, size_t size)
{
    struct sr_name_limit *name_limit = context;
    uint32_t bytes = (uint32_t)size + OVERHEAD_BYTES;
    enum sr_pool_kind pool = choose_pool(name_limit, *owner, bytes);
    struct tallies tallies;

    if (pool == SR_POOLS) {
        name_limit->refusals++;
        name_limit->refused_names += *owner >> SR_ACCOUNT_BITS == SR_FOR_NAME;
        return false;
    }
    *owner = *owner % (1U << SR_ACCOUNT_BITS) | (uint32_t)pool << SR_ACCOUNT_BITS;
    tallies = tallies_of(&name_limit->pools[pool], *owner);
    add_to(tallies.total, bytes);
    add_to(tallies.user, bytes);
    add_to(tallies.parent, bytes);
    add_to(tallies.process, bytes);
    return true;
}

static void refund(void *context, uint32_t owner, size_t size)
{
    struct sr_name_limit *name_limit = context;
    struct tallies tallies = tallies_of(&name_limit->pools[owner >> SR_ACCOUNT_BITS], owner);
    uint32_t bytes = (uint32_t)size + OVERHEAD_BYTES;

    tallies.total->held_bytes -= bytes;
    tallies.user->held_bytes -= bytes;
    tallies.parent->held_bytes -= bytes;
    tallies.process->held_bytes -= bytes;
}

struct sr_dict_meter sr_name_limit_meter(struct sr_name_limit *name_limit)
{
    return (struct sr_dict_meter){charge, refund, name_limit};
}

static void fade(struct sr_name_tally *tallies, size_t count, double part_left)
{
    for (size_t i = 0; i < count; i++)
        tallies[i].recent_bytes = (uint32_t)(tallies[i].recent_bytes * part_left);
}

void sr_name_limit_fade(struct sr_name_limit *name_limit, int64_t now_ns)
{
    int64_t passed_ns = now_ns - name_limit->faded_ns;
    double part_left = (double)FADE_NS / (double)(FADE_NS + passed_ns);

    if (passed_ns < FADE_STEP_NS)
        return;
    name_limit->faded_ns = now_ns;
    for (struct sr_pool *pool = name_limit->pools; pool < name_limit->pools + SR_POOLS; pool++) {
        fade(&pool->total, 1, part_left);
        fade(pool->users, SR_COUNT(pool->users), part_left);
        fade(pool->parents, SR_COUNT(pool->parents), part_left);
        fade(pool->processes, SR_COUNT(pool->processes), part_left);
    }
}

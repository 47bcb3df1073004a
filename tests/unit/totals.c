#include "report/spill/totals.h"
#include "tests/unit/unit.h"

#define KEYS 20000

struct key {
    uint32_t words[3];
};

struct model {
    uint64_t sums[KEYS];
    uint32_t order[KEYS];
    size_t count, visited, wrong;
};

static void add(void *sum, const void *more)
{
    *(uint64_t *)sum += *(const uint64_t *)more;
}

static bool compare_with_model(void *context, const void *key, const void *sum,
                               struct sr_error *err)
{
    struct model *model = context;
    uint32_t expected = model->order[model->visited++ % KEYS];

    (void)err;
    model->wrong += ((const struct key *)key)->words[2] != expected ||
                    *(const uint64_t *)sum != model->sums[expected];
    return true;
}

static void check(struct sr_totals *totals, uint32_t keys, uint64_t puts)
{
    static struct model model;
    struct sr_error err;
    uint64_t seed = keys;

    model = (struct model){0};
    for (uint64_t amount = 1; amount <= puts; amount++) {
        uint32_t key = (uint32_t)((seed = seed * 6364136223846793005U + 1) >> 33) % keys;

        if (!model.sums[key])
            model.order[model.count++] = key;
        model.sums[key] += amount;
        model.wrong += !sr_totals_add(totals, &(struct key){{key % 3, 0, key}}, &amount, &err);
    }
    CU_ASSERT(sr_totals_drain(totals, compare_with_model, &model, &err));
    CU_ASSERT_EQUAL(model.visited, model.count);
    CU_ASSERT_EQUAL(model.wrong, 0);
}

/* The largest room has keys with equal hashes; the smallest merges runs many times over. */
static void sums_and_their_order_do_not_depend_on_the_room(void)
{
    for (size_t bytes = 2400; bytes < 1000000; bytes *= 4) {
        struct sr_totals totals = SR_TOTALS(struct key, uint64_t, add);

        totals.max_bytes = bytes;
        check(&totals, KEYS, 60000);
        check(&totals, 65, 3000);
        check(&totals, 1, 0);
    }
}

SR_TEST_MAIN(SR_TEST(sums_and_their_order_do_not_depend_on_the_room))

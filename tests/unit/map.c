#include "base/map.h"
#include "tests/unit/unit.h"

#define KEYS 500

static void it_agrees_with_an_array_through_puts_and_removals(void)
{
    struct sr_map map = SR_MAP(uint32_t, uint64_t);
    uint64_t model[KEYS] = {0}, seed = 1;
    size_t count = 0, wrong = 0;

    for (uint64_t step = 1; step < 200000; step++) {
        uint32_t key = (uint32_t)((seed = seed * 6364136223846793005U + 1) >> 33) % KEYS;
        const uint64_t *found = sr_map_find(&map, &key);

        wrong += (found ? *found : 0) != model[key];
        count -= model[key] != 0;
        model[key] = seed >> 63 ? step : 0;
        count += model[key] != 0;
        if (model[key])
            *(uint64_t *)sr_map_put(&map, &key) = step;
        else
            sr_map_remove(&map, &key);
        wrong += map.count != count;
    }
    CU_ASSERT_EQUAL(wrong, 0);
    sr_map_free(&map);
}

static void entries_keep_the_order_of_insertion(void)
{
    struct sr_map map = SR_MAP(uint32_t, char);

    for (uint32_t key = KEYS; key--;)
        CU_ASSERT_EQUAL(*(char *)sr_map_put(&map, &key), 0);
    for (uint32_t i = 0; i < KEYS; i++)
        CU_ASSERT_EQUAL(*(const uint32_t *)sr_map_key_at(&map, i), KEYS - 1 - i);
    sr_map_free(&map);
}

SR_TEST_MAIN(SR_TEST(it_agrees_with_an_array_through_puts_and_removals),
             SR_TEST(entries_keep_the_order_of_insertion))

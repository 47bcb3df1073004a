#include "record/names/name_limit.h"

#include "base/units.h"
#include "format/dict_entry.h"
#include "tests/unit/unit.h"

#include <stdio.h>

#define LIMIT_BYTES (4U << 20)

static struct sr_name_limit name_limit;
static struct sr_dict *dict;
static unsigned serial;

static void begin(void)
{
    sr_dict_free(dict);
    dict = sr_dict_new();
    name_limit = (struct sr_name_limit){.limit_bytes = LIMIT_BYTES};
    sr_dict_set_meter(dict, sr_name_limit_meter(&name_limit));
}

static uint64_t held_bytes(void)
{
    return (uint64_t)name_limit.pools[SR_POOL_COMMON].total.held_bytes +
           name_limit.pools[SR_POOL_RESERVE].total.held_bytes;
}

static bool add_one(uint32_t account, enum sr_purpose purpose)
{
    char text[16];

    snprintf(text, sizeof(text), "%u", serial++);
    sr_dict_set_owner(dict, sr_owner(account, purpose));
    return sr_dict_add_string(dict, text, sizeof(text));
}

/* How many new definitions there was room for. */
static unsigned fill(uint32_t account, enum sr_purpose purpose)
{
    unsigned count = 0;

    while (add_one(account, purpose))
        count++;
    return count;
}

static void one_process_gets_its_share_and_its_sibling_still_finds_room(void)
{
    begin();
    for (int64_t second = 1; second < 600; second++) {
        fill(SR_ACCOUNT(100, 1, 1000), SR_FOR_STACK);
        sr_name_limit_fade(&name_limit, second * SR_SECOND);
    }
    CU_ASSERT(held_bytes() <= LIMIT_BYTES / 8 * 3 + 256);
    CU_ASSERT(held_bytes() > LIMIT_BYTES / 3);
    CU_ASSERT(fill(SR_ACCOUNT(101, 1, 1000), SR_FOR_SAMPLE) > 500);
}

static void endless_children_leave_room_for_the_same_user_and_endless_families_for_others(void)
{
    begin();
    for (uint32_t child = 1; child < 20000; child++)
        fill(SR_ACCOUNT(child, 7, 1000), SR_FOR_NAME);
    CU_ASSERT(fill(SR_ACCOUNT(3000, 8, 1000), SR_FOR_STACK) > 200);
    for (uint32_t child = 1; child < 20000; child++)
        fill(SR_ACCOUNT(child, child - 1, 1000), SR_FOR_NAME);
    CU_ASSERT(fill(SR_ACCOUNT(3001, 9, 0), SR_FOR_STACK) > 200);
}

static void the_sibling_of_several_storms_finds_room_after_a_later_one(void)
{
    begin();
    for (uint32_t turn = 0; turn < 100000; turn++)
        add_one(SR_ACCOUNT(100 + turn % 5, 1, 1000), SR_FOR_NAME);
    for (uint32_t child = 1000; child < 4000; child++)
        fill(SR_ACCOUNT(child, 7, 1000), SR_FOR_NAME);
    CU_ASSERT(fill(SR_ACCOUNT(200, 1, 1000), SR_FOR_STACK) > 200);
}

static void everybody_together_stays_within_the_limit(void)
{
    begin();
    for (uint32_t id = 1; id < 20000; id++) {
        fill(SR_ACCOUNT(id, id, id), SR_FOR_NAME);
        sr_name_limit_fade(&name_limit, id * SR_SECOND);
    }
    CU_ASSERT(held_bytes() <= LIMIT_BYTES);
    CU_ASSERT(sr_dict_count(dict, SR_DEFINE_STRING) <= LIMIT_BYTES / 128);
}

static void samples_go_first_and_names_last_and_only_names_are_counted(void)
{
    const uint32_t account = SR_ACCOUNT(100, 1, 1000);

    begin();
    CU_ASSERT(fill(account, SR_FOR_SAMPLE) > 1000);
    CU_ASSERT(fill(account, SR_FOR_STACK) > 100);
    CU_ASSERT_EQUAL(name_limit.refused_names, 0);
    CU_ASSERT(fill(account, SR_FOR_NAME) > 100);
    CU_ASSERT_EQUAL(name_limit.refused_names, 1);
}

static void what_is_known_costs_nothing_and_a_sweep_refunds_the_rest(void)
{
    uint32_t known;

    begin();
    known = sr_dict_add_string(dict, "known", SIZE_MAX);
    for (uint32_t child = 100; child < 200; child++)
        fill(SR_ACCOUNT(child, 1, 1000), SR_FOR_NAME);
    CU_ASSERT(name_limit.pools[SR_POOL_RESERVE].total.held_bytes);
    CU_ASSERT_EQUAL(sr_dict_add_string(dict, "known", SIZE_MAX), known);
    sr_dict_sweep(dict);
    sr_dict_sweep(dict);
    CU_ASSERT_EQUAL(held_bytes(), 0);
    CU_ASSERT_EQUAL(name_limit.pools[SR_POOL_COMMON].processes[100].held_bytes, 0);
}

SR_TEST_MAIN(SR_TEST(the_sibling_of_several_storms_finds_room_after_a_later_one),
             SR_TEST(one_process_gets_its_share_and_its_sibling_still_finds_room),
             SR_TEST(endless_children_leave_room_for_the_same_user_and_endless_families_for_others),
             SR_TEST(everybody_together_stays_within_the_limit),
             SR_TEST(samples_go_first_and_names_last_and_only_names_are_counted),
             SR_TEST(what_is_known_costs_nothing_and_a_sweep_refunds_the_rest))

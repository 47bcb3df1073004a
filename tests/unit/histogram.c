#include "report/replay/histogram.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static void add(struct sr_histogram *histogram, int64_t ns, long times)
{
    bool added = true;

    while (times--)
        added &= sr_histogram_add(histogram, ns);
    CU_ASSERT_TRUE(added);
}

static void few_values_give_exact_percentiles(void)
{
    struct sr_histogram histogram = {0};

    CU_ASSERT_EQUAL(sr_histogram_percentile(&histogram, 500), 0);
    for (int64_t i = 100; i > 0; i--)
        add(&histogram, i * 1000003, 1);
    CU_ASSERT_EQUAL(sr_histogram_percentile(&histogram, 500), 50 * 1000003);
    CU_ASSERT_EQUAL(sr_histogram_percentile(&histogram, 990), 99 * 1000003);
    CU_ASSERT_EQUAL(sr_histogram_percentile(&histogram, 999), 100 * 1000003);
    CU_ASSERT_EQUAL(histogram.min_ns, 1000003);
    sr_histogram_free(&histogram);
}

static void many_values_are_within_one_part_in_64_at_any_size(void)
{
    for (int64_t ns = 1; ns < INT64_MAX / 4; ns += ns / 7 + 1) {
        struct sr_histogram histogram = {0};

        add(&histogram, 0, 1);
        add(&histogram, ns, 200);
        add(&histogram, INT64_MAX, 1);
        CU_ASSERT(llabs(sr_histogram_percentile(&histogram, 500) - ns) <= ns / 64);
        CU_ASSERT_EQUAL(histogram.total_ns, INT64_MAX);
        sr_histogram_free(&histogram);
    }
}

static void each_step_of_coarseness_doubles_the_error(void)
{
    for (uint8_t coarseness = 1; coarseness <= 5; coarseness++) {
        for (int64_t ns = 1024; ns < INT64_MAX / 4; ns += ns / 7) {
            struct sr_histogram histogram = {.coarseness = coarseness};

            add(&histogram, 0, 1);
            add(&histogram, ns, 200);
            add(&histogram, INT64_MAX, 1);
            CU_ASSERT(llabs(sr_histogram_percentile(&histogram, 500) - ns) <=
                      (ns / 32 + 1) << coarseness >> 1);
            CU_ASSERT(histogram.bucket_count <= 64 * 32 >> coarseness);
            CU_ASSERT_EQUAL(sr_histogram_count_below(&histogram, 10), 1);
            sr_histogram_free(&histogram);
        }
    }
}

static void a_bucket_outgrows_16_bits(void)
{
    struct sr_histogram histogram = {0};

    add(&histogram, 1023, 70000);
    add(&histogram, 1024, 3);
    CU_ASSERT_EQUAL(sr_histogram_count_below(&histogram, 9), 0);
    CU_ASSERT_EQUAL(sr_histogram_count_below(&histogram, 10), 70000);
    CU_ASSERT_EQUAL(sr_histogram_count_below(&histogram, 11), 70003);
    sr_histogram_free(&histogram);
}

static void merging_equals_adding_whatever_the_sizes(void)
{
    static const long sizes[] = {0, 1, 100, 128, 129, 40000};

    for (size_t pair = 0; pair < 36; pair++) {
        struct sr_histogram parts[2] = {{0}, {0}}, whole = {0};
        const long counts[] = {sizes[pair / 6], sizes[pair % 6]};

        for (int part = 0; part < 2; part++) {
            for (long i = 0; i < counts[part]; i++) {
                int64_t ns = i % 10 ? 5000 : (i * 7919 + 11) << part;

                CU_ASSERT_FATAL(sr_histogram_add(&parts[part], ns) && sr_histogram_add(&whole, ns));
            }
        }
        CU_ASSERT_TRUE(sr_histogram_merge(&parts[0], &parts[1]));
        CU_ASSERT_EQUAL(parts[0].count, whole.count);
        CU_ASSERT_EQUAL(parts[0].total_ns, whole.total_ns);
        CU_ASSERT_EQUAL(parts[0].min_ns, whole.min_ns);
        for (unsigned per_mille = 0; per_mille <= 1000; per_mille += 10)
            CU_ASSERT_EQUAL(sr_histogram_percentile(&parts[0], per_mille),
                            sr_histogram_percentile(&whole, per_mille));
        sr_histogram_free(&parts[0]);
        sr_histogram_free(&parts[1]);
        sr_histogram_free(&whole);
    }
}

SR_TEST_MAIN(SR_TEST(few_values_give_exact_percentiles),
             SR_TEST(many_values_are_within_one_part_in_64_at_any_size),
             SR_TEST(each_step_of_coarseness_doubles_the_error), SR_TEST(a_bucket_outgrows_16_bits),
             SR_TEST(merging_equals_adding_whatever_the_sizes))

#include "base/units.h"
#include "base/array.h"
#include "tests/unit/unit.h"

#include <string.h>

static struct sr_error error;

static int64_t time_of(const char *text)
{
    int64_t ns;

    return sr_parse_time(text, &ns, &error) ? ns : -1;
}

static uint64_t size_of(const char *text)
{
    uint64_t bytes;

    return sr_parse_size(text, &bytes, &error) ? bytes : 0;
}

static bool add_bits(void *bits, uint32_t first, uint32_t last, struct sr_error *err)
{
    (void)err;
    for (; first <= last; first++)
        *(uint32_t *)bits |= 1U << first;
    return true;
}

static uint32_t list_of(const char *text)
{
    uint32_t bits = 0;

    return sr_parse_list(text, 31, add_bits, &bits, &error) ? bits : 0;
}

static void times_are_read_as_people_type_them(void)
{
    CU_ASSERT_EQUAL(time_of("250us"), 250000);
    CU_ASSERT_EQUAL(time_of("250\xc2\xb5s"), 250000);
    CU_ASSERT_EQUAL(time_of("1.5MS"), 1500000);
    CU_ASSERT_EQUAL(time_of(" 2 s "), 2 * SR_SECOND);
    CU_ASSERT_EQUAL(time_of("5m"), 300 * SR_SECOND);
    CU_ASSERT_EQUAL(time_of(".5h"), 1800 * SR_SECOND);
    CU_ASSERT_EQUAL(time_of("1234567.123456789"), 1234567123456789);
}

static void a_wrong_time_is_named(void)
{
    static const char *const wrong[] = {"",           "ms",  "-1s",
                                        "1,5s",       "1e3", "1 2",
                                        "3 parsecs",  ".",   "99999999999999999999999",
                                        "5000000000s"};

    for (size_t i = 0; i < SR_COUNT(wrong); i++) {
        CU_ASSERT_EQUAL(time_of(wrong[i]), -1);
        CU_ASSERT(error.kind == SR_USAGE && strstr(error.message, wrong[i]) &&
                  strstr(error.message, "1.5ms"));
    }
}

static void sizes_and_lists_are_read_as_people_type_them(void)
{
    CU_ASSERT_EQUAL(size_of("512k"), 512U << 10);
    CU_ASSERT_EQUAL(size_of("64 MiB"), 64U << 20);
    CU_ASSERT_EQUAL(size_of("1.5g"), 3U << 29);
    CU_ASSERT_EQUAL(size_of("64 megs"), 0);
    CU_ASSERT_EQUAL(list_of("0-3,8, 10"), 0x50f);
    CU_ASSERT_EQUAL(list_of("3-1") | list_of("1,") | list_of("1 2") | list_of("32") | list_of("-1"),
                    0);
}

static void what_is_shown_is_read_back_to_three_figures(void)
{
    CU_ASSERT_STRING_EQUAL(sr_show_time(79530000).text, "79.5 ms");
    CU_ASSERT_STRING_EQUAL(sr_show_time(999600).text, "1.00 ms");
    CU_ASSERT_STRING_EQUAL(sr_show_time(-9996).text, "-10.0 us");
    CU_ASSERT_STRING_EQUAL(sr_show_size(1310720).text, "1.25 MiB");
    CU_ASSERT_STRING_EQUAL(sr_show_count(1234567).text, "1,234,567");
    for (int64_t value = 1; value < INT64_C(1) << 60; value += value / 7 + 1) {
        CU_ASSERT(llabs(time_of(sr_show_time(value).text) - value) <= value / 190);
        CU_ASSERT(llabs((int64_t)size_of(sr_show_size((uint64_t)value).text) - value) <=
                  value / 190);
    }
}

SR_TEST_MAIN(SR_TEST(times_are_read_as_people_type_them), SR_TEST(a_wrong_time_is_named),
             SR_TEST(sizes_and_lists_are_read_as_people_type_them),
             SR_TEST(what_is_shown_is_read_back_to_three_figures))

/* The main function of each unit test program:
 *
 *     SR_TEST_MAIN(SR_TEST(equal_times_order_by_cpu), SR_TEST(...))
 */
#ifndef SR_TESTS_UNIT_H
#define SR_TESTS_UNIT_H

#include <CUnit/Basic.h>

#define SR_TEST(function)   \
    {                       \
#function, function \
    }

#define SR_TEST_MAIN(...)                                       \
    int main(void)                                              \
    {                                                           \
        CU_TestInfo tests[] = {__VA_ARGS__, CU_TEST_INFO_NULL}; \
        return sr_run_tests(__FILE__, tests);                   \
    }

static inline int sr_run_tests(const char *name, CU_TestInfo *tests)
{
    CU_SuiteInfo suites[] = {{.pName = name, .pTests = tests}, CU_SUITE_INFO_NULL};
    unsigned failures;

    if (CU_initialize_registry() != CUE_SUCCESS || CU_register_suites(suites) != CUE_SUCCESS)
        return 99;
    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    failures = CU_get_number_of_failures();
    CU_cleanup_registry();
    return failures != 0;
}

#endif

#include "format/dict.h"
#include "symbols/demangle.h"
#include "symbols/eh_frame.h"
#include "symbols/functions.h"
#include "symbols/kallsyms.h"
#include "symbols/perf_map.h"
#include "tests/unit/unit.h"

#include <string.h>

/* Takes over the name. */
static bool is(char *name, const char *expected)
{
    bool same = name && expected ? !strcmp(name, expected) : name == expected;

    free(name);
    return same;
}

static struct sr_kallsyms *parse_kallsyms(const char *text)
{
    FILE *file = fmemopen((void *)text, strlen(text), "r");
    struct sr_kallsyms *table = sr_kallsyms_parse(file);

    fclose(file);
    return table;
}

static void kernel_symbols_have_modules_offsets_and_flags(void)
{
    struct sr_kallsyms *table = parse_kallsyms("ffffffff81000000 T _stext\n"
                                               "ffffffff81000000 T startup\n"
                                               "ffffffff81001000 T __sched_text_start\n"
                                               "ffffffff81001000 t __schedule\n"
                                               "ffffffff81002000 T __sched_text_end\n"
                                               "ffffffff81002000 T __lock_text_start\n"
                                               "ffffffff81002000 T __pfx__raw_spin_lock\n"
                                               "ffffffff81002010 T _raw_spin_lock\n"
                                               "ffffffff81003000 T __lock_text_end\n"
                                               "not a line\n"
                                               "ffffffffc0001200 t later\t[disk]\n"
                                               "ffffffffc0001000 t earlier\t[disk]\n"
                                               "ffffffffc0000400 t bpf_prog_1_b\t[bpf]\n"
                                               "ffffffffc0000100 t bpf_prog_2_a\t[bpf]\n");
    const struct {
        uint64_t address, offset;
        const char *name, *module;
        uint32_t flags;
    } expected[] = {
        {0xffffffff81000004, 4, "startup", "", 0},
        {0xffffffff81001fff, 0x1fff, "__schedule", "", SR_FRAME_SCHEDULER},
        {0xffffffff81002010, 0x2010, "_raw_spin_lock", "", SR_FRAME_LOCKING},
        {0xffffffffc0001208, 0x208, "later", "disk", 0},
        {0xffffffffc0000408, 8, "bpf_prog_1_b", "bpf", 0},
    };
    struct sr_kernel_symbol symbol;

    for (size_t i = 0; i < SR_COUNT(expected); i++) {
        CU_ASSERT_FATAL(sr_kallsyms_at(table, expected[i].address, &symbol));
        CU_ASSERT_STRING_EQUAL(symbol.name, expected[i].name);
        CU_ASSERT_STRING_EQUAL(symbol.module, expected[i].module);
        CU_ASSERT_EQUAL(expected[i].address - symbol.base, expected[i].offset);
        CU_ASSERT_EQUAL(symbol.flags, expected[i].flags);
    }
    CU_ASSERT_FALSE(sr_kallsyms_at(table, 0xffffffff80000000, &symbol));
    CU_ASSERT_FALSE(sr_kallsyms_at(table, 0xffffffff81003004, &symbol));
    CU_ASSERT_FALSE(sr_kallsyms_at(table, 0xffffffffc0801200, &symbol));
    sr_kallsyms_free(table);
}

static void hidden_kernel_symbols_are_none(void)
{
    struct sr_kallsyms *table = parse_kallsyms("0000000000000000 T _stext\n0000000000000000 t a\n");

    CU_ASSERT_EQUAL(sr_kallsyms_count(table), 0);
    sr_kallsyms_free(table);
}

static char *listed_name(const struct sr_perf_map *map, const struct sr_source *source,
                         uint64_t address)
{
    return sr_perf_map_name(sr_perf_map_find(map, address, 0, map->lines.count), source);
}

static void a_perf_map_is_read_as_it_grows(void)
{
    static const char text[] = "1000 10 old\nzz 10 bad\n2000 nosize\n3000 10 \n\n"
                               "0x4000  0x20 with spaces\r\n1008 4 new\n5000 10 half written\n";
    struct sr_source source = sr_source_of_buffer(text, sizeof(text) - 6);
    struct sr_perf_map map = {0};

    sr_perf_map_update(&map, &source);
    CU_ASSERT(is(listed_name(&map, &source, 0x1007), "old"));
    CU_ASSERT(is(listed_name(&map, &source, 0x1008), "new"));
    CU_ASSERT(is(listed_name(&map, &source, 0x401f), "with spaces"));
    for (uint64_t address = 0x2000; address <= 0x5000; address += 0x1000)
        CU_ASSERT(address == 0x4000 || is(listed_name(&map, &source, address), NULL));
    source.size = sizeof(text) - 1;
    sr_perf_map_update(&map, &source);
    CU_ASSERT(is(listed_name(&map, &source, 0x5000), "half written"));
    sr_perf_map_free(&map);
}

static void a_rewritten_perf_map_gives_no_wrong_name(void)
{
    static const char first[] = "1000 10 alpha\n2000 10 beta\n";
    static const char second[] = "3000 10 gamma_is_long\n2000 10 beta\n";
    struct sr_source source = sr_source_of_buffer(first, sizeof(first) - 1);
    struct sr_perf_map map = {0};

    sr_perf_map_update(&map, &source);
    source = sr_source_of_buffer(second, sizeof(second) - 1);
    CU_ASSERT(is(listed_name(&map, &source, 0x1000), NULL));
    sr_perf_map_update(&map, &source);
    CU_ASSERT(is(listed_name(&map, &source, 0x2000), "beta"));
    CU_ASSERT(is(listed_name(&map, &source, 0x3000), "gamma_is_long"));
    sr_perf_map_free(&map);
}

static void the_rest_of_an_overlong_line_is_not_a_line(void)
{
    static char text[65536 + 32];
    struct sr_source source = sr_source_of_buffer(text, sizeof(text));
    struct sr_perf_map map = {0};

    memset(text, 'x', 65536);
    snprintf(text + 65536, 32, "10 1 tail\n20 1 next\n");
    sr_perf_map_update(&map, &source);
    CU_ASSERT(is(listed_name(&map, &source, 0x10), NULL));
    CU_ASSERT(is(listed_name(&map, &source, 0x20), "next"));
    sr_perf_map_free(&map);
}

static void only_mangled_names_change(void)
{
    const char *const names[][2] = {
        {"f", "f"},
        {"i", "i"},
        {"_Zebra", "_Zebra"},
        {"_Read", "_Read"},
        {"_ZN3box4openIiEEvT_", "box::open<int>"},
        {"_ZN4shop5clerk4wait17h0123456789abcdefE", "shop::clerk::wait"},
        {"_RNvNtCs1234_4shop5clerk4wait", "shop::clerk::wait"},
        {"_RNvC0_4main", "::main"},
    };

    for (size_t i = 0; i < SR_COUNT(names); i++)
        CU_ASSERT(is(sr_demangle(strdup(names[i][0])), names[i][1]));
}

/* Each argument is a pair of the one before, so the whole would be 2^30 names long. */
static void a_name_that_explodes_is_cut(void)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    char name[1024] = "_Z1fI1pIiiE", *demangled;
    size_t length = strlen(name);

    for (int i = 1; i < 30; i++)
        length += (size_t)snprintf(name + length, 16, "S0_IS%c_S%c_E", digits[i], digits[i]);
    snprintf(name + length, 16, "Evv");
    demangled = sr_demangle(strdup(name));
    CU_ASSERT_EQUAL(strlen(demangled), SR_MAX_STRING_BYTES);
    free(demangled);
}

static size_t count_names(const uint8_t *bytes, size_t size, const char *wanted)
{
    struct sr_source source = sr_source_of_buffer(bytes, size);
    struct sr_fde_index index = {0};
    struct sr_functions *functions;
    size_t found = 0;
    struct sr_elf elf;
    struct sr_fde fde;

    if (!sr_elf_parse(&source, &elf) || !(functions = sr_functions_open(&source, &elf, -1)))
        return 0;
    for (uint64_t offset = 0, address; offset < size; offset += size / 64 + 1) {
        if (sr_elf_address_of(&elf, offset, &address)) {
            sr_fde_find(&index, &source, &elf, address, &fde);
            free(sr_functions_name(functions, address));
        }
    }
    found = is(sr_functions_name(functions, elf.entry), wanted);
    sr_fde_index_free(&index);
    sr_functions_free(functions);
    return found;
}

/* The sanitizers are the other half of this test. */
static void damaged_elf_files_are_survived(void)
{
    struct sr_source self = sr_source_of_fd(sr_open_regular("/proc/self/exe", 0));
    size_t capacity = 32U << 20, named = 0, trials = 300;
    uint8_t *bytes = malloc(capacity);
    size_t size = bytes ? sr_source_read(&self, 0, bytes, capacity) : 0;
    uint64_t seed = 1;

    if (size > 4096) {
        CU_ASSERT_EQUAL(count_names(bytes, size, "_start"), 1);
        CU_ASSERT_EQUAL(count_names(bytes, size / 2, "_start"), 0);
    }
    for (size_t trial = 0; size > 4096 && trial < trials; trial++) {
        size_t pick = (size_t)((seed = seed * 6364136223846793005U + 1) >> 33);
        uint8_t *victim = trial % 2 ? bytes + pick % 512 : bytes + size - 1 - pick % 1024;

        *victim ^= 0xff;
        named += count_names(bytes, size, "_start");
        *victim ^= 0xff;
    }
    CU_ASSERT(named > 0 && named < trials);
    free(bytes);
}

static void only_regular_files_are_opened(void)
{
    CU_ASSERT_EQUAL(sr_open_regular("/dev/null", 0), -1);
    CU_ASSERT_EQUAL(sr_open_regular("/", 0), -1);
}

static void a_cache_changes_no_read_of_any_file(void)
{
    static struct sr_source_cache cache;
    FILE *files[] = {tmpfile(), tmpfile()};
    const unsigned size = 3 * SR_CACHED_BLOCKS * SR_CACHED_BLOCK_BYTES / 2 + 77;
    struct sr_source plain[2], cached[2];
    unsigned wrong = 0;

    for (unsigned i = 0; i < 2; i++) {
        CU_ASSERT_PTR_NOT_NULL_FATAL(files[i]);
        for (unsigned at = 0; at < size; at++)
            fputc((int)((at + i * size) * 0x9e3779b1U >> 24), files[i]);
        fflush(files[i]);
        plain[i] = sr_source_of_fd(fileno(files[i]));
        cached[i] = sr_source_cached(plain[i], &cache);
    }
    for (unsigned turn = 0; turn < 20000; turn++) {
        uint64_t offset = turn % 100 ? turn / 2 * 7919 % (size + 2000) : UINT64_MAX - turn;
        char expected[2500], got[sizeof(expected)];
        size_t wanted = turn * 31 % sizeof(expected);
        size_t count = sr_source_read(&plain[turn % 2], offset, expected, wanted);

        wrong += sr_source_read(&cached[turn % 2], offset, got, wanted) != count ||
                 memcmp(got, expected, count) != 0;
    }
    CU_ASSERT_EQUAL(wrong, 0);
    fclose(files[0]);
    fclose(files[1]);
}

SR_TEST_MAIN(SR_TEST(a_cache_changes_no_read_of_any_file),
             SR_TEST(kernel_symbols_have_modules_offsets_and_flags),
             SR_TEST(hidden_kernel_symbols_are_none), SR_TEST(a_perf_map_is_read_as_it_grows),
             SR_TEST(the_rest_of_an_overlong_line_is_not_a_line),
             SR_TEST(a_rewritten_perf_map_gives_no_wrong_name), SR_TEST(only_mangled_names_change),
             SR_TEST(a_name_that_explodes_is_cut), SR_TEST(damaged_elf_files_are_survived),
             SR_TEST(only_regular_files_are_opened))

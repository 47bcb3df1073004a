/* What rec tells the hooks, and how long it holds. */
#include "base/array.h"
#include "format/dict_entry.h"
#include "record/stacks/answers.h"
#include "record/stacks/hops.h"
#include "record/stacks/listers.h"
#include "tests/unit/unit.h"

#define TGID 4000000
#define CODE 0x400000
#define A 0xffffffff81000100
#define B 0xffffffff81000200
#define C 0xffffffff81000300
#define ENTRY 0xffffffff81000400

static struct sr_stack_tables tables;
static struct sr_unwind_path paths[SR_PATH_WAYS];

static void map_file(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, uint64_t inode)
{
    struct sr_new_mapping mapping = {
        .start = CODE, .end = CODE + 4096, .id.inode = inode, .path = "/bin/app"};

    sr_spaces_map(spaces, time_ns, tgid, &mapping);
}

static uint64_t inode_at(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct sr_mapping mapping;
    struct sr_mapped_process process;

    return sr_spaces_find(spaces, time_ns, tgid, CODE, &mapping, &process) ? mapping.file->id.inode
                                                                           : 0;
}

static void an_address_means_what_was_mapped_at_the_time(void)
{
    struct sr_spaces *spaces = sr_spaces_new();

    sr_spaces_exec(spaces, 10, TGID);
    map_file(spaces, 20, TGID, 1);
    sr_spaces_fork(spaces, 30, TGID + 1, TGID);
    map_file(spaces, 40, TGID, 2);
    sr_spaces_exec(spaces, 50, TGID + 1);
    CU_ASSERT_EQUAL(inode_at(spaces, 15, TGID), 0);
    CU_ASSERT_EQUAL(inode_at(spaces, 39, TGID), 1);
    CU_ASSERT_EQUAL(inode_at(spaces, 40, TGID), 2);
    CU_ASSERT_EQUAL(inode_at(spaces, 45, TGID + 1), 1);
    CU_ASSERT_EQUAL(inode_at(spaces, 55, TGID + 1), 0);
    sr_spaces_lose(spaces, 60, 70);
    CU_ASSERT_EQUAL(inode_at(spaces, 59, TGID), 2);
    CU_ASSERT_EQUAL(inode_at(spaces, 80, TGID), 0);
    CU_ASSERT_FALSE(sr_spaces_is_partial(spaces, 65, TGID));
    CU_ASSERT(sr_spaces_is_partial(spaces, 80, TGID));
    sr_spaces_free(spaces);
}

static void proc_is_not_believed_about_an_earlier_program(void)
{
    struct sr_new_mapping listed = {.start = CODE, .end = CODE + 1, .id.inode = 7, .path = "/new"};
    struct sr_spaces *spaces = sr_spaces_new();

    CU_ASSERT(sr_spaces_is_partial(spaces, 10, TGID));
    CU_ASSERT(sr_spaces_is_partial(spaces, 10, TGID + 1));
    sr_spaces_exec(spaces, 20, TGID);
    sr_spaces_complete(spaces, 10, TGID, 30, &listed, 1);
    sr_spaces_complete(spaces, 10, TGID + 1, 30, &listed, 1);
    CU_ASSERT_EQUAL(inode_at(spaces, 10, TGID), 0);
    CU_ASSERT_EQUAL(inode_at(spaces, 10, TGID + 1), 7);
    sr_spaces_free(spaces);
}

static uint64_t rule_for(uint64_t address)
{
    uint64_t rule = tables.rules[SR_RULE_INDEX(address)];

    return SR_RULE_IS_FOR(rule, address) ? rule : tables.rules[SR_RULE_INDEX(address) ^ 1];
}

static bool is_entry(const void *context, uint64_t address)
{
    (void)context;
    return address == ENTRY;
}

/* A is in slot 2 and B in slot 6, and C is on top, after a gap. */
static void show(struct sr_hops *hops, size_t gap, size_t stale_b)
{
    const uint64_t chain[] = {A, B, C};
    uint64_t words[64] = {[2] = A, [6] = B};

    words[stale_b] = B;
    words[6 + gap] = C;
    sr_hops_learn(hops, SR_SITE_SWITCH, chain, 3, words, 7 + gap);
}

static void a_frames_size_is_learnt_only_when_it_is_certain(void)
{
    struct sr_hops hops = sr_hops_new(tables.rules, is_entry, NULL);

    show(&hops, 10, 4);
    CU_ASSERT_EQUAL(SR_RULE_STEP(rule_for(SR_FIRST_RULE(SR_SITE_SWITCH))), 2);
    CU_ASSERT_EQUAL(rule_for(A), 0);
    CU_ASSERT_EQUAL(SR_RULE_LAST_AT(rule_for(C)), 1);
    show(&hops, 10, 0);
    CU_ASSERT_EQUAL(rule_for(A), SR_RULE(A, 4, 0, 0));
    CU_ASSERT_EQUAL(rule_for(B), SR_RULE(B, 10, 0, 0));
    show(&hops, 9, 0);
    CU_ASSERT_EQUAL(rule_for(B), SR_RULE(B, 9, SR_RULE_ALIGNS, 0));
    show(&hops, 20, 0);
    CU_ASSERT_EQUAL(rule_for(B), SR_RULE(B, 1, SR_RULE_FROM_TOP, 0));
    sr_hops_free(&hops);
    show(&hops, 10, 0);
    show(&hops, 12, 0);
    CU_ASSERT_EQUAL(SR_RULE_STEP(rule_for(B)), 0);
    sr_hops_free(&hops);
}

static void an_interrupt_at_a_return_address_leaves_its_rule_alone(void)
{
    struct sr_hops hops = sr_hops_new(tables.rules, is_entry, NULL);
    const uint64_t chain[] = {ENTRY, A, B}, words[] = {[2] = ENTRY, [19] = A, [28] = B};
    const uint64_t interrupted = SR_RULE_KEY((uint64_t)SR_RULE_ENTERS, A);

    show(&hops, 10, 0);
    sr_hops_learn(&hops, SR_SITE_WAKING, chain, 3, words, SR_COUNT(words));
    CU_ASSERT_EQUAL(rule_for(A), SR_RULE(A, 4, 0, 0));
    CU_ASSERT_EQUAL(rule_for(ENTRY), SR_RULE(ENTRY, 17, SR_RULE_ENTERS, 0));
    CU_ASSERT_EQUAL(rule_for(interrupted), SR_RULE(interrupted, 9, 0, 0));
    sr_hops_free(&hops);
}

static struct sr_unwound unwound;
static const uint64_t registers[SR_REGISTERS] = {[SR_REGISTER_SP] = 0x7f0000001000};

static void depend_on(size_t count, uint64_t stride)
{
    unwound = (struct sr_unwound){.word_count = count, .mappings = sr_set_bit(CODE)};
    for (size_t i = 0; i < count; i++)
        unwound.words[i] = (struct sr_stack_word){registers[SR_REGISTER_SP] + i * stride, CODE + i};
}

static void each_slot_of_a_path_is_where_its_word_gets_read(void)
{
    const uint64_t strides[] = {8, 56, 1000, 4000, 100000};
    struct sr_draft_path draft;

    for (size_t s = 0; s < SR_COUNT(strides); s++) {
        uint64_t window[SR_WINDOW_WORDS] = {0};

        depend_on(SR_PATH_SPANS, strides[s]);
        CU_ASSERT_FATAL(sr_path_draft(&unwound, registers, &draft));
        for (size_t i = 0; i < draft.path.span_count; i++)
            for (uint64_t span = draft.path.spans[i], n = 0; n < SR_SPAN_WORDS(span); n++)
                window[SR_SPAN_FIRST(span) + n] = (uint64_t)SR_SPAN_OFFSET(span) + 8 * n;
        for (size_t i = 0; i < SR_PATH_SPANS; i++)
            CU_ASSERT_EQUAL(window[draft.path.slots[i]], i * strides[s]);
    }
    depend_on(SR_PATH_SPANS + 1, 100000);
    CU_ASSERT_FATAL(sr_path_draft(&unwound, registers, &draft));
    sr_path_draft_next(&draft);
    CU_ASSERT_EQUAL(SR_SPAN_OFFSET(draft.path.spans[0]), SR_PATH_SPANS * 100000);
    CU_ASSERT_PTR_EQUAL(draft.rest, draft.end);
    depend_on(SR_PATH_PARTS * SR_PATH_SPANS + 1, 100000);
    CU_ASSERT_FALSE(sr_path_draft(&unwound, registers, &draft));
}

static void a_fingerprint_vouches_only_for_words_that_it_covers(void)
{
    struct sr_user_question question = {
        .code_start = CODE, .code_size = 3, .stack_end = registers[SR_REGISTER_SP] + 4096};

    question.registers[SR_REGISTER_SP] = registers[SR_REGISTER_SP];
    depend_on(3, 8);
    CU_ASSERT(sr_fingerprint_decides(&unwound, &question));
    depend_on(4, 8);
    CU_ASSERT_FALSE(sr_fingerprint_decides(&unwound, &question));
    depend_on(2, 4096);
    CU_ASSERT_FALSE(sr_fingerprint_decides(&unwound, &question));
    depend_on(3, 8);
    unwound.registers = 1;
    CU_ASSERT_FALSE(sr_fingerprint_decides(&unwound, &question));
}

struct fixture {
    struct sr_dict *dict;
    struct sr_spaces *spaces;
    struct sr_answers *answers;
    struct sr_answer answer;
};

static struct fixture begin(void)
{
    struct fixture it = {.dict = sr_dict_new(), .spaces = sr_spaces_new()};

    it.answers =
        sr_answers_new((struct sr_hook_tables){&tables, paths, 0}, it.spaces, it.dict, 1000);
    it.answer = (struct sr_answer){
        .asked_ns = 30, .mappings = sr_set_bit(CODE), .stack = 77, .tgid = TGID, .tid = TGID};
    sr_spaces_exec(it.spaces, 10, TGID);
    map_file(it.spaces, 20, TGID, 1);
    return it;
}

static void end(struct fixture *it)
{
    sr_answers_free(it->answers);
    sr_spaces_free(it->spaces);
    sr_dict_free(it->dict);
}

/* 0 while it is not known. */
static uint32_t resolve(const struct fixture *it, int64_t time_ns, uint32_t ref)
{
    uint32_t stack;

    return sr_answers_resolve(it->answers, time_ns, ref, &stack) ? stack : 0;
}

static void a_hit_is_refused_once_its_code_is_replaced(void)
{
    struct fixture it = begin();
    struct sr_draft_path draft;

    depend_on(3, 8);
    CU_ASSERT(sr_path_draft(&unwound, registers, &draft));
    sr_answers_add_path(it.answers, 5, &draft, &it.answer);
    CU_ASSERT_EQUAL(tables.tags[0][0], sr_path_tag(5));
    map_file(it.spaces, 40, TGID, 1);
    CU_ASSERT_EQUAL(sr_spaces_unreviewed_ns(it.spaces), SR_NEVER);
    map_file(it.spaces, 50, TGID, 2);
    CU_ASSERT_EQUAL(sr_spaces_unreviewed_ns(it.spaces), 50);
    sr_answers_review(it.answers);
    CU_ASSERT_EQUAL(sr_spaces_unreviewed_ns(it.spaces), SR_NEVER);
    CU_ASSERT_EQUAL(tables.tags[0][0], 0);
    CU_ASSERT_EQUAL(resolve(&it, 49, paths[0].ref), 77);
    CU_ASSERT_EQUAL(resolve(&it, 50, paths[0].ref),
                    sr_answers_missing(it.answers, SR_STACK_UNREADABLE));
    end(&it);
}

static void a_ticket_answers_only_events_of_its_own_time(void)
{
    struct fixture it = begin();
    uint32_t ticket = SR_REF_TICKET | 9;
    uint32_t not_unwound = sr_answers_missing(it.answers, SR_STACK_NOT_UNWOUND);

    CU_ASSERT_EQUAL(resolve(&it, 31, ticket), 0);
    sr_answers_close_ticket(it.answers, ticket, &it.answer);
    CU_ASSERT_EQUAL(resolve(&it, 31, ticket), 77);
    /* A stack that is taken as a thread resumes is dated within its sleep. */
    CU_ASSERT_EQUAL(resolve(&it, 29, ticket), 77);
    CU_ASSERT_EQUAL(resolve(&it, 30 - 501, ticket), not_unwound);
    CU_ASSERT_EQUAL(resolve(&it, 31, ticket | SR_REF_ALIKE), not_unwound);
    CU_ASSERT_EQUAL(resolve(&it, 2000, ticket), 0);
    sr_answers_expire(it.answers, 2000, 2000);
    CU_ASSERT_EQUAL(resolve(&it, 31, ticket), 0);
    end(&it);
}

static void an_old_reference_never_gives_a_newer_stack(void)
{
    struct fixture it = begin();
    struct sr_answer kernel = {.stack = 1000};
    uint32_t ref;

    sr_answers_add_chain(it.answers, 0, &kernel);
    ref = (uint32_t)tables.chains[0].value;
    CU_ASSERT_EQUAL(resolve(&it, 1, ref), 1000);
    for (uint64_t i = 1; i < 100000; i++) {
        kernel.stack++;
        sr_answers_add_chain(it.answers, i * SR_CHAIN_COUNT + 2, &kernel);
    }
    CU_ASSERT_EQUAL(tables.chains[0].value, 0);
    CU_ASSERT_EQUAL(resolve(&it, 1, ref), sr_answers_missing(it.answers, SR_STACK_NOT_UNWOUND));
    end(&it);
}

static void a_process_that_keeps_mapping_code_is_still_followed(void)
{
    struct sr_spaces *spaces = sr_spaces_new();
    const int64_t step_ns = 1000000000;
    unsigned missed = 0;

    sr_spaces_exec(spaces, 1, 7);
    for (uint64_t i = 1; i < 9000; i++) {
        struct sr_new_mapping added = {.start = i << 20, .end = (i << 20) + 4096, .path = ""};
        struct sr_mapping mapping;
        struct sr_mapped_process process;

        sr_spaces_map(spaces, (int64_t)i * step_ns, 7, &added);
        missed += !sr_spaces_find(spaces, (int64_t)i * step_ns, 7, added.start, &mapping, &process);
    }
    CU_ASSERT_EQUAL(missed, 0);
    CU_ASSERT(sr_spaces_is_partial(spaces, 9000 * step_ns, 7));
    sr_spaces_free(spaces);
}

static void a_family_that_maps_without_end_leaves_room_for_others(void)
{
    struct sr_spaces *spaces = sr_spaces_new();
    struct sr_mapping mapping;
    struct sr_mapped_process process;
    const uint32_t children = 1000;
    unsigned whole = 0;

    sr_spaces_exec(spaces, 1, 7);
    for (uint64_t i = 1; i <= 4000; i++)
        sr_spaces_map(spaces, 2, 7,
                      &(struct sr_new_mapping){.start = i << 20, .end = (i << 20) + 1, .path = ""});
    for (uint32_t child = 1000; child < 1000 + children; child++) {
        sr_spaces_fork(spaces, 3, child, 7);
        whole += sr_spaces_find(spaces, 3, child, UINT64_C(4000) << 20, &mapping, &process);
    }
    CU_ASSERT(whole > 50 && whole * 4000 * sizeof(mapping) < 24U << 20);
    sr_spaces_fork(spaces, 4, TGID, 8);
    sr_spaces_exec(spaces, 5, TGID);
    map_file(spaces, 6, TGID, 1);
    CU_ASSERT(sr_spaces_find(spaces, 7, TGID, CODE, &mapping, &process));
    sr_spaces_free(spaces);
}

static void a_crowded_dictionary_gets_back_the_stacks_that_only_the_hooks_know(void)
{
    struct fixture it = begin();
    uint32_t frames[] = {1, 2}, stacks[2], refs[2];

    for (size_t i = 0; i < 2; i++) {
        stacks[i] = sr_dict_add_stack(it.dict, SR_STACK_COMPLETE, &frames[i], 1);
        sr_answers_add_chain(it.answers, 2 * i, &(struct sr_answer){.stack = stacks[i]});
        refs[i] = (uint32_t)tables.chains[2 * i].value;
    }
    sr_answers_keep(it.answers, it.dict);
    sr_dict_sweep(it.dict);
    sr_dict_keep(it.dict, SR_DEFINE_STACK, stacks[1]);
    sr_answers_drop_unused(it.answers, it.dict);
    sr_answers_keep(it.answers, it.dict);
    sr_dict_sweep(it.dict);
    CU_ASSERT_PTR_NULL(sr_dict_stack(it.dict, stacks[0]));
    CU_ASSERT_EQUAL(tables.chains[0].value, 0);
    CU_ASSERT_EQUAL(resolve(&it, 1, refs[0]), sr_answers_missing(it.answers, SR_STACK_NOT_UNWOUND));
    CU_ASSERT_EQUAL(resolve(&it, 1, refs[1]), stacks[1]);
    end(&it);
}

static pthread_mutex_t mmap_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic unsigned listings[3];

/* Process 1 needs the lock. */
static void list_mappings(void *context, int64_t time_ns, uint32_t tgid)
{
    (void)context, (void)time_ns;
    if (tgid == 1) {
        pthread_mutex_lock(&mmap_lock);
        pthread_mutex_unlock(&mmap_lock);
    }
    listings[tgid]++;
}

static void a_process_that_holds_its_mmap_lock_keeps_no_other_waiting(void)
{
    struct sr_listers *listers = sr_listers_new(list_mappings, NULL);

    pthread_mutex_lock(&mmap_lock);
    for (int i = 0; i < 2 * SR_MAX_LISTERS; i++)
        sr_listers_run(listers, 0, 1);
    for (int i = 0; i < 1000 && !listings[2]; i++) {
        sr_listers_run(listers, 0, 2);
        nanosleep(&(struct timespec){.tv_nsec = 10 * SR_MS}, NULL);
    }
    CU_ASSERT(listings[2] && !listings[1]);
    CU_ASSERT_FALSE(sr_listers_stop(listers, sr_clock_now_ns()));
    pthread_mutex_unlock(&mmap_lock);
    CU_ASSERT_FATAL(sr_listers_stop(listers, sr_clock_now_ns() + 60 * SR_SECOND));
    CU_ASSERT_EQUAL(listings[1], 1);
    sr_listers_free(listers);
}

SR_TEST_MAIN(SR_TEST(a_process_that_holds_its_mmap_lock_keeps_no_other_waiting),
             SR_TEST(a_family_that_maps_without_end_leaves_room_for_others),
             SR_TEST(a_crowded_dictionary_gets_back_the_stacks_that_only_the_hooks_know),
             SR_TEST(a_process_that_keeps_mapping_code_is_still_followed),
             SR_TEST(an_address_means_what_was_mapped_at_the_time),
             SR_TEST(proc_is_not_believed_about_an_earlier_program),
             SR_TEST(a_frames_size_is_learnt_only_when_it_is_certain),
             SR_TEST(an_interrupt_at_a_return_address_leaves_its_rule_alone),
             SR_TEST(each_slot_of_a_path_is_where_its_word_gets_read),
             SR_TEST(a_fingerprint_vouches_only_for_words_that_it_covers),
             SR_TEST(a_hit_is_refused_once_its_code_is_replaced),
             SR_TEST(a_ticket_answers_only_events_of_its_own_time),
             SR_TEST(an_old_reference_never_gives_a_newer_stack))

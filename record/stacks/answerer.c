#include "record/stacks/answerer.h"

#include "base/array.h"
#include "record/runtimes/python/code.h"
#include "record/stacks/hops.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Being woken for each question would cost the traced thread an interrupt. So while questions keep
 * coming the answerer naps and looks again, and only after empty naps asks to be woken. The naps
 * are long, because on a busy CPU each waking preempts a thread at some new place, and so makes
 * questions of its own. */
#define NAP_MS 25
#define EMPTY_NAPS 1
#define OWN_QUESTIONS 3
/* But while new programs are appearing, their files may be gone as soon as they are. */
#define SHORT_NAP_MS 5
#define NEW_FILES_NS (50 * SR_MS)
/* And with none for long, and no runtime whose heap moves on, nothing is lost by waiting. */
#define LONG_NAP_MS 125
#define OLD_FILES_NS (500 * SR_MS)
#define SLEEP_MS 1000
#define BATCH 256
#define PAUSE_NS (100 * SR_MS)
#define CHORES_NS (500 * SR_MS)

struct sr_answerer {
    struct sr_stack_tools tools;
    struct sr_thread_handle thread;
    struct ring_buffer *ring;
    int epoll_fd, event_fd;
    atomic_bool stopping;
    _Atomic int64_t watermark_ns;
    _Atomic uint64_t verified, mismatched;
    struct sr_hops hops;
    struct sr_python_codes python_codes;
    unsigned batch_count;
    bool met_runtime;    /* In this batch. */
    int64_t asked_ns;    /* Of the latest question. */
    int64_t new_file_ns; /* Of the latest that needed a file to be opened. */
    struct sr_unwound unwound;
};

/* True if it should be done often. */
static bool poll_sources(const struct sr_stack_tools *tools)
{
    int64_t now_ns = sr_clock_now_ns();
    bool is_wanted =
        tools->unwinder && sr_unwinder_poll(tools->unwinder, sr_answers_outdate, tools->answers);

    sr_answers_note_poll(tools->answers, now_ns);
    return is_wanted;
}

static void verify(struct sr_answerer *answerer, const struct sr_stack_question *question,
                   const struct sr_answer *answer)
{
    struct sr_answers *answers = answerer->tools.answers;
    uint32_t expected;

    sr_answers_review(answers);
    poll_sources(&answerer->tools);
    /* Nothing can be compared if the tables' answer was refused, or this one lacks something. */
    if (answer->is_provisional || !answer->stack ||
        !sr_answers_resolve(answers, answer->asked_ns, question->expected, &expected) ||
        expected == sr_answers_missing(answers, SR_STACK_NOT_UNWOUND) ||
        expected == sr_answers_missing(answers, SR_STACK_UNREADABLE) ||
        sr_answers_is_provisional(answers, question->expected))
        return;
    answerer->verified++;
    answerer->mismatched += expected != answer->stack;
}

/* Without the frames that an interrupt cut into, if those are not wanted. */
static size_t own_depth(const struct sr_answerer *answerer,
                        const struct sr_kernel_question *question)
{
    for (size_t i = 0; question->head.site == SR_SITE_INTERRUPT && i < question->depth; i++)
        if (sr_kernel_is_exception_entry(&answerer->tools.kernel, question->chain[i]))
            return i + 1;
    return question->depth;
}

static void learn_hops(struct sr_answerer *answerer, const struct sr_kernel_question *question,
                       const struct sr_answer *answer)
{
    size_t first = sr_kernel_hook_depth(&answerer->tools.kernel, question->chain, question->depth);
    size_t depth = question->depth - first;
    enum sr_stack_site site = question->head.site;

    if (!first || !depth || question->depth >= answerer->tools.kernel.kernel_limit)
        return;
    sr_hops_learn(&answerer->hops, site, question->chain + first, depth, question->words,
                  question->word_count);
    if (!answer->is_provisional)
        sr_answers_add_chain(
            answerer->tools.answers,
            sr_hops_hash(site, question->chain + first, own_depth(answerer, question) - first),
            answer);
}

static void answer_kernel(struct sr_answerer *answerer, const struct sr_kernel_question *question)
{
    static const enum sr_chain_origin origins[SR_SITES] = {[SR_SITE_SWITCH] = SR_CHAIN_OF_SWITCH,
                                                           [SR_SITE_RESUME] = SR_CHAIN_OF_RESUME,
                                                           [SR_SITE_SAMPLE] = SR_CHAIN_OF_SAMPLE};
    const struct sr_stack_question *head = &question->head;
    struct sr_answer answer = {.asked_ns = (int64_t)head->time_ns, .fits_alike = true};
    struct sr_kernel_stack named =
        sr_kernel_stack_add(&answerer->tools.kernel, origins[head->site], head->account,
                            question->chain, own_depth(answerer, question));

    answer.stack = named.stack;
    answer.is_provisional = named.is_provisional;
    if (head->expected) {
        verify(answerer, head, &answer);
        return;
    }
    if (head->ticket)
        sr_answers_close_ticket(answerer->tools.answers, head->ticket, &answer);
    if (head->site == SR_SITE_SAMPLE)
        return;
    sr_answers_add_chain(answerer->tools.answers, head->key, &answer);
    if (question->word_count)
        learn_hops(answerer, question, &answer);
}

static enum sr_read_result read_copy(void *context, uint64_t address, uint64_t *word)
{
    const struct sr_user_question *question = context;
    uint64_t at = address - (question->registers[SR_REGISTER_SP] & -(uint64_t)SR_COPY_PAGE_BYTES);
    uint64_t size = (uint64_t)question->page_count * SR_COPY_PAGE_BYTES;

    if (at >= size || size - at < sizeof(*word) ||
        question->absent_pages >> (at / SR_COPY_PAGE_BYTES) & 1 ||
        question->absent_pages >> ((at + sizeof(*word) - 1) / SR_COPY_PAGE_BYTES) & 1)
        return SR_READ_NOT_COPIED;
    memcpy(word, (const char *)(question + 1) + at, sizeof(*word));
    return SR_READ_DONE;
}

/* Unwinding what there is no room for would only keep other processes' stacks waiting. */
static void pause_copies(struct sr_answerer *answerer, uint32_t account)
{
    __atomic_store_n(&answerer->tools.tables->limits[SR_ACCOUNT_PROCESS(account)].paused_until_ns,
                     (uint64_t)(sr_clock_now_ns() + PAUSE_NS), __ATOMIC_RELAXED);
}

static void answer_user(struct sr_answerer *answerer, const struct sr_user_question *question)
{
    const struct sr_stack_question *head = &question->head;
    struct sr_stack_copy copy = {
        .time_ns = (int64_t)head->time_ns,
        .tgid = question->local_tgid,
        .registers = question->registers,
        .read = read_copy,
        .context = (void *)question,
        .owner =
            sr_owner(head->account, head->site == SR_SITE_SAMPLE ? SR_FOR_SAMPLE : SR_FOR_STACK),
        .process = question->process,
        .question = question,
        .python_codes = &answerer->python_codes,
        .memory_map = question->memory_map,
        .tid = head->tid};
    struct sr_unwound *unwound = &answerer->unwound;
    struct sr_draft_path draft;
    struct sr_answer answer;

    memcpy(copy.comm, question->comm, sizeof(copy.comm) - 1);
    sr_sideband_prepare(answerer->tools.sideband, copy.time_ns, copy.tgid);
    sr_unwind(answerer->tools.unwinder, &copy, unwound);
    if (unwound->met_new_file)
        answerer->new_file_ns = copy.time_ns;
    answerer->met_runtime |=
        question->heap_page || question->epoch || unwound->watched || unwound->is_provisional;
    answer = sr_answer_of(unwound, &copy, head->tid);
    if (head->expected) {
        verify(answerer, head, &answer);
        return;
    }
    answer.fits_alike = sr_fingerprint_decides(unwound, question);
    sr_answers_close_ticket(answerer->tools.answers, head->ticket, &answer);
    if (!answer.stack && head->site != SR_SITE_SAMPLE)
        pause_copies(answerer, head->account);
    /* A sample's instruction is unlikely to come up again. */
    if (head->site != SR_SITE_SAMPLE && sr_path_draft(unwound, question->registers, &draft))
        sr_answers_add_path(answerer->tools.answers, head->key, &draft, &answer);
    /* Its event may have gone without it. */
    if (head->site == SR_SITE_SWITCH &&
        sr_clock_now_ns() - copy.time_ns > SR_STACKS_PATIENCE_NS / 2)
        sr_answers_want_late(answerer->tools.answers, head->tid);
}

static int on_question(void *context, void *record, size_t size)
{
    const struct sr_stack_question *head = record;
    struct sr_answerer *answerer = context;

    (void)size;
    answerer->asked_ns = (int64_t)head->time_ns;
    if (answerer->tools.sideband)
        sr_sideband_catch_up(answerer->tools.sideband, answerer->asked_ns);
    if (head->kind == SR_QUESTION_KERNEL)
        answer_kernel(answerer, record);
    else if (head->kind == SR_QUESTION_CODE)
        sr_python_codes_add(&answerer->python_codes, record);
    else
        answer_user(answerer, record);
    /* libbpf goes on for as long as records keep coming. */
    return ++answerer->batch_count < BATCH ? 0 : -EAGAIN;
}

static void follow_mappings(struct sr_answerer *answerer, int64_t now_ns)
{
    const struct sr_stack_tools *tools = &answerer->tools;

    if (!tools->sideband)
        return;
    sr_sideband_catch_up(tools->sideband, now_ns);
    sr_answers_review(tools->answers);
}

/* Questions are nearly in order of time, so none is left from a second before the latest. */
static void do_chores(struct sr_answerer *answerer, int64_t now_ns)
{
    int64_t answered_ns = answerer->batch_count < BATCH ? now_ns : answerer->asked_ns;

    sr_answers_expire(answerer->tools.answers, now_ns, answerer->watermark_ns);
    if (answerer->tools.unwinder)
        sr_unwinder_tidy(answerer->tools.unwinder, answered_ns - SR_SECOND);
}

static void announce(struct sr_answerer *answerer, enum sr_answerer_state state)
{
    __atomic_store_n(&answerer->tools.tables->answerer_state, state, __ATOMIC_SEQ_CST);
}

static int choose_nap_ms(const struct sr_answerer *answerer, bool keeps_polling)
{
    int64_t age_ns = sr_clock_now_ns() - answerer->new_file_ns;

    if (age_ns < NEW_FILES_NS)
        return SHORT_NAP_MS;
    return age_ns < OLD_FILES_NS || keeps_polling || answerer->met_runtime ||
                   answerer->batch_count > BATCH / 4
               ? NAP_MS
               : LONG_NAP_MS;
}

/* True if it was woken. */
static bool rest(struct sr_answerer *answerer, unsigned empty_naps, int nap_ms)
{
    struct epoll_event events[8];
    eventfd_t count;
    bool was_woken;

    /* A hook that missed this has its question seen after one more nap. */
    announce(answerer, empty_naps >= EMPTY_NAPS ? SR_ANSWERER_ASLEEP : SR_ANSWERER_NAPPING);
    sr_pace_end();
    was_woken = epoll_wait(answerer->epoll_fd, events, SR_COUNT(events),
                           empty_naps > EMPTY_NAPS ? SLEEP_MS : nap_ms) > 0;
    announce(answerer, SR_ANSWERER_AWAKE);
    sr_pace_begin();
    if (was_woken)
        eventfd_read(answerer->event_fd, &count);
    return was_woken;
}

static void *run(void *argument)
{
    struct sr_answerer *answerer = argument;
    unsigned empty_naps = 0, few = OWN_QUESTIONS;
    int64_t chores_ns = 0;

    for (;;) {
        bool is_last = answerer->stopping, keeps_polling;
        int64_t now_ns = sr_clock_now_ns();

        follow_mappings(answerer, now_ns);
        answerer->batch_count = 0;
        answerer->met_runtime = false;
        ring_buffer__consume(answerer->ring);
        keeps_polling = poll_sources(&answerer->tools);
        sr_namer_attend(answerer->tools.namer);
        if (now_ns >= chores_ns || is_last) {
            do_chores(answerer, now_ns);
            chores_ns = now_ns + CHORES_NS;
        }
        if (answerer->batch_count == BATCH)
            continue;
        if (is_last)
            return NULL;
        empty_naps =
            answerer->batch_count > few || keeps_polling ? 0 : SR_MIN(empty_naps, EMPTY_NAPS) + 1;
        few =
            rest(answerer, empty_naps, choose_nap_ms(answerer, keeps_polling)) ? 1 : OWN_QUESTIONS;
    }
}

static bool listen_to(int epoll_fd, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};

    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

bool sr_answerer_start(const struct sr_stack_tools *tools, int ring_fd, int epoll_fd,
                       struct sr_answerer **out, struct sr_error *err)
{
    struct sr_answerer *answerer = calloc(1, sizeof(*answerer));

    if (!answerer)
        return sr_fail_memory(err);
    answerer->tools = *tools;
    answerer->epoll_fd = epoll_fd;
    answerer->hops =
        sr_hops_new(tools->tables->rules, sr_kernel_is_exception_entry, &answerer->tools.kernel);
    answerer->python_codes = sr_python_codes_new(&tools->tables->code_generation);
    answerer->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (answerer->event_fd < 0 ||
        !(answerer->ring = ring_buffer__new(ring_fd, on_question, answerer, NULL)) ||
        !listen_to(epoll_fd, answerer->event_fd) || !listen_to(epoll_fd, ring_fd)) {
        sr_error_set_errno(err, "cannot read the ring of stack copies");
    } else if (sr_thread_begin(&answerer->thread, "rec-stacks", run, answerer, err)) {
        *out = answerer;
        return true;
    }
    sr_answerer_free(answerer);
    return false;
}

bool sr_answerer_stop(struct sr_answerer *answerer, int64_t deadline_ns)
{
    if (!answerer)
        return true;
    answerer->stopping = true;
    eventfd_write(answerer->event_fd, 1);
    return sr_thread_await(&answerer->thread, deadline_ns);
}

void sr_answerer_free(struct sr_answerer *answerer)
{
    if (!answerer)
        return;
    ring_buffer__free(answerer->ring);
    if (answerer->event_fd >= 0)
        close(answerer->event_fd);
    sr_hops_free(&answerer->hops);
    sr_python_codes_free(&answerer->python_codes);
    free(answerer);
}

void sr_answerer_rouse(struct sr_answerer *answerer)
{
    uint32_t *state = &answerer->tools.tables->answerer_state;

    if (__atomic_load_n(state, __ATOMIC_RELAXED) != SR_ANSWERER_AWAKE &&
        __atomic_exchange_n(state, SR_ANSWERER_AWAKE, __ATOMIC_SEQ_CST) != SR_ANSWERER_AWAKE)
        eventfd_write(answerer->event_fd, 1);
}

void sr_answerer_advance(struct sr_answerer *answerer, int64_t watermark_ns)
{
    answerer->watermark_ns = watermark_ns;
}

void sr_answerer_count(struct sr_answerer *answerer, uint64_t *verified, uint64_t *mismatched)
{
    *verified = answerer->verified;
    *mismatched = answerer->mismatched;
}

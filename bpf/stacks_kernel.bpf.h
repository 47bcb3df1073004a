/* Kernel stacks. bpf_get_stack takes about a tenth of a microsecond a frame. But a return address
 * fixes the size of its frame, and once rec has learnt those sizes a hook can hop from one return
 * address to the next in a few nanoseconds. A chain found so counts only if it ends exactly at the
 * top of the stack, and bpf_get_stack has reported the same chain before. */
#ifndef SR_BPF_STACKS_KERNEL_H
#define SR_BPF_STACKS_KERNEL_H

#include "bpf/context.bpf.h"
#include "bpf/stacks_scratch.bpf.h"

#define HOPS_PER_CALL 8
#define MAX_HOP_CALLS 8
#define FRAMES_PER_CALL 16
#define HALF_WINDOW_BYTES (SR_WINDOW_WORDS * 4)
/* A chain that cannot be hopped along is shown to rec once in so many times, after a burst. */
#define LESSON_PERIOD 32
#define LESSON_BURST 128

enum hop_outcome {
    HOPS_FAILED,
    HOPS_GO_ON,
    HOPS_ENDED
};

/* Finds the stack from the hook's arguments up, and returns its length in words, or 0. */
static __always_inline uint32_t find_kernel_window(struct stack_scratch *scratch)
{
    uint64_t start = scratch->arguments, inner = 0;
    uint64_t top = *(volatile uint64_t *)&scratch->registers; /* As a number: see store_address. */

#ifdef __TARGET_ARCH_x86
    /* An interrupt stack ends on a page boundary, with a pointer to the stack that it left. */
    if (top - start > 4 * HALF_WINDOW_BYTES) {
        inner = (~start & (HALF_WINDOW_BYTES - 8)) + 8;
        start = load_word(start + inner - 8);
    }
#endif
    scratch->inner_words = inner / 8;
    scratch->outer = start;
    return top - start > HALF_WINDOW_BYTES ? 0 : (inner + top - start) / 8;
}

static __always_inline bool copy_kernel_window(struct stack_scratch *scratch, uint64_t count)
{
    uint64_t inner = scratch->inner_words * 8, outer = count * 8 - inner;
    char *words = (char *)scratch->kernel.words;

    barrier_var(inner);
    barrier_var(outer);
    return inner <= HALF_WINDOW_BYTES && outer <= HALF_WINDOW_BYTES &&
           (!inner || !bpf_probe_read_kernel(words, inner, (const void *)scratch->arguments)) &&
           !bpf_probe_read_kernel(words + inner, outer, (const void *)scratch->outer);
}

static __always_inline uint64_t rule_if_for(uint64_t rule, uint64_t address)
{
    return rule & ones_if_zero(rule >> 32 ^ (uint32_t)address);
}

static __always_inline uint64_t find_rule(const struct sr_stack_tables *tables, uint64_t address)
{
    uint64_t index = SR_RULE_INDEX(address) & ~1U;
    const uint64_t *ways;

    barrier_var(index);
    ways = &tables->rules[index & (SR_RULE_COUNT - 2)];
    return rule_if_for(ways[0], address) | rule_if_for(ways[1], address);
}

static __always_inline uint64_t word_at(const struct stack_scratch *scratch, uint64_t position)
{
    if (settings.word_type) {
        uint64_t above = position - scratch->inner_words, is_inner;

        barrier_var(above);
        is_inner = (int64_t)above >> 63;
        return read_directly(((scratch->arguments + position * 8) & is_inner) |
                             ((scratch->outer + above * 8) & ~is_inner));
    }
    barrier_var(position);
    return scratch->kernel.words[position % SR_WINDOW_WORDS];
}

/* On x86-64 all of the kernel's code is in the top 2 GiB. No arm64 frame aligns itself. */
static __always_inline uint64_t ones_if_code(uint64_t word)
{
#ifdef __TARGET_ARCH_x86
    return ones_if_zero(~word >> 31);
#else
    return ~0ULL;
#endif
}

/* Makes some more hops in a window of `count` words. */
__noinline uint32_t stack_hop(uint32_t slot, uint64_t count)
{
    struct sr_stack_tables *tables;
    struct stack_scratch *scratch;
    struct hop hop;

    if (!stack_settings.kernel || !(scratch = get_scratch(slot)) || !(tables = get_stack_tables()))
        return HOPS_FAILED;
    hop = scratch->hop;
#pragma nounroll
    for (int i = 0; i < HOPS_PER_CALL; i++) {
        uint64_t step = SR_RULE_STEP(hop.rule), address;
        uint64_t is_relative = ones_if_zero(hop.rule & SR_RULE_FROM_TOP);

        hop.position = ((hop.position + step) & is_relative) | ((count - step) & ~is_relative);
        if (!step || hop.position >= count)
            return HOPS_FAILED;
        /* In the longer frame this slot has a register, just saved, and so nothing stale. */
        if (hop.rule & SR_RULE_ALIGNS) {
            hop.position += ~ones_if_code(word_at(scratch, hop.position)) & 1;
            if (hop.position >= count)
                return HOPS_FAILED;
        }
        address = word_at(scratch, hop.position);
        hop.hash = sr_mix(hop.hash, address);
        hop.rule = find_rule(tables, SR_RULE_KEY(hop.rule, address));
        if (count - hop.position == SR_RULE_LAST_AT(hop.rule) || hop.rule & scratch->last_rule) {
            scratch->hop.hash = hop.hash;
            return HOPS_ENDED;
        }
    }
    scratch->hop = hop;
    return HOPS_GO_ON;
}

static __always_inline uint32_t recall_chain(const struct sr_stack_tables *tables, uint64_t hash)
{
    uint32_t ref = recall(&tables->chains[hash % SR_CHAIN_COUNT], hash);

    return ref ? ref : recall(&tables->chains[(hash ^ 1) % SR_CHAIN_COUNT], hash);
}

/* bpf_get_stack fills the rest of the chain with zeros. */
__noinline uint64_t stack_hash_frames(uint32_t slot, uint64_t first, uint64_t hash)
{
    struct stack_scratch *scratch;
    const uint64_t *frames;

    if (!stack_settings.kernel || !(scratch = get_scratch(slot)))
        return 0;
    frames = &scratch->kernel.chain[first & (SR_KERNEL_CHAIN_WORDS - FRAMES_PER_CALL)];
#pragma nounroll
    for (int i = 0; i < FRAMES_PER_CALL; i++)
        hash = sr_mix(hash, frames[i]);
    return hash;
}

/* The tracer's own frames count too, which keeps one site's chains apart from another's. */
static __always_inline uint64_t hash_chain(const struct stack_scratch *scratch, uint32_t slot)
{
    uint64_t hash = ~(uint64_t)scratch->kernel.depth;

#pragma nounroll
    for (uint32_t i = 0; i < SR_KERNEL_CHAIN_WORDS && i < scratch->kernel.depth;
         i += FRAMES_PER_CALL)
        hash = stack_hash_frames(slot, i, hash);
    return hash;
}

static __always_inline bool is_lesson_due(struct stack_scratch *scratch)
{
    if (!scratch->kernel.word_count)
        return false;
    if (scratch->lesson_debt > LESSON_BURST * LESSON_PERIOD) {
        scratch->lesson_debt--;
        return false;
    }
    scratch->lesson_debt += LESSON_PERIOD;
    return true;
}

static __always_inline bool send_chain(struct stack_scratch *scratch,
                                       struct sr_stack_tables *tables)
{
    uint64_t count = scratch->kernel.head.expected ? 0 : scratch->kernel.word_count;
    bool is_awaited = scratch->kernel.head.ticket;

    if (settings.word_type && count && !copy_kernel_window(scratch, count))
        count = 0;
    barrier_var(count);
    if (count > SR_WINDOW_WORDS || !ring_is_below(is_awaited ? 8 : 4))
        return false;
    scratch->kernel.word_count = count;
    scratch->kernel.head.account = account_of(bpf_get_current_task());
    return !bpf_ringbuf_output(&stack_ring, &scratch->kernel,
                               __builtin_offsetof(struct sr_kernel_question, words) + count * 8,
                               wake_flags(tables, is_awaited));
}

/* The reference for the chain that bpf_get_stack put in the scratch space, returning `bytes`.
 * `expected` is one to verify, or 0. */
__noinline uint32_t stack_ask_kernel(uint32_t slot, uint32_t expected, int64_t bytes)
{
    struct sr_stack_tables *tables;
    struct stack_scratch *scratch;
    uint64_t hash, now_ns;
    uint32_t ref;

    if (!stack_settings.kernel || !(scratch = get_scratch(slot)) || !(tables = get_stack_tables()))
        return 0;
    if (bytes <= 0)
        return expected || !bytes ? expected : SR_REF_NESTED;
    scratch->kernel.depth = (uint64_t)bytes / 8;
    hash = hash_chain(scratch, slot);
    now_ns = bpf_ktime_get_ns();
    scratch->kernel.head = (struct sr_stack_question){.time_ns = now_ns,
                                                      .key = hash,
                                                      .expected = expected,
                                                      .kind = SR_QUESTION_KERNEL,
                                                      .site = scratch->site};
    ref = expected ? expected : recall_chain(tables, hash);
    if (!ref)
        ref = recall_recent(tables, hash, now_ns, stack_settings.recent_ms);
    if (ref) {
        if (expected || is_lesson_due(scratch))
            send_chain(scratch, tables);
        return ref;
    }
    if (!spend_budget(scratch, now_ns, STACK_KERNEL_COST_NS))
        return SR_REF_RATE_LIMITED;
    ref = scratch->kernel.head.ticket = issue_ticket(scratch, slot);
    if (!send_chain(scratch, tables))
        return SR_REF_RATE_LIMITED;
    remember_recent(tables, hash, now_ns, ref);
    return ref;
}

/* Notes where the kernel stack ends, and returns what the tables know of it, or 0. */
__noinline uint32_t stack_match_kernel(uint32_t slot)
{
    struct sr_stack_tables *tables;
    struct stack_scratch *scratch;
    uint32_t outcome = HOPS_GO_ON, count;

    if (!are_stacks_on() || !(scratch = get_scratch(slot)) || !(tables = get_stack_tables()))
        return 0;
    store_address(&scratch->registers, user_registers_of(stack_owner()));
    scratch->kernel.word_count = 0;
    /* A sample's chain starts at the interrupted instruction, and not at the hook. */
    if (!stack_settings.kernel || scratch->site == SR_SITE_SAMPLE)
        return 0;
    count = find_kernel_window(scratch);
    if (!settings.word_type && !copy_kernel_window(scratch, count))
        return 0;
    scratch->kernel.word_count = count;
    scratch->last_rule = scratch->site == SR_SITE_INTERRUPT ? SR_RULE_ENTERS : 0;
    scratch->hop = (struct hop){.hash = scratch->site,
                                .rule = find_rule(tables, SR_FIRST_RULE(scratch->site))};
#pragma nounroll
    for (int i = 0; i < MAX_HOP_CALLS && outcome == HOPS_GO_ON; i++)
        outcome = stack_hop(slot, scratch->kernel.word_count);
    return outcome == HOPS_ENDED ? recall_chain(tables, scratch->hop.hash) : 0;
}

#endif

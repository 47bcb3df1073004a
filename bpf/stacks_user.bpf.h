/* User stacks, in three steps. If the words that an earlier unwind read are unchanged, so is its
 * result. Failing that, a stack with the fingerprint of one just sent shares that one's ticket,
 * which carries a hot thread until rec has answered. Failing that, the stack is copied to rec. */
#ifndef SR_BPF_STACKS_USER_H
#define SR_BPF_STACKS_USER_H

#include "bpf/stacks_heap.bpf.h"
#include "bpf/stacks_scratch.bpf.h"

#define PAGE_WORDS (SR_COPY_PAGE_BYTES / 8)
#define BLOCK_WORDS 16
#define UNBOUNDED_STACK_PAGES 8 /* Of a coroutine or a signal stack, whose end is not known. */
#define MAX_STACK_BYTES (1ULL << 26)
#define MAX_PID_LEVEL 8
#define HOT_KEY_MS 10
#define RUNTIME_RECENT_MS 10 /* No guard covers a shared ticket, so it is shared only briefly. */
#define USER_SPACE_END (1ULL << 56)
#define PROCESS_SHARES 16 /* A process is heavy once it asks for more than one of these. */

/* A task's id in rec's pid namespace, or 0. */
static __always_inline uint32_t local_id_of(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    uint32_t depth = BPF_CORE_READ(pid, level);

    if (!stack_settings.pid_namespace)
        return BPF_CORE_READ(task, pid);
#pragma nounroll
    for (uint32_t level = 1; level <= MAX_PID_LEVEL && level <= depth; level++) {
        struct upid___stacks *id = (void *)((char *)pid + FIELD_OFFSET(struct pid, numbers) +
                                            level * bpf_core_type_size(struct upid___stacks));

        if (BPF_CORE_READ(id, ns, ns.inum) == stack_settings.pid_namespace)
            return BPF_CORE_READ(id, nr);
    }
    return 0;
}

static __always_inline uint64_t hash_slots(const struct stack_scratch *scratch,
                                           const volatile uint16_t *slots, uint64_t hash)
{
#pragma unroll
    for (int i = 0; i < SR_SLOTS_PER_GROUP; i++) {
        uint64_t at = slots[i] % SR_WINDOW_WORDS;

        hash = sr_mix(hash + at, scratch->kernel.words[at]);
    }
    return hash;
}

/* Adds a group of a path's slots to a hash. */
__noinline uint64_t stack_hash_slots(uint32_t slot, uint32_t index, uint64_t first, uint64_t hash)
{
    const volatile struct sr_unwind_path *path;
    struct stack_scratch *scratch;

    if (!stack_settings.user || first > SR_PATH_SLOTS - SR_SLOTS_PER_GROUP ||
        !(scratch = get_scratch(slot)) || !(path = bpf_map_lookup_elem(&stack_paths, &index)))
        return 0;
    return hash_slots(scratch, path->slots + first, hash);
}

/* Adds a group of guarded words to a hash. */
__noinline uint64_t stack_hash_guards(uint64_t position, uint64_t count, uint64_t hash)
{
    const struct sr_stack_tables *tables;
    const volatile uint64_t *addresses;

    if (!stack_settings.user || position > SR_GUARD_WORDS + SR_MAX_GUARDS ||
        !(tables = get_stack_tables()))
        return 0;
    barrier_var(position);
    addresses = tables->guards + position;
#pragma nounroll
    for (uint32_t i = 0; i < SR_GUARDS_PER_GROUP && count; i++, count--) {
        uint64_t address = addresses[i], word;

        barrier_var(count);
        bpf_probe_read_user(&word, sizeof(word), (void *)address);
        hash = sr_mix(hash + address, word);
    }
    return hash;
}

/* Code that was on a stack cannot be collected, and replaced by code that is run, within one tick.
 * So one look in each is enough. */
__noinline uint32_t stack_check_guards(uint64_t guards)
{
    uint64_t position = SR_GUARDS_POSITION(guards), count = SR_GUARDS_COUNT(guards), hash = 0, note;
    struct sr_stack_tables *tables;

    if (!stack_settings.user || !(tables = get_stack_tables()))
        return false;
    note = sr_mix(guards, bpf_jiffies64());
    if (tables->guards[position] == note)
        return true;
#pragma nounroll
    for (uint64_t i = 0; i < SR_MAX_GUARDS && i < count; i += SR_GUARDS_PER_GROUP)
        hash = stack_hash_guards(position + 1 + i, count - i, hash);
    if (hash >> 32 != guards >> 32)
        return false;
    tables->guards[position] = note;
    return true;
}

/* The path's reference if the stack is as the path expects, or else 0. Each field is read once,
 * and hashed as it was read, so a path that rec is rewriting does not match. */
__noinline uint32_t stack_match_path(uint32_t slot, uint32_t index, uint64_t hash)
{
    const volatile struct sr_unwind_path *path;
    struct stack_scratch *scratch;
    uint32_t ref, count;
    uint64_t *words, sp, guards;

    if (!stack_settings.user || !(scratch = get_scratch(slot)) ||
        !(path = bpf_map_lookup_elem(&stack_paths, &index)))
        return 0;
    words = scratch->kernel.words;
    sp = words[SR_REGISTER_SP];
    ref = path->ref;
    guards = path->guards;
    hash = sr_mix(hash + guards, ref);
    count = path->span_count;
#pragma nounroll
    for (uint32_t i = 0; i < SR_PATH_SPANS; i++) {
        uint64_t span = path->spans[i], first = SR_SPAN_FIRST(span), size = SR_SPAN_WORDS(span);

        if (!count--)
            break;
        barrier_var(count);
        /* The registers stay as they are, whatever a half-written span says. */
        if (first < SR_REGISTERS ||
            bpf_probe_read_user(words + first, size * 8, (void *)(sp + SR_SPAN_OFFSET(span))))
            return 0;
        hash = sr_mix(hash, span);
    }
    count = path->slot_count;
    /* Most paths have one group, and are spared a call. */
    hash = hash_slots(scratch, path->slots, hash);
#pragma nounroll
    for (uint32_t i = SR_SLOTS_PER_GROUP; i < SR_PATH_SLOTS && i < count; i += SR_SLOTS_PER_GROUP)
        hash = stack_hash_slots(slot, index, i, hash);
    return hash == path->check && (!guards || stack_check_guards(guards)) ? ref : 0;
}

static __always_inline uint32_t match_part(const struct sr_stack_tables *tables, uint32_t slot,
                                           uint64_t key)
{
    uint64_t bucket = key & stack_settings.bucket_mask;
    uint32_t ref = 0;

    barrier_var(bucket);
    /* As a loop, new clangs close it without a jump, which Linux 5.10 refuses. */
#pragma unroll
    for (uint64_t way = 0; way < SR_PATH_WAYS && !ref; way++)
        if (tables->tags[bucket % SR_PATH_MAX_BUCKETS][way] == sr_path_tag(key))
            ref = stack_match_path(slot, bucket * SR_PATH_WAYS + way, key);
    return ref;
}

__noinline uint32_t stack_match_part(uint32_t slot, uint64_t key)
{
    const struct sr_stack_tables *tables;

    return stack_settings.user && (tables = get_stack_tables()) ? match_part(tables, slot, key) : 0;
}

/* Most paths have one part, and are spared a call. */
static __always_inline uint32_t match_paths(const struct sr_stack_tables *tables, uint32_t slot,
                                            uint64_t key)
{
    uint32_t ref = match_part(tables, slot, key);

#pragma nounroll
    for (int part = 1; part < SR_PATH_PARTS && ref & SR_REF_GOES_ON; part++) {
        key = sr_mix(key, ref);
        ref = stack_match_part(slot, key);
    }
    return ref & SR_REF_GOES_ON ? 0 : ref;
}

static __always_inline uint64_t add_to_fingerprint(const struct sr_user_question *question,
                                                   uint64_t hash, uint64_t word)
{
    uint64_t mask = sr_fingerprint_mask(word, question->registers[SR_REGISTER_SP],
                                        question->code_start, question->code_size);

    return sr_mix(hash, word & mask);
}

__noinline uint64_t stack_hash_block(uint32_t slot, uint64_t first, uint64_t count, uint64_t hash)
{
    struct stack_scratch *scratch;
    const uint64_t *words;

    if (!stack_settings.user || !(scratch = get_scratch(slot)))
        return 0;
    words = scratch->kernel.words + first % PAGE_WORDS;
#pragma nounroll
    for (uint32_t i = 0; i < BLOCK_WORDS && count; i++, count--) {
        barrier_var(count);
        hash = add_to_fingerprint(&scratch->user, hash, words[i]);
    }
    return hash;
}

/* Adds the words from `start` to the end of its page, or of the stack. */
__noinline uint64_t stack_hash_page(uint32_t slot, uint64_t start, uint64_t hash)
{
    uint64_t end = (start | (SR_COPY_PAGE_BYTES - 1)) + 1, count;
    struct stack_scratch *scratch;

    if (!stack_settings.user || !(scratch = get_scratch(slot)))
        return 0;
    count = ((end < scratch->user.stack_end ? end : scratch->user.stack_end) - start) / 8;
    barrier_var(count);
    if (count > PAGE_WORDS || bpf_probe_read_user(scratch->kernel.words, count * 8, (void *)start))
        return sr_mix(hash, start);
    /* Or clang 17 drops the loop's constant bound, without which Linux 6.1 sees no end to it. */
    barrier_var(count);
#pragma nounroll
    for (uint64_t first = 0; first < PAGE_WORDS && first < count; first += BLOCK_WORDS)
        hash = stack_hash_block(slot, first, count - first, hash);
    return hash;
}

__noinline uint64_t stack_fingerprint(uint32_t slot)
{
    const struct sr_user_question *question;
    struct stack_scratch *scratch;
    uint64_t hash, start;

    if (!stack_settings.user || !(scratch = get_scratch(slot)))
        return 0;
    question = &scratch->user;
    hash = add_to_fingerprint(question, question->head.key, question->registers[SR_REGISTER_FP]);
    hash = add_to_fingerprint(question, hash, question->registers[SR_REGISTER_LINK]);
    start = question->registers[SR_REGISTER_SP];
#pragma nounroll
    for (int page = 0; page < SR_COPY_MAX_PAGES && start < question->stack_end; page++) {
        hash = stack_hash_page(slot, start, hash);
        start = (start | (SR_COPY_PAGE_BYTES - 1)) + 1;
    }
    return hash;
}

/* A page at a time, because one that was never touched fails a whole read. */
static __always_inline bool copy_pages(const struct sr_user_question *question, uint32_t slot,
                                       uint64_t flags, const uint32_t capacity)
{
    uint64_t address = question->registers[SR_REGISTER_SP] & ~(uint64_t)(SR_COPY_PAGE_BYTES - 1);
    struct sr_user_question *copy;
    uint64_t absent = 0;

    copy = bpf_ringbuf_reserve(&stack_ring, sizeof(*copy) + capacity * SR_COPY_PAGE_BYTES, 0);
    if (!copy)
        return false;
    bpf_probe_read_kernel(copy, sizeof(*copy), question);
#pragma nounroll
    for (uint64_t i = 0; i < capacity && i < *(volatile uint32_t *)&question->page_count; i++) {
        uint64_t at = i * SR_COPY_PAGE_BYTES;
        uint64_t status = bpf_probe_read_user((char *)(copy + 1) + at, SR_COPY_PAGE_BYTES,
                                              (void *)(address + at));

        barrier_var(status);
        absent |= status >> 63 << i;
    }
    copy->absent_pages = absent;
    if (question->heap_page) {
        copy->heap_page = capacity - 1;
        bpf_probe_read_kernel((struct sr_heap_frames *)(copy + 1) + capacity - 1,
                              SR_COPY_PAGE_BYTES, heap_frames_of(slot));
    }
    bpf_ringbuf_submit(copy, flags);
    return true;
}

/* The size of a reservation must be a constant. */
__noinline uint32_t stack_send_copy(uint32_t slot)
{
    struct sr_stack_tables *tables;
    struct stack_scratch *scratch;
    uint32_t pages;
    uint64_t flags;

    if (!stack_settings.user || !(scratch = get_scratch(slot)) || !(tables = get_stack_tables()))
        return false;
    pages = scratch->user.page_count + scratch->user.heap_page;
    flags = wake_flags(tables, scratch->user.head.ticket);
    barrier_var(flags);
    if (pages <= 2)
        return copy_pages(&scratch->user, slot, flags, 2);
    if (pages <= 4)
        return copy_pages(&scratch->user, slot, flags, 4);
    if (pages <= 12)
        return copy_pages(&scratch->user, slot, flags, 12);
    return copy_pages(&scratch->user, slot, flags, SR_COPY_MAX_PAGES + 1);
}

static __always_inline uint64_t thread_pointer_of(struct task_struct *task)
{
    struct task_struct___stacks *flavour = (void *)task;

#ifdef __TARGET_ARCH_x86
    return BPF_CORE_READ(flavour, thread.fsbase);
#else
    return BPF_CORE_READ(flavour, thread.uw.tp_value);
#endif
}

/* The main thread's stack ends at its arguments, and another's at its thread-local storage. */
static __always_inline void measure_stack(struct sr_user_question *question,
                                          struct task_struct *task, struct mm_struct___stacks *mm)
{
    uint64_t sp = question->registers[SR_REGISTER_SP], inside = sp % SR_COPY_PAGE_BYTES;
    uint64_t size = BPF_CORE_READ(mm, start_stack) - sp, to_storage = thread_pointer_of(task) - sp;
    uint64_t max_size = SR_COPY_MAX_PAGES * SR_COPY_PAGE_BYTES - inside;

    if (to_storage < size)
        size = to_storage;
    if (size > MAX_STACK_BYTES)
        max_size = UNBOUNDED_STACK_PAGES * SR_COPY_PAGE_BYTES - inside;
    if (size > max_size)
        size = max_size;
    question->stack_end = sp + size;
    question->page_count = (inside + size + SR_COPY_PAGE_BYTES - 1) / SR_COPY_PAGE_BYTES;
}

/* NULL unless rec has found a runtime in the process. */
static __always_inline const struct sr_runtime_slot *
runtime_of(const struct sr_stack_tables *tables, uint64_t process)
{
    uint64_t first = sr_runtime_bucket(process);

    barrier_var(first);
#pragma unroll
    for (int way = 0; way < SR_RUNTIME_WAYS; way++)
        if (tables->runtime_keys[first + way] == process)
            return &tables->runtimes[first + way];
    return NULL;
}

/* A runtime's frames differ in pointers to its heap, so the fingerprint must cover those. */
__noinline uint32_t stack_describe_runtime(uint32_t slot)
{
    const struct sr_runtime_slot *runtime;
    struct sr_user_question *question;
    struct sr_stack_tables *tables;
    struct stack_scratch *scratch;

    if (!stack_settings.user || !(scratch = get_scratch(slot)) || !(tables = get_stack_tables()))
        return 0;
    question = &scratch->user;
    question->epoch = 0;
    runtime = runtime_of(tables, question->process);
    if (!runtime)
        return 0;
    if (runtime->epoch_address &&
        !bpf_probe_read_user(&question->epoch, sizeof(uint32_t), (void *)runtime->epoch_address))
        question->epoch |= SR_EPOCH_WAS_READ;
    if (runtime->lowest_pointer) {
        if (runtime->lowest_pointer < question->code_start)
            question->code_start = runtime->lowest_pointer;
        question->code_size = USER_SPACE_END - question->code_start;
    }
    return 0;
}

/* Fills in the question. False in the midst of an exec, when there is no program to have a
 * stack. */
__noinline uint32_t stack_describe_user(uint32_t slot, uint64_t key, uint32_t expected)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct mm_struct___stacks *mm = (void *)BPF_CORE_READ(task, mm);
    struct sr_user_question *question;
    struct stack_scratch *scratch;
    uint64_t code_end;

    if (!stack_settings.user || !(scratch = get_scratch(slot)))
        return false;
    question = &scratch->user;
    question->head = (struct sr_stack_question){.time_ns = bpf_ktime_get_ns(),
                                                .key = key,
                                                .expected = expected,
                                                .kind = SR_QUESTION_USER,
                                                .site = scratch->site,
                                                .tid = (uint32_t)bpf_get_current_pid_tgid()};
    question->head.account = account_of((uint64_t)task);
    bpf_probe_read_kernel(question->registers, sizeof(question->registers), scratch->kernel.words);
    code_end = BPF_CORE_READ(mm, end_code);
    question->code_start = BPF_CORE_READ(mm, start_code);
    question->code_size = code_end - question->code_start;
    question->memory_map = (uint64_t)mm;
    bpf_get_current_comm(question->comm, sizeof(question->comm));
    stack_describe_runtime(slot);
    measure_stack(question, task, mm);
    question->local_tgid = local_id_of(BPF_CORE_READ(task, group_leader));
    return code_end != 0;
}

static __always_inline struct sr_copy_limit *limit_of(const struct stack_scratch *scratch,
                                                      struct sr_stack_tables *tables)
{
    return &tables->limits[SR_ACCOUNT_PROCESS(scratch->user.head.account)];
}

/* Whether the budget or the ring is so many eighths used. */
static __always_inline bool is_short_of_room(const struct stack_scratch *scratch, uint32_t eighths)
{
    return budget_used_ns(scratch, scratch->user.head.time_ns) > STACK_BURST_NS / 8ULL * eighths ||
           !ring_is_below(eighths);
}

/* As room runs out, samples and keys that have just had a copy give way first. A heavy process gets
 * nothing before the others have to give way at all. */
static __always_inline bool may_copy(struct stack_scratch *scratch, struct sr_stack_tables *tables)
{
    const struct sr_stack_question *head = &scratch->user.head;
    struct sr_copy_limit *limit = limit_of(scratch, tables);
    uint64_t cost_ns = STACK_USER_COST_NS + scratch->user.page_count * STACK_PAGE_COST_NS;
    uint64_t own_ns = time_until(limit->spent_until_ns, head->time_ns);
    bool is_heavy = own_ns > STACK_BURST_NS / 4;

    if (is_short_of_room(scratch, is_heavy ? 4 : 7))
        return false;
    if (is_short_of_room(scratch, is_heavy ? 3 : 6)) {
        if (head->site == SR_SITE_SAMPLE ||
            recall_recent(tables, head->key, head->time_ns, HOT_KEY_MS))
            return false;
        remember_recent(tables, head->key, head->time_ns, SR_REF_RATE_LIMITED);
    }
    spend_budget(scratch, head->time_ns, cost_ns);
    if (own_ns < STACK_BURST_NS / 2)
        limit->spent_until_ns = head->time_ns + own_ns + cost_ns * PROCESS_SHARES;
    return true;
}

__noinline uint32_t stack_ask_user(uint32_t slot)
{
    struct sr_stack_tables *tables;
    struct stack_scratch *scratch;
    uint64_t fingerprint, now_ns;
    uint32_t ref;

    if (!stack_settings.user || !(scratch = get_scratch(slot)) || !(tables = get_stack_tables()))
        return 0;
    if (!scratch->user.local_tgid)
        return SR_REF_UNREADABLE;
    now_ns = scratch->user.head.time_ns;
    if (now_ns < limit_of(scratch, tables)->paused_until_ns ||
        is_urgent_timer_near(URGENT_STACK_NS + scratch->user.page_count * (uint64_t)URGENT_PAGE_NS))
        return SR_REF_RATE_LIMITED;
    fingerprint = stack_fingerprint(slot);
    ref = recall_recent(tables, fingerprint, now_ns,
                        scratch->user.code_start + scratch->user.code_size == USER_SPACE_END
                            ? RUNTIME_RECENT_MS
                            : stack_settings.recent_ms);
    if (ref) {
        scratch->user.head.expected = ref;
        if (stack_settings.verify && ring_is_below(4))
            stack_send_copy(slot);
        return ref;
    }
    if (!may_copy(scratch, tables))
        return SR_REF_RATE_LIMITED;
    ref = scratch->user.head.ticket = issue_ticket(scratch, slot);
    if (!stack_send_copy(slot))
        return SR_REF_RATE_LIMITED;
    remember_recent(tables, fingerprint, now_ns, ref | SR_REF_ALIKE);
    return ref;
}

static __always_inline uint64_t process_of(struct task_struct *task)
{
    struct task_struct *leader = READ_FIELD(task, group_leader);

    return sr_mix(sr_mix(0, READ_FIELD(leader, start_time)),
                  READ_FIELD(task, self_exec_id) << 32 | (uint32_t)READ_FIELD(task, tgid));
}

/* NULL unless the process has heap frames. */
static __always_inline const struct sr_heap_layouts *
layouts_of(const struct sr_stack_tables *tables, uint64_t process)
{
    const struct sr_runtime_slot *runtime = runtime_of(tables, process);
    const struct sr_heap_layouts *layouts = runtime ? (const void *)runtime->words : NULL;

    return layouts && (layouts->python.interpreters || layouts->goroutine_offset) ? layouts : NULL;
}

/* A hash of the thread's heap frames, or 0 if it has none. */
__noinline uint64_t stack_hash_heap(uint32_t slot, uint64_t process, uint64_t key, uint64_t sp)
{
    struct task_struct *task = stack_owner(), *leader;
    const struct sr_heap_layouts *layouts;
    struct sr_stack_tables *tables;

    if (!stack_settings.user || !(tables = get_stack_tables()))
        return 0;
    layouts = layouts_of(tables, process);
    leader = READ_FIELD(task, group_leader);
    /* A child that rec has yet to see runs what its parent runs. */
    if (!layouts && read_flags(leader) & PF_FORKNOEXEC)
        layouts = layouts_of(tables, process_of(READ_FIELD(leader, real_parent)));
    return layouts ? walk_heap(layouts, slot, process, key, sp, thread_pointer_of(task)) : 0;
}

/* A rest begins at any instruction, so its stack is always new, and says nothing. */
__noinline int is_recorder_resting(void)
{
    int is_resting = 0;

    if (bpf_get_current_pid_tgid() >> 32 == control.recorder_tgid)
        bpf_probe_read_user(&is_resting, sizeof(is_resting),
                            (const char *)thread_pointer_of(stack_owner()) +
                                control.resting_offset);
    return is_resting != 0;
}

static __always_inline uint32_t take_user(struct stack_scratch *scratch, uint32_t slot,
                                          uint64_t process)
{
    struct sr_stack_tables *tables = get_stack_tables();
    uint64_t *registers = scratch->kernel.words, key, heap_hash;
    uint32_t ref;

    if (!tables)
        return 0;
    bpf_probe_read_kernel(registers, SR_REGISTERS * 8, (const void *)scratch->registers);
    /* The kernel's own threads within a process, such as io_uring's, never were in user mode. */
    if (!registers[SR_REGISTER_IP])
        return 0;
    key = sr_path_key(process, registers);
    heap_hash =
        tables->has_runtimes ? stack_hash_heap(slot, process, key, registers[SR_REGISTER_SP]) : 0;
    scratch->user.heap_page = heap_hash & 1;
    key ^= heap_hash;
    ref = match_paths(tables, slot, key);
    if (ref && !stack_settings.verify)
        return ref;
    if (is_recorder_resting())
        return 0;
    scratch->user.process = process;
    if (!stack_describe_user(slot, key, ref))
        return ref;
    if (!ref)
        return stack_ask_user(slot);
    if (ring_is_below(4))
        stack_send_copy(slot);
    return ref;
}

static __always_inline bool has_user_stack(struct task_struct *task)
{
    return !(read_flags(task) & PF_KTHREAD) && READ_FIELD(task, mm);
}

#endif

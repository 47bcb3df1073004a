/* What gives way to the budget, of stacks.
 *
 * A busy thread sleeps and wakes others at the same few places. A place is known by a cheap key,
 * and once its stacks have been the same many times in a row they are presumed, and checked now and
 * then. A place that has had two stacks is always checked. If a sleep turns out long, its waker's
 * stacks are taken, and its own when it is back on a CPU.
 *
 * A thread that is interrupted is at a new place each time, so there a sample has to do. */
#ifndef SR_BPF_PRESUME_H
#define SR_BPF_PRESUME_H

#include "bpf/callchains.bpf.h"
#include "bpf/task.bpf.h"

#define PLACES 8192
#define AGREEMENTS_TO_TRUST 16
#define MOST_AGREEMENTS 128 /* Also the mean number of uses between checks. */
#define PENALTY_AGREEMENTS 4096
#define FRESH_JIFFIES 32 /* Rec may withdraw a reference that is no longer in use. */
#define PREEMPTION_BURST 64

struct pt_regs___place {
    unsigned long ip, sp, orig_ax; /* x86 */
    uint64_t pc;                   /* arm64 */
    int32_t syscallno;
} __attribute__((preserve_access_index));

/* A key has a thread or a CPU in it, so only a collision has two writers. */
struct place {
    uint64_t check; /* Of the key and the stacks. */
    uint64_t stacks;
    uint32_t checked_jiffies;
    int16_t agreements;
    uint16_t uses_left;
} __attribute__((aligned(32)));

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PLACES);
    __type(key, uint32_t);
    __type(value, struct place);
} sr_places SEC(".maps");

struct sr_last_sleep last_sleeps[SR_SLEEP_SLOTS] = {};

#define READ_REGISTER(registers, field) \
    (HAS_HELPER(task_pt_regs) ? (registers)->field : BPF_CORE_READ(registers, field))

/* Where a thread called the kernel; or 0 if it is there for another reason. */
static __always_inline uint64_t key_of_call(struct task_struct *task, uint64_t kind)
{
    struct pt_regs___place *registers = user_registers_of(task);
#ifdef __TARGET_ARCH_x86
    uint64_t ip = READ_REGISTER(registers, ip);
    int32_t call = READ_REGISTER(registers, orig_ax);
#else
    uint64_t ip = READ_REGISTER(registers, pc);
    int32_t call = READ_REGISTER(registers, syscallno);
#endif

    if (call < 0 || !ip)
        return 0;
    kind = kind << 48 ^ (uint64_t)call << 32 ^ (uint32_t)READ_FIELD(task, pid);
    return sr_mix(sr_mix(sr_mix(0, kind), ip), READ_REGISTER(registers, sp)) | 1;
}

static __always_inline struct place *place_of(uint64_t key)
{
    uint32_t index = (key >> 1) % PLACES;

    return bpf_map_lookup_elem(&sr_places, &index);
}

static __always_inline bool presume(uint64_t key, struct sr_raw_stacks *stacks)
{
    struct place *place = key ? place_of(key) : NULL;
    uint64_t packed;

    if (!place || !place->uses_left)
        return false;
    packed = *(volatile uint64_t *)&place->stacks;
    if (place->check != sr_mix(key, packed) ||
        (uint32_t)bpf_jiffies64() - place->checked_jiffies > FRESH_JIFFIES)
        return false;
    place->uses_left--;
    *stacks = unpack_stacks(packed);
    return true;
}

/* Notes the stacks that were found at a place. Where they `vary` only by whom an interrupt happened
 * to meet, any will do. */
__noinline int check_place(uint64_t key, uint64_t stacks, uint32_t vary)
{
    const uint64_t unanswered = (uint64_t)SR_REF_TICKET << 32 | SR_REF_TICKET;
    struct place *place = place_of(key);
    int32_t agreements;

    if (!place)
        return 0;
    agreements = place->agreements;
    if (place->check != sr_mix(key, place->stacks)) {
        if (stacks & unanswered)
            return 0;
        agreements = 0;
    } else if (stacks != place->stacks && !vary) {
        agreements = -PENALTY_AGREEMENTS;
    }
    agreements += agreements < MOST_AGREEMENTS;
    if (!(stacks & unanswered)) {
        place->stacks = stacks;
        place->check = sr_mix(key, stacks);
    }
    place->agreements = agreements;
    place->checked_jiffies = bpf_jiffies64();
    /* At random, so as not to fall in step with the workload. */
    place->uses_left =
        agreements < AGREEMENTS_TO_TRUST ? 0 : bpf_get_prandom_u32() % (2 * (uint32_t)agreements);
    return 0;
}

/* Neighbours in tid are kept apart, as they often run on different CPUs. */
static __always_inline struct sr_last_sleep *last_sleep_of(uint32_t tid)
{
    uint64_t index = tid * 9;

    barrier_var(index);
    return &last_sleeps[index % SR_SLEEP_SLOTS];
}

__noinline int give_up_sleep(uint32_t tid)
{
    if (are_stacks_on())
        want_late_stack(tid);
    return 0;
}

static __always_inline void note_last_sleep(uint32_t tid, uint64_t now_ns, bool is_presumed)
{
    struct sr_last_sleep *sleep = last_sleep_of(tid);

    if (sleep->tid != tid && sleep->stacks == SR_SLEEP_IS_PRESUMED)
        give_up_sleep(sleep->tid);
    *sleep = (struct sr_last_sleep){now_ns, tid,
                                    is_presumed ? SR_SLEEP_IS_PRESUMED : SR_SLEEP_HAS_STACKS};
}

/* Whether its last sleep began that long ago, or may have. */
static __always_inline bool is_last_sleep_older(uint32_t tid, uint64_t now_ns, uint64_t least_ns)
{
    const struct sr_last_sleep *sleep = last_sleep_of(tid);

    return sleep->tid != tid || now_ns - sleep->time_ns >= least_ns;
}

static __always_inline void end_last_sleep(uint32_t tid, uint64_t woken_ns)
{
    struct sr_last_sleep *sleep = last_sleep_of(tid);

    if (sleep->tid == tid &&
        (sleep->stacks != SR_SLEEP_IS_PRESUMED || woken_ns - sleep->time_ns < SR_LONG_WAIT_NS)) {
        sleep->stacks &= SR_SLEEP_IS_OWED;
    } else if (sleep->tid == tid || control.presumes) {
        if (sleep->tid != tid && sleep->stacks == SR_SLEEP_IS_PRESUMED)
            give_up_sleep(sleep->tid);
        *sleep = (struct sr_last_sleep){woken_ns, tid, SR_SLEEP_IS_OWED};
    }
}

static __always_inline void note_resuming(struct sr_cpu_slot *slot, uint32_t tid)
{
    struct sr_last_sleep *sleep = last_sleep_of(tid);

    slot->owed_ns = 0;
    if (sleep->tid != tid)
        return;
    if (sleep->stacks == SR_SLEEP_IS_OWED)
        slot->owed_ns = sleep->time_ns;
    sleep->stacks = SR_SLEEP_HAS_STACKS;
}

/* New in Linux 6.16. Without it no sleep's stacks are presumed. */
SEC("raw_tp/sched_exit_tp")
int BPF_PROG(on_resume)
{
    struct sr_raw_owed_stacks record;
    struct sr_hook hook;

    if (!find_slot(&hook) || !hook.slot->owed_ns)
        return 0;
    record.head = head_of(&hook, SR_RAW_OWED_STACKS, current_tid(), 0);
    record.woken_ns = hook.slot->owed_ns;
    hook.slot->owed_ns = 0;
    count_run(&hook);
    record.stacks = stacks_for(ctx, &hook, SR_SITE_RESUME, SR_CONTEXT_TASK);
    emit(&hook, SR_RAW_CLASS_SCHED, &record.head, sizeof(record));
    return end_hook(&hook);
}

/* Whether the stacks at this preemption are among the sample. */
static __always_inline bool samples_preemption(struct sr_cpu_slot *slot)
{
    uint64_t gap_ns = slot->detail.preemption_gap_ns, now_ns, used_ns;

    if (!gap_ns)
        return true;
    now_ns = bpf_ktime_get_ns();
    used_ns = time_until(slot->preemptions_until_ns, now_ns);
    if (used_ns > gap_ns * PREEMPTION_BURST) {
        slot->has_skipped_preemption = true;
        return false;
    }
    slot->preemptions_until_ns = now_ns + used_ns + gap_ns;
    return true;
}

#endif

/* Times sleeps and event loops' turns, for `--trigger wait>...` and `lag>...`. Only stacks tell a
 * stall from rest, so rec has the last word on each. */
#ifndef SR_BPF_STALLS_H
#define SR_BPF_STALLS_H

#include "bpf/stalls.h"
#include "bpf/triggers.bpf.h"

#include "bpf/stacks_scratch.bpf.h"

/* Two sleeps at one place are one wait, unless the thread ran longer than this between them. */
#define MAX_RETRY_NS 250000
#define PF_EXITING 0x4

#ifdef __TARGET_ARCH_x86
#define NR_CLOSE 3
#define IS_EPOLL_WAIT(number) ((number) == 232 || (number) == 281 || (number) == 441)
#define REGISTER_CALL 15
#define REGISTER_ARGUMENT 14
#define IS_32_BIT(mode) (((mode)&0xffff) == 0x23)
#else
#define NR_CLOSE 57
#define IS_EPOLL_WAIT(number) ((number) == 22 || (number) == 441)
#define REGISTER_CALL 35
#define REGISTER_ARGUMENT 34
#define IS_32_BIT(mode) ((mode)&0x10)
#endif

/* By tid, for threads in the focus. Rec reads them all now and then, for stalls that go on. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_watch);
} sr_watched SEC(".maps");

/* Those that have ended. */
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1);
    __uint(value_size, sizeof(struct sr_possible_stall));
} sr_suspects SEC(".maps");

/* Stacks that rec has found to be rest, so that idle threads do not fill that queue. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, uint64_t);
} sr_restful SEC(".maps");

/* Direct-mapped: a collision forgets that an instance is shared, until that is seen again. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_poller);
} sr_pollers SEC(".maps");

static const struct sr_watch new_watch = {};

static __always_inline bool watches_stalls(void)
{
    return settings.trigger_ns[SR_TRIGGER_WAIT] || settings.trigger_ns[SR_TRIGGER_LAG];
}

static __always_inline uint64_t read_register(uint64_t registers, uint32_t index)
{
    return read_word((const uint64_t *)registers + index);
}

static __always_inline void count_escape(void)
{
    struct sr_hook hook = {.slot = slot_of(bpf_get_smp_processor_id())};

    if (hook.slot)
        count_loss(&hook, SR_RAW_MAP_FULL, SR_RAW_CLASS_NONE);
}

static __always_inline struct sr_watch *watch_of(uint32_t tid)
{
    struct sr_watch *watch = bpf_map_lookup_elem(&sr_watched, &tid);

    if (watch)
        return watch;
    if (bpf_map_update_elem(&sr_watched, &tid, &new_watch, BPF_NOEXIST))
        count_escape();
    return bpf_map_lookup_elem(&sr_watched, &tid);
}

static __always_inline void unwatch(uint32_t tid)
{
    if (watches_stalls())
        bpf_map_delete_elem(&sr_watched, &tid);
}

static __always_inline void suspect(enum sr_trigger_kind kind, uint32_t tid, uint64_t since_ns,
                                    uint64_t now_ns, const struct sr_watch *watch)
{
    struct sr_possible_stall found = {{now_ns, {.since_ns = since_ns, .kind = kind}, tid},
                                      kind == SR_TRIGGER_LAG ? watch->longest : watch->sleep,
                                      watch->slept_ns};

    if (bpf_map_push_elem(&sr_suspects, &found, 0))
        count_escape();
}

static __always_inline bool is_past(enum sr_trigger_kind kind, uint64_t since_ns, uint64_t now_ns)
{
    return settings.trigger_ns[kind] && since_ns && now_ns > since_ns + settings.trigger_ns[kind];
}

static __always_inline bool is_restful(struct sr_raw_stacks stacks)
{
    uint64_t key = sr_restful_key(stacks);
    uint32_t slot = sr_slot_for(key, SR_RESTFUL_SLOTS);
    const uint64_t *known = bpf_map_lookup_elem(&sr_restful, &slot);

    return key && known && *known == key;
}

static __always_inline struct sr_poller *poller_of(uint64_t epoll)
{
    uint32_t slot = sr_slot_for(epoll, SR_POLLER_SLOTS);

    return bpf_map_lookup_elem(&sr_pollers, &slot);
}

/* Threads that take turns at one epoll instance are a pool, whose members are idle in between. */
static __always_inline bool polls_alone(const struct sr_watch *watch, uint32_t tid)
{
    const struct sr_poller *poller = poller_of(watch->epoll);

    return poller && poller->epoll == watch->epoll && poller->tid == tid;
}

static __always_inline void begin_turn(struct sr_watch *watch, uint64_t now_ns)
{
    watch->turn_ns = watch->polls >= SR_LOOP_POLLS ? now_ns : 0;
    watch->longest = (struct sr_sleep){};
    watch->slept_ns = 0;
}

/* A poll that finds work does not sleep, so a turn begins here unless a waking says otherwise. */
__noinline int see_poll(uint32_t tid, uint64_t epoll)
{
    struct sr_poller *poller;
    struct sr_watch *watch;
    uint64_t now_ns;

    if (!settings.trigger_ns[SR_TRIGGER_LAG] || !(poller = poller_of(epoll)) ||
        !(watch = watch_of(tid)))
        return 0;
    now_ns = bpf_ktime_get_ns();
    if (poller->epoll != epoll)
        *poller = (struct sr_poller){epoll, tid, 0};
    else if (poller->tid != tid)
        poller->tid = SR_NO_TID;
    if (is_past(SR_TRIGGER_LAG, watch->turn_ns, now_ns) && polls_alone(watch, tid))
        suspect(SR_TRIGGER_LAG, tid, watch->turn_ns, now_ns, watch);
    if (watch->epoll != epoll)
        watch->polls = 0;
    watch->epoll = epoll;
    watch->polls += watch->polls < SR_LOOP_POLLS;
    begin_turn(watch, now_ns);
    return 0;
}

static __always_inline uint64_t epoll_in_call(uint32_t tgid, uint64_t registers)
{
    return (uint64_t)tgid << 32 | (uint32_t)read_register(registers, REGISTER_ARGUMENT);
}

static __always_inline bool is_in_poll(uint64_t registers)
{
    uint32_t number = read_register(registers, REGISTER_CALL);

    return IS_EPOLL_WAIT(number) && !IS_32_BIT(read_register(registers, SR_REGISTER_MODE));
}

/* `state` has the iowait flag above it. */
__noinline int begin_sleep(uint32_t tid, uint64_t registers, uint32_t state, uint64_t stacks)
{
    uint64_t now_ns, place;
    struct sr_watch *watch;

    if (!watches_stalls() || !(watch = watch_of(tid)))
        return 0;
    now_ns = bpf_ktime_get_ns();
    place = read_register(registers, SR_REGISTER_SP);
    if (place != watch->place || now_ns > watch->ran_from_ns + MAX_RETRY_NS)
        watch->since_ns = now_ns;
    watch->place = place;
    watch->ran_from_ns = 0;
    watch->sleep =
        (struct sr_sleep){now_ns, 0, {stacks, stacks >> 32}, state & 0xff, state >> 8, false};
    watch->reply = 0;
    watch->is_polling =
        settings.trigger_ns[SR_TRIGGER_LAG] && watch->polls && is_in_poll(registers);
    if (watch->is_polling) {
        watch->polls = SR_LOOP_POLLS;
        watch->turn_ns = 0;
    }
    return 0;
}

static __always_inline bool can_stall(struct task_struct *task, enum sr_task_state state)
{
    return watches_stalls() && state != SR_TASK_RUNNABLE && !is_final(state) &&
           !(task->flags & (PF_KTHREAD | PF_EXITING)) && is_watched(task, task->pid);
}

static __always_inline void watch_sleep(const struct sr_hook *hook, struct task_struct *task,
                                        enum sr_task_state state, struct sr_raw_stacks stacks)
{
    if (can_stall(task, state))
        begin_sleep(task->pid, address_of(user_registers_of(task)), state | is_in_iowait(task) << 8,
                    sr_restful_key(stacks));
}

/* It is timed from now, and rec has its stacks from the snapshot. */
static __always_inline void watch_existing_sleep(struct task_struct *task,
                                                 const struct sr_raw_snapshot *found)
{
    uint32_t tid = task->pid;
    uint64_t registers;

    if (!can_stall(task, found->state) || is_on_cpu(task) || bpf_map_lookup_elem(&sr_watched, &tid))
        return;
    registers = address_of(user_registers_of(task));
    if (is_in_poll(registers))
        see_poll(tid, epoll_in_call(task->tgid, registers));
    begin_sleep(tid, registers, found->state | is_in_iowait(task) << 8, 0);
}

__noinline int watch_waking(uint32_t tid, uint32_t by_timer)
{
    struct sr_watch *watch = bpf_map_lookup_elem(&sr_watched, &tid);
    struct sr_sleep *sleep;
    uint64_t now_ns;

    if (!watches_stalls() || !watch || !watch->sleep.from_ns || watch->sleep.to_ns)
        return 0;
    sleep = &watch->sleep;
    sleep->to_ns = now_ns = bpf_ktime_get_ns();
    watch->ran_from_ns = by_timer ? now_ns : 0;
    if (is_past(SR_TRIGGER_WAIT, watch->since_ns, now_ns) &&
        (sleep->is_for_reply || !is_restful(sleep->stacks)))
        suspect(SR_TRIGGER_WAIT, tid, watch->since_ns, now_ns, watch);
    if (watch->reply && (!by_timer || is_past(SR_TRIGGER_WAIT, watch->since_ns, now_ns)))
        watch->slow_reply = is_past(SR_TRIGGER_WAIT, watch->since_ns, now_ns) ? watch->reply : 0;
    watch->slept_ns += now_ns - sleep->from_ns;
    if (watch->is_polling)
        begin_turn(watch, now_ns);
    else if (now_ns - sleep->from_ns > watch->longest.to_ns - watch->longest.from_ns)
        watch->longest = *sleep;
    return 0;
}

/* A waking can come before the switch that it undoes, and so end nothing. */
__noinline int watch_run(uint32_t tid)
{
    struct sr_watch *watch = bpf_map_lookup_elem(&sr_watched, &tid);

    if (!watches_stalls() || !watch)
        return 0;
    if (watch->sleep.from_ns && !watch->sleep.to_ns) {
        watch->sleep.to_ns = watch->sleep.from_ns;
        if (watch->is_polling)
            begin_turn(watch, bpf_ktime_get_ns());
    }
    if (watch->ran_from_ns == watch->sleep.to_ns && watch->ran_from_ns)
        watch->ran_from_ns = bpf_ktime_get_ns();
    return 0;
}

/* Loaded only for `lag>`: a loop that is busy never sleeps, so only its calls show that it polls.
 */
SEC("raw_tp/sys_enter")
int BPF_PROG(on_syscall, void *user_registers, long number)
{
    uint64_t registers = (uint64_t)user_registers, ids, epoll;
    struct sr_poller *poller;
    uint32_t tid;

    if ((!IS_EPOLL_WAIT(number) && number != NR_CLOSE) || !control.enabled ||
        IS_32_BIT(read_register(registers, SR_REGISTER_MODE)))
        return 0;
    ids = bpf_get_current_pid_tgid();
    tid = ids;
    epoll = epoll_in_call(ids >> 32, registers);
    if (number == NR_CLOSE) {
        poller = poller_of(epoll);
        if (poller && poller->epoll == epoll)
            poller->epoll = 0;
    } else if (ids >> 32 != control.recorder_tgid && is_in_focus(current_task(), tid)) {
        see_poll(tid, epoll);
    }
    return 0;
}

#endif

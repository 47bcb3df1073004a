/* The probes of `rec --request`. They pair in the kernel, so that each request has one serial
 * number, a slow one can trip a trigger, and calls inside a request cost no events. */
#ifndef SR_BPF_REQUESTS_BPF_H
#define SR_BPF_REQUESTS_BPF_H

#include "bpf/requests.h"
#include "bpf/triggers.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_probe_role);
} sr_probe_roles SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_probe_counters);
} sr_probe_counts SEC(".maps");

/* Rec removes those whose owner has died. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct sr_request_key);
    __type(value, struct sr_open_request);
} sr_requests SEC(".maps");

static __always_inline uint64_t saved_register(uint64_t registers, uint16_t offset)
{
    return offset == SR_NO_REGISTER ? 0 : read_word((void *)(registers + offset));
}

static __always_inline bool read_operand(const struct sr_operand *operand, uint64_t registers,
                                         uint64_t *value)
{
    uint64_t word = saved_register(registers, operand->base) + operand->offset +
                    saved_register(registers, operand->index) * operand->scale;
    uint32_t last_byte = (operand->bytes - 1) & 7;

    *value = 0;
    if (operand->in_memory)
        return bpf_probe_read_user(value, last_byte + 1, (void *)word) == 0;
    *value = word & ~0ULL >> (56 - 8 * last_byte);
    return true;
}

/* This hook can be preempted by itself, and an atomic fetch needs Linux 5.12. A count that rose by
 * just one across our increment is ours alone. */
static __always_inline bool take_serial(const struct sr_hook *hook, uint64_t *begun,
                                        uint32_t *serial)
{
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = *(volatile uint64_t *)begun;

        increment(begun);
        *serial = before % (~0U / settings.cpu_count) * settings.cpu_count + hook->cpu_id;
        if (*(volatile uint64_t *)begun == before + 1)
            return true;
    }
    return false;
}

/* A sibling call has its caller's stack pointer. The same function there again follows a longjmp.
 */
static __always_inline bool is_inside(const struct sr_open_request *call,
                                      const struct sr_open_request *open)
{
    return call->stack < open->stack || (call->stack == open->stack && call->at != open->at);
}

static __always_inline void begin_request(const struct sr_hook *hook,
                                          const struct sr_probe_role *role,
                                          const struct sr_request_key *key,
                                          struct sr_open_request *fresh, uint64_t id,
                                          struct sr_probe_counters *counters)
{
    struct sr_raw_request *record;

    fresh->since_ns = bpf_ktime_get_ns();
    if (!take_serial(hook, &counters->begun, &fresh->serial) ||
        bpf_map_update_elem(&sr_requests, key, fresh, BPF_ANY)) {
        count_loss(hook, SR_RAW_MAP_FULL, SR_RAW_CLASS_REQUEST);
        return;
    }
    record = reserve_event(hook, SR_RAW_CLASS_REQUEST, SR_EVENT_REQUEST_BEGIN, sizeof(*record));
    if (!record)
        return;
    stamp(hook, &record->head, SR_EVENT_REQUEST_BEGIN, fresh->tid,
          role->id.bytes ? SR_REQUEST_HAS_ID : 0);
    record->serial = fresh->serial;
    record->name = role->name;
    record->id = id;
    submit(record);
}

static __always_inline void end_request(const struct sr_hook *hook,
                                        const struct sr_request_key *key,
                                        const struct sr_open_request *open, uint32_t tid,
                                        enum sr_request_step step)
{
    emit_pair(hook, SR_RAW_CLASS_REQUEST, SR_EVENT_REQUEST_END, tid, open->serial, step);
    if (settings.trigger_ns[SR_TRIGGER_REQUEST] && step == SR_REQUEST_DONE)
        trip(hook, SR_TRIGGER_REQUEST, tid, open->since_ns, bpf_ktime_get_ns());
    bpf_map_delete_elem(&sr_requests, key);
}

static __always_inline void take_step(const struct sr_hook *hook, const struct sr_probe_role *role,
                                      uint64_t registers, struct sr_probe_counters *counters)
{
    uint64_t ids = bpf_get_current_pid_tgid(), id = 0;
    struct sr_open_request here = {.tid = (uint32_t)ids}, *open;
    struct sr_request_key key = {.owner = here.tid, .group = role->group};
    uint8_t action = role->action;

    if (ids >> 32 == control.recorder_tgid)
        return;
    if (role->id.bytes && !read_operand(&role->id, registers, &id)) {
        count_loss(hook, SR_RAW_SHED, SR_RAW_CLASS_REQUEST);
        count_attempt(hook, SR_EVENT_REQUEST_BEGIN);
        return;
    }
    if (role->pairs_by_id)
        key = (struct sr_request_key){id, ids >> 32, role->group, true};
    if (action == SR_PROBE_CALL || action == SR_PROBE_RETURN || action == SR_PROBE_EXIT) {
        here.stack = saved_register(registers, role->stack);
        here.at = saved_register(registers, role->at);
    }
    open = bpf_map_lookup_elem(&sr_requests, &key);
    if (action <= SR_PROBE_CALL) {
        if (open &&
            (action == SR_PROBE_BEGIN_ONCE || (action == SR_PROBE_CALL && is_inside(&here, open))))
            return;
        if (open)
            end_request(hook, &key, open, here.tid, SR_REQUEST_ABANDONED);
        if (is_current_in_focus())
            begin_request(hook, role, &key, &here, id, counters);
    } else if (open && action <= SR_PROBE_RESUME) {
        open->tid = here.tid;
        emit_pair(hook, SR_RAW_CLASS_REQUEST, SR_EVENT_REQUEST_MOVE, here.tid, open->serial,
                  action == SR_PROBE_LEAVE ? SR_REQUEST_LEAVES : SR_REQUEST_RESUMES);
    } else if (open && (action != SR_PROBE_RETURN || here.stack >= open->stack) &&
               (action != SR_PROBE_EXIT || here.stack == open->stack)) {
        end_request(hook, &key, open, here.tid,
                    action == SR_PROBE_CANCEL ? SR_REQUEST_CANCELLED : SR_REQUEST_DONE);
    }
}

__noinline int hit_probe(uint32_t index, uint64_t registers)
{
    const uint32_t only = 0;
    const struct sr_probe_role *role = bpf_map_lookup_elem(&sr_probe_roles, &index);
    struct sr_probe_counters *counters = bpf_map_lookup_elem(&sr_probe_counts, &only);
    struct sr_hook hook;

    if (!role || !counters || !begin_hook(&hook))
        return 0;
    counters->hits++;
    counters->cost_ns += role->cost_ns;
    take_step(&hook, role, registers, counters);
    return end_hook(&hook);
}

/* From Linux 6.13 a probe's stack is its CPU's, so one that preempts another would overwrite that
 * one's variables. A program that contains a tail call keeps the thread's. This one never runs. */
static __always_inline void keep_own_stack(void *registers)
{
    if (!settings.cpu_count)
        bpf_tail_call(registers, NULL, 0);
}

SEC("uprobe")
int on_probe(void *registers)
{
    keep_own_stack(registers);
    hit_probe(bpf_get_attach_cookie(registers), address_of(registers));
    return 0;
}

#define NUMBERED_PROBE(number)                    \
    SEC("uprobe")                                 \
    int on_probe_##number(void *registers)        \
    {                                             \
        keep_own_stack(registers);                \
        hit_probe(number, address_of(registers)); \
        return 0;                                 \
    }

/* clang-format off */
NUMBERED_PROBE(0) NUMBERED_PROBE(1) NUMBERED_PROBE(2) NUMBERED_PROBE(3)
NUMBERED_PROBE(4) NUMBERED_PROBE(5) NUMBERED_PROBE(6) NUMBERED_PROBE(7)
NUMBERED_PROBE(8) NUMBERED_PROBE(9) NUMBERED_PROBE(10) NUMBERED_PROBE(11)
NUMBERED_PROBE(12) NUMBERED_PROBE(13) NUMBERED_PROBE(14) NUMBERED_PROBE(15)
/* clang-format on */

#endif

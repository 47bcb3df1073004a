/* What the hook of request probes shares with record/requests. */
#ifndef SR_BPF_REQUESTS_H
#define SR_BPF_REQUESTS_H

#include "bpf/records.h"

#define SR_MAX_PROBE_ROLES 1024
/* Before Linux 5.15 an attachment has no cookie, so each role needs a program of its own. */
#define SR_NUMBERED_PROBES 16

enum sr_probe_action {
    SR_PROBE_BEGIN,      /* An open request with the same key is abandoned. */
    SR_PROBE_BEGIN_ONCE, /* An open request goes on. */
    SR_PROBE_CALL,       /* An open request goes on if this call is inside it. */
    SR_PROBE_LEAVE,
    SR_PROBE_RESUME,
    SR_PROBE_END,
    SR_PROBE_RETURN, /* The kernel's return probe. */
    SR_PROBE_EXIT,   /* A return instruction, which other functions may share. */
    SR_PROBE_CANCEL,
};

#define SR_NO_REGISTER 0xffff

/* base + index * scale + offset; or, with `in_memory`, what is at that address. */
struct sr_operand {
    int64_t offset;
    uint16_t base, index; /* Offsets in the saved registers. */
    uint8_t scale, in_memory;
    uint8_t bytes; /* 0 if there is no operand. */
    uint8_t padding;
};

/* What a hit means. Probes that mean the same share one. */
struct sr_probe_role {
    struct sr_operand id;
    uint32_t cost_ns;   /* Of the trap, which the hook cannot time. */
    uint32_t name;      /* A string id. */
    uint16_t group;     /* A probe acts only on requests that its group began. */
    uint16_t stack, at; /* The offsets of the stack pointer and the program counter. */
    uint8_t action;
    uint8_t pairs_by_id; /* Within a process; otherwise by thread. */
};

struct sr_request_key {
    uint64_t id;
    uint32_t owner; /* A tgid with an id, or else a tid. */
    uint16_t group, by_id;
};

struct sr_open_request {
    uint64_t since_ns;
    uint64_t stack, at; /* Of a call. */
    uint32_t serial, tid;
};

/* For each CPU. */
struct sr_probe_counters {
    uint64_t begun, hits, cost_ns;
};

/* A begin, whose flags are sr_request_flags. A move or an end is a struct sr_raw_pair of the serial
 * number and the step. */
struct sr_raw_request {
    struct sr_raw_head head;
    uint32_t serial, name;
    uint64_t id;
};

#endif

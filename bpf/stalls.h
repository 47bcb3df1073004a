/* What the hooks share with record/capture/stalls.c, for `--trigger wait>...` and `lag>...`. */
#ifndef SR_BPF_STALLS_RECORDS_H
#define SR_BPF_STALLS_RECORDS_H

#include "bpf/records.h"
#include "bpf/stacks_records.h"

#define SR_MAX_SUSPECTS 4096
#define SR_RESTFUL_SLOTS 4096
#define SR_POLLER_SLOTS 16384
/* A thread is an event loop once it has slept in its poll, or polled this often. */
#define SR_LOOP_POLLS 8

struct sr_sleep {
    uint64_t from_ns, to_ns; /* The end is 0 while it lasts. */
    struct sr_raw_stacks stacks;
    uint32_t state;
    uint16_t iowait, is_for_reply;
};

/* One thread. */
struct sr_watch {
    struct sr_sleep sleep;   /* Its last. */
    uint64_t since_ns;       /* Of that, or of the first of the timeouts that it retries. */
    uint64_t place;          /* Its stack pointer there. */
    uint64_t ran_from_ns;    /* After a timeout; otherwise 0. */
    uint64_t turn_ns;        /* When it last left its poll; 0 while there, or if it is no loop. */
    struct sr_sleep longest; /* Of the turn's sleeps that have ended. */
    uint64_t slept_ns;       /* In all of them. */
    uint64_t epoll;          /* The tgid, and below it the descriptor. */
    uint64_t reply, slow_reply; /* Connections: of this sleep, and of the last long one. */
    uint32_t polls;
    uint32_t is_polling;
};

/* Who polls an epoll instance. */
struct sr_poller {
    uint64_t epoll;
    uint32_t tid; /* SR_NO_TID once a second thread has. */
    uint32_t padding;
};

/* A wait or a turn that is past its threshold, and the sleep that tells what it was. */
struct sr_possible_stall {
    struct sr_raw_trigger stall;
    struct sr_sleep sleep;
    uint64_t slept_ns; /* Of a turn. */
};

static inline uint32_t sr_slot_for(uint64_t key, uint32_t slots)
{
    return (uint32_t)(key * 0x9e3779b97f4a7c15 >> 32) % slots;
}

static inline uint64_t sr_restful_key(struct sr_raw_stacks stacks)
{
    return (uint64_t)stacks.user << 32 | stacks.kernel;
}

#endif

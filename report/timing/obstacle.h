/* What kept a thread from running when it was due. Findings, `rep latency` and `rep why` all tell
 * these apart by the rules here. */
#ifndef SR_REPORT_TIMING_OBSTACLE_H
#define SR_REPORT_TIMING_OBSTACLE_H

#include "report/replay/replay.h"
#include "sites/site.h"

enum sr_obstacle {
    SR_OBSTACLE_UNKNOWN,
    /* Until its timer woke it. */
    SR_OBSTACLE_SLACK,
    SR_OBSTACLE_LATE_INTERRUPT,
    /* On its CPU. */
    SR_OBSTACLE_IRQ,
    SR_OBSTACLE_SOFTIRQ,
    SR_OBSTACLE_UNPREEMPTED, /* A thread that it outranks. */
    SR_OBSTACLE_THREAD,
    SR_OBSTACLE_IDLE,
    SR_OBSTACLE_RT_THROTTLING,
    SR_OBSTACLE_FAIR_SERVER,
    /* Off its queue. */
    SR_OBSTACLE_RUNTIME,
    SR_OBSTACLE_QUOTA,
    /* Once it had begun its work. */
    SR_OBSTACLE_HOLDER,    /* The holder of a lock. */
    SR_OBSTACLE_INVERSION, /* A thread that it outranks kept that holder from a CPU. */
    SR_OBSTACLE_BLOCKED,
    SR_OBSTACLE_OWN_WORK,
    SR_OBSTACLE_STEAL, /* At any point. */
    SR_OBSTACLES
};

extern const char *const sr_obstacle_names[];

/* A thread as it was at some moment. The tid is 0 if there is none. */
struct sr_actor {
    struct sr_who who;
    uint32_t tgid, cgroup;
    struct sr_rank rank;
    bool kernel, recorder;
};

/* The thread may be NULL. */
struct sr_actor sr_actor_of(const struct sr_thread *thread, struct sr_rank rank);

/* The real-time threads that have lately used most of one CPU. Zeroed, it is empty. */
struct sr_rt_users {
    int64_t aged_ns;
    struct sr_rt_user {
        struct sr_actor actor;
        int64_t ns;
    } users[4];
};

void sr_rt_users_add(struct sr_rt_users *users, const struct sr_actor *actor, struct sr_window run);
struct sr_actor sr_rt_users_leader(const struct sr_rt_users *users);

/* What one use of a CPU is, apart from who had it. */
struct sr_cpu_hold {
    uint8_t use;      /* Of enum sr_cpu_use. */
    uint8_t reserved; /* 1 more than an sr_reserved_kind; or 0. */
};

struct sr_cpu_hold sr_cpu_hold_of(const struct sr_cpu_interval *interval);

/* Why a runnable thread did not have that CPU. `facts` are the trace's. */
enum sr_obstacle sr_obstacle_of(struct sr_rank waiter, struct sr_cpu_hold hold,
                                struct sr_rank occupant, uint32_t facts);

#define SR_SECTION_FRAMES 3

/* The kernel functions that an interrupt or a preemption cut into: the innermost, and the two
 * outermost below the system call's entry. Returns how many, which is 0 in user mode. */
size_t sr_interrupted_frames(const struct sr_dict *dict, uint32_t kernel_stack,
                             uint32_t frames[SR_SECTION_FRAMES]);
/* On PREEMPT_RT, most of the kernel's spinlocks are such locks. */
bool sr_waits_for_rt_lock(const struct sr_dict *dict, uint32_t kernel_stack);

#endif

/* The ways in which a thread can wait, and what each says about harm. */
#ifndef SR_SITES_MECHANISM_H
#define SR_SITES_MECHANISM_H

#include <stdbool.h>

/* Why a thread waits. Up to SR_ROLE_STOPPED it has work in hand, and is held up. */
enum sr_role {
    SR_ROLE_LOCK,
    SR_ROLE_REPLY,
    SR_ROLE_WRITE,
    SR_ROLE_IO,
    SR_ROLE_CPU,
    SR_ROLE_STOPPED,
    SR_ROLE_WORK,
    SR_ROLE_PAUSE,
    SR_ROLE_UNKNOWN,
    SR_ROLES
};

extern const char *const sr_role_names[];

static inline bool sr_role_is_harm(enum sr_role role)
{
    return role <= SR_ROLE_STOPPED;
}

/* Mechanisms whose role is worked out in the same way. */
enum sr_family {
    SR_FAMILY_OTHER = 1 << 0,
    SR_FAMILY_POLL = 1 << 1, /* For any of several things. */
    SR_FAMILY_SOCKET = 1 << 2,
    SR_FAMILY_PIPE = 1 << 3,
    SR_FAMILY_FUTEX = 1 << 4,
    SR_FAMILY_TIMER = 1 << 5,
    SR_FAMILY_CHILD = 1 << 6,
};

enum sr_mechanism {
    /* Not asleep. */
    SR_BY_RUNNING,
    SR_BY_RUN_QUEUE,
    SR_BY_QUOTA,
    SR_BY_SPINNING,
    SR_BY_STEAL,
    SR_BY_RECLAIM,
    SR_BY_COMPACTION,
    /* Told by the kernel's stack or state. */
    SR_BY_UNKNOWN,
    SR_BY_BLOCKING,
    SR_BY_PAGE_FAULT,
    SR_BY_DIRTY_PAGES,
    SR_BY_MEMORY_LIMIT,
    SR_BY_FUSE,
    SR_BY_AIO,
    SR_BY_PIPE_READ,
    SR_BY_PIPE_WRITE,
    SR_BY_PIPE_OPEN,
    SR_BY_EVENTFD,
    SR_BY_QUEUE_READ,
    SR_BY_QUEUE_WRITE,
    SR_BY_SOCKET_READ,
    SR_BY_SOCKET_WRITE,
    SR_BY_ACCEPT,
    SR_BY_CONNECT,
    SR_BY_TERMINAL_READ,
    SR_BY_TERMINAL_WRITE,
    SR_BY_EPOLL,
    SR_BY_POLL,
    SR_BY_SELECT,
    SR_BY_IO_URING,
    SR_BY_FUTEX,
    SR_BY_PI_FUTEX,
    SR_BY_SYSV_SEMAPHORE,
    SR_BY_FILE_LOCK,
    SR_BY_KERNEL_RWSEM,
    SR_BY_KERNEL_MUTEX,
    SR_BY_NANOSLEEP,
    SR_BY_TIMERFD,
    SR_BY_CHILD,
    SR_BY_VFORK,
    SR_BY_SIGNAL,
    SR_BY_FILE_EVENTS,
    SR_BY_KERNEL_IDLE,
    SR_BY_STOP,
    SR_BY_TRACER,
    SR_BY_FREEZER,
    /* Told by the user stack. */
    SR_BY_CONDITION,
    SR_BY_SEMAPHORE,
    SR_BY_MUTEX,
    SR_BY_RWLOCK,
    SR_BY_JOIN,
    SR_BY_BARRIER,
    SR_BY_SLEEP,
    SR_BY_MONITOR,
    SR_BY_GIL,
    SR_BY_DATABASE_LOCK,
    SR_BY_SAFEPOINT,
    SR_BY_RUNTIME_IDLE,
    SR_BY_RUNTIME_POLL,
    SR_BY_CLIENT,
    SR_BY_CALL,
    SR_BY_FUTURE,
    SR_BY_FULL_QUEUE,
    SR_BY_EMPTY_QUEUE,
    SR_BY_PYTHON_LOCK, /* Conditions and queues are made of these, so a caller may say otherwise. */
    SR_BY_SUBPROCESS,
    SR_BY_ATOMICS,
    SR_MECHANISMS
};

struct sr_mechanism_facts {
    const char *label;  /* In tables. NULL where the system call's name says more. */
    const char *object; /* In sentences: what is waited for, or held. */
    enum sr_role role;  /* SR_ROLE_UNKNOWN if only the thread's behaviour can tell. */
    enum sr_family family;
    /* Of one that the user stack tells: the families of kernel wait that it can stand on, and the
     * word for it in a redacted trace, which must never change. */
    unsigned over;
    const char *tag;
};

extern const struct sr_mechanism_facts sr_mechanisms[SR_MECHANISMS];

#endif

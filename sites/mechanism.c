#include "sites/mechanism.h"

#include <stddef.h>

const char *const sr_role_names[] = {"lock",    "reply", "write", "io",      "cpu",
                                     "stopped", "work",  "pause", "unknown", NULL};

#define ROW(label, object, role, family)                           \
    {                                                              \
        label, object, SR_ROLE_##role, SR_FAMILY_##family, 0, NULL \
    }
#define USER_ROW(label, object, role, family, over, tag)             \
    {                                                                \
        label, object, SR_ROLE_##role, SR_FAMILY_##family, over, tag \
    }

#define FUTEX_ONLY SR_FAMILY_FUTEX
#define ANY_READ (SR_FAMILY_POLL | SR_FAMILY_SOCKET | SR_FAMILY_PIPE)
#define ANY_WAIT (ANY_READ | SR_FAMILY_FUTEX | SR_FAMILY_TIMER)

// clang-format off
const struct sr_mechanism_facts sr_mechanisms[SR_MECHANISMS] = {
    [SR_BY_RUNNING] = ROW("running", NULL, UNKNOWN, OTHER),
    [SR_BY_RUN_QUEUE] = ROW("run queue", "a CPU", CPU, OTHER),
    [SR_BY_QUOTA] = ROW("CPU quota", "a CPU", CPU, OTHER),
    [SR_BY_SPINNING] = ROW("kernel spin", "a kernel lock", LOCK, OTHER),
    [SR_BY_STEAL] = ROW("steal", "the hypervisor", CPU, OTHER),
    [SR_BY_RECLAIM] = ROW("reclaim", "memory to be reclaimed", IO, OTHER),
    [SR_BY_COMPACTION] = ROW("compaction", "memory to be compacted", IO, OTHER),

    [SR_BY_UNKNOWN] = ROW(NULL, NULL, UNKNOWN, OTHER),
    [SR_BY_BLOCKING] = ROW(NULL, NULL, IO, OTHER),
    [SR_BY_PAGE_FAULT] = ROW("page fault", "page faults", IO, OTHER),
    [SR_BY_DIRTY_PAGES] = ROW("dirty pages", "dirty pages to be written", IO, OTHER),
    [SR_BY_MEMORY_LIMIT] = ROW("memory.high", "its cgroup's memory.high", IO, OTHER),
    [SR_BY_FUSE] = ROW("FUSE request", "a FUSE file system", IO, OTHER),
    [SR_BY_AIO] = ROW("io_getevents", "asynchronous I/O", WORK, OTHER),
    [SR_BY_PIPE_READ] = ROW("pipe read", "a pipe", UNKNOWN, PIPE),
    [SR_BY_PIPE_WRITE] = ROW("pipe write", "a full pipe", WRITE, OTHER),
    [SR_BY_PIPE_OPEN] = ROW("FIFO open", "a FIFO's other end", WORK, PIPE),
    [SR_BY_EVENTFD] = ROW("eventfd read", "an eventfd", UNKNOWN, PIPE),
    [SR_BY_QUEUE_READ] = ROW("message queue read", "a message", UNKNOWN, PIPE),
    [SR_BY_QUEUE_WRITE] = ROW("message queue write", "a full message queue", WRITE, OTHER),
    [SR_BY_SOCKET_READ] = ROW("socket read", "a socket", UNKNOWN, SOCKET),
    [SR_BY_SOCKET_WRITE] = ROW("socket write", "a full socket", WRITE, OTHER),
    [SR_BY_ACCEPT] = ROW("accept", "a connection", WORK, SOCKET),
    [SR_BY_CONNECT] = ROW("connect", "a connection", REPLY, OTHER),
    [SR_BY_TERMINAL_READ] = ROW("terminal read", "a terminal", WORK, OTHER),
    [SR_BY_TERMINAL_WRITE] = ROW("terminal write", "a full terminal", WRITE, OTHER),
    [SR_BY_EPOLL] = ROW("epoll_wait", "events", UNKNOWN, POLL),
    [SR_BY_POLL] = ROW("poll", "events", UNKNOWN, POLL),
    [SR_BY_SELECT] = ROW("select", "events", UNKNOWN, POLL),
    [SR_BY_IO_URING] = ROW("io_uring", "events", UNKNOWN, POLL),
    [SR_BY_FUTEX] = ROW("futex", "a futex", UNKNOWN, FUTEX),
    [SR_BY_PI_FUTEX] = ROW("futex", "a mutex", LOCK, FUTEX),
    [SR_BY_SYSV_SEMAPHORE] = ROW("System V semaphore", "a semaphore", UNKNOWN, FUTEX),
    [SR_BY_FILE_LOCK] = ROW("file lock", "a file lock", LOCK, OTHER),
    [SR_BY_KERNEL_RWSEM] = ROW("kernel rwsem", "a kernel lock", LOCK, OTHER),
    [SR_BY_KERNEL_MUTEX] = ROW("kernel mutex", "a kernel lock", LOCK, OTHER),
    [SR_BY_NANOSLEEP] = ROW("nanosleep", "a timer", PAUSE, TIMER),
    [SR_BY_TIMERFD] = ROW("timerfd read", "a timer", PAUSE, TIMER),
    [SR_BY_CHILD] = ROW("wait for child", "a child", WORK, CHILD),
    [SR_BY_VFORK] = ROW("vfork", "a child", WORK, CHILD),
    [SR_BY_SIGNAL] = ROW("wait for signal", "a signal", WORK, OTHER),
    [SR_BY_FILE_EVENTS] = ROW("file events", "file events", WORK, OTHER),
    [SR_BY_KERNEL_IDLE] = ROW("waiting for work", "work", WORK, OTHER),
    [SR_BY_STOP] = ROW("stopped", "a signal", STOPPED, OTHER),
    [SR_BY_TRACER] = ROW("stopped by a tracer", "a tracer", STOPPED, OTHER),
    [SR_BY_FREEZER] = ROW("frozen", "the freezer", STOPPED, OTHER),

    [SR_BY_CONDITION] = USER_ROW("futex (condition)", "a condition", UNKNOWN, FUTEX,
                                 FUTEX_ONLY, "condition"),
    [SR_BY_SEMAPHORE] = USER_ROW("futex (semaphore)", "a semaphore", UNKNOWN, FUTEX,
                                 FUTEX_ONLY, "semaphore"),
    [SR_BY_MUTEX] = USER_ROW("futex (mutex)", "a mutex", LOCK, FUTEX, FUTEX_ONLY, "mutex"),
    [SR_BY_RWLOCK] = USER_ROW("futex (rwlock)", "a read-write lock", LOCK, FUTEX,
                              FUTEX_ONLY, "rwlock"),
    [SR_BY_JOIN] = USER_ROW("thread join", "a thread's end", WORK, CHILD, FUTEX_ONLY, "join"),
    [SR_BY_BARRIER] = USER_ROW("barrier", "a barrier", WORK, OTHER, FUTEX_ONLY, "barrier"),
    [SR_BY_SLEEP] = USER_ROW("sleep", "a timer", PAUSE, TIMER,
                             SR_FAMILY_FUTEX | SR_FAMILY_POLL, "sleep"),
    [SR_BY_MONITOR] = USER_ROW("monitor", "a monitor", LOCK, FUTEX, FUTEX_ONLY, "monitor"),
    [SR_BY_GIL] = USER_ROW("GIL", "the GIL", LOCK, FUTEX, FUTEX_ONLY, "gil"),
    [SR_BY_DATABASE_LOCK] = USER_ROW("database lock", "a database lock", LOCK, OTHER,
                                     ANY_WAIT, "database"),
    [SR_BY_SAFEPOINT] = USER_ROW("safepoint", "the end of a pause", STOPPED, OTHER,
                                 SR_FAMILY_FUTEX | SR_FAMILY_TIMER, "safepoint"),
    [SR_BY_RUNTIME_IDLE] = USER_ROW("idle in the runtime", "work", WORK, OTHER, ANY_WAIT, "idle"),
    [SR_BY_RUNTIME_POLL] = USER_ROW("epoll_wait", "events", UNKNOWN, POLL,
                                    SR_FAMILY_POLL, "poller"),
    [SR_BY_CLIENT] = USER_ROW("read from client", "its client", WORK, SOCKET, ANY_READ, "client"),
    [SR_BY_CALL] = USER_ROW("call to a server", "a reply", REPLY, SOCKET, ANY_READ, "call"),
    [SR_BY_FUTURE] = USER_ROW("future", "a result", REPLY, FUTEX, FUTEX_ONLY, "future"),
    [SR_BY_FULL_QUEUE] = USER_ROW("full queue", "a full queue", WRITE, FUTEX, FUTEX_ONLY, "full"),
    [SR_BY_EMPTY_QUEUE] = USER_ROW("empty queue", "an empty queue", UNKNOWN, FUTEX,
                                   FUTEX_ONLY, "empty"),
    [SR_BY_PYTHON_LOCK] = USER_ROW("futex (lock)", "a lock", LOCK, FUTEX, FUTEX_ONLY, "lock"),
    [SR_BY_SUBPROCESS] = USER_ROW("wait for child", "a child", WORK, CHILD, ANY_READ, "subprocess"),
    [SR_BY_ATOMICS] = USER_ROW("futex (Atomics.wait)", "another thread", UNKNOWN, FUTEX,
                               FUTEX_ONLY, "atomics"),
};
// clang-format on

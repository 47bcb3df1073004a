/* Linux's functions, from 5.10 on. Of a stack's frames, the match nearest the leaf counts. */
#include "sites/known.h"

#include "base/array.h"

#include <string.h>

#include <stddef.h>

const struct sr_known_wait sr_kernel_waits[] = {
    {"*pipe_read*", SR_BY_PIPE_READ},
    {"pipe_wait_readable", SR_BY_PIPE_READ},
    {"*pipe_write*", SR_BY_PIPE_WRITE},
    {"pipe_wait_writable", SR_BY_PIPE_WRITE},
    {"wait_for_space", SR_BY_PIPE_WRITE},
    {"fifo_open", SR_BY_PIPE_OPEN},
    {"eventfd_read*", SR_BY_EVENTFD},
    {"do_msgrcv*", SR_BY_QUEUE_READ},
    {"*mq_timedreceive*", SR_BY_QUEUE_READ},
    {"do_msgsnd*", SR_BY_QUEUE_WRITE},
    {"*sys_msgsnd", SR_BY_QUEUE_WRITE},
    {"*mq_timedsend*", SR_BY_QUEUE_WRITE},
    {"*futex_lock_pi*", SR_BY_PI_FUTEX},
    {"*futex*", SR_BY_FUTEX},
    {"*semtimedop*", SR_BY_SYSV_SEMAPHORE},
    {"*ep_poll*", SR_BY_EPOLL},
    {"*epoll_*wait*", SR_BY_EPOLL},
    {"do_sys_poll*", SR_BY_POLL},
    {"do_select*", SR_BY_SELECT},
    {"io_cqring_wait*", SR_BY_IO_URING},
    {"*io_getevents*", SR_BY_AIO},
    {"*_accept*", SR_BY_ACCEPT},
    {"*notify_read*", SR_BY_FILE_EVENTS},
    {"fuse_dev_*read*", SR_BY_FILE_EVENTS},
    {"devkmsg_read", SR_BY_FILE_EVENTS},
    {"do_syslog", SR_BY_FILE_EVENTS},
    {"request_wait_answer", SR_BY_FUSE},
    {"*nanosleep*", SR_BY_NANOSLEEP},
    {"*sched_yield", SR_BY_NANOSLEEP}, /* Only a deadline task sleeps there. */
    {"timerfd_read*", SR_BY_TIMERFD},
    {"do_wait", SR_BY_CHILD},
    {"kernel_wait*", SR_BY_CHILD},
    {"zap_pid_ns_processes", SR_BY_CHILD},
    /* A wait inside these three is none of the three after them. */
    {"copy_process", SR_BY_UNKNOWN},
    {"process_one_work", SR_BY_UNKNOWN},
    {"process_scheduled_works", SR_BY_UNKNOWN},
    {"kernel_clone", SR_BY_VFORK},
    {"worker_thread", SR_BY_KERNEL_IDLE},
    {"smpboot_thread_fn", SR_BY_KERNEL_IDLE},
    {"io_wq*_worker", SR_BY_KERNEL_IDLE},
    {"*sigtimedwait*", SR_BY_SIGNAL},
    {"*sigsuspend*", SR_BY_SIGNAL},
    {"*sys_pause", SR_BY_SIGNAL},
    {"signalfd_*", SR_BY_SIGNAL},
    {"do_signal_stop*", SR_BY_STOP},
    {"ptrace_stop*", SR_BY_TRACER},
    {"__refrigerator", SR_BY_FREEZER},
    {"do_freezer_trap", SR_BY_FREEZER},
    {"*tty_read*", SR_BY_TERMINAL_READ},
    {"*tty_write*", SR_BY_TERMINAL_WRITE},
    {"*_recvmsg*", SR_BY_SOCKET_READ},
    {"unix_stream_read*", SR_BY_SOCKET_READ},
    {"sk_wait_data", SR_BY_SOCKET_READ},
    {"__skb_wait_for_more_packets", SR_BY_SOCKET_READ},
    {"*_sendmsg*", SR_BY_SOCKET_WRITE},
    {"sk_stream_wait_memory", SR_BY_SOCKET_WRITE},
    {"*_stream_connect*", SR_BY_CONNECT},
    {"*_lock_*_wait*", SR_BY_FILE_LOCK},
    {"fcntl_setlk*", SR_BY_FILE_LOCK},
    {"*sys_flock", SR_BY_FILE_LOCK},
    {"rwsem_down_*", SR_BY_KERNEL_RWSEM},
    {"__mutex_lock*", SR_BY_KERNEL_MUTEX},
    {"balance_dirty_pages*", SR_BY_DIRTY_PAGES},
    {"*mem_cgroup_handle_over_high", SR_BY_MEMORY_LIMIT},
    {"*do_user_addr_fault*", SR_BY_PAGE_FAULT},
    {"do_page_fault", SR_BY_PAGE_FAULT},
    {0},
};

const char *const sr_kernel_plumbing[] = {
    "*bpf_*",          "*traceiter*", "*schedule*",     "asm_*",           "*sysvec_*",
    "irqentry*",       "entry_*",     "*exit_to_user*", "*_cond_resched*", "ret_from_*",
    "el[01]*",         "kthread",     "do_syscall_*",   "*_sys_call",      "*preempt*",
    "invoke_syscall*", NULL,
};

const char *const sr_kernel_deliveries[] = {"sock_def_readable", "tcp_data_ready", NULL};

const char *const sr_kernel_connections[] = {"tcp_child_process", "unix_stream_connect", NULL};

int sr_softirq_run_by(const char *function)
{
    static const char *const actions[] = {
        "tasklet_hi_action",   "run_timer_softirq", "net_tx_action",  "net_rx_action",
        "blk_done_softirq",    "irq_poll_softirq",  "tasklet_action", "sched_balance_softirq",
        "hrtimer_run_softirq", "rcu_core_si"};
    /* An older name; and functions that an action jumps to, leaving no frame of its own. */
    static const struct {
        const char *name;
        int vector;
    } others[] = {{"run_rebalance_domains", 7}, {"sched_balance_domains", 7},
                  {"rebalance_domains", 7},     {"__run_timers", 1},
                  {"tmigr_handle_remote", 1},   {"blk_complete_reqs", 4},
                  {"tasklet_action_common", 6}, {"rcu_core", 9}};

    for (size_t i = 0; i < SR_COUNT(actions); i++)
        if (strcmp(function, actions[i]) == 0)
            return (int)i;
    for (size_t i = 0; i < SR_COUNT(others); i++)
        if (strcmp(function, others[i].name) == 0)
            return others[i].vector;
    return -1;
}

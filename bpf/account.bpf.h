#ifndef SR_BPF_ACCOUNT_BPF_H
#define SR_BPF_ACCOUNT_BPF_H

#include "bpf/account.h"
#include "bpf/kernel.bpf.h"

/* Of the task at this address. */
__noinline uint32_t account_of(uint64_t address)
{
    struct task_struct *task = (struct task_struct *)address;

    return SR_ACCOUNT((uint32_t)BPF_CORE_READ(task, tgid),
                      (uint32_t)BPF_CORE_READ(task, real_parent, tgid),
                      BPF_CORE_READ(task, real_cred, uid.val));
}

#endif

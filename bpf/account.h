/* Whom rec charges for the room that a thread's names and stacks take: its process, that one's
 * parent, and its user. Each id is folded to a few bits, so now and then two share a tally. */
#ifndef SR_BPF_ACCOUNT_H
#define SR_BPF_ACCOUNT_H

#define SR_ACCOUNT_PROCESSES 4096
#define SR_ACCOUNT_PARENTS 512
#define SR_ACCOUNT_USERS 512
#define SR_ACCOUNT_BITS 30

/* Containers' users are 65,536 apart, so they are folded by a prime. */
#define SR_ACCOUNT(tgid, parent_tgid, uid) \
    ((tgid) % SR_ACCOUNT_PROCESSES | (parent_tgid) % SR_ACCOUNT_PARENTS << 12 | (uid) % 509 << 21)
#define SR_ACCOUNT_PROCESS(account) ((account) % SR_ACCOUNT_PROCESSES)
#define SR_ACCOUNT_PARENT(account) (((account) >> 12) % SR_ACCOUNT_PARENTS)
#define SR_ACCOUNT_USER(account) (((account) >> 21) % SR_ACCOUNT_USERS)

#define SR_ACCOUNT_KERNEL SR_ACCOUNT(0U, 0U, 0U)
/* For cgroups that a quota's refill names, where no thread is at hand. */
#define SR_ACCOUNT_REFILLS ((1U << SR_ACCOUNT_BITS) - 1)

#endif

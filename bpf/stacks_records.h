/* What the stack code in the hooks shares with record/stacks. docs/internals.md, "Stacks",
 * explains the tables. Include the fixed-width integer types first. */
#ifndef SR_BPF_STACKS_RECORDS_H
#define SR_BPF_STACKS_RECORDS_H

/* Where stacks are taken. */
enum sr_stack_site {
    SR_SITE_SWITCH,
    SR_SITE_WAKING,
    SR_SITE_WAKEUP_NEW,
    SR_SITE_LOCK,
    SR_SITE_SAMPLE,
    SR_SITE_RESUME,    /* A thread is back on a CPU, and still where it slept. */
    SR_SITE_INTERRUPT, /* A waking by one, whose stack stops where that came in. */
    SR_SITES
};

/* Two references, which sr_stacks_resolve turns into stack ids. 0 is "there is no such stack". */
struct sr_raw_stacks {
    uint32_t kernel, user;
};

/* A reference is a kind and a number. */
#define SR_REF_KIND_MASK 0xc0000000U
#define SR_REF_NUMBER_MASK 0x3fffffffU
#define SR_REF_ANSWER 0x40000000U  /* A stack that rec has seen before, by serial number. */
#define SR_REF_TICKET 0x80000000U  /* A question that is in a copy ring. */
#define SR_REF_SKIPPED 0xc0000000U /* Not taken; the number is an sr_stack_status. */

/* The values of sr_stack_status that hooks use. */
#define SR_REF_RATE_LIMITED (SR_REF_SKIPPED | 4)
#define SR_REF_SHED (SR_REF_SKIPPED | 5)
#define SR_REF_NESTED (SR_REF_SKIPPED | 6)
#define SR_REF_UNREADABLE (SR_REF_SKIPPED | 7)
#define SR_REF_FILTERED (SR_REF_SKIPPED | 8)
#define SR_REF_GUEST (SR_REF_SKIPPED | 9)

#endif

/* Follows a hold's path, now that roles are known, to where the waiting ends. */
#ifndef SR_REPORT_FINDINGS_BLAME_H
#define SR_REPORT_FINDINGS_BLAME_H

#include "report/waits/ledger.h"

/* What the culprit was doing. */
enum sr_doing {
    SR_DOING_UNKNOWN,
    SR_DOING_RUNNING,
    SR_DOING_SLEEPING,
    SR_DOING_IDLE,    /* Waiting for work, or for something that cannot be told from it. */
    SR_DOING_BLOCKED, /* Waiting for someone whom the trace does not show. */
    SR_DOING_IO,
    SR_DOING_CHILD,
    SR_DOING_CPU, /* It had the CPU that another wanted. With no culprit, that CPU was idle. */
    SR_DOING_QUOTA,
    SR_DOING_STOPPED,
    SR_DOING_GC,
    SR_DOING_INTERRUPT,
    SR_DOING_DEADLOCK,
    SR_DOING_FORKING,
    SR_DOING_STEAL,
};

extern const char *const sr_doing_names[];

/* Equal for all waits that have one cause. */
struct sr_cause_key {
    uint32_t doing, process, site;
    uint32_t detail; /* A cgroup's path, an interrupt, or what else tells causes apart. */
};

struct sr_party {
    uint32_t process; /* SR_NOBODY if there is none. */
    struct sr_who who;
};

struct sr_blame {
    struct sr_cause_key cause;
    struct sr_party culprit;
    uint32_t site, object; /* Where the culprit was, if it was asleep, and its stacks there. */
    struct sr_stacks stacks;
    /* Whom the culprit awaited in turn; or whom it kept from a CPU, or stopped. */
    struct sr_party other;
    uint32_t through; /* The edge of the wait right behind the culprit, but for a CPU's; or 0. */
    uint32_t hops;    /* Waits between the victim's and that one. */
    uint32_t cycle_length; /* Of a deadlock that owners prove; `other` is the next in it. */
    bool inferred;
};

struct sr_blame sr_blame_hold(const struct sr_ledger *ledger, const struct sr_hold *hold);
/* Whether its waits are on a peer that this host called, and that the trace does not show. */
bool sr_edge_is_remote_call(const struct sr_ledger *ledger, uint32_t edge);
/* The cause of a wait that leads nowhere. */
struct sr_cause_key sr_unknown_cause(const struct sr_ledger *ledger, uint32_t edge);

#endif

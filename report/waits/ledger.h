/* Who waited where, for whom, and what that one was doing: one pass over a trace, summed.
 *
 * A place is a site in one process, and an edge is the waits at a place, on one object, that one
 * waker ended. A hold is some of an edge's waits, with the path that they led along. Ids index the
 * arrays below, and 0 is "none". Evidence is gathered from every thread, so that a filter cannot
 * change a role; tallies and holds count only what the call selects. Times are the reader's. */
#ifndef SR_REPORT_WAITS_LEDGER_H
#define SR_REPORT_WAITS_LEDGER_H

#include "base/units.h"
#include "report/input/trust.h"
#include "report/replay/histogram.h"
#include "report/spill/totals.h"
#include "report/waits/objects.h"
#include "sites/site.h"

/* Each wait this long is followed to its cause. Of shorter ones a sample is, and all are summed. */
#define SR_LONG_WAIT_NS (20 * SR_MS)
#define SR_PATH_HOPS 3
#define SR_GLIMPSES 8

/* The first ids of processes stand for what else can end a wait. */
enum {
    SR_NOBODY,
    SR_TIMER,
    SR_INTERRUPT,
    SR_SIGNAL,
    SR_FIRST_PROCESS
};

/* Short-lived processes that have one lasting ancestor. */
struct sr_births {
    struct sr_who parent, child; /* The child's name is the commonest, by majority vote. */
    uint64_t count, lead;
    int64_t running_ns;
    struct sr_window span;
    int64_t burst_start_ns;
    uint64_t burst, largest_burst; /* Births within SR_BURST_NS. */
    bool selected;
};

#define SR_BURST_NS (1667 * SR_MS)

/* Stretches in which its threads were stopped, where overlapping waits count once. */
struct sr_pauses {
    uint64_t count;
    int64_t total_ns;
    struct sr_window last;
};

struct sr_process {
    uint32_t tgid, name, cgroup, parent;
    uint32_t threads, selected_threads, live_threads; /* The last, at the end. */
    struct sr_window life;
    int64_t running_ns, selected_running_ns;
    int64_t thread_ns, unknown_ns; /* Of selected threads, in the window. */
    struct sr_who busiest;
    int64_t busiest_ns;
    bool kernel, recorder, forked, exited;
    bool shared;    /* It stands for many children of one parent, since the table is full. */
    bool networked; /* It sent or received on a socket. */
    bool listens;   /* It was seen to take connections. */
    bool loops, pauses, pipes; /* It has an event loop; sleeps by choice; waits on pipes. */
    bool shares_poller; /* A runtime has its threads poll in turn, so none of them is a loop. */
    struct sr_who signaller; /* The last other process's thread to send it a signal. */
    uint32_t signaller_process;
    int64_t signalled_ns;
    struct sr_pauses stops;
    struct sr_births *births;
};

struct sr_tally_of_waits {
    uint64_t count;
    int64_t total_ns, short_ns, max_ns; /* Short is under SR_LONG_WAIT_NS. */
    uint64_t thread_bits;               /* By each thread's number in its process, modulo 64. */
};

struct sr_place {
    uint32_t process, site;
    /* Evidence. */
    uint64_t waits;
    int64_t waited_ns;
    struct sr_histogram lengths; /* Of whole waits that neither a timer nor an edge of time cut. */
    uint32_t visitors;           /* Threads that waited here. */
    uint32_t other;              /* Where those threads most often rest or pause otherwise, */
    uint64_t rounds;             /* and how often they do anywhere else. */
    uint64_t accepts;            /* Those of the rounds that were for a new client. */
    uint64_t paces;              /* Their sleeps by choice, each one, where `rounds` joins them. */
    uint64_t on_request;         /* Waits begun with a client's message unanswered. */
    /* Of a loop: its turns, and its waits that brought work, or only news of its children. */
    uint64_t turns, inputs, child_events;
    bool by_main_thread;
    /* Selected. */
    uint32_t threads;
    uint32_t name;            /* Theirs, if they have only one. */
    int64_t thread_ns;        /* Their lifetimes. */
    uint32_t top_percent;     /* The most that any lasting one of them spent here. */
    struct sr_window longest; /* Of `lengths`. */
    struct sr_who longest_by;
    uint32_t longest_edge;
    /* Set with the roles. */
    enum sr_role role;             /* That of most of its time. */
    struct sr_tally_of_waits harm; /* Of its edges whose role is harm. */
    uint32_t object;               /* What most of that was on; 0 if it is spread over several. */
    /* Private. */
    uint32_t last_edge;
    int64_t last_woken_ns;
};

/* Why a thread wanted a CPU: the `from` of an edge at a run queue. */
enum sr_urgency {
    SR_URGENCY_ANSWERING, /* It was woken, or was serving. */
    SR_URGENCY_COMPUTING, /* It is one step of a batch. */
    SR_URGENCY_LOW,       /* It asked to run last, or is still in a wait for a lock. */
    SR_URGENCY_REAL_TIME, /* It is judged by its cycles: see report/timing. */
};

/* The `from` of waits that fill the trace, at a futex. What other threads do there says nothing
 * about these. */
#define SR_NEVER_WOKEN 1

struct sr_edge_key {
    uint32_t place, waker, object;
    /* Of a futex whose role is unknown: where the waker had last waited, and whether it also
     * waits at this place. */
    uint32_t from, by_peer;
};

struct sr_edge {
    struct sr_edge_key key;
    /* Evidence: how many waits there were, and of how many each of these was true. */
    uint32_t waits;
    uint32_t asked;         /* The thread had just sent something, or woken someone. */
    uint32_t driven;        /* It did so for a reason other than this waker. */
    uint32_t answered;      /* The waker had been called by it, and had not paused since. */
    uint32_t answered_late; /* The same, but it had paused. */
    uint32_t broadcast;     /* Another thread was woken here at the same moment. */
    uint32_t behind_leader; /* The waker had taken this lock only to wait for work under it. */
    enum sr_role role;
    int64_t waited_ns;
    struct sr_tally_of_waits tally;
};

enum sr_path_end {
    SR_END_UNKNOWN,
    SR_END_RUNNING, /* `at` is the process. */
    SR_END_ASLEEP,  /* `at` is the edge of a wait that was followed no further. */
    SR_END_RIVAL,   /* `at` is the process that had the CPU. */
    SR_END_HOLDER,  /* `at` is the process, which had the object. What it did is not known. */
    SR_END_IDLE_CPU,
    SR_END_STEAL,
    SR_END_QUOTA,     /* `at` is the cgroup's path. */
    SR_END_INTERRUPT, /* `at` is its number, doubled, plus one for a softirq. */
};

/* What the waker did for most of a wait: the edges of any waits in between, then the end. */
struct sr_path {
    uint32_t via[SR_PATH_HOPS];
    uint32_t end, at;
};

/* A path, and the threads that were on it once. */
struct sr_trail {
    struct sr_path path;
    struct sr_who via[SR_PATH_HOPS], end;
    uint32_t detail;       /* A rival's priority, plus 2; an interrupt's name. */
    struct sr_window root; /* About when the end did what it did. */
};

enum sr_hold_kind {
    SR_HOLD_WAIT,
    SR_HOLD_TURN,      /* A loop's time away from its wait. The path starts at the loop itself. */
    SR_HOLD_ANSWER,    /* From a loop's message to a process until that process's next. */
    SR_HOLD_INTERRUPT, /* One long run. */
    SR_HOLD_KINDS
};

enum sr_hold_flags {
    SR_HOLD_UNFINISHED = 1 << 0,
    SR_HOLD_INFERRED = 1 << 1, /* The path was found by coincidence in time, not by a wakeup. */
    SR_HOLD_RETRIED = 1 << 2,  /* It is a run of timeouts. */
    SR_HOLD_FORKED = 1 << 3,
    SR_HOLD_PREEMPTED = 1 << 4,
    SR_HOLD_BESIDE_IDLE = 1 << 5, /* A CPU that the thread may use was idle for most of it. */
    SR_HOLD_KERNEL_LOCK = 1 << 6,
    SR_HOLD_CONFINED = 1 << 12, /* One that its affinity or its cpuset bars was idle. */
};

struct sr_hold_key {
    uint32_t edge;
    uint16_t kind, flags;
    uint32_t length_class; /* Keeps waits of very different lengths apart. */
    struct sr_path path;
};

struct sr_example {
    struct sr_window window;
    struct sr_who victim;
    struct sr_trail trail;
    struct sr_stacks release; /* The waker's. */
    uint32_t cpu, idle_cpu;   /* Each may be SR_NO_CPU. */
    uint32_t barrier;         /* To the idle CPU: an sr_barrier. */
    uint32_t affinity;        /* The thread's; or its cpuset's CPUs, if that was the barrier. */
    uint32_t lock_name;
    struct sr_who runner_up; /* A second rival. */
};

/* One of the threads that most paths end at. Its time is too low by at most a quarter of all. */
struct sr_frequent {
    struct sr_who who;
    int64_t ns;
};

#define SR_FREQUENT_ENDS 3

struct sr_held {
    uint64_t count;
    int64_t total_ns;
    uint64_t thread_bits;
    struct sr_frequent ends[SR_FREQUENT_ENDS];
    struct sr_example worst;
    uint32_t glimpse_count; /* Of the thread at the path's end, if it ran. The latest are kept. */
    struct sr_stacks glimpses[SR_GLIMPSES];
    uint32_t glimpsed_tids[SR_GLIMPSES];
};

struct sr_hold {
    struct sr_hold_key key;
    struct sr_held held;
};

/* A thread's last wait, which outlasted the pass. */
struct sr_open_wait {
    uint32_t edge, thread_number;
    struct sr_who who;
    struct sr_stacks stacks;
    struct sr_window window;
    int64_t since_ns;    /* When it began, or its heartbeat did; INT64_MIN if before the trace. */
    struct sr_who owner; /* Who has the lock, or the other end; if the kernel showed it. */
    uint32_t owner_process, cpu;
    struct sr_trail trail;    /* What that one did meanwhile, if it had an object. */
    struct sr_stacks glimpse; /* Of it, running. */
    bool sole_owner;          /* No other process could end the wait. */
    bool owner_is_thread;     /* Else it stands for its process. */
    bool found;               /* It began at some time before. */
    bool repeats;             /* It has timed out, and gone on. */
    bool overdue; /* It is far longer than any that ended at its site, and so is in no hold. */
    bool selected, on_request;
};

struct sr_known_site {
    struct sr_site site;
    int64_t longest_ns; /* Of the waits that ended there, in any process. */
};

struct sr_lapse;

/* For one who wants the single cases that a ledger only sums. Each returns false if memory ran out.
 */
struct sr_ledger_listener {
    void *context;
    /* A wait that touches the window. If the call selects it, it is in its edge's tally. */
    bool (*wait)(void *context, const struct sr_thread *thread, uint32_t edge,
                 struct sr_window span, bool selected);
    bool (*hold)(void *context, const struct sr_hold *hold);
    bool (*lapse)(void *context, const struct sr_thread *thread, const struct sr_lapse *lapse);
};

struct sr_ledger {
    const struct sr_ledger_listener *listener; /* Or NULL. */
    const struct sr_input *input;
    struct sr_window window;
    struct sr_replay *replay;
    struct sr_classifier classifier;
    SR_ARRAY(struct sr_known_site) sites;
    SR_ARRAY(struct sr_process) processes;
    SR_ARRAY(struct sr_place) places;
    SR_ARRAY(struct sr_edge) edges;
    SR_ARRAY(struct sr_object_key) objects;
    struct sr_map connections; /* Pairs of processes: the one that connected, then the other. */
    struct sr_totals holds;    /* From struct sr_hold_key to struct sr_held. */
    SR_ARRAY(struct sr_open_wait) open_waits;
    struct sr_trust trust;
    /* The flight recorder's reason for saving, whose type is 0 if there is none, and that stall. */
    struct sr_event trigger;
    struct sr_hold triggering;
    struct sr_cycles *cycles; /* See report/waits/cycles.h, */
    struct sr_map rivalries;  /* and rivals.h there. */
    /* Private. */
    struct sr_recent_place *recent_places;
    struct sr_map site_of_stacks, site_ids, process_ids, place_ids, edge_ids, object_ids;
};

/* Reads the window, and `reach_ns` on either side of it to see waits whole. Free the ledger after
 * a failure too. It must stay in place. */
SR_MUST_CHECK bool sr_ledger_read(struct sr_ledger *ledger, const struct sr_input *input,
                                  struct sr_window window, int64_t reach_ns, struct sr_error *err);
SR_MUST_CHECK bool sr_ledger_read_with_listener(struct sr_ledger *ledger,
                                                const struct sr_input *input,
                                                struct sr_window window, int64_t reach_ns,
                                                const struct sr_ledger_listener *listener,
                                                struct sr_error *err);
void sr_ledger_free(struct sr_ledger *ledger);

/* A site that has no stacks. Those come first, in the order of their mechanisms. */
static inline uint32_t sr_plain_site_id(enum sr_mechanism mechanism)
{
    return mechanism + 1;
}

static inline struct sr_edge *sr_edge_at(const struct sr_ledger *ledger, uint32_t edge)
{
    return &ledger->edges.items[edge];
}

static inline struct sr_place *sr_place_at(const struct sr_ledger *ledger, uint32_t place)
{
    return &ledger->places.items[place];
}

static inline struct sr_process *sr_process_at(const struct sr_ledger *ledger, uint32_t process)
{
    return &ledger->processes.items[process];
}

static inline const struct sr_site *sr_site_at(const struct sr_ledger *ledger, uint32_t site)
{
    return &ledger->sites.items[site].site;
}

static inline const struct sr_site *sr_site_of_place(const struct sr_ledger *ledger, uint32_t place)
{
    return sr_site_at(ledger, sr_place_at(ledger, place)->site);
}

static inline struct sr_place *sr_place_of_edge(const struct sr_ledger *ledger, uint32_t edge)
{
    return sr_place_at(ledger, sr_edge_at(ledger, edge)->key.place);
}

static inline const struct sr_site *sr_site_of_edge(const struct sr_ledger *ledger, uint32_t edge)
{
    return sr_site_at(ledger, sr_place_of_edge(ledger, edge)->site);
}

static inline const struct sr_object_key *sr_object_of_edge(const struct sr_ledger *ledger,
                                                            uint32_t edge)
{
    return &ledger->objects.items[sr_edge_at(ledger, edge)->key.object];
}

/* The last process to have that tgid, or SR_NOBODY. */
uint32_t sr_process_with_tgid(const struct sr_ledger *ledger, uint32_t tgid);

/* Whether two of its objects read alike. */
bool sr_objects_are_alike(const struct sr_ledger *ledger, uint32_t first, uint32_t second);
/* Whether its threads usually go round without it. */
bool sr_place_is_rare(const struct sr_ledger *ledger, const struct sr_place *place);

void sr_held_add(void *held, const void *more);
void sr_tally_of_waits_add(struct sr_tally_of_waits *tally, const struct sr_tally_of_waits *more);
/* How many threads those bits stand for; `at_most` where a process has too many for them. */
uint32_t sr_count_threads(const struct sr_process *process, uint64_t bits, uint32_t at_most);

#endif

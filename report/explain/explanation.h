/* Why a thread spent a window as it did. Each moment of the window has exactly one cause, found
 * by following wakeups back from the thread; docs/why.md gives the rules.
 *
 * Times are the reader's. Text is not escaped. Names and stacks belong to the reader's
 * dictionary, so an explanation must not outlive its reader. */
#ifndef SR_REPORT_EXPLAIN_EXPLANATION_H
#define SR_REPORT_EXPLAIN_EXPLANATION_H

#include "report/print/console.h"
#include "report/print/json.h"
#include "report/resources/resource.h"
#include "report/timing/obstacle.h"
#include "report/waits/objects.h"
#include "sites/mechanism.h"

enum sr_cause_kind {
    SR_CAUSE_RUNNING,
    SR_CAUSE_CPU_TAKEN,
    SR_CAUSE_CPU_IDLE,
    SR_CAUSE_THROTTLED,
    SR_CAUSE_IRQ,
    SR_CAUSE_SOFTIRQ,
    SR_CAUSE_LOCK,
    SR_CAUSE_IO,
    SR_CAUSE_TIMER,
    SR_CAUSE_SLEEP,
    SR_CAUSE_UNKNOWN,
    SR_CAUSE_QUEUED, /* A request between two threads. */
    SR_CAUSE_STEAL,
    SR_CAUSE_MEMORY,
    SR_CAUSE_SLACK,
    SR_CAUSE_LATE_INTERRUPT,
    SR_CAUSE_UNPREEMPTED,
    SR_CAUSE_KINDS
};

extern const char *const sr_cause_names[];

struct sr_cause {
    enum sr_cause_kind kind;
    int64_t ns;
    uint32_t tid; /* The culprit; SR_NO_TID if it is no thread, or many short-lived ones. */
    char *name;   /* Of the thread or the interrupt; or NULL. */
    uint32_t kernel_stack, user_stack;
    bool inferred;
};

enum sr_step_kind {
    /* What a thread on the path was doing. */
    SR_STEP_RUNNING,
    SR_STEP_RUNNABLE,
    SR_STEP_THROTTLED,
    SR_STEP_ASLEEP,
    SR_STEP_IO,
    SR_STEP_LOCK,
    SR_STEP_UNBORN,
    SR_STEP_LATE, /* Its timer was due, and had yet to wake it. */
    /* What held it there. */
    SR_STEP_RIVAL,  /* Ran in its place. */
    SR_STEP_HOLDER, /* Owned the lock on which it spun. */
    SR_STEP_IDLE,
    SR_STEP_IRQ,
    SR_STEP_SOFTIRQ,
    SR_STEP_TIMER,
    SR_STEP_DEVICE, /* The wait ended by an interrupt. */
    SR_STEP_UNWOKEN,
    SR_STEP_UNKNOWN,
    SR_STEP_FOLD,   /* Stands for the middle of a long chain. */
    SR_STEP_QUEUED, /* A request that this thread left. Below it is the thread that took it up. */
    SR_STEP_STEAL,
    SR_STEP_RECLAIM,
    SR_STEP_CYCLE, /* The holders lead back to this thread, which is on the path already. */
    SR_STEP_KINDS
};

extern const char *const sr_step_names[];

/* A row of the tree. Its children follow it, longest first, and their times sum to its own. */
struct sr_step {
    enum sr_step_kind kind;
    uint32_t depth;
    size_t size; /* Rows in its subtree, itself included. */
    int64_t ns;
    uint64_t count;           /* Separate stretches. */
    struct sr_window example; /* The one of `tid` that has most of the window. */
    uint32_t tid;             /* Of the thread with most of the time; or SR_NO_TID. */
    uint32_t thread_count;    /* Threads of one name share a row. */
    const char *name;         /* The thread's; or NULL. */
    uint32_t kernel_stack, user_stack;
    bool inferred;
    char *what;     /* "pipe read", "waiting for CPU 0", "softirq NET_RX" */
    char *function; /* The most telling one of its stack; or NULL. */
    char *on;       /* The object of a sleep, in words; or NULL. */
    struct sr_object_key object;
    char *detail; /* Its priority, the quota, the work item that woke it...; or NULL. */
    char *note;   /* Idle CPUs, who spent a quota...; or NULL. */
    /* For wording it. */
    enum sr_mechanism mechanism; /* Of a sleep. */
    enum sr_obstacle obstacle;   /* Of what kept a thread from running; unknown if it is plain. */
    struct sr_rank rank;
    const char *cgroup; /* Of a thread that waited for a CPU, or ran instead; or NULL. */
    bool recorder;
    uint32_t cpu;
    uint32_t hops;   /* How many a fold hides, at most. */
    bool unfinished; /* The trace ends before the wait does. */
    bool signalled;  /* A signal ended a wait for a lock. */
    bool in_convoy;  /* Its threads, of any names, had each queued for their parent's lock. */
};

struct sr_explanation {
    struct sr_reader *reader;
    uint32_t tid;
    const char *name;
    struct sr_window window; /* As asked, less any time when the thread did not exist. */
    char *subject;           /* Opens the heading, if it is about more than its thread; or NULL. */
    char *sentence;          /* The longest path of the tree, in words. */
    SR_ARRAY(struct sr_cause) causes; /* Longest first; they sum to the window. */
    SR_ARRAY(struct sr_step) steps;   /* In preorder; those of depth 0 sum to the window. */
    struct sr_resource resource;      /* Behind its main wait for I/O or memory. */
};

struct sr_question {
    uint32_t tid;
    struct sr_window window;
    size_t history_bytes; /* About the most history to hold at a time; 0 is the default. */
};

/* Seeks the reader, perhaps several times. Fails with SR_USAGE if no such thread lived in the
 * window. Free the explanation after a failure too. */
SR_MUST_CHECK bool sr_explain(struct sr_reader *reader, const struct sr_question *question,
                              struct sr_explanation *out, struct sr_error *err);
void sr_explanation_free(struct sr_explanation *explanation);

/* The child that took longest, or NULL. */
static inline const struct sr_step *sr_step_main_child(const struct sr_step *step)
{
    return step->size > 1 ? step + 1 : NULL;
}

/* The heading, the sentence, the tree and the sum. console->top bounds the rows under each row. */
void sr_explanation_print(const struct sr_explanation *explanation,
                          const struct sr_console *console);

/* Writes members into an open object: tid, name, start_ns, end_ns, text, causes and tree. The
 * tree is nested: [{kind, ns, count, tid, name, threads, what, function, detail, note, inferred,
 * stack, children: []}]. Instants count from the start of the trace. */
void sr_explanation_write_json(const struct sr_explanation *explanation, struct sr_json *json);

#endif

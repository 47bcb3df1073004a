/* A finding, and a trace's list of them. Times are the reader's, text is not escaped, and names
 * belong to the reader's dictionary. */
#ifndef SR_REPORT_FINDINGS_FINDING_H
#define SR_REPORT_FINDINGS_FINDING_H

#include "report/explain/explanation.h"
#include "report/input/input.h"
#include "report/waits/objects.h"
#include "sites/site.h"

enum sr_finding_kind {
    SR_FINDING_TRIGGER,
    SR_FINDING_STARVATION,
    SR_FINDING_IDLE_CPU,
    SR_FINDING_THROTTLING,
    SR_FINDING_LOCK,
    SR_FINDING_IO,
    SR_FINDING_INTERRUPT,
    SR_FINDING_STEAL,
    SR_FINDING_STORM,
    SR_FINDING_STUCK,
    SR_FINDING_DEADLOCK,
    SR_FINDING_LAG,
    SR_FINDING_PAUSE,
    SR_FINDING_BACKPRESSURE,
    SR_FINDING_SLOW_REPLY,
    SR_FINDING_LONG_WAIT,
    SR_FINDING_SLOW_REQUEST,
    SR_FINDING_LATE,
    SR_FINDING_IDLE_LOOP, /* Only with `rep summary --idle`, after all others. */
};

extern const char *const sr_finding_names[];

struct sr_victim {
    uint32_t tgid; /* Or SR_NO_TID. */
    uint32_t threads;
    const char *name; /* The process's; or NULL. */
    int64_t total_ns;
};

struct sr_culprit {
    uint32_t tgid, tid; /* The tid is SR_NO_TID if there is no culprit. */
    const char *name, *cgroup;
    struct sr_stacks stacks;
    bool inferred;
};

/* Where some of a finding's cases are in the ledger: the holds of one kind at one place with one
 * struct sr_cause_key; or, if the kind is SR_HOLD_KINDS, the lapses of the thread with that index
 * and one struct sr_lapse_cause. */
struct sr_case_key {
    uint32_t kind, place;
    uint32_t cause[4];
};

typedef SR_ARRAY(struct sr_case_key) sr_case_keys;

/* See fingerprint.h. A part that does not apply is empty. Text is not escaped. */
struct sr_fingerprint {
    char digest[17];  /* Of the finding's `cause` and the two below, in hexadecimal. */
    char program[64]; /* The culprit's process; the victim's, if nobody is to blame. */
    char place[256];  /* A function; or an interrupt, or the program that a storm started. */
};

struct sr_finding {
    uint32_t number; /* From 1. */
    enum sr_finding_kind kind;
    char *text;    /* Sentences that stand alone, the cause first. */
    char *command; /* What digs further. */
    /* The worst case: give these two to sr_explain. A finding about an interrupt on an idle CPU
     * has SR_NO_TID, and nothing to explain. */
    uint32_t tid;
    struct sr_window window;
    const char *name; /* The thread's; or NULL. */
    uint32_t cpu;     /* Or SR_NO_CPU. */
    uint64_t request; /* The worst one's number, if it is about requests; or 0. */
    uint64_t count;   /* How often it happened. */
    int64_t worst_ns, total_ns;
    int64_t usual_ns;  /* The usual wait at that place; -1 if that does not apply. */
    const char *cause; /* What the culprit was doing, in one word. */
    struct sr_fingerprint fingerprint;
    struct sr_culprit culprit;
    struct sr_resource resource;
    SR_ARRAY(struct sr_victim) victims;
    struct sr_object_key object; /* What the worst of their waits was on. */
    SR_ARRAY(uint32_t) site;     /* Frames where they waited. */
    sr_case_keys cases;          /* Those that are like its worst. */

    /* For a caller that explains the worst case; it is freed with the finding. That of a request is
     * there already. */
    struct sr_explanation explanation;
};

#define SR_BUSIEST 3

struct sr_findings {
    SR_ARRAY(struct sr_finding) list;
    char *overview;            /* "web-3, Linux 6.1, 2 CPUs (89% idle), 1.5 s from 09:34:41 UTC." */
    char *trust;               /* "Nothing lost.", or what is missing. */
    char *scope;               /* What was looked at, and what could not be judged. */
    char *no_match;            /* That the filters select no thread, and what is near; or NULL. */
    char *busiest[SR_BUSIEST]; /* Where a process's time went; NULL after the last. */
    bool trusted;
    uint32_t idle_loops; /* Long waits for work, which are not findings. */
    uint64_t unexamined; /* Lesser stalls that were seen, but left out. */
};

void sr_finding_free(struct sr_finding *finding);
void sr_findings_free(struct sr_findings *findings);

/* Fails with SR_USAGE if there is no finding of that number. */
SR_MUST_CHECK bool sr_findings_get(const struct sr_findings *findings, uint32_t number,
                                   const struct sr_finding **out, struct sr_error *err);

/* Writes members into an open object. Instants count from the start of the input. */
void sr_finding_write_json(const struct sr_finding *finding, const struct sr_input *input,
                           struct sr_json *json);
/* The same for its cause, culprit, victims and site. */
void sr_finding_write_details(const struct sr_finding *finding, const struct sr_input *input,
                              struct sr_json *json);

#endif

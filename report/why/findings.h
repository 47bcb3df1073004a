/* What is unusual in a trace, worst first; docs/why.md gives the thresholds. Times are the
 * reader's, and text is not escaped. */
#ifndef SR_REPORT_WHY_FINDINGS_H
#define SR_REPORT_WHY_FINDINGS_H

#include "report/explain/explanation.h"
#include "report/input/input.h"

enum sr_finding_kind {
    SR_FINDING_TRIGGER,
    SR_FINDING_STARVATION,
    SR_FINDING_IDLE_CPU,
    SR_FINDING_THROTTLING,
    SR_FINDING_LOCK,
    SR_FINDING_IO,
    SR_FINDING_INTERRUPT,
    SR_FINDING_STORM,
    SR_FINDING_STUCK,
    SR_FINDING_LONG_WAIT,
    SR_FINDING_IDLE_LOOP, /* Only with `rep summary --idle`, after all others. */
    SR_FINDING_KINDS
};

extern const char *const sr_finding_names[];

struct sr_finding {
    uint32_t number; /* From 1. */
    enum sr_finding_kind kind;
    char *text;    /* A sentence that names the culprit. */
    char *command; /* What digs further. */
    /* The worst case: give these two to sr_explain. A finding about an interrupt on an idle CPU
     * has SR_NO_TID, and nothing to explain. */
    uint32_t tid;
    struct sr_window window;
    const char *name; /* The thread's, in the reader's dictionary; or NULL. */
    uint32_t cpu;     /* Or SR_NO_CPU. */
    uint64_t count;   /* How often it happened. */
    int64_t worst_ns, total_ns;
    int64_t usual_ns; /* The usual wait at that place; -1 if that does not apply. */
    /* Of the worst case, if finding it took that; otherwise it has no steps. */
    struct sr_explanation explanation;
};

struct sr_findings {
    SR_ARRAY(struct sr_finding) list;
    char *overview; /* "web-3, Linux 6.1, 2 CPUs (89% idle), 1.5 s from 09:34:41 UTC." */
    char *trust;    /* "Nothing lost.", or what is missing. */
    bool trusted;
    uint32_t idle_loops; /* Long waits for work, which are not findings. */
    uint64_t unexamined; /* Lesser stalls that were seen, but not explained. */
};

/* Reads the input's window, for the threads and CPUs that its call's filters select, and seeks
 * the reader. The same file and filters give the same numbers. Free the findings after a failure
 * too. */
SR_MUST_CHECK bool sr_find(struct sr_input *input, bool with_idle_loops, struct sr_findings *out,
                           struct sr_error *err);
void sr_findings_free(struct sr_findings *findings);

/* Fails with SR_USAGE if there is no finding of that number. */
SR_MUST_CHECK bool sr_findings_get(const struct sr_findings *findings, uint32_t number,
                                   const struct sr_finding **out, struct sr_error *err);

/* Writes members into an open object: number, kind, text, command, tid, name, cpu, start_ns,
 * end_ns, count, worst_ns, total_ns and usual_ns. Instants count from `start_ns`. */
void sr_finding_write_json(const struct sr_finding *finding, int64_t start_ns,
                           struct sr_json *json);

#endif

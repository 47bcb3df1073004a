/* How far a trace's window can be trusted, in a sentence. Start one, pass on to it what a replay's
 * observer is given, and judge it once the pass has ended. It holds nothing to free. */
#ifndef SR_REPORT_INPUT_TRUST_H
#define SR_REPORT_INPUT_TRUST_H

#include "format/loss.h"
#include "report/input/input.h"
#include "report/replay/replay.h"

struct sr_trust {
    const struct sr_input *input;
    struct sr_loss loss;
    struct sr_loss_context context;
    uint64_t anomalies;
    bool has_timed_gap;      /* Scheduling events were lost, over more than an instant. */
    bool has_unseen_wait;    /* An import could not tell when some wait ended. */
    int64_t cpu_ns[SR_USES]; /* Of recorded CPUs. */
    int64_t steal_ns;
    int64_t longest_unknown_ns; /* Of a CPU. */
    int64_t longest_unseen_ns;  /* Of a thread whose wait may have begun in a gap. */
    int64_t signal_ns;          /* When a flight recorder was asked to save; or -1. */
    bool has_stall_trigger;
};

void sr_trust_start(struct sr_trust *trust, const struct sr_input *input);

/* One for each callback of struct sr_observer that it needs. */
void sr_trust_event(struct sr_trust *trust, const struct sr_event *event);
void sr_trust_loss(struct sr_trust *trust, const struct sr_event *event);
void sr_trust_anomaly(struct sr_trust *trust, const struct sr_anomaly *anomaly);
void sr_trust_interval(struct sr_trust *trust, const struct sr_interval *interval);
void sr_trust_cpu_interval(struct sr_trust *trust, const struct sr_cpu_interval *interval);
void sr_trust_counter(struct sr_trust *trust, const struct sr_event *event, uint64_t increase);

/* May quote the file's own text: escape it when printing. */
struct sr_trust_text {
    char text[2048];
};

struct sr_trust_verdict {
    bool trusted;               /* No stall worth a finding can be hidden. */
    struct sr_trust_text lacks; /* "Nothing lost.", or what is missing and what that could hide. */
    struct sr_trust_text line;  /* The same, with what was not recorded and what was stolen. */
};

struct sr_trust_verdict sr_trust_judge(const struct sr_trust *trust,
                                       const struct sr_replay *replay);
/* The host, its CPUs and the window: the line above that. */
struct sr_trust_text sr_trust_overview(const struct sr_trust *trust,
                                       const struct sr_replay *replay);

#endif

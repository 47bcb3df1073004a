/* Runs the detectors over a ledger, and sums what they accept by place and cause. */
#ifndef SR_REPORT_FINDINGS_SYMPTOMS_H
#define SR_REPORT_FINDINGS_SYMPTOMS_H

#include "report/findings/detector.h"

struct sr_symptoms {
    const struct sr_ledger *ledger;
    SR_ARRAY(struct sr_symptom) list;
    uint64_t dropped; /* The least, once there were too many. */
    /* Private. */
    struct sr_map positions;
    int64_t floor_ns;
};

/* Empties the ledger's holds. Free the symptoms after a failure too. */
SR_MUST_CHECK bool sr_symptoms_find(struct sr_ledger *ledger, struct sr_symptoms *out,
                                    struct sr_error *err);
void sr_symptoms_free(struct sr_symptoms *symptoms);

/* A hold as a symptom, whatever the detectors would say. */
struct sr_symptom sr_symptom_of(const struct sr_ledger *ledger, const struct sr_hold *hold);
/* The worse of the two speaks for the sum. */
void sr_symptom_merge(struct sr_symptom *sum, const struct sr_symptom *more);

static inline uint32_t sr_symptom_place(const struct sr_ledger *ledger,
                                        const struct sr_symptom *symptom)
{
    return sr_edge_at(ledger, symptom->hold.key.edge)->key.place;
}

struct sr_case_key sr_case_key_of_symptom(const struct sr_ledger *ledger,
                                          const struct sr_symptom *symptom);
struct sr_case_key sr_case_key_of_lapse(uint32_t thread_index, const struct sr_lapse *lapse);

static inline int64_t sr_symptom_worst_ns(const struct sr_symptom *symptom)
{
    return sr_window_ns(symptom->hold.held.worst.window);
}

#endif

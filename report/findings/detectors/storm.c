/* A storm of short-lived processes. */
#include "report/findings/detector.h"

static bool rages(const struct sr_births *births)
{
    /* A build or a pipeline runs several programs, and none leads the others by this much. */
    return births->largest_burst >= SR_STORM_BIRTHS && births->running_ns >= SR_STORM_NS &&
           births->lead >= births->count / 3 &&
           (uint64_t)(births->running_ns / SR_STORM_WORK_NS) < births->count &&
           births->running_ns / (int64_t)births->count * (int64_t)births->largest_burst >=
               SR_MIN(sr_window_ns(births->span), SR_BURST_NS) / 100 * SR_STORM_PERCENT;
}

static bool survey(const struct sr_ledger *ledger, struct sr_symptoms *symptoms)
{
    for (uint32_t id = SR_FIRST_PROCESS; id < ledger->processes.count; id++) {
        const struct sr_process *process = sr_process_at(ledger, id);
        const struct sr_births *births = process->births;

        if (births && rages(births) && (births->selected || process->selected_threads) &&
            !sr_symptoms_add(symptoms,
                             &(struct sr_symptom){
                                 .kind = SR_FINDING_STORM,
                                 .hold.held = {.count = births->count,
                                               .total_ns = births->running_ns,
                                               .worst = {.window = births->span,
                                                         .victim = births->parent,
                                                         .cpu = SR_NO_CPU}},
                                 .blame = {.cause = {.doing = SR_DOING_FORKING, .process = id},
                                           .culprit = {id, births->parent},
                                           .other.who = births->child},
                             }))
            return false;
    }
    return true;
}

const struct sr_detector sr_storm_detector = {.survey = survey};

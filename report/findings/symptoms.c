#include "report/findings/symptoms.h"

#include "report/waits/cycles.h"

#define MAX_SYMPTOMS 4096

static const struct sr_detector *const detectors[] = {
    &sr_steady_detector, &sr_outlier_detector,   &sr_reply_detector, &sr_retry_detector,
    &sr_lag_detector,    &sr_cpu_detector,       &sr_quota_detector, &sr_pause_detector,
    &sr_stuck_detector,  &sr_interrupt_detector, &sr_storm_detector, &sr_steal_detector,
};

struct symptom_key {
    uint32_t place, hold_kind, steady, stuck;
    struct sr_cause_key cause;
};

static struct symptom_key key_of(const struct sr_ledger *ledger, const struct sr_symptom *symptom)
{
    return (struct symptom_key){
        sr_symptom_place(ledger, symptom), symptom->hold.key.kind, symptom->steady,
        symptom->kind == SR_FINDING_STUCK || symptom->kind == SR_FINDING_DEADLOCK,
        symptom->blame.cause};
}

struct sr_case_key sr_case_key_of_symptom(const struct sr_ledger *ledger,
                                          const struct sr_symptom *symptom)
{
    struct sr_cause_key cause = symptom->blame.cause;

    return (struct sr_case_key){symptom->hold.key.kind,
                                sr_symptom_place(ledger, symptom),
                                {cause.doing, cause.process, cause.site, cause.detail}};
}

struct sr_case_key sr_case_key_of_lapse(uint32_t thread_index, const struct sr_lapse *lapse)
{
    struct sr_lapse_cause cause = sr_lapse_cause_of(lapse);

    return (struct sr_case_key){
        SR_HOLD_KINDS, thread_index, {cause.obstacle, cause.tgid, cause.name, cause.number}};
}

void sr_symptom_merge(struct sr_symptom *sum, const struct sr_symptom *more)
{
    struct sr_held held = sum->hold.held;

    sr_held_add(&held, &more->hold.held);
    if (sr_symptom_worst_ns(more) > sr_symptom_worst_ns(sum))
        *sum = *more;
    sum->hold.held = held;
}

static int compare_costs(const void *a, const void *b)
{
    const struct sr_held *left = &((const struct sr_symptom *)a)->hold.held;
    const struct sr_held *right = &((const struct sr_symptom *)b)->hold.held;

    if (left->total_ns != right->total_ns)
        return left->total_ns > right->total_ns ? -1 : 1;
    if (left->worst.window.to_ns != right->worst.window.to_ns)
        return left->worst.window.to_ns < right->worst.window.to_ns ? -1 : 1;
    return (left->worst.victim.tid > right->worst.victim.tid) -
           (left->worst.victim.tid < right->worst.victim.tid);
}

/* Keeps the costlier half. */
static void make_room(struct sr_symptoms *symptoms)
{
    sr_array_sort(&symptoms->list, compare_costs);
    symptoms->list.count = MAX_SYMPTOMS / 2;
    symptoms->dropped += MAX_SYMPTOMS / 2;
    symptoms->floor_ns = symptoms->list.items[MAX_SYMPTOMS / 2].hold.held.total_ns;
    sr_map_clear(&symptoms->positions);
    for (size_t i = 0; i < symptoms->list.count; i++) {
        struct symptom_key key = key_of(symptoms->ledger, &symptoms->list.items[i]);
        size_t *position = sr_map_put(&symptoms->positions, &key);

        if (position)
            *position = i;
    }
}

bool sr_symptoms_add(struct sr_symptoms *symptoms, const struct sr_symptom *symptom)
{
    struct symptom_key key = key_of(symptoms->ledger, symptom);
    size_t *position = sr_map_find(&symptoms->positions, &key);

    if (position) {
        sr_symptom_merge(&symptoms->list.items[*position], symptom);
        return true;
    }
    if (symptom->hold.held.total_ns < symptoms->floor_ns) {
        symptoms->dropped++;
        return true;
    }
    if (symptoms->list.count == MAX_SYMPTOMS)
        make_room(symptoms);
    position = sr_map_put(&symptoms->positions, &key);
    if (position)
        *position = symptoms->list.count;
    return position && sr_array_push(&symptoms->list, *symptom);
}

/* The kind names the root cause: a client whose server was throttled gets `throttling`. */
static enum sr_finding_kind kind_of(const struct sr_ledger *ledger, const struct sr_hold *hold,
                                    const struct sr_blame *blame)
{
    const struct sr_site *site = sr_site_at(ledger, blame->site);
    enum sr_role role = blame->through ? sr_edge_at(ledger, blame->through)->role : SR_ROLE_CPU;

    switch (blame->cause.doing) {
    case SR_DOING_QUOTA:
        return SR_FINDING_THROTTLING;
    case SR_DOING_INTERRUPT:
        return SR_FINDING_INTERRUPT;
    case SR_DOING_STEAL:
        return SR_FINDING_STEAL;
    case SR_DOING_GC:
    case SR_DOING_STOPPED:
        return SR_FINDING_PAUSE;
    case SR_DOING_CPU:
        return !blame->culprit.process || (hold->key.flags & SR_HOLD_BESIDE_IDLE)
                   ? SR_FINDING_IDLE_CPU
                   : SR_FINDING_STARVATION;
    default:
        break;
    }
    if (role == SR_ROLE_LOCK || (hold->key.flags & SR_HOLD_KERNEL_LOCK))
        return SR_FINDING_LOCK;
    if (hold->key.kind == SR_HOLD_TURN)
        return SR_FINDING_LAG;
    if (blame->cause.doing == SR_DOING_IO && (site->iowait || site->mechanism != SR_BY_BLOCKING))
        return SR_FINDING_IO;
    if (role == SR_ROLE_WRITE || role == SR_ROLE_REPLY)
        return role == SR_ROLE_WRITE ? SR_FINDING_BACKPRESSURE : SR_FINDING_SLOW_REPLY;
    return role == SR_ROLE_CPU && blame->cause.doing == SR_DOING_UNKNOWN ? SR_FINDING_STARVATION
                                                                         : SR_FINDING_LONG_WAIT;
}

struct sr_symptom sr_symptom_of(const struct sr_ledger *ledger, const struct sr_hold *hold)
{
    struct sr_symptom symptom = {.hold = *hold, .blame = sr_blame_hold(ledger, hold)};

    symptom.kind = kind_of(ledger, hold, &symptom.blame);
    return symptom;
}

static bool judge_hold(void *context, const void *key, const void *held, struct sr_error *err)
{
    struct sr_symptoms *symptoms = context;
    const struct sr_ledger *ledger = symptoms->ledger;
    struct sr_symptom symptom = sr_symptom_of(
        ledger, &(struct sr_hold){*(const struct sr_hold_key *)key, *(const struct sr_held *)held});
    const struct sr_place *place = sr_place_of_edge(ledger, symptom.hold.key.edge);
    const struct sr_suspect suspect = {
        .ledger = ledger,
        .hold = &symptom.hold,
        .edge = sr_edge_at(ledger, symptom.hold.key.edge),
        .place = place,
        .site = sr_site_at(ledger, place->site),
        .process = sr_process_at(ledger, place->process),
        .blame = symptom.blame,
        .worst_ns = sr_symptom_worst_ns(&symptom),
    };
    unsigned trouble = SR_HEALTHY;

    /* The recorder can be a culprit, but its own waits are of no interest. Waiting on behalf of
     * others is what kernel threads are for, so only their waits for a CPU are. */
    if (suspect.process->recorder ||
        (suspect.process->kernel && suspect.edge->role != SR_ROLE_CPU &&
         !sr_suspect_has(&suspect, SR_HOLD_KERNEL_LOCK)))
        return true;
    for (size_t i = 0; i < SR_COUNT(detectors); i++)
        trouble |= detectors[i]->judge ? detectors[i]->judge(&suspect) : SR_HEALTHY;
    if ((trouble & SR_EPISODE) && !sr_symptoms_add(symptoms, &symptom))
        return sr_fail_memory(err);
    symptom.steady = true;
    return !(trouble & SR_STEADY) || sr_symptoms_add(symptoms, &symptom) || sr_fail_memory(err);
}

bool sr_symptoms_find(struct sr_ledger *ledger, struct sr_symptoms *out, struct sr_error *err)
{
    *out = (struct sr_symptoms){.ledger = ledger, .positions = SR_MAP(struct symptom_key, size_t)};
    if (!sr_totals_drain(&ledger->holds, judge_hold, out, err))
        return false;
    for (size_t i = 0; i < SR_COUNT(detectors); i++)
        if (detectors[i]->survey && !detectors[i]->survey(ledger, out))
            return sr_fail_memory(err);
    sr_array_sort(&out->list, compare_costs);
    sr_map_free(&out->positions);
    return true;
}

void sr_symptoms_free(struct sr_symptoms *symptoms)
{
    sr_array_free(&symptoms->list);
    sr_map_free(&symptoms->positions);
}

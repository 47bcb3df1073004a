/* An event loop stays away from its wait, so all its clients wait. */
#include "report/findings/detector.h"

/* The loop of a client sleeps between its requests by choice, and that of a pool's thread waits
 * for its turn to poll. */
static bool waits_by_choice(const struct sr_suspect *suspect)
{
    const struct sr_ledger *ledger = suspect->ledger;
    const struct sr_path *path = &suspect->hold->key.path;
    uint32_t edge = path->via[0] ? path->via[0] : path->end == SR_END_ASLEEP ? path->at : 0;
    const struct sr_site *site = sr_site_of_edge(ledger, edge);
    enum sr_role role = sr_edge_at(ledger, edge)->role;

    if (!edge || sr_role_is_harm(sr_site_role(site)))
        return false;
    /* It may poll from two places, and nothing shows that this one is not for work. */
    if (site->mechanism == suspect->site->mechanism && !suspect->blame.through &&
        !suspect->blame.other.process && suspect->blame.cause.doing != SR_DOING_SLEEPING)
        return true;
    if (sr_site_is(site, SR_FAMILY_FUTEX) &&
        (suspect->place->visitors > 1 ||
         (!suspect->place->visitors && sr_place_of_edge(ledger, edge)->visitors > 1)))
        return true;
    if (sr_site_role(site) == SR_ROLE_WORK && !sr_site_is(site, SR_FAMILY_CHILD))
        return true;
    return role == SR_ROLE_PAUSE && suspect->place->role == SR_ROLE_REPLY &&
           !suspect->process->listens;
}

static bool is_serving(const struct sr_suspect *suspect)
{
    const struct sr_place *place = suspect->place;
    const struct sr_site *other = sr_site_of_place(suspect->ledger, place->other);
    enum sr_mechanism mechanism = suspect->site->mechanism;
    bool in_pool =
        place->visitors > 1 ||
        (place->rounds > place->waits && sr_place_at(suspect->ledger, place->other)->visitors > 1);
    bool rare = suspect->hold->held.count * SR_LOOP_RARE_RATIO <= place->turns;

    if (suspect->process->shares_poller &&
        (mechanism == SR_BY_RUNTIME_POLL || !suspect->site->depth))
        return false;
    /* A program that is starting up has no clients yet. */
    if (suspect->process->forked &&
        suspect->hold->held.worst.window.from_ns - suspect->process->life.from_ns < SR_STARTUP_NS)
        return false;
    /* One that takes a connection at a time polls only for that one. Threads that take turns at one
     * poll, and are idle elsewhere, do not need each other's. */
    if (place->rounds > place->waits / 4 &&
        (place->accepts > place->rounds / 8 || (in_pool && sr_site_is(other, SR_FAMILY_FUTEX))))
        return false;
    /* It never slept in its poll, and is known by its frames. */
    if (!place->visitors)
        return suspect->process->networked || suspect->worst_ns >= SR_SILENT_NS;
    if (place->child_events > place->inputs)
        return false;
    /* A script polls its children's pipes for a while, and then goes on to other things. */
    if (rare && place->turns >= SR_LOOP_INPUTS)
        return suspect->process->listens || (suspect->site->hints & SR_TRAIT_LOOP) ||
               (!sr_suspect_has(suspect, SR_HOLD_UNFINISHED) &&
                (suspect->process->networked || mechanism == SR_BY_EPOLL)) ||
               (suspect->process->networked && mechanism == SR_BY_EPOLL);
    return place->inputs && suspect->process->networked &&
           (suspect->process->listens || (suspect->site->hints & SR_TRAIT_LOOP) ||
            (mechanism == SR_BY_EPOLL && place->inputs >= SR_LOOP_INPUTS));
}

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    const struct sr_blame *blame = &suspect->blame;
    bool forked = sr_suspect_has(suspect, SR_HOLD_FORKED) && suspect->worst_ns >= SR_FORK_NS &&
                  suspect->process->networked;

    /* Its own waits for a CPU are told as such. */
    if (suspect->hold->key.kind != SR_HOLD_TURN ||
        (!blame->through &&
         (blame->cause.doing == SR_DOING_CPU || blame->cause.doing == SR_DOING_QUOTA ||
          blame->cause.doing == SR_DOING_INTERRUPT || blame->cause.doing == SR_DOING_STEAL)))
        return SR_HEALTHY;
    return (forked || sr_suspect_stalls(suspect)) && is_serving(suspect) &&
                   !waits_by_choice(suspect)
               ? SR_EPISODE
               : SR_HEALTHY;
}

const struct sr_detector sr_lag_detector = {.judge = judge};

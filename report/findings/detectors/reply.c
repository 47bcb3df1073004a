/* Slow replies: from a server, an upstream or an exhausted pool. */
#include "report/findings/detector.h"

/* Nothing shows whether such a peer was at work or had nothing to say, as in a long poll. But a
 * server does not make those for its clients. */
static bool is_slow_remote_call(const struct sr_suspect *suspect, bool is_outlier)
{
    const struct sr_place *place = suspect->place;
    uint32_t edge = suspect->blame.through;

    if (!sr_edge_is_remote_call(suspect->ledger, edge) ||
        !(sr_object_of_edge(suspect->ledger, edge)->flags & SR_OBJECT_SENT_LAST))
        return false;
    return edge != suspect->hold->key.edge ||
           (place->on_request > place->waits / 2 && suspect->process->listens &&
            (is_outlier || suspect->worst_ns >= SR_COMPUTED_REPLY_NS));
}

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    const struct sr_blame *blame = &suspect->blame;
    bool is_outlier = sr_usual_wait_ns(suspect->place, suspect->worst_ns) >= 0;
    bool in_batch = sr_process_is_batch(suspect->ledger, suspect->process);
    bool harms;

    if (suspect->edge->role != SR_ROLE_REPLY || suspect->hold->key.kind == SR_HOLD_TURN ||
        !sr_suspect_stalls(suspect) || (blame->inferred && !is_outlier))
        return SR_HEALTHY;
    switch (blame->cause.doing) {
    case SR_DOING_IDLE:
        /* A peer that merely waits for work is a long poll's, unless it holds a lock. */
        harms = sr_edge_at(suspect->ledger, blame->through)->role == SR_ROLE_LOCK;
        break;
    case SR_DOING_UNKNOWN:
    case SR_DOING_BLOCKED:
        harms = is_slow_remote_call(suspect, is_outlier) ||
                (is_outlier && sr_site_role(suspect->site) == SR_ROLE_REPLY);
        break;
    case SR_DOING_RUNNING:
    case SR_DOING_CHILD:
        harms = !in_batch && (is_outlier || suspect->worst_ns >= SR_COMPUTED_REPLY_NS);
        break;
    case SR_DOING_CPU:
        harms = !in_batch && suspect->worst_ns >= SR_STALL_NS;
        break;
    default:
        harms = is_outlier || suspect->worst_ns >= SR_STALL_NS;
    }
    return harms ? SR_EPISODE : SR_HEALTHY;
}

const struct sr_detector sr_reply_detector = {.judge = judge};

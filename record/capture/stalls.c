/* Judges the long sleeps and turns that the hooks have timed. What it cannot tell from rest trips
 * nothing. */
#include "record/capture/state.h"

#include "bpf/stalls.h"
#include "record/capture/judgement.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#define SCAN_BATCH 256
#define MAX_JUDGEMENTS 65536
/* Frames are named a while after they are unwound, and some never are. */
#define NAMING_NS (800 * SR_MS)
#define REJUDGE_NS (100 * SR_MS)
/* A thread that sleeps for less than this part of a turn has not left its loop to rest. */
#define RESTING_RATIO 8
#define REMEMBERED_NS (3 * SR_SECOND)

struct known_judgement {
    int64_t first_ns, judged_ns;
    uint32_t judgement;
};

/* References soon go stale, so the stacks of each thread's sleep are kept while that lasts. */
struct known_sleep {
    int64_t time_ns, used_ns;
    struct sr_stack_ids stacks;
};

struct sr_stalls {
    int watched, suspects, restful, pollers; /* The hooks' maps. */
    struct sr_map judgements, sleeps;
    SR_ARRAY(struct sr_possible_stall) ended; /* Not judged yet. */
    bool failed;
};

bool sr_stalls_open(struct sr_capture *capture, struct sr_error *err)
{
    const int64_t *trigger_ns = capture->options.trigger_ns;
    const struct bpf_object *object = capture->bpf.object;

    if (!trigger_ns[SR_TRIGGER_WAIT] && !trigger_ns[SR_TRIGGER_LAG])
        return true;
    capture->stalls = malloc(sizeof(*capture->stalls));
    if (!capture->stalls)
        return sr_fail_memory(err);
    *capture->stalls = (struct sr_stalls){
        .watched = bpf_object__find_map_fd_by_name(object, "sr_watched"),
        .suspects = bpf_object__find_map_fd_by_name(object, "sr_suspects"),
        .restful = bpf_object__find_map_fd_by_name(object, "sr_restful"),
        .pollers = bpf_object__find_map_fd_by_name(object, "sr_pollers"),
        .judgements = SR_MAP(struct sr_sleep_facts, struct known_judgement),
        .sleeps = SR_MAP(uint32_t, struct known_sleep),
    };
    return true;
}

void sr_stalls_free(struct sr_stalls *stalls)
{
    if (!stalls)
        return;
    sr_map_free(&stalls->judgements);
    sr_map_free(&stalls->sleeps);
    sr_array_free(&stalls->ended);
    free(stalls);
}

static bool is_during(const struct known_sleep *known, const struct sr_sleep *sleep)
{
    /* The snapshot reads the clock just before it begins to watch a sleep. */
    bool is_found = !sr_restful_key(sleep->stacks);

    return known && (is_found || known->time_ns >= (int64_t)sleep->from_ns) &&
           (!sleep->to_ns || known->time_ns <= (int64_t)sleep->to_ns);
}

static void remember(struct sr_capture *capture, uint32_t tid, struct known_sleep sleep)
{
    struct known_sleep *known = sr_map_put(&capture->stalls->sleeps, &tid);

    if (known)
        *known = sleep;
    capture->stalls->failed |= !known;
}

void sr_stalls_learn_stacks(struct sr_capture *capture, int64_t time_ns,
                            struct sr_late_stack stacks)
{
    const struct known_sleep *known;
    struct sr_watch watch;

    if (!capture->stalls || bpf_map_lookup_elem(capture->stalls->watched, &stacks.tid, &watch) != 0)
        return;
    known = sr_map_find(&capture->stalls->sleeps, &stacks.tid);
    if (is_during(known, &watch.sleep)) {
        stacks.kernel_stack = stacks.kernel_stack ? stacks.kernel_stack : known->stacks.kernel;
        stacks.user_stack = stacks.user_stack ? stacks.user_stack : known->stacks.user;
    }
    remember(capture, stacks.tid,
             (struct known_sleep){
                 time_ns, capture->drain.now_ns, {stacks.kernel_stack, stacks.user_stack}});
}

/* False while they are being unwound. */
static bool find_stacks(struct sr_capture *capture, uint32_t tid, const struct sr_sleep *sleep,
                        struct sr_stack_ids *out)
{
    struct known_sleep *known = sr_map_find(&capture->stalls->sleeps, &tid);
    int64_t from_ns = (int64_t)sleep->from_ns, now_ns = capture->drain.now_ns;
    struct sr_raw_stacks ids = sleep->stacks;
    bool is_known = is_during(known, sleep);

    if (is_known)
        known->used_ns = now_ns;
    if (is_known && known->stacks.kernel) {
        *out = known->stacks;
        return true;
    }
    if (!sr_stacks_resolve(capture->stacks, from_ns, now_ns - from_ns > SR_STACKS_PATIENCE_NS,
                           &ids))
        return false;
    *out = (struct sr_stack_ids){ids.kernel, is_known ? known->stacks.user : ids.user};
    if (!sleep->to_ns)
        remember(capture, tid, (struct known_sleep){from_ns, now_ns, *out});
    return true;
}

static uint32_t judge_stacks(struct sr_capture *capture, const struct sr_sleep_facts *key)
{
    struct known_judgement *known = sr_map_put(&capture->stalls->judgements, key);
    int64_t now_ns = capture->drain.now_ns;

    capture->stalls->failed |= !known;
    if (!known)
        return SR_ENDS_TURN;
    if (known->first_ns &&
        (!(known->judgement & SR_UNSETTLED) || now_ns - known->judged_ns < REJUDGE_NS))
        return known->judgement;
    pthread_mutex_lock(&capture->names.lock);
    known->judgement = sr_judge_sleep(capture->names.dict, key);
    pthread_mutex_unlock(&capture->names.lock);
    known->first_ns = known->first_ns ? known->first_ns : now_ns;
    known->judged_ns = now_ns;
    if (now_ns - known->first_ns < NAMING_NS && known->judgement != SR_HOLDS_UP)
        known->judgement |= SR_UNSETTLED;
    return known->judgement;
}

static uint32_t judge_sleep(struct sr_capture *capture, uint32_t tid, const struct sr_sleep *sleep)
{
    struct sr_sleep_facts key = {.state = sleep->state, .iowait = sleep->iowait};

    if (!find_stacks(capture, tid, sleep, &key.stacks))
        return SR_UNSETTLED | SR_ENDS_TURN;
    return judge_stacks(capture, &key);
}

static void mark_restful(const struct sr_stalls *stalls, struct sr_raw_stacks stacks)
{
    uint64_t key = sr_restful_key(stacks);
    uint32_t slot = sr_slot_for(key, SR_RESTFUL_SLOTS);

    /* Any other kind of reference can stand for many stacks. */
    if ((stacks.kernel & SR_REF_KIND_MASK) == SR_REF_ANSWER &&
        (stacks.user & SR_REF_KIND_MASK) == SR_REF_ANSWER)
        bpf_map_update_elem(stalls->restful, &slot, &key, BPF_ANY);
}

/* False if it is too early to say that it is no stall. */
static bool judge(struct sr_capture *capture, const struct sr_possible_stall *suspect,
                  bool is_going)
{
    const struct sr_raw_trigger *stall = &suspect->stall;
    const struct sr_sleep *sleep = &suspect->sleep;
    uint32_t judgement = 0;
    bool trips;

    if (stall->wait.kind == SR_TRIGGER_WAIT) {
        judgement = judge_sleep(capture, (uint32_t)stall->tid, sleep);
        trips = judgement & SR_HOLDS_UP || (sleep->is_for_reply && !(judgement & SR_ENDS_TURN));
        if (!is_going && !(judgement & (SR_HOLDS_UP | SR_UNSETTLED)))
            mark_restful(capture->stalls, sleep->stacks);
    } else {
        if (suspect->slept_ns > (stall->time_ns - stall->wait.since_ns) / RESTING_RATIO)
            judgement = judge_sleep(capture, (uint32_t)stall->tid, sleep);
        trips = !(judgement & SR_ENDS_TURN);
    }
    if (trips)
        capture->stalls->failed |=
            !sr_array_push(&capture->long_waits, (struct sr_tripped_wait){*stall, is_going});
    return trips || !(judgement & SR_UNSETTLED);
}

static void judge_ended(struct sr_capture *capture, int64_t now_ns)
{
    struct sr_stalls *stalls = capture->stalls;
    struct sr_possible_stall suspect;
    size_t kept = 0;

    for (size_t i = 0; i < stalls->ended.count; i++) {
        suspect = stalls->ended.items[i];
        if (!judge(capture, &suspect, false) && now_ns - (int64_t)suspect.stall.time_ns < NAMING_NS)
            stalls->ended.items[kept++] = suspect;
    }
    stalls->ended.count = kept;
    for (size_t taken = 0; taken < SR_MAX_SUSPECTS &&
                           bpf_map_lookup_and_delete_elem(stalls->suspects, NULL, &suspect) == 0;
         taken++)
        if (!judge(capture, &suspect, false) && stalls->ended.count < SR_MAX_SUSPECTS)
            stalls->failed |= !sr_array_push(&stalls->ended, suspect);
}

static bool is_past(const struct sr_capture *capture, enum sr_trigger_kind kind, uint64_t since_ns,
                    int64_t now_ns)
{
    int64_t limit_ns = capture->options.trigger_ns[kind];

    return limit_ns && since_ns && now_ns - (int64_t)since_ns > limit_ns;
}

static bool polls_alone(const struct sr_stalls *stalls, uint32_t tid, uint64_t epoll)
{
    uint32_t slot = sr_slot_for(epoll, SR_POLLER_SLOTS);
    struct sr_poller poller;

    return bpf_map_lookup_elem(stalls->pollers, &slot, &poller) == 0 && poller.epoll == epoll &&
           poller.tid == tid;
}

static void judge_going(struct sr_capture *capture, uint32_t tid, const struct sr_watch *watch,
                        int64_t now_ns)
{
    struct sr_possible_stall suspect = {
        {(uint64_t)now_ns, {.since_ns = watch->since_ns, .kind = SR_TRIGGER_WAIT}, tid},
        watch->sleep,
        watch->slept_ns};
    bool is_asleep = watch->sleep.from_ns && !watch->sleep.to_ns;
    uint64_t asleep_ns =
        is_asleep ? (uint64_t)SR_MAX(now_ns - (int64_t)watch->sleep.from_ns, 0) : 0;
    struct sr_stack_ids unused;

    if (is_asleep && is_past(capture, SR_TRIGGER_WAIT, watch->since_ns, now_ns))
        judge(capture, &suspect, true);
    else if (is_asleep)
        find_stacks(capture, tid, &watch->sleep, &unused);
    if (!is_past(capture, SR_TRIGGER_LAG, watch->turn_ns, now_ns) ||
        !polls_alone(capture->stalls, tid, watch->epoll))
        return;
    suspect.stall.wait = (struct sr_wait){.since_ns = watch->turn_ns, .kind = SR_TRIGGER_LAG};
    suspect.slept_ns += asleep_ns;
    if (asleep_ns < watch->longest.to_ns - watch->longest.from_ns)
        suspect.sleep = watch->longest;
    judge(capture, &suspect, true);
}

static void forget(struct sr_stalls *stalls, int64_t now_ns)
{
    if (stalls->judgements.count > MAX_JUDGEMENTS)
        sr_map_clear(&stalls->judgements);
    for (size_t i = stalls->sleeps.count; i-- > 0;) {
        const struct known_sleep *known = sr_map_value_at(&stalls->sleeps, i);
        uint32_t tid = *(const uint32_t *)sr_map_key_at(&stalls->sleeps, i);

        if (now_ns - known->used_ns > REMEMBERED_NS)
            sr_map_remove(&stalls->sleeps, &tid);
    }
}

static bool scan(struct sr_capture *capture, int64_t now_ns, struct sr_error *err)
{
    struct sr_watch watches[SCAN_BATCH];
    uint32_t tids[SCAN_BATCH], bucket = 0;

    for (bool has_more = true; has_more;) {
        uint32_t count = SCAN_BATCH;

        has_more = bpf_map_lookup_batch(capture->stalls->watched, &bucket, &bucket, tids, watches,
                                        &count, NULL) == 0;
        if (!has_more && errno != ENOENT)
            return sr_fail_errno(err, "cannot read the sleeps that triggers watch");
        for (uint32_t i = 0; i < count; i++)
            judge_going(capture, tids[i], &watches[i], now_ns);
    }
    forget(capture->stalls, now_ns);
    return true;
}

bool sr_stalls_collect(struct sr_capture *capture, int64_t now_ns, bool scans, struct sr_error *err)
{
    judge_ended(capture, now_ns);
    return (!scans || scan(capture, now_ns, err)) &&
           (!capture->stalls->failed || sr_fail_memory(err));
}

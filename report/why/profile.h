/* What `rep diff` compares: two traces' figures, matched by name. */
#ifndef SR_REPORT_WHY_PROFILE_H
#define SR_REPORT_WHY_PROFILE_H

#include "base/map.h"
#include "report/input/input.h"
#include "report/replay/histogram.h"
#include "report/replay/replay.h"

enum sr_topic {
    SR_TOPIC_STATE,
    SR_TOPIC_DELAY,
    SR_TOPIC_STACK,
    SR_TOPIC_WAKEUP,
    SR_TOPIC_MIGRATION,
    SR_TOPIC_LOCK,
    SR_TOPIC_WORK,
    SR_TOPICS
};

enum sr_side {
    SR_BEFORE,
    SR_AFTER,
    SR_SIDES
};

/* How likely a change in a figure is to be the cause of the rest. */
enum sr_bearing {
    SR_BEARING_IDLE,    /* Time that only fills in: sleeping, waiting for work. */
    SR_BEARING_SYMPTOM, /* Waiting for a reply from one that has the trouble. */
    SR_BEARING_CAUSE,
};

struct sr_figure {
    enum sr_topic topic;
    char *name; /* A thread's, a lock's caller, or that of kernel work. */
    char *what; /* A state, a place, a lock's type or a class of work. */
    enum sr_bearing bearing;
    int64_t ns[SR_SIDES];
    struct sr_histogram *delays; /* One for each side; NULL for other topics. */
    /* Wakeups or migrations, whose delays are in `ns`; and all those threads' wakeups. */
    uint64_t counts[SR_SIDES], wakeups[SR_SIDES];
    char *mover; /* Who last changed the threads' affinity; or NULL. */
};

/* What threads are matched by. */
enum sr_matching {
    SR_MATCH_NAME,
    SR_MATCH_PROCESS,
    SR_MATCH_CGROUP,
};

struct sr_profile {
    enum sr_matching matching;
    bool knows_caches; /* In both traces. */
    struct sr_map figures;
    struct sr_map coverage;   /* From the hash of a thread's name; 0 stands for the CPUs. */
    bool compared[SR_TOPICS]; /* Set before adding: both traces recorded it. */
    int64_t duration_ns[SR_SIDES];
};

struct sr_profile sr_profile_new(void);
void sr_profile_free(struct sr_profile *profile);

/* Reads the input's window, for the threads and CPUs that its call's filters select. */
SR_MUST_CHECK bool sr_profile_add(struct sr_profile *profile, enum sr_side side,
                                  const struct sr_input *input, struct sr_error *err);

/* The time that the threads of a name spent in a state; or NULL. */
struct sr_figure *sr_profile_state(const struct sr_profile *profile, const char *name,
                                   enum sr_state state);

/* For how long the trace shows what a figure measures: its duration, less the share in which those
 * threads, or the CPUs, are unknown. */
int64_t sr_profile_known_ns(const struct sr_profile *profile, const struct sr_figure *figure,
                            enum sr_side side);

#endif

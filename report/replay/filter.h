/* The shared filters. They select rows; options intersect, and the values of one option, which
 * may be repeated, unite. An option that was not given selects everything. */
#ifndef SR_REPORT_REPLAY_FILTER_H
#define SR_REPORT_REPLAY_FILTER_H

#include "base/array.h"
#include "base/error.h"
#include "base/glob.h"
#include "base/instant.h"

#include <stdint.h>

struct sr_id_range {
    uint32_t first, last;
};

typedef SR_ARRAY(struct sr_id_range) sr_id_set;

/* A zeroed filter selects everything. */
struct sr_filter {
    struct sr_instant from, to; /* As typed: sr_input has them as times. */
    sr_id_set cpus, tgids, tids;
    SR_ARRAY(const char *) names, excluded, cgroups;
};

SR_MUST_CHECK bool sr_id_set_parse(sr_id_set *set, const char *text, uint32_t max,
                                   struct sr_error *err);
void sr_filter_free(struct sr_filter *filter);

/* Whether any of -p, -t, --name and --cgroup was given. Only those leave out what belongs to no
 * thread, or ask for threads that a report would pass over. */
bool sr_filter_names_threads(const struct sr_filter *filter);
/* Whether one of those was, or --exclude. */
bool sr_filter_picks_threads(const struct sr_filter *filter);

bool sr_filter_has_cpu(const struct sr_filter *filter, uint32_t cpu);
bool sr_filter_has_ids(const struct sr_filter *filter, uint32_t tid, uint32_t tgid);
/* Both take a glob, or the very name. NULL is no name. */
bool sr_filter_has_name(const struct sr_filter *filter, const char *name);
bool sr_filter_excludes(const struct sr_filter *filter, const char *name);
/* That cgroup, or one below it. NULL is no cgroup. */
bool sr_filter_has_cgroup(const struct sr_filter *filter, const char *path);

bool sr_cgroup_is_within(const char *path, const char *ancestor);
/* An affinity that was not recorded, and so is NULL, bars nothing. */
bool sr_affinity_allows(const char *affinity, uint32_t cpu);

#endif

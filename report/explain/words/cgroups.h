/* Tells a wait for a CPU by cgroup, where that is the story. */
#ifndef SR_REPORT_EXPLAIN_WORDS_CGROUPS_H
#define SR_REPORT_EXPLAIN_WORDS_CGROUPS_H

#include "report/explain/explanation.h"
#include "report/timing/rivals.h"

/* Adds to the notes of the steps that waited. False if memory ran out. */
SR_MUST_CHECK bool sr_note_cgroups(const struct sr_cgroup_settings *settings,
                                   struct sr_explanation *explanation);

#endif

/* Each runtime's name source. runtimes.c lists them in the order in which they are asked. */
#ifndef SR_RECORD_RUNTIMES_SOURCES_H
#define SR_RECORD_RUNTIMES_SOURCES_H

#include "record/runtimes/source.h"

extern const struct sr_name_source sr_hotspot_source;
extern const struct sr_name_source sr_v8_source;
extern const struct sr_name_source sr_go_source, sr_python_source;
extern const struct sr_name_source sr_perf_map_source;

#endif

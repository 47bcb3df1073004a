/* Tells the hooks how to read objects on this kernel. */
#ifndef SR_RECORD_OBJECTS_PLAN_H
#define SR_RECORD_OBJECTS_PLAN_H

#include "base/error.h"

#include <stdint.h>

#include "bpf/objects/layout.h"

struct btf;

/* For people, by enum sr_object_feature. Ends with NULL. */
extern const char *const sr_object_feature_names[];

/* A feature is on if the kernel has every place that it reads. */
SR_MUST_CHECK bool sr_objects_plan(const struct btf *kernel, struct sr_object_settings *settings,
                                   struct sr_error *err);

#endif

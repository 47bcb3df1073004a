/* Finds the thread names that only the kernel's own threads held. It must see the whole trace
 * first: a thread that the kernel starts takes its program's name before the exec that shows it
 * to be a user's. */
#ifndef SR_REPORT_SHARE_REDACT_KERNEL_NAMES_H
#define SR_REPORT_SHARE_REDACT_KERNEL_NAMES_H

#include "base/sparse_set.h"
#include "format/dict.h"
#include "format/event.h"

struct sr_kernel_names {
    const struct sr_dict *dict;
    struct sr_map kernel_threads; /* The name of each, by tid. */
    /* Whether no user held it too; by the hash of a name, since two ids can have one text. */
    struct sr_map kernel_names;
    struct sr_sparse_set user_names;
};

struct sr_kernel_names sr_kernel_names_of(const struct sr_dict *dict);
void sr_kernel_names_free(struct sr_kernel_names *names);

/* A sr_copy_visit_fn, whose context is the sr_kernel_names. */
bool sr_kernel_names_visit(void *context, const struct sr_event *event, struct sr_error *err);
/* After the last event. */
void sr_kernel_names_finish(struct sr_kernel_names *names);
bool sr_kernel_names_has(const struct sr_kernel_names *names, const char *name);

#endif

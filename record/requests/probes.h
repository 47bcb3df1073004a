/* Attaches the probes of --request, to the files that there are and to those that appear later.
 * Each lives in a descriptor, so the kernel removes it when rec dies. Use it from one thread. */
#ifndef SR_RECORD_REQUESTS_PROBES_H
#define SR_RECORD_REQUESTS_PROBES_H

#include "record/requests/spec.h"

#include <stdint.h>

struct bpf_object;

/* What the pointers name must outlive the probes. */
struct sr_probes_options {
    const struct sr_request_spec *specs;
    size_t spec_count;
    struct bpf_object *object;
    uint32_t map_entries;
    /* A string id that lasts, or 0. Called from any thread. */
    uint32_t (*add_name)(void *context, const char *name);
    void (*warn)(void *context, const char *message);
    void *context;
};

struct sr_probe_totals {
    uint32_t files, places;
    uint64_t requests, hits;
    uint64_t trap_ns; /* An estimate. The hook's own time is with that of the other hooks. */
};

struct sr_probes;

/* Fails, at once and with nothing attached, unless each spec has a file that can be probed. */
SR_MUST_CHECK bool sr_probes_check(const sr_request_specs *specs, struct sr_error *err);
/* Before the object is loaded: chooses its programs and sizes its maps. */
SR_MUST_CHECK bool sr_probes_open(const struct sr_probes_options *options, struct sr_probes **out,
                                  struct sr_error *err);
/* After it is loaded, while the hooks are off. Fails unless each spec has a file to probe. */
SR_MUST_CHECK bool sr_probes_attach(struct sr_probes *probes, struct sr_error *err);
/* Starts the thread that looks for more files. */
SR_MUST_CHECK bool sr_probes_watch(struct sr_probes *probes, struct sr_error *err);
/* Gives the warnings that the thread has gathered. */
void sr_probes_tell(struct sr_probes *probes);
struct sr_probe_totals sr_probes_totals(struct sr_probes *probes);
/* Before the object is closed. Accepts NULL. */
void sr_probes_close(struct sr_probes *probes);

#endif

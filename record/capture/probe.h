/* What the running kernel offers, read from its BTF. Features are probed, never versions. */
#ifndef SR_RECORD_CAPTURE_PROBE_H
#define SR_RECORD_CAPTURE_PROBE_H

#include "base/error.h"
#include "bpf/records.h"
#include "record/capture/direct_read.h"
#include "symbols/kallsyms.h"

struct btf;
struct sr_kernel;

SR_MUST_CHECK bool sr_kernel_probe(struct sr_kernel **out, struct sr_error *err);
void sr_kernel_free(struct sr_kernel *kernel);

const struct btf *sr_kernel_btf(const struct sr_kernel *kernel);
/* Zeroed if it does not work. */
struct sr_direct_read sr_kernel_direct_read(const struct sr_kernel *kernel);
/* -1 if there is no such tracepoint. */
int sr_kernel_count_arguments(const struct sr_kernel *kernel, const char *tracepoint);
bool sr_kernel_has_tracepoint(const struct sr_kernel *kernel, const char *name);

/* Whether finding the context of events takes the kernel's symbols, for want of BTF for them. */
bool sr_kernel_needs_symbols(const struct sr_kernel *kernel);
/* Fills the settings that depend on the kernel alone, and returns the sr_facts that it allows. */
uint32_t sr_kernel_describe(const struct sr_kernel *kernel, const struct sr_kallsyms *symbols,
                            struct sr_settings *settings);

#endif

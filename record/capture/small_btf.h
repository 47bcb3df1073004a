/* A copy of just those kernel types that a BPF object names, for libbpf to relocate against. With
 * the whole BTF it searches over 100,000 types for each of ours, which is a quarter of the time to
 * start, and then every module's for one that is absent. Type ids differ from the kernel's, so
 * hooks cannot use bpf_core_type_id_kernel. */
#ifndef SR_RECORD_CAPTURE_SMALL_BTF_H
#define SR_RECORD_CAPTURE_SMALL_BTF_H

#include "base/error.h"

struct btf;

SR_MUST_CHECK bool sr_small_btf_write(const struct btf *kernel, const struct btf *object, int fd,
                                      struct sr_error *err);

#endif

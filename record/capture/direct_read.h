/* From Linux 6.2 a hook can load any kernel word by itself, after a call to bpf_rdonly_cast that
 * the verifier removes. That saves a helper call, and the copying of kernel stacks. But libbpf 1.1
 * cannot hide a call of a missing kernel function from Linux 5.15. So the hooks call a helper that
 * does not exist, in code that is dead without a word type, and this makes it the real call. */
#ifndef SR_RECORD_CAPTURE_DIRECT_READ_H
#define SR_RECORD_CAPTURE_DIRECT_READ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Ids in the kernel's BTF, or 0. */
struct sr_direct_read {
    uint32_t function;  /* bpf_rdonly_cast */
    uint32_t word_type; /* A struct that starts with a 64-bit number. */
};

/* Tries it: the kernel needs its JIT compiler too. */
bool sr_direct_read_works(struct sr_direct_read direct_read);
void sr_direct_read_enable(struct sr_direct_read direct_read, void *object, size_t size);

#endif

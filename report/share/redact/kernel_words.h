/* Drivers name threads and interrupts after interfaces, volumes and servers, and those names are an
 * administrator's. Nothing marks that part, so a name is the kernel's only if all its words are. */
#ifndef SR_REPORT_SHARE_REDACT_KERNEL_WORDS_H
#define SR_REPORT_SHARE_REDACT_KERNEL_WORDS_H

#include <stdbool.h>
#include <stddef.h>

/* What the kernel keeps of a thread's name, so that its last word may be cut. */
#define SR_COMM_BYTES 15

/* Of the first `bytes` at most. A word is a run of letters. */
bool sr_has_only_kernel_words(const char *name, size_t bytes);

#endif

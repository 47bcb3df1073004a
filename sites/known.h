/* What is known of the kernel's, libc's and runtimes' functions: data for the classifier.
 * Functions are given as globs, and each list ends with NULL. */
#ifndef SR_SITES_KNOWN_H
#define SR_SITES_KNOWN_H

#include "sites/mechanism.h"

struct sr_known_wait {
    const char *function;
    enum sr_mechanism mechanism;
};

/* In these three, the first row that matches a function counts. */
extern const struct sr_known_wait sr_kernel_waits[], sr_libc_waits[], sr_runtime_waits[];

/* These three are globs over "PATH:FUNCTION", where a function's name alone says too little. A
 * library's functions count as the program's own only in a stack that has no others. */
extern const struct sr_known_wait sr_runtime_file_waits[];
extern const char *const sr_runtime_plumbing_files[], *const sr_library_files[];

/* Functions that say how a thread waits or runs, and never why. */
extern const char *const sr_kernel_plumbing[], *const sr_libc_plumbing[],
                                                   *const sr_runtime_plumbing[];
extern const char *const sr_system_libraries[];

/* In a waker's kernel stack: it delivered a socket's data, or a new connection. */
extern const char *const sr_kernel_deliveries[], *const sr_kernel_connections[];

/* An interpreter's or a compiler's entry, above which the program's own frames have no names. */
struct sr_known_language {
    const char *function, *name;
    const char *tag; /* In a redacted trace; it must never change. */
};

extern const struct sr_known_language sr_languages[];

/* Functions that only an event loop's thread runs, and those that collect garbage. */
extern const char *const sr_loop_functions[], *const sr_collector_functions[];

/* The vector of the softirq that a kernel function is the whole of, or -1. */
int sr_softirq_run_by(const char *function);

#endif

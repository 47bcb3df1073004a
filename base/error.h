/* Failures as values. A fallible function returns false and fills the caller's sr_error;
 * only a command's entry point prints it or chooses an exit code. */
#ifndef SR_BASE_ERROR_H
#define SR_BASE_ERROR_H

#include <stdbool.h>

#define SR_MUST_CHECK __attribute__((warn_unused_result))
#if defined(__MINGW32__) && !defined(__clang__)
#define SR_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#else
#define SR_PRINTF(string, first) __attribute__((format(printf, string, first)))
#endif

enum sr_error_kind {
    SR_NO_MEMORY = 1,
    SR_SYSTEM,      /* A system call failed. */
    SR_BAD_INPUT,   /* A file is malformed, or past a limit. */
    SR_UNSUPPORTED, /* The kernel, the build or the trace lacks something. */
    SR_USAGE,       /* A wrong call: exit code 2. */
};

struct sr_error {
    enum sr_error_kind kind;
    int system_error;  /* errno for SR_SYSTEM, otherwise 0. */
    char message[768]; /* May quote untrusted text: escape it when printing. */
};

SR_PRINTF(3, 4)
void sr_error_set(struct sr_error *err, enum sr_error_kind kind, const char *format, ...);
/* Appends ": " and the text of errno. */
SR_PRINTF(2, 3) void sr_error_set_errno(struct sr_error *err, const char *format, ...);
/* Puts "context: " before the message that err holds. */
SR_PRINTF(2, 3) void sr_error_add_context(struct sr_error *err, const char *format, ...);

/* For `return sr_fail(...)`. Macros, so that compilers and analysers see the false. */
#define sr_fail(...) (sr_error_set(__VA_ARGS__), false)
#define sr_fail_errno(...) (sr_error_set_errno(__VA_ARGS__), false)
#define sr_fail_within(...) (sr_error_add_context(__VA_ARGS__), false)
#define sr_fail_memory(err) sr_fail(err, SR_NO_MEMORY, "out of memory")

#endif

#include "symbols/demangle.h"

#include "base/array.h"
#include "config.h"
#include "format/limits.h"

#include <pthread.h>
#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty.h declares its own. */
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

/* libiberty works on the stack, and so refuses C++ names longer than this unless told not to. */
#define MAX_SHORT_NAME_BYTES 1000
#define STACK_BYTES_PER_NAME_BYTE 1024
#define BASE_STACK_BYTES (8U << 20)

struct demangling {
    const char *name;
    int options;
    bool done;
    jmp_buf full;
    size_t length;
    char text[SR_MAX_STRING_BYTES + 1];
};

/* Back-references let a short name stand for terabytes, and a callback cannot say "enough". */
static void append(const char *text, size_t length, void *context)
{
    struct demangling *job = context;
    size_t taken = SR_MIN(length, SR_MAX_STRING_BYTES - job->length);

    if (taken) /* An empty Rust identifier comes as NULL. */
        memcpy(job->text + job->length, text, taken);
    job->length += taken;
    if (taken < length)
        longjmp(job->full, 1);
}

static void *run(void *context)
{
    struct demangling *job = context;

    if (setjmp(job->full)) {
        job->done = true;
        return NULL;
    }
    /* Rust first: its older names are valid C++ names too. */
    job->done = rust_demangle_callback(job->name, DMGL_NO_OPTS, append, job);
    if (!job->done) {
        job->length = 0;
        job->done = cplus_demangle_v3_callback(job->name, job->options, append, job);
    }
    return NULL;
}

static void run_on_large_stack(struct demangling *job, size_t length)
{
    size_t stack_bytes = (length / 1024 + 1) * 1024 * STACK_BYTES_PER_NAME_BYTE + BASE_STACK_BYTES;
    pthread_attr_t attributes;
    pthread_t thread;

    job->options |= DMGL_NO_RECURSE_LIMIT;
    if (pthread_attr_init(&attributes))
        return;
    if (!pthread_attr_setstacksize(&attributes, stack_bytes) &&
        !pthread_create(&thread, &attributes, run, job))
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

char *sr_demangle(char *name)
{
    char *demangled = NULL;
    struct demangling *job;

    if (!name || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return name;
    job = malloc(sizeof(*job));
    if (!job)
        return name;
    job->name = name;
    job->options = DMGL_ANSI;
    job->done = false;
    job->length = 0;
    if (strlen(name) <= MAX_SHORT_NAME_BYTES)
        run(job);
    else
        run_on_large_stack(job, strlen(name));
    if (job->done && job->length)
        demangled = strndup(job->text, job->length);
    free(job);
    if (!demangled)
        return name;
    free(name);
    return demangled;
}

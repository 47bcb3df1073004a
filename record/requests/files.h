/* The files that a spec stands for. The kernel probes a file, in every process that maps it; but
 * one path can be several files, in containers or across an upgrade. */
#ifndef SR_RECORD_REQUESTS_FILES_H
#define SR_RECORD_REQUESTS_FILES_H

#include "record/requests/spec.h"

#include <stdint.h>
#include <sys/stat.h>

struct sr_found_file {
    int fd;
    const char *path; /* As its processes see it. */
    const char *root; /* Theirs, or "" for ours. */
    bool is_running;
    size_t number;       /* Among the files of its search. */
    bool is_overwritten; /* It was visited before under that number, with other contents. */
};

struct sr_seen_file {
    struct stat status;
    bool in_overlay;
};

/* Set `spec` and zero the rest. */
struct sr_file_search {
    const struct sr_request_spec *spec;
    char *real_path; /* Of the spec's binary here, if it has been found. */
    SR_ARRAY(struct sr_seen_file) seen;
    bool has_passed_over; /* A file, for want of room. */
};

/* The file is lent for the call. Returns false to stop. */
typedef bool sr_file_visitor(void *context, const struct sr_found_file *file);

/* Visits each file that is new or has been overwritten since the last run: those installed, then
 * those that processes run. False if the visitor stopped it. */
bool sr_file_search_run(struct sr_file_search *search, sr_file_visitor *visit, void *context);
/* Says why a search found nothing. Always false. */
bool sr_file_search_fail(const struct sr_file_search *search, struct sr_error *err);
void sr_file_search_free(struct sr_file_search *search);

#endif

/* What one --request asks for, before any binary is opened. */
#ifndef SR_RECORD_REQUESTS_SPEC_H
#define SR_RECORD_REQUESTS_SPEC_H

#include "base/array.h"
#include "base/error.h"

#define SR_MAX_REQUEST_SPECS 32
#define SR_MAX_REQUEST_NAME_BYTES 127
#define SR_NO_ARGUMENT (-1)

enum sr_spec_kind {
    SR_SPEC_USDT,
    SR_SPEC_FUNCTION,
    SR_SPEC_MARKS,
};

struct sr_preset;

/* Its strings point into `words` or are constants. */
struct sr_request_spec {
    const char *text; /* As typed. */
    enum sr_spec_kind kind;
    const struct sr_preset *preset; /* Or NULL. */
    const char *binary;             /* NULL for a preset that finds its own. */
    const char *provider, *name;
    /* Probes, or functions' entries. A function without an `end` lasts until it returns. */
    const char *begin, *end, *leave, *resume;
    int id_argument;
    bool nothrow;
    char *words;
};

/* A known server, whose requests are told by functions that it exports. */
struct sr_preset {
    const char *name;
    const char *programs[4];  /* The names of its file. */
    const char *installed[4]; /* Globs. */
    const char *begin, *end;
    const char *cancel[3]; /* What shows that this was no request after all. Each may be absent. */
};

typedef SR_ARRAY(struct sr_request_spec) sr_request_specs;

/* Fails with SR_USAGE. The text must outlive the list. */
SR_MUST_CHECK bool sr_request_specs_add(sr_request_specs *specs, const char *text,
                                        struct sr_error *err);
void sr_request_specs_free(sr_request_specs *specs);

#endif

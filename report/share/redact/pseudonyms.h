/* Names and what stands for them. A pseudonym is a kind and a number, such as "thread-3", given in
 * order of first use, so that it tells nothing of the name. docs/sharing.md describes the map. */
#ifndef SR_REPORT_SHARE_REDACT_PSEUDONYMS_H
#define SR_REPORT_SHARE_REDACT_PSEUDONYMS_H

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

enum sr_name_kind {
    SR_NAME_HOST,
    SR_NAME_THREAD,
    SR_NAME_CGROUP,
    SR_NAME_FOLDER,
    SR_NAME_FILE,
    SR_NAME_SYSTEM, /* A file that is a system library. */
    SR_NAME_BUILD,
    SR_NAME_FUNCTION,
    SR_NAME_KERNEL,
    SR_NAME_OFFSET, /* Of a frame, as in "+0x2620". */
    SR_NAME_DEVICE,
    SR_NAME_LABEL,
    SR_NAME_ADDRESS,
    SR_NAME_KINDS
};

/* In a trace, an offset's pseudonym is this plus its number, and so reads as "+0xf0000001". */
#define SR_OFFSET_PSEUDONYMS UINT64_C(0xf0000000)

struct sr_pseudonym {
    uint32_t number;
    char text[24];
};

struct sr_pseudonyms;

/* NULL if memory ran out. */
struct sr_pseudonyms *sr_pseudonyms_new(void);
void sr_pseudonyms_free(struct sr_pseudonyms *pseudonyms);

/* The name is `bytes` long. Both return false if memory ran out. */
SR_MUST_CHECK bool sr_pseudonyms_get(struct sr_pseudonyms *pseudonyms, enum sr_name_kind kind,
                                     const char *name, size_t bytes, struct sr_pseudonym *out);
/* If a name that stays looks like a pseudonym, no new one will be the same. */
SR_MUST_CHECK bool sr_pseudonyms_avoid(struct sr_pseudonyms *pseudonyms, const char *text);
size_t sr_pseudonyms_used(const struct sr_pseudonyms *pseudonyms);

SR_MUST_CHECK bool sr_pseudonyms_load(struct sr_pseudonyms *pseudonyms, FILE *map,
                                      struct sr_error *err);
SR_MUST_CHECK bool sr_pseudonyms_save(struct sr_pseudonyms *pseudonyms, FILE *map,
                                      struct sr_error *err);

/* Copies text, with each pseudonym that stands as a word replaced by put_name(out, its name). */
SR_MUST_CHECK bool sr_pseudonyms_reveal(struct sr_pseudonyms *pseudonyms, FILE *in, FILE *out,
                                        void (*put_name)(FILE *file, const char *name),
                                        struct sr_error *err);

#endif

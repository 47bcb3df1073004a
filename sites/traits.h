/* What one frame tells, by its name and module. A pseudonym from `rep redact` ends with tags that
 * tell the same, so a redacted trace gives the same findings. */
#ifndef SR_SITES_TRAITS_H
#define SR_SITES_TRAITS_H

#include "base/map.h"
#include "format/dict.h"
#include "sites/known.h"

enum sr_trait {
    /* Those with a tag. */
    SR_TRAIT_PLUMBING = 1 << 0,
    SR_TRAIT_WRAPPER = 1 << 1, /* Its name says only that it waits: sleep_ms, read_all. */
    SR_TRAIT_LOOP = 1 << 2,
    SR_TRAIT_COLLECTOR = 1 << 3,
    /* What its words suggest of a wait in it: next_job, enqueue, borrow_connection. */
    SR_TRAIT_TAKES = 1 << 4,
    SR_TRAIT_GIVES = 1 << 5,
    SR_TRAIT_ACQUIRES = 1 << 6,
    SR_TRAIT_LIBRARY = 1 << 7, /* In a package that the program uses, or perhaps is. */
    /* Those without. */
    SR_TRAIT_NAMED = 1 << 8,
    SR_TRAIT_SYSTEM = 1 << 9, /* In libc or its like. */
    SR_TRAIT_JIT = 1 << 10,
    SR_TRAIT_MAIN = 1 << 11,
    SR_TRAIT_DELIVERY = 1 << 12,
    SR_TRAIT_CONNECTION = 1 << 13,
};

struct sr_traits {
    uint64_t identity; /* The same for one function, or one unnamed address. */
    const struct sr_known_language *language; /* Whose code it runs; or NULL. */
    uint32_t flags;
    enum sr_mechanism mechanism; /* SR_MECHANISMS if it tells none. */
};

/* Remembers frames' traits, so use one only once their names are loaded. */
struct sr_classifier {
    const struct sr_dict *dict;
    struct sr_map kernel_frames, user_frames;
};

struct sr_classifier sr_classifier_new(const struct sr_dict *dict);
void sr_classifier_free(struct sr_classifier *classifier);

struct sr_traits sr_traits_of(struct sr_classifier *classifier, uint32_t frame, bool in_kernel);

/* Whether it is a function of the program's own, or one of the kernel's that says what it does. */
static inline bool sr_traits_tell(struct sr_traits traits)
{
    return (traits.flags & (SR_TRAIT_NAMED | SR_TRAIT_SYSTEM | SR_TRAIT_PLUMBING)) ==
           SR_TRAIT_NAMED;
}

/* Whether a function is where a program begins. `rep redact` keeps those names. */
bool sr_is_main(const char *function);

/* For `rep redact`. A library for which this is true becomes "system-N", and a function
 * "function-N" followed by its tags. */
bool sr_is_system_library(const char *file_name);

struct sr_tags {
    char text[96];
};

struct sr_tags sr_tags_of(const char *path, const char *function);
/* Of the tags that a text starts with. */
size_t sr_tags_length(const char *text);

#endif

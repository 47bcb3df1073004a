/* Text that is built piece by piece. Running out of memory sticks, and is checked once, at the
 * end. A zeroed phrase is empty. */
#ifndef SR_REPORT_WORDS_PHRASE_H
#define SR_REPORT_WORDS_PHRASE_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>

struct sr_phrase {
    SR_ARRAY(char) bytes;
    bool failed;
};

SR_PRINTF(2, 3) void sr_say(struct sr_phrase *phrase, const char *format, ...);
/* Says `separator` unless the phrase is empty. */
void sr_say_next(struct sr_phrase *phrase, const char *separator);
/* Whether the next word is a sentence's first. */
bool sr_starts_sentence(const struct sr_phrase *phrase);
/* What precedes item `index` of `count`: nothing, ", " or " and ". */
void sr_say_joint(struct sr_phrase *phrase, size_t index, size_t count);
/* A thread's name; for one without, "thread 42". */
void sr_say_thread(struct sr_phrase *phrase, const char *name, uint32_t tid);
void sr_say_priority(struct sr_phrase *phrase, int priority, uint32_t policy);

/* Hands over the text, which is NULL if nothing was said. False if memory had run out. */
SR_MUST_CHECK bool sr_phrase_take(struct sr_phrase *phrase, char **text);

/* "s", unless the count is one. */
const char *sr_plural(uint64_t count);
/* Rounded; 0 of nothing. */
int sr_percent(int64_t part, int64_t whole);

#endif

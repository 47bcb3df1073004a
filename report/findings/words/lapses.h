/* Why threads were late, in words. */
#ifndef SR_REPORT_FINDINGS_WORDS_LAPSES_H
#define SR_REPORT_FINDINGS_WORDS_LAPSES_H

#include "report/waits/cycles.h"
#include "report/words/phrase.h"

/* The cause, and then each victim, of lapses that have one cause. */
void sr_say_lapses(struct sr_phrase *phrase, const struct sr_cycles *cycles,
                   const struct sr_lapses *lapses, size_t count);

#endif

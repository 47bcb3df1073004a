/* Looks for signs that a trace's ids are not all of one recording. That can be so only if its
 * chunks carry no recording id: another's can then get in at any damage, and the first release's
 * `cut` made such a file look sound. A name's use no longer says whose it is there. */
#ifndef SR_REPORT_SHARE_REDACT_MIXING_H
#define SR_REPORT_SHARE_REDACT_MIXING_H

#include "base/sparse_set.h"
#include "format/reader.h"

struct sr_mixing {
    const struct sr_reader_status *status;
    size_t damage_outside_rounds;
    bool suspected;                       /* Then no name's use is to be believed. */
    struct sr_sparse_set private_strings; /* Those that are used as a user's anywhere. */
};

/* Call it before the reader's first pass. */
struct sr_mixing sr_mixing_of(const struct sr_reader *reader);
void sr_mixing_free(struct sr_mixing *mixing);

/* Both return false if memory ran out. Finish after the last event. */
SR_MUST_CHECK bool sr_mixing_note(struct sr_mixing *mixing, const struct sr_event *event);
SR_MUST_CHECK bool sr_mixing_finish(struct sr_mixing *mixing, const struct sr_dict *dict);

/* Whether a string that is used as a public name may be taken for one. */
bool sr_mixing_spares(const struct sr_mixing *mixing, uint32_t string);

#endif

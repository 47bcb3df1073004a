/* A finding in words. Each function returns false if memory ran out. */
#ifndef SR_REPORT_FINDINGS_WORDS_FINDING_H
#define SR_REPORT_FINDINGS_WORDS_FINDING_H

#include "report/findings/diagnosis.h"
#include "report/words/phrase.h"

/* One sentence for the cause, then who was held up and what it cost them. */
SR_MUST_CHECK bool sr_word_finding(const struct sr_ledger *ledger,
                                   const struct sr_diagnosis *diagnosis, char **text);
SR_MUST_CHECK bool sr_word_next_command(const struct sr_input *input,
                                        const struct sr_finding *finding, char **command);

/* For the files that word a finding. */
struct sr_telling {
    const struct sr_ledger *ledger;
    const struct sr_diagnosis *diagnosis;
    const struct sr_blame *blame;
    const struct sr_example *worst; /* Of the waits nearest to the cause, */
    const struct sr_site *site;     /* and where they were. */
    struct sr_phrase text;
};

/* Says nothing if the cause is not known. */
void sr_tell_cause(struct sr_telling *telling);
/* "nginx (pid 7)", or "thread janitor of shop (pid 7)". */
void sr_tell_party(struct sr_telling *telling, struct sr_party party);
/* " in inner < outer", or nothing. */
void sr_tell_frames(struct sr_telling *telling, const struct sr_own_frames *frames);
/* " for a mutex", " for I/O (fsync) on /data/wal"... */
void sr_tell_object(struct sr_telling *telling, const struct sr_site *site,
                    const struct sr_object_key *object);
/* "the mutex table_lock", "a lock on /run/orders", or `plain` if the object has no name. */
void sr_tell_lock(struct sr_telling *telling, const char *plain,
                  const struct sr_object_key *object);
void sr_say_process(struct sr_phrase *phrase, const struct sr_ledger *ledger, uint32_t id);

#endif

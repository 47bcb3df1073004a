/* The one wording of what a thread waited on. */
#ifndef SR_REPORT_WORDS_OBJECT_H
#define SR_REPORT_WORDS_OBJECT_H

#include "report/waits/objects.h"
#include "report/words/phrase.h"

/* A noun phrase that can follow "waited on": "a lock on /srv/orders.lock", "futex #7",
 * "TCP 10.0.0.5:5432", "/data/wal on vda". It leaves out the holder, and reads no thread, so a copy
 * of an object will do. With `numbered` false it leaves out serial numbers too, so that the words
 * fit every object of its sort: "a futex". Names in it are users' text, unescaped. */
void sr_say_object(struct sr_phrase *phrase, const struct sr_dict *dict,
                   const struct sr_object *object, bool numbered);

/* The same for objects that a report takes as one. */
void sr_say_object_key(struct sr_phrase *phrase, const struct sr_dict *dict,
                       const struct sr_object_key *key);

#endif

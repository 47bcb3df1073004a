/* The way from the threads of record/stacks to the dictionary. It can be cut, so that a thread
 * which was left behind does not touch what has been freed. */
#ifndef SR_RECORD_STACKS_LINK_H
#define SR_RECORD_STACKS_LINK_H

#include "format/dict.h"
#include "record/host/thread.h"
#include "record/stacks/owner.h"

/* How long an event is worth holding for its stacks. */
#define SR_STACKS_PATIENCE_NS INT64_C(400000000)

struct sr_dict_link {
    pthread_mutex_t lock; /* Taken before the dictionary's. */
    struct sr_dict *dict; /* NULL once cut. */
    pthread_mutex_t *dict_lock;
    uint32_t sweeps; /* An id is good until this changes. Guarded by the dictionary's lock. */
};

/* The locked dictionary; or NULL, with nothing to unlock, if the link is cut. */
struct sr_dict *sr_link_lock(struct sr_dict_link *link);
void sr_link_unlock(struct sr_dict_link *link);
void sr_link_cut(struct sr_dict_link *link);
/* Takes the lock. Does nothing if the frame has been swept, or there is no room. */
void sr_link_name_frame(struct sr_dict_link *link, uint32_t frame, const char *name);

#endif

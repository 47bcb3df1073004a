/* A disk, a limit or a shortage of memory, in words. */
#ifndef SR_REPORT_RESOURCES_WORDS_H
#define SR_REPORT_RESOURCES_WORDS_H

#include "report/print/json.h"
#include "report/resources/resource.h"
#include "report/words/phrase.h"

/* Each adds a whole sentence, or nothing. The first says what was short, or who filled the disk;
 * the second, where the time went. */
void sr_say_resource_cause(struct sr_phrase *phrase, const struct sr_dict *dict,
                           const struct sr_resource *resource);
void sr_say_resource_time(struct sr_phrase *phrase, const struct sr_dict *dict,
                          const struct sr_resource *resource);

/* The member `resource`, of an open object. */
void sr_resource_write_json(const struct sr_resource *resource, const struct sr_dict *dict,
                            struct sr_json *json);

#endif

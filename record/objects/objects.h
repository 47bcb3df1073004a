/* Makes events of what the hooks say about objects: numbers them, names them, and adds the holders
 * and names that take looking for. Lanes translate at once, each with its own sr_object_lane.
 * Everything else is for one thread, while none does. */
#ifndef SR_RECORD_OBJECTS_OBJECTS_H
#define SR_RECORD_OBJECTS_OBJECTS_H

#include "format/writer.h"
#include "record/names/names.h"
#include "record/objects/query_thread.h"

#define SR_OBJECT_CACHE_SLOTS 256

/* Zeroed, it is ready. */
struct sr_object_lane {
    sr_queries queries;
    struct sr_cached_object {
        uint64_t key; /* It includes the round, so no entry outlasts a sweep of its strings. */
        struct sr_waited known;
        bool is_unasked;
    } cache[SR_OBJECT_CACHE_SLOTS];
};

struct sr_objects;

/* `files_link` is that of the iterator over open files. Close it even if this fails. */
SR_MUST_CHECK bool sr_objects_open(struct sr_names *names, int files_link, struct sr_objects **out,
                                   struct sr_error *err);
/* Accepts NULL. */
void sr_objects_close(struct sr_objects *objects);

/* Fills in an event that has its time and type. `size` includes the text after the record. */
void sr_objects_translate(struct sr_objects *objects, struct sr_object_lane *lane,
                          const struct sr_raw_object *record, uint32_t size,
                          struct sr_event *event);
/* The number of a futex that a thread has released. */
uint32_t sr_objects_released(struct sr_objects *objects, struct sr_object_lane *lane,
                             uint64_t identity);

/* Queues the waits in what the iterator over waits wrote. */
SR_MUST_CHECK bool sr_objects_store_found(struct sr_objects *objects, const uint8_t *bytes,
                                          size_t size, struct sr_writer *writer,
                                          struct sr_error *err);

/* For each round: take every lane's queries, ask, and end the round, best once nothing is awaited.
 * The last two queue the answers that have come. After `end_ns`, the trace's end, they wait a
 * little for more. */
void sr_objects_take_queries(struct sr_objects *objects, struct sr_object_lane *lane);
SR_MUST_CHECK bool sr_objects_ask(struct sr_objects *objects, int64_t end_ns,
                                  struct sr_writer *writer, struct sr_error *err);
bool sr_objects_are_awaited(const struct sr_objects *objects);
SR_MUST_CHECK bool sr_objects_end_round(struct sr_objects *objects, int64_t end_ns,
                                        struct sr_writer *writer, struct sr_error *err);
/* With the names' lock held, before a sweep. */
void sr_objects_keep(const struct sr_objects *objects);

#endif

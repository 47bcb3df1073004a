/* The tables, and the way from a query to an `object` event. */
#include "record/objects/state.h"

#include "record/host/clock.h"

#include <fcntl.h>

#define NOTES_PER_GENERATION 16384
#define MAX_PENDING 32768
/* An end changes hands by a fork, after which two processes have it for a moment. */
#define PEER_LIFE_NS (10 * SR_SECOND)
#define SHARED_PEER_LIFE_NS (2 * SR_SECOND)
#define LAST_PATIENCE_NS (200 * SR_MS)

bool sr_objects_open(struct sr_names *names, int files_link, struct sr_objects **out,
                     struct sr_error *err)
{
    struct sr_objects *objects = *out = calloc(1, sizeof(*objects));

    if (!objects)
        return sr_fail_memory(err);
    objects->names = names;
    objects->inner_tids = SR_MAP(uint64_t, uint32_t);
    for (int kind = 0; kind < SR_TABLES; kind++)
        objects->tables[kind].newer = objects->tables[kind].older =
            SR_MAP(uint64_t, struct sr_object_note);
    return sr_query_thread_open("rec-peers", sr_find_peers, fcntl(files_link, F_DUPFD_CLOEXEC, 0),
                                &objects->query_threads[SR_QUERY_PEERS], err) &&
           sr_query_thread_open("rec-futexes", sr_read_futexes, -1,
                                &objects->query_threads[SR_QUERY_FUTEXES], err);
}

void sr_objects_close(struct sr_objects *objects)
{
    if (!objects)
        return;
    for (int query_kind = 0; query_kind < SR_QUERY_KINDS; query_kind++) {
        sr_query_thread_close(objects->query_threads[query_kind]);
        sr_queries_free(&objects->pending[query_kind]);
    }
    for (int kind = 0; kind < SR_TABLES; kind++) {
        sr_map_free(&objects->tables[kind].newer);
        sr_map_free(&objects->tables[kind].older);
    }
    sr_map_free(&objects->inner_tids);
    sr_queries_free(&objects->found_lane.queries);
    free(objects);
}

struct sr_object_note *sr_objects_note(struct sr_objects *objects, enum sr_table_kind kind,
                                       uint64_t key, bool adds)
{
    struct sr_object_table *table = &objects->tables[kind];
    struct sr_object_note *note = sr_map_find(&table->newer, &key), *old, value = {0};

    if (note)
        return note;
    old = sr_map_find(&table->older, &key);
    if (!old && !adds)
        return NULL;
    if (old)
        value = *old;
    if (table->newer.count == NOTES_PER_GENERATION) {
        struct sr_map oldest = table->older;

        table->older = table->newer;
        table->newer = oldest;
        sr_map_clear(&table->newer);
    }
    note = sr_map_put(&table->newer, &key);
    if (note)
        *note = value;
    return note;
}

/* A crawl over a million files must not take the room of its own stacks. */
uint32_t sr_objects_string(struct sr_objects *objects, uint32_t account, const char *text)
{
    if (!text || !*text)
        return 0;
    sr_dict_set_owner(objects->names->dict, sr_owner(account, SR_FOR_SAMPLE));
    return sr_dict_add_string(objects->names->dict, text, SIZE_MAX);
}

static enum sr_table_kind table_of(const struct sr_query *query)
{
    return query->kind == SR_OBJECT_FUTEX ? SR_TABLE_VARIABLES : SR_TABLE_PEERS;
}

bool sr_objects_recall(struct sr_objects *objects, const struct sr_query *query,
                       struct sr_waited *waited)
{
    const struct sr_object_note *note =
        sr_objects_note(objects, table_of(query), query->key, false);

    if (!note || note->good_until_ns < query->time_ns ||
        (query->raw_flags & SR_RAW_UNREAD && !query->is_answered))
        return false;
    if (query->kind == SR_OBJECT_FUTEX) {
        waited->name = note->name;
    } else if (note->holder) {
        waited->holder_tid = note->holder;
        waited->flags = note->flags;
    }
    return true;
}

static void add_pending(struct sr_objects *objects, const struct sr_query *query)
{
    sr_queries *pending =
        &objects->pending[query->kind == SR_OBJECT_FUTEX ? SR_QUERY_FUTEXES : SR_QUERY_PEERS];

    if (pending->count < MAX_PENDING)
        (void)sr_array_push(pending, *query);
}

void sr_objects_take_queries(struct sr_objects *objects, struct sr_object_lane *lane)
{
    for (size_t i = 0; i < lane->queries.count; i++)
        add_pending(objects, &lane->queries.items[i]);
    lane->queries.count = 0;
}

static void remember(struct sr_objects *objects, const struct sr_query *query, int64_t now_ns)
{
    struct sr_object_note *note = sr_objects_note(objects, table_of(query), query->key, true);

    if (note && query->kind == SR_OBJECT_FUTEX)
        *note =
            (struct sr_object_note){.name = sr_objects_string(objects, query->account, query->name),
                                    .good_until_ns = INT64_MAX};
    else if (note)
        *note = (struct sr_object_note){
            .holder = query->holder,
            .flags = query->flags,
            .good_until_ns = now_ns + (query->flags ? SHARED_PEER_LIFE_NS : PEER_LIFE_NS)};
}

/* Of another process only where tids are the host's, as the waiter's own shows. */
static uint32_t owner_of(const struct sr_objects *objects, const struct sr_query *query)
{
    uint64_t process = (uint64_t)query->tgid << 32;
    const uint32_t *owner = sr_map_find(&objects->inner_tids, &(uint64_t){process | query->holder});
    const uint32_t *self = sr_map_find(&objects->inner_tids, &(uint64_t){process | query->tid});

    if (owner)
        return *owner;
    return query->futex.form & SR_FUTEX_SHARED && self && *self == query->tid &&
                   query->holder < SR_MAX_TIDS
               ? query->holder
               : SR_NO_TID;
}

/* Stores what is known of each query's answer, and keeps the queries that are still open. */
static bool store_known(struct sr_objects *objects, sr_queries *queries, int64_t end_ns,
                        struct sr_writer *writer, struct sr_error *err)
{
    size_t kept = 0;

    for (size_t i = 0; i < queries->count; i++) {
        struct sr_query *query = &queries->items[i];
        struct sr_event event = {
            .time_ns = SR_MIN(query->time_ns, end_ns),
            .cpu = SR_NO_CPU,
            .type = SR_EVENT_OBJECT,
            .waited = {.tid = query->tid, .object = query->object, .holder_tid = SR_NO_TID}};
        bool is_known = sr_objects_recall(objects, query, &event.waited);

        if (query->raw_flags & SR_RAW_UNREAD && query->holder) {
            event.waited.holder_tid = owner_of(objects, query);
            event.waited.flags = SR_OBJECT_FOUND;
        }
        if (!is_known && !query->is_answered)
            queries->items[kept++] = *query;
        if ((event.waited.name || event.waited.holder_tid != SR_NO_TID) &&
            !sr_writer_add(writer, &event, 1, err))
            return false;
    }
    queries->count = kept;
    return true;
}

static bool collect(struct sr_objects *objects, enum sr_query_kind query_kind, int64_t deadline_ns,
                    int64_t end_ns, struct sr_writer *writer, struct sr_error *err)
{
    sr_queries answered = {0};
    int64_t now_ns;
    bool is_stored;

    sr_query_thread_collect(objects->query_threads[query_kind], deadline_ns, &answered);
    now_ns = sr_clock_now_ns();
    pthread_mutex_lock(&objects->names->lock);
    for (size_t i = 0; i < answered.count; i++) {
        if (answered.items[i].is_answered)
            remember(objects, &answered.items[i], now_ns);
        free(answered.items[i].name);
        answered.items[i].name = NULL;
    }
    pthread_mutex_unlock(&objects->names->lock);
    is_stored = store_known(objects, &answered, end_ns, writer, err);
    /* There was no time for these. */
    for (size_t i = 0; is_stored && i < answered.count; i++) {
        answered.items[i].raw_flags &= (uint8_t)~SR_RAW_UNREAD;
        if (answered.items[i].raw_flags)
            add_pending(objects, &answered.items[i]);
    }
    sr_array_free(&answered);
    return is_stored;
}

static int by_thread_then_latest(const void *left, const void *right)
{
    const struct sr_query *a = left, *b = right;

    if (a->tid != b->tid)
        return a->tid < b->tid ? -1 : 1;
    return (a->time_ns < b->time_ns) - (a->time_ns > b->time_ns);
}

/* Once its round is written, an answer is of use only for a thread's latest wait. */
static void keep_latest(sr_queries *queries)
{
    size_t kept = 0;

    sr_array_sort(queries, by_thread_then_latest);
    for (size_t i = 0; i < queries->count; i++)
        if (!kept || queries->items[kept - 1].tid != queries->items[i].tid)
            queries->items[kept++] = queries->items[i];
    queries->count = kept;
}

bool sr_objects_ask(struct sr_objects *objects, int64_t end_ns, struct sr_writer *writer,
                    struct sr_error *err)
{
    int64_t now_ns = sr_clock_now_ns();
    bool is_last = end_ns <= now_ns;

    for (int query_kind = 0; query_kind < SR_QUERY_KINDS; query_kind++) {
        sr_queries *pending = &objects->pending[query_kind];

        if (!collect(objects, query_kind, is_last ? now_ns + LAST_PATIENCE_NS : 0, end_ns, writer,
                     err) ||
            !store_known(objects, pending, end_ns, writer, err))
            return false;
        objects->is_asked[query_kind] =
            pending->count &&
            sr_query_thread_ask(objects->query_threads[query_kind], pending, is_last);
        keep_latest(pending);
    }
    return true;
}

bool sr_objects_are_awaited(const struct sr_objects *objects)
{
    for (int query_kind = 0; query_kind < SR_QUERY_KINDS; query_kind++)
        if (objects->is_asked[query_kind] &&
            sr_query_thread_is_working(objects->query_threads[query_kind]))
            return true;
    return false;
}

bool sr_objects_end_round(struct sr_objects *objects, int64_t end_ns, struct sr_writer *writer,
                          struct sr_error *err)
{
    int64_t now_ns = sr_clock_now_ns();

    objects->round++;
    for (int query_kind = 0; query_kind < SR_QUERY_KINDS; query_kind++) {
        bool waits = end_ns <= now_ns && objects->is_asked[query_kind];

        if (!collect(objects, query_kind, waits ? now_ns + LAST_PATIENCE_NS : 0, end_ns, writer,
                     err))
            return false;
    }
    return true;
}

static void keep_names(struct sr_dict *dict, const struct sr_map *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        sr_dict_keep(dict, SR_DEFINE_STRING,
                     ((const struct sr_object_note *)sr_map_value_at(notes, i))->name);
}

void sr_objects_keep(const struct sr_objects *objects)
{
    keep_names(objects->names->dict, &objects->tables[SR_TABLE_VARIABLES].newer);
    keep_names(objects->names->dict, &objects->tables[SR_TABLE_VARIABLES].older);
}

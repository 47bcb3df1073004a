/* From a hook's record of an object to its event. */
#include "record/objects/state.h"

#include "bpf/stacks_tables.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define MAX_LANE_QUERIES 4096
#define MAX_FOUND_QUERIES 32768
#define MAX_TEXT_BYTES (2 * SR_OBJECT_TEXT_BYTES)

static const char *text_of(const struct sr_raw_object *record)
{
    return (const char *)(record + 1);
}

static bool is_inet(uint32_t kind)
{
    return kind == SR_OBJECT_TCP || kind == SR_OBJECT_UDP;
}

static void format_endpoint(const struct sr_raw_object *record, char *text, size_t size)
{
    char address[INET6_ADDRSTRLEN];
    struct in6_addr remote;
    bool is_v4;

    memcpy(&remote, record->remote, sizeof(remote));
    is_v4 = IN6_IS_ADDR_V4MAPPED(&remote);
    inet_ntop(is_v4 ? AF_INET : AF_INET6, remote.s6_addr + (is_v4 ? 12 : 0), address,
              sizeof(address));
    snprintf(text, size, is_v4 ? "%s:%u" : "[%s]:%u", address, record->remote_port);
}

/* The names lie from `first` to `end`, leaf first, and each has its NUL. */
static void format_path(const char *first, const char *end, uint8_t raw_flags, char *path)
{
    bool needs_slash = raw_flags & (SR_RAW_ABSOLUTE | SR_RAW_CUT_SHORT);

    if (first == end) {
        stpcpy(path, raw_flags & SR_RAW_ABSOLUTE ? "/" : "");
        return;
    }
    path = stpcpy(path, raw_flags & SR_RAW_CUT_SHORT ? "..." : "");
    while (end > first) {
        const char *name = end - 1;

        while (name > first && name[-1])
            name--;
        end = name;
        /* The root of a file system, above the part that is mounted. */
        if (!needs_slash && strcmp(name, "/") == 0)
            name = "...";
        path = stpcpy(stpcpy(path, needs_slash ? "/" : ""), name);
        needs_slash = true;
    }
}

static void add_names(struct sr_objects *objects, const struct sr_raw_object *record,
                      size_t text_bytes, struct sr_waited *waited)
{
    char name[MAX_TEXT_BYTES];

    *name = '\0';
    if (is_inet(record->kind) && record->remote_port) {
        format_endpoint(record, name, sizeof(name));
    } else if (text_bytes && text_bytes < sizeof(name) - 8 && !text_of(record)[text_bytes - 1]) {
        const char *names = text_of(record) + strlen(text_of(record)) + 1;

        waited->device = sr_objects_string(objects, record->account, text_of(record));
        if (record->kind == SR_OBJECT_UNIX)
            snprintf(name, sizeof(name), "%s", names);
        else
            format_path(names, text_of(record) + text_bytes, record->head.flags, name);
    }
    waited->name = sr_objects_string(objects, record->account, name);
}

static uint32_t serial_of(struct sr_objects *objects, uint32_t kind, uint64_t identity)
{
    bool is_socket = is_inet(kind) || kind == SR_OBJECT_UNIX;
    struct sr_object_note *note =
        sr_objects_note(objects, is_socket ? SR_TABLE_SOCKETS : SR_TABLE_OTHERS, identity, true);

    if (note && !note->serial)
        note->serial = objects->last_serial = objects->last_serial % UINT32_MAX + 1;
    return note ? note->serial : 0;
}

/* Who made a poll's object ready is mostly its waker. A service that was called is worth a look. */
static bool has_query(const struct sr_raw_object *record)
{
    if (record->kind == SR_OBJECT_FUTEX)
        return record->head.flags && record->futex.local_tgid;
    return record->kind != SR_OBJECT_THREAD && record->peers[SR_PEER_EXACT] &&
           (record->head.type == SR_EVENT_WAIT || record->remote_port);
}

static struct sr_query query_of(const struct sr_raw_object *record, int64_t time_ns,
                                uint32_t serial)
{
    struct sr_query query = {
        .time_ns = time_ns,
        .key = sr_mix(sr_mix(record->identity, record->peers[SR_PEER_EXACT]), record->tgid),
        .tid = record->head.subject,
        .tgid = record->tgid,
        .account = record->account,
        .object = serial,
        .kind = (uint8_t)record->kind};

    if (record->kind == SR_OBJECT_FUTEX) {
        query.raw_flags = record->head.flags;
        query.futex = record->futex;
    } else {
        memcpy(query.peers, record->peers, sizeof(query.peers));
    }
    return query;
}

static void look_up(struct sr_objects *objects, const struct sr_raw_object *record,
                    size_t text_bytes, int64_t time_ns, struct sr_cached_object *cached)
{
    struct sr_query query = query_of(record, time_ns, 0);

    pthread_mutex_lock(&objects->names->lock);
    cached->known = (struct sr_waited){.object = serial_of(objects, record->kind, record->identity),
                                       .holder_tid = SR_NO_TID};
    add_names(objects, record, text_bytes, &cached->known);
    cached->is_unasked = has_query(record) && !sr_objects_recall(objects, &query, &cached->known);
    pthread_mutex_unlock(&objects->names->lock);
}

void sr_objects_translate(struct sr_objects *objects, struct sr_object_lane *lane,
                          const struct sr_raw_object *record, uint32_t size, struct sr_event *event)
{
    size_t text_bytes = size - sizeof(*record);
    size_t limit = lane == &objects->found_lane ? MAX_FOUND_QUERIES : MAX_LANE_QUERIES;
    uint64_t key = sr_mix(record->identity, record->peers[SR_PEER_EXACT]);
    struct sr_cached_object *cached = &lane->cache[key % SR_OBJECT_CACHE_SLOTS];
    struct sr_waited *waited = &event->waited;

    key = sr_mix(key + objects->round, (uint64_t)record->tgid << 32 |
                                           (uint32_t)record->remote_port << 16 |
                                           (uint32_t)record->head.type << 8 | record->head.flags);
    if (text_bytes)
        key = sr_mix(key, sr_hash_bytes(text_of(record), text_bytes));
    if (cached->key != key)
        look_up(objects, record, text_bytes, event->time_ns, cached);
    cached->key = key;

    *waited = cached->known;
    waited->tid = record->head.subject;
    waited->kind = record->kind;
    waited->port = record->port;
    if (waited->holder_tid != SR_NO_TID) {
        waited->flags |= record->flags & ~(uint32_t)SR_OBJECT_HOLDER_FLAGS;
    } else {
        waited->flags = record->flags;
        waited->holder_tid = record->holder_tid < SR_MAX_TIDS ? record->holder_tid : SR_NO_TID;
    }
    /* Without room, or memory, the object has no holder until its next record. */
    if (cached->is_unasked && lane->queries.count < limit)
        (void)sr_array_push(&lane->queries, query_of(record, event->time_ns, waited->object));
}

uint32_t sr_objects_released(struct sr_objects *objects, struct sr_object_lane *lane,
                             uint64_t identity)
{
    uint64_t key = sr_mix(identity, objects->round);
    struct sr_cached_object *cached = &lane->cache[key % SR_OBJECT_CACHE_SLOTS];

    if (cached->key != key) {
        pthread_mutex_lock(&objects->names->lock);
        *cached = (struct sr_cached_object){
            .key = key, .known.object = serial_of(objects, SR_OBJECT_FUTEX, identity)};
        pthread_mutex_unlock(&objects->names->lock);
    }
    return cached->known.object;
}

bool sr_objects_store_found(struct sr_objects *objects, const uint8_t *bytes, size_t size,
                            struct sr_writer *writer, struct sr_error *err)
{
    sr_map_clear(&objects->inner_tids);
    for (size_t at = 0; at + sizeof(struct sr_raw_found_wait) <= size;) {
        const struct sr_raw_found_wait *found = (const void *)(bytes + at);
        const struct sr_raw_object *record = (const void *)(found + 1);
        struct sr_event event = {.cpu = SR_NO_CPU, .type = SR_EVENT_WAIT};
        uint32_t *tid = sr_map_put(&objects->inner_tids,
                                   &(uint64_t){(uint64_t)found->tgid << 32 | found->inner_tid});

        if (!tid)
            return sr_fail_memory(err);
        *tid = found->tid;
        at += sizeof(*found) + ((size_t)found->record_bytes + 7) / 8 * 8;
        if (found->record_bytes < sizeof(*record) || at > size)
            continue;
        event.time_ns = (int64_t)record->head.time_ns;
        sr_objects_translate(objects, &objects->found_lane, record, found->record_bytes, &event);
        if (!sr_writer_add(writer, &event, 1, err))
            return false;
    }
    sr_objects_take_queries(objects, &objects->found_lane);
    sr_queries_free(&objects->found_lane.queries);
    return true;
}

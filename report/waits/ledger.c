#include "report/waits/tables.h"

#include "report/timing/rivals.h"
#include "report/waits/cycles.h"

#include <string.h>

#define MAX_REMEMBERED_STACKS 65536
#define MAX_SITES 32768
#define MAX_YOUNG_PROCESSES 4096
#define MAX_PROCESSES 32768
#define MAX_PLACES 10240
#define MAX_PLACES_OF_LONG_WAITS 16384
#define MAX_EDGES_OF_SHORT_WAITS 12288
#define MAX_EDGES 28672
#define MAX_OBJECTS_OF_SHORT_WAITS 2048
#define MAX_OBJECTS 16384
#define MAX_CONNECTIONS 32768
#define HOLDS_BYTES (1U << 20)

/* Past this many places, the usual wait at a new one is known only to an eighth. */
#define MAX_FINE_PLACES 4096
#define COARSENESS 3

struct stacks_key {
    struct sr_stacks stacks;
    uint16_t state, iowait;
    uint32_t owned;
};

/* The maps cost several cache misses a lookup, and most sleeps repeat a recent one. */
#define RECENT_BITS 13

struct sr_recent_place {
    struct stacks_key key;
    uint32_t process, place;
};

struct pair {
    uint32_t first, second;
};

enum process_key_kind {
    BY_LEADER,
    BY_TGID,
    BY_THREAD,
    BY_PARENT,
};

static bool add_site(struct sr_ledger *ledger, struct sr_site site)
{
    return sr_array_push(&ledger->sites, (struct sr_known_site){.site = site});
}

bool sr_tables_start(struct sr_ledger *ledger)
{
    bool ok = add_site(ledger, (struct sr_site){.mechanism = SR_BY_UNKNOWN}) &&
              sr_array_push(&ledger->places, (struct sr_place){0}) &&
              sr_array_push(&ledger->edges, (struct sr_edge){0}) &&
              sr_array_push(&ledger->objects, (struct sr_object_key){0});

    ledger->recent_places = calloc(1U << RECENT_BITS, sizeof(*ledger->recent_places));
    ok = ok && ledger->recent_places;
    ledger->classifier = sr_classifier_new(ledger->input->dict);
    ledger->site_of_stacks = SR_MAP(struct stacks_key, uint32_t);
    ledger->site_ids = SR_MAP(uint64_t, uint32_t);
    ledger->process_ids = ledger->place_ids = ledger->connections = SR_MAP(struct pair, uint32_t);
    ledger->edge_ids = SR_MAP(struct sr_edge_key, uint32_t);
    ledger->object_ids = SR_MAP(struct sr_object_key, uint32_t);
    ledger->rivalries = SR_MAP(struct sr_rivalry_key, struct sr_rivalry);
    ledger->cycles = sr_cycles_new(ledger);
    ledger->holds = SR_TOTALS(struct sr_hold_key, struct sr_held, sr_held_add);
    ledger->holds.max_bytes = HOLDS_BYTES;
    for (enum sr_mechanism mechanism = 0; ok && mechanism < SR_MECHANISMS; mechanism++)
        ok = add_site(ledger, (struct sr_site){.mechanism = mechanism,
                                               .what = sr_mechanisms[mechanism].label});
    while (ok && ledger->processes.count < SR_FIRST_PROCESS)
        ok = sr_array_push(&ledger->processes, (struct sr_process){.tgid = SR_NO_TID});
    return ok && ledger->cycles;
}

static uint32_t find_site(struct sr_ledger *ledger, struct sr_site site)
{
    uint32_t *id = sr_map_find(&ledger->site_ids, &site.identity);

    if (id) {
        struct sr_site *known = &ledger->sites.items[*id].site;

        known->iowait |= site.iowait;
        known->hints |= site.hints;
        return *id;
    }
    if (ledger->sites.count >= MAX_SITES)
        return sr_plain_site_id(site.mechanism);
    id = sr_map_put(&ledger->site_ids, &site.identity);
    if (!id || !add_site(ledger, site))
        return 0;
    return *id = (uint32_t)ledger->sites.count - 1;
}

static struct sr_site site_of(struct sr_ledger *ledger, const struct stacks_key *key)
{
    struct sr_site site =
        sr_site_of(&ledger->classifier, key->stacks, (enum sr_task_state)key->state, key->iowait);

    if (key->owned)
        sr_site_see_owner(&site);
    return site;
}

static uint32_t site_id(struct sr_ledger *ledger, struct stacks_key key)
{
    uint32_t *id;

    if (ledger->site_of_stacks.count == MAX_REMEMBERED_STACKS)
        sr_map_clear(&ledger->site_of_stacks);
    id = sr_map_put(&ledger->site_of_stacks, &key);
    if (id && !*id)
        *id = find_site(ledger, site_of(ledger, &key));
    return id ? *id : 0;
}

uint32_t sr_place_of_sleep(struct sr_ledger *ledger, uint32_t process,
                           const struct sr_interval *sleep, bool is_long)
{
    const struct sr_object *object = sleep->object;
    const struct stacks_key key = {{sleep->kernel_stack, sleep->user_stack},
                                   (uint16_t)sleep->task_state,
                                   (sleep->flags & SR_INTERVAL_IOWAIT) != 0,
                                   sr_object_is_mutex(object)};
    uint32_t hash =
        key.stacks.kernel * 0x9e3779b1U + key.stacks.user * 0x85ebca6bU + process * 0xc2b2ae35U;
    struct sr_recent_place *recent = &ledger->recent_places[hash >> (32 - RECENT_BITS)];
    uint32_t site;

    if (!is_long && recent->process == process && recent->key.stacks.kernel == key.stacks.kernel &&
        recent->key.stacks.user == key.stacks.user && recent->key.state == key.state &&
        recent->key.iowait == key.iowait && recent->key.owned == key.owned)
        return recent->place;
    site = site_id(ledger, key);
    *recent = (struct sr_recent_place){key, process,
                                       site ? sr_place_id(ledger, process, site, is_long) : 0};
    return recent->place;
}

/* A numbered object's name can come late, so it is no part of what finds it. */
static uint32_t find_object(struct sr_ledger *ledger, struct sr_object_key object, size_t limit)
{
    struct sr_object_key key = object;
    uint32_t *id;

    key.name = key.serial ? 0 : key.name;
    id = sr_map_find(&ledger->object_ids, &key);
    if (!id && ledger->objects.count < limit && sr_array_reserve(&ledger->objects, 1) &&
        (id = sr_map_put(&ledger->object_ids, &key)))
        *id = (uint32_t)ledger->objects.count++;
    else if (id && !object.name)
        return *id;
    if (id)
        ledger->objects.items[*id] = object;
    return id ? *id : 0;
}

uint32_t sr_object_id(struct sr_ledger *ledger, const struct sr_interval *sleep, bool on_lock)
{
    struct sr_object_key key = sr_object_key_of(sleep->object, on_lock);
    bool is_long = sleep->end_ns - sleep->start_ns >= SR_LONG_WAIT_NS;

    if (!sr_object_key_is_set(&key))
        return 0;
    /* Sockets are few by their keys, and tell a role. */
    return find_object(ledger, key,
                       is_long || sr_object_is_socket(key.kind) ? MAX_OBJECTS
                                                                : MAX_OBJECTS_OF_SHORT_WAITS);
}

bool sr_objects_are_alike(const struct sr_ledger *ledger, uint32_t first, uint32_t second)
{
    struct sr_object_key a = ledger->objects.items[first], b = ledger->objects.items[second];

    a.flags = b.flags;
    return !memcmp(&a, &b, sizeof(a));
}

static struct pair process_key(const struct sr_thread *thread)
{
    if (thread->leader_index != SR_NO_THREAD)
        return (struct pair){BY_LEADER, thread->leader_index};
    return thread->tgid == SR_NO_TID ? (struct pair){BY_THREAD, thread->index}
                                     : (struct pair){BY_TGID, thread->tgid};
}

uint32_t sr_process_id(struct sr_ledger *ledger, const struct sr_thread *thread, uint32_t parent,
                       bool lasting)
{
    const struct sr_thread *leader = thread->leader ? thread->leader : thread;
    struct pair key = process_key(thread);
    uint32_t *id = sr_map_find(&ledger->process_ids, &key);
    bool shared = ledger->processes.count >=
                  (leader->forked && !lasting ? MAX_YOUNG_PROCESSES : MAX_PROCESSES);

    if (id)
        return *id;
    if (shared && sr_process_at(ledger, parent)->shared)
        return parent;
    if (shared)
        key = (struct pair){BY_PARENT, parent};
    id = sr_map_put(&ledger->process_ids, &key);
    if (!id || *id)
        return id ? *id : 0;
    if (!sr_array_push(&ledger->processes, (struct sr_process){
                                               .tgid = shared                      ? SR_NO_TID
                                                       : thread->tgid == SR_NO_TID ? thread->tid
                                                                                   : thread->tgid,
                                               .name = leader->name,
                                               .parent = parent,
                                               .life = {leader->start_ns, leader->start_ns},
                                               .forked = leader->forked,
                                               .exited = true,
                                               .shared = shared,
                                           }))
        return 0;
    return *id = (uint32_t)ledger->processes.count - 1;
}

uint32_t sr_place_id(struct sr_ledger *ledger, uint32_t process, uint32_t site, bool is_long)
{
    struct pair key = {process, site};
    uint32_t *id = sr_map_find(&ledger->place_ids, &key);
    struct sr_place place = {.process = process};

    if (id)
        return *id;
    if (ledger->places.count >= (is_long ? MAX_PLACES_OF_LONG_WAITS : MAX_PLACES))
        key.second = sr_plain_site_id(sr_site_at(ledger, site)->mechanism);
    id = sr_map_put(&ledger->place_ids, &key);
    if (!id || *id)
        return id ? *id : 0;
    place.site = key.second;
    place.lengths.coarseness = ledger->places.count > MAX_FINE_PLACES ? COARSENESS : 0;
    if (!sr_array_push(&ledger->places, place))
        return 0;
    return *id = (uint32_t)ledger->places.count - 1;
}

static uint32_t find_edge(struct sr_ledger *ledger, struct sr_edge_key key, size_t limit)
{
    uint32_t *id = sr_map_find(&ledger->edge_ids, &key);

    if (id)
        return *id;
    if (ledger->edges.count >= limit)
        key = (struct sr_edge_key){.place = key.place,
                                   .waker = key.waker == SR_TIMER ? SR_TIMER : SR_NOBODY,
                                   .from = key.waker ? 0 : key.from};
    id = sr_map_put(&ledger->edge_ids, &key);
    if (!id || *id)
        return id ? *id : 0;
    if (!sr_array_push(&ledger->edges, (struct sr_edge){.key = key}))
        return 0;
    return *id = (uint32_t)ledger->edges.count - 1;
}

static uint32_t edge_id(struct sr_ledger *ledger, struct sr_edge_key key, size_t limit)
{
    struct sr_place *place = sr_place_at(ledger, key.place);
    const struct sr_edge_key *last = &sr_edge_at(ledger, place->last_edge)->key;

    if (last->place != key.place || last->waker != key.waker || last->object != key.object ||
        last->from != key.from || last->by_peer != key.by_peer)
        place->last_edge = find_edge(ledger, key, limit);
    return place->last_edge;
}

uint32_t sr_edge_id(struct sr_ledger *ledger, struct sr_edge_key key)
{
    return edge_id(ledger, key, MAX_EDGES);
}

uint32_t sr_edge_id_of_short_wait(struct sr_ledger *ledger, struct sr_edge_key key)
{
    return edge_id(ledger, key, MAX_EDGES_OF_SHORT_WAITS);
}

bool sr_note_connection(struct sr_ledger *ledger, uint32_t from, uint32_t to)
{
    sr_process_at(ledger, to)->listens = true;
    return ledger->connections.count == MAX_CONNECTIONS ||
           sr_map_put(&ledger->connections, &(struct pair){from, to});
}

bool sr_has_connected(const struct sr_ledger *ledger, uint32_t from, uint32_t to)
{
    return sr_map_find(&ledger->connections, &(struct pair){from, to}) != NULL;
}

/* Misra and Gries's count of frequent items, kept in order. */
static void count_end(struct sr_frequent ends[SR_FREQUENT_ENDS], struct sr_frequent more)
{
    size_t at = 0, last = SR_FREQUENT_ENDS - 1;

    while (at < last && ends[at].ns && ends[at].who.tid != more.who.tid)
        at++;
    if (ends[at].who.tid == more.who.tid) {
        more.ns = sr_add_ns(more.ns, ends[at].ns);
    } else if (ends[at].ns) {
        int64_t cancelled_ns = SR_MIN(more.ns, ends[last].ns);

        for (size_t i = 0; i <= last; i++)
            ends[i].ns -= cancelled_ns;
        more.ns -= cancelled_ns;
    }
    for (; more.ns && at && ends[at - 1].ns < more.ns; at--)
        ends[at] = ends[at - 1];
    if (more.ns)
        ends[at] = more;
}

void sr_held_add(void *held, const void *more_held)
{
    const struct sr_held *more = more_held;
    struct sr_held *sum = held;

    if (!sum->count || sr_window_ns(more->worst.window) > sr_window_ns(sum->worst.window))
        sum->worst = more->worst;
    sum->count += more->count;
    sum->total_ns = sr_add_ns(sum->total_ns, more->total_ns);
    sum->thread_bits |= more->thread_bits;
    for (size_t i = 0; i < SR_FREQUENT_ENDS && more->ends[i].ns; i++)
        count_end(sum->ends, more->ends[i]);
    for (uint32_t i = 0; i < SR_MIN(more->glimpse_count, SR_GLIMPSES); i++) {
        sum->glimpsed_tids[sum->glimpse_count % SR_GLIMPSES] = more->glimpsed_tids[i];
        sum->glimpses[sum->glimpse_count++ % SR_GLIMPSES] = more->glimpses[i];
    }
}

void sr_tally_of_waits_add(struct sr_tally_of_waits *tally, const struct sr_tally_of_waits *more)
{
    tally->count += more->count;
    tally->total_ns = sr_add_ns(tally->total_ns, more->total_ns);
    tally->short_ns = sr_add_ns(tally->short_ns, more->short_ns);
    tally->max_ns = SR_MAX(tally->max_ns, more->max_ns);
    tally->thread_bits |= more->thread_bits;
}

uint32_t sr_count_threads(const struct sr_process *process, uint64_t bits, uint32_t at_most)
{
    uint32_t count = (uint32_t)__builtin_popcountll(bits);

    return process->threads <= 64 || count < 16 ? count : SR_MAX(count, at_most);
}

uint32_t sr_process_with_tgid(const struct sr_ledger *ledger, uint32_t tgid)
{
    for (size_t id = ledger->processes.count; tgid != SR_NO_TID && id-- > SR_FIRST_PROCESS;)
        if (ledger->processes.items[id].tgid == tgid)
            return (uint32_t)id;
    return SR_NOBODY;
}

void sr_tables_close(struct sr_ledger *ledger)
{
    free(ledger->recent_places);
    ledger->recent_places = NULL;
    sr_map_free(&ledger->object_ids);
    sr_map_free(&ledger->site_of_stacks);
    sr_map_free(&ledger->site_ids);
    sr_map_free(&ledger->place_ids);
    sr_map_free(&ledger->edge_ids);
}

void sr_ledger_free(struct sr_ledger *ledger)
{
    sr_cycles_free(ledger->cycles);
    sr_map_free(&ledger->rivalries);
    for (size_t i = 0; i < ledger->places.count; i++)
        sr_histogram_free(&ledger->places.items[i].lengths);
    for (size_t i = 0; i < ledger->processes.count; i++)
        free(ledger->processes.items[i].births);
    sr_array_free(&ledger->sites);
    sr_array_free(&ledger->processes);
    sr_array_free(&ledger->places);
    sr_array_free(&ledger->edges);
    sr_array_free(&ledger->objects);
    sr_array_free(&ledger->open_waits);
    sr_map_free(&ledger->connections);
    sr_map_free(&ledger->process_ids);
    sr_totals_free(&ledger->holds);
    sr_classifier_free(&ledger->classifier);
    sr_replay_free(ledger->replay);
    ledger->replay = NULL;
}

#include "record/stacks/spaces.h"

#include "base/array.h"
#include "base/map.h"
#include "record/host/clock.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#define MAX_MAPPINGS_PER_SPACE 4096
#define RENEWAL_NS (10 * SR_SECOND) /* In case that many are really in use. */
#define MAX_BYTES (48U << 20)
#define OVERHEAD_BYTES 80 /* Of malloc, and of a place in a hash table. */
#define PARENT_TALLIES 512
#define OWN_WEIGHT 16

struct space {
    struct space *older; /* With the same id. */
    struct sr_mapped_process process;
    int64_t born_ns, forked_ns;
    int64_t lost_ns;   /* From when it cannot be trusted. */
    int64_t gone_ns;   /* When it was found to have exited. */
    int64_t listed_ns; /* When /proc was last asked. */
    bool is_partial, may_be_gone, has_exited;
    SR_ARRAY(struct sr_mapping) mappings;
};

struct sr_spaces {
    pthread_mutex_t lock;
    struct sr_map newest; /* tgid -> struct space * */
    struct sr_map files;  /* hash -> struct sr_mapped_file * */
    size_t bytes, bytes_by_parent[PARENT_TALLIES];
    uint64_t serials;
    int64_t listening_ns; /* Every change since has been seen. */
    _Atomic int64_t unreviewed_ns;
    int64_t next_review_ns;
    uint64_t next_review_set;
};

struct sr_spaces *sr_spaces_new(void)
{
    struct sr_spaces *spaces = calloc(1, sizeof(*spaces));

    if (!spaces)
        return NULL;
    pthread_mutex_init(&spaces->lock, NULL);
    spaces->newest = SR_MAP(uint32_t, struct space *);
    spaces->files = SR_MAP(uint64_t, struct sr_mapped_file *);
    spaces->unreviewed_ns = spaces->next_review_ns = SR_NEVER;
    return spaces;
}

static size_t list_bytes(const struct space *space)
{
    return space->mappings.capacity * sizeof(*space->mappings.items);
}

/* What a process and its siblings hold counts again, so they leave room for others: one parent's
 * children get half of the bytes at most. */
static bool has_room(const struct sr_spaces *spaces, uint32_t parent_tgid, size_t own_bytes)
{
    return spaces->bytes + spaces->bytes_by_parent[parent_tgid % PARENT_TALLIES] +
               OWN_WEIGHT * own_bytes <
           MAX_BYTES;
}

static void charge(struct sr_spaces *spaces, uint32_t parent_tgid, size_t bytes)
{
    spaces->bytes += bytes;
    spaces->bytes_by_parent[parent_tgid % PARENT_TALLIES] += bytes;
}

static void refund(struct sr_spaces *spaces, uint32_t parent_tgid, size_t bytes)
{
    spaces->bytes -= bytes;
    spaces->bytes_by_parent[parent_tgid % PARENT_TALLIES] -= bytes;
}

static size_t file_bytes(const char *path)
{
    return sizeof(struct sr_mapped_file) + strlen(path) + 1 + OVERHEAD_BYTES;
}

static uint64_t hash_file(const struct sr_new_mapping *mapping)
{
    return sr_hash_bytes(&mapping->id, sizeof(mapping->id)) ^
           sr_hash_bytes(mapping->path, strlen(mapping->path));
}

/* The caller gets one use of it. */
static struct sr_mapped_file *intern_file(struct sr_spaces *spaces, const struct space *space,
                                          const struct sr_new_mapping *mapping)
{
    uint64_t hash = hash_file(mapping);
    struct sr_mapped_file **slot = sr_map_put(&spaces->files, &hash);
    uint32_t parent_tgid = space->process.parent_tgid;
    size_t size = strlen(mapping->path) + 1;

    if (!slot)
        return NULL;
    if (!*slot) {
        *slot =
            has_room(spaces, parent_tgid, list_bytes(space)) ? malloc(sizeof(**slot) + size) : NULL;
        if (!*slot) {
            sr_map_remove(&spaces->files, &hash);
            return NULL;
        }
        **slot =
            (struct sr_mapped_file){.id = mapping->id, .hash = hash, .parent_tgid = parent_tgid};
        memcpy((*slot)->path, mapping->path, size);
        charge(spaces, parent_tgid, file_bytes(mapping->path));
    }
    (*slot)->users++;
    return *slot;
}

static void release_file(struct sr_spaces *spaces, struct sr_mapped_file *file)
{
    if (--file->users)
        return;
    sr_map_remove(&spaces->files, &file->hash);
    refund(spaces, file->parent_tgid, file_bytes(file->path));
    free(file);
}

static void free_chain(struct sr_spaces *spaces, struct space *space)
{
    while (space) {
        struct space *older = space->older;

        for (size_t i = 0; i < space->mappings.count; i++)
            release_file(spaces, space->mappings.items[i].file);
        refund(spaces, space->process.parent_tgid,
               sizeof(*space) + OVERHEAD_BYTES + list_bytes(space));
        sr_array_free(&space->mappings);
        free(space);
        space = older;
    }
}

void sr_spaces_free(struct sr_spaces *spaces)
{
    if (!spaces)
        return;
    for (size_t i = 0; i < spaces->newest.count; i++)
        free_chain(spaces, *(struct space **)sr_map_value_at(&spaces->newest, i));
    sr_map_free(&spaces->newest);
    sr_map_free(&spaces->files);
    pthread_mutex_destroy(&spaces->lock);
    free(spaces);
}

static struct space *newest_of(const struct sr_spaces *spaces, uint32_t tgid)
{
    struct space **slot = sr_map_find(&spaces->newest, &tgid);

    return slot ? *slot : NULL;
}

static struct space *space_at(const struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct space *space = newest_of(spaces, tgid);

    while (space && space->born_ns > time_ns)
        space = space->older;
    return space && time_ns < space->lost_ns ? space : NULL;
}

static void note_replacement(struct sr_spaces *spaces, int64_t time_ns, uint64_t processes)
{
    spaces->next_review_set |= processes;
    spaces->next_review_ns = SR_MIN(spaces->next_review_ns, time_ns);
    if (time_ns < spaces->unreviewed_ns)
        spaces->unreviewed_ns = time_ns;
}

static struct space *begin_space(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                                 uint32_t parent_tgid)
{
    struct space *older = newest_of(spaces, tgid);
    struct space *space = has_room(spaces, parent_tgid, 0) ? malloc(sizeof(*space)) : NULL;
    struct space **slot = space ? sr_map_put(&spaces->newest, &tgid) : NULL;

    if (!slot) {
        if (older)
            older->lost_ns = SR_MIN(older->lost_ns, time_ns);
        free(space);
        return NULL;
    }
    *space = (struct space){.older = older,
                            .process = {tgid, parent_tgid, ++spaces->serials, .files = 1},
                            .born_ns = time_ns,
                            .lost_ns = SR_NEVER,
                            .gone_ns = SR_NEVER};
    charge(spaces, parent_tgid, sizeof(*space) + OVERHEAD_BYTES);
    return *slot = space;
}

/* 0 if it is not known. */
static uint32_t parent_of(const struct space *space)
{
    return space ? space->process.parent_tgid : 0;
}

/* A process that has not forked or run a program since we began to listen. */
static struct space *find_or_assume(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct space *space = space_at(spaces, time_ns, tgid), *newest = newest_of(spaces, tgid);

    if (space || time_ns < spaces->listening_ns ||
        (newest && newest->born_ns >= spaces->listening_ns))
        return space;
    space = begin_space(spaces, spaces->listening_ns, tgid, 0);
    if (space)
        space->is_partial = space->may_be_gone = true;
    return space;
}

static bool reserve_mapping(struct sr_spaces *spaces, struct space *space)
{
    size_t before = list_bytes(space);

    if (space->mappings.count < space->mappings.capacity)
        return true;
    if (!has_room(spaces, space->process.parent_tgid, before) ||
        !sr_array_reserve(&space->mappings, 1)) {
        /* There may be room by the time that /proc is asked. */
        space->is_partial = true;
        return false;
    }
    charge(spaces, space->process.parent_tgid, list_bytes(space) - before);
    return true;
}

/* Takes over one use of the file. */
static void append(struct sr_spaces *spaces, struct space *space, struct sr_mapping mapping)
{
    if (!mapping.file) {
        space->is_partial = true;
    } else if (space->mappings.count < MAX_MAPPINGS_PER_SPACE && reserve_mapping(spaces, space)) {
        space->mappings.items[space->mappings.count++] = mapping;
        if (mapping.file->id.inode) {
            space->process.files++;
            space->process.last_file_ns = SR_MAX(space->process.last_file_ns, mapping.born_ns);
        }
    } else {
        release_file(spaces, mapping.file);
    }
}

static bool is_live(const struct sr_mapping *mapping, int64_t time_ns)
{
    return mapping->born_ns <= time_ns && time_ns < mapping->died_ns;
}

static bool overlaps_any(const struct space *space, size_t count, uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < count; i++)
        if (space->mappings.items[i].start < end && start < space->mappings.items[i].end)
            return true;
    return false;
}

static void inherit(struct sr_spaces *spaces, struct space *child)
{
    const struct space *parent = space_at(spaces, child->forked_ns, child->process.parent_tgid);
    size_t known = child->mappings.count;

    child->is_partial = !parent || parent->is_partial;
    if (!parent || parent == child)
        return;
    for (size_t i = 0; i < parent->mappings.count; i++) {
        struct sr_mapping mapping = parent->mappings.items[i];

        if (!is_live(&mapping, child->forked_ns) ||
            overlaps_any(child, known, mapping.start, mapping.end))
            continue;
        mapping.died_ns = SR_NEVER;
        mapping.file->users++;
        append(spaces, child, mapping);
    }
}

void sr_spaces_fork(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, uint32_t parent_tgid)
{
    struct space *child;

    pthread_mutex_lock(&spaces->lock);
    child = begin_space(spaces, time_ns, tgid, parent_tgid);
    if (child) {
        child->forked_ns = time_ns;
        inherit(spaces, child);
    }
    pthread_mutex_unlock(&spaces->lock);
}

void sr_spaces_exec(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    pthread_mutex_lock(&spaces->lock);
    begin_space(spaces, time_ns, tgid, parent_of(newest_of(spaces, tgid)));
    pthread_mutex_unlock(&spaces->lock);
}

void sr_spaces_exit(struct sr_spaces *spaces, uint32_t tgid)
{
    struct space *space;

    pthread_mutex_lock(&spaces->lock);
    space = newest_of(spaces, tgid);
    if (space)
        space->may_be_gone = space->has_exited = true;
    pthread_mutex_unlock(&spaces->lock);
}

/* JIT compilers and loaders map, or change the protection of, the same code again and again. */
static bool is_same_code(const struct sr_mapping *old, const struct sr_mapping *new)
{
    if (!old->file->path[0] || !new->file->path[0])
        return old->file == new->file;
    return old->file == new->file && old->start - old->offset == new->start - new->offset;
}

/* Ends what a mapping replaces. False if it adds nothing. */
static bool make_room(struct sr_spaces *spaces, struct space *space, const struct sr_mapping *new)
{
    bool is_news = true;

    for (size_t i = space->mappings.count; i-- > 0;) {
        struct sr_mapping *old = &space->mappings.items[i];

        if (old->died_ns != SR_NEVER || old->start >= new->end || new->start >= old->end)
            continue;
        if (is_same_code(old, new)) {
            is_news &= new->start < old->start || new->end > old->end;
            /* The file may have been rewritten in between. */
            if (!is_news && new->start == old->start &&new->end == old->end)
                old->seen_ns = new->seen_ns;
            continue;
        }
        /* The rest of the old one may live on: /proc will tell, if an address falls there. */
        space->is_partial |= old->start < new->start || old->end > new->end;
        /* It will also tell if the file's code was only moved to huge pages. */
        if (old->file->id.inode && !new->file->path[0]) {
            space->is_partial = true;
            space->listed_ns = 0;
        }
        old->died_ns = new->born_ns;
        note_replacement(spaces, new->born_ns, sr_set_bit(space->process.tgid));
    }
    return is_news;
}

static struct sr_mapping make_mapping(struct sr_spaces *spaces, const struct space *space,
                                      const struct sr_new_mapping *from, int64_t born_ns,
                                      int64_t seen_ns)
{
    return (struct sr_mapping){.start = from->start,
                               .end = from->end,
                               .offset = from->offset,
                               .born_ns = born_ns,
                               .died_ns = SR_NEVER,
                               .seen_ns = seen_ns,
                               .file = intern_file(spaces, space, from)};
}

/* Nothing tells of an unmapping, so a process that keeps mapping code fills its list. */
static struct space *renew_if_full(struct sr_spaces *spaces, struct space *space, int64_t time_ns)
{
    uint32_t tgid = space->process.tgid;

    if (space->mappings.count < MAX_MAPPINGS_PER_SPACE || time_ns - space->born_ns < RENEWAL_NS)
        return space;
    space->lost_ns = time_ns;
    note_replacement(spaces, time_ns, sr_set_bit(tgid));
    space = begin_space(spaces, time_ns, tgid, parent_of(space));
    if (space)
        space->is_partial = space->may_be_gone = true;
    return space;
}

void sr_spaces_map(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                   const struct sr_new_mapping *mapping)
{
    struct space *space;

    pthread_mutex_lock(&spaces->lock);
    space = find_or_assume(spaces, time_ns, tgid);
    if (space)
        space = renew_if_full(spaces, space, time_ns);
    if (space) {
        struct sr_mapping new = make_mapping(spaces, space, mapping, time_ns, time_ns);

        if (!new.file) {
            space->lost_ns = time_ns;
            note_replacement(spaces, time_ns, sr_set_bit(tgid));
        } else if (make_room(spaces, space, &new)) {
            append(spaces, space, new);
        } else {
            release_file(spaces, new.file);
        }
    }
    pthread_mutex_unlock(&spaces->lock);
}

void sr_spaces_lose(struct sr_spaces *spaces, int64_t from_ns, int64_t to_ns)
{
    pthread_mutex_lock(&spaces->lock);
    for (size_t i = 0; i < spaces->newest.count; i++) {
        struct space *space = *(struct space **)sr_map_value_at(&spaces->newest, i);

        for (space->may_be_gone = true; space; space = space->older)
            space->lost_ns = SR_MIN(space->lost_ns, from_ns);
    }
    spaces->listening_ns = to_ns;
    note_replacement(spaces, from_ns, UINT64_MAX);
    pthread_mutex_unlock(&spaces->lock);
}

bool sr_spaces_is_partial(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct space *space;
    bool is_partial;

    pthread_mutex_lock(&spaces->lock);
    space = find_or_assume(spaces, time_ns, tgid);
    is_partial =
        space && space->is_partial && (!space->listed_ns || time_ns > space->listed_ns + SR_SECOND);
    pthread_mutex_unlock(&spaces->lock);
    return is_partial;
}

/* A mapping that we did not see come has been there since the last one in its place went. */
static int64_t free_since(const struct space *space, const struct sr_new_mapping *listed)
{
    int64_t since_ns = space->born_ns;

    for (size_t i = 0; i < space->mappings.count; i++) {
        const struct sr_mapping *known = &space->mappings.items[i];

        if (known->start < listed->end && listed->start < known->end) {
            /* The kernel merges neighbouring anonymous mappings. */
            bool is_part = !listed->path[0] && !known->file->path[0] &&
                           (listed->start < known->start || listed->end > known->end);

            if (!is_part)
                since_ns = SR_MAX(since_ns, known->died_ns);
        }
    }
    return since_ns;
}

/* Takes back what was known as anonymous, as of when it came. */
static void withdraw_copy(struct sr_spaces *spaces, struct space *space,
                          const struct sr_new_mapping *moved)
{
    for (size_t i = 0; i < space->mappings.count; i++) {
        struct sr_mapping *known = &space->mappings.items[i];

        if (known->died_ns == SR_NEVER && !known->file->path[0] && known->start >= moved->start &&
            known->end <= moved->end) {
            known->died_ns = known->born_ns;
            note_replacement(spaces, known->born_ns, sr_set_bit(space->process.tgid));
        }
    }
}

void sr_spaces_complete(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, int64_t listed_ns,
                        const struct sr_new_mapping *mappings, size_t count)
{
    struct space *space;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    if (space)
        space->listed_ns = listed_ns;
    if (space && count && space == space_at(spaces, listed_ns, tgid)) {
        space->is_partial = false;
        for (size_t i = 0; i < count; i++) {
            int64_t since_ns;

            if (mappings[i].is_moved)
                withdraw_copy(spaces, space, &mappings[i]);
            since_ns = free_since(space, &mappings[i]);
            if (since_ns != SR_NEVER)
                append(spaces, space,
                       make_mapping(spaces, space, &mappings[i], since_ns, listed_ns));
        }
    }
    pthread_mutex_unlock(&spaces->lock);
}

bool sr_spaces_origin(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                      uint32_t *parent_tgid, int64_t *fork_ns)
{
    struct space *space;
    bool found;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    found = space && space->is_partial && space->forked_ns;
    if (found) {
        *parent_tgid = space->process.parent_tgid;
        *fork_ns = space->forked_ns;
    }
    pthread_mutex_unlock(&spaces->lock);
    return found;
}

void sr_spaces_inherit(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct space *space;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    if (space && space->forked_ns)
        inherit(spaces, space);
    pthread_mutex_unlock(&spaces->lock);
}

bool sr_spaces_find(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, uint64_t address,
                    struct sr_mapping *mapping, struct sr_mapped_process *process)
{
    struct space *space;
    bool found = false;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    for (size_t i = 0; space && !found && i < space->mappings.count; i++) {
        const struct sr_mapping *candidate = &space->mappings.items[i];

        found =
            address >= candidate->start && address < candidate->end && is_live(candidate, time_ns);
        if (found) {
            *mapping = *candidate;
            *process = space->process;
        }
    }
    pthread_mutex_unlock(&spaces->lock);
    return found;
}

size_t sr_spaces_select(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                        bool (*is_wanted)(const char *path), struct sr_mapping *mappings,
                        size_t capacity)
{
    const struct space *space;
    size_t count = 0;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    for (size_t i = 0; space && count < capacity && i < space->mappings.count; i++)
        if (is_live(&space->mappings.items[i], time_ns) &&
            is_wanted(space->mappings.items[i].file->path))
            mappings[count++] = space->mappings.items[i];
    pthread_mutex_unlock(&spaces->lock);
    return count;
}

bool sr_spaces_is_current(struct sr_spaces *spaces, const struct sr_mapped_process *process)
{
    const struct space *space;
    bool is_current;

    pthread_mutex_lock(&spaces->lock);
    space = newest_of(spaces, process->tgid);
    is_current = space && space->process.serial == process->serial;
    pthread_mutex_unlock(&spaces->lock);
    return is_current;
}

int64_t sr_spaces_valid_until(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                              uint64_t mappings)
{
    int64_t until_ns = SR_NEVER;
    const struct space *space;

    pthread_mutex_lock(&spaces->lock);
    space = newest_of(spaces, tgid);
    while (space && space->born_ns > time_ns)
        space = space->older;
    if (space)
        until_ns = space->lost_ns;
    for (size_t i = 0; space && i < space->mappings.count; i++) {
        const struct sr_mapping *mapping = &space->mappings.items[i];

        if (mappings & sr_set_bit(mapping->start) && is_live(mapping, time_ns))
            until_ns = SR_MIN(until_ns, mapping->died_ns);
    }
    pthread_mutex_unlock(&spaces->lock);
    return until_ns;
}

int64_t sr_spaces_unreviewed_ns(struct sr_spaces *spaces)
{
    return spaces->unreviewed_ns;
}

uint64_t sr_spaces_begin_review(struct sr_spaces *spaces)
{
    uint64_t processes;

    pthread_mutex_lock(&spaces->lock);
    processes = spaces->next_review_set;
    spaces->next_review_set = 0;
    spaces->next_review_ns = SR_NEVER;
    pthread_mutex_unlock(&spaces->lock);
    return processes;
}

void sr_spaces_end_review(struct sr_spaces *spaces)
{
    pthread_mutex_lock(&spaces->lock);
    spaces->unreviewed_ns = spaces->next_review_ns;
    pthread_mutex_unlock(&spaces->lock);
}

static void prune_mappings(struct sr_spaces *spaces, struct space *space, int64_t before_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < space->mappings.count; i++) {
        if (space->mappings.items[i].died_ns < before_ns)
            release_file(spaces, space->mappings.items[i].file);
        else
            space->mappings.items[kept++] = space->mappings.items[i];
    }
    space->mappings.count = kept;
}

/* Whether all of it can go. A process can outlive its first thread, so the kernel is asked. */
static bool prune_chain(struct sr_spaces *spaces, struct space *space, int64_t before_ns)
{
    if (space->gone_ns < before_ns || space->lost_ns < before_ns)
        return true;
    if (space->may_be_gone && space->gone_ns == SR_NEVER) {
        if (kill((pid_t)space->process.tgid, 0) != 0 && errno == ESRCH)
            space->gone_ns = sr_clock_now_ns();
        else
            space->may_be_gone = space->has_exited;
    }
    prune_mappings(spaces, space, before_ns);
    while (space->older && space->born_ns >= before_ns)
        space = space->older;
    free_chain(spaces, space->older);
    space->older = NULL;
    return false;
}

void sr_spaces_prune(struct sr_spaces *spaces, int64_t before_ns)
{
    pthread_mutex_lock(&spaces->lock);
    before_ns = SR_MIN(before_ns, spaces->unreviewed_ns);
    for (size_t i = spaces->newest.count; i-- > 0;) {
        struct space *space = *(struct space **)sr_map_value_at(&spaces->newest, i);

        if (prune_chain(spaces, space, before_ns)) {
            sr_map_remove(&spaces->newest, &space->process.tgid);
            free_chain(spaces, space);
        }
    }
    pthread_mutex_unlock(&spaces->lock);
}

#include "record/stacks/spaces.h"

#include "record/host/clock.h"
#include "record/stacks/space.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define RENEWAL_NS (10 * SR_SECOND) /* Of a full space, in case all its mappings are in use. */

struct sr_spaces {
    pthread_mutex_t lock;
    struct sr_map newest; /* tgid -> struct sr_space * */
    struct sr_space_memory memory;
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
    spaces->newest = SR_MAP(uint32_t, struct sr_space *);
    sr_space_memory_init(&spaces->memory);
    spaces->unreviewed_ns = spaces->next_review_ns = SR_NEVER;
    return spaces;
}

void sr_spaces_free(struct sr_spaces *spaces)
{
    if (!spaces)
        return;
    for (size_t i = 0; i < spaces->newest.count; i++)
        sr_space_free(&spaces->memory, *(struct sr_space **)sr_map_value_at(&spaces->newest, i));
    sr_map_free(&spaces->newest);
    sr_space_memory_free(&spaces->memory);
    pthread_mutex_destroy(&spaces->lock);
    free(spaces);
}

static struct sr_space *newest_of(const struct sr_spaces *spaces, uint32_t tgid)
{
    struct sr_space **slot = sr_map_find(&spaces->newest, &tgid);

    return slot ? *slot : NULL;
}

/* Whether or not it could be trusted then. */
static struct sr_space *born_by(const struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct sr_space *space = newest_of(spaces, tgid);

    while (space && space->born_ns > time_ns)
        space = space->older;
    return space;
}

static struct sr_space *space_at(const struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct sr_space *space = born_by(spaces, time_ns, tgid);

    return space && time_ns < space->lost_ns ? space : NULL;
}

static void note_replacement(struct sr_spaces *spaces, int64_t time_ns, uint64_t processes)
{
    if (time_ns == SR_NEVER)
        return;
    spaces->next_review_set |= processes;
    spaces->next_review_ns = SR_MIN(spaces->next_review_ns, time_ns);
    if (time_ns < spaces->unreviewed_ns)
        spaces->unreviewed_ns = time_ns;
}

static struct sr_space *begin_space(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                                    uint32_t parent_tgid)
{
    struct sr_space *older = newest_of(spaces, tgid);
    struct sr_mapped_process process = {tgid, parent_tgid, ++spaces->serials, .files = 1};
    struct sr_space *space = sr_space_new(&spaces->memory, process, time_ns);
    struct sr_space **slot = space ? sr_map_put(&spaces->newest, &tgid) : NULL;

    if (!slot) {
        if (older)
            older->lost_ns = SR_MIN(older->lost_ns, time_ns);
        sr_space_free(&spaces->memory, space);
        return NULL;
    }
    space->older = older;
    return *slot = space;
}

/* 0 if it is not known. */
static uint32_t parent_of(const struct sr_space *space)
{
    return space ? space->process.parent_tgid : 0;
}

/* A process that has not forked or run a program since we began to listen. */
static struct sr_space *find_or_assume(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct sr_space *space = space_at(spaces, time_ns, tgid), *newest = newest_of(spaces, tgid);

    if (space || time_ns < spaces->listening_ns ||
        (newest && newest->born_ns >= spaces->listening_ns))
        return space;
    space = begin_space(spaces, spaces->listening_ns, tgid, 0);
    if (space)
        space->is_partial = space->may_be_gone = true;
    return space;
}

static void inherit(struct sr_spaces *spaces, struct sr_space *child)
{
    sr_space_inherit(&spaces->memory, child,
                     space_at(spaces, child->forked_ns, child->process.parent_tgid));
}

void sr_spaces_fork(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, uint32_t parent_tgid)
{
    struct sr_space *child;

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
    struct sr_space *space;

    pthread_mutex_lock(&spaces->lock);
    space = newest_of(spaces, tgid);
    if (space)
        space->may_be_gone = space->has_exited = true;
    pthread_mutex_unlock(&spaces->lock);
}

/* Nothing tells of an unmapping, so a process that keeps mapping code fills its list. */
static struct sr_space *renew_if_full(struct sr_spaces *spaces, struct sr_space *space,
                                      int64_t time_ns)
{
    uint32_t tgid = space->process.tgid;

    if (!sr_space_is_full(space) || time_ns - space->born_ns < RENEWAL_NS)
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
    struct sr_space *space;

    pthread_mutex_lock(&spaces->lock);
    space = find_or_assume(spaces, time_ns, tgid);
    if (space)
        space = renew_if_full(spaces, space, time_ns);
    if (space)
        note_replacement(spaces, sr_space_map(&spaces->memory, space, time_ns, mapping),
                         sr_set_bit(tgid));
    pthread_mutex_unlock(&spaces->lock);
}

void sr_spaces_lose(struct sr_spaces *spaces, int64_t from_ns, int64_t to_ns)
{
    pthread_mutex_lock(&spaces->lock);
    for (size_t i = 0; i < spaces->newest.count; i++) {
        struct sr_space *space = *(struct sr_space **)sr_map_value_at(&spaces->newest, i);

        for (space->may_be_gone = true; space; space = space->older)
            space->lost_ns = SR_MIN(space->lost_ns, from_ns);
    }
    spaces->listening_ns = to_ns;
    note_replacement(spaces, from_ns, UINT64_MAX);
    pthread_mutex_unlock(&spaces->lock);
}

bool sr_spaces_is_partial(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid)
{
    struct sr_space *space;
    bool is_partial;

    pthread_mutex_lock(&spaces->lock);
    space = find_or_assume(spaces, time_ns, tgid);
    is_partial =
        space && space->is_partial && (!space->listed_ns || time_ns > space->listed_ns + SR_SECOND);
    pthread_mutex_unlock(&spaces->lock);
    return is_partial;
}

void sr_spaces_complete(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, int64_t listed_ns,
                        const struct sr_new_mapping *mappings, size_t count)
{
    struct sr_space *space;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    if (space)
        space->listed_ns = listed_ns;
    if (space && count && space == space_at(spaces, listed_ns, tgid)) {
        space->is_partial = false;
        for (size_t i = 0; i < count; i++)
            note_replacement(spaces,
                             sr_space_add_listed(&spaces->memory, space, listed_ns, &mappings[i]),
                             sr_set_bit(tgid));
    }
    pthread_mutex_unlock(&spaces->lock);
}

bool sr_spaces_origin(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                      uint32_t *parent_tgid, int64_t *fork_ns)
{
    struct sr_space *space;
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
    struct sr_space *space;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    if (space && space->forked_ns)
        inherit(spaces, space);
    pthread_mutex_unlock(&spaces->lock);
}

bool sr_spaces_find(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, uint64_t address,
                    struct sr_mapping *mapping, struct sr_mapped_process *process)
{
    const struct sr_mapping *found;
    const struct sr_space *space;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    found = space ? sr_space_find(space, time_ns, address) : NULL;
    if (found) {
        *mapping = *found;
        *process = space->process;
    }
    pthread_mutex_unlock(&spaces->lock);
    return found != NULL;
}

size_t sr_spaces_select(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                        bool (*is_wanted)(const char *path), struct sr_mapping *mappings,
                        size_t capacity)
{
    const struct sr_space *space;
    size_t count = 0;

    pthread_mutex_lock(&spaces->lock);
    space = space_at(spaces, time_ns, tgid);
    if (space)
        count = sr_space_select(space, time_ns, is_wanted, mappings, capacity);
    pthread_mutex_unlock(&spaces->lock);
    return count;
}

bool sr_spaces_is_current(struct sr_spaces *spaces, const struct sr_mapped_process *process)
{
    const struct sr_space *space;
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
    const struct sr_space *space;

    pthread_mutex_lock(&spaces->lock);
    space = born_by(spaces, time_ns, tgid);
    if (space)
        until_ns = sr_space_valid_until(space, time_ns, mappings);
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

/* Whether all of it can go. A process can outlive its first thread, so the kernel is asked. */
static bool prune_chain(struct sr_spaces *spaces, struct sr_space *space, int64_t before_ns)
{
    if (space->gone_ns < before_ns || space->lost_ns < before_ns)
        return true;
    if (space->may_be_gone && space->gone_ns == SR_NEVER) {
        if (kill((pid_t)space->process.tgid, 0) != 0 && errno == ESRCH)
            space->gone_ns = sr_clock_now_ns();
        else
            space->may_be_gone = space->has_exited;
    }
    sr_space_prune(&spaces->memory, space, before_ns);
    while (space->older && space->born_ns >= before_ns)
        space = space->older;
    sr_space_free(&spaces->memory, space->older);
    space->older = NULL;
    return false;
}

void sr_spaces_prune(struct sr_spaces *spaces, int64_t before_ns)
{
    pthread_mutex_lock(&spaces->lock);
    before_ns = SR_MIN(before_ns, spaces->unreviewed_ns);
    for (size_t i = spaces->newest.count; i-- > 0;) {
        struct sr_space *space = *(struct sr_space **)sr_map_value_at(&spaces->newest, i);

        if (prune_chain(spaces, space, before_ns)) {
            sr_map_remove(&spaces->newest, &space->process.tgid);
            sr_space_free(&spaces->memory, space);
        }
    }
    pthread_mutex_unlock(&spaces->lock);
}

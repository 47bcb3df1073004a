#include "record/stacks/space.h"

#define MAX_MAPPINGS 4096

static size_t list_bytes(const struct sr_space *space)
{
    return space->mappings.capacity * sizeof(*space->mappings.items);
}

struct sr_space *sr_space_new(struct sr_space_memory *memory, struct sr_mapped_process process,
                              int64_t born_ns)
{
    struct sr_space *space =
        sr_space_memory_has_room(memory, process.parent_tgid, 0) ? malloc(sizeof(*space)) : NULL;

    if (!space)
        return NULL;
    *space = (struct sr_space){
        .process = process, .born_ns = born_ns, .lost_ns = SR_NEVER, .gone_ns = SR_NEVER};
    sr_space_memory_charge(memory, process.parent_tgid, sizeof(*space) + SR_SPACE_OVERHEAD_BYTES);
    return space;
}

void sr_space_free(struct sr_space_memory *memory, struct sr_space *space)
{
    while (space) {
        struct sr_space *older = space->older;

        for (size_t i = 0; i < space->mappings.count; i++)
            sr_mapped_file_release(memory, space->mappings.items[i].file);
        sr_space_memory_refund(memory, space->process.parent_tgid,
                               sizeof(*space) + SR_SPACE_OVERHEAD_BYTES + list_bytes(space));
        sr_array_free(&space->mappings);
        free(space);
        space = older;
    }
}

bool sr_space_is_full(const struct sr_space *space)
{
    return space->mappings.count >= MAX_MAPPINGS;
}

static bool reserve_mapping(struct sr_space_memory *memory, struct sr_space *space)
{
    size_t before = list_bytes(space);

    if (space->mappings.count < space->mappings.capacity)
        return true;
    if (!sr_space_memory_has_room(memory, space->process.parent_tgid, before) ||
        !sr_array_reserve(&space->mappings, 1)) {
        /* There may be room by the time that /proc is asked. */
        space->is_partial = true;
        return false;
    }
    sr_space_memory_charge(memory, space->process.parent_tgid, list_bytes(space) - before);
    return true;
}

/* Takes over one use of the file. */
static void append(struct sr_space_memory *memory, struct sr_space *space,
                   struct sr_mapping mapping)
{
    if (!mapping.file) {
        space->is_partial = true;
    } else if (!sr_space_is_full(space) && reserve_mapping(memory, space)) {
        space->mappings.items[space->mappings.count++] = mapping;
        if (mapping.file->id.inode) {
            space->process.files++;
            space->process.last_file_ns = SR_MAX(space->process.last_file_ns, mapping.born_ns);
        }
    } else {
        sr_mapped_file_release(memory, mapping.file);
    }
}

static bool is_live(const struct sr_mapping *mapping, int64_t time_ns)
{
    return mapping->born_ns <= time_ns && time_ns < mapping->died_ns;
}

static bool overlaps_any(const struct sr_space *space, size_t count, uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < count; i++)
        if (space->mappings.items[i].start < end && start < space->mappings.items[i].end)
            return true;
    return false;
}

void sr_space_inherit(struct sr_space_memory *memory, struct sr_space *child,
                      const struct sr_space *parent)
{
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
        append(memory, child, mapping);
    }
}

/* JIT compilers and loaders map, or change the protection of, the same code again and again. */
static bool is_same_code(const struct sr_mapping *old, const struct sr_mapping *new)
{
    if (!old->file->path[0] || !new->file->path[0])
        return old->file == new->file;
    return old->file == new->file && old->start - old->offset == new->start - new->offset;
}

/* Ends what a mapping replaces. False if it adds nothing. */
static bool end_replaced(struct sr_space *space, const struct sr_mapping *new, int64_t *replaced_ns)
{
    bool is_news = true;

    for (size_t i = space->mappings.count; i-- > 0;) {
        struct sr_mapping *old = &space->mappings.items[i];

        if (old->died_ns != SR_NEVER || old->start >= new->end || new->start >= old->end)
            continue;
        if (is_same_code(old, new)) {
            is_news &= new->start < old->start || new->end > old->end;
            /* The file may have been rewritten in between. */
            if (!is_news && old->start == new->start && old->end == new->end)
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
        *replaced_ns = old->died_ns = new->born_ns;
    }
    return is_news;
}

struct sr_mapping make_mapping(struct sr_space_memory *memory, const struct sr_space *space,
                               const struct sr_new_mapping *from, int64_t born_ns, int64_t seen_ns)
{
    return (struct sr_mapping){
        .start = from->start,
        .end = from->end,
        .offset = from->offset,
        .born_ns = born_ns,
        .died_ns = SR_NEVER,
        .seen_ns = seen_ns,
        .file = sr_mapped_file_hold(memory, space->process.parent_tgid, list_bytes(space), from)};
}

int64_t sr_space_map(struct sr_space_memory *memory, struct sr_space *space, int64_t time_ns,
                     const struct sr_new_mapping *mapping)
{
    struct sr_mapping new = make_mapping(memory, space, mapping, time_ns, time_ns);
    int64_t replaced_ns = SR_NEVER;

    if (!new.file)
        replaced_ns = space->lost_ns = time_ns;
    else if (end_replaced(space, &new, &replaced_ns))
        append(memory, space, new);
    else
        sr_mapped_file_release(memory, new.file);
    return replaced_ns;
}

/* A mapping that we did not see come has been there since the last one in its place went. */
static int64_t free_since(const struct sr_space *space, const struct sr_new_mapping *listed)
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

/* Takes back what was known as anonymous, as of when it came. Returns the earliest such time. */
static int64_t withdraw_copy(struct sr_space *space, const struct sr_new_mapping *moved)
{
    int64_t replaced_ns = SR_NEVER;

    for (size_t i = 0; i < space->mappings.count; i++) {
        struct sr_mapping *known = &space->mappings.items[i];

        if (known->died_ns == SR_NEVER && !known->file->path[0] && known->start >= moved->start &&
            known->end <= moved->end) {
            known->died_ns = known->born_ns;
            replaced_ns = SR_MIN(replaced_ns, known->born_ns);
        }
    }
    return replaced_ns;
}

int64_t sr_space_add_listed(struct sr_space_memory *memory, struct sr_space *space,
                            int64_t listed_ns, const struct sr_new_mapping *listed)
{
    int64_t replaced_ns = listed->is_moved ? withdraw_copy(space, listed) : SR_NEVER;
    int64_t since_ns = free_since(space, listed);

    if (since_ns != SR_NEVER)
        append(memory, space, make_mapping(memory, space, listed, since_ns, listed_ns));
    return replaced_ns;
}

void sr_space_prune(struct sr_space_memory *memory, struct sr_space *space, int64_t before_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < space->mappings.count; i++) {
        if (space->mappings.items[i].died_ns < before_ns)
            sr_mapped_file_release(memory, space->mappings.items[i].file);
        else
            space->mappings.items[kept++] = space->mappings.items[i];
    }
    space->mappings.count = kept;
}

const struct sr_mapping *sr_space_find(const struct sr_space *space, int64_t time_ns,
                                       uint64_t address)
{
    for (size_t i = 0; i < space->mappings.count; i++) {
        const struct sr_mapping *mapping = &space->mappings.items[i];

        if (address >= mapping->start && address < mapping->end && is_live(mapping, time_ns))
            return mapping;
    }
    return NULL;
}

size_t sr_space_select(const struct sr_space *space, int64_t time_ns,
                       bool (*is_wanted)(const char *path), struct sr_mapping *mappings,
                       size_t capacity)
{
    size_t count = 0;

    for (size_t i = 0; count < capacity && i < space->mappings.count; i++) {
        const struct sr_mapping *mapping = &space->mappings.items[i];

        if (is_live(mapping, time_ns) && is_wanted(mapping->file->path))
            mappings[count++] = *mapping;
    }
    return count;
}

int64_t sr_space_valid_until(const struct sr_space *space, int64_t time_ns, uint64_t mappings)
{
    int64_t until_ns = space->lost_ns;

    for (size_t i = 0; i < space->mappings.count; i++) {
        const struct sr_mapping *mapping = &space->mappings.items[i];

        if (mappings & sr_set_bit(mapping->start) && is_live(mapping, time_ns))
            until_ns = SR_MIN(until_ns, mapping->died_ns);
    }
    return until_ns;
}

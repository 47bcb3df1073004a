/* Names the variable that a futex is in, and reads the owner of one that was found with a sleeper.
 */
#include "record/objects/query_thread.h"

#include "record/host/clock.h"
#include "record/stacks/image.h"
#include "record/stacks/proc_maps.h"
#include "symbols/demangle.h"
#include "symbols/symtab.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#define LONGEST_NAMING_NS (100 * SR_MS) /* Of CPU time, for one batch. */

static void read_owner(struct sr_query *query)
{
    uint32_t words[SR_LOCK_WORDS];
    struct iovec local = {words, sizeof(words)};
    struct iovec remote = {(void *)sr_lock_words_at(&query->futex), sizeof(words)};

    if (process_vm_readv((pid_t)query->futex.local_tgid, &local, 1, &remote, 1, 0) == sizeof(words))
        query->holder = sr_lock_owner(&query->futex, words);
    query->time_ns = sr_clock_now_ns();
}

/* A file's variables follow its code. */
static const struct sr_new_mapping *code_before(const struct sr_proc_maps *maps, uint64_t address)
{
    const struct sr_new_mapping *found = NULL;

    for (size_t i = 0; i < maps->mappings.count && maps->mappings.items[i].start <= address; i++)
        if (maps->mappings.items[i].id.inode)
            found = &maps->mappings.items[i];
    return found;
}

static struct sr_image *open_image(const struct sr_new_mapping *code, uint32_t tgid)
{
    size_t size = strlen(code->path) + 1;
    struct sr_mapping mapping = {
        .start = code->start, .end = code->end, .file = calloc(1, sizeof(*mapping.file) + size)};
    struct sr_image *image;

    if (!mapping.file)
        return NULL;
    mapping.file->id = code->id;
    memcpy(mapping.file->path, code->path, size);
    image = sr_image_open_file(&mapping, &(struct sr_mapped_process){.tgid = tgid});
    free(mapping.file);
    return image;
}

/* Code need not start at a page's edge, as its mapping does, nor end at one. */
static bool find_linked_address(const struct sr_elf *elf, const struct sr_new_mapping *code,
                                uint64_t address, uint64_t *linked)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct sr_extent *segment = &elf->segments[i];

        if (elf->segment_is_code[i] && code->offset < segment->offset + segment->size &&
            segment->offset < code->offset + (code->end - code->start)) {
            *linked = address - code->start + code->offset - segment->offset + segment->address;
            return true;
        }
    }
    return false;
}

static char *name_in(const struct sr_image *image, uint64_t linked)
{
    const struct sr_elf *elf = &image->elf;
    uint64_t offset = 0;
    char *name = sr_demangle(sr_variable_at(&image->source, elf,
                                            elf->symtab.symbols.size ? &elf->symtab : &elf->dynsym,
                                            linked, &offset));
    char *longer;

    if (!name || !offset)
        return name;
    if (asprintf(&longer, "%s+0x%" PRIx64, name, offset) < 0)
        longer = NULL;
    free(name);
    return longer;
}

static void find_name(struct sr_query *query, const struct sr_proc_maps *maps)
{
    const struct sr_raw_futex *futex = &query->futex;
    const struct sr_new_mapping *program = code_before(maps, futex->code);
    const struct sr_new_mapping *code = code_before(maps, futex->address);
    struct sr_image *image;
    uint64_t linked;

    /* The process may have gone on to another program. */
    if (!program || !code || futex->code >= program->end || program->id.inode != futex->program)
        return;
    image = open_image(code, futex->local_tgid);
    if (image && find_linked_address(&image->elf, code, futex->address, &linked))
        query->name = name_in(image, linked);
    sr_image_release(image);
}

static int by_process_and_key(const void *left, const void *right)
{
    const struct sr_query *a = left, *b = right;

    if (a->tgid != b->tgid)
        return a->tgid < b->tgid ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

void sr_read_futexes(int fd, sr_queries *queries)
{
    int64_t limit_ns = sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + LONGEST_NAMING_NS;
    const struct sr_query *last = NULL;
    struct sr_proc_maps maps = {0};

    (void)fd;
    sr_array_sort(queries, by_process_and_key);
    for (size_t i = 0; i < queries->count; i++)
        if (queries->items[i].raw_flags & SR_RAW_UNREAD)
            read_owner(&queries->items[i]);
    for (size_t i = 0; i < queries->count; i++) {
        struct sr_query *query = &queries->items[i];

        if (!(query->raw_flags & SR_RAW_GLOBAL))
            continue;
        if (last && last->key == query->key) {
            query->name = last->name ? strdup(last->name) : NULL;
        } else if (sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID) > limit_ns) {
            break;
        } else {
            if (!last || last->tgid != query->tgid) {
                sr_proc_maps_free(&maps);
                sr_proc_maps_read(query->futex.local_tgid, &maps);
            }
            find_name(query, &maps);
        }
        query->is_answered = true;
        last = query;
    }
    sr_proc_maps_free(&maps);
}

/* Finds the process at the other end of an object, by going through every open file. */
#include "record/objects/query_thread.h"

#include "base/map.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#define FILES_PER_READ 1024

/* The two oldest processes that have one end. One of them may be the waiter's own. */
struct openers {
    struct opener {
        uint64_t started_ns;
        uint32_t tgid; /* 0 for none. */
    } oldest[2];
};

static void add_opener(struct openers *openers, struct opener opener)
{
    struct opener *oldest = openers->oldest;

    if (opener.tgid == oldest[0].tgid || opener.tgid == oldest[1].tgid)
        return;
    if (!oldest[0].tgid || opener.started_ns < oldest[0].started_ns) {
        oldest[1] = oldest[0];
        oldest[0] = opener;
    } else if (!oldest[1].tgid || opener.started_ns < oldest[1].started_ns) {
        oldest[1] = opener;
    }
}

static void note_file(const struct sr_map *wanted, const struct sr_raw_open_file *file)
{
    for (size_t i = 0; i < SR_COUNT(file->keys); i++) {
        struct openers *openers = file->keys[i] ? sr_map_find(wanted, &file->keys[i]) : NULL;

        if (openers)
            add_opener(openers, (struct opener){file->started_ns, file->tgid});
    }
}

/* Reads give whole records, since they ask for a whole number of them. */
static bool scan(int link, const struct sr_map *wanted)
{
    struct sr_raw_open_file files[FILES_PER_READ];
    int fd = bpf_iter_create(link);
    ssize_t bytes;

    if (fd < 0)
        return false;
    while ((bytes = read(fd, files, sizeof(files))) > 0 ||
           (bytes < 0 && (errno == EAGAIN || errno == EINTR)))
        for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(*files); i++)
            note_file(wanted, &files[i]);
    close(fd);
    return bytes == 0;
}

static void answer(struct sr_query *query, const struct sr_map *wanted)
{
    query->is_answered = true;
    for (int key = 0; key < SR_PEER_KEYS && !query->holder; key++) {
        const struct openers *openers = sr_map_find(wanted, &query->peers[key]);
        const struct opener *oldest = openers->oldest;

        query->holder = oldest[oldest[0].tgid == query->tgid && oldest[1].tgid].tgid;
        query->flags = (oldest[1].tgid ? SR_OBJECT_SHARED : 0) |
                       (key != SR_PEER_EXACT && query->holder ? SR_OBJECT_LISTENER : 0);
    }
}

void sr_find_peers(int fd, sr_queries *queries)
{
    struct sr_map wanted = SR_MAP(uint64_t, struct openers);
    bool has_memory = true;

    for (size_t i = 0; i < queries->count; i++)
        for (int key = 0; key < SR_PEER_KEYS; key++)
            has_memory &= sr_map_put(&wanted, &queries->items[i].peers[key]) != NULL;
    if (has_memory && scan(fd, &wanted))
        for (size_t i = 0; i < queries->count; i++)
            answer(&queries->items[i], &wanted);
    sr_map_free(&wanted);
}

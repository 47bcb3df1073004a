#include "record/stacks/namer.h"

#include "base/array.h"
#include "symbols/debug_file.h"
#include "symbols/functions.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_REQUESTS 65536
#define QUICK_REQUESTS 256
#define MAX_WAITING_IMAGES 256 /* Each holds a descriptor. */
#define MAX_TABLES 48
#define MAX_TABLE_BYTES (16U << 20)
#define IDLE_NS (10 * SR_SECOND)

struct name_request {
    struct sr_image *image;
    uint64_t address;
    uint32_t frame;
};

typedef SR_ARRAY(struct name_request) request_list;

/* The names of one image. */
struct symbol_table {
    struct sr_image *image;
    int64_t used_ns;
    struct sr_functions *names;
};

struct sr_namer {
    struct sr_dict_link *link;
    struct sr_thread_handle thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    request_list requests;
    SR_ARRAY(struct sr_image *) waiting; /* The requests' images, each with one use. */
    bool stopping;
    int nice;
    _Atomic pid_t lowered_tid; /* The thread's, while its priority is lowered. */
    bool is_busy, is_awaited;
    SR_ARRAY(struct symbol_table) tables; /* For whoever set `is_busy`, like the next. */
    bool has_freed;
};

static bool hold_image(struct sr_namer *namer, struct sr_image *image)
{
    for (size_t i = namer->waiting.count; i-- > 0;)
        if (namer->waiting.items[i] == image)
            return true;
    return namer->waiting.count < MAX_WAITING_IMAGES &&
           sr_array_push(&namer->waiting, sr_image_hold(image));
}

bool sr_namer_request(struct sr_namer *namer, struct sr_image *image, uint64_t address,
                      uint32_t frame)
{
    bool taken;

    pthread_mutex_lock(&namer->lock);
    taken = namer->requests.count < MAX_REQUESTS && hold_image(namer, image) &&
            sr_array_push(&namer->requests, (struct name_request){image, address, frame});
    pthread_mutex_unlock(&namer->lock);
    return taken;
}

static void close_table(struct sr_namer *namer, size_t index)
{
    struct symbol_table *table = &namer->tables.items[index];

    sr_functions_free(table->names);
    sr_image_release(table->image);
    *table = namer->tables.items[--namer->tables.count];
    namer->has_freed = true;
}

static size_t size_of(const struct symbol_table *table)
{
    return table->names ? sr_functions_size_bytes(table->names) : 0;
}

/* Until they fit. */
static void close_oldest(struct sr_namer *namer)
{
    while (namer->tables.count) {
        size_t oldest = 0, bytes = 0;

        for (size_t i = 0; i < namer->tables.count; i++) {
            bytes += size_of(&namer->tables.items[i]);
            if (namer->tables.items[i].used_ns < namer->tables.items[oldest].used_ns)
                oldest = i;
        }
        if (namer->tables.count < MAX_TABLES && bytes < MAX_TABLE_BYTES)
            return;
        close_table(namer, oldest);
    }
}

static void restore_priority(struct sr_namer *namer)
{
    pid_t tid = atomic_exchange(&namer->lowered_tid, 0);

    if (tid)
        setpriority(PRIO_PROCESS, (id_t)tid, namer->nice);
}

/* In our own root, and then in the process's, which may be a container's. */
static int open_debug_file(const struct sr_image *image)
{
    char root[32];
    int fd;

    if (image->elf.symtab.symbols.size)
        return -1;
    fd = sr_debug_file_open(&image->source, &image->elf, "", image->path);
    if (fd >= 0 || !image->tgid)
        return fd;
    snprintf(root, sizeof(root), "/proc/%u/root", image->tgid);
    return sr_debug_file_open(&image->source, &image->elf, root, image->path);
}

/* Rec's threads outrank the workload, which must not wait for as long as this can take. Only for
 * this: a thread that holds the dictionary's lock must be as urgent as the drain. */
static struct sr_functions *load_at_low_priority(struct sr_namer *namer,
                                                 const struct sr_image *image)
{
    struct sr_functions *functions;

    pthread_mutex_lock(&namer->lock);
    if (!namer->stopping && namer->nice < 0) {
        namer->lowered_tid = gettid();
        setpriority(PRIO_PROCESS, (id_t)namer->lowered_tid, 0);
    }
    pthread_mutex_unlock(&namer->lock);
    functions = sr_functions_open(&image->source, &image->elf, open_debug_file(image));
    restore_priority(namer);
    return functions;
}

static struct symbol_table *find_table(struct sr_namer *namer, const struct sr_image *image)
{
    for (size_t i = 0; i < namer->tables.count; i++)
        if (namer->tables.items[i].image == image)
            return &namer->tables.items[i];
    return NULL;
}

static struct symbol_table *open_table(struct sr_namer *namer, struct sr_image *image)
{
    struct symbol_table table = {0};

    close_oldest(namer);
    if (!sr_array_reserve(&namer->tables, 1))
        return NULL;
    table.image = sr_image_hold(image);
    table.names = load_at_low_priority(namer, image);
    namer->tables.items[namer->tables.count] = table;
    return &namer->tables.items[namer->tables.count++];
}

static void name_one(struct sr_namer *namer, struct symbol_table *table,
                     struct name_request request)
{
    char *name = table->names ? sr_functions_name(table->names, request.address) : NULL;

    if (name && sr_image_is_intact(table->image))
        sr_link_name_frame(namer->link, request.frame, name);
    free(name);
}

static void name_in_image(struct sr_namer *namer, struct sr_image *image,
                          const request_list *requests)
{
    struct symbol_table *table = find_table(namer, image);

    if (!table && !(table = open_table(namer, image)))
        return;
    table->used_ns = sr_clock_now_ns();
    for (size_t i = 0; i < requests->count; i++)
        if (requests->items[i].image == image)
            name_one(namer, table, requests->items[i]);
}

/* Called with the lock, which it drops meanwhile. */
static void name_batch(struct sr_namer *namer)
{
    request_list requests = namer->requests;
    struct sr_image **images = namer->waiting.items;
    size_t image_count = namer->waiting.count;

    namer->is_busy = true;
    namer->requests = (request_list){0};
    namer->waiting.items = NULL;
    sr_array_free(&namer->waiting);
    pthread_mutex_unlock(&namer->lock);
    for (size_t i = 0; i < image_count; i++) {
        name_in_image(namer, images[i], &requests);
        sr_image_release(images[i]);
    }
    free(images);
    sr_array_free(&requests);
    pthread_mutex_lock(&namer->lock);
    namer->is_busy = false;
}

static bool is_quick_work(struct sr_namer *namer)
{
    for (size_t i = 0; i < namer->waiting.count; i++)
        if (!find_table(namer, namer->waiting.items[i]))
            return false;
    return namer->requests.count <= QUICK_REQUESTS;
}

void sr_namer_attend(struct sr_namer *namer)
{
    if (!namer)
        return;
    pthread_mutex_lock(&namer->lock);
    if (namer->requests.count && !namer->is_busy && !namer->stopping && is_quick_work(namer))
        name_batch(namer);
    if (namer->requests.count || namer->is_awaited)
        pthread_cond_signal(&namer->changed);
    pthread_mutex_unlock(&namer->lock);
}

static void tend_tables(struct sr_namer *namer)
{
    int64_t now_ns = sr_clock_now_ns();

    for (size_t i = namer->tables.count; i-- > 0;)
        if (now_ns - namer->tables.items[i].used_ns > IDLE_NS)
            close_table(namer, i);
    /* Tables of many sizes come and go, and would leave the heap full of holes. */
    if (namer->has_freed)
        malloc_trim(0);
    namer->has_freed = false;
}

static void *run(void *argument)
{
    struct sr_namer *namer = argument;
    int64_t tend_ns = 0;

    sr_pace_begin();
    pthread_mutex_lock(&namer->lock);
    while (!namer->stopping || namer->requests.count || namer->is_busy) {
        int64_t now_ns = sr_clock_now_ns();

        namer->is_awaited = namer->is_busy;
        if (namer->is_busy) {
            sr_condition_wait(&namer->changed, &namer->lock, SR_NO_DEADLINE);
        } else if (now_ns >= tend_ns) {
            namer->is_busy = true;
            pthread_mutex_unlock(&namer->lock);
            tend_tables(namer);
            tend_ns = sr_clock_now_ns() + SR_SECOND;
            pthread_mutex_lock(&namer->lock);
            namer->is_busy = false;
        } else if (namer->requests.count) {
            name_batch(namer);
        } else {
            sr_condition_wait(&namer->changed, &namer->lock,
                              namer->tables.count ? tend_ns : now_ns + 60 * SR_SECOND);
        }
    }
    pthread_mutex_unlock(&namer->lock);
    tend_tables(namer);
    return NULL;
}

bool sr_namer_start(struct sr_dict_link *link, struct sr_namer **out, struct sr_error *err)
{
    struct sr_namer *namer = calloc(1, sizeof(*namer));

    if (!namer)
        return sr_fail_memory(err);
    namer->link = link;
    namer->nice = getpriority(PRIO_PROCESS, 0);
    pthread_mutex_init(&namer->lock, NULL);
    sr_condition_init(&namer->changed);
    if (!sr_thread_begin(&namer->thread, "rec-names", run, namer, err)) {
        sr_namer_free(namer);
        return false;
    }
    *out = namer;
    return true;
}

bool sr_namer_stop(struct sr_namer *namer, int64_t deadline_ns)
{
    if (!namer)
        return true;
    pthread_mutex_lock(&namer->lock);
    namer->stopping = true;
    pthread_cond_signal(&namer->changed);
    pthread_mutex_unlock(&namer->lock);
    restore_priority(namer);
    return sr_thread_await(&namer->thread, deadline_ns);
}

void sr_namer_free(struct sr_namer *namer)
{
    if (!namer)
        return;
    while (namer->tables.count)
        close_table(namer, 0);
    for (size_t i = 0; i < namer->waiting.count; i++)
        sr_image_release(namer->waiting.items[i]);
    sr_array_free(&namer->tables);
    sr_array_free(&namer->waiting);
    sr_array_free(&namer->requests);
    pthread_cond_destroy(&namer->changed);
    pthread_mutex_destroy(&namer->lock);
    free(namer);
}

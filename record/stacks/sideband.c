#include "record/stacks/sideband.h"

#include "base/array.h"
#include "record/host/clock.h"
#include "record/stacks/listers.h"
#include "record/stacks/proc_maps.h"

#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define ALL_RINGS_BYTES (16U << 20)
#define MIN_RING_BYTES (64U << 10)
#define MAX_RING_BYTES (512U << 10)
/* How long mappings are trusted while a CPU has no ring, and changes them unseen. */
#define UNHEARD_TRUST_NS SR_SECOND
#define MAX_RECORD_BYTES (PATH_MAX + 256)

struct ring {
    int fd;
    struct perf_event_mmap_page *page; /* NULL if the CPU is not listened to. */
};

/* Each record ends with its time. */
union sideband_record {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        uint32_t tgid, parent_tgid, tid, parent_tid;
    } task;
    struct {
        struct perf_event_header header;
        uint32_t tgid, tid;
        uint64_t start, size, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
        char path[PATH_MAX];
    } map;
    struct {
        struct perf_event_header header;
        uint64_t start;
        uint32_t size;
        uint16_t type, flags;
        char name[SR_KERNEL_NAME_BYTES];
    } program;
    char bytes[MAX_RECORD_BYTES];
};

struct arrival {
    int64_t time_ns;
    uint64_t position;
    uint32_t cpu, size;
};

struct sr_sideband {
    pthread_mutex_t lock; /* Taken before that of the spaces. */
    struct sr_spaces *spaces;
    struct sr_kernel_symbols *symbols;
    struct sr_listers *listers;
    int epoll_fd;
    size_t page_bytes, ring_bytes;
    _Atomic int64_t current_ns;
    int64_t next_doubt_ns; /* 0 while every online CPU has a ring. */
    SR_ARRAY(struct arrival) arrivals;
    uint32_t cpu_count;
    struct ring rings[];
};

static void close_ring(struct sr_sideband *sideband, struct ring *ring)
{
    if (!ring->page)
        return;
    munmap(ring->page, sideband->page_bytes + sideband->ring_bytes);
    close(ring->fd);
    ring->page = NULL;
}

/* Without build ids: asking for them makes some kernels corrupt the records of a perf that runs
 * at the same time. */
static bool open_ring(struct sr_sideband *sideband, uint32_t cpu)
{
    struct perf_event_attr attributes = {.size = sizeof(attributes),
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .sample_type = PERF_SAMPLE_TIME,
                                         .sample_id_all = 1,
                                         .mmap = 1,
                                         .mmap2 = 1,
                                         .comm = 1,
                                         .comm_exec = 1,
                                         .task = 1,
                                         .ksymbol = 1,
                                         .use_clockid = 1,
                                         .clockid = CLOCK_MONOTONIC,
                                         .watermark = 1,
                                         .wakeup_watermark = (uint32_t)sideband->ring_bytes / 8};
    int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    struct epoll_event wakeup = {.events = EPOLLIN | EPOLLET};
    void *memory;

    if (fd < 0)
        return false;
    memory = mmap(NULL, sideband->page_bytes + sideband->ring_bytes, PROT_READ | PROT_WRITE,
                  MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        int cause = errno;

        close(fd);
        errno = cause;
        return false;
    }
    epoll_ctl(sideband->epoll_fd, EPOLL_CTL_ADD, fd, &wakeup);
    sideband->rings[cpu] = (struct ring){fd, memory};
    return true;
}

static void ask_proc(void *context, int64_t time_ns, uint32_t tgid)
{
    struct sr_sideband *sideband = context;
    struct sr_proc_maps maps = {0};
    int64_t listed_ns;

    sr_proc_maps_read(tgid, &maps);
    listed_ns = sr_clock_now_ns();
    sr_sideband_catch_up(sideband, listed_ns);
    sr_spaces_complete(sideband->spaces, time_ns, tgid, listed_ns, maps.mappings.items,
                       maps.mappings.count);
    sr_proc_maps_free(&maps);
}

bool sr_sideband_open(struct sr_spaces *spaces, struct sr_kernel_symbols *symbols,
                      uint32_t cpu_count, int epoll_fd, struct sr_sideband **out,
                      struct sr_error *err)
{
    struct sr_sideband *sideband = calloc(1, sizeof(*sideband) + cpu_count * sizeof(struct ring));

    if (!sideband)
        return sr_fail_memory(err);
    pthread_mutex_init(&sideband->lock, NULL);
    sideband->listers = sr_listers_new(ask_proc, sideband);
    if (!sideband->listers) {
        sr_sideband_close(sideband);
        return sr_fail_memory(err);
    }
    sideband->spaces = spaces;
    sideband->symbols = symbols;
    sideband->epoll_fd = epoll_fd;
    sideband->cpu_count = cpu_count;
    sideband->page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    /* Half of the most stays within what an unprivileged user may lock. */
    sideband->ring_bytes = geteuid() ? MAX_RING_BYTES / 2 : MAX_RING_BYTES;
    while (sideband->ring_bytes > MIN_RING_BYTES &&
           sideband->ring_bytes * cpu_count > ALL_RINGS_BYTES)
        sideband->ring_bytes /= 2;
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
        if (!open_ring(sideband, cpu) && errno != ENODEV) {
            sr_error_set_errno(err, "perf_event_open");
            sr_sideband_close(sideband);
            return false;
        }
    }
    sideband->current_ns = sr_clock_now_ns();
    *out = sideband;
    return true;
}

bool sr_sideband_stop(struct sr_sideband *sideband, int64_t deadline_ns)
{
    return !sideband || sr_listers_stop(sideband->listers, deadline_ns);
}

void sr_sideband_close(struct sr_sideband *sideband)
{
    if (!sideband)
        return;
    for (uint32_t cpu = 0; cpu < sideband->cpu_count; cpu++)
        close_ring(sideband, &sideband->rings[cpu]);
    sr_listers_free(sideband->listers);
    sr_array_free(&sideband->arrivals);
    pthread_mutex_destroy(&sideband->lock);
    free(sideband);
}

static void copy_out(const struct sr_sideband *sideband, uint32_t cpu, uint64_t position,
                     void *bytes, size_t size)
{
    const char *data = (const char *)sideband->rings[cpu].page + sideband->page_bytes;
    size_t at = position % sideband->ring_bytes, first = SR_MIN(size, sideband->ring_bytes - at);

    memcpy(bytes, data + at, first);
    memcpy((char *)bytes + first, data, size - first);
}

/* Lists a ring's records until `now_ns`: a later one may follow from one that another ring has yet
 * to show. False if some may have been lost, which the kernel would say only with the next. */
static bool list_arrivals(struct sr_sideband *sideband, uint32_t cpu, int64_t now_ns)
{
    struct perf_event_mmap_page *page = sideband->rings[cpu].page;
    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
    struct arrival arrival = {.cpu = cpu, .position = page->data_tail};
    bool had_room = head - arrival.position + MAX_RECORD_BYTES < sideband->ring_bytes;

    for (; arrival.position < head; arrival.position += arrival.size) {
        struct perf_event_header header;

        copy_out(sideband, cpu, arrival.position, &header, sizeof(header));
        arrival.size = header.size;
        if (arrival.size < sizeof(header) + sizeof(arrival.time_ns))
            return false;
        copy_out(sideband, cpu, arrival.position + arrival.size - sizeof(arrival.time_ns),
                 &arrival.time_ns, sizeof(arrival.time_ns));
        if (arrival.time_ns > now_ns)
            break;
        if (!sr_array_push(&sideband->arrivals, arrival))
            return false;
    }
    return had_room;
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    if (a->cpu != b->cpu)
        return a->cpu < b->cpu ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void apply_mapping(struct sr_sideband *sideband, int64_t time_ns,
                          union sideband_record *record)
{
    struct sr_new_mapping mapping = {
        .start = record->map.start,
        .end = record->map.start + record->map.size,
        .offset = record->map.offset,
        .id = {makedev(record->map.major, record->map.minor), record->map.inode,
               record->map.generation},
    };

    record->map.path[PATH_MAX - 1] = '\0';
    sr_mapping_set_path(&mapping, record->map.path);
    sr_spaces_map(sideband->spaces, time_ns, record->map.tgid, &mapping);
}

static void apply_program(struct sr_sideband *sideband, const union sideband_record *record)
{
    bool has_gone = record->program.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;

    if (sideband->symbols)
        sr_kernel_symbols_note_program(sideband->symbols, record->program.start,
                                       record->program.size,
                                       has_gone ? NULL : record->program.name);
}

static void apply(struct sr_sideband *sideband, const struct arrival *arrival)
{
    union sideband_record record;
    uint32_t tgid;

    copy_out(sideband, arrival->cpu, arrival->position, &record,
             SR_MIN(arrival->size, sizeof(record)));
    tgid = record.task.tgid;
    if (record.header.type == PERF_RECORD_KSYMBOL)
        apply_program(sideband, &record);
    else if (!tgid || tgid > INT32_MAX) /* Outside our pid namespace, or reaped. */
        return;
    else if (record.header.type == PERF_RECORD_MMAP2)
        apply_mapping(sideband, arrival->time_ns, &record);
    else if (record.header.type == PERF_RECORD_FORK && tgid == record.task.tid)
        sr_spaces_fork(sideband->spaces, arrival->time_ns, tgid, record.task.parent_tgid);
    else if (record.header.type == PERF_RECORD_EXIT && tgid == record.task.tid)
        sr_spaces_exit(sideband->spaces, tgid);
    else if (record.header.type == PERF_RECORD_COMM &&
             record.header.misc & PERF_RECORD_MISC_COMM_EXEC)
        sr_spaces_exec(sideband->spaces, arrival->time_ns, tgid);
}

static void read_rings(struct sr_sideband *sideband)
{
    int64_t now_ns = sr_clock_now_ns(), lost_from_ns = SR_NEVER;

    sideband->arrivals.count = 0;
    for (uint32_t cpu = 0; cpu < sideband->cpu_count; cpu++) {
        size_t before = sideband->arrivals.count;

        if (!sideband->rings[cpu].page || list_arrivals(sideband, cpu, now_ns))
            continue;
        lost_from_ns = SR_MIN(lost_from_ns,
                              sideband->arrivals.count > before
                                  ? sideband->arrivals.items[sideband->arrivals.count - 1].time_ns
                                  : sideband->current_ns);
    }
    if (sideband->next_doubt_ns && now_ns >= sideband->next_doubt_ns) {
        lost_from_ns = SR_MIN(lost_from_ns, sideband->next_doubt_ns);
        sideband->next_doubt_ns = now_ns + UNHEARD_TRUST_NS;
    }
    sr_array_sort(&sideband->arrivals, compare_arrivals);
    for (size_t i = 0; i < sideband->arrivals.count; i++)
        apply(sideband, &sideband->arrivals.items[i]);
    for (size_t i = 0; i < sideband->arrivals.count; i++) {
        const struct arrival *arrival = &sideband->arrivals.items[i];
        struct perf_event_mmap_page *page = sideband->rings[arrival->cpu].page;

        __atomic_store_n(&page->data_tail, page->data_tail + arrival->size, __ATOMIC_RELEASE);
    }
    if (lost_from_ns != SR_NEVER)
        sr_spaces_lose(sideband->spaces, lost_from_ns, sr_clock_now_ns());
    sideband->current_ns = now_ns;
}

void sr_sideband_catch_up(struct sr_sideband *sideband, int64_t time_ns)
{
    if (time_ns <= sideband->current_ns)
        return;
    pthread_mutex_lock(&sideband->lock);
    if (time_ns > sideband->current_ns)
        read_rings(sideband);
    pthread_mutex_unlock(&sideband->lock);
}

/* An event dies with its CPU. What ran there since it came back went unseen. */
bool sr_sideband_add_cpu(struct sr_sideband *sideband, uint32_t cpu)
{
    bool is_heard;

    if (cpu >= sideband->cpu_count)
        return true;
    pthread_mutex_lock(&sideband->lock);
    read_rings(sideband);
    close_ring(sideband, &sideband->rings[cpu]);
    is_heard = open_ring(sideband, cpu) || errno == ENODEV;
    if (!is_heard)
        sideband->next_doubt_ns = sr_clock_now_ns() + UNHEARD_TRUST_NS;
    sr_spaces_lose(sideband->spaces, sideband->current_ns, sr_clock_now_ns());
    pthread_mutex_unlock(&sideband->lock);
    return is_heard;
}

void sr_sideband_prepare(struct sr_sideband *sideband, int64_t time_ns, uint32_t tgid)
{
    uint32_t parent_tgid;
    int64_t fork_ns;

    sr_sideband_catch_up(sideband, time_ns);
    if (!sr_spaces_is_partial(sideband->spaces, time_ns, tgid))
        return;
    sr_listers_run(sideband->listers, time_ns, tgid);
    if (!sr_spaces_origin(sideband->spaces, time_ns, tgid, &parent_tgid, &fork_ns))
        return;
    if (parent_tgid && sr_spaces_is_partial(sideband->spaces, fork_ns, parent_tgid))
        sr_listers_run(sideband->listers, fork_ns, parent_tgid);
    sr_spaces_inherit(sideband->spaces, time_ns, tgid);
}

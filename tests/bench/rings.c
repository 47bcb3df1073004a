/* Times rec's drain, sort, encode and write path without a kernel: the events of a trace, such as
 * gentrace's, go into one simulated ring for each CPU, as the hooks would put them there.
 * Prints events for each second of CPU time; filling the rings is not timed.
 * Usage: rings INPUT OUTPUT THREADS */
#include "base/units.h"
#include "format/reader.h"
#include "record/capture/drain.h"
#include "record/capture/thread_pool.h"

#include <string.h>
#include <time.h>

/* As in rec. */
#define RING_BYTES (1U << 20)
#define ROUND_NS (250 * SR_MS)
#define ROUND_EVENTS_PER_LANE 131072
#define FILL_MARK_BYTES (RING_BYTES / 4)

#define KERNEL_ADDRESS(id) (UINT64_C(0xffff888000000000) + 64 * (uint64_t)(id))

union record {
    struct sr_raw_head head;
    struct sr_raw_switch switched;
    struct sr_raw_waking waking;
    struct sr_raw_pair pair;
    struct sr_raw_work work;
    struct sr_raw_lock_begin lock_begin;
    struct sr_raw_lock_end lock_end;
};

struct ring {
    _Alignas(64) uint64_t consumed;
    _Alignas(64) uint64_t produced;
    /* Room for one record past the end stands in for the kernel's second mapping. */
    _Alignas(64) uint8_t data[RING_BYTES + 2 * sizeof(union record)];
};

struct bench {
    struct sr_reader *reader;
    struct sr_names names;
    struct sr_drain drain;
    struct sr_thread_pool *pool;
    struct sr_lane *lanes;
    struct ring *rings;
    unsigned lane_count;
    uint64_t fed, fed_before_round;
    int64_t cpu_ns;
};

/* Returns the record's size, or 0 for an event that hooks do not send as such. */
static size_t make_record(const struct sr_event *event, union record *out)
{
    struct sr_raw_head head = {(uint64_t)event->time_ns, event->words[0], (uint16_t)event->cpu,
                               (uint8_t)event->type, 0};

    switch (event->type) {
    case SR_EVENT_SWITCH:
        out->switched = (struct sr_raw_switch){
            head, event->switched.next_tid, head.cpu, (uint8_t)event->switched.state, 0, {0}};
        out->head.flags = (uint8_t)event->switched.flags;
        return sizeof(out->switched);
    case SR_EVENT_WAKING:
        out->waking = (struct sr_raw_waking){head,
                                             event->waking.waker_tid,
                                             (uint16_t)event->waking.target_cpu,
                                             (uint8_t)event->waking.context,
                                             0,
                                             {0}};
        out->head.flags = (uint8_t)event->waking.flags;
        return sizeof(out->waking);
    case SR_EVENT_WAKEUP:
    case SR_EVENT_MIGRATE:
        out->pair = (struct sr_raw_pair){head, event->words[1], event->words[2]};
        return sizeof(out->pair);
    case SR_EVENT_WORK_QUEUE:
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
        out->work = (struct sr_raw_work){head, KERNEL_ADDRESS(event->work.work), KERNEL_ADDRESS(0)};
        return sizeof(out->work);
    case SR_EVENT_LOCK_BEGIN:
        out->lock_begin = (struct sr_raw_lock_begin){head,
                                                     KERNEL_ADDRESS(event->lock.lock),
                                                     event->lock.owner_tid,
                                                     (uint16_t)event->lock.flags,
                                                     0,
                                                     0,
                                                     {0}};
        return sizeof(out->lock_begin);
    case SR_EVENT_LOCK_END:
        out->lock_end = (struct sr_raw_lock_end){head, KERNEL_ADDRESS(event->lock.lock)};
        return sizeof(out->lock_end);
    default:
        out->head = head;
        return event->type >= SR_EVENT_IRQ_ENTRY && event->type <= SR_EVENT_SOFTIRQ_EXIT
                   ? sizeof(head)
                   : 0;
    }
}

static int64_t process_cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * SR_SECOND + now.tv_nsec;
}

static void drain_lane(void *context, unsigned lane)
{
    struct bench *bench = context;

    sr_lane_drain(&bench->lanes[lane], &bench->drain);
}

static bool drain(struct bench *bench, int64_t now_ns, bool ends_round, struct sr_error *err)
{
    int64_t begin_ns = process_cpu_ns();

    bench->drain.now_ns = now_ns;
    sr_thread_pool_run(bench->pool, drain_lane, bench);
    for (unsigned lane = 0; lane < bench->lane_count; lane++) {
        if (bench->lanes[lane].failed)
            return sr_fail(err, SR_SYSTEM, "%s", bench->lanes[lane].error.message);
    }
    if (ends_round) {
        bench->drain.watermark_ns = now_ns;
        bench->fed_before_round = bench->fed;
        if (!sr_writer_end_round(bench->drain.writer, now_ns, err))
            return false;
    }
    bench->cpu_ns += process_cpu_ns() - begin_ns;
    return true;
}

static bool feed(struct bench *bench, const struct sr_event *event, struct sr_error *err)
{
    union record record;
    uint32_t size = event->cpu == SR_NO_CPU ? 0 : (uint32_t)make_record(event, &record);
    struct ring *ring;
    bool ends_round;

    if (!size || event->time_ns < bench->drain.start_ns)
        return true;
    ring = &bench->rings[event->cpu];
    ends_round =
        event->time_ns - bench->drain.watermark_ns >= ROUND_NS ||
        bench->fed - bench->fed_before_round >= (uint64_t)ROUND_EVENTS_PER_LANE * bench->lane_count;
    if ((ends_round || ring->produced - ring->consumed >= FILL_MARK_BYTES) &&
        !drain(bench, event->time_ns, ends_round, err))
        return false;
    memcpy(ring->data + ring->produced % RING_BYTES, &size, sizeof(size));
    memcpy(ring->data + ring->produced % RING_BYTES + BPF_RINGBUF_HDR_SZ, &record, size);
    ring->produced += sr_ring_footprint(size);
    bench->fed++;
    return true;
}

static bool count_cpus(struct bench *bench, uint32_t *cpu_count, struct sr_error *err)
{
    const struct sr_event *events;
    size_t count;

    do {
        if (!sr_reader_read(bench->reader, &events, &count, err))
            return false;
        for (size_t i = 0; i < count; i++)
            *cpu_count = SR_MAX(*cpu_count, events[i].cpu + 1); /* SR_NO_CPU wraps to 0. */
    } while (count);
    sr_reader_seek(bench->reader, 0);
    return *cpu_count || sr_fail(err, SR_BAD_INPUT, "the trace has no events");
}

static bool make_rings(struct bench *bench, uint32_t cpu_count)
{
    bench->rings = aligned_alloc(_Alignof(struct ring), cpu_count * sizeof(struct ring));
    bench->lanes = calloc(bench->lane_count, sizeof(*bench->lanes));
    bench->drain.sources = calloc(cpu_count, sizeof(*bench->drain.sources));
    bench->drain.living = calloc(1, sizeof(*bench->drain.living));
    if (!bench->rings || !bench->lanes || !bench->drain.sources || !bench->drain.living)
        return false;
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
        struct ring *ring = memset(&bench->rings[cpu], 0, sizeof(*ring));
        struct sr_ring_source *source = &bench->drain.sources[cpu];

        source->cpu = cpu;
        source->ring =
            (struct sr_ring){-1, RING_BYTES, &ring->consumed, &ring->produced, ring->data};
        if (!sr_array_push(&bench->lanes[cpu * bench->lane_count / cpu_count].sources, source))
            return false;
    }
    return true;
}

static bool set_up(struct bench *bench, FILE *input, FILE *output, struct sr_error *err)
{
    struct sr_writer_options options = {.sink = sr_sink_of_file(output)};
    struct sr_drain *drain = &bench->drain;

    if (!sr_names_init(&bench->names, err) || !sr_reader_open(input, &bench->reader, err) ||
        !count_cpus(bench, &drain->describer.cpu_count, err) ||
        !sr_thread_pool_start(bench->lane_count, &bench->pool, err))
        return false;
    if (!make_rings(bench, drain->describer.cpu_count))
        return sr_fail_memory(err);
    drain->describer.names = &bench->names;
    drain->start_ns = drain->watermark_ns = sr_reader_header(bench->reader)->start_ns;
    drain->end_ns = sr_reader_status(bench->reader)->end_ns;
    options.parallel = (struct sr_parallel){bench->lane_count, sr_thread_pool_run, bench->pool};
    return sr_writer_open(sr_reader_header(bench->reader), bench->names.dict, &options,
                          &drain->writer, err);
}

static bool run(struct bench *bench, struct sr_error *err)
{
    const struct sr_event *events;
    struct sr_writer_totals totals;
    size_t count;

    do {
        if (!sr_reader_read(bench->reader, &events, &count, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (!feed(bench, &events[i], err))
                return false;
        }
    } while (count);
    if (!drain(bench, bench->drain.end_ns, true, err) ||
        !sr_writer_finish(bench->drain.writer, bench->drain.end_ns, err))
        return false;
    totals = sr_writer_totals(bench->drain.writer);
    if (totals.events != bench->fed || totals.late)
        return sr_fail(err, SR_SYSTEM, "%s events went in, and %s came out",
                       sr_show_count(bench->fed).text, sr_show_count(totals.events).text);
    printf("{\"rings\":%u,\"events\":%llu,\"bytes\":%llu,\"events_per_cpu_second\":%.0f}\n",
           bench->drain.describer.cpu_count, (unsigned long long)totals.events,
           (unsigned long long)totals.bytes, (double)totals.events * 1e9 / (double)bench->cpu_ns);
    return true;
}

int main(int argc, char **argv)
{
    static struct bench bench; /* Left to the process's exit. */
    FILE *input, *output;
    struct sr_error err;
    uint64_t lanes;

    if (argc != 4 || !sr_parse_number(argv[3], 1, 1024, &lanes, &err)) {
        fputs("usage: rings INPUT OUTPUT THREADS\n", stderr);
        return 2;
    }
    bench.lane_count = (unsigned)lanes;
    input = fopen(argv[1], "rb");
    output = input ? fopen(argv[2], "wb") : NULL;
    if (!output)
        sr_error_set_errno(&err, "%s", argv[input ? 2 : 1]);
    else if (set_up(&bench, input, output, &err) && run(&bench, &err))
        return 0;
    fprintf(stderr, "rings: %s\n", err.message);
    return 1;
}

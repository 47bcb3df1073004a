/* Draining, with rings filled by hand in the kernel's layout. */
#include "record/capture/drain.h"
#include "record/host/machine.h"
#include "tests/unit/memory_trace.h"

#include <string.h>

#define CPUS 2
#define RING_BYTES 4096

static struct {
    struct trace trace;
    struct sr_names names;
    struct sr_drain drain;
    struct sr_lane lane;
    struct sr_tid_set living;
    struct sr_ring_source sources[CPUS];
    struct fake_ring {
        uint64_t consumed, produced;
        uint8_t data[2 * RING_BYTES];
    } rings[CPUS];
    struct sr_open_batch open;
} rig;

static void begin(void)
{
    struct sr_header header = {.start_ns = START_NS, .classes = SR_CLASS_ALL};
    struct sr_writer_options options = {0};
    struct trace *trace = &rig.trace;

    memset(&rig, 0, sizeof(rig));
    trace->file = tmpfile();
    options.sink = sr_sink_of_file(trace->file);
    MUST(trace, sr_names_init(&rig.names, &trace->error));
    MUST(trace, sr_writer_open(&header, rig.names.dict, &options, &trace->writer, &trace->error));
    rig.drain = (struct sr_drain){.describer = {.names = &rig.names, .cpu_count = CPUS},
                                  .writer = trace->writer,
                                  .sources = rig.sources,
                                  .living = &rig.living,
                                  .start_ns = START_NS,
                                  .watermark_ns = START_NS,
                                  .end_ns = 2 * START_NS};
    for (uint32_t cpu = 0; cpu < CPUS; cpu++) {
        struct fake_ring *ring = &rig.rings[cpu];

        rig.sources[cpu] = (struct sr_ring_source){
            .cpu = cpu, .ring = {-1, RING_BYTES, &ring->consumed, &ring->produced, ring->data}};
        MUST(trace, sr_array_push(&rig.lane.sources, &rig.sources[cpu]));
    }
}

static void end(void)
{
    sr_lane_free(&rig.lane);
    trace_free(&rig.trace);
    sr_names_free(&rig.names);
}

/* Returns the record's length word. */
static uint32_t *put(uint32_t cpu, const void *record, uint32_t size)
{
    struct fake_ring *ring = &rig.rings[cpu];
    uint32_t *length = (void *)&ring->data[ring->produced % RING_BYTES];

    *length = size;
    memcpy((char *)length + BPF_RINGBUF_HDR_SZ, record, size);
    ring->produced += sr_ring_footprint(size);
    return length;
}

static struct sr_raw_head head(int64_t time_ns, uint16_t cpu, uint8_t type, uint32_t subject)
{
    return (struct sr_raw_head){(uint64_t)(START_NS + time_ns), subject, cpu, type, 0};
}

static uint32_t *put_switch(uint32_t ring, int64_t time_ns, uint16_t writer, uint16_t task_cpu)
{
    struct sr_raw_switch record = {
        head(time_ns, writer, SR_EVENT_SWITCH, 7), 8, task_cpu, 0, 0, {0}};

    return put(ring, &record, sizeof(record));
}

static void drain_at(int64_t time_ns)
{
    rig.drain.now_ns = START_NS + time_ns;
    sr_lane_drain(&rig.lane, &rig.drain);
    CU_ASSERT_FALSE(rig.lane.failed);
}

static const struct sr_event *read_back(size_t expected_count)
{
    trace_finish(&rig.trace, rig.drain.end_ns);
    trace_read_from(&rig.trace, 0);
    CU_ASSERT_EQUAL_FATAL(rig.trace.events.count, expected_count);
    return rig.trace.events.items;
}

static const char *text_of(uint32_t id)
{
    const char *text = sr_dict_string(sr_reader_dict(rig.trace.reader), id);

    return text ? text : "(none)";
}

static void a_ring_out_of_order_is_sorted_and_equal_times_keep_theirs(void)
{
    const int64_t given[] = {205, 200, 300, 300, 300}, expected[] = {200, 205, 300, 301, 302};
    const struct sr_event *events;

    begin();
    for (size_t i = 0; i < SR_COUNT(given); i++)
        put_switch(1, given[i], 1, 1);
    drain_at(1000);
    events = read_back(SR_COUNT(expected));
    for (size_t i = 0; i < SR_COUNT(expected); i++)
        CU_ASSERT_EQUAL(events[i].time_ns - START_NS, expected[i]);
    end();
}

static void a_half_written_record_holds_back_the_watermark(void)
{
    uint32_t *unfinished;

    begin();
    drain_at(100);
    *put_switch(0, 110, 0, 0) |= BPF_RINGBUF_DISCARD_BIT;
    unfinished = put_switch(0, 120, 0, 0);
    *unfinished |= BPF_RINGBUF_BUSY_BIT;
    put_switch(0, 130, 0, 0);
    drain_at(200);
    CU_ASSERT_EQUAL(sr_lane_complete_ns(&rig.lane), START_NS + 100);
    CU_ASSERT_EQUAL(sr_writer_queued_events(rig.trace.writer), 0);

    *unfinished &= ~(uint32_t)BPF_RINGBUF_BUSY_BIT;
    drain_at(300);
    CU_ASSERT_EQUAL(sr_lane_complete_ns(&rig.lane), START_NS + 300);
    CU_ASSERT_EQUAL(rig.rings[0].consumed, rig.rings[0].produced);
    CU_ASSERT_EQUAL(read_back(2)->time_ns, START_NS + 120);
    end();
}

static void either_witness_can_reject_a_switch(void)
{
    begin();
    put_switch(0, 10, 1, 1);
    put_switch(0, 20, 0, 1);
    put_switch(0, 30, 999, 0);
    put_switch(0, 40, 0, 0);
    drain_at(100);
    CU_ASSERT_EQUAL(rig.sources[1].misplaced.count, 1);
    CU_ASSERT_EQUAL(rig.sources[0].misplaced.count, 2);
    CU_ASSERT_EQUAL(rig.sources[0].misplaced.first_ns, START_NS + 20);
    CU_ASSERT_EQUAL(rig.sources[0].misplaced.last_ns, START_NS + 30);
    CU_ASSERT_EQUAL(read_back(1)->time_ns, START_NS + 40);
    end();
}

static void events_outside_the_trace_are_not_attempts(void)
{
    begin();
    put_switch(0, -1, 0, 0);
    put_switch(0, 0, 0, 0);
    put_switch(0, START_NS, 0, 0);
    put_switch(0, START_NS + 5, 0, 0);
    drain_at(100);
    CU_ASSERT_EQUAL(rig.sources[0].attempts_correction, -2);
    read_back(2);
    CU_ASSERT_NOT_EQUAL(rig.trace.past.count, 0);
    end();
}

static void a_handlers_name_survives_the_loss_of_its_record(void)
{
    struct sr_raw_named_irq first = {head(10, 0, SR_EVENT_IRQ_ENTRY, 9), "eth0-rx"};
    struct sr_raw_head second = head(20, 0, SR_EVENT_IRQ_ENTRY, 9);

    begin();
    rig.drain.discarding = true;
    put(0, &first, sizeof(first));
    drain_at(15);
    rig.drain.discarding = false;
    put(0, &second, sizeof(second));
    drain_at(25);
    CU_ASSERT_EQUAL(rig.sources[0].discarded.count, 1);
    CU_ASSERT_EQUAL(rig.sources[0].discarded.classes, SR_CLASS_IRQ);
    CU_ASSERT_STRING_EQUAL(text_of(read_back(1)->irq.name), "eth0-rx");
    end();
}

/* As a hook on CPU 0 does. The event's time is ten times its number. */
static void add_records(uint64_t count, uint32_t ring)
{
    struct sr_raw_batch *batch = &rig.open.raw;

    for (; count--; rig.open.count++) {
        uint64_t number = rig.open.count;
        struct sr_raw_head record = head(
            10 * (int64_t)number, 0, (uint8_t)(SR_EVENT_SOFTIRQ_RAISE + number % 3), number % 10);

        if (number - batch->first == SR_BATCH_RECORDS) {
            batch->head = head(0, 0, SR_RAW_BATCH, SR_BATCH_RECORDS);
            put(ring, batch, sizeof(*batch));
            batch->first = number;
        }
        record.flags = number % 3 ? 0 : SR_CONTEXT_HARDIRQ;
        batch->records[number - batch->first].head = record;
    }
    rig.sources[0].open_batch = &rig.open;
}

static void batched_events_are_read_once_and_in_order_among_others(void)
{
    const struct sr_event *event;
    int64_t batched = 0;

    begin();
    for (int64_t burst = 1; burst < 50; burst += 6) {
        for (int64_t i = 0; i < burst; i++, batched++)
            put_switch(0, 10 * batched + 5, 0, 0);
        add_records((uint64_t)burst, 0);
        drain_at(10 * batched);
        CU_ASSERT_EQUAL(sr_writer_queued_events(rig.trace.writer), (size_t)(2 * batched));
    }
    event = read_back((size_t)(2 * batched));
    for (int64_t number = 0; number < batched; number++, event += 2) {
        CU_ASSERT_EQUAL(event->time_ns, START_NS + 10 * number);
        CU_ASSERT_EQUAL(event->type, SR_EVENT_SOFTIRQ_RAISE + number % 3);
        CU_ASSERT_EQUAL(event->softirq.vector, number % 10);
        CU_ASSERT_EQUAL(event->softirq.context, number % 3 ? 0 : SR_CONTEXT_HARDIRQ);
    }
    end();
}

static void a_batch_in_another_ring_is_its_writers_loss(void)
{
    begin();
    add_records(SR_BATCH_RECORDS + 3, 1);
    drain_at(1000);
    CU_ASSERT_EQUAL(rig.sources[0].misplaced.count, SR_BATCH_RECORDS);
    CU_ASSERT_EQUAL(rig.sources[0].misplaced.classes, SR_CLASS_SOFTIRQ);
    read_back(3);
    end();
}

static void a_half_batched_event_holds_back_the_watermark(void)
{
    begin();
    add_records(1, 0);
    drain_at(5);
    rig.open.is_busy = true;
    drain_at(8);
    CU_ASSERT_EQUAL(sr_lane_complete_ns(&rig.lane), START_NS + 5);
    add_records(SR_BATCH_RECORDS, 0);
    drain_at(3000);
    CU_ASSERT_EQUAL(sr_lane_complete_ns(&rig.lane), START_NS + 10 * SR_BATCH_RECORDS);
    read_back(SR_BATCH_RECORDS + 1);
    end();
}

static size_t add_level(uint8_t *place, const char *name, uint64_t quota_ns)
{
    struct sr_raw_cgroup_level level = {.quota_ns = quota_ns, .period_ns = 100};

    memcpy(place, &level, sizeof(level));
    memcpy(place + sizeof(level), name, strlen(name) + 1);
    return sizeof(level) + strlen(name) + 1;
}

static void put_description(int64_t time_ns, uint64_t outer_quota_ns)
{
    struct sr_raw_description facts = {.head = head(time_ns, 0, SR_RAW_DESCRIPTION, 7)};
    uint8_t record[256] = {0};
    size_t size = sizeof(facts) + sr_affinity_bytes(CPUS);

    memcpy(record, &facts, sizeof(facts));
    record[sizeof(facts)] = 0xfe;
    size += add_level(record + size, "leaf", UINT64_MAX);
    size += add_level(record + size, "outer", outer_quota_ns);
    put(0, record, (uint32_t)size);
}

static void a_quota_is_stored_when_it_is_set_and_when_it_is_lifted(void)
{
    const struct sr_event *events;

    begin();
    put_description(10, 20);
    put_description(20, 20);
    put_description(30, UINT64_MAX);
    drain_at(100);
    events = read_back(5);
    CU_ASSERT_STRING_EQUAL(text_of(events[0].cgroup.path), "/outer");
    CU_ASSERT_EQUAL(events[0].cgroup.quota_ns, 20);
    CU_ASSERT_STRING_EQUAL(text_of(events[1].attributes.cgroup), "/outer/leaf");
    CU_ASSERT_STRING_EQUAL(text_of(events[1].attributes.affinity), "1");
    CU_ASSERT_EQUAL(events[3].type, SR_EVENT_CGROUP);
    CU_ASSERT_EQUAL(events[3].cgroup.quota_ns, 0);
    end();
}

static void a_lock_in_use_keeps_its_id_while_a_million_others_are_forgotten(void)
{
    uint32_t id;

    begin();
    id = sr_names_object(&rig.names, &rig.lane.cache, 8, true).id;
    for (uint64_t other = 1; other <= 1000000; other++) {
        sr_names_object(&rig.names, &rig.lane.cache, other * 64, true);
        if (other % 10000)
            continue;
        CU_ASSERT_EQUAL(sr_names_object(&rig.names, &rig.lane.cache, 8, true).id, id);
        if (sr_names_age(&rig.names))
            sr_lane_empty_cache(&rig.lane);
    }
    CU_ASSERT(rig.names.ids.count + rig.names.older_ids.count < 100000);
    end();
}

static void the_longest_cpu_list_fits(void)
{
    static char list[SR_CPU_LIST_BYTES + 64];
    struct sr_cpu_set set = {0};

    for (uint32_t cpu = 0; cpu < SR_MAX_CPUS; cpu++)
        if (cpu % 3 != 2)
            sr_cpu_set_add(&set, cpu);
    sr_show_cpu_mask(&set, SR_MAX_CPUS, list);
    CU_ASSERT(strlen(list) + 8 < SR_CPU_LIST_BYTES);
    sr_show_cpu_mask(&set, 7, list);
    CU_ASSERT_STRING_EQUAL(list, "0-1,3-4,6");
}

SR_TEST_MAIN(SR_TEST(a_ring_out_of_order_is_sorted_and_equal_times_keep_theirs),
             SR_TEST(a_half_written_record_holds_back_the_watermark),
             SR_TEST(either_witness_can_reject_a_switch),
             SR_TEST(events_outside_the_trace_are_not_attempts),
             SR_TEST(a_handlers_name_survives_the_loss_of_its_record),
             SR_TEST(batched_events_are_read_once_and_in_order_among_others),
             SR_TEST(a_batch_in_another_ring_is_its_writers_loss),
             SR_TEST(a_half_batched_event_holds_back_the_watermark),
             SR_TEST(a_quota_is_stored_when_it_is_set_and_when_it_is_lifted),
             SR_TEST(a_lock_in_use_keeps_its_id_while_a_million_others_are_forgotten),
             SR_TEST(the_longest_cpu_list_fits))

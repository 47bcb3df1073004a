/* The packets of a Perfetto trace, and its opening. */
#include "report/export/perfetto.h"

#include "base/units.h"
#include "report/export/export.h"
#include "report/input/clocks.h"
#include "report/requests/scan.h"

/* Perfetto decodes task states by the kernel's release. The states here are as from 4.14 on. */
#define FALLBACK_RELEASE "6.1.0"
/* Later events can change what a wait was, so the replay goes on past the window. */
#define LOOK_AHEAD_NS SR_SECOND

/* clang-format off */
enum {
    TRACE_PACKET = 1,
    PACKET_TIME = 8, PACKET_SEQUENCE = 10, PACKET_SEQUENCE_FLAGS = 13,
    ALL_ELSE = 1, DESCRIPTORS = 2,
    STATE_CLEARED = 1, STATE_NEEDED = 2,
    SYSTEM_UTSNAME = 1, UTSNAME_SYSTEM = 1, UTSNAME_RELEASE = 3, UTSNAME_MACHINE = 4,
    SNAPSHOT_CLOCK = 1, CLOCK_ID = 1, CLOCK_TIME = 2,
    REALTIME = 1, MONOTONIC = 3, BOOTTIME = 6,
};
/* clang-format on */

struct sr_proto *sr_perfetto_begin(struct sr_perfetto *perfetto, enum sr_packet_field payload,
                                   int64_t time_ns)
{
    struct sr_proto *packet = &perfetto->packet;

    perfetto->packet_mark = sr_proto_begin(packet, TRACE_PACKET);
    if (time_ns >= 0)
        sr_proto_int(packet, PACKET_TIME, time_ns);
    /* Perfetto gives a slice of a CPU to the last thread that its sequence described. */
    if (payload == SR_PACKET_TRACK_DESCRIPTOR) {
        sr_proto_uint(packet, PACKET_SEQUENCE, DESCRIPTORS);
    } else {
        sr_proto_uint(packet, PACKET_SEQUENCE, ALL_ELSE);
        sr_proto_uint(packet, PACKET_SEQUENCE_FLAGS,
                      perfetto->has_packets ? STATE_NEEDED : STATE_CLEARED);
        perfetto->has_packets = true;
    }
    perfetto->payload_mark = sr_proto_begin(packet, payload);
    return packet;
}

void sr_perfetto_end(struct sr_perfetto *perfetto)
{
    struct sr_proto *packet = &perfetto->packet;

    sr_proto_end(packet, perfetto->payload_mark);
    sr_proto_end(packet, perfetto->packet_mark);
    if (!packet->failed)
        fwrite(packet->bytes.items, 1, packet->bytes.count, perfetto->file);
    packet->bytes.count = 0;
}

static const char *release_for(const struct sr_header *header)
{
    const char *release = sr_header_get(header, "kernel");

    return release && strtol(release, NULL, 10) >= 5 ? release : FALLBACK_RELEASE;
}

static void put_system(struct sr_perfetto *perfetto)
{
    const struct sr_header *header = perfetto->input->header;
    struct sr_proto *packet = sr_perfetto_begin(perfetto, SR_PACKET_SYSTEM_INFO, -1);
    size_t mark = sr_proto_begin(packet, SYSTEM_UTSNAME);

    sr_proto_text(packet, UTSNAME_SYSTEM, "Linux");
    sr_proto_text(packet, UTSNAME_RELEASE, release_for(header));
    sr_proto_text(packet, UTSNAME_MACHINE, sr_header_get(header, "machine"));
    sr_proto_end(packet, mark);
    sr_perfetto_end(perfetto);
}

static void put_clock(struct sr_proto *packet, unsigned id, int64_t time_ns)
{
    size_t mark = sr_proto_begin(packet, SNAPSHOT_CLOCK);

    sr_proto_uint(packet, CLOCK_ID, id);
    sr_proto_int(packet, CLOCK_TIME, time_ns);
    sr_proto_end(packet, mark);
}

/* Perfetto takes ftrace's times as boot time, so that clock is declared equal to ours. */
static void put_clocks(struct sr_perfetto *perfetto)
{
    const struct sr_input *input = perfetto->input;
    struct sr_proto *packet = sr_perfetto_begin(perfetto, SR_PACKET_CLOCK_SNAPSHOT, -1);
    int64_t wall_ns;

    put_clock(packet, BOOTTIME, input->from_ns);
    put_clock(packet, MONOTONIC, input->from_ns);
    if (sr_wall_time(input->reader, input->from_ns, &wall_ns) && wall_ns >= 0)
        put_clock(packet, REALTIME, wall_ns);
    sr_perfetto_end(perfetto);
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct sr_perfetto *perfetto = context;

    if (sr_input_covers(perfetto->input, event->time_ns))
        sr_perfetto_add_event(perfetto, event);
    if (ferror(perfetto->file))
        sr_replay_stop(perfetto->replay);
    return sr_perfetto_mark_sampling(perfetto, event) &&
           sr_request_tracker_add(&perfetto->requests, event) && !perfetto->packet.failed;
}

static bool put_trace(struct sr_perfetto *perfetto, struct sr_error *err)
{
    struct sr_input *input = perfetto->input;
    const struct sr_window span = {input->from_ns, input->to_ns + LOOK_AHEAD_NS};

    if ((input->header->facts & (SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS)) &&
        !sr_input_load_names(input, err))
        return false;
    put_system(perfetto);
    put_clocks(perfetto);
    return sr_input_visit_checkpoint(input, sr_perfetto_mark_sampling, perfetto, err) &&
           (!sr_input_has_requests(input) ||
            sr_request_read_checkpoint(input->reader, span.from_ns, &perfetto->requests, err)) &&
           sr_replay_run(perfetto->replay, span, err) &&
           (sr_request_tracker_finish(&perfetto->requests, SR_MIN(span.to_ns, input->end_ns)) ||
            sr_fail_memory(err));
}

bool sr_export_perfetto(struct sr_input *input, FILE *file, struct sr_error *err)
{
    struct sr_perfetto perfetto = {
        .input = input,
        .file = file,
        .interned = SR_MAP(uint64_t, bool),
        .callstacks = SR_MAP(uint64_t, uint64_t),
        .kept_tids = SR_MAP(uint32_t, bool),
        .requests = sr_request_tracker_new(sr_perfetto_on_request, &perfetto),
    };
    const struct sr_observer observer = {
        .context = &perfetto,
        .thread_data_bytes = sizeof(struct sr_perfetto_thread),
        .cpu_data_bytes = sizeof(struct sr_perfetto_cpu),
        .releases_threads = true,
        .interval = sr_perfetto_on_interval,
        .delay = sr_perfetto_on_delay,
        .cpu_interval = sr_perfetto_on_cpu_interval,
        .lock = sr_perfetto_on_lock,
        .sample = sr_perfetto_on_sample,
        .handover = sr_perfetto_on_handover,
        .event = on_event,
        .gone = sr_perfetto_on_gone,
    };

    if (!(perfetto.replay = sr_replay_new(input->reader, &observer)))
        return sr_fail_memory(err);

    bool exported = put_trace(&perfetto, err);

    for (size_t i = 0; i < sr_replay_cpu_count(perfetto.replay); i++) {
        const struct sr_cpu *cpu = sr_replay_cpu_at(perfetto.replay, i);

        sr_perfetto_flush_events(&perfetto, cpu);
        sr_array_free(&((struct sr_perfetto_cpu *)cpu->data)->events.bytes);
    }
    if (perfetto.dropped_cpus)
        sr_call_warn(input->call, "Perfetto takes only CPUs below %d; the others are left out",
                     SR_PERFETTO_MAX_CPUS);
    sr_replay_free(perfetto.replay);
    sr_array_free(&perfetto.packet.bytes);
    sr_map_free(&perfetto.interned);
    sr_map_free(&perfetto.callstacks);
    sr_map_free(&perfetto.kept_tids);
    sr_request_tracker_free(&perfetto.requests);
    sr_array_free(&perfetto.request_lanes);
    return exported && (!perfetto.packet.failed || sr_fail_memory(err));
}

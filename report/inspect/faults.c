#include "report/inspect/faults.h"

#include "base/units.h"
#include "format/schema.h"
#include "report/inspect/labelled.h"
#include "report/print/text.h"

#include <inttypes.h>
#include <string.h>

static size_t noted_damage(const struct sr_census *census)
{
    return SR_MIN(census->status->damage_count, SR_MAX_DAMAGE_NOTES);
}

static void put_json_counts(struct sr_json *json, const char *key, const char *const *names,
                            const uint64_t *counts)
{
    sr_json_object(json, key);
    for (size_t i = 0; names[i]; i++)
        sr_json_uint(json, names[i], counts[i]);
    sr_json_end(json);
}

static void put_json_damage(const struct sr_census *census, struct sr_json *json)
{
    sr_json_uint(json, "damage_count", census->status->damage_count);
    sr_json_array(json, "damage");
    for (size_t i = 0; i < noted_damage(census); i++) {
        const struct sr_damage *damage = &census->status->damage[i];

        sr_json_object(json, NULL);
        sr_json_uint(json, "offset", census->status->offset + damage->offset);
        sr_json_uint(json, "size_bytes", damage->size);
        sr_json_int(json, "start_ns", damage->start_ns - census->input->start_ns);
        sr_json_int(json, "end_ns", damage->end_ns - census->input->start_ns);
        sr_json_text(json, "cause", damage->cause);
        sr_json_end(json);
    }
    sr_json_end(json);
}

static void put_json_loss(const struct sr_census *census, struct sr_json *json)
{
    const struct sr_loss *loss = &census->trust.loss;
    struct sr_trust_verdict verdict = sr_trust_judge(&census->trust, census->replay);

    sr_json_text(json, "lacks", verdict.lacks.text);
    sr_json_bool(json, "trusted", verdict.trusted);
    sr_json_uint(json, "lost", sr_loss_events(loss));
    sr_json_uint(json, "lost_scheduling", loss->scheduling.count);
    sr_json_uint(json, "withheld_switches", sr_loss_withheld_switches(loss));
    sr_json_uint(json, "shed_stacks", loss->shed_stacks);
    put_json_counts(json, "lost_by_cause", sr_loss_cause_names, census->totals->lost_by_cause);
    sr_json_uint(json, "gap_count", census->totals->gaps);
    sr_json_array(json, "gaps");
    for (size_t i = 0; i < census->gaps.count; i++) {
        const struct sr_event *gap = &census->gaps.items[i];

        sr_json_object(json, NULL);
        sr_json_int(json, "start_ns", gap->time_ns - census->input->start_ns);
        sr_json_uint(json, "duration_ns", gap->lost.duration_ns);
        sr_json_int_if(json, "cpu", gap->cpu != SR_NO_CPU, gap->cpu);
        sr_json_int_if(json, "count", gap->lost.count != 0,
                       (int64_t)SR_MIN(gap->lost.count, (uint64_t)INT64_MAX));
        sr_json_bits(json, "classes", sr_class_names, gap->lost.classes);
        sr_json_text(json, "cause", sr_name_at(sr_loss_cause_names, gap->lost.cause));
        sr_json_end(json);
    }
    sr_json_end(json);
}

void sr_faults_put_json(const struct sr_census *census, struct sr_json *json)
{
    sr_json_uint(json, "recording", census->status->recording);
    sr_json_uint(json, "recording_count", census->status->recording_count);
    sr_json_bool(json, "complete", census->status->finished);
    put_json_damage(census, json);
    put_json_loss(census, json);
    sr_json_array(json, "escaped_tids");
    for (size_t i = 0; i < census->escaped.count; i++)
        sr_json_uint(json, NULL, census->escaped.items[i].tid);
    sr_json_end(json);
    sr_json_uint(json, "anomalies", census->totals->anomalies);
    put_json_counts(json, "anomalies_by_kind", sr_anomaly_names, census->totals->anomalies_by_kind);
    sr_json_uint(json, "ownership_violations", sr_census_ownership_violations(census));
    sr_json_uint(json, "unknown_events", census->status->unknown_events);
    sr_json_uint(json, "unknown_chunks", census->status->unknown_chunks);
}

static struct sr_shown_instant show_in_trace(const struct sr_census *census, int64_t time_ns)
{
    return sr_show_instant(SR_MAX(time_ns - census->input->start_ns, 0));
}

static struct sr_shown show_cpu(uint32_t cpu)
{
    struct sr_shown shown = {"any CPU"};

    if (cpu != SR_NO_CPU)
        snprintf(shown.text, sizeof(shown.text), "CPU %" PRIu32, cpu);
    return shown;
}

static void put_rest(const struct sr_census *census, uint64_t total, size_t listed)
{
    if (listed && total > listed)
        sr_census_put_row(census, "", "... and %s more", sr_show_count(total - listed).text);
}

static void put_recordings(const struct sr_census *census, size_t max_listed)
{
    const struct sr_reader_status *status = census->status;
    size_t listed = SR_MIN(SR_MIN(status->recording_count, SR_MAX_LISTED_RECORDINGS), max_listed);

    if (status->recording_count == 1)
        return;
    sr_census_put_row(census, "Recordings", "%s, one after another; all else here is of number %zu",
                      sr_show_count(status->recording_count).text, status->recording);
    for (size_t i = 0; i < listed; i++) {
        const struct sr_recording *recording = &status->recordings[i];

        sr_census_put_row(census, "", "%zu: %s from mono:%s, in %s at offset %" PRIu64, i + 1,
                          sr_show_time(recording->end_ns - recording->start_ns).text,
                          sr_show_instant_exactly(recording->start_ns).text,
                          sr_show_size(recording->size).text, recording->offset);
    }
    put_rest(census, status->recording_count, listed);
}

static void put_damage(const struct sr_census *census, size_t max_listed)
{
    size_t listed = SR_MIN(noted_damage(census), max_listed);

    for (size_t i = 0; i < listed; i++) {
        const struct sr_damage *damage = &census->status->damage[i];

        char stretch[128] = "";

        if (damage->end_ns > damage->start_ns)
            snprintf(stretch, sizeof(stretch), ", from %s to %s",
                     show_in_trace(census, damage->start_ns).text,
                     show_in_trace(census, damage->end_ns).text);
        sr_census_put_row(census, i ? "" : "Damage", "%s at offset %" PRIu64 " (%s)%s",
                          sr_show_size(damage->size).text, census->status->offset + damage->offset,
                          damage->cause, stretch);
    }
    put_rest(census, census->status->damage_count, listed);
}

static void put_gap(const struct sr_census *census, const struct sr_event *gap)
{
    struct sr_phrases classes = sr_phrases_of_bits(sr_class_names, gap->lost.classes);
    const char *what = *classes.text ? classes.text : "descriptions";

    sr_census_put_row(
        census, "", "at %s for %s on %s: %s (%s); %s", show_in_trace(census, gap->time_ns).text,
        sr_show_time((int64_t)gap->lost.duration_ns).text, show_cpu(gap->cpu).text,
        gap->lost.count ? sr_show_count(gap->lost.count).text : "some",
        sr_lost_is_escape(&gap->lost)     ? "threads that began to wait, or were created, escaped"
        : sr_lost_is_of_names(&gap->lost) ? "names"
                                          : what,
        sr_loss_cause_text((enum sr_loss_cause)gap->lost.cause));
}

static void put_loss(const struct sr_census *census, size_t max_listed)
{
    size_t listed = SR_MIN(census->gaps.count, max_listed);

    sr_census_put_row(census, "Lost", "%s",
                      sr_trust_judge(&census->trust, census->replay).lacks.text);
    for (size_t i = 0; i < listed; i++)
        put_gap(census, &census->gaps.items[i]);
    put_rest(census, census->totals->gaps, listed);
}

static void put_escaped(const struct sr_census *census, size_t max_listed)
{
    size_t listed = SR_MIN(census->escaped.count, max_listed);

    for (size_t i = 0; i < listed; i++) {
        const struct sr_escaped_thread *thread = &census->escaped.items[i];
        const char *name = sr_dict_string(census->input->dict, thread->name);

        sr_census_put_row(census, i ? "" : "Escaped", "%s (%" PRIu32 ") is outside the focus",
                          name ? name : "a thread", thread->tid);
    }
    put_rest(census, census->escaped_count, listed);
}

static void put_anomalies(const struct sr_census *census, size_t max_listed)
{
    size_t listed = SR_MIN(census->anomalies.count, max_listed);

    if (census->totals->anomalies == 0)
        sr_census_put_row(census, "Anomalies", "none");
    else
        sr_census_put_row(census, "Anomalies",
                          "%s: events contradict each other there, so that time counts as unknown",
                          sr_show_count(census->totals->anomalies).text);
    for (size_t i = 0; i < listed; i++) {
        const struct sr_anomaly *anomaly = &census->anomalies.items[i];

        sr_census_put_row(census, "", "at %s on %s: %s, thread %" PRIu32,
                          show_in_trace(census, anomaly->time_ns).text, show_cpu(anomaly->cpu).text,
                          sr_anomaly_names[anomaly->kind], anomaly->tid);
    }
    put_rest(census, census->totals->anomalies, listed);
}

void sr_faults_put_text(const struct sr_census *census, size_t max_listed)
{
    const struct sr_reader_status *status = census->status;

    put_recordings(census, max_listed);
    if (!status->finished)
        sr_census_put_row(census, "Unfinished",
                          "it was cut off, or is still being written; it reads up to %s",
                          show_in_trace(census, status->end_ns).text);
    put_damage(census, max_listed);
    put_loss(census, max_listed);
    put_escaped(census, max_listed);
    put_anomalies(census, max_listed);
    if (sr_census_ownership_violations(census) == 0)
        sr_census_put_row(census, "Ownership", "no violation");
    else
        sr_census_put_row(census, "Ownership",
                          "violated: %s records were dropped from another CPU's ring, and %s "
                          "switches are stored under the wrong CPU",
                          sr_show_count(census->dropped_records).text,
                          sr_show_count(census->foreign_switches).text);
    if (status->unknown_events || status->unknown_chunks)
        sr_census_put_row(census, "Skipped", "%s events and %s chunks from a newer version",
                          sr_show_count(status->unknown_events).text,
                          sr_show_count(status->unknown_chunks).text);
}

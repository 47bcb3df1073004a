#include "report/findings/finding.h"
#include "report/print/frames.h"
#include "report/resources/words.h"

static void write_culprit(const struct sr_culprit *culprit, const struct sr_dict *dict,
                          struct sr_json *json)
{
    if (culprit->tid == SR_NO_TID) {
        sr_json_null(json, "culprit");
        return;
    }
    sr_json_object(json, "culprit");
    sr_json_int_if(json, "tgid", culprit->tgid != SR_NO_TID, culprit->tgid);
    sr_json_int(json, "tid", culprit->tid);
    sr_json_text(json, "name", culprit->name);
    sr_json_text(json, "cgroup", culprit->cgroup);
    sr_json_bool(json, "inferred", culprit->inferred);
    sr_json_array(json, "stack");
    sr_json_frames(json, dict, culprit->stacks.kernel);
    sr_json_frames(json, dict, culprit->stacks.user);
    sr_json_end(json);
    sr_json_end(json);
}

static void write_victims(const struct sr_finding *finding, struct sr_json *json)
{
    sr_json_array(json, "victims");
    for (size_t i = 0; i < finding->victims.count; i++) {
        const struct sr_victim *victim = &finding->victims.items[i];

        sr_json_object(json, NULL);
        sr_json_int_if(json, "tgid", victim->tgid != SR_NO_TID, victim->tgid);
        sr_json_text(json, "name", victim->name);
        sr_json_uint(json, "threads", victim->threads);
        sr_json_int(json, "total_ns", victim->total_ns);
        sr_json_end(json);
    }
    sr_json_end(json);
}

void sr_finding_write_json(const struct sr_finding *finding, const struct sr_input *input,
                           struct sr_json *json)
{
    sr_json_uint(json, "number", finding->number);
    sr_json_text(json, "kind", sr_finding_names[finding->kind]);
    sr_json_text(json, "text", finding->text);
    sr_json_text(json, "command", finding->command);
    sr_json_int_if(json, "tid", finding->tid != SR_NO_TID, finding->tid);
    sr_json_text(json, "name", finding->name);
    sr_json_int_if(json, "cpu", finding->cpu != SR_NO_CPU, finding->cpu);
    sr_json_int(json, "start_ns", finding->window.from_ns - input->start_ns);
    sr_json_int(json, "end_ns", finding->window.to_ns - input->start_ns);
    sr_json_uint(json, "count", finding->count);
    sr_json_int(json, "worst_ns", finding->worst_ns);
    sr_json_int(json, "total_ns", finding->total_ns);
    sr_json_int_if(json, "usual_ns", finding->usual_ns >= 0, finding->usual_ns);
    sr_json_int_if(json, "request", finding->request, (int64_t)finding->request);
}

void sr_finding_write_details(const struct sr_finding *finding, const struct sr_input *input,
                              struct sr_json *json)
{
    struct sr_frame_label label;

    sr_json_text(json, "cause", finding->cause);
    sr_json_text(json, "fingerprint", finding->fingerprint.digest);
    write_culprit(&finding->culprit, input->dict, json);
    sr_resource_write_json(&finding->resource, input->dict, json);
    write_victims(finding, json);
    sr_object_write_json(input->dict, &finding->object, json);
    sr_json_array(json, "site");
    for (size_t i = 0; i < finding->site.count; i++)
        sr_json_text(json, NULL, sr_frame_name(input->dict, finding->site.items[i], &label));
    sr_json_end(json);
}

#include "report/export/fleet_findings.h"

#include "format/schema.h"

bool sr_fleet_list_trace(const struct sr_input *input, const struct sr_findings *findings,
                         const struct sr_row_sink *sink, struct sr_error *err)
{
    static const struct sr_column columns[] = {
        {.key = "kernel", .kind = SR_COLUMN_TEXT},
        {.key = "duration_ns", .kind = SR_COLUMN_TIME},
        {.key = "classes", .kind = SR_COLUMN_STACK},
        {.key = "findings", .kind = SR_COLUMN_COUNT},
        {.key = "trusted", .kind = SR_COLUMN_BOOL},
        {.key = "trust", .kind = SR_COLUMN_TEXT},
        {0},
    };
    const char *classes[SR_CLASS_BITS];
    size_t class_count = 0;

    for (size_t bit = 0; sr_class_names[bit]; bit++)
        if (input->header->classes >> bit & 1)
            classes[class_count++] = sr_class_names[bit];

    const struct sr_cell cells[] = {
        sr_cell_text(sr_header_get(input->header, "kernel")),
        sr_cell_int(input->to_ns - input->from_ns),
        sr_cell_names(classes, class_count),
        sr_cell_int(findings->list.count),
        sr_cell_int(findings->trusted),
        sr_cell_text(findings->trust),
    };

    return sink->begin(sink->context, columns, err) && sink->add(sink->context, cells, err);
}

static const struct sr_column finding_columns[] = {
    {.key = "number", .kind = SR_COLUMN_ID},
    {.key = "fingerprint", .kind = SR_COLUMN_TEXT},
    {.key = "cause", .kind = SR_COLUMN_TEXT},
    {.key = "program", .kind = SR_COLUMN_TEXT},
    {.key = "place", .kind = SR_COLUMN_TEXT},
    {.key = "kind", .kind = SR_COLUMN_TEXT},
    {.key = "start_ns", .kind = SR_COLUMN_INSTANT},
    {.key = "count", .kind = SR_COLUMN_COUNT},
    {.key = "worst_ns", .kind = SR_COLUMN_TIME},
    {.key = "total_ns", .kind = SR_COLUMN_TIME},
    {.key = "culprit_tgid", .kind = SR_COLUMN_ID},
    {.key = "culprit_name", .kind = SR_COLUMN_TEXT},
    {.key = "culprit_cgroup", .kind = SR_COLUMN_TEXT},
    {.key = "inferred", .kind = SR_COLUMN_BOOL},
    {.key = "victims", .kind = SR_COLUMN_COUNT},
    {.key = "victim_tgid", .kind = SR_COLUMN_ID},
    {.key = "victim_name", .kind = SR_COLUMN_TEXT},
    {.key = "text", .kind = SR_COLUMN_TEXT},
    {.key = "command", .kind = SR_COLUMN_TEXT},
    {0},
};

static bool add_finding(const struct sr_input *input, const struct sr_finding *finding,
                        const struct sr_row_sink *sink, struct sr_error *err)
{
    const struct sr_culprit *culprit = &finding->culprit;
    const struct sr_victim victim =
        finding->victims.count ? finding->victims.items[0] : (struct sr_victim){.tgid = SR_NO_TID};
    const struct sr_cell cells[] = {
        sr_cell_int(finding->number),
        sr_cell_text(finding->fingerprint.digest),
        sr_cell_text(finding->cause),
        sr_cell_text(*finding->fingerprint.program ? finding->fingerprint.program : NULL),
        sr_cell_text(*finding->fingerprint.place ? finding->fingerprint.place : NULL),
        sr_cell_text(sr_finding_names[finding->kind]),
        sr_cell_int(finding->window.from_ns - input->start_ns),
        sr_cell_int(finding->count),
        sr_cell_int(finding->worst_ns),
        sr_cell_int(finding->total_ns),
        sr_cell_int_if(culprit->tgid != SR_NO_TID, culprit->tgid),
        sr_cell_text(culprit->name),
        sr_cell_text(culprit->cgroup),
        sr_cell_int_if(culprit->tid != SR_NO_TID, culprit->inferred),
        sr_cell_int(finding->victims.count),
        sr_cell_int_if(victim.tgid != SR_NO_TID, victim.tgid),
        sr_cell_text(victim.name),
        sr_cell_text(finding->text),
        sr_cell_text(finding->command),
    };

    return sink->add(sink->context, cells, err);
}

bool sr_fleet_list_findings(const struct sr_input *input, const struct sr_findings *findings,
                            const struct sr_row_sink *sink, struct sr_error *err)
{
    bool done = sink->begin(sink->context, finding_columns, err);

    for (size_t i = 0; done && i < findings->list.count; i++)
        done = add_finding(input, &findings->list.items[i], sink, err);
    return done;
}

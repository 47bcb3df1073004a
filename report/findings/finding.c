#include "report/findings/finding.h"

const char *const sr_finding_names[] = {
    "trigger",    "starvation", "idle_cpu",     "throttling", "lock",      "io",    "interrupt",
    "steal",      "storm",      "stuck",        "deadlock",   "lag",       "pause", "backpressure",
    "slow_reply", "long_wait",  "slow_request", "late",       "idle_loop", NULL,
};

void sr_finding_free(struct sr_finding *finding)
{
    free(finding->text);
    free(finding->command);
    sr_array_free(&finding->victims);
    sr_array_free(&finding->site);
    sr_array_free(&finding->cases);
    sr_explanation_free(&finding->explanation);
}

void sr_findings_free(struct sr_findings *findings)
{
    for (size_t i = 0; i < findings->list.count; i++)
        sr_finding_free(&findings->list.items[i]);
    sr_array_free(&findings->list);
    free(findings->overview);
    free(findings->trust);
    free(findings->scope);
    free(findings->no_match);
    for (size_t i = 0; i < SR_BUSIEST; i++)
        free(findings->busiest[i]);
    *findings = (struct sr_findings){0};
}

bool sr_findings_get(const struct sr_findings *findings, uint32_t number,
                     const struct sr_finding **out, struct sr_error *err)
{
    if (!number || number > findings->list.count)
        return sr_fail(err, SR_USAGE, "there is no finding %lu: '" SR_REP_NAME " summary' has %zu",
                       (unsigned long)number, findings->list.count);
    *out = &findings->list.items[number - 1];
    return true;
}

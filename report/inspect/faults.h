/* Prints what is wrong with a file: damage, loss, anomalies and ownership violations. */
#ifndef SR_REPORT_INSPECT_FAULTS_H
#define SR_REPORT_INSPECT_FAULTS_H

#include "report/inspect/census.h"
#include "report/print/json.h"

/* As members of an open object, or as rows of text. */
void sr_faults_put_json(const struct sr_census *census, struct sr_json *json);
void sr_faults_put_text(const struct sr_census *census, size_t max_listed);

#endif

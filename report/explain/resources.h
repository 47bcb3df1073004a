/* Says what lay behind an explanation's main wait for I/O or memory. */
#ifndef SR_REPORT_EXPLAIN_RESOURCES_H
#define SR_REPORT_EXPLAIN_RESOURCES_H

#include "report/explain/explanation.h"

/* Fills the explanation's resource, once it has its steps. It seeks the reader. */
SR_MUST_CHECK bool sr_explain_resource(struct sr_explanation *explanation, struct sr_error *err);

#endif

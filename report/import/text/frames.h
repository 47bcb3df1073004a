/* The lines that follow an event in perf script's text, or a stack event in ftrace's. */
#ifndef SR_REPORT_IMPORT_TEXT_FRAMES_H
#define SR_REPORT_IMPORT_TEXT_FRAMES_H

#include "report/import/callchain.h"

bool sr_frame_parse(const char *line, bool is_perf, struct sr_call_site *frame);

#endif

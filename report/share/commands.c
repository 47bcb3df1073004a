#include "report/share/commands.h"

#include "base/units.h"

const struct sr_command *const sr_share_commands[] = {
    &sr_html_command,
    &sr_cut_command,
    &sr_redact_command,
    NULL,
};

void sr_share_note_written(const struct sr_call *call, const struct sr_output *output,
                           const char *remark)
{
    if (output->size)
        sr_call_note(call, "Wrote %s (%s). %s", output->path, sr_show_size(output->size).text,
                     remark);
    else
        sr_call_note(call, "%s", remark);
}

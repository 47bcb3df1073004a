/* What a running command asks of its call. */
#include "report/cli/command.h"
#include "report/print/text.h"

#include <string.h>

static const struct sr_argument *last_use(const struct sr_call *call, const char *name)
{
    for (size_t i = call->arguments.count; i-- > 0;)
        if (strcmp(call->arguments.items[i].option->name, name) == 0)
            return &call->arguments.items[i];
    return NULL;
}

bool sr_call_has(const struct sr_call *call, const char *name)
{
    return last_use(call, name) != NULL;
}

const char *sr_call_text(const struct sr_call *call, const char *name, const char *otherwise)
{
    const struct sr_argument *argument = last_use(call, name);

    return argument ? argument->text : otherwise;
}

uint64_t sr_call_number(const struct sr_call *call, const char *name, uint64_t otherwise)
{
    const struct sr_argument *argument = last_use(call, name);

    return argument ? argument->number : otherwise;
}

const char *sr_call_text_at(const struct sr_call *call, const char *name, size_t index)
{
    for (size_t i = 0; i < call->arguments.count; i++)
        if (strcmp(call->arguments.items[i].option->name, name) == 0 && index-- == 0)
            return call->arguments.items[i].text;
    return NULL;
}

/* Messages flush the results first, to follow them where both streams go to one place. */
void sr_call_warn(const struct sr_call *call, const char *format, ...)
{
    va_list arguments;

    if (call->is_muted)
        return;
    fflush(call->out.file);
    sr_console_style(&call->log, SR_STYLE_YELLOW);
    fputs(SR_REP_NAME ": warning: ", call->log.file);
    sr_console_style(&call->log, SR_STYLE_PLAIN);
    va_start(arguments, format);
    sr_print_list(call->log.file, format, arguments);
    va_end(arguments);
    putc('\n', call->log.file);
}

void sr_call_note(const struct sr_call *call, const char *format, ...)
{
    va_list arguments;

    fflush(call->out.file);
    va_start(arguments, format);
    sr_print_list(call->log.file, format, arguments);
    va_end(arguments);
    putc('\n', call->log.file);
}

void sr_call_report_failure(struct sr_call *call, const struct sr_error *err)
{
    sr_call_note(call, SR_REP_NAME ": %s", err->message);
    call->exit_status = err->kind == SR_USAGE ? 2 : 1;
}

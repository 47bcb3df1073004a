#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct sr_error *err, const char *text)
{
    size_t used = strlen(err->message);

    snprintf(err->message + used, sizeof(err->message) - used, ": %s", text);
}

void sr_error_set(struct sr_error *err, enum sr_error_kind kind, const char *format, ...)
{
    va_list arguments;

    err->kind = kind;
    err->system_error = 0;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
}

void sr_error_set_errno(struct sr_error *err, const char *format, ...)
{
    va_list arguments;

    err->kind = SR_SYSTEM;
    err->system_error = errno;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    append(err, strerror(err->system_error));
}

void sr_error_add_context(struct sr_error *err, const char *format, ...)
{
    struct sr_error cause = *err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    append(err, cause.message);
}

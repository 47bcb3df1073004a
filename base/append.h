/* Text that grows in an array of a fixed size. What does not fit is cut. */
#ifndef SR_BASE_APPEND_H
#define SR_BASE_APPEND_H

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

SR_PRINTF(3, 0)
static inline void sr_append_list(char *text, size_t size, const char *format, va_list arguments)
{
    size_t used = strlen(text);

    vsnprintf(text + used, size - used, format, arguments);
}

SR_PRINTF(3, 4) static inline void sr_append(char *text, size_t size, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    sr_append_list(text, size, format, arguments);
    va_end(arguments);
}

/* `array` is no pointer. */
#define SR_APPEND(array, ...) sr_append(array, sizeof(array), __VA_ARGS__)

#endif

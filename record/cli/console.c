#include "record/cli/console.h"

#include "base/array.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MAX_LINE_BYTES (2 * PATH_MAX + 1024)

#define ERASE_LINE "\r\033[K"
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define DOWN_AND_UP "\033D\033[A" /* Scrolls if the cursor is on the bottom row. */
#define SCROLL_ROWS_TO "\033[1;%dr"
#define SCROLL_ALL_ROWS "\033[r"
#define GO_TO_BOTTOM "\033[999;1H"

static bool takes_output(void)
{
    struct pollfd wanted = {.fd = STDERR_FILENO, .events = POLLOUT};

    return poll(&wanted, 1, 0) == 1 && wanted.revents == POLLOUT;
}

bool sr_console_is_watched(void)
{
    const char *terminal = getenv("TERM");
    pid_t foreground;

    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return false;
    foreground = tcgetpgrp(STDERR_FILENO);
    return (foreground <= 0 || foreground == getpgrp()) && takes_output();
}

void sr_console_show_status(struct sr_messages *console, const char *text)
{
    struct winsize size = {0};
    int width;

    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    width = (size.ws_col ? size.ws_col : 80) - 1;
    flockfile(stderr);
    console->shared = console->shared && size.ws_row > 2;
    if (console->shared)
        fprintf(stderr,
                "%s" SAVE_CURSOR SCROLL_ROWS_TO GO_TO_BOTTOM ERASE_LINE "%.*s" RESTORE_CURSOR,
                console->showing ? "" : DOWN_AND_UP, size.ws_row - 1, width, text);
    else
        fprintf(stderr, ERASE_LINE "%.*s", width, text);
    console->showing = true;
    funlockfile(stderr);
}

void sr_console_clear_status(struct sr_messages *console)
{
    flockfile(stderr);
    if (console->showing && console->shared)
        fputs(SAVE_CURSOR SCROLL_ALL_ROWS GO_TO_BOTTOM ERASE_LINE RESTORE_CURSOR, stderr);
    else if (console->showing)
        fputs(ERASE_LINE, stderr);
    console->showing = false;
    funlockfile(stderr);
}

/* The length of the printable UTF-8 character that starts here, or 0. */
static size_t printable_length(const unsigned char *text)
{
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    /* The second byte rules out C1 controls, overlong forms, surrogates and what is past Unicode.
     */
    unsigned least = text[0] == 0xc2 || text[0] == 0xe0 ? 0xa0 : text[0] == 0xf0 ? 0x90 : 0x80;
    unsigned most = text[0] == 0xed ? 0x9f : text[0] == 0xf4 ? 0x8f : 0xbf;

    if (text[0] < 0x80)
        return text[0] >= ' ' && text[0] != 0x7f;
    if (text[0] < 0xc2 || text[0] > 0xf4 || text[1] < least || text[1] > most)
        return 0;
    for (size_t i = 2; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    }
    return length;
}

/* `out` has room for four times the text. */
static void escape(const char *text, char *out)
{
    while (*text) {
        size_t length = printable_length((const unsigned char *)text);

        if (length)
            out = mempcpy(out, text, length);
        else
            out += sprintf(out, "\\x%02x", (unsigned char)*text);
        text += SR_MAX(length, 1);
    }
    *out = '\0';
}

SR_PRINTF(2, 0)
static void print_line(struct sr_messages *console, const char *format, va_list arguments)
{
    char text[MAX_LINE_BYTES], escaped[4 * MAX_LINE_BYTES];

    vsnprintf(text, sizeof(text), format, arguments);
    escape(text, escaped);
    flockfile(stderr);
    sr_console_clear_status(console);
    fprintf(stderr, SR_REC_NAME ": %s\n", escaped);
    funlockfile(stderr);
}

void sr_console_say(struct sr_messages *console, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line(console, format, arguments);
    va_end(arguments);
}

void sr_console_note(struct sr_messages *console, const char *format, ...)
{
    va_list arguments;

    if (!takes_output())
        return;
    va_start(arguments, format);
    print_line(console, format, arguments);
    va_end(arguments);
}

#include "report/print/console.h"

#include "base/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/ioctl.h>
#endif

#define DEFAULT_WIDTH 80
#define MIN_WIDTH 20
#define MAX_WIDTH 10000

static size_t width_of_terminal(FILE *file)
{
    const char *columns = getenv("COLUMNS");
    struct sr_error ignored;
    uint64_t width;

    if (columns && sr_parse_number(columns, MIN_WIDTH, MAX_WIDTH, &width, &ignored))
        return (size_t)width;
#ifdef TIOCGWINSZ
    struct winsize size;

    if (ioctl(fileno(file), TIOCGWINSZ, &size) == 0 && size.ws_col >= MIN_WIDTH)
        return size.ws_col;
#else
    (void)file;
#endif
    return DEFAULT_WIDTH;
}

static bool colour_is_welcome(void)
{
    const char *no_color = getenv("NO_COLOR"), *term = getenv("TERM");

    return !(no_color && *no_color) && term && strcmp(term, "dumb") != 0;
}

struct sr_console sr_console_of(FILE *file)
{
    struct sr_console console = {.file = file, .terminal = isatty(fileno(file)) != 0};
    struct stat status;

    console.to_file = fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
    if (console.terminal) {
        console.colour = colour_is_welcome();
        console.width = width_of_terminal(file);
    }
    return console;
}

void sr_console_style(const struct sr_console *console, enum sr_style style)
{
    static const int codes[] = {
        [SR_STYLE_PLAIN] = 0,   [SR_STYLE_BOLD] = 1,   [SR_STYLE_DIM] = 2,   [SR_STYLE_RED] = 31,
        [SR_STYLE_YELLOW] = 33, [SR_STYLE_GREEN] = 32, [SR_STYLE_CYAN] = 36,
    };

    if (console->colour)
        fprintf(console->file, "\033[%dm", codes[style]);
}

bool sr_console_check(const struct sr_console *console, struct sr_error *err)
{
    return !ferror(console->file) || sr_fail_errno(err, "cannot write the output");
}

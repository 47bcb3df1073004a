#include "report/cli/help.h"

#include "report/cli/arguments.h"
#include "report/print/text.h"

#include <string.h>

#define PAGE_WIDTH 80
#define COMMAND_COLUMN 13
#define OPTION_COLUMN 24

static size_t page_width(const struct sr_console *out)
{
    return out->width ? SR_MIN(out->width, PAGE_WIDTH) : PAGE_WIDTH;
}

static void put_heading(const struct sr_console *out, const char *heading)
{
    putc('\n', out->file);
    sr_console_style(out, SR_STYLE_BOLD);
    fprintf(out->file, "%s:", heading);
    sr_console_style(out, SR_STYLE_PLAIN);
    putc('\n', out->file);
}

/* Calls `put` with a copy of each line of the text. */
static void put_lines(const struct sr_console *out, const char *text,
                      void (*put)(const struct sr_console *out, const char *line))
{
    while (text && *text) {
        size_t size = strcspn(text, "\n");
        char line[2048];

        snprintf(line, sizeof(line), "%.*s", (int)size, text);
        put(out, line);
        text += size + (text[size] == '\n');
    }
}

static void put_paragraph(const struct sr_console *out, const char *line)
{
    sr_put_wrapped(out->file, line, strspn(line, " "), page_width(out));
}

static void put_example(const struct sr_console *out, const char *line)
{
    fprintf(out->file, "  " SR_REP_NAME " %s\n", line);
}

void sr_help_overview(const struct sr_console *out, const struct sr_area *areas, size_t count)
{
    fputs("Usage: " SR_REP_NAME " [COMMAND] [FILE] [OPTIONS]\n\n", out->file);
    put_paragraph(out, "Reads a scheduler trace made by " SR_REC_NAME
                       ", and says why a thread was late. The default command is summary, and the "
                       "default file " SR_DEFAULT_FILE "; - is standard input.");
    for (size_t i = 0; i < count; i++) {
        if (areas[i].heading)
            put_heading(out, areas[i].heading);
        for (const struct sr_command *const *row = areas[i].commands; *row; row++)
            sr_help_entry(out->file, (*row)->name, (*row)->summary, COMMAND_COLUMN,
                          page_width(out));
    }
    put_heading(out, "Examples");
    put_lines(out, "incident.sched\nwhy 1 incident.sched\nlatency --name 'nginx*' --top 5",
              put_example);
    fputs("\n'" SR_REP_NAME " COMMAND --help' lists a command's options; --version gives the "
          "version.\n",
          out->file);
}

static void put_option(const struct sr_console *out, const struct sr_option *option)
{
    sr_help_option(out->file, option, OPTION_COLUMN, page_width(out));
}

static const char *file_operands(unsigned takes)
{
    if (takes & SR_TAKES_TWO_FILES)
        return "A B";
    return takes & SR_TAKES_FILES ? "[FILE...]" : "[FILE]";
}

void sr_help_command(const struct sr_console *out, const struct sr_command *command)
{
    fprintf(out->file, "Usage: " SR_REP_NAME " %s %s%s [OPTIONS]\n\n%s.\n", command->name,
            command->takes & SR_TAKES_FINDING ? "[FINDING] " : "", file_operands(command->takes),
            command->summary);
    if (command->details)
        putc('\n', out->file);
    put_lines(out, command->details, put_paragraph);
    put_heading(out, "Options");
    for (const struct sr_option *own = command->options; own && own->name; own++)
        put_option(out, own);
    for (const struct sr_shared_option *row = sr_shared_options; row->option.name; row++)
        if (command->takes & row->takes)
            put_option(out, &row->option);
    put_option(out, &sr_help_flag);
    put_heading(out, strchr(command->example, '\n') ? "Examples" : "Example");
    put_lines(out, command->example, put_example);
}

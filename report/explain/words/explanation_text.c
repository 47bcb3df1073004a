/* An explanation, for people. */
#include "report/explain/explanation.h"

#include "base/units.h"
#include "report/input/clocks.h"
#include "report/print/text.h"

#include <string.h>

#define DEFAULT_ROWS 5
#define MAX_DEPTH 24
#define MAX_NAME_CELLS 48
#define MAX_FUNCTION_CELLS 60
#define PROSE_CELLS 100

struct page {
    const struct sr_console *console;
    FILE *file; /* NULL while measuring. */
    size_t rows;
    int64_t min_ns;
    size_t name_cells, what_cells;
    char branches[3 * MAX_DEPTH + 4];
};

static const char *label_of(const struct sr_step *step, char *buffer, size_t size)
{
    if (step->kind == SR_STEP_FOLD)
        (void)snprintf(buffer, size, "... %s more", sr_show_count(step->hops).text);
    else if (!step->name)
        return step->what;
    else if (step->thread_count > 1)
        (void)snprintf(buffer, size, "%.64s (%s threads)", step->name,
                       sr_show_count(step->thread_count).text);
    else
        (void)snprintf(buffer, size, "%.64s (%lu)", step->name, (unsigned long)step->tid);
    return buffer;
}

static void put_label(struct page *page, const char *label, int64_t ns)
{
    size_t indent = strlen(page->branches), cells = indent + sr_text_width(label);

    if (!page->file) {
        page->name_cells =
            SR_MAX(page->name_cells, SR_MAX(SR_MIN(cells, MAX_NAME_CELLS), indent + 8));
        return;
    }
    (void)fputs(page->branches, page->file);
    sr_put_padded(page->file, label, page->name_cells - indent);
    sr_print(page->file, " %9s", sr_show_time(ns).text);
}

static void put_remarks(struct page *page, const struct sr_step *step)
{
    const char *separator = "  (";

    sr_console_style(page->console, SR_STYLE_DIM);
    if (step->on) {
        sr_print(page->file, "%s%s", separator, step->on);
        separator = ", ";
    }
    if (step->detail) {
        sr_print(page->file, "%s%s", separator, step->detail);
        separator = ", ";
    }
    if (step->count > 1 && step->name) {
        sr_print(page->file, "%s%s times", separator, sr_show_count(step->count).text);
        separator = ", ";
    }
    if (step->inferred) {
        sr_print(page->file, "%sinferred", separator);
        separator = ", ";
    }
    if (*separator == ',')
        sr_print(page->file, ")");
    sr_console_style(page->console, SR_STYLE_PLAIN);
}

static void put_step(struct page *page, const struct sr_step *step)
{
    char buffer[128];

    put_label(page, label_of(step, buffer, sizeof(buffer)), step->ns);
    if (!page->file) {
        if (step->function)
            page->what_cells = SR_MAX(page->what_cells, SR_MIN(sr_text_width(step->what), 24));
        return;
    }
    if (step->name)
        sr_print(page->file, "  %s", step->what);
    if (step->function) {
        size_t cells = sr_text_width(step->what);

        sr_put_spaces(page->file, 2 + page->what_cells - SR_MIN(cells, page->what_cells));
        sr_console_style(page->console, SR_STYLE_BOLD);
        sr_put_clipped(page->file, step->function, MAX_FUNCTION_CELLS);
        sr_console_style(page->console, SR_STYLE_PLAIN);
    }
    put_remarks(page, step);
    (void)fputc('\n', page->file);
}

static void set_branch(struct page *page, size_t depth, const char *branch)
{
    if (depth)
        memcpy(page->branches + 3 * (depth - 1), branch, 4);
    else
        *page->branches = '\0';
}

static void put_note(const struct page *page, const struct sr_step *step)
{
    if (!page->file || !step->note)
        return;
    sr_print(page->file, "%s%s", page->branches, step->size > 1 ? "|  " : "   ");
    sr_put_wrapped(page->file, step->note, strlen(page->branches) + 3, page->console->width);
}

/* Rows from `step` to `end` are siblings and their subtrees. Depth is bounded by folding. */
static void put_steps(struct page *page, const struct sr_step *step, const struct sr_step *end)
{
    size_t depth = SR_MIN(step->depth, MAX_DEPTH), hidden = 0;
    const struct sr_step *rest = step;
    int64_t hidden_ns = 0;
    char label[64];

    for (size_t i = 0; rest < end && (!i || (i < page->rows && rest->ns >= page->min_ns)); i++)
        rest += rest->size;
    for (const struct sr_step *other = rest; other < end; other += other->size) {
        hidden_ns += other->ns;
        hidden++;
    }
    if (hidden_ns < page->min_ns)
        hidden = 0;
    for (; step < rest; step += step->size) {
        bool last = step + step->size == rest && !hidden;

        set_branch(page, depth, last ? "`- " : "|- ");
        put_step(page, step);
        set_branch(page, depth, last ? "   " : "|  ");
        put_note(page, step);
        if (step->size > 1)
            put_steps(page, step + 1, step + step->size);
    }
    if (!hidden)
        return;
    set_branch(page, depth, "`- ");
    (void)snprintf(label, sizeof(label), "%s more", sr_show_count(hidden).text);
    put_label(page, label, hidden_ns);
    if (page->file)
        (void)fputc('\n', page->file);
}

static void put_heading(const struct sr_explanation *explanation, const struct sr_console *console)
{
    struct sr_window window = explanation->window;
    int64_t start_ns = sr_reader_header(explanation->reader)->start_ns, wall_ns;

    sr_console_style(console, SR_STYLE_BOLD);
    if (explanation->subject)
        sr_print(console->file, "%s ", explanation->subject);
    sr_print(console->file, "%s (%lu): %s from %s",
             explanation->name ? explanation->name : "thread", (unsigned long)explanation->tid,
             sr_show_time(window.to_ns - window.from_ns).text,
             sr_show_instant(window.from_ns - start_ns).text);
    if (sr_wall_time(explanation->reader, window.from_ns, &wall_ns))
        sr_print(console->file, " (%s)", sr_show_time_of_day(wall_ns, 3).text);
    sr_console_style(console, SR_STYLE_PLAIN);
    (void)fputs("\n\n", console->file);
}

static void put_sum(const struct sr_explanation *explanation, const struct sr_console *console)
{
    static const char *const words[SR_CAUSE_KINDS] = {
        "running",
        "waiting for a busy CPU",
        "waiting for an idle CPU",
        "throttled",
        "in interrupts",
        "in softirqs",
        "on a kernel lock",
        "on I/O",
        "on a timer",
        "asleep",
        "unknown",
        "queued",
        "stolen by the hypervisor",
        "making room in memory",
        "of timer slack",
        "waiting for a late interrupt",
        "behind a section that could not be preempted",
    };
    int64_t totals_ns[SR_CAUSE_KINDS] = {0};
    char text[SR_CAUSE_KINDS * 64];
    size_t length;

    for (size_t i = 0; i < explanation->causes.count; i++)
        totals_ns[explanation->causes.items[i].kind] += explanation->causes.items[i].ns;
    length = (size_t)snprintf(
        text, sizeof(text), "%s",
        sr_show_time(explanation->window.to_ns - explanation->window.from_ns).text);
    for (const char *sign = "=";; sign = "+") {
        size_t most = 0;

        for (size_t kind = 1; kind < SR_CAUSE_KINDS; kind++)
            most = totals_ns[kind] > totals_ns[most] ? kind : most;
        if (!totals_ns[most])
            break;
        length += (size_t)snprintf(text + length, sizeof(text) - length, " %s %s %s", sign,
                                   sr_show_time(totals_ns[most]).text, words[most]);
        totals_ns[most] = 0;
    }
    sr_put_wrapped(console->file, text, 0, console->width);
}

void sr_explanation_print(const struct sr_explanation *explanation,
                          const struct sr_console *console)
{
    const struct sr_step *steps = explanation->steps.items;
    int64_t window_ns = explanation->window.to_ns - explanation->window.from_ns;
    struct page page = {.console = console,
                        .rows = console->top ? console->top : DEFAULT_ROWS,
                        .min_ns = console->top ? 1 : SR_MAX(window_ns / 100, 1)};

    put_heading(explanation, console);
    sr_put_wrapped(console->file, explanation->sentence, 0, SR_MIN(console->width, PROSE_CELLS));
    (void)fputc('\n', console->file);
    put_steps(&page, steps, steps + explanation->steps.count);
    page.file = console->file;
    put_steps(&page, steps, steps + explanation->steps.count);
    (void)fputc('\n', console->file);
    put_sum(explanation, console);
}

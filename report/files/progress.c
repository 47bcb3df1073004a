#include "report/files/progress.h"

#include "base/units.h"
#include "report/print/text.h"

#include <time.h>

#define FIRST_DELAY_NS (500 * SR_MS)
#define PERIOD_NS (200 * SR_MS)
#define FIXED_WIDTH sizeof("Reading : 100%")

static int64_t now_ns(void)
{
    struct timespec now = {0};

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SR_SECOND + now.tv_nsec;
}

struct sr_progress sr_progress_of(const struct sr_call *call, const char *name, uint64_t size)
{
    if (!call->log.terminal || size == 0)
        return (struct sr_progress){0};
    return (struct sr_progress){call, name, size, now_ns() + FIRST_DELAY_NS, false};
}

static void put_blank_line(FILE *file, size_t width)
{
    sr_put_spaces(file, width - 1);
    putc('\r', file);
}

void sr_progress_update(struct sr_progress *progress, uint64_t offset)
{
    if (!progress->call || now_ns() < progress->due_ns)
        return;

    const struct sr_console *log = &progress->call->log;

    fputs("\rReading ", log->file);
    sr_put_clipped(log->file, progress->name, log->width - FIXED_WIDTH);
    fprintf(log->file, ": %3u%%\r",
            (unsigned)(SR_MIN(offset, progress->size) * 100 / progress->size));
    fflush(log->file);
    /* A pass can end anywhere. This waits in the results' buffer, and erases just before them. */
    if (!progress->shown && progress->call->out.terminal)
        put_blank_line(progress->call->out.file, log->width);
    progress->due_ns = now_ns() + PERIOD_NS;
    progress->shown = true;
}

void sr_progress_erase(struct sr_progress *progress)
{
    if (!progress->shown)
        return;

    const struct sr_console *log = &progress->call->log;

    put_blank_line(log->file, log->width);
    fflush(log->file);
    progress->shown = false;
}

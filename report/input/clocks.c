#include "report/input/clocks.h"

#include "base/array.h"

/* The wall clock can jump, so each segment has its own offset. */
static int64_t offset_at(const struct sr_reader *reader, int64_t time_ns)
{
    const struct sr_reader_status *status = sr_reader_status(reader);
    size_t low = 0, high = status->segment_count;

    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;

        if (status->segments[middle].start_ns <= time_ns)
            low = middle;
        else
            high = middle;
    }
    return status->segments[low].wall_offset_ns;
}

bool sr_wall_time(const struct sr_reader *reader, int64_t time_ns, int64_t *wall_ns)
{
    if (!(sr_reader_header(reader)->facts & SR_FACT_WALL_CLOCK))
        return false;
    *wall_ns = SR_MIN(time_ns, SR_MAX_TIME_NS) + offset_at(reader, time_ns);
    return true;
}

/* If the clock was set back, this is the first time that it showed `wall_ns`. */
static int64_t time_of_wall(const struct sr_reader *reader, int64_t wall_ns)
{
    const struct sr_reader_status *status = sr_reader_status(reader);

    for (size_t i = 0; i + 1 < status->segment_count; i++) {
        int64_t time_ns = wall_ns - status->segments[i].wall_offset_ns;

        if (time_ns < status->segments[i + 1].start_ns)
            return i ? SR_MAX(time_ns, status->segments[i].start_ns) : time_ns;
    }
    return wall_ns - offset_at(reader, INT64_MAX);
}

/* Its first occurrence in the trace, or else the one nearest to the trace. */
static int64_t wall_of_time_of_day(int64_t of_day_ns, int64_t start_wall_ns, int64_t duration_ns)
{
    int64_t ahead_ns = sr_since_midnight(of_day_ns - sr_since_midnight(start_wall_ns));

    if (ahead_ns - duration_ns > SR_DAY_NS - ahead_ns)
        ahead_ns -= SR_DAY_NS;
    return SR_MIN(SR_MIN(start_wall_ns, SR_MAX_TIME_NS) + ahead_ns, SR_MAX_TIME_NS);
}

bool sr_instant_resolve(const struct sr_instant *instant, const struct sr_reader *reader,
                        int64_t from_ns, int64_t *time_ns, struct sr_error *err)
{
    int64_t start_ns = sr_reader_header(reader)->start_ns, wall_ns;
    int64_t duration_ns = sr_reader_status(reader)->end_ns - start_ns;

    if (instant->clock == SR_CLOCK_MONOTONIC)
        *time_ns = instant->ns;
    else if (instant->clock == SR_CLOCK_AFTER)
        *time_ns = SR_MIN(from_ns, SR_MAX_TIME_NS) + instant->ns;
    else if (instant->clock != SR_CLOCK_WALL && instant->clock != SR_CLOCK_TIME_OF_DAY)
        *time_ns = start_ns + instant->ns;
    else if (!sr_wall_time(reader, start_ns, &wall_ns))
        return sr_fail(err, SR_USAGE,
                       "'%.100s' is a wall-clock time, and this trace has no wall clock. Use a "
                       "time from its start, such as 1.5s, or mono:SECONDS",
                       instant->text);
    else if (instant->clock == SR_CLOCK_WALL)
        *time_ns = time_of_wall(reader, instant->ns);
    else
        *time_ns = time_of_wall(reader, wall_of_time_of_day(instant->ns, wall_ns, duration_ns));
    return true;
}

#include "report/timing/period.h"

#include "base/array.h"

#define FEWEST_BEATS 6
/* Threads that answer each other at once are regular too, but have no deadline. */
#define SHORTEST_LOOSE_PERIOD_NS (500 * SR_US)
#define OUTLIER_RATIO 20
/* With no pace to go by, as for any thread. */
#define UNPACED_NS (20 * SR_MS)

static int compare_times(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;

    return (left > right) - (left < right);
}

static size_t count_multiples(const int64_t *gaps, size_t count, int64_t period_ns,
                              int64_t tolerance_ns, int64_t most_times)
{
    size_t multiples = 0;

    for (size_t i = 0; period_ns > 0 && i < count; i++) {
        int64_t rest_ns = gaps[i] % period_ns;

        multiples += gaps[i] >= period_ns - tolerance_ns && gaps[i] / period_ns <= most_times &&
                     SR_MIN(rest_ns, period_ns - rest_ns) <= tolerance_ns;
    }
    return multiples;
}

void sr_pace_update(struct sr_pace *pace, const struct sr_beat *beats, size_t count)
{
    int64_t gaps[SR_MAX_BEATS], delays[SR_MAX_BEATS];
    size_t timed = 0, most;

    if (count < FEWEST_BEATS)
        return;
    for (size_t i = 0; i < count; i++) {
        gaps[i] = i ? beats[i].time_ns - beats[i - 1].time_ns : 0;
        delays[i] = beats[i].delay_ns;
        timed += beats[i].timed;
    }
    qsort(gaps + 1, count - 1, sizeof(*gaps), compare_times);
    qsort(delays, count, sizeof(*delays), compare_times);
    *pace = (struct sr_pace){.gap_ns = SR_MAX(gaps[count / 2], 1), .usual_ns = delays[count / 2]};
    most = (count - 1) * 3 / 4 + 1;
    /* A thread that misses skips a period or more, so the period is among the shortest gaps. */
    for (size_t i = 1; timed >= most && i <= count / 2; i++) {
        if (gaps[i] >= SR_LATE_NS &&
            count_multiples(gaps + 1, count - 1, gaps[i], 2, INT64_MAX) >= most &&
            count_multiples(gaps + 1, count - 1, gaps[i], 2, 1) >= count / 4) {
            pace->period_ns = gaps[i];
            pace->exact = true;
            return;
        }
    }
    if (pace->gap_ns >= SHORTEST_LOOSE_PERIOD_NS &&
        count_multiples(gaps + 1, count - 1, pace->gap_ns, pace->gap_ns / 10, 1) >= most)
        pace->period_ns = pace->gap_ns;
}

int64_t sr_pace_limit_ns(struct sr_pace pace)
{
    int64_t usual_ns = SR_MIN(pace.usual_ns, INT64_MAX / OUTLIER_RATIO);

    if (!pace.gap_ns)
        return UNPACED_NS;
    /* A quarter of the period; up to half, where that much is usual. */
    if (pace.period_ns)
        return SR_MAX(SR_MAX(pace.period_ns / 4, SR_LATE_NS),
                      SR_MIN(usual_ns * 4, pace.period_ns / 2));
    return SR_MAX(SR_MAX(usual_ns * OUTLIER_RATIO, SR_DISTURBED_NS),
                  SR_MIN(pace.gap_ns / 4, SR_MS));
}

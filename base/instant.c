#include "base/instant.h"

#include "base/array.h"
#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MINUTE_NS (60 * SR_SECOND)
#define FIRST_YEAR 1970
#define LAST_YEAR 2115 /* Its end is the last below 2^62 ns. */

static int days_in_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);

    return days[month - 1] + (month == 2 && leap);
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool take(const char **text, const char *word)
{
    if (strncasecmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    return true;
}

static bool take_number(const char **text, int max_digits, int min, int max, int *number)
{
    const char *start = *text;

    for (*number = 0; *text - start < max_digits && is_digit(**text); ++*text)
        *number = *number * 10 + (**text - '0');
    return *text > start && *number >= min && *number <= max;
}

static bool take_date(const char **text, int64_t *ns)
{
    int year, month, day;

    if (!take_number(text, 4, FIRST_YEAR, LAST_YEAR, &year) || !take(text, "-") ||
        !take_number(text, 2, 1, 12, &month) || !take(text, "-") ||
        !take_number(text, 2, 1, days_in_month(year, month), &day))
        return false;
    *ns = (day - 1) * SR_DAY_NS;
    for (int i = 0; i < (year - FIRST_YEAR) * 12 + month - 1; i++)
        *ns += days_in_month(FIRST_YEAR + i / 12, i % 12 + 1) * SR_DAY_NS;
    *text += take(text, "T") ? 0 : strspn(*text, " ");
    return true;
}

static bool take_time_of_day(const char **text, int64_t *ns)
{
    int hour, minute, second = 0;

    if (!take_number(text, 2, 0, 23, &hour) || !take(text, ":") ||
        !take_number(text, 2, 0, 59, &minute) ||
        (take(text, ":") && !take_number(text, 2, 0, 60, &second)))
        return false;
    *ns += (hour * 60 + minute) * MINUTE_NS + second * SR_SECOND;
    if (take(text, ".") || take(text, ","))
        for (int64_t unit_ns = SR_SECOND / 10; is_digit(**text); ++*text, unit_ns /= 10)
            *ns += (**text - '0') * unit_ns;
    return true;
}

static bool take_zone(const char **text, int64_t *ns)
{
    int hours, minutes = 0;

    *text += strspn(*text, " ");
    if (!take(text, "Z") && !take(text, "UTC"))
        take(text, "GMT");

    int sign = **text == '-' ? -1 : 1;

    if (take(text, "+") || take(text, "-")) {
        if (!take_number(text, 2, 0, 14, &hours) ||
            ((take(text, ":") || is_digit(**text)) && !take_number(text, 2, 0, 59, &minutes)))
            return false;
        *ns -= MINUTE_NS * sign * (hours * 60 + minutes);
    }
    *text += strspn(*text, " ");
    return true;
}

static bool parse_wall_clock(const char *text, struct sr_instant *instant, struct sr_error *err)
{
    bool has_date = text[strspn(text, "0123456789")] == '-';

    instant->clock = has_date ? SR_CLOCK_WALL : SR_CLOCK_TIME_OF_DAY;
    if ((!has_date || take_date(&text, &instant->ns)) && take_time_of_day(&text, &instant->ns) &&
        take_zone(&text, &instant->ns) && !*text)
        return true;
    return sr_fail(err, SR_USAGE,
                   "'%.100s' is not a time. Use 1.5s (from the trace's start), mono:8123.25, "
                   "09:34:41.613 (UTC), 09:34:41+02:00, 2025-03-01T09:34:41Z or @1740821681.6",
                   instant->text);
}

bool sr_instant_parse(const char *text, struct sr_instant *instant, struct sr_error *err)
{
    *instant = (struct sr_instant){.clock = SR_CLOCK_TRACE, .text = text};
    text += strspn(text, " ");
    if (take(&text, "mono:") || take(&text, "monotonic:"))
        instant->clock = SR_CLOCK_MONOTONIC;
    else if (take(&text, "@"))
        instant->clock = SR_CLOCK_WALL;
    else if (take(&text, "+"))
        instant->clock = SR_CLOCK_AFTER;
    else if (strchr(text, ':'))
        return parse_wall_clock(text, instant, err);
    return sr_parse_time(text, &instant->ns, err);
}

int64_t sr_since_midnight(int64_t wall_ns)
{
    return (wall_ns % SR_DAY_NS + SR_DAY_NS) % SR_DAY_NS;
}

/* ".613" for three decimals; nothing for none. */
static struct sr_shown show_decimals(uint64_t ns, int decimals)
{
    struct sr_shown shown;

    snprintf(shown.text, sizeof(shown.text), ".%09" PRIu64, ns % SR_SECOND);
    shown.text[decimals > 0 ? 1 + SR_MIN(decimals, 9) : 0] = '\0';
    return shown;
}

static struct sr_shown_instant show_seconds(int64_t ns, int decimals, const char *unit)
{
    uint64_t magnitude = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
    struct sr_shown_instant shown;

    snprintf(shown.text, sizeof(shown.text), "%s%" PRIu64 "%.10s%s", ns < 0 ? "-" : "",
             magnitude / SR_SECOND, show_decimals(magnitude, decimals).text, unit);
    return shown;
}

struct sr_shown_instant sr_show_instant(int64_t ns)
{
    return show_seconds(ns, 6, " s");
}

struct sr_shown_instant sr_show_instant_exactly(int64_t ns)
{
    int decimals = 9;

    for (int64_t rest = ns; decimals > 0 && rest % 10 == 0; rest /= 10)
        decimals--;
    return show_seconds(ns, decimals, "s");
}

struct sr_shown_instant sr_show_time_of_day(int64_t wall_ns, int decimals)
{
    int64_t ns = sr_since_midnight(wall_ns);
    int seconds = (int)(ns / SR_SECOND);
    struct sr_shown_instant shown;

    snprintf(shown.text, sizeof(shown.text), "%02d:%02d:%02d%.10s UTC", seconds / 3600,
             seconds / 60 % 60, seconds % 60, show_decimals((uint64_t)ns, decimals).text);
    return shown;
}

struct sr_shown_instant sr_show_date(int64_t wall_ns, int decimals)
{
    int day = (int)(SR_MAX(wall_ns, 0) / SR_DAY_NS), year = FIRST_YEAR, month = 1;
    struct sr_shown_instant shown;

    while (day >= days_in_month(year, month)) {
        day -= days_in_month(year, month);
        year += month == 12;
        month = month % 12 + 1;
    }
    snprintf(shown.text, sizeof(shown.text), "%04u-%02u-%02u %.24s", (unsigned)year % 10000,
             (unsigned)month % 100, (unsigned)(day + 1) % 100,
             sr_show_time_of_day(wall_ns, decimals).text);
    return shown;
}

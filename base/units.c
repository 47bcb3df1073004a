#include "base/units.h"

#include "base/array.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_SCALED ((uint64_t)1 << 62)

struct unit {
    const char *name;
    uint64_t scale;
};

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define TIB ((uint64_t)1 << 40)

/* Both the micro sign and the Greek mu get typed. */
static const struct unit time_units[] = {
    {"", SR_SECOND},
    {"ns", 1},
    {"us", SR_US},
    {"\xc2\xb5s", SR_US},
    {"\xce\xbcs", SR_US},
    {"usec", SR_US},
    {"ms", SR_MS},
    {"msec", SR_MS},
    {"s", SR_SECOND},
    {"sec", SR_SECOND},
    {"m", 60 * SR_SECOND},
    {"min", 60 * SR_SECOND},
    {"h", 3600 * SR_SECOND},
    {"d", 86400 * SR_SECOND},
    {NULL, 0},
};

static const struct unit size_units[] = {
    {"", 1},      {"b", 1},    {"k", KIB},   {"kb", KIB},  {"kib", KIB},
    {"m", MIB},   {"mb", MIB}, {"mib", MIB}, {"g", GIB},   {"gb", GIB},
    {"gib", GIB}, {"t", TIB},  {"tb", TIB},  {"tib", TIB}, {NULL, 0},
};

enum outcome {
    PARSED,
    MALFORMED,
    TOO_LARGE,
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* No-break spaces come along when text is pasted from a page. */
static const char *skip_spaces(const char *at)
{
    for (;;) {
        if (isspace((unsigned char)*at))
            at++;
        else if (strncmp(at, "\xc2\xa0", 2) == 0)
            at += 2;
        else
            return at;
    }
}

/* Saturates, so that a long number is out of range and not malformed. */
static const char *take_digits(const char *at, uint64_t *number)
{
    for (*number = 0; is_digit(*at); at++) {
        uint64_t digit = (uint64_t)(*at - '0');

        *number = *number > (UINT64_MAX - digit) / 10 ? UINT64_MAX : *number * 10 + digit;
    }
    return at;
}

static const struct unit *find_unit(const struct unit *units, const char *text)
{
    for (; units->name; units++) {
        const char *at = text, *name = units->name;

        for (; *name && *name == (*at >= 'A' && *at <= 'Z' ? *at + ('a' - 'A') : *at); name++)
            at++;
        if (!*name && !*skip_spaces(at))
            return units;
    }
    return NULL;
}

static enum outcome parse_scaled(const char *text, const struct unit *units, uint64_t *value)
{
    const char *first = skip_spaces(text), *fraction, *end;
    const struct unit *unit;
    uint64_t whole, part = 0;

    fraction = take_digits(first, &whole);
    if (fraction == first && !(*fraction == '.' && is_digit(fraction[1])))
        return MALFORMED;
    fraction += *fraction == '.';
    end = fraction + strspn(fraction, "0123456789");
    unit = find_unit(units, skip_spaces(end));
    if (!unit)
        return MALFORMED;
    /* From the last digit to the first, which is exact and cannot overflow. */
    while (end > fraction)
        part = (part + (uint64_t)(*--end - '0') * unit->scale) / 10;
    if (whole > (MAX_SCALED - 1 - part) / unit->scale)
        return TOO_LARGE;
    *value = whole * unit->scale + part;
    return PARSED;
}

bool sr_parse_time(const char *text, int64_t *ns, struct sr_error *err)
{
    uint64_t value = 0;
    enum outcome outcome = parse_scaled(text, time_units, &value);

    if (outcome != PARSED)
        return sr_fail(err, SR_USAGE, "'%.80s' is %s; write it like 250us, 1.5ms, 2s, 5m or 1h",
                       text,
                       outcome == TOO_LARGE ? "too long a time (over 146 years)" : "not a time");
    *ns = (int64_t)value;
    return true;
}

bool sr_parse_size(const char *text, uint64_t *bytes, struct sr_error *err)
{
    enum outcome outcome = parse_scaled(text, size_units, bytes);

    if (outcome != PARSED)
        return sr_fail(err, SR_USAGE, "'%.80s' is %s; write it like 512k, 64M, 64MiB or 1g", text,
                       outcome == TOO_LARGE ? "too large a size" : "not a size");
    return true;
}

bool sr_parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number,
                     struct sr_error *err)
{
    const char *first = skip_spaces(text);
    uint64_t value;
    const char *end = take_digits(first, &value);

    if (end == first || *skip_spaces(end) || value < min || value > max || value == UINT64_MAX)
        return sr_fail(err, SR_USAGE, "'%.80s' is not a whole number from %" PRIu64 " to %" PRIu64,
                       text, min, max);
    *number = value;
    return true;
}

static bool take_member(const char **at, uint64_t *number)
{
    const char *first = skip_spaces(*at), *end = take_digits(first, number);

    *at = skip_spaces(end);
    return end != first;
}

bool sr_parse_list(const char *text, uint32_t max, sr_range_fn *add, void *context,
                   struct sr_error *err)
{
    for (const char *at = text;; at++) {
        uint64_t first, last;
        bool valid = take_member(&at, &first);

        last = first;
        if (valid && *at == '-') {
            at++;
            valid = take_member(&at, &last);
        }
        if (!valid || last < first || (*at && *at != ','))
            return sr_fail(err, SR_USAGE, "'%.80s' is not a list; write it like 0-3,8,10", text);
        if (last > max)
            return sr_fail(err, SR_USAGE, "'%.80s' is out of range: the largest is %" PRIu32, text,
                           max);
        if (!add(context, (uint32_t)first, (uint32_t)last, err))
            return false;
        if (!*at)
            return true;
    }
}

/* Integers only, so that every platform rounds alike. `names` step by `step`. */
static struct sr_shown show_scaled(const char *sign, uint64_t value, const char *const names[],
                                   size_t count, uint64_t step)
{
    static const uint64_t tens[] = {1, 10, 100};
    struct sr_shown shown;
    uint64_t scale = 1, rounded;
    size_t unit = 0;
    int decimals;

    while (unit + 1 < count && (value + scale / 2) / scale >= 1000) {
        scale *= step;
        unit++;
    }
    for (decimals = unit ? 2 : 0;; decimals--) {
        rounded =
            value / scale * tens[decimals] + (value % scale * tens[decimals] + scale / 2) / scale;
        if (!decimals || rounded < 1000)
            break;
    }
    if (decimals)
        snprintf(shown.text, sizeof(shown.text), "%s%u.%0*u %s", sign,
                 (unsigned)(rounded / tens[decimals]), decimals,
                 (unsigned)(rounded % tens[decimals]), names[unit]);
    else
        snprintf(shown.text, sizeof(shown.text), "%s%" PRIu64 " %s", sign, rounded, names[unit]);
    return shown;
}

struct sr_shown sr_show_time(int64_t ns)
{
    static const char *const names[] = {"ns", "us", "ms", "s"};

    return show_scaled(ns < 0 ? "-" : "", ns < 0 ? 0 - (uint64_t)ns : (uint64_t)ns, names,
                       SR_COUNT(names), 1000);
}

struct sr_shown sr_show_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};

    return show_scaled("", bytes, names, SR_COUNT(names), 1024);
}

struct sr_shown sr_show_count(uint64_t count)
{
    struct sr_shown shown = {{0}};
    char digits[24], *out = shown.text;
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return shown;
}

void sr_store_hex(char *text, const uint8_t *bytes, size_t size)
{
    *text = '\0';
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

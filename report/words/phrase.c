#include "report/words/phrase.h"

#include "report/replay/replay.h"

#include <stdarg.h>
#include <stdio.h>

#define POLICY_BATCH 3

void sr_say(struct sr_phrase *phrase, const char *format, ...)
{
    va_list arguments;
    int length;

    va_start(arguments, format);
    length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || !sr_array_reserve(&phrase->bytes, (size_t)length + 1)) {
        phrase->failed = true;
        return;
    }
    va_start(arguments, format);
    (void)vsnprintf(phrase->bytes.items + phrase->bytes.count, (size_t)length + 1, format,
                    arguments);
    va_end(arguments);
    phrase->bytes.count += (size_t)length;
}

void sr_say_next(struct sr_phrase *phrase, const char *separator)
{
    if (phrase->bytes.count)
        sr_say(phrase, "%s", separator);
}

bool sr_starts_sentence(const struct sr_phrase *phrase)
{
    return phrase->bytes.count < 2 || phrase->bytes.items[phrase->bytes.count - 2] == '.';
}

void sr_say_joint(struct sr_phrase *phrase, size_t index, size_t count)
{
    if (index)
        sr_say(phrase, "%s", index + 1 == count ? " and " : ", ");
}

void sr_say_thread(struct sr_phrase *phrase, const char *name, uint32_t tid)
{
    if (name && *name)
        sr_say(phrase, "%s", name);
    else
        sr_say(phrase, "thread %lu", (unsigned long)tid);
}

void sr_say_priority(struct sr_phrase *phrase, int priority, uint32_t policy)
{
    if (priority < 0)
        sr_say(phrase, "deadline class");
    else if (priority < 100)
        sr_say(phrase, "real-time priority %d", 99 - priority);
    else if (policy == SR_POLICY_IDLE)
        sr_say(phrase, "idle class");
    else
        sr_say(phrase, "nice %d%s", priority - SR_NICE_0_PRIORITY,
               policy == POLICY_BATCH ? ", batch" : "");
}

bool sr_phrase_take(struct sr_phrase *phrase, char **text)
{
    bool ok = !phrase->failed;

    if (!ok || !phrase->bytes.count)
        sr_array_free(&phrase->bytes);
    *text = phrase->bytes.items;
    *phrase = (struct sr_phrase){0};
    return ok;
}

const char *sr_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

int sr_percent(int64_t part, int64_t whole)
{
    for (; part > INT64_MAX / 256 || whole > INT64_MAX / 256; whole /= 2)
        part /= 2;
    return whole > 0 ? (int)SR_MIN((part * 100 + whole / 2) / whole, INT32_MAX) : 0;
}

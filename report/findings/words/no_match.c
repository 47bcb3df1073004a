/* A filter that selects nothing is usually a slip of the hand, so say what is near. */
#include "report/findings/words/overview.h"
#include "report/words/phrase.h"

#include <string.h>

#define MAX_SUGGESTIONS 3
#define MAX_COMPARED_BYTES 32
#define MAX_EDITS 2
/* The kernel keeps this much of a name. */
#define NAME_BYTES 15

struct suggestions {
    const struct sr_filter *filter;
    const char *names[MAX_SUGGESTIONS];
    size_t count;
};

/* In lower case, without a glob's stars. */
static size_t simplify(const char *text, char out[MAX_COMPARED_BYTES + 1])
{
    size_t length = 0;

    for (; *text && length < MAX_COMPARED_BYTES; text++)
        if (*text != '*')
            out[length++] = (char)(*text >= 'A' && *text <= 'Z' ? *text | 0x20 : *text);
    out[length] = '\0';
    return length;
}

static size_t edits_between(const char *a, const char *b, size_t b_length)
{
    size_t row[MAX_COMPARED_BYTES + 1];

    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= b_length; j++) {
            size_t above = row[j];

            row[j] = SR_MIN(SR_MIN(above, row[j - 1]) + 1, diagonal + (*a != b[j - 1]));
            diagonal = above;
        }
    }
    return row[b_length];
}

static bool is_near(const char *pattern, const char *name)
{
    char typed[MAX_COMPARED_BYTES + 1], known[MAX_COMPARED_BYTES + 1];
    size_t typed_length = simplify(pattern, typed), length = simplify(name, known);

    return typed_length && length &&
           (strstr(known, typed) || (length > 3 && strstr(typed, known)) ||
            (length == NAME_BYTES && !strncmp(typed, known, length)) ||
            edits_between(typed, known, length) <= SR_MIN(MAX_EDITS, length / 3));
}

static void consider(struct suggestions *near, const char *name, bool is_cgroup)
{
    const struct sr_filter *filter = near->filter;
    size_t count = is_cgroup ? filter->cgroups.count : filter->names.count;
    bool wanted = false;

    for (size_t i = 0; name && i < count; i++)
        wanted |= is_near(is_cgroup ? filter->cgroups.items[i] : filter->names.items[i], name);
    for (size_t i = 0; wanted && i < near->count; i++)
        wanted = strcmp(near->names[i], name) != 0;
    if (wanted && near->count < MAX_SUGGESTIONS)
        near->names[near->count++] = name;
}

bool sr_word_no_match(const struct sr_ledger *ledger, char **text)
{
    const struct sr_dict *dict = ledger->input->dict;
    struct suggestions near = {.filter = &ledger->input->call->filter};
    struct sr_phrase phrase = {0};

    *text = NULL;
    if (!sr_filter_picks_threads(near.filter))
        return true;
    for (size_t i = SR_FIRST_PROCESS; i < ledger->processes.count; i++) {
        const struct sr_process *process = &ledger->processes.items[i];

        if (process->selected_threads)
            return true;
        consider(&near, sr_dict_string(dict, process->name), false);
        consider(&near, sr_dict_string(dict, process->cgroup), true);
    }
    for (size_t i = 0; i < sr_replay_thread_count(ledger->replay); i++)
        consider(&near, sr_dict_string(dict, sr_replay_thread_at(ledger->replay, i)->name), false);
    sr_say(&phrase, "no thread matches%s; ",
           sr_window_ns(ledger->window) < ledger->input->end_ns - ledger->input->start_ns
               ? " at that time"
               : "");
    for (size_t i = 0; i < near.count; i++)
        sr_say(&phrase, "%s'%s'",
               !i                   ? "did you mean "
               : i + 1 < near.count ? ", "
                                    : " or ",
               near.names[i]);
    sr_say(&phrase, near.count ? "?" : "'" SR_REP_NAME " threads' lists them");
    return sr_phrase_take(&phrase, text);
}

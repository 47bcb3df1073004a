#include "record/requests/near.h"

#include "base/array.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* The edits that turn one into the other, whatever the case, over their first bytes. */
static size_t count_edits(const char *a, const char *b)
{
    size_t row[SR_NEAR_NAME_BYTES + 1], width = strnlen(b, SR_NEAR_NAME_BYTES);

    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < SR_NEAR_NAME_BYTES; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 0; j < width; j++) {
            size_t changed =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));

            diagonal = row[j + 1];
            row[j + 1] = SR_MIN(changed, SR_MIN(row[j], diagonal) + 1);
        }
    }
    return row[width];
}

void sr_near_offer(struct sr_near *near, const char *name)
{
    /* A name that contains the wanted one is as good as two slips away. */
    const size_t slip = 2 * (size_t)SR_NEAR_NAME_BYTES;
    size_t edits = count_edits(name, near->wanted), place = near->count;
    struct sr_near_name offered = {
        .distance = (strcasestr(name, near->wanted) ? SR_MIN(edits, 2) : edits) * slip + edits};

    snprintf(offered.text, sizeof(offered.text), "%s", name);
    for (size_t i = 0; i < near->count; i++)
        if (strcmp(near->names[i].text, offered.text) == 0)
            return;
    while (place && near->names[place - 1].distance > offered.distance)
        place--;
    if (place == SR_NEAR_NAMES)
        return;
    near->count = SR_MIN(near->count + 1, SR_NEAR_NAMES);
    memmove(near->names + place + 1, near->names + place,
            (near->count - 1 - place) * sizeof(offered));
    near->names[place] = offered;
}

const char *sr_near_list(struct sr_near *near)
{
    char *end = near->list;

    *end = '\0';
    for (size_t i = 0; i < near->count; i++) {
        if (i)
            end = stpcpy(end, i + 1 < near->count ? ", " : " and ");
        else
            end = stpcpy(end, near->count > 1 ? "; the nearest are " : "; the nearest is ");
        end = stpcpy(end, near->names[i].text);
    }
    return near->list;
}

/* The threads that may get a row in the page. A trace can have a million, so only the most active
 * are kept once they are gone. */
#include "report/page/page.h"
#include "report/replay/select.h"

#define MOST_THREADS 20000
#define SPARE_THREADS 2000

static int64_t lifetime_of(const struct sr_page_thread *thread)
{
    int64_t ns = 0;

    for (int state = 0; state < SR_STATES; state++)
        ns += thread->state_ns[state];
    return ns;
}

/* The order of the timeline's rows, and of the claim to one: by time spent wanting a CPU or
 * blocked, but first those that a finding or the call names. */
static int64_t interest_in(const struct sr_page *page, const struct sr_thread *thread)
{
    const struct sr_page_thread *data = thread->data;
    const struct sr_filter *filter = &page->input->call->filter;
    int64_t ns = lifetime_of(data) - data->state_ns[SR_SLEEPING] - data->state_ns[SR_UNKNOWN];
    bool named = data->has_track && page->timeline.tracks.items[data->track].focuses;

    if (sr_filter_picks_threads(filter) && sr_filter_has_thread(filter, page->replay, thread))
        named = true;
    return ns + (named ? SR_MAX_TIME_NS : 0);
}

static int compare_rows(const void *left, const void *right)
{
    const struct sr_page_row *a = left, *b = right;

    if (a->interest != b->interest)
        return a->interest > b->interest ? -1 : 1;
    return (a->thread.index > b->thread.index) - (a->thread.index < b->thread.index);
}

static bool discard(struct sr_page *page, struct sr_page_thread *data)
{
    sr_histogram_free(&data->delays);
    if (!data->has_track)
        return true;
    sr_timeline_clear_track(&page->timeline, data->track);
    return sr_array_push(&page->spare_tracks, data->track);
}

bool sr_page_keep_rows(struct sr_page *page, size_t count)
{
    sr_array_sort(&page->rows, compare_rows);
    for (; page->rows.count > SR_MIN(count, MOST_THREADS); page->unlisted_threads++)
        if (!discard(page, &page->rows.items[--page->rows.count].figures))
            return false;
    return true;
}

bool sr_page_on_gone(void *context, const struct sr_thread *thread)
{
    struct sr_page *page = context;
    struct sr_page_thread *data = thread->data;
    const struct sr_page_row row = {sr_thread_record_of(thread), *data, interest_in(page, thread)};

    if (!lifetime_of(data))
        return discard(page, data);
    if (!sr_array_push(&page->rows, row)) {
        sr_histogram_free(&data->delays);
        return false;
    }
    return page->rows.count < MOST_THREADS + SPARE_THREADS || sr_page_keep_rows(page, SIZE_MAX);
}

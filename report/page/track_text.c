/* The timeline's tracks, each as a run of numbers, in the room that the other parts left.
 *
 * A span is its head, its gap from the last one if HEAD_GAP, its length and `who`, and with
 * HEAD_MORE its notes. A mixed one goes on with its count and each kind's thousandths. Another with
 * HEAD_MORE has a place, and if the notes say so, the object and its holder, and the wakeup's
 * context, CPU and waker. */
#include "report/page/page.h"

#include <string.h>

#define HEAD_GAP 8
#define HEAD_MORE 16
#define LONGEST_SPAN_BYTES (16 * SR_MAX_DIGITS)
/* For what follows the tracks. */
#define SPARE_BYTES 128

/* Never 0 for a kind that was there, so that it can be seen. */
static uint64_t thousandths(uint64_t part, uint64_t whole)
{
    uint64_t share;

    if (!part)
        return 0;
    share = whole > UINT32_MAX ? part / (whole / 1000) : (part * 1000 + whole / 2) / whole;
    return share ? share : 1;
}

static char *put_mix(char *out, const struct sr_track_span *span, unsigned kind_count)
{
    uint64_t length_ns = (uint64_t)(span->end_ns - span->start_ns);

    out = sr_store_digits(out, span->mix.count);
    for (unsigned kind = 0; kind < kind_count; kind++)
        out = sr_store_digits(out, thousandths((uint64_t)span->mix.ns[kind], length_ns));
    return out;
}

static char *put_wait(char *out, const struct sr_track_span *span, const uint32_t *place)
{
    out = sr_store_digits(out, place ? *place : 0);
    if (span->notes & SR_SPAN_OBJECT)
        out = sr_store_digits(sr_store_digits(out, span->wait.object), span->wait.holder);
    if (!(span->notes & SR_SPAN_WOKEN))
        return out;
    out = sr_store_digits(sr_store_digits(out, span->wait.context), span->wait.wake_cpu);
    return sr_store_digits(out, span->wait.waker);
}

static const uint32_t *place_of(const struct sr_page *page, struct sr_stacks place)
{
    static const uint32_t none = 0;

    return place.kernel || place.user ? sr_map_find(&page->places, &place) : &none;
}

static size_t encode_span(const struct sr_page *page, const struct sr_track *track,
                          const struct sr_track_span *span, int64_t gap_ns, char *text)
{
    bool mixed = span->kind == SR_SPAN_MIXED;
    const uint32_t *place = mixed ? NULL : place_of(page, span->wait.place);
    uint32_t notes = span->notes | (mixed || place ? 0U : SR_SPAN_STACK_LEFT_OUT);
    bool more = notes || (place && *place);
    char *out =
        sr_store_digits(text, span->kind | (gap_ns ? HEAD_GAP : 0U) | (more ? HEAD_MORE : 0U));

    if (gap_ns)
        out = sr_store_digits(out, (uint64_t)gap_ns);
    out =
        sr_store_digits(sr_store_digits(out, (uint64_t)(span->end_ns - span->start_ns)), span->who);
    if (more)
        out = sr_store_digits(out, notes);
    if (mixed)
        out = put_mix(out, span, track->kind_count);
    else if (more)
        out = put_wait(out, span, place);
    return (size_t)(out - text);
}

/* Appends each track's text, and a NUL. Returns what they will take in the page. */
static uint64_t encode_tracks(const struct sr_page *page, struct sr_buffer *text)
{
    uint64_t keys_bytes = 0;

    text->size = 0;
    for (size_t i = 0; i < page->timeline.tracks.count; i++) {
        const struct sr_track *track = &page->timeline.tracks.items[i];
        struct sr_span_walk walk = sr_span_walk_of(&track->spans);
        struct sr_track_span span;
        char *room;

        for (int64_t end_ns = page->window.from_ns;
             sr_span_walk_next(&walk, &span) &&
             (room = (char *)sr_buffer_room(text, LONGEST_SPAN_BYTES));
             end_ns = span.end_ns)
            text->size += encode_span(page, track, &span, span.start_ns - end_ns, room);
        sr_put_bytes(text, "", 1);
        keys_bytes += track->spans.count ? sizeof("\"99999\":\"\"") : 0;
    }
    return text->size + keys_bytes;
}

/* A mixed span takes more than another, so this aims a little low. */
static void fit_tracks(struct sr_page *page, struct sr_buffer *text)
{
    struct sr_timeline *timeline = &page->timeline;
    uint64_t used = SR_MIN(sr_data_size(&page->data) + SPARE_BYTES, page->data.most_bytes);
    uint64_t room = page->data.most_bytes - used, size;

    while ((size = encode_tracks(page, text)) > room) {
        size_t before = timeline->spans;
        double most = (double)before * (double)room / (double)size * 0.95;

        while ((double)timeline->spans > most && sr_timeline_coarsen(timeline))
            continue;
        if (timeline->spans == before)
            return;
    }
}

void sr_page_write_tracks(struct sr_page *page)
{
    struct sr_json *json = &page->data.json;
    struct sr_buffer text = {0};
    char key[24];

    fit_tracks(page, &text);
    page->data.out_of_memory |= page->timeline.out_of_memory || text.failed;
    sr_json_object(json, "tracks");
    for (size_t i = 0, at = 0; !page->data.out_of_memory && at < text.size; i++) {
        const char *track = (const char *)text.bytes + at;

        snprintf(key, sizeof(key), "%zu", i);
        if (*track)
            sr_json_text(json, key, track);
        at += strlen(track) + 1;
    }
    sr_json_end(json);
    sr_json_int(json, "resolution_ns", page->timeline.zones[0].resolution_ns);
    sr_buffer_free(&text);
}

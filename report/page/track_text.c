/* The timeline's tracks, each as a run of numbers, in the room that the other parts left.
 *
 * A span is its head, its gap from the last one if HEAD_GAP, its length and `who`, and with
 * HEAD_MORE its notes. A mixed one goes on with its count and each kind's thousandths. Another with
 * HEAD_MORE has a place, and if the notes say so, the object and its holder, and the wakeup's
 * context, CPU and waker. */
#include "report/page/page.h"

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

/* Returns the size. Without `text`, it only measures. */
static size_t encode_track(const struct sr_page *page, const struct sr_track *track, char *text)
{
    struct sr_span_walk walk = sr_span_walk_of(&track->spans);
    char scratch[LONGEST_SPAN_BYTES];
    struct sr_track_span span;
    size_t size = 0;

    for (int64_t end_ns = page->window.from_ns; sr_span_walk_next(&walk, &span);
         end_ns = span.end_ns)
        size +=
            encode_span(page, track, &span, span.start_ns - end_ns, text ? text + size : scratch);
    return size;
}

/* Returns what they will take in the page, and notes each one's size. */
static uint64_t measure_tracks(const struct sr_page *page, size_t *sizes)
{
    uint64_t total = 0;

    for (size_t i = 0; i < page->timeline.tracks.count; i++) {
        sizes[i] = encode_track(page, &page->timeline.tracks.items[i], NULL);
        total += sizes[i] ? sizes[i] + sizeof("\"99999\":\"\"") : 0;
    }
    return total;
}

/* A mixed span takes more than another, so this aims a little low. */
static void fit_tracks(struct sr_page *page, size_t *sizes)
{
    struct sr_timeline *timeline = &page->timeline;
    uint64_t used = SR_MIN(sr_data_size(&page->data) + SPARE_BYTES, page->data.most_bytes);
    uint64_t room = page->data.most_bytes - used, size;
    bool has_changed = true;

    while ((size = measure_tracks(page, sizes)) > room && has_changed) {
        double most = (double)timeline->spans * (double)room / (double)size * 0.95;

        has_changed = false;
        while ((double)timeline->spans > most && sr_timeline_coarsen(timeline))
            has_changed = true;
    }
}

/* Gives back the track's memory, for the next one's text. */
static void write_track(struct sr_page *page, size_t index, size_t size)
{
    struct sr_track *track = &page->timeline.tracks.items[index];
    char *text = malloc(size + 1), key[24];

    page->data.out_of_memory |= !text;
    if (!text)
        return;
    text[encode_track(page, track, text)] = '\0';
    snprintf(key, sizeof(key), "%zu", index);
    sr_json_text(&page->data.json, key, text);
    free(text);
    sr_span_list_free(&track->spans);
}

void sr_page_write_tracks(struct sr_page *page)
{
    struct sr_json *json = &page->data.json;
    size_t *sizes = calloc(page->timeline.tracks.count + 1, sizeof(*sizes));

    if (sizes && !page->timeline.out_of_memory)
        fit_tracks(page, sizes);
    page->data.out_of_memory |= !sizes || page->timeline.out_of_memory;
    sr_json_object(json, "tracks");
    for (size_t i = 0; sizes && !page->data.out_of_memory && i < page->timeline.tracks.count; i++)
        if (sizes[i])
            write_track(page, i, sizes[i]);
    sr_json_end(json);
    sr_json_int(json, "resolution_ns", page->timeline.zones[0].resolution_ns);
    free(sizes);
}

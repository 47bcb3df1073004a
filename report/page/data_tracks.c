/* The timeline's tracks, each as a string of numbers, in the room that the other parts left.
 *
 * A number is base-64 digits, lowest first: five bits of it, and a sixth if more follow. A span is
 * its head, its gap from the last one if HEAD_GAP, its length and `who`. A mixed one goes on with
 * its count and each kind's thousandths. With HEAD_MORE come notes and a place, and if the notes
 * say so, the object and its holder, and the wakeup's context, CPU and waker. */
#include "report/page/data.h"

#define HEAD_GAP 8
#define HEAD_MORE 16
#define LONGEST_SPAN_BYTES 128
/* For what follows the tracks. */
#define SPARE_BYTES 128

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static char *put_number(char *out, uint64_t number)
{
    for (; number >= 32; number >>= 5)
        *out++ = digits[32 | (number & 31)];
    *out++ = digits[number];
    return out;
}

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

    out = put_number(out, span->mix.count);
    for (unsigned kind = 0; kind < kind_count; kind++)
        out = put_number(out, thousandths((uint64_t)span->mix.ns[kind], length_ns));
    return out;
}

static char *put_wait(char *out, const struct sr_track_span *span, const uint32_t *place)
{
    out = put_number(out, span->wait.notes | (place ? 0U : SR_SPAN_STACK_LEFT_OUT));
    out = put_number(out, place ? *place : 0);
    if (span->wait.notes & SR_SPAN_OBJECT)
        out = put_number(put_number(out, span->wait.object), span->wait.holder);
    if (!(span->wait.notes & SR_SPAN_WOKEN))
        return out;
    out = put_number(put_number(out, span->wait.context), span->wait.wake_cpu);
    return put_number(out, span->wait.waker);
}

static size_t encode_span(const struct sr_page_data *data, const struct sr_track *track,
                          const struct sr_track_span *span, int64_t gap_ns, char *text)
{
    bool mixed = span->kind == SR_SPAN_MIXED;
    const uint32_t *place = mixed ? NULL : sr_map_find(&data->places, &span->wait.place);
    bool more = !mixed && (!place || *place || span->wait.notes);
    char *out = put_number(text, span->kind | (gap_ns ? HEAD_GAP : 0U) | (more ? HEAD_MORE : 0U));

    if (gap_ns)
        out = put_number(out, (uint64_t)gap_ns);
    out = put_number(put_number(out, (uint64_t)(span->end_ns - span->start_ns)), span->who);
    if (mixed)
        out = put_mix(out, span, track->kind_count);
    else if (more)
        out = put_wait(out, span, place);
    return (size_t)(out - text);
}

/* Returns the size. Without `text`, it only measures. */
static size_t encode_track(const struct sr_page_data *data, const struct sr_track *track,
                           char *text)
{
    struct sr_span_walk walk = sr_span_walk_of(&track->spans);
    int64_t end_ns = data->page->input->from_ns;
    char scratch[LONGEST_SPAN_BYTES];
    struct sr_track_span span;
    size_t size = 0;

    for (; sr_span_walk_next(&walk, &span); end_ns = span.end_ns)
        size +=
            encode_span(data, track, &span, span.start_ns - end_ns, text ? text + size : scratch);
    return size;
}

static uint64_t size_of_tracks(const struct sr_page_data *data)
{
    const struct sr_timeline *timeline = &data->page->timeline;
    uint64_t size = 0;

    for (size_t i = 0; i < timeline->tracks.count; i++) {
        if (timeline->tracks.items[i].spans.count)
            size += encode_track(data, &timeline->tracks.items[i], NULL) +
                    sizeof("\"4294967295\":\"\"");
    }
    return size;
}

static bool write_track(struct sr_page_data *data, size_t index)
{
    const struct sr_track *track = &data->page->timeline.tracks.items[index];
    char *text = malloc(encode_track(data, track, NULL) + 1);
    char key[24];

    if (!text)
        return false;
    text[encode_track(data, track, text)] = '\0';
    snprintf(key, sizeof(key), "%zu", index);
    sr_json_text(&data->json, key, text);
    free(text);
    return true;
}

static void fit_tracks(struct sr_page_data *data)
{
    struct sr_page *page = data->page;
    uint64_t used = sr_data_size(data) + SPARE_BYTES;
    size_t measured_spans;

    while (used + size_of_tracks(data) > page->most_bytes) {
        measured_spans = page->timeline.spans;
        while (page->timeline.spans >= measured_spans - measured_spans / 32) {
            if (!sr_timeline_coarsen(&page->timeline))
                return;
        }
    }
}

bool sr_data_write_tracks(struct sr_page_data *data)
{
    const struct sr_timeline *timeline = &data->page->timeline;

    fit_tracks(data);
    if (timeline->out_of_memory)
        return false;
    sr_json_object(&data->json, "tracks");
    for (size_t i = 0; i < timeline->tracks.count; i++) {
        if (timeline->tracks.items[i].spans.count && !write_track(data, i))
            return false;
    }
    sr_json_end(&data->json);
    sr_json_int(&data->json, "resolution_ns", timeline->zones[0].resolution_ns);
    return true;
}

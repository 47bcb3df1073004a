/* The capture's side of objects: when they are planned, translated, listed and asked about. */
#include "record/capture/state.h"
#include "record/objects/plan.h"

#define PATIENCE_NS (100 * SR_MS)

size_t sr_translate_object(const struct sr_record *record, struct sr_event *events)
{
    sr_objects_translate(record->describer->objects, record->objects, (const void *)record->head,
                         record->size, events);
    return 1;
}

size_t sr_translate_release(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_release *raw = (const void *)record->head;

    (void)events;
    record->ring->released_tid = raw->head.subject;
    record->ring->released_object =
        sr_objects_released(record->describer->objects, record->objects, raw->identity);
    return 0;
}

static bool plan_features(struct sr_capture *capture, const struct sr_kernel *kernel,
                          struct sr_error *err)
{
    struct sr_object_settings *settings = &capture->bpf.settings->objects;

    if (capture->attempt >= SR_WITHOUT_OBJECTS) {
        sr_capture_note_missing(capture, "class object (refused by the verifier)");
        return true;
    }
    if (!sr_objects_plan(sr_kernel_btf(kernel), settings, err))
        return false;
    for (int feature = 0; sr_object_feature_names[feature]; feature++)
        if (!(settings->features >> feature & 1) && (settings->features || !feature))
            sr_capture_note_missing(capture, "%s (not in BTF)", sr_object_feature_names[feature]);
    return true;
}

bool sr_waits_plan(struct sr_capture *capture, const struct sr_kernel *kernel, struct sr_error *err)
{
    if (!(capture->header.classes & SR_CLASS_OBJECT))
        return true;
    if (!plan_features(capture, kernel, err))
        return false;
    if (capture->bpf.settings->objects.features)
        return true;
    capture->header.classes &= ~(uint32_t)SR_CLASS_OBJECT;
    return !capture->options.classes || capture->attempt ||
           sr_fail(err, SR_UNSUPPORTED,
                   "cannot record the class object on this kernel: leave it out of -e");
}

bool sr_waits_open(struct sr_capture *capture, struct sr_error *err)
{
    return !(capture->header.classes & SR_CLASS_OBJECT) ||
           sr_objects_open(&capture->names, capture->bpf.files_link,
                           &capture->drain.describer.objects, err);
}

bool sr_waits_list(struct sr_capture *capture, struct sr_error *err)
{
    return !capture->drain.describer.objects ||
           sr_bpf_iterate(capture->bpf.waits_link, &capture->found_waits, err);
}

bool sr_waits_store_listed(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_objects *objects = capture->drain.describer.objects;
    bool is_stored =
        !objects || sr_objects_store_found(objects, capture->found_waits.items,
                                           capture->found_waits.count, capture->drain.writer, err);

    sr_array_free(&capture->found_waits);
    return is_stored;
}

bool sr_waits_ask(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_objects *objects = capture->drain.describer.objects;

    if (!objects)
        return true;
    /* The first snapshot's waits are among the queries. */
    if (capture->snapshot_is_unstored && !sr_snapshot_store(capture, err))
        return false;
    capture->objects_asked_ns = capture->drain.now_ns;
    for (unsigned lane = 0; lane < capture->lane_count; lane++)
        sr_objects_take_queries(objects, &capture->lanes[lane].objects);
    return sr_objects_ask(objects, capture->drain.end_ns, capture->drain.writer, err);
}

bool sr_waits_are_awaited(const struct sr_capture *capture)
{
    return capture->objects_asked_ns &&
           capture->drain.now_ns - capture->objects_asked_ns < PATIENCE_NS &&
           sr_objects_are_awaited(capture->drain.describer.objects);
}

bool sr_waits_end_round(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_objects *objects = capture->drain.describer.objects;

    if (!objects)
        return true;
    capture->objects_asked_ns = 0;
    capture->bpf.control->object_round++;
    return sr_objects_end_round(objects, capture->drain.end_ns, capture->drain.writer, err);
}

#include "report/spill/store.h"

#include "base/array.h"
#include "base/system.h"

#include <string.h>

#define PAGE_BYTES 4096
/* One that is used in order needs few pages in memory. */
#define LEAST_HELD_PAGES 32
#define HELD_PAGES 256

/* A page's number decides its one place in `pages`. */
struct sr_store_page {
    uint64_t number;
    bool dirty;
    unsigned char bytes[PAGE_BYTES];
};

static struct sr_store_page **place_of(const struct sr_store *store, uint64_t number)
{
    return &store->pages[number & (store->page_count - 1)];
}

static bool add_places(struct sr_store *store)
{
    struct sr_store_page **old = store->pages;
    size_t old_count = store->page_count, count = old_count ? 2 * old_count : LEAST_HELD_PAGES;
    struct sr_store_page **pages = calloc(count, sizeof(struct sr_store_page *));

    if (!pages)
        return sr_fail_memory(&store->error);
    store->pages = pages;
    store->page_count = count;
    for (size_t i = 0; i < old_count; i++)
        if (old[i])
            *place_of(store, old[i]->number) = old[i];
    free(old);
    return true;
}

static bool seek(const struct sr_store *store, uint64_t number)
{
    return fseeko(store->file, (int64_t)(number * PAGE_BYTES), SEEK_SET) == 0;
}

static bool save(struct sr_store *store, const struct sr_store_page *page)
{
    if (store->cannot_spill)
        return false;
    if (!store->file && (store->file = sr_open_spool()))
        setvbuf(store->file, NULL, _IONBF, 0);
    store->cannot_spill = !store->file || !seek(store, page->number) ||
                          fwrite(page->bytes, PAGE_BYTES, 1, store->file) != 1;
    if (!store->cannot_spill)
        store->pages_in_file = SR_MAX(store->pages_in_file, page->number + 1);
    return !store->cannot_spill;
}

static bool load(struct sr_store *store, struct sr_store_page *page, uint64_t number)
{
    page->number = number;
    page->dirty = false;
    memset(page->bytes, 0, PAGE_BYTES);
    return number >= store->pages_in_file ||
           (seek(store, number) && fread(page->bytes, PAGE_BYTES, 1, store->file) == 1) ||
           sr_fail_errno(&store->error, "cannot read a temporary file in %s",
                         sr_temporary_folder());
}

static bool wants_more_places(const struct sr_store *store, uint64_t number)
{
    const struct sr_store_page *before = *place_of(store, number - 1);

    return store->page_count < HELD_PAGES && number && (!before || before->number != number - 1);
}

/* NULL after a failure. */
static struct sr_store_page *fetch(struct sr_store *store, uint64_t number)
{
    struct sr_store_page **place;

    if (store->error.kind || (!store->page_count && !add_places(store)))
        return NULL;
    while (*(place = place_of(store, number))) {
        if ((*place)->number == number)
            return *place;
        if (!wants_more_places(store, number) && (!(*place)->dirty || save(store, *place)))
            break;
        if (!add_places(store))
            return NULL;
    }
    if (!*place && !(*place = malloc(sizeof(**place)))) {
        sr_error_set(&store->error, SR_NO_MEMORY, "out of memory");
        return NULL;
    }
    return load(store, *place, number) ? *place : NULL;
}

bool sr_store_write(struct sr_store *store, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0, part; done < size; done += part, offset += part) {
        struct sr_store_page *page = fetch(store, offset / PAGE_BYTES);

        if (!page)
            return false;
        part = SR_MIN(size - done, PAGE_BYTES - (size_t)(offset % PAGE_BYTES));
        memcpy(page->bytes + offset % PAGE_BYTES, (const char *)bytes + done, part);
        page->dirty = true;
        store->size = SR_MAX(store->size, offset + part);
    }
    return true;
}

bool sr_store_read(struct sr_store *store, uint64_t offset, void *bytes, size_t size)
{
    memset(bytes, 0, size);
    for (size_t done = 0, part; done < size && offset < store->size; done += part, offset += part) {
        const struct sr_store_page *page = fetch(store, offset / PAGE_BYTES);

        if (!page) {
            memset(bytes, 0, size);
            return false;
        }
        part = SR_MIN(size - done, PAGE_BYTES - (size_t)(offset % PAGE_BYTES));
        memcpy((char *)bytes + done, page->bytes + offset % PAGE_BYTES, part);
    }
    return !store->error.kind;
}

bool sr_store_check(const struct sr_store *store, struct sr_error *err)
{
    if (store->error.kind)
        *err = store->error;
    return !store->error.kind;
}

void sr_store_free(struct sr_store *store)
{
    for (size_t i = 0; i < store->page_count; i++)
        free(store->pages[i]);
    free(store->pages);
    if (store->file)
        fclose(store->file);
    *store = (struct sr_store){0};
}

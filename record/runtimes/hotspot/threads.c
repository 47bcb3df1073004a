/* Reads a thread's name from its java.lang.Thread. No table says where an object keeps a field, and
 * the collector moves objects, so a text counts only if it starts with the kernel's 15 bytes. */
#include "record/runtimes/hotspot/jvm.h"

#include <string.h>

#define COMM_BYTES 15
#define MAX_NAME_CHARACTERS 255
#define MAX_NAMED_THREADS 32768
/* The ranges of offsets that objects' headers, and then Thread's and String's fields, can take. */
#define FIRST_FIELD 8
#define THREAD_BYTES 128
#define STRING_BYTES 32
#define ARRAY_HEAD_BYTES 20

enum encoding {
    COMPRESSED,
    PLAIN,
    COLOURED, /* By the generational ZGC, whose colour says how far to shift. */
    ENCODINGS
};

struct name_search {
    const struct sr_jvm *jvm;
    const char *comm;
    uint64_t oop_base, oop_shift;
    char name[4 * MAX_NAME_CHARACTERS];
};

static uint64_t follow(const struct name_search *search, enum encoding encoding, uint64_t field)
{
    uint64_t oop = sr_runtime_number(search->jvm->runtime, field, encoding == COMPRESSED ? 4 : 8);

    if (encoding == COMPRESSED)
        return oop ? search->oop_base + (oop << search->oop_shift % 8) : 0;
    if (encoding == COLOURED)
        return oop & 0xf000 ? oop >> (__builtin_ctzll(oop & 0xf000) + 1) : 0;
    return oop;
}

static bool read_array(struct name_search *search, uint64_t length_address)
{
    const struct sr_runtime *runtime = search->jvm->runtime;
    uint64_t bytes = sr_runtime_number(runtime, length_address, 4);

    if (bytes < COMM_BYTES / 2 || bytes > UINT16_MAX)
        return false;
    /* Some releases align the elements. */
    for (uint64_t at = length_address + 4; at <= length_address + 8; at += 4)
        for (int is_wide = 0; is_wide < 2; is_wide++)
            if (sr_runtime_characters(runtime, at, SR_MIN(bytes >> is_wide, MAX_NAME_CHARACTERS),
                                      is_wide, search->name, sizeof(search->name)) &&
                !strncmp(search->name, search->comm, COMM_BYTES))
                return true;
    return false;
}

static uint64_t object_of(const struct name_search *search, enum encoding encoding, uint64_t thread)
{
    const struct sr_jvm *jvm = search->jvm;
    uint64_t field = thread + jvm->layout.thread_object;

    /* Outside the heap, a reference is never compressed. */
    return follow(search, encoding == COMPRESSED ? PLAIN : encoding,
                  jvm->version == 11 ? field : sr_runtime_word(jvm->runtime, field));
}

static bool find_path(struct name_search *search, uint64_t thread, struct sr_jvm_name_path *path)
{
    for (path->encoding = 0; path->encoding < ENCODINGS; path->encoding++) {
        uint64_t object = object_of(search, path->encoding, thread);
        uint8_t size = path->encoding == COMPRESSED ? 4 : 8;

        for (path->name = FIRST_FIELD; object && path->name < THREAD_BYTES; path->name += size) {
            uint64_t string = follow(search, path->encoding, object + path->name);

            for (path->value = FIRST_FIELD; string && path->value < STRING_BYTES;
                 path->value += size) {
                uint64_t array = follow(search, path->encoding, string + path->value);

                for (path->length = FIRST_FIELD; array && path->length < ARRAY_HEAD_BYTES;
                     path->length += 4)
                    if (read_array(search, array + path->length))
                        return true;
            }
        }
    }
    *path = (struct sr_jvm_name_path){0};
    return false;
}

static bool follow_path(struct name_search *search, uint64_t thread, struct sr_jvm_name_path path)
{
    uint64_t string =
        follow(search, path.encoding, object_of(search, path.encoding, thread) + path.name);

    return read_array(search, follow(search, path.encoding, string + path.value) + path.length);
}

static bool owns_stack(const struct sr_jvm *jvm, uint64_t thread, uint64_t sp)
{
    return sr_runtime_word(jvm->runtime, thread + jvm->layout.thread_stack_top) - sp <
           sr_runtime_word(jvm->runtime, thread + jvm->layout.thread_stack_size);
}

void sr_jvm_name_thread(struct sr_jvm *jvm, const struct sr_unwind_walk *walk, uint64_t thread)
{
    const struct sr_stack_copy *copy = walk->copy;
    struct name_search search = {.jvm = jvm, .comm = copy->comm};
    uint64_t hash, *known;

    if (strlen(copy->comm) < COMM_BYTES)
        return;
    if (jvm->named_threads.count == MAX_NAMED_THREADS)
        sr_map_clear(&jvm->named_threads);
    hash = sr_hash_bytes(copy->comm, COMM_BYTES) ^ thread;
    known = sr_map_put(&jvm->named_threads, &copy->tid);
    if (!known || *known == hash || !owns_stack(jvm, thread, walk->sp))
        return;
    search.oop_base = sr_runtime_word(jvm->runtime, jvm->layout.oop_base);
    search.oop_shift = sr_runtime_number(jvm->runtime, jvm->layout.oop_shift, 4);
    if (jvm->name_path.name ? follow_path(&search, thread, jvm->name_path)
                            : find_path(&search, thread, &jvm->name_path)) {
        *known = hash;
        if (search.name[COMM_BYTES])
            sr_runtime_name_thread(jvm->runtime, copy, search.name);
    } else {
        /* One more try, in case the collector was at work. */
        *known = *known == ~hash ? hash : ~hash;
    }
}

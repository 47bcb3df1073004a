#include "report/import/binary/perf_names.h"

#include "base/units.h"
#include "config.h"

#ifdef HAVE_SYMBOLS
#include "symbols/debug_file.h"
#include "symbols/functions.h"

#include <sys/stat.h>
#include <unistd.h>
#endif

#define MAX_PATH_BYTES 4096

/* False if there can be none. */
static bool cached_path(const struct sr_perf_build_id *id, const char *name, char *path)
{
    const char *folder = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
    char hex[2 * sizeof(id->bytes) + 1];

    if (!id->size || (!folder && !home))
        return false;
    sr_store_hex(hex, id->bytes, id->size);
    return snprintf(path, MAX_PATH_BYTES, "%s%s/.build-id/%.2s/%s/%s", folder ? folder : home,
                    folder ? "" : "/.debug", hex, hex + 2, name) < MAX_PATH_BYTES;
}

static bool is_running(const struct sr_perf_build_id *id)
{
    FILE *file = fopen("/sys/kernel/notes", "rb");
    uint8_t notes[4096];
    size_t size = file ? fread(notes, 1, sizeof(notes), file) : 0;

    if (file)
        fclose(file);
    for (size_t offset = 0; offset + 4 + id->size <= size; offset += 4)
        if (memcmp(notes + offset, "GNU", 4) == 0 &&
            memcmp(notes + offset + 4, id->bytes, id->size) == 0)
            return true;
    return false;
}

/* With no build id to go by, the text must start and end where it did. */
static bool has_same_extent(const struct sr_kallsyms *table, const struct sr_perf_kernel *kernel)
{
    struct sr_kernel_symbol end;

    return !kernel->shift &&
           ((sr_kallsyms_named(table, "_etext", &end) && end.start == kernel->end) ||
            (sr_kallsyms_named(table, "_edata", &end) && end.start == kernel->end));
}

static struct sr_kallsyms *load_kallsyms(const char *path, struct sr_perf_kernel *kernel)
{
    FILE *file = fopen(path, "rb");
    struct sr_kallsyms *table = file ? sr_kallsyms_parse(file) : NULL;
    struct sr_kernel_symbol anchor;

    if (file)
        fclose(file);
    if (sr_kallsyms_named(table, kernel->anchor_name, &anchor)) {
        kernel->shift = anchor.start - kernel->anchor;
        if (kernel->build_id.size || has_same_extent(table, kernel))
            return table;
    }
    sr_kallsyms_free(table);
    return NULL;
}

struct sr_kallsyms *sr_perf_find_kallsyms(struct sr_perf_kernel *kernel)
{
    struct sr_kallsyms *table = NULL;
    char path[MAX_PATH_BYTES];

    if (!kernel->anchor)
        return NULL;
    if (!kernel->build_id.size || is_running(&kernel->build_id))
        table = load_kallsyms("/proc/kallsyms", kernel);
    if (!table && cached_path(&kernel->build_id, "kallsyms", path))
        table = load_kallsyms(path, kernel);
    return table;
}

#ifdef HAVE_SYMBOLS

/* An older perf pads a short id with zeros. */
static bool has_build_id(const struct sr_elf *elf, const struct sr_perf_build_id *id)
{
    return elf->build_id_bytes && elf->build_id_bytes <= id->size &&
           memcmp(elf->build_id, id->bytes, elf->build_id_bytes) == 0;
}

/* The same inode, unchanged since before the recording was written. Linux's numbers for a device
 * are split up in this way. */
static bool is_unchanged(int fd, const struct sr_perf_binary *binary, time_t written_at)
{
    uint64_t major = binary->device >> 32, minor = (uint32_t)binary->device;
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_ino == binary->inode &&
           (uint64_t)status.st_dev ==
               ((minor & ~UINT64_C(0xff)) << 12 | major << 8 | (minor & 0xff)) &&
           status.st_ctime < written_at;
}

static bool name_frames(const struct sr_perf_binary *binary, struct sr_dict *dict,
                        const struct sr_elf *elf, const struct sr_functions *functions)
{
    for (size_t i = 0; i < binary->frames.count; i++) {
        uint32_t frame = binary->frames.items[i], id;
        uint64_t address;
        char *name = sr_elf_address_of(elf, sr_dict_frame(dict, frame)->offset, &address)
                         ? sr_functions_name(functions, address)
                         : NULL;

        if (!name)
            continue;
        id = sr_dict_add_string(dict, name, SR_MAX_STRING_BYTES);
        free(name);
        if (!id || !sr_dict_name_frame(dict, frame, id))
            return false;
    }
    return true;
}

static bool try_file(const char *path, const struct sr_perf_binary *binary, struct sr_dict *dict,
                     time_t written_at, bool *was_used)
{
    struct sr_source source = sr_source_of_fd(sr_open_regular(path, 0));
    struct sr_functions *functions;
    struct sr_elf elf;
    bool named = true;

    if (source.fd < 0)
        return true;
    *was_used = sr_elf_parse(&source, &elf) &&
                (binary->build_id.size ? has_build_id(&elf, &binary->build_id)
                                       : is_unchanged(source.fd, binary, written_at));
    if (*was_used) {
        functions = sr_functions_open(&source, &elf, sr_debug_file_open(&source, &elf, "", path));
        named = functions && name_frames(binary, dict, &elf, functions);
        sr_functions_free(functions);
    }
    close(source.fd);
    return named;
}

bool sr_perf_name_frames(const struct sr_perf_binary *binary, struct sr_dict *dict,
                         time_t written_at)
{
    const char *original = sr_dict_string(dict, binary->path);
    char path[MAX_PATH_BYTES];
    bool was_used = false;

    if (*original == '/' && !try_file(original, binary, dict, written_at, &was_used))
        return false;
    return was_used || !cached_path(&binary->build_id, *original == '/' ? "elf" : "vdso", path) ||
           try_file(path, binary, dict, written_at, &was_used);
}

#else

bool sr_perf_name_frames(const struct sr_perf_binary *binary, struct sr_dict *dict,
                         time_t written_at)
{
    (void)binary, (void)dict, (void)written_at;
    return true;
}

#endif

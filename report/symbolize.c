/* `rep symbolize`: names the frames that had no names when they were recorded. */
#include "base/map.h"
#include "base/units.h"
#include "report/debuginfod.h"
#include "report/files/output.h"
#include "report/input/input.h"
#include "report/share/copy.h"
#include "symbols/functions.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FOLDER_DEPTH 32
#define MAX_LISTED_MODULES 5

struct build_id {
    uint8_t size;
    uint8_t bytes[SR_MAX_BUILD_ID_BYTES];
};

/* A binary that has frames without names, and the best files found for it. */
struct build {
    uint32_t path;
    SR_ARRAY(uint32_t) frames;
    char *names_path;
    bool has_symtab;
    struct sr_elf *layout; /* The binary's own headers if it was found, or else a debug file's. */
    size_t named;
};

struct symbolizing {
    const struct sr_call *call;
    struct sr_dict *dict;
    struct sr_map builds; /* struct build_id -> struct build */
};

static struct build_id build_id_of(const uint8_t *bytes, uint32_t size)
{
    struct build_id id = {.size = (uint8_t)size};

    memcpy(id.bytes, bytes, size);
    return id;
}

static bool list_builds(struct symbolizing *job, struct sr_error *err)
{
    for (size_t i = 0; i < sr_dict_count(job->dict, SR_DEFINE_FRAME); i++) {
        uint32_t id = sr_dict_id_at(job->dict, SR_DEFINE_FRAME, i);
        const struct sr_frame *frame = sr_dict_frame(job->dict, id);
        const struct sr_module *module = sr_dict_module(job->dict, frame->module);
        struct build_id key;
        struct build *build;

        if (frame->name || !module || !module->build_id_bytes ||
            (module->kind != SR_MODULE_USER && module->kind != SR_MODULE_VDSO))
            continue;
        key = build_id_of(module->build_id, module->build_id_bytes);
        build = sr_map_put(&job->builds, &key);
        if (!build || !sr_array_push(&build->frames, id))
            return sr_fail_memory(err);
        build->path = module->path;
    }
    return true;
}

static bool take_file(struct build *build, const char *path, const struct sr_elf *elf)
{
    bool has_symtab = elf->symtab.symbols.size != 0;

    if (!build->layout || (build->layout->is_debug_file && !elf->is_debug_file)) {
        free(build->layout);
        build->layout = malloc(sizeof(*elf));
        if (!build->layout)
            return false;
        *build->layout = *elf;
    }
    if (build->names_path && (build->has_symtab || !has_symtab))
        return true;
    free(build->names_path);
    build->has_symtab = has_symtab;
    build->names_path = strdup(path);
    return build->names_path != NULL;
}

static bool consider_file(struct symbolizing *job, const char *path, struct sr_error *err)
{
    struct sr_source source = sr_source_of_fd(sr_open_regular(path, 0));
    struct build_id key;
    struct build *build;
    struct sr_elf elf;

    if (source.fd < 0)
        return true;
    sr_elf_parse(&source, &elf);
    close(source.fd);
    key = build_id_of(elf.build_id, elf.build_id_bytes);
    build = sr_map_find(&job->builds, &key);
    return !build || take_file(build, path, &elf) || sr_fail_memory(err);
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool search(struct symbolizing *job, const char *path, int depth, struct sr_error *err);

static bool search_entry(struct symbolizing *job, const char *folder, const char *name, int depth,
                         struct sr_error *err)
{
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path;
    bool ok;

    if (!strcmp(name, ".") || !strcmp(name, ".."))
        return true;
    path = malloc(size);
    if (!path)
        return sr_fail_memory(err);
    snprintf(path, size, "%s/%s", folder, name);
    ok = search(job, path, depth, err);
    free(path);
    return ok;
}

/* Below the top, links to files are followed and links to folders are not, so there is no loop. */
static bool search(struct symbolizing *job, const char *path, int depth, struct sr_error *err)
{
    struct dirent **entries;
    struct stat status;
    bool ok = true;
    int count;

    if ((depth ? lstat(path, &status) : stat(path, &status)) != 0)
        return depth || sr_fail_errno(err, "--symbols %s", path);
    if (!S_ISDIR(status.st_mode))
        return consider_file(job, path, err);
    if (depth == MAX_FOLDER_DEPTH)
        return true;
    count = scandir(path, &entries, NULL, compare_entries);
    if (count < 0)
        return depth || sr_fail_errno(err, "--symbols %s", path);
    for (int i = 0; i < count; i++) {
        ok = ok && search_entry(job, path, entries[i]->d_name, depth + 1, err);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool search_all(struct symbolizing *job, struct sr_error *err)
{
    const char *path;

    for (size_t i = 0; (path = sr_call_text_at(job->call, "symbols", i)); i++)
        if (!search(job, path, 0, err))
            return false;
    return true;
}

static bool address_of(const struct symbolizing *job, const struct build *build, size_t index,
                       uint64_t *address)
{
    const struct sr_frame *frame = sr_dict_frame(job->dict, build->frames.items[index]);

    return sr_elf_address_of(build->layout, frame->offset, address);
}

/* A debug file's layout is worked out, so one frame that falls outside its code refutes it. */
static bool is_layout_credible(const struct symbolizing *job, const struct build *build)
{
    uint64_t address;

    for (size_t i = 0; build->layout->is_debug_file && i < build->frames.count; i++)
        if (!address_of(job, build, i, &address))
            return false;
    return true;
}

static bool needs_more(const struct symbolizing *job, const struct build *build)
{
    return !build->has_symtab || !is_layout_credible(job, build);
}

/* A server that cannot be reached is an error only if nothing at all was found. */
static bool fetch_missing(struct symbolizing *job, struct sr_error *err)
{
    static const char *const kinds[] = {"debuginfo", "executable"};
    struct sr_fetch fetch, failure = {0};
    bool has_any = false;

    for (size_t i = 0; i < job->builds.count; i++) {
        const struct build_id *id = sr_map_key_at(&job->builds, i);
        const struct build *build = sr_map_value_at(&job->builds, i);
        char hex[2 * SR_MAX_BUILD_ID_BYTES + 1];

        if (sr_build_id_is_made_up(id->bytes, id->size))
            continue;
        sr_store_hex(hex, id->bytes, id->size);
        for (size_t kind = 0; kind < SR_COUNT(kinds) && needs_more(job, build); kind++) {
            if (!sr_debuginfod_fetch(kinds[kind], hex, &fetch, err) ||
                (fetch.outcome == SR_FETCH_FOUND && !consider_file(job, fetch.text, err)))
                return false;
            if (fetch.outcome == SR_FETCH_FAILED) {
                failure = fetch;
                break;
            }
        }
        has_any |= build->names_path != NULL;
    }
    if (failure.outcome != SR_FETCH_FAILED)
        return true;
    if (!has_any)
        return sr_fail(err, SR_UNSUPPORTED, "nothing could be fetched from DEBUGINFOD_URLS: %.400s",
                       failure.text);
    sr_call_warn(job->call, "some files could not be fetched: %.400s", failure.text);
    return true;
}

static bool name_frames(struct symbolizing *job, struct build *build,
                        const struct sr_functions *functions)
{
    for (size_t i = 0; i < build->frames.count; i++) {
        uint64_t address;
        char *name =
            address_of(job, build, i, &address) ? sr_functions_name(functions, address) : NULL;
        uint32_t id;

        if (!name)
            continue;
        id = sr_dict_add_string(job->dict, name, SR_MAX_STRING_BYTES);
        free(name);
        if (!id || !sr_dict_name_frame(job->dict, build->frames.items[i], id))
            return false;
        build->named++;
    }
    return true;
}

static bool name_build(struct symbolizing *job, const struct build_id *id, struct build *build,
                       struct sr_error *err)
{
    struct sr_source source;
    struct sr_elf elf;
    bool ok = true;

    if (!is_layout_credible(job, build)) {
        sr_call_warn(job->call, "%s is not enough by itself: put its stripped binary beside it",
                     build->names_path);
        return true;
    }
    source = sr_source_of_fd(sr_open_regular(build->names_path, 0));
    if (source.fd < 0)
        return sr_fail_errno(err, "%s", build->names_path);
    if (sr_elf_parse(&source, &elf) && sr_elf_has_build_id(&elf, id->bytes, id->size)) {
        struct sr_functions *functions = sr_functions_open(&source, &elf, -1);

        ok = (functions && name_frames(job, build, functions)) || sr_fail_memory(err);
        sr_functions_free(functions);
    }
    close(source.fd);
    return ok;
}

static bool name_builds(struct symbolizing *job, struct sr_error *err)
{
    for (size_t i = 0; i < job->builds.count; i++) {
        struct build *build = sr_map_value_at(&job->builds, i);

        if (build->names_path && !name_build(job, sr_map_key_at(&job->builds, i), build, err))
            return false;
    }
    return true;
}

static void note_unmatched(const struct symbolizing *job, size_t index)
{
    const struct build_id *id = sr_map_key_at(&job->builds, index);
    const struct build *build = sr_map_value_at(&job->builds, index);
    const char *path = sr_dict_string(job->dict, build->path);
    char hex[2 * SR_MAX_BUILD_ID_BYTES + 1];

    sr_store_hex(hex, id->bytes, id->size);
    if (sr_build_id_is_made_up(id->bytes, id->size))
        sr_call_note(job->call, "  %s was linked without a build id", path ? path : "?");
    else
        sr_call_note(job->call, "  no file has the build id of %s, %s", path ? path : "?", hex);
}

static void note_outcome(const struct symbolizing *job, const struct sr_output *output)
{
    size_t wanted = 0, named = 0, unmatched = 0;

    for (size_t i = 0; i < job->builds.count; i++) {
        const struct build *build = sr_map_value_at(&job->builds, i);

        wanted += build->frames.count;
        named += build->named;
    }
    sr_call_note(job->call, "Wrote %s: named %s of the %s frames that had no name.", output->path,
                 sr_show_count(named).text, sr_show_count(wanted).text);
    for (size_t i = 0; i < job->builds.count; i++) {
        const struct build *build = sr_map_value_at(&job->builds, i);

        if (!build->names_path && unmatched++ < MAX_LISTED_MODULES)
            note_unmatched(job, i);
    }
    if (unmatched > MAX_LISTED_MODULES)
        sr_call_note(job->call, "  and %zu more binaries have no match",
                     unmatched - MAX_LISTED_MODULES);
}

static void free_builds(struct sr_map *builds)
{
    for (size_t i = 0; i < builds->count; i++) {
        struct build *build = sr_map_value_at(builds, i);

        sr_array_free(&build->frames);
        free(build->names_path);
        free(build->layout);
    }
    sr_map_free(builds);
}

static bool symbolize(struct symbolizing *job, struct sr_input *input, struct sr_output *output,
                      struct sr_error *err)
{
    struct sr_copy_options copy = {.command = "symbolize", .sink = sr_sink_of_file(output->file)};

    job->dict = input->dict;
    if (!sr_copy_survey(input->reader, 0, INT64_MAX, NULL, NULL, err) || !list_builds(job, err) ||
        !search_all(job, err) ||
        (sr_call_has(job->call, "debuginfod") && !fetch_missing(job, err)) ||
        !name_builds(job, err) || !sr_copy_trace(input->reader, &copy, NULL, err) ||
        !sr_output_commit(output, err))
        return false;
    note_outcome(job, output);
    return true;
}

static bool run_symbolize(struct sr_call *call, struct sr_error *err)
{
    struct symbolizing job = {.call = call, .builds = SR_MAP(struct build_id, struct build)};
    struct sr_output output = {0};
    struct sr_input *input = NULL;
    const char *servers = getenv("DEBUGINFOD_URLS");
    bool ok;

    if (!sr_call_has(call, "symbols") && !sr_call_has(call, "debuginfod"))
        return sr_fail(err, SR_USAGE,
                       "say where the binaries or debug files are: --symbols DIR, or --debuginfod");
    if (sr_call_has(call, "debuginfod") && (!servers || !servers[strspn(servers, " ")]))
        return sr_fail(err, SR_USAGE, "--debuginfod needs its servers in DEBUGINFOD_URLS");
    ok = sr_input_open(call, 0, &input, err) &&
         sr_output_open(call, call->output_path, SR_OUTPUT_TRACE, &output, err) &&
         symbolize(&job, input, &output, err);
    free_builds(&job.builds);
    sr_output_close(&output);
    sr_input_close(input);
    return ok;
}

static const struct sr_command symbolize_command = {
    .name = "symbolize",
    .summary = "Add function names from binaries or debug files",
    .details = "For a trace of stripped programs. Every file in the folder and below is tried, "
               "whatever its name, and is used only if its build id is the recorded one. Names "
               "that the trace has already are kept.",
    .example = "symbolize trace.sched --symbols /srv/debug -o named.sched",
    .takes = SR_TAKES_OUTPUT,
    .options =
        (const struct sr_option[]){
            {"symbols", SR_OPTION_TEXT, .value = "DIR",
             .help = "A folder to search, or one file; may be repeated"},
            {"debuginfod", SR_OPTION_FLAG,
             .help = "Fetch what is missing from the servers in DEBUGINFOD_URLS"},
            {0},
        },
    .run = run_symbolize,
};

const struct sr_command *const sr_symbolize_commands[] = {&symbolize_command, NULL};

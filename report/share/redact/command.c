/* rep redact */
#include "base/system.h"
#include "base/units.h"
#include "report/files/output.h"
#include "report/input/input.h"
#include "report/print/text.h"
#include "report/share/commands.h"
#include "report/share/redact/redactor.h"

#include <errno.h>
#include <string.h>

static bool load_map(struct sr_pseudonyms *pseudonyms, const char *path, bool may_be_new,
                     struct sr_error *err)
{
    FILE *file = fopen(path, "rb");
    bool ok;

    if (!file)
        return (may_be_new && errno == ENOENT) || sr_fail_errno(err, "cannot open %s", path);
    ok = sr_pseudonyms_load(pseudonyms, file, err) || sr_fail_within(err, "%s", path);
    fclose(file);
    return ok;
}

/* The name goes inside a string that is already there, so its quotes are left off. */
static void put_in_json(FILE *file, const char *name)
{
    struct sr_text_stream quoted;

    if (!sr_text_stream_open(&quoted))
        return;
    sr_put_json(quoted.file, name);
    if (sr_text_stream_close(&quoted) && quoted.size >= 2)
        fwrite(quoted.text + 1, 1, quoted.size - 2, file);
    free(quoted.text);
}

/* For the caller to free; NULL if the folder is not there. */
static char *real_folder_of(const char *path)
{
    size_t length = sr_folder_length(path);
    char *folder = strdup(length ? path : "."), *real;

    if (folder && length)
        folder[length] = '\0';
    real = folder ? sr_real_path(folder) : NULL;
    free(folder);
    return real;
}

static bool same_folder_and_name(const char *path, const char *other)
{
    char *folder = real_folder_of(path), *other_folder = real_folder_of(other);
    bool is_same = folder && other_folder && strcmp(folder, other_folder) == 0 &&
                   strcmp(path + sr_folder_length(path), other + sr_folder_length(other)) == 0;

    free(folder);
    free(other_folder);
    return is_same;
}

/* Neither file need exist yet, and either may be a link. */
static bool same_place(const char *path, const char *other)
{
    char *real = sr_real_path_to_write(path), *other_real = sr_real_path_to_write(other);
    bool is_same = real && other_real && same_folder_and_name(real, other_real);

    free(real);
    free(other_real);
    return is_same;
}

static bool reveal(struct sr_call *call, struct sr_pseudonyms *pseudonyms, struct sr_error *err)
{
    const char *path = call->default_file ? "-" : call->files.items[0];
    const char *map_path = sr_call_text(call, "reveal", "");
    struct sr_output output = {0};
    FILE *in;
    bool ok;

    if (call->output_path && same_place(map_path, call->output_path))
        return sr_fail(err, SR_USAGE, "--reveal and -o name the same file");
    if (!load_map(pseudonyms, map_path, false, err))
        return false;
    in = strcmp(path, "-") != 0 ? fopen(path, "rb") : call->in;
    if (!in)
        return sr_fail_errno(err, "cannot open %s", path);
    ok =
        sr_output_open(call, call->output_path ? call->output_path : "-", SR_OUTPUT_TEXT, &output,
                       err) &&
        sr_pseudonyms_reveal(pseudonyms, in, output.file,
                             call->out.format == SR_FORMAT_JSON ? put_in_json : sr_put_text, err) &&
        sr_output_commit(&output, err);
    sr_output_close(&output);
    if (in != call->in)
        fclose(in);
    return ok;
}

static bool collect_patterns(const struct sr_call *call, const char *option, sr_patterns *patterns,
                             struct sr_error *err)
{
    for (const char *pattern; (pattern = sr_call_text_at(call, option, patterns->count));) {
        if (!sr_array_push(patterns, pattern))
            return sr_fail_memory(err);
    }
    return true;
}

/* The map goes first: a trace that was sent without one could not be translated. */
static bool commit(const struct sr_redaction *redaction, struct sr_output *map,
                   struct sr_output *output, struct sr_error *err)
{
    if (map->file &&
        !(sr_pseudonyms_save(redaction->pseudonyms, map->file, err) && sr_output_commit(map, err)))
        return false;
    return sr_output_commit(output, err);
}

static void note_result(const struct sr_call *call, const struct sr_output *output, size_t names)
{
    char remark[128];

    snprintf(remark, sizeof(remark),
             "Names replaced: %s. `" SR_REP_NAME " info` lists what is left.",
             sr_show_count(names).text);
    sr_output_note_written(output, remark);
    if (sr_call_has(call, "map"))
        sr_call_note(call, "Keep %s private: it has the real names.",
                     sr_call_text(call, "map", ""));
}

static bool redact(struct sr_call *call, struct sr_redaction *redaction, struct sr_error *err)
{
    const char *map_path = sr_call_text(call, "map", NULL);
    struct sr_output output = {0}, map = {0};
    struct sr_input *input = NULL;
    bool ok = collect_patterns(call, "keep", &redaction->keep, err) &&
              collect_patterns(call, "hide", &redaction->hide, err) &&
              sr_input_open(call, 0, &input, err) &&
              sr_output_open(call, call->output_path, SR_OUTPUT_TRACE, &output, err);

    if (ok && map_path && same_place(map_path, call->output_path))
        ok = sr_fail(err, SR_USAGE, "--map and -o name the same file");
    if (ok && map_path)
        ok = load_map(redaction->pseudonyms, map_path, true, err) &&
             sr_output_open(call, map_path, SR_OUTPUT_TEXT, &map, err);
    ok = ok && sr_redact(input->reader, redaction, sr_sink_of_file(output.file), err) &&
         commit(redaction, &map, &output, err);
    if (ok)
        note_result(call, &output, sr_pseudonyms_used(redaction->pseudonyms));
    if (ok && redaction->distrusted)
        sr_call_warn(call,
                     "the kernel's names were replaced too: %s is or was damaged, and is from "
                     "a version that cannot show that all its parts are of one recording",
                     input->name);
    sr_output_close(&map);
    sr_output_close(&output);
    sr_input_close(input);
    return ok;
}

static bool run_redact(struct sr_call *call, struct sr_error *err)
{
    bool reveals = sr_call_has(call, "reveal");
    struct sr_redaction redaction = {0};
    bool ok;

    if (reveals &&
        (sr_call_has(call, "keep") || sr_call_has(call, "hide") || sr_call_has(call, "map")))
        return sr_fail(err, SR_USAGE, "--reveal does not go with --keep, --hide or --map");
    if (strcmp(sr_call_text(call, "map", ""), "-") == 0)
        return sr_fail(err, SR_USAGE, "--map needs a file, to read and then add to");
    if (!reveals && call->out.format == SR_FORMAT_JSON)
        return sr_fail(err, SR_USAGE, "--json goes only with --reveal");
    redaction.pseudonyms = sr_pseudonyms_new();
    if (!redaction.pseudonyms)
        return sr_fail_memory(err);
    ok = reveals ? reveal(call, redaction.pseudonyms, err) : redact(call, &redaction, err);
    sr_pseudonyms_free(redaction.pseudonyms);
    sr_array_free(&redaction.keep);
    sr_array_free(&redaction.hide);
    return ok;
}

const struct sr_command sr_redact_command = {
    .name = "redact",
    .summary = "Replace private names with pseudonyms",
    .details = "Replaces the host name, user threads' names, cgroups, paths, build ids and user "
               "functions. Times, ids and the kernel's own names stay, and so does every figure.",
    .example = "redact trace.sched -o public.sched --map names.txt\n"
               "redact --keep 'libc.so*' --keep 'postgres*' -o public.sched\n"
               "redact --reveal names.txt answer.txt",
    .takes = SR_TAKES_OUTPUT | SR_TAKES_JSON,
    .options =
        (const struct sr_option[]){
            {"keep", SR_OPTION_TEXT, "GLOB",
             .help = "Leave names that match, and a matching file's functions; may repeat"},
            {"hide", SR_OPTION_TEXT, "GLOB",
             .help = "Replace names that match, even the kernel's; may repeat"},
            {"map", SR_OPTION_TEXT, "FILE",
             .help = "Use the pseudonyms in this private file, and add new ones to it"},
            {"reveal", SR_OPTION_TEXT, "MAP",
             .help = "Put real names back into text, from a file or standard input"},
            {0},
        },
    .run = run_redact,
};

#include "report/files/output.h"

#include "base/system.h"
#include "base/units.h"
#include "report/files/existing.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY_NAME ".schedrec-XXXXXX"

/* The temporary files that a signal must remove. No command writes more at once. */
static const char *volatile unfinished[16];

static void replace_unfinished(const char *old_path, const char *new_path)
{
    for (size_t i = 0; i < SR_COUNT(unfinished); i++) {
        if (unfinished[i] == old_path) {
            unfinished[i] = new_path;
            return;
        }
    }
}

static void remove_unfinished(void)
{
    for (size_t i = 0; i < SR_COUNT(unfinished); i++)
        if (unfinished[i])
            unlink(unfinished[i]);
}

void sr_output_handle_signals(void)
{
    sr_clean_up_on_signals(remove_unfinished);
}

static bool is_an_input(const struct sr_call *call, const struct stat *output)
{
    for (size_t i = 0; i < call->files.count && S_ISREG(output->st_mode); i++) {
        const char *path = call->files.items[i];
        struct stat input;

        if ((strcmp(path, "-") == 0 ? fstat(fileno(call->in), &input) : stat(path, &input)) == 0 &&
            sr_is_same_file(&input, output))
            return true;
    }
    return false;
}

static bool is_standard_output(const struct sr_call *call, const struct stat *output)
{
    struct stat standard;

    return fstat(fileno(call->out.file), &standard) == 0 && sr_is_same_file(&standard, output);
}

/* For the caller to free; NULL if memory ran out. */
static char *beside(const char *path, const char *name)
{
    size_t folder_size = sr_folder_length(path);
    char *joined = malloc(folder_size + strlen(name) + 1);

    if (joined) {
        memcpy(joined, path, folder_size);
        memcpy(joined + folder_size, name, strlen(name) + 1);
    }
    return joined;
}

/* It is in the target's folder, because a rename cannot cross file systems. -1 sets errno. */
static int create_temporary(struct sr_output *output)
{
    char *temporary = beside(output->target, TEMPORARY_NAME);
    int descriptor;

    if (!temporary)
        return -1;
    replace_unfinished(NULL, temporary);
    descriptor = mkstemp(temporary);
    if (descriptor >= 0) {
        output->temporary = temporary;
    } else {
        replace_unfinished(temporary, NULL);
        free(temporary);
    }
    return descriptor;
}

static bool open_hidden(struct sr_output *output, struct sr_error *err)
{
    char *folder = beside(output->target, ".");
    int descriptor = folder ? sr_open_unnamed(folder) : -1;

    free(folder);
    if (descriptor < 0 && (descriptor = create_temporary(output)) < 0)
        return sr_fail_errno(err, "cannot write %s", output->path);
    if (!(output->file = fdopen(descriptor, "w+b"))) {
        close(descriptor);
        return sr_fail_memory(err);
    }
    return true;
}

static bool name_temporary(struct sr_output *output)
{
    int placeholder;

    if (output->temporary)
        return true;
    placeholder = create_temporary(output);
    return placeholder >= 0 && close(placeholder) == 0 && unlink(output->temporary) == 0 &&
           sr_name_file(fileno(output->file), output->temporary);
}

static bool check_target(const struct sr_output *output, struct sr_existing *existing,
                         struct sr_error *err)
{
    if (!sr_existing_examine(output->target, existing, err))
        return false;
    if (existing->kind == SR_EXISTING_RECORDING)
        return sr_fail(err, SR_USAGE, "%s is being written by " SR_REC_NAME "; name another file",
                       output->path);
    if (existing->kind >= SR_EXISTING_ORIGINAL && output->kind != SR_OUTPUT_TRACE)
        return sr_fail(err, SR_USAGE,
                       "%s is a trace, or may hold one, and writing there would destroy it. To "
                       "read it, name it without an option",
                       output->path);
    return true;
}

/* The first of FILE.old, FILE.old2 and so on that holds nothing, or only what rep made. */
static bool choose_old_path(const struct sr_output *output, char *path, size_t size,
                            struct sr_error *err)
{
    for (unsigned number = 1;; number++) {
        struct sr_existing old;
        struct stat status;

        snprintf(path, size, number == 1 ? "%s.old" : "%s.old%u", output->target, number);
        if (!sr_existing_examine(path, &old, err))
            return false;
        if (old.kind == SR_EXISTING_NOTHING ||
            (old.kind == SR_EXISTING_DERIVED && stat(path, &status) == 0 &&
             !is_an_input(output->call, &status)))
            return true;
    }
}

static bool move_target_aside(const struct sr_output *output, struct sr_error *err)
{
    size_t size = strlen(output->target) + sizeof(".old4294967295");
    char *path = malloc(size);
    bool moved = (path || sr_fail_memory(err)) && choose_old_path(output, path, size, err) &&
                 (sr_replace_file(output->target, path) ||
                  sr_fail_errno(err, "cannot move the trace at %s aside", output->path));

    if (moved)
        sr_call_note(output->call, "The trace that was at %s is now %s.", output->path, path);
    free(path);
    return moved;
}

/* It looks again, since a recording may have begun there meanwhile. */
static bool clear_target(const struct sr_output *output, struct sr_error *err)
{
    struct sr_existing existing, made;

    if (!check_target(output, &existing, err))
        return false;
    if (existing.kind < SR_EXISTING_ORIGINAL)
        return true;
    if (!sr_existing_examine(output->temporary, &made, err))
        return false;
    return (existing.kind == SR_EXISTING_DERIVED && strcmp(existing.made_by, made.made_by) == 0) ||
           move_target_aside(output, err);
}

static bool open_path(const struct sr_call *call, struct sr_output *output, struct sr_error *err)
{
    bool is_dash = strcmp(output->path, "-") == 0;
    struct sr_existing ignored;
    struct stat existing;
    bool exists =
        (is_dash ? fstat(fileno(call->out.file), &existing) : stat(output->path, &existing)) == 0;

    if (exists && is_an_input(call, &existing))
        return sr_fail(err, SR_USAGE, "%s is the input; give -o another file", output->path);
    if (is_dash || (exists && is_standard_output(call, &existing))) {
        output->path = is_dash ? "standard output" : output->path;
        output->file = call->out.file;
        output->borrowed = true;
        return true;
    }
    if (exists && !S_ISREG(existing.st_mode))
        return (output->file = fopen(output->path, "wb")) ||
               sr_fail_errno(err, "cannot write %s", output->path);
    /* A symbolic link stays one, and a write-protected file stays as it is. */
    output->target = sr_real_path_to_write(output->path);
    if (!output->target || (exists && access(output->target, W_OK) != 0))
        return sr_fail_errno(err, "cannot write %s", output->path);
    return check_target(output, &ignored, err) && open_hidden(output, err);
}

bool sr_output_open(const struct sr_call *call, const char *path, enum sr_output_kind kind,
                    struct sr_output *output, struct sr_error *err)
{
    *output = (struct sr_output){.path = path, .call = call, .kind = kind};
    if (!path)
        return sr_fail(err, SR_USAGE, "%s needs -o FILE; - is standard output",
                       call->command->name);
    if (!open_path(call, output, err))
        return false;
    if (kind != SR_OUTPUT_TEXT && isatty(fileno(output->file)))
        return sr_fail(err, SR_USAGE, "the output is binary, and %s is a terminal; use -o FILE",
                       output->path);
    return true;
}

bool sr_output_commit(struct sr_output *output, struct sr_error *err)
{
    struct stat status;

    if (fflush(output->file) != 0 || ferror(output->file))
        return sr_fail_errno(err, "cannot write %s", output->path);
    if (!output->target)
        return true;
    if (!name_temporary(output))
        return sr_fail_errno(err, "cannot write %s", output->path);
    if (fstat(fileno(output->file), &status) == 0)
        output->size = (uint64_t)status.st_size;

    int closed = fclose(output->file);

    output->file = NULL;
    if (closed != 0)
        return sr_fail_errno(err, "cannot write %s", output->path);
    if (!clear_target(output, err))
        return false;
    if (!sr_replace_file(output->temporary, output->target))
        return sr_fail_errno(err, "cannot write %s", output->path);
    replace_unfinished(output->temporary, NULL);
    free(output->temporary);
    output->temporary = NULL;
    return true;
}

void sr_output_close(struct sr_output *output)
{
    if (output->file && !output->borrowed)
        fclose(output->file);
    if (output->temporary) {
        unlink(output->temporary);
        replace_unfinished(output->temporary, NULL);
    }
    free(output->temporary);
    free(output->target);
    output->file = NULL;
    output->temporary = output->target = NULL;
}

void sr_output_note_written(const struct sr_output *output, const char *remark)
{
    if (output->size)
        sr_call_note(output->call, "Wrote %s (%s). %s", output->path,
                     sr_show_size(output->size).text, remark);
    else
        sr_call_note(output->call, "%s", remark);
}

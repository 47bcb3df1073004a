#include "report/cli/output.h"

#include "base/system.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY_NAME ".schedrec-XXXXXX"

/* The temporary files that a signal must remove. No command writes more at once. */
static const char *volatile unfinished[4];

static void replace_unfinished(const char *old_path, const char *new_path)
{
    for (size_t i = 0; i < SR_COUNT(unfinished); i++) {
        if (unfinished[i] == old_path) {
            unfinished[i] = new_path;
            return;
        }
    }
}

static void remove_unfinished(int number)
{
    for (size_t i = 0; i < SR_COUNT(unfinished); i++)
        if (unfinished[i])
            unlink(unfinished[i]);
    signal(number, SIG_DFL);
    raise(number);
}

void sr_output_handle_signals(void)
{
#ifdef _WIN32
    static const int numbers[] = {SIGINT, SIGTERM};
#else
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

    /* Past a file size limit, the write then fails and is reported. */
    signal(SIGXFSZ, SIG_IGN);
#endif
    for (size_t i = 0; i < SR_COUNT(numbers); i++)
        if (signal(numbers[i], remove_unfinished) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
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

/* The temporary file is in the target's folder, because a rename cannot cross file systems. */
static bool open_temporary(struct sr_output *output, struct sr_error *err)
{
    size_t folder_size = sr_folder_length(output->target);
    char *temporary = malloc(folder_size + sizeof(TEMPORARY_NAME));

    if (!temporary)
        return sr_fail_memory(err);
    memcpy(temporary, output->target, folder_size);
    memcpy(temporary + folder_size, TEMPORARY_NAME, sizeof(TEMPORARY_NAME));

    int descriptor = mkstemp(temporary);

    if (descriptor < 0) {
        sr_error_set_errno(err, "cannot write %s", output->path);
        free(temporary);
        return false;
    }
    output->temporary = temporary;
    replace_unfinished(NULL, temporary);
    if (!(output->file = fdopen(descriptor, "w+b"))) {
        close(descriptor);
        return sr_fail_memory(err);
    }
    return true;
}

static bool open_path(const struct sr_call *call, struct sr_output *output, struct sr_error *err)
{
    bool is_dash = strcmp(output->path, "-") == 0;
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
    /* A symbolic link to a file stays one, and a write-protected file stays as it is. */
    output->target = exists ? sr_real_path(output->path) : strdup(output->path);
    if (!output->target || (exists && access(output->target, W_OK) != 0))
        return sr_fail_errno(err, "cannot write %s", output->path);
    return open_temporary(output, err);
}

bool sr_output_open(const struct sr_call *call, const char *path, enum sr_output_kind kind,
                    struct sr_output *output, struct sr_error *err)
{
    *output = (struct sr_output){.path = path};
    if (!path)
        return sr_fail(err, SR_USAGE, "%s needs -o FILE; - is standard output",
                       call->command->name);
    if (!open_path(call, output, err))
        return false;
    if (kind == SR_OUTPUT_BINARY && isatty(fileno(output->file)))
        return sr_fail(err, SR_USAGE, "the output is binary, and %s is a terminal; use -o FILE",
                       output->path);
    return true;
}

bool sr_output_commit(struct sr_output *output, struct sr_error *err)
{
    struct stat status;

    if (fflush(output->file) != 0 || ferror(output->file))
        return sr_fail_errno(err, "cannot write %s", output->path);
    if (!output->temporary)
        return true;
    if (fstat(fileno(output->file), &status) == 0)
        output->size = (uint64_t)status.st_size;

    int closed = fclose(output->file);

    output->file = NULL;
    if (closed != 0 || !sr_replace_file(output->temporary, output->target))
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

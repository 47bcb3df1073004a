/* rep html */
#include "base/system.h"
#include "report/files/output.h"
#include "report/page/assets.h"
#include "report/page/page.h"

#include <string.h>

#define DEFAULT_BYTES (8U << 20)
#define LEAST_BYTES (512U << 10)
#define MOST_BYTES (256U << 20)

static bool write_parts(struct sr_input *input, uint64_t most_bytes, FILE *file,
                        struct sr_error *err)
{
    const char *head = (const char *)sr_page_head, *tail = (const char *)sr_page_tail;

    fputs(head, file);
    if (!sr_page_write_data(input, file, most_bytes - strlen(head) - strlen(tail), err))
        return false;
    fputs(tail, file);
    return true;
}

/* A pipe cannot tell its size, and must not get half a page, so its page is made in memory. */
static bool write_page(struct sr_input *input, uint64_t most_bytes, const struct sr_output *output,
                       struct sr_error *err)
{
    struct sr_text_stream whole;
    bool ok;

    if (sr_output_is_hidden(output))
        return write_parts(input, most_bytes, output->file, err);
    if (!sr_text_stream_open(&whole))
        return sr_fail_memory(err);
    ok = write_parts(input, most_bytes, whole.file, err) &&
         (!ferror(whole.file) || sr_fail_memory(err));
    if (!sr_text_stream_close(&whole))
        ok = sr_fail_memory(err);
    if (ok)
        fwrite(whole.text, 1, whole.size, output->file);
    free(whole.text);
    return ok;
}

/* A page is made to be sent, so it does not say in which folder its trace was. */
static bool open_input(struct sr_call *call, struct sr_input **input, struct sr_error *err)
{
    if (!sr_input_open(call, 0, input, err))
        return false;
    (*input)->path += sr_folder_length((*input)->path);
    call->lent_input = *input;
    return true;
}

static bool run_html(struct sr_call *call, struct sr_error *err)
{
    uint64_t most_bytes = sr_call_number(call, "max-size", DEFAULT_BYTES);
    struct sr_output output = {0};
    struct sr_input *input = NULL;
    bool ok;

    if (most_bytes < LEAST_BYTES || most_bytes > MOST_BYTES)
        return sr_fail(err, SR_USAGE, "--max-size %s is out of range: a page takes 512k to 256M",
                       sr_call_text(call, "max-size", ""));
    ok = open_input(call, &input, err) &&
         sr_output_open(call, call->output_path ? call->output_path : "trace.html", SR_OUTPUT_TEXT,
                        &output, err) &&
         write_page(input, most_bytes, &output, err) && sr_output_commit(&output, err);
    if (ok)
        sr_output_note_written(&output, "It needs only a browser.");
    sr_output_close(&output);
    call->lent_input = NULL;
    sr_input_close(input);
    return ok;
}

static const struct sr_command html_command = {
    .name = "html",
    .summary = "Write one page to explore in a browser, offline",
    .details =
        "The page has the findings, a timeline, delay charts, a flame graph and tables. In a "
        "large trace, short intervals away from the findings are summarised. The filters "
        "choose the findings, and put their threads first.",
    .example = "html -o stall.html\nhtml trace.sched --from 12s --to 12.5s -o detail.html",
    .takes = SR_TAKES_OUTPUT | SR_TAKES_WINDOW | SR_TAKES_CPUS | SR_TAKES_THREADS,
    .options =
        (const struct sr_option[]){
            {"max-size", SR_OPTION_SIZE, .help = "Keep the page within this (default 8M)"},
            {0},
        },
    .run = run_html,
};

const struct sr_command *const sr_page_commands[] = {&html_command, NULL};

/* rec: records the scheduler. record/session.h says what each stage does. */
#include "record/cli/options.h"
#include "record/session.h"

enum {
    EXIT_USAGE = 2
};

static int fail(struct sr_messages *console, const struct sr_error *err)
{
    sr_console_say(console, "%s", err->message);
    if (err->kind != SR_USAGE)
        return EXIT_FAILURE;
    sr_console_say(console, "see '" SR_REC_NAME " --help'");
    return EXIT_USAGE;
}

static int record(const struct sr_options *options, struct sr_messages *console)
{
    struct sr_session session = {.options = options, .console = console};
    struct sr_error err;
    bool recorded = sr_session_open(&session, &err) && sr_session_start(&session, &err) &&
                    sr_session_run(&session, &err) && sr_session_finish(&session, &err);
    int status = recorded ? session.exit_status : fail(console, &err);

    sr_session_close(&session);
    return status;
}

int main(int argc, char **argv)
{
    struct sr_messages console = {0};
    struct sr_options options;
    struct sr_error err;
    int status = EXIT_SUCCESS;

    if (!sr_options_parse(argc, argv, &options, &err))
        status = fail(&console, &err);
    else if (options.help)
        sr_options_print_help(stdout);
    else if (options.version)
        puts(SR_REC_NAME " (schedrec) " SR_VERSION);
    else
        status = record(&options, &console);
    sr_options_free(&options);
    return fflush(stdout) == 0 ? status : EXIT_FAILURE;
}

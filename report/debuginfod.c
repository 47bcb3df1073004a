#include "report/debuginfod.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#define NO_SUCH_COMMAND 127

bool sr_debuginfod_fetch(const char *kind, const char *build_id_hex, struct sr_fetch *fetch,
                         struct sr_error *err)
{
    char command[256];
    FILE *client;
    int status;

    snprintf(command, sizeof(command), "LC_ALL=C debuginfod-find %s %s </dev/null 2>&1", kind,
             build_id_hex);
    client = popen(command, "r"); // NOLINT(cert-env33-c): it has only our words and hex digits.
    if (!client)
        return sr_fail_errno(err, "cannot run debuginfod-find");
    /* Progress may come first. The last line is the result. */
    fetch->text[0] = '\0';
    while (fgets(fetch->text, sizeof(fetch->text), client))
        fetch->text[strcspn(fetch->text, "\n")] = '\0';
    status = pclose(client);
    if (WIFEXITED(status) && WEXITSTATUS(status) == NO_SUCH_COMMAND)
        return sr_fail(err, SR_UNSUPPORTED,
                       "--debuginfod needs debuginfod-find on the PATH: install debuginfod, or on "
                       "Fedora elfutils-debuginfod-client");
    if (!status)
        fetch->outcome = SR_FETCH_FOUND;
    else
        fetch->outcome = strstr(fetch->text, "No such file") ? SR_FETCH_ABSENT : SR_FETCH_FAILED;
    return true;
}

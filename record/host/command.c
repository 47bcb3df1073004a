#include "record/host/command.h"

#include "base/array.h"
#include "record/host/clock.h"
#include "record/host/privilege.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_PATH "/bin:/usr/bin" /* As in execvp. */

static bool fail_to_run(const char *name, struct sr_error *err)
{
    const char *remedy = errno == ENOENT   ? "; check its name, and its interpreter's if a script"
                         : errno == EACCES ? "; it must be a file that this user may execute"
                                           : "";

    return sr_fail(err, SR_SYSTEM, "cannot run %.500s: %s%s", name, strerror(errno), remedy);
}

/* Catches the usual mistake before the kernel is touched. Exec has the last word. */
static bool check_exists(const char *name, struct sr_error *err)
{
    const char *folders = getenv("PATH");
    char path[PATH_MAX];
    struct stat found;

    if (strchr(name, '/'))
        return stat(name, &found) == 0 || fail_to_run(name, err);
    for (const char *folder = folders ? folders : DEFAULT_PATH, *end;; folder = end + 1) {
        end = strchrnul(folder, ':');
        snprintf(path, sizeof(path), "%.*s%s%s", (int)(end - folder), folder,
                 end > folder ? "/" : "", name);
        if (stat(path, &found) == 0 && !S_ISDIR(found.st_mode))
            return true;
        if (!*end)
            break;
    }
    return sr_fail(err, SR_SYSTEM,
                   "%.200s: command not found; check its name, or give its path%s%s", name,
                   getenv("SUDO_UID") ? " (sudo has a PATH of its own)" : "",
                   strstr(name, ".sched") ? ". The trace's name goes after -o" : "");
}

/* Exec closes the channel. Until then, an errno sent on it says why the command could not run. */
static _Noreturn void run_child(const struct sr_command_options *options, int channel)
{
    int error = 0;
    char go;

    if (!sr_privilege_shed(options->user) ||
        (options->output_to_stderr && dup2(STDERR_FILENO, STDOUT_FILENO) < 0))
        error = errno;
    if (read(channel, &go, 1) != 1)
        _exit(127);
    if (!error) {
        sigprocmask(SIG_SETMASK, options->signal_mask, NULL);
        execvp(options->words[0], options->words);
        error = errno;
    }
    send(channel, &error, sizeof(error), MSG_NOSIGNAL);
    _exit(127);
}

bool sr_command_prepare(const struct sr_command_options *options, struct sr_child *command,
                        struct sr_error *err)
{
    const char *name = options->words[0];
    int ends[2];
    pid_t tgid;

    if (!check_exists(name, err))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_to_run(name, err);
    tgid = fork();
    if (tgid == 0) {
        close(ends[0]);
        run_child(options, ends[1]);
    }
    if (tgid < 0) {
        fail_to_run(name, err);
        close(ends[0]);
    } else {
        *command = (struct sr_child){.tgid = tgid, .name = name, .held = true, .channel = ends[0]};
    }
    close(ends[1]);
    return tgid > 0;
}

bool sr_command_release(struct sr_child *command, struct sr_error *err)
{
    int error = 0;

    if (send(command->channel, "", 1, MSG_NOSIGNAL) != 1 ||
        read(command->channel, &error, sizeof(error)) < 0)
        error = errno;
    close(command->channel);
    command->held = false;
    errno = error;
    return !error || fail_to_run(command->name, err);
}

bool sr_command_wait(struct sr_child *command, int64_t max_wait_ns)
{
    int64_t until_ns = sr_clock_now_ns() + max_wait_ns;
    int status;

    while (command->tgid) {
        if (waitpid(command->tgid, &status, WNOHANG) == command->tgid) {
            command->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            command->tgid = 0;
        } else if (sr_clock_now_ns() >= until_ns) {
            return false;
        } else {
            nanosleep(&(struct timespec){.tv_nsec = 2 * SR_MS}, NULL);
        }
    }
    return true;
}

void sr_command_stop(struct sr_child *command)
{
    if (command->held)
        close(command->channel);
    else if (command->tgid)
        kill(command->tgid, SIGTERM);
    command->held = false;
}

/* Blocks in state D until killed: the parent of a vfork-style child that never execs. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

static int wait_for_ever(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pause();
}

int main(void)
{
    static _Alignas(16) char stack[1 << 16];

    return clone(wait_for_ever, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL) < 0;
}

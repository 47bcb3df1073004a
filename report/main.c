/* rep: reads a trace and explains it. dispatch.c finds the command; then a run has four stages:
 *
 *   cli/      parses its options
 *   input/    opens the trace
 *   replay/   turns its events into the states of threads and CPUs
 *   print/    shows what the command made of them
 *
 * docs/architecture.md lists every folder. */
#include "base/system.h"
#include "report/cli/command.h"
#include "report/files/output.h"

int main(int argc, char *argv[])
{
    sr_make_standard_streams_binary();
    sr_output_handle_signals();
    return sr_rep_run(argc, argv, stdin, stdout, stderr);
}

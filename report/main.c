/* rep: reads a trace and explains it. A run has four stages:
 *
 *   cli/      finds the command and parses its options
 *   input/    unwraps and opens the file
 *   replay/   turns its events into the states of threads and CPUs
 *   print/    shows what the command made of them
 *
 * The commands are in why/, tables/, inspect/, page/, share/, export/ and import/. */
#include "base/system.h"
#include "report/cli/command.h"
#include "report/cli/output.h"

int main(int argc, char *argv[])
{
    sr_make_standard_streams_binary();
    sr_output_handle_signals();
    return sr_rep_run(argc, argv, stdin, stdout, stderr);
}

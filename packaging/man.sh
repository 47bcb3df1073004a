#!/bin/sh
# Usage: man.sh PROGRAM SUMMARY OTHER-NAME
# Prints a manual page made from the program's --help, and from that of each of its commands,
# so that the page cannot fall behind the program.
set -eu
program=$1
unset COLUMNS

overview=$("$program" --help)
{
    printf '%s\n' "$overview"
    for command in $(printf '%s\n' "$overview" | sed -n 's/^  \([a-z][a-z]*\)   *[A-Z].*/\1/p'); do
        "$program" "$command" --help
    done
} | awk -v summary="$2" -v other="$3" -v version="$("$program" --version)" \
    -f "$(dirname "$0")/man.awk"

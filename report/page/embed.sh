#!/bin/sh
# Prints a page as C arrays, with its style sheets and scripts put in place: sr_page_head holds
# what comes before the line "@DATA@", and sr_page_tail what follows it.
set -eu
page=$1
folder=$(dirname "$page")

# Comments and indentation are a third of the scripts.
bare() {
    LC_ALL=C sed -e 's/^ *//' -e '/^\/\*\*$/,/^\*\/$/d' -e 's|/\*\* @[^*]*\*/ *||g' \
        -e '/^\/\*[^*]*\*\/$/d' -e '/^\/\*\*[^*]*\*\/$/d' -e '/^\/\//d' -e '/^$/d' "$1"
}

# A function, because macOS's shell cannot parse these patterns inside $( ).
put_files_in_place() {
    while IFS= read -r line; do
        file=${line#*\"}
        case $line in
        '<link rel="stylesheet" href="'*)
            file=${line##*href=\"}
            echo '<style>' && bare "$folder/${file%%\"*}" && echo '</style>' || exit
            ;;
        '<script src="'*)
            echo '<script>' && bare "$folder/${file%%\"*}" && echo '</script>' || exit
            ;;
        *) printf '%s\n' "$line" ;;
        esac
    done
}

# Fails if a file is missing, which a pipeline would hide.
whole=$(put_files_in_place <"$page")

array() {
    echo "const unsigned char $1[] = {"
    printf '%s\n' "$whole" | LC_ALL=C sed "$2" | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
}

echo '#include "report/page/assets.h"'
# shellcheck disable=SC2016
array sr_page_head '/^@DATA@$/,$d'
array sr_page_tail '1,/^@DATA@$/d'

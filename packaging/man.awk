# Turns help texts into one manual page: see man.sh.

function escaped(text,    result, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        result = result (c == "\\" ? "\\e" : c == "-" ? "\\-" : c == "'" ? "\\(aq" : c)
    }
    return (result ~ /^\./ ? "\\&" : "") result
}

function trimmed(text) {
    sub(/^ +/, "", text)
    sub(/ +$/, "", text)
    return text
}

# An option that several commands share is described once.
function end_entry(    words) {
    if (term == "")
        return
    if ((term, meaning) in described) {
        split(term, words, /[ ,]+/)
        repeated = repeated (repeated == "" ? "" : ", ") words[1]
    } else {
        described[term, meaning] = 1
        printf ".TP\n\\fB%s\\fR\n%s\n", escaped(term), escaped(meaning)
    }
    term = meaning = ""
}

# A block's first line is held back: it is a heading if entries follow, and otherwise prose.
function release_first_line() {
    if (first_line != "")
        printf ".PP\n%s\n", escaped(first_line)
    first_line = ""
}

function end_block() {
    release_first_line()
    end_entry()
    if (repeated != "")
        printf ".PP\nAs above: %s.\n", escaped(repeated)
    if (block == "example")
        print ".fi\n.RE"
    block = repeated = ""
}

/^Usage: / {
    end_block()
    if (++helps == 1) {
        printf ".TH %s 1 \"\" \"%s\"\n.nh\n.ad l\n", toupper($2), version
        printf ".SH NAME\n%s \\- %s\n", escaped($2), summary
        printf ".SH SYNOPSIS\n%s\n.SH DESCRIPTION\n", escaped(substr($0, 8))
    } else {
        printf "%s.SS %s\n", (helps == 2) ? ".SH COMMANDS\n" : "", escaped(substr($0, 8))
    }
    next
}

/^$/ { end_block(); next }

# An option or a command, then its meaning, which may go on in deeper lines.
/^  (-[A-Za-z], |    )--[a-z]/ || (helps == 1 && /^  [a-z]+   *[A-Z]/) {
    if (first_line != "" && sub(/:?$/, "", first_line) && helps == 1)
        printf ".SS %s\n", escaped(first_line)
    first_line = ""
    if (block != "entries")
        end_block()
    end_entry()
    block = "entries"
    term = trimmed($0)
    if (match(term, /  +/)) {
        meaning = substr(term, RSTART + RLENGTH)
        term = substr(term, 1, RSTART - 1)
    }
    next
}

block == "entries" && /^ / { meaning = trimmed(meaning " " trimmed($0)); next }

block == "" { block = "text"; if (/^[^ ]/) { first_line = $0; next } }

{ release_first_line() }

/^ / {
    if (block != "example")
        print ".PP\n.RS\n.nf"
    block = "example"
    print escaped(substr($0, 3))
    next
}

block != "text" { end_block(); print ".PP"; block = "text" }

{ print escaped($0) }

END {
    end_block()
    printf ".SH SEE ALSO\n\\fB%s\\fR(1)\n", escaped(other)
}

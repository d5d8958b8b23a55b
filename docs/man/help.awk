# A page of section 1, from a --help text: usage lines, then paragraphs and two-column lists.

function flush() {
    if (term != "")
        item(term, text)
    else if (text != "")
        paragraph(text)
    term = text = ""
}

NR == 1 {
    begin_page(name, 1, summary)
    heading("SYNOPSIS")
    in_usage = 1
}

in_usage && NF {
    sub(/^(usage:)? */, "")
    split($0, columns, /   */)
    put(columns[2] == "" ? ".PP" : ".TP")
    put(wrap(literal(columns[1]), "^verbena( [a-z]+)?", 0, "\\fB", "\\fR"))
    if (columns[2] != "")
        put(prose(columns[2]))
    next
}

in_usage {
    heading("DESCRIPTION")
    in_usage = 0
}

!NF { flush(); next }

/^  [^ ]/ {
    flush()
    term = substr($0, 3)
    if (term ~ /^-/ && !has_options++)
        heading("OPTIONS")
    if (match(term, /   */)) {
        text = substr(term, RSTART + RLENGTH)
        term = substr(term, 1, RSTART - 1)
    }
    next
}

{
    if (term != "" && !/^ /)
        flush()
    if (has_options && term text == "" && !has_notes++)
        heading("NOTES")
    sub(/^ */, "")
    text = text (text == "" ? "" : " ") $0
}

END {
    flush()
    see_also((related ? wrap(related, "[a-z]+", 0, "verbena-", "(1)") : "verbena(1)") " verbena(7)")
}

# A page of section 3 for each call of the headers, and one of section 7 for each header.
#
# A header is read as blocks between blank lines: its opening comment, then calls (a /** comment
# and a VB_API declaration) and other declarations, each with the comment above it.

BEGIN { RS = "" }

# The text of a block's first comment, with an empty line between paragraphs.
function comment(block) {
    block = substr(block, 1, index(block, "*/") - 1)
    sub(/^\/\*+[ \n]*(\* )?/, "", block)
    gsub(/\n \* ?/, "\n", block)
    sub(/[ \n]*$/, "", block)
    return block
}

# The first clause, as a NAME line has it.
function gist(text) {
    gsub(/\n/, " ", text)
    sub(/^Verbena: /, "", text)
    sub(/([.:;]( |$)|, (such as|unless|which|though)).*/, "", text)
    while (match(text, / @[a-z_]+/)) # NAME has no italics
        text = substr(text, 1, RSTART) toupper(substr(text, RSTART + 2, RLENGTH - 2)) \
               substr(text, RSTART + RLENGTH)
    return text ~ /^Verbena/ ? text : tolower(substr(text, 1, 1)) substr(text, 2)
}

# Write paragraphs, and return the one that starts with "Returns" instead of writing it.
function describe(text, from,    list, count, i, result) {
    count = split(text, list, "\n\n")
    for (i = from; i <= count; i++) {
        if (list[i] ~ /^(  |Flags: )/)
            continue # an index of headers, or a call's flags: the page lists these itself
        gsub(/\n/, " ", list[i])
        if (list[i] ~ /^Returns /)
            result = list[i]
        else
            paragraph(list[i])
    }
    return result
}

# A declaration as a tagged list: each field or constant, then its comment.
function declaration(block,    lines, count, i, note) {
    if (block ~ /^\/\*/) {
        describe(comment(block), 1)
        block = substr(block, index(block, "*/") + 3)
    }
    if (block ~ /^#ifdef/)
        return # the inside of a macro
    put(".RS 2")
    count = split(block, lines, "\n")
    for (i = 1; i <= count; i++) {
        if (lines[i] ~ /^ +[a-z0-9_]+$/) { # a type that the formatter left alone on its line
            lines[i + 1] = lines[i] lines[i + 1]
            continue
        }
        note = match(lines[i], /\/\* .* \*\//) ? substr(lines[i], RSTART + 3, RLENGTH - 6) : ""
        sub(/ *\/\*.*/, "", lines[i])
        sub(/ VB_MAKE_.*/, "", lines[i])
        gsub(/  +/, " ", lines[i])
        sub(/^ /, "    ", lines[i])
        put((i == 1 ? ".PP" : ".br") "\n\\fB" literal(lines[i]) "\\fR")
        if (note != "")
            put(".RS 8\n" prose(note) "\n.RE")
    }
    put(".RE")
}

# Fill the parameters of a prototype into lines that fit a terminal.
function prototype(text,    list, count, i, line, all, indent) {
    gsub(/\n */, " ", text)
    count = split(text, list, ", ")
    indent = sprintf("%" index(text, "(") "s", "")
    line = list[1]
    for (i = 2; i <= count; i++)
        if (length(line list[i]) > 68) {
            all = all line ",\n"
            line = indent list[i]
        } else
            line = line ", " list[i]
    return all line
}

function synopsis(header, code) {
    heading("SYNOPSIS")
    verbatim("#include <" (header ~ /_/ ? header : "verbena") ".h>" (code ? "\n\n" code : ""))
    paragraph("Build with `pkg-config --cflags --libs verbena" \
              (header ~ /_/ ? " libibverbs" : "") "`.")
}

# The other calls that a text names.
function mentioned(text, self,    i, all) {
    for (i = 1; i <= calls; i++)
        if (name[i] != self && index(text, name[i] "()"))
            all = all " " name[i] "(3)"
    return all
}

# The constants that a call takes as flags, or for vb_poll() the kinds of event.
function constants(n,    flags, i, j, lines, count, words, has_any) {
    flags = match(doc[n], /\nFlags: [^\n]*/) ? substr(doc[n], RSTART, RLENGTH) : ""
    for (i = 1; i <= blocks; i++) {
        count = split(declared[i], lines, "\n")
        for (j = 1; j <= count; j++) {
            split(lines[j], words, " ")
            if (words[1] != "#define" || !match(lines[j], /\/\* .* \*\//))
                continue
            if (flags ? !index(flags, words[2]) : signature[n] !~ /vb_event/ || words[2] !~ /_EV_/)
                continue
            lines[j] = substr(lines[j], RSTART + 3, RLENGTH - 6)
            if (!has_any++)
                heading(flags ? "FLAGS" : "EVENTS")
            item(words[2], lines[j])
        }
    }
}

function call_page(n,    result, i, has_types) {
    begin_page(name[n], 3, gist(doc[n]))
    synopsis(home[n], prototype(signature[n]))
    heading("DESCRIPTION")
    result = describe(doc[n], 1)
    constants(n)
    if (!result && signature[n] ~ /^int / && doc[n] !~ /^Give (the|this)/)
        result = "Returns 0, or a negative code."
    if (result) {
        heading("RETURN VALUE")
        paragraph(result)
        if (signature[n] ~ /^int /)
            paragraph("`verbena-base`(7) lists the codes, and vb_error() gives the cause.")
    }
    for (i = 1; i <= blocks; i++)
        if (type[i] && signature[n] ~ "[ (]" type[i] " ") {
            if (!has_types++)
                heading("TYPES")
            declaration(declared[i])
        }
    if (home[n] ~ /-/ && intro[home[n]] ~ /\n\n/) {
        heading("NOTES")
        describe(intro[home[n]], 2)
    }
    see_also(mentioned(doc[n], name[n]) " " home[n] "(7) verbena(7)")
}

function list_calls(header,    i) {
    for (i = 1; i <= calls; i++)
        if (home[i] == header)
            item(name[i] "(3)", gist(doc[i]))
}

function header_page(header,    i, program, more) {
    begin_page(header, 7, gist(intro[header]))
    synopsis(header)
    heading("DESCRIPTION")
    sub(/ *Include <verbena.h>\./, "", intro[header])
    describe(intro[header], header == "verbena" ? 2 : 1)
    if (header == "verbena") {
        for (i = 1; i <= headers; i++)
            if (order[i] != header)
                item(order[i] "(7)", gist(intro[order[i]]))
        heading("EXAMPLE")
        getline program <example
        while ((getline more <example) > 0)
            program = program "\n\n" more
        verbatim(program)
        see_also("verbena(1)")
        return
    }
    heading("CALLS")
    list_calls(header)
    for (i = 1; i <= blocks; i++)
        if (owner[i] == header) {
            if (owner[i - 1] != header)
                heading("CONSTANTS AND TYPES")
            declaration(declared[i])
        }
    see_also("verbena(7)")
}

FNR == 1 {
    header = FILENAME
    sub(/.*include\//, "", header)
    sub(/\.h$/, "", header)
    sub(/\//, "-", header)
    order[++headers] = header
    intro[header] = comment($0)
    next
}

/^\/\*\*/ {
    doc[++calls] = comment($0)
    home[calls] = header
    signature[calls] = substr($0, index($0, "\nVB_API ") + 8)
    match(signature[calls], /vb_[a-z0-9_]+\(/)
    name[calls] = substr(signature[calls], RSTART, RLENGTH - 1)
    next
}

!/^#/ || /^#define VB_/ {
    declared[++blocks] = $0
    owner[blocks] = header
    if (match($0, /struct vb_[a-z_]+ \{/))
        type[blocks] = substr($0, RSTART + 7, RLENGTH - 9)
}

END {
    for (n = 1; n <= calls; n++)
        call_page(n)
    for (n = 1; n <= headers; n++)
        header_page(order[n])
}

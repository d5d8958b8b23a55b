# Writing man pages. `page` is the file being written.

function put(line) {
    if (line != ".PP" || previous !~ /^\.SH/) # a heading starts a paragraph by itself
        print line >page
    previous = line
}

# Replace each match of `pattern` by itself, less `skip` leading characters, between two marks.
function wrap(text, pattern, skip, before, after,    done) {
    while (match(text, pattern)) {
        done = done substr(text, 1, RSTART - 1) before \
               substr(text, RSTART + skip, RLENGTH - skip) after
        text = substr(text, RSTART + RLENGTH)
    }
    return done text
}

# Text that must come out as typed, so that it can be pasted.
function literal(text) {
    text = wrap(text, "\\\\", 1, "\\e", "")
    text = wrap(text, "-", 1, "\\-", "")
    text = wrap(text, "'", 1, "\\(aq", "")
    text = wrap(text, "\\^", 1, "\\(ha", "")
    return text ~ /^\./ ? "\\&" text : text
}

# Running text: @parameters in italics; `code`, calls and constants in bold.
function prose(text,    parts, count, i) {
    count = split(literal(text), parts, "`")
    text = ""
    for (i = 1; i <= count; i++)
        text = text (i % 2 ? parts[i] : "\\fB" parts[i] "\\fR")
    text = wrap(wrap(" " text, "(vb_[a-z_]+|VB_[A-Z_]+)", 0, "\\fB", "\\fR"),
                " @[a-z_]+", 2, " \\fI", "\\fR")
    return substr(text, 2)
}

function paragraph(text) {
    put(".PP")
    put(prose(text))
}

function verbatim(text,    lines, count, i) {
    put(".PP")
    put(".nf")
    count = split(text, lines, "\n")
    for (i = 1; i <= count; i++)
        put(literal(lines[i]))
    put(".fi")
}

function item(term, text) {
    put(".PP") # not .TP, which would run a short term into its text
    put("\\fB" literal(term) "\\fR\n.RS\n" prose(text) "\n.RE")
}

function heading(text) { put(".SH " text) }

function begin_page(title, section, about) {
    close(page)
    page = out "/man" section "/" title "." section
    put(".TH " toupper(title) " " section " \"\" \"Verbena " version "\" \"Verbena Manual\"")
    put(".nh\n.ad l")
    heading("NAME")
    put(literal(title) " \\- " literal(about))
}

# `pages` is like "verbena(1) vb_open(3)".
function see_also(pages,    list, count, i) {
    heading("SEE ALSO")
    count = split(pages, list, " ")
    for (i = 1; i <= count; i++) {
        sub(/\(/, " (", list[i])
        put(".BR " literal(list[i]) (i < count ? "," : ""))
    }
}

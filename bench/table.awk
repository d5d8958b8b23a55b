# Prints bench/rows as a Markdown table. Load samples.awk first, and name the samples before it.

BEGIN {
    FS = " *\\| *"
    print "| Work | Memory | Verbena | Beside | Ratio (range) | Target | Met |"
    print "|---|---|---|---|---|---|---|"
}

function digits(value) {
    return sprintf(value >= 100 ? "%.0f" : value >= 10 ? "%.1f" : value >= 1 ? "%.2f" : "%.3g", value)
}

function bytes(value) {
    if (value >= 2^20)
        return digits(value / 2^20) " MiB"
    return value >= 2^10 ? digits(value / 2^10) " KiB" : sprintf("%.0f B", value)
}

function shown(figure, value) {
    if (value == "")
        return "no result"
    if (figure ~ /_us/)
        return value < 1 ? digits(value * 1e3) " ns" : value < 1e3 ? digits(value) " µs" : \
            value < 1e6 ? digits(value / 1e3) " ms" : digits(value / 1e6) " s"
    if (figure ~ /^messages_per_s/)
        return digits(value / 1e6) " M/s"
    if (figure ~ /^bytes_per_s/)
        return value < 1e9 ? digits(value / 1e6) " MB/s" : digits(value / 1e9) " GB/s"
    if (figure ~ /_bytes$/)
        return bytes(value)
    return digits(value) (figure ~ /_percent$/ ? "%" : "")
}

function advantage(figure, ours, theirs) {
    return figure ~ /_per_s/ ? ours / theirs : theirs / ours
}

function verdict(holds) {
    return holds ? "yes" : "**no**"
}

function print_row(ours, beside, ratio, met) {
    printf "| %s | %s | %s | %s | %s | %s | %s |\n", $3, $4, ours, beside, ratio, $7, met
}

# The median over the rounds of how far the bandwidth falls from size s - 1 to size s.
function fall(figure, s,    round, before, after, list, count) {
    for (round = 1; round <= rounds[$1]; round++) {
        if (!(($1, $5, figure ":" sweep_size[s], round) in sample))
            continue
        before = sample[$1, $5, figure ":" sweep_size[s - 1], round]
        after = sample[$1, $5, figure ":" sweep_size[s], round]
        list[++count] = figure == "latency_us" ? after / before * sweep_size[s - 1] / sweep_size[s] \
                                               : before / after
    }
    return count ? median(list, count) : ""
}

# Of the stream's bandwidth, or of a round trip's. Larger buffers outgrow the processor's cache.
function steepest_fall(    s, figures, kind, factor, worst, at) {
    split("bytes_per_s latency_us", figures, " ")
    for (s = 3; s <= sweep_sizes && sweep_size[s] <= 4 * 2^20; s++)
        for (kind in figures) {
            if ((factor = fall(figures[kind], s)) == "")
                return print_row("no result")
            if (factor > worst) {
                worst = factor
                at = sweep_size[s]
            }
        }
    print_row(sprintf("%.2fx at %s", worst, bytes(at)), "", "", verdict(worst <= $8))
}

function alone(ours) {
    print_row(shown($2, ours), "", "", $8 == "" || ours == "" ? "" : verdict(ours <= $8))
}

# Ratios are taken within each round, since the machine's speed drifts between rounds.
function against(ours,    peers, count, i, value, best, theirs, beside, lacks, round, ratios, n, ratio) {
    count = split($6, peers, /; */)
    for (i = 1; i <= count; i++) {
        value = typical($1, peers[i], $2)
        beside = beside (i > 1 ? "; " : "") peers[i] ": " shown($2, value)
        lacks += value == ""
        if (value != "" && (best == "" || advantage($2, value, theirs) > 1)) {
            best = peers[i]
            theirs = value
        }
    }
    for (round = 1; round <= rounds[$1]; round++)
        if (($1, $5, $2, round) in sample && ($1, best, $2, round) in sample)
            ratios[++n] = advantage($2, sample[$1, $5, $2, round], sample[$1, best, $2, round])
    if (!n)
        return print_row(shown($2, ours), beside)
    ratio = median(ratios, n)
    print_row(shown($2, ours), beside,
              sprintf(n > 1 ? "%.2f (%.2f to %.2f)" : "%.2f", ratio, ratios[1], ratios[n]),
              lacks || $8 == "" ? "" : verdict(ratio >= $8 || ($9 != "" && ours - ours * ratio <= $9)))
}

FILENAME !~ /\.tsv$/ && ($1 in rounds) {
    if ($2 == "steepest_fall")
        steepest_fall()
    else if ($6 == "")
        alone(typical($1, $5, $2))
    else
        against(typical($1, $5, $2))
}

# Reads the samples of bench/run, for table.awk and points.awk. Each line has, by tabs: contest,
# round, contender, figure and value.

FILENAME ~ /\.tsv$/ {
    split($0, field, "\t")
    sample[field[1], field[3], field[4], field[2]] = field[5]
    if (field[2] > rounds[field[1]])
        rounds[field[1]] = field[2]
}

# Sorts list[1..count], and gives its median.
function median(list, count,    i, j, held) {
    for (i = 2; i <= count; i++) {
        held = list[i]
        for (j = i - 1; j > 0 && list[j] > held; j--)
            list[j + 1] = list[j]
        list[j + 1] = held
    }
    return (list[int((count + 1) / 2)] + list[int(count / 2) + 1]) / 2
}

# The median over the rounds, or "" if there is no sample.
function typical(contest, contender, figure,    list, count, round) {
    for (round = 1; round <= rounds[contest]; round++)
        if ((contest, contender, figure, round) in sample)
            list[++count] = sample[contest, contender, figure, round] + 0
    return count ? median(list, count) : ""
}

# The size that a figure such as "latency_us:8" is of.
function size_of(figure) {
    return substr(figure, index(figure, ":") + 1) + 0
}

# The sweep's contenders, and its sizes, in the order that they were measured.
FILENAME ~ /sweep\.tsv$/ && field[4] ~ /^latency_us:/ {
    if (!seen["contender", field[3]]++)
        sweep_contender[++sweep_contenders] = field[3]
    if (!seen["size", field[4]]++)
        sweep_size[++sweep_sizes] = size_of(field[4])
}

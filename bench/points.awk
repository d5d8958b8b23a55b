# The medians of the sweep, as bench_draw reads them. Load samples.awk first.
END {
    OFS = "\t"
    for (c = 1; c <= sweep_contenders; c++)
        for (s = 1; s <= sweep_sizes; s++)
            print sweep_contender[c], sweep_size[s],
                typical("sweep", sweep_contender[c], "latency_us:" sweep_size[s]) + 0,
                typical("sweep", sweep_contender[c], "bytes_per_s:" sweep_size[s]) + 0
}

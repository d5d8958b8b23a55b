# From callgrind's output, written with --compress-strings=no: the instructions for each message,
# less the program's own and those of calls into the device.
/^ob=/ { object = substr($0, 4) }
/^cob=/ { callee = substr($0, 5) }
/^calls=/ {
    getline
    if (callee ~ /libibverbs/ && object !~ /libibverbs/)
        library -= $2
    callee = ""
    next
}
/^[-+*0-9]/ && object !~ /bench_count/ { library += $2 }
END { print "instructions", library / messages }

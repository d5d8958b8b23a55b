# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Jobs whose ranks share two CPUs.

our_collectives() {
    local pattern
    for pattern in broadcast gather all-to-all all-reduce; do
        our_job "$1" $pattern --size 8,4K,1M --memory registered | figures
    done
}

mpi_collectives() {
    mpi_job "$1" broadcast,gather,all-to-all,all-reduce 8 4096 1048576 | figures
}

# mpi_startup RANKS. UCX's default queues take four times the memory, and the time to fill it.
mpi_startup() {
    with UCX_{RC,UD}_VERBS_{RX_QUEUE_LEN=256,TX_BUFS_GROW=64} mpi_job "$1" connect 8
}

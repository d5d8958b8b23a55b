#!/bin/bash
# Run conda-forge's rdma-core, UCX, libfabric and Open MPI on the software fabric. The first run
# installs them in FOLDER with micromamba, so it needs the network.
#
# usage: conda.sh FOLDER [RUN.SH-OPTION...]
# `verbena` must be on the PATH.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
folder=$(realpath -m "${1:?usage: conda.sh FOLDER [RUN.SH-OPTION...]}")

if [[ ! -x $folder/bin/mpicc ]]; then
    command -v micromamba >/dev/null || { echo "conda.sh: install micromamba first" >&2 && exit 1; }
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
        'rdma-core>=65' 'ucx>=1.22' 'libfabric>=2' 'openmpi>=5'
fi
export PATH=$folder/bin:$PATH
OMPI_CC=cc mpicc -o "$folder/bin/mpi_ring" "$here/mpi_ring.c"
# conda-forge's libfabric comes without programs, so Debian's run on it.
for program in fi_info fi_pingpong; do
    # shellcheck disable=SC2016 # the new script expands it
    printf '#!/bin/bash\nLD_LIBRARY_PATH=$LD_LIBRARY_PATH:%q exec /usr/bin/%s "$@"\n' \
        "$folder/lib" $program >"$folder/bin/$program"
    chmod +x "$folder/bin/$program"
done
# Open MPI 5 has no openib, and the others come from Debian alone.
"$here/run.sh" "${@:2}" devinfo '*-pingpong' '*-events' 'rping*' 'ucmatose*' udaddy '*client' \
    'r*stream' mckey 'ucx-*' 'fi-*' 'mpi-ucx*'
# It needs immediate data from libfabric, and iWARP has none.
"$here/run.sh" "${@:2}" -p 'ib roce' mpi-ofi

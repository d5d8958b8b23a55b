#!/bin/bash
# pip installs Verbena from a git URL into a fresh virtual environment, with no network, and it works
# there with its source gone.
#
# Run it under isolated.sh, since the hello's port number is fixed.
# shellcheck disable=SC2016 # the commands' own shells expand these
# shellcheck source=../project/user.sh
. "$(dirname "$0")/../project/user.sh"

export PATH=/usr/bin:/bin PIP_NO_INDEX=1 PIP_CACHE_DIR=$tmp/cache PIP_DISABLE_PIP_VERSION_CHECK=1
# The build that runs this test is optimised, so this one can save the time.
export CMAKE_ARGS='-DVERBENA_WERROR=ON -DCMAKE_C_FLAGS_RELWITHDEBINFO=-O0'
python=${TEST_PYTHON:-/usr/bin/python3}
venv="$tmp/my env"
cd "$tmp"
cp "$root/examples/hello.py" .

if [[ ${TEST_PYTHON-} ]]; then
    exits 0 "$python" -m venv --system-site-packages "$venv"
    offline=(--no-build-isolation)
else
    exits 0 "$python" -m venv "$venv"
    offline=(--find-links /usr/share/python-wheels)
fi
# pip does not remove a shared folder that has become empty.
contents() { (cd "$1" && find . -name __pycache__ -prune -o ! -path ./libexec -print | sort); }
contents "$venv" >before

# With a commit in the URL, pip keeps the wheel in its cache.
commit_source origin
export PATH=$venv/bin:$PATH
exits 0 pip install "${offline[@]}" "git+file://$tmp/origin@$(git -C origin rev-parse HEAD)"
rm -rf origin
wheel=$(find cache -name 'verbena-*.whl')

# greets [WRAPPER...]
greets() {
    exits 0 bash -ec '"$@" hello.py & "$@" hello.py localhost:7471; wait $!' - "$@" python
    says 'hello hello'
}

test_the_hello_runs_with_and_without_the_fabric() {
    greets
    greets verbena run --
}

test_the_wheel_has_the_version_the_stable_abi_and_the_types() {
    local version
    version=$(python -c 'import verbena; print(verbena.__version__)')
    [[ $wheel == */verbena-$version-cp3*-abi3-linux_*.whl ]] || fail "the wheel is $wheel"
    prints "verbena $version" verbena --version
    exits 0 python -m zipfile --list "$wheel"
    says verbena/py.typed verbena/_core.pyi verbena/_core.abi3.so verbena/torch/__init__.py
}

test_the_fabric_has_its_topologies_and_runs_other_programs() {
    prints node-b verbena run --topology cluster --host node-b -- \
        python -c 'import verbena; print(verbena.discover().name)'
    exits 0 verbena run --private -- ibv_devinfo
    says vb0 PORT_ACTIVE
    exits 0 verbena bench pingpong --verify --size 8,1M --iters 20
    says verified
}

test_a_program_that_loads_libibverbs_gets_the_fabric_and_the_stock_helpers() {
    prints '1 local length error' verbena run --private -- /usr/bin/python3 -c 'if True:
        from ctypes import CDLL, byref, c_char_p, c_int
        verbs, count = CDLL("libibverbs.so"), c_int()
        verbs.ibv_get_device_list(byref(count))
        verbs.ibv_wc_status_str.restype = c_char_p
        print(count.value, verbs.ibv_wc_status_str(1).decode())'
}

# In the C locale, Python sets LC_CTYPE for itself and its children.
test_programs_inherit_neither_the_signals_nor_the_locale_of_python() {
    local show=(sh -c 'grep ^Sig[IB] /proc/self/status; env | grep ^LC_; exit 7') expected
    unset LC_ALL
    exits 7 "${show[@]}"
    expected=$output
    for command in verbena 'python -m verbena'; do
        # shellcheck disable=SC2086 # it is several words
        exits 7 $command run --private -- "${show[@]}"
        [[ $output == "$expected" ]] || fail "$command changed $expected"
    done
}

test_it_works_from_a_plain_folder_that_is_then_moved() {
    exits 0 pip install --target folder "$wheel"
    mv folder moved
    exits 0 env PYTHONPATH="$tmp/moved" PATH=/usr/bin:/bin "$python" -m verbena run --private -- \
        "$python" -c 'import os, verbena; print(verbena.discover().ports[0].name, os.environ["LD_PRELOAD"])'
    says "vb0:1 $tmp/moved/"
}

test_uninstalling_leaves_nothing() {
    cp -a "$venv" copy
    exits 0 copy/bin/python -m pip uninstall --yes verbena
    exits 0 diff before <(contents copy)
}

test_the_source_distribution_has_all_that_the_build_needs() {
    copy_source source
    exits 0 env -C source python -c 'from setuptools import build_meta; build_meta.build_sdist("..")'
    mkdir unpacked
    tar -x -f verbena-*.tar.gz -C unpacked --strip-components 1
    for folder in cli cmake fabric include python src topologies; do
        exits 0 diff -r -x __pycache__ -x '*.so' {source,unpacked}/$folder
    done
    exits 0 cmake -S unpacked -B unpacked/build -G Ninja -DVERBENA_WHEEL=ON
}

test_a_missing_package_is_named_with_the_command_that_installs_it() {
    copy_source lacking
    mkdir bin
    printf '#!/bin/sh\nsed "/rdmacm/d; s/^/installed /" %s\n' "$root/tools/packages/build" >bin/dpkg-query
    chmod +x bin/dpkg-query
    exits 1 env -C lacking PATH="$tmp/bin:$PATH" PKG_CONFIG_LIBDIR=/nowhere python setup.py build
    says 'apt-get install --no-install-recommends librdmacm-dev'
}

run_tests

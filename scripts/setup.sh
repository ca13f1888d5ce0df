# Functions that install what scripts/test and scripts/bench need. Each says what it installs, and
# fails if it cannot.

export TARGET=${CARGO_TARGET_DIR:-$PWD/target}
VENV=$TARGET/venv

as_root() {
    local sudo=()
    if ((EUID != 0)); then
        sudo=(sudo)
        [[ -t 0 ]] || sudo+=(--non-interactive)
    fi
    "${sudo[@]}" "$@"
}

# apt_install PACKAGE...
apt_install() {
    command -v apt-get >/dev/null || return 1
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${Status}' "$package" 2>/dev/null) == *"ok installed" ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "installing with apt: ${missing[*]}"
    as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# pip_install REQUIREMENT..., into a virtual environment in the build folder.
pip_install() {
    if [[ ! -x $VENV/bin/pip ]]; then
        python3 -m venv "$VENV" 2>/dev/null ||
            { apt_install python3-venv && python3 -m venv "$VENV"; } || return 1
    fi
    echo "installing into $VENV if missing: $*"
    "$VENV/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# cargo_component SUBCOMMAND COMPONENT
cargo_component() {
    cargo "$1" --version >/dev/null 2>&1 && return
    echo "installing with rustup: $2"
    rustup component add "$2"
}

# An OpenCL device that is the CPU, one that checks every access, and a BLAS for them.
install_opencl() {
    apt_install ocl-icd-libopencl1 pocl-opencl-icd oclgrind libclblast1
}

# NVRTC, which the tests find through the virtual environment, and g++ to run CUDA C on the CPU.
install_cuda_compiler() {
    command -v g++ >/dev/null || apt_install g++ || return 1
    pip_install nvidia-cuda-nvrtc==13.5.79 && export VIRTUAL_ENV=$VENV
}

install_hip_compiler() {
    apt_install clang-19 lld-19
}

# The vendors' headers, which the stand-in drivers are compiled against. They are only unpacked,
# since installing HIP's would bring its runtime along.
install_driver_headers() {
    [[ ! -d $TARGET/include ]] || return 0
    command -v apt-get >/dev/null && install_cuda_compiler || return 1
    echo "unpacking into $TARGET/include: the headers of CUDA, HIP and OpenCL"
    local work=$TARGET/headers package
    rm -rf "$work" && mkdir -p "$work" && (
        cd "$work" || exit
        download() { apt-get download -qq libamdhip64-dev opencl-c-headers; }
        download 2>/dev/null || { as_root apt-get update -qq && download; } || exit
        for package in *.deb; do dpkg -x "$package" . || exit; done
        "$VENV/bin/pip" install --quiet --disable-pip-version-check --no-deps --target . \
            nvidia-cuda-runtime==13.5.76 || exit
        cp nvidia/cu13/include/cuda.h "$VENV"/lib/*/site-packages/nvidia/cu13/include/nvrtc.h usr/include
    ) && mv "$work/usr/include" "$TARGET/include" && rm -r "$work"
}

# The headers of cuBLAS and rocBLAS, for the stand-ins too. The libraries themselves take gigabytes.
install_blas_headers() {
    [[ -d $TARGET/include ]] || return 1
    local work=$TARGET/headers library
    for library in cublas rocblas; do
        [[ ! -d $TARGET/include/$library ]] || continue
        echo "unpacking into $TARGET/include: the headers of $library"
        rm -rf "$work" && mkdir -p "$work" && (cd "$work" && "unpack_$library") &&
            mv "$work/$library" "$TARGET/include" && rm -r "$work" || return 1
    done
}

# conda-forge has the headers by themselves. Without micromamba, they come with all of pip's package.
unpack_cublas() {
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$PWD/conda" --channel conda-forge --no-deps \
            libcublas-dev=13.3.0.5 cuda-{cudart-dev,crt-dev,cccl}_linux-64=13.2 &&
            cp -rL conda/targets/*/include cublas
    else
        "$VENV/bin/pip" install --quiet --disable-pip-version-check --no-deps --target . \
            nvidia-cublas==13.1.1.3 nvidia-cuda-{runtime,crt,cccl}=='13.*' &&
            mv nvidia/cu13/include cublas
    fi && rm -rf cublas/cccl
}

# Debian has them from release 13. This leaves the system's own lists of packages alone.
unpack_rocblas() {
    local keys=/usr/share/keyrings/debian-archive-keyring.gpg
    local apart=(-o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o Acquire::Languages=none)
    apt-get download -qq librocblas-dev 2>/dev/null || {
        echo "deb [signed-by=$keys] http://deb.debian.org/debian trixie main" >sources.list &&
            mkdir -p lists/partial && apt-get "${apart[@]}" update -qq &&
            apt-get "${apart[@]}" download -qq librocblas-dev
    } || return 1
    dpkg -x librocblas-dev*.deb . && mv usr/include/rocblas .
}

# Two families of MPI. MPICH comes from its Python package, because Debian's would take over mpirun.
install_mpi() {
    pip_install mpich==5.0.2 && export VIRTUAL_ENV=$VENV && apt_install openmpi-bin
}

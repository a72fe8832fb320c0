# shellcheck shell=bash
# What the scripts share: installing packages, and configuring a build folder.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}

say() { printf 'pleach: %s\n' "$*" >&2; }

# Whether the machine has a command (a bare word) or the compiler finds a header (a path or a .h).
have() {
  case $1 in
    */* | *.h) printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
      "${CXX:-c++}" -E -x c++ - >/dev/null 2>&1 ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

# Installs Debian packages, as root or through sudo. Fails if neither is possible.
apt_install() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  have apt-get || return 1
  say "installing with apt-get: $*"
  if [ "$(id -u)" != 0 ]; then
    have sudo || return 1
    sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; } || return 1
    as_root=(sudo "${as_root[@]}")
  fi
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Takes pairs of the form `command-or-header=package`, and installs the packages that are missing.
install_missing() {
  local pair missing=()
  for pair in "$@"; do
    have "${pair%%=*}" || missing+=("${pair#*=}")
  done
  [ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
}

# Installs what every program needs and these further pairs. Without root, CMake downloads instead.
set_up() {
  local builder=make=make
  if have ninja; then builder=ninja=ninja-build; fi
  install_missing "$builder" eigen3/Eigen/Core=libeigen3-dev fmt/format.h=libfmt-dev \
    zlib.h=zlib1g-dev nlohmann/json.hpp=nlohmann-json3-dev "$@" ||
    say "cannot install packages; CMake will download pinned copies into the build folder"
}

set_up_tests() {
  local needs=(cmake=cmake git=git curl/curl.h=libcurl4-openssl-dev)
  have catch2/catch_test_macros.hpp || needs+=(catch2/catch.hpp=catch2)
  set_up "${needs[@]}"
}

# clang 19, with its OpenMP and its sanitizers.
install_clang_19() {
  { CXX=clang++-19 have omp.h && CXX=clang++-19 have sanitizer/asan_interface.h; } ||
    apt_install clang-19 libomp-19-dev libclang-rt-19-dev
}

# make_venv FOLDER
make_venv() { python3 -m venv "$1" || { apt_install python3-venv && python3 -m venv "$1"; }; }

# The folders of tests/ that run the library's code, as a CMake list.
library_test_folders() {
  (cd "$root/tests" && printf '%s\n' ./*/*_test.cpp | cut -d/ -f2 | sort -u | paste -sd ';' -)
}

# configure FOLDER [CMAKE OPTIONS]: with Ninja and ccache, where the machine has them.
configure() {
  local folder=$1 options=()
  shift
  if [ ! -f "$folder/CMakeCache.txt" ]; then
    if have ninja && [ -z "${CMAKE_GENERATOR:-}" ]; then options+=(-G Ninja); fi
    if have ccache; then options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  fi
  cmake -S "$root" -B "$folder" ${options[@]+"${options[@]}"} "$@"
}

# build_and_test FOLDER [CTEST OPTIONS]
build_and_test() {
  local folder=$1
  shift
  cmake --build "$folder" --parallel "$jobs" &&
    # Tests run side by side, so their idle threads must sleep, not spin.
    OMP_WAIT_POLICY=passive ctest --test-dir "$folder" --parallel "$jobs" --output-on-failure \
      --no-tests=error "$@"
}

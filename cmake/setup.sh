# The Debian and Ubuntu packages that this project uses, and what its scripts share. Source it.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

command_packages=(
  g++ gfortran cmake make ninja-build ccache pkg-config
  libopenmpi-dev openmpi-bin libopenblas-openmp-dev librandom123-dev
  zlib1g-dev libzip-dev libhdf5-dev libnetcdf-dev libmatio-dev liblzf-dev
  libcli11-dev nlohmann-json3-dev
)
test_packages=("${command_packages[@]}" catch2 git jq strace time python3-dev python3-venv)
lint_packages=(clang-22 libomp-22-dev clang-format-22 clang-tidy-22 shellcheck doxygen)

say() { printf '== %s\n' "$*" >&2; }

# stage [NAME]: says how long the stage before took, and begins this one if it is named.
stage() {
  [[ -z ${stage_name-} ]] || say "$stage_name: $(duration $((SECONDS - stage_start)))"
  stage_name=${1-}
  stage_start=$SECONDS
  [[ -z $stage_name ]] || say "$stage_name"
}
duration() { printf '%d min %02d s' $(($1 / 60)) $(($1 % 60)); }

# install_packages NAME...: installs those that are missing, as root or with sudo. Where it can't,
# it says so and goes on, since a cluster may offer the same through modules.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "Not Debian or Ubuntu. This needs your system's equivalents of: $*"
    return
  fi
  local name missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for name; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$name" 2>/dev/null) =~ (^| )installed ]] ||
      missing+=("$name")
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing ${missing[*]}"
  if ((EUID != 0)); then
    as_root=(sudo "${as_root[@]}")
    if ! command -v sudo >/dev/null || ! sudo true; then
      say "That needs root. Trying without; if it fails, have those packages installed."
      return
    fi
  fi
  "${as_root[@]}" apt-get update -qq || say "Some package lists are out of date. Going on."
  "${as_root[@]}" apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 \
    "${missing[@]}"
}

# python_environment FOLDER REQUIREMENTS...: a virtual environment with the packages of those files.
python_environment() {
  local file python=/usr/bin/python3  # the one whose headers python3-dev has
  [[ -x $python ]] || python=python3
  [[ -x $1/bin/pip ]] || $python -m venv "$1" || return
  for file in "${@:2}"; do
    "$1/bin/pip" install --quiet --disable-pip-version-check -r "$file" || return
  done
}

# configure FOLDER [CMAKE_OPTION...]: with Ninja, unless the folder was set up with something else.
configure() {
  local generator=()
  if [[ ! -e $1/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
  cmake -S "$root" -B "$1" "${generator[@]}" "${@:2}"
}

# build FOLDER [TARGET...]
build() {
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${2:+--target "${@:2}"}
}

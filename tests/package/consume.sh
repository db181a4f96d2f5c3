#!/usr/bin/env bash
# consume.sh CASE BUILD_FOLDER [COMPONENT...]: uses dnmf as an application would, from a temporary
# folder outside the checkout. ctest sets CXX, and MPIEXEC to the launcher of the build.
set -euo pipefail

source=$(cd "$(dirname "$0")/../.." && pwd)
build=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/tests/package/consumer" app
cp "$source/examples/first_factorisation.cpp" app

fail() { echo "$*" && exit 1; }
configure_app() { cmake -S app -B build "$@"; }
copy_source() { mkdir "$1" && cp -r "$source"/{CMakeLists.txt,cmake,include} "$1"; }

# As on a machine that has only what dnmf::dnmf needs.
bare=(-DCMAKE_DISABLE_FIND_PACKAGE_{MPI,CUDAToolkit,PkgConfig,CLI11}"=ON" --no-warn-unused-cli)

case $1 in
archive)
  cpack --config "$build/CPackConfig.cmake" -B .
  mkdir moved && tar -xzf dnmf-*.tar.gz -C moved --strip-components 1
  ! grep -rlF -e "$source/" -e "$build/" moved || fail "Those files name the checkout."
  moved/bin/dnmf generate --shape 60x40 -k 3 -o a.npy
  "$MPIEXEC" -n 2 moved/bin/dnmf fit a.npy -k 3 -o model
  [[ -s model/W.npy ]] || fail "The installed command wrote no W."

  cp -r "$source/examples/application" .
  cmake -S application -B build -DCMAKE_PREFIX_PATH="$work/moved"
  cmake --build build
  "$MPIEXEC" -n 2 build/from_file a.npy 3 . | grep 'relative error 0\.0'
  moved/bin/dnmf info H.npy --json | grep -E '"cols": ?40'
  ;;
compiled)
  cmake --install "$build" --prefix prefix >/dev/null
  configure_app -DCMAKE_PREFIX_PATH="$work/prefix" -DCOMPONENTS=compiled -DCMAKE_BUILD_TYPE=Debug
  cmake --build build
  build/app
  # The unoptimised program must hold no copy of a kernel or of a rule's update for the linker to take.
  nm -C --defined-only build/CMakeFiles/app.dir/*.o >symbols
  grep -q 'factorize' symbols || fail "The program's symbols were not listed."
  ! grep -E 'CpuStep<float>::|CpuProducts|::update' symbols || fail "Those are compiled at -O0."

  # C and Fortran, through pkg-config and through CMake.
  PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name dnmf.pc)")
  export PKG_CONFIG_PATH
  libraries=$(pkg-config --variable=libdir dnmf)
  read -ra flags < <(pkg-config --cflags --libs dnmf)
  "$MPICC" "$source/examples/from_c.c" "${flags[@]}" -lm -Wl,-rpath,"$libraries" -o from_c
  "$MPIEXEC" -n 2 ./from_c
  readelf -d from_c | grep -F '[libdnmf.so.1]'
  mkdir plain && cp "$source/examples/from_c.c" plain
  printf '%s\n' 'cmake_minimum_required(VERSION 3.22)' 'project(plain C)' \
    'find_package(dnmf REQUIRED COMPONENTS c)' 'add_executable(from_c from_c.c)' \
    'target_link_libraries(from_c dnmf::c m)' >plain/CMakeLists.txt
  cmake -S plain -B plain/build -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_C_COMPILER="$MPICC"
  cmake --build plain/build
  [[ -n ${MPIFC-} ]] || exit 0
  read -ra flags < <(pkg-config --cflags --libs dnmf-fortran)
  "$MPIFC" "$source/examples/from_fortran.f90" "${flags[@]}" -Wl,-rpath,"$libraries" -o from_fortran
  "$MPIEXEC" -n 2 ./from_fortran
  ;;
components)
  cmake --install "$build" --prefix prefix >/dev/null
  configure_app -DCMAKE_PREFIX_PATH="$work/prefix" "${bare[@]}"
  output=$(configure_app -DCOMPONENTS=mpi 2>&1) && fail "A missing MPI went unnoticed."
  grep 'dnmf::mpi needs MPI' <<<"$output"
  output=$(configure_app -DCOMPONENTS=gpu 2>&1) && fail "An unknown component went unnoticed."
  grep 'no component gpu' <<<"$output"
  rm -r build
  for component in "${@:3}"; do
    configure_app -DCMAKE_PREFIX_PATH="$work/prefix" -DCOMPONENTS="$component"
  done
  ;;
git)
  copy_source origin
  git -C origin init -q -b main
  git -C origin add .
  git -C origin -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false \
    commit -q -m "A release"
  # The case `folder` compiles a whole fit with the same target.
  printf '%s\n' '#include <dnmf/core/version.hpp>' 'int main() {}' >app/first_factorisation.cpp
  configure_app -DFROM=git -DDNMF_URL="file://$work/origin"
  cmake --build build
  build/app
  cmake --install build --prefix prefix
  [[ ! -e prefix ]] || fail "dnmf added files to the application's install."
  ;;
folder)
  copy_source app/dnmf
  configure_app -DFROM=folder "${bare[@]}"
  cmake --build build
  build/app
  ;;
*) fail "There is no case $1." ;;
esac

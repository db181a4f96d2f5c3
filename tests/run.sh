#!/usr/bin/env bash
# Installs what is missing, then builds and runs every test, and the unit tests again under the
# address and undefined-behaviour sanitizers. Arguments go to CMake, such as -DDNMF_WITH_CUDA=OFF.
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname "$0")/../cmake/setup.sh"

run_tests() {
  ctest --test-dir "$@" --parallel "$(nproc)" --output-on-failure --no-tests=error
}

stage "Installing packages"
install_packages "${test_packages[@]}"
# Another compiler's new warning is no reason to stop a user; .ci/run turns this on.
options=(-DDNMF_BUILD_TESTS=ON -DDNMF_WERROR=OFF "$@")

environment=$root/build-tests/python-environment
python_environment "$environment"
python=(-DDNMF_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$environment/bin/python")
if "$environment/bin/python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  # pip uses one core at most, so it works beside the build that needs no Python.
  python_environment "$environment" "$root/tests/python/requirements.txt" &
  installing=$!
else
  say "The Python package is left out: it needs Python 3.11"
  python=(-DDNMF_BUILD_PYTHON=OFF)
fi

stage "Building the unit tests with the sanitizers"
configure "$root/build-sanitize" "${options[@]}" -DDNMF_SANITIZE=ON -DDNMF_WITH_CUDA=OFF \
  -DDNMF_BUILD_PYTHON=OFF
build "$root/build-sanitize" dnmf_unit_tests

stage "Building everything"
[[ -z ${installing-} ]] || wait "$installing"
configure "$root/build-tests" "${python[@]}" "${options[@]}"
build "$root/build-tests"

stage "Running every test"
run_tests "$root/build-tests"

stage "Running the unit tests under the sanitizers"
run_tests "$root/build-sanitize" -L sanitize
stage

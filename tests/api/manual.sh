#!/usr/bin/env bash
# Every line of C++, C and Fortran in the README and the pages on the library is a line of an
# example, which CI builds and runs.
set -euo pipefail
cd "$(dirname "$0")/../.."

trimmed() { sed -E 's/ *\/\/.*//; s/^ +//; /^$/d' | LC_ALL=C sort -u; }
pages=(README.md docs/{library,runtime,c-and-fortran}.md)
manual=$(sed -n '/^```\(cpp\|c\|fortran\)$/,/^```$/{/^```/!p}' "${pages[@]}" | trimmed)
stray=$(LC_ALL=C comm -23 <(echo "$manual") <(cat examples/*.{c*,f90} examples/application/*.cpp | trimmed))
[[ -n $manual && -z $stray ]] || { printf 'These are in no example:\n%s\n' "$stray" && exit 1; }

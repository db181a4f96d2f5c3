#!/usr/bin/env bash
# temporaries.sh FORTRAN_COMPILER MODULE_FOLDER: a matrix is a view, so an argument that would be a
# temporary copy must not compile.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# compiles CALL
compiles() {
  printf '%s\n' 'use dnmf' 'real, target :: a(3, 4), v(4)' 'integer, target :: o(3), i(4)' \
    'type(dnmf_context) :: c' 'type(dnmf_matrix) :: m' "print *, $1" 'end' >call.f90
  "$compiler" -I "$modules" -c call.f90 2>/dev/null
}
compiler=$1
modules=$2

compiles 'dnmf_matrix_dense(c, 0, a(:, 2:3), m)'
compiles 'dnmf_matrix_sparse(c, 0, 21, 4, o, i, v, m)'
for call in 'dnmf_matrix_dense(c, 0, '{'a(:, i)','2*a','transpose(a)'}', m)' \
  'dnmf_matrix_sparse(c, 0, 21, 4, '{'o + 1, i, v','o, i(o), v','o, i, v(i)'}', m)'; do
  if compiles "$call"; then echo "This compiles: $call" && exit 1; fi
done

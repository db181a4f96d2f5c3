#!/usr/bin/env bash
# What the command makes of files: command.sh DNMF MPIEXEC
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"
fixtures=$here/fixtures
fit() { "$dnmf" fit "$@" -k 2 --iterations 20; }

echo "generate gives the same bytes on any number of processes"
"$dnmf" generate -q --shape 301x40 -k 3 -o one.npy
"$mpiexec" -n 3 "$dnmf" generate -q --shape 301x40 -k 3 -o three.npy
cmp one.npy three.npy
fails 2 "which is -o" "$dnmf" generate --shape 3x3 -k 1 --factors . -o W.npy
fails 2 --density "$dnmf" generate --shape 3x3 -k 1 --density 2 -o bad.npz
fails 1 "the disk has" "$dnmf" generate --shape 1000000000x1000000000 -k 1 --density 0.5 -o vast.npz

echo "convert keeps every value through a chain of formats"
"$dnmf" generate -q --shape 50x70 -k 3 --density 0.1 -o a.npz
"$dnmf" info -q --json a.npz | grep -q '"nonzeros": 350,'
previous=a.npz
for next in a.mtx.gz a.h5ad a.tsv a.h5 b.npz; do
  "$dnmf" convert -q --transpose --precision float32 $previous $next
  previous=$next
done
"$dnmf" convert -q --transpose b.npz last.npy
"$dnmf" convert -q a.npz first.npy
cmp first.npy last.npy

echo "what is no data is left out with a note, and the options bring it back"
printf 'gene,length,s1,s2\ng1,900,5,7\n"g,2",800,0,3\ng3,70,1,1\n' >genes.csv
fails 0 "left out.*--keep-columns length" "$dnmf" info genes.csv
"$dnmf" info -q --json genes.csv --keep-columns length | grep -q '"cols": 3,'
"$dnmf" convert -q genes.csv kept.csv --drop-columns length --drop-rows 'g3,"g,2"' 2>warned
[[ ! -s warned && $(xargs <kept.csv) == ",s1,s2 g1,5,7" ]]

echo "the other options that describe an input reach the readers"
printf 'a title\nu,x,0\nv,y,2\n' | iconv -t UTF-16 >list.txt
printf 'p\nq\n' | iconv -t UTF-16 >names.txt
"$dnmf" convert -q list.txt list.csv --encoding UTF-16 --skip-lines 1 --triplets --feature-axis 0 \
  --row-labels names.txt
[[ $(xargs <list.csv) == ",p,q x,0,0 y,0,2" ]]
printf '1,2\n,\n3,5\n' >gap.csv
"$dnmf" info -q --json --missing gap.csv | grep -q '"rows": 3,'

echo "a mask turns its zeros into NaN"
printf 'id,=a,b,c\nx,5,0,1\ny,4,0,0\nz,0,9,1\n' >table.csv
printf '1 0 1\n1 1 1\n0 1 1\n' >mask.txt
"$dnmf" convert -q table.csv masked.csv --mask mask.txt
[[ $(tail -n 3 masked.csv | xargs) == "x,5,nan,1 y,4,0,0 z,nan,9,1" ]]

echo "a mask follows the input in what it keeps, and in how it was saved"
printf 'k,2019,2020\nx,5,1\ny,4,2\nz,7,9\n__no_feature,3,3\n' >years.csv
printf 'k,2019,2020\nx,1,0\ny,1,1\nz,1,1\n__no_feature,0,1\n' >years-mask.csv
"$dnmf" convert -q years.csv masked.csv --mask years-mask.csv --header yes --keep-rows __no_feature
[[ $(xargs <masked.csv) == ",2019,2020 x,5,nan y,4,2 z,7,9 __no_feature,nan,3" ]]

# bytes SHAPE DATA: a .npy of uint8.
bytes() {
  printf '\x93NUMPY\1\0\x76\0%-117s\n%b' "{'descr': '|u1', 'fortran_order': False, 'shape': ($1), }" "$2"
}
echo "a cube takes a mask of its own shape, or of its matrix's"
bytes "2, 1, 3" '\1\2\3\4\5\6' >cube.npy
bytes "2, 1, 3" '\1\0\1\1\1\1' >cube-mask.npy
bytes "3, 2" '\1\1\0\1\1\1' >flat-mask.npy
bytes "2, 3, 1" '\1\0\1\1\1\1' >turned-mask.npy
for mask in cube-mask flat-mask; do
  "$dnmf" convert -q cube.npy masked.csv --feature-axis 0 --mask $mask.npy
  [[ $(xargs <masked.csv) == "1,4 nan,5 3,6" ]]
done
fails 2 "2 x 3 x 1" "$dnmf" convert cube.npy masked.csv --feature-axis 0 --mask turned-mask.npy

echo "convert keeps narrow integers, unless it changes the values"
"$dnmf" convert -q cube.npy narrow.h5 --feature-axis 2
"$dnmf" convert -q narrow.h5 narrow.npz
"$dnmf" convert -q narrow.npz narrow.h5ad
"$mpiexec" -n 2 "$dnmf" convert -q narrow.h5ad narrow.npy
bytes "2, 3" '\1\2\3\4\5\6' | cmp - narrow.npy
"$dnmf" convert -q narrow.npy wide.npy --prepare log1p
grep -qa "<f4" wide.npy

echo "several files are one matrix, in natural order, and none of them is overwritten"
for n in 8 9 10; do
  echo "$n,1" >part_$n.csv
  echo "1,$((n % 2))" >known_$n.csv
done
"$mpiexec" -n 2 "$dnmf" convert -q part_*.csv stacked.tsv --stack columns --mask 'known_*.csv'
[[ $(xargs <stacked.tsv) == "8 nan 9 1 10 nan" ]]
fails 2 "may be one of the inputs" "$dnmf" convert part_*.csv
fails 2 "would replace" "$dnmf" convert 'part_*.csv' part_9.csv
fails 2 "3 files" fit part_*.csv --stack 2x2 -o refused

echo "repeated triplets are no ratings"
printf 'ann,tea,3\nbob,tea,1\nann,jam,2\nann,tea,5\n' >twice.csv
fails 2 "'ann' and 'tea'.*--observed-only" fit twice.csv --triplets --observed-only -o refused

echo "a signal ends a conversion, and leaves no draft"
mkdir stopped
"$dnmf" generate -q --shape 100000x20000 -k 1 -o stopped/a.csv.gz &
for _ in $(seq 1000); do [[ -z $(ls -A stopped) ]] || break && sleep 0.01; done
kill -TERM $!
status=0
wait $! || status=$?
[[ $status == 143 && -z $(ls -A stopped) ]]

echo "labels reach the results, which replace those of an earlier run"
fit table.csv -o out >printed 2>/dev/null
grep -q '^  [12]: x, y' printed
"$mpiexec" -n 2 "$dnmf" fit -q table.csv -k 2 -o out --format csv
holds out "H.csv W.csv run.json"
[[ $(head -n 1 out/H.csv) == ",'=a,b,c" ]]
"$dnmf" transform -q table.csv --model out -o new --format h5
holds new "W.h5 run.json"
printf 'id,b,=a,c\nx,0,5,1\n' >swapped.csv
"$dnmf" transform -q table.csv --model out -o new 2>warned
[[ ! -s warned ]]
"$dnmf" transform swapped.csv --model out -o new 2>said
grep -q "matched columns by name" said

echo "results of format version 1 still serve as models"
printf '2,0,4\n0,3,3\n' >rows.csv # these are 2 and 3 times the rows of each stored H
for format in npy csv h5; do
  "$dnmf" transform -q rows.csv --model "$fixtures/version_1/$format" -o old --format csv
  [[ $(awk -F, 'NR > 1 { printf "%.2f %.2f ", $2, $3 }' old/W.csv) == "2.00 0.00 0.00 3.00 " ]]
done

echo "a stored model keeps a line that a table would lose"
printf 'id,a,b,Total\nx,1,2,3\ny,2,4,6\nz,3,6,9\n' >totals.csv
"$dnmf" fit -q totals.csv -k 1 --keep-columns Total --format csv -o whole
"$dnmf" transform -q totals.csv --keep-columns Total --model whole -o new 2>warned
[[ ! -s warned ]]

echo "a refused run leaves no folder, and a full disk damages no earlier result"
printf '1,2\n3,-4\n' >negative.csv
fails 2 "is negative" fit negative.csv -o deep/er
[[ ! -e deep ]]
cp -r out before
for format in npy csv h5; do
  (ulimit -f 2 && fails 1 "can't write" fit -q one.npy -o out --format $format)
  diff -r before out
done
for size in 1 4 20; do
  (ulimit -f $size && fails 1 "can't write" "$dnmf" convert -q one.npy out/big.h5ad)
  diff -r before out
done

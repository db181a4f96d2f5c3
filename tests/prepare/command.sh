#!/usr/bin/env bash
# Preparing, labels and outputs, from outside: command.sh DNMF MPIEXEC
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"
export LC_ALL=C

# values FILE: the numbers of a table, to two places.
values() { awk -F, 'NR > 1 { for (n = 2; n <= NF; n++) printf "%.2f\n", $n }' "$1" | xargs; }
# names FILE: its row labels.
names() { tail -n +2 "$1" | cut -d, -f 1 | xargs; }
count() { { grep -o -e "$1" "$2" || true; } | wc -l; }

# The samples mix the two rows of the catalogue, and the column `rare` is nearly empty.
printf 'id,a,b,rare,c,d\ns1,5,1,0,0,0\ns2,0,0,0,2,4\ns3,10,2,1,2,4\ns4,5,1,0,6,12\n' >samples.csv
printf 'id,d,c,b,a\none,0,0,1,5\ntwo,4,2,0,0\n' >catalogue.csv
printf 'id,d,extra,c,b,a,rare\ns3,4,900,2,2,10,1\ns4,12,900,6,1,5,0\n' >shuffled.csv

echo "steps run in order, and the labels follow the columns that stay"
"$dnmf" convert -q samples.csv prepared.csv --prepare min-rows=2,total=12
[[ $(head -n 3 prepared.csv | xargs) == ",a,b,c,d s1,10,2,0,0 s2,0,0,4,8" ]]
fails 2 "no step 'log'" "$dnmf" fit samples.csv -k 1 --prepare log -o refused
fails 0 "shorter side, 2" "$dnmf" fit -q samples.csv -k 3 --prepare variable=2 -o narrow
fails 2 "keeps no column" "$dnmf" fit samples.csv -k 1 --prepare min-rows=9 -o refused

"$dnmf" convert -q samples.csv prepared.csv --prepare max-rows=0.5
[[ $(head -n 1 prepared.csv) == ",rare" ]]
fails 2 "at most 1" "$dnmf" fit samples.csv -k 1 --prepare max-rows=50 -o refused

echo "groups come from a column, a list or the files, and new rows have theirs in the same column"
printf 'id,x,lot,y\nr1,1,7,2\nr2,3,7,10\n' >lot7.csv
printf 'id,x,lot,y\nr3,10,8,1\nr4,50,8,2\n' >lot8.csv
printf 'u\nu\nv\nv\n' >lots.txt
for groups in lot "lots.txt --drop-columns lot" "files --drop-columns lot"; do
  rm prepared.csv
  # shellcheck disable=SC2086
  "$dnmf" convert -q lot7.csv lot8.csv prepared.csv --prepare scale --groups $groups 2>said
  grep -q "fewer than 10 rows" said
  [[ $(values prepared.csv) == "1.00 0.50 3.00 2.50 0.50 2.00 2.50 4.00" ]]
done
"$dnmf" fit -q lot7.csv lot8.csv -k 1 --prepare scale --groups lot --format csv -o lots 2>said
"$dnmf" transform -q lot8.csv --model lots --format csv -o new
[[ $(values lots/W.csv) == *" $(values new/W.csv)" ]]
fails 2 "no such column 'lot'" "$dnmf" transform samples.csv --model lots -o refused
fails 2 "4 groups for the 2 rows" "$dnmf" fit lot7.csv -k 1 --groups lots.txt -o refused

echo "a model of any format replays its steps on new rows, whose columns it finds by name"
fit=(fit -q samples.csv -k 2 --prepare "min-rows=2,total=12,scale" --normalize --tolerance 1e-9)
"$dnmf" "${fit[@]}" --format csv -o expected
sed -i 2,3d expected/W.csv
for format in npy csv h5; do
  "$mpiexec" -n 2 "$dnmf" "${fit[@]}" --partition column --format $format -o $format
  "$dnmf" transform shuffled.csv --model $format --format csv -o new 2>said
  grep -q "using the 4 that" said
  [[ $(count warning said) == 0 && $(values new/W.csv) == "$(values expected/W.csv)" ]]
done
holds npy "H.npy W.npy column_labels.txt input_column_labels.txt row_labels.txt run.json"

echo "columns that are absent draw a warning, and labels that can't be matched are refused"
cut -d, -f 1-5 samples.csv >fewer.csv
"$dnmf" transform -q fewer.csv --model npy -o new 2>said
grep -q "warning.*using the 3 that" said
sed '1s/.*/id,v,w,x,y,z/' samples.csv >other.csv
fails 2 "share only 0" "$dnmf" transform other.csv --model npy -o refused
"$dnmf" transform -q other.csv --model npy --match position -o new
sed '1s/.*/id,b,a,rare,a,d/' samples.csv >twice.csv
fails 2 "'a' is repeated" "$dnmf" transform twice.csv --model npy -o refused
[[ ! -e refused ]]

echo "a catalogue sets the rank and keeps its names, in every verb"
for verb in fit "consensus --noise 0"; do
  # shellcheck disable=SC2086
  "$dnmf" $verb -q samples.csv --fixed-h catalogue.csv --format csv -o known 2>said
  grep -q "warning.*using the 4 that" said
  [[ $(head -n 1 known/W.csv) == ",one,two" ]]
  [[ $(values known/W.csv) == "1.00 0.00 0.00 1.00 2.00 1.00 1.00 3.00" ]]
done

echo "a model's H.npy, given as a catalogue, has the model's labels and names"
"$dnmf" fit -q samples.csv --fixed-h catalogue.csv -o known 2>said
"$dnmf" fit -q shuffled.csv --fixed-h known/H.npy --format csv -o again 2>said
[[ $(head -n 1 again/W.csv) == ",one,two" && $(values again/W.csv) == "2.00 1.00 1.00 3.00" ]]

echo "a mask is matched by name"
printf 'id,rare,d,c,b,a,extra\ns4,1,0,1,1,1,1\ns3,1,1,1,1,1,0\n' >mask.csv
"$dnmf" convert -q shuffled.csv masked.csv --mask mask.csv
[[ $(tail -n 2 masked.csv | xargs) == "s3,4,nan,2,2,10,1 s4,nan,900,6,1,5,0" ]]

echo "components can sum to 1, and top.csv passes over what is large everywhere"
printf 'id,common,=x,y\nr1,90,10,0\nr2,180,0,20\nr3,180,10,10\n' >words.csv
printf 'id,common,=x,y\nfirst,9,1,0\nsecond,9,0,1\n' >topics.csv
"$dnmf" fit -q words.csv --fixed-h topics.csv --normalize-sum h --top 1 --format csv -o sums
[[ $(values sums/H.csv) == "0.90 0.10 0.00 0.90 0.00 0.10" ]]
[[ $(cut -d, -f 1,2 sums/top.csv | paste -s) == $'component,label\tfirst,\'=x\tsecond,y' ]]
[[ $(names sums/W.csv) == "r1 r2 r3" ]]
"$dnmf" fit -q words.csv --transpose -k 1 --normalize-sum w --top 1 -o signature
grep -q "^component_1,common," signature/top.csv

echo "a hold-out gives its mean for each entry"
"$dnmf" generate -q --shape 200x150 -k 3 -o a.npy
"$dnmf" fit -q a.npy -k 3 --holdout 0 --report -o held
mean=$(field holdout_mean_loss held/run.json)
[[ $(field holdout_entries held/run.json) == 3000 ]]
is "(3000 * $mean / $(field holdout_loss held/run.json) - 1) ^ 2 < 1e-10"
is "($(field holdout_rmse held/run.json) ^ 2 / (2 * $mean) - 1) ^ 2 < 1e-6"

echo "the report lists unordered lines, and draws ordered ones and images in either order"
[[ $(count "<ol" held/report.html) == 6 && $(count "aria-label='H" held/report.html) == 0 ]]
awk 'BEGIN { for (i = 1; i <= 3; i++) for (j = 1; j <= 200; j++) printf "%d%s", i * j, j < 200 ? "," : "\n" }' >ramp.csv
"$dnmf" fit -q ramp.csv -k 1 --report -o ramp 2>said
[[ $(count "stroke-linejoin" ramp/report.html) == 1 ]]
printf '1,1,0,0,0,0\n2,2,0,0,0,0\n' >pixels.csv
"$dnmf" fit -q pixels.csv -k 1 --image-shape 2x3 -o by-rows
"$dnmf" fit -q pixels.csv -k 1 --image-shape 2x3 --image-order columns -o by-columns
grep -q "d='M0 0.5H2'" by-rows/report.html
grep -q "d='M0 0.5H1M0 1.5H1'" by-columns/report.html

echo "preparing a 10x folder along the wrong axis is refused, unless that is asked for"
mkdir tenx
printf '%%%%MatrixMarket matrix coordinate integer general\n3 2 3\n1 1 5\n2 2 3\n3 1 9\n' >tenx/matrix.mtx
printf 'e1\tA\ne2\tB\ne3\tC\n' >tenx/features.tsv
printf 'AAAC-1\nAAAG-1\n' >tenx/barcodes.tsv
fails 2 "add --transpose" "$dnmf" fit tenx -k 1 --scale-columns -o cells
printf 'gene,s1,s2\nA,1,2\nB,3,1\n' >genes.csv
fails 2 "add --transpose" "$dnmf" fit genes.csv -k 1 --prepare total=1 -o cells
"$dnmf" fit -q tenx -k 1 --scale-columns --feature-axis 1 -o cells
"$dnmf" fit -q tenx -k 1 --scale-columns --transpose -o cells 2>said
[[ ! -s said ]]

echo "a result of format version 2 still serves as a model"
"$dnmf" transform -q shuffled.csv --model "$here/../io/fixtures/version_2" --format csv -o old
[[ $(values old/W.csv) == "$(values expected/W.csv)" ]]

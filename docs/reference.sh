#!/usr/bin/env bash
# reference.sh [FOLDER]: makes the API reference from the headers, with Doxygen, in FOLDER/html. It
# fails on a comment that Doxygen can't make sense of, and if `detail` shows in the result.
set -euo pipefail
folder=$(realpath -m "${1:-build/reference}")
cd "$(dirname "$0")/.."
mkdir -p "$folder"
rm -rf "$folder/html" "$folder/xml"

doxygen - <<END
PROJECT_NAME = dnmf
PROJECT_NUMBER = $(grep -oE '[0-9]+(\.[0-9]+)+' include/dnmf/core/version.hpp)
OUTPUT_DIRECTORY = "$folder"
INPUT = include bindings/c/dnmf.h
STRIP_FROM_PATH = include bindings/c
STRIP_FROM_INC_PATH = include bindings/c
RECURSIVE = YES
FILE_PATTERNS = *.hpp *.cuh *.h
EXTENSION_MAPPING = cuh=C++
EXCLUDE_PATTERNS = *_definitions.hpp
EXCLUDE_SYMBOLS = dnmf::detail dnmf::detail::* detail detail::*
MACRO_EXPANSION = YES
EXPAND_ONLY_PREDEF = YES
PREDEFINED = DNMF_HOST_DEVICE= DNMF_INLINE= MPI_VERSION
EXTRACT_ALL = YES
JAVADOC_AUTOBRIEF = YES
VERBATIM_HEADERS = NO
HAVE_DOT = NO
GENERATE_LATEX = NO
GENERATE_XML = YES
XML_PROGRAMLISTING = NO
QUIET = YES
WARN_AS_ERROR = FAIL_ON_WARNINGS
END

cd "$folder/xml"
status=0
for name in dnmf::factorize dnmf::Session dnmf_fit; do
  grep -q "<name>${name#dnmf::}<\|<name>$name<" index.xml || { echo "$name is missing" && status=1; }
done
if grep '<name>dnmf::detail' index.xml; then status=1; fi
exit $status

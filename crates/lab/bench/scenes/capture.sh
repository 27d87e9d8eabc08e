#!/bin/bash
# Causes stalls and non-stalls in a guest, and captures each with vmstat, iostat, sar and `unstall
# record` at once, into FOLDER/SCENE/. The file `expected` there says what was caused. A scene takes
# about 20 s. Without names, it captures every scene in guest.sh.
#   cargo build --release -p unstall -p unstall-lab
#   crates/lab/bench/scenes/capture.sh target/release FOLDER [SCENE...]
set -euo pipefail
if (($# < 2)); then
    echo "usage: $0 BUILD FOLDER [SCENE...]" >&2
    exit 2
fi
build=$1 folder=$2
shift 2
mkdir -p "$folder"

"$build/lab" guest --kernel 6.12 --timeout 20m \
    --disk 2G@8M --disk 2G@12M --disk 2G@4M --disk 2G@1G "$(dirname "$0")/guest.sh" "$@" |
    while read -r line; do
        if [[ $line == 'archive '* ]]; then
            base64 -d <<<"${line#archive }" | tar -xmC "$folder"
        else
            echo "$line" >&2
        fi
    done

#!/bin/bash
# What tuning costs a rewriter: the medians of `tune --measure`, for the present settings and for the
# whole plan. Takes two or three minutes.
#   sudo lab disk flat -- crates/lab/bench/tune/price.sh UNSTALL [SIZE]
set -euo pipefail
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$(dirname "$0")/../lab-disk.sh"
state=$(mktemp -d)
trap 'rm -r "$state"' EXIT

printf '| Settings | Rewriting a file |\n|---|---:|\n'
"$1" tune "$LAB_DIR" --measure --size "${2:-80M}" --yes --json --state-dir "$state" |
    jq -r '.measured.candidates | first, last | .rewrite_s | sort | .[length / 2 | floor]' |
    awk '{ printf "| %s | %.1f s |\n", NR == 1 ? "stock" : "tuned", $1 }'

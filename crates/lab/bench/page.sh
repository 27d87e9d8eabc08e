#!/bin/bash
# Measures the tables of the manual again: all of them, or those named. Needs root.
#   crates/lab/bench/page.sh [--list | TABLE...]
# A table stands between the lines `<!-- table NAME -->` and `<!-- end -->`, and page/tables.sh
# prints it. One that fails keeps its figures, and the others still run.
# Variables: BUILD, a folder of binaries to use instead of building them; DOCS, another folder of pages;
# RUNS, how often a benchmark that takes medians runs each arm.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=$(realpath "$here/../../..")
docs=$(realpath -e "${DOCS:-$root/docs}")

fail() {
    echo "page.sh: $*" >&2
    exit 2
}

# The names in the pages. Fails unless each stands once, and is ended before the next.
marked() {
    awk '
        { sub(/\r$/, "") }
        FNR == 1 && is_open { is_bad = 1 }
        /^<!-- table [a-z_]+ -->$/ { if (is_open || seen[$3]++) is_bad = 1; is_open = 1; print $3 }
        $0 == "<!-- end -->" { if (!is_open) is_bad = 1; is_open = 0 }
        END { exit is_bad || is_open || !NR }' "$docs"/*.md ||
        fail "the pages in $docs must have each table once, and <!-- end --> after it"
}

# replace NAME: puts $work/table between that table's markers, in one step.
replace() {
    marked >/dev/null
    page=$(grep -lF "<!-- table $1 -->" "$docs"/*.md)
    cp -p "$page" "$page.new"
    name=$1 table=$work/table awk '
        { line = $0; sub(/\r$/, "", line) }
        line == "<!-- end -->" { is_old = 0 }
        !is_old
        line == "<!-- table " ENVIRON["name"] " -->" {
            while ((getline line <ENVIRON["table"]) > 0) print line
            is_old = 1
        }' "$page" >"$page.new"
    mv "$page.new" "$page"
}

names=$(marked)
if [[ $* == --list ]]; then exec echo "$names"; fi
for name; do
    grep -qxFe "$name" <<<"$names" || fail "there is no table \"$name\": choose from ${names//$'\n'/ }"
done
wanted=("$@")
(($#)) || mapfile -t wanted <<<"$names"

if [[ -z ${BUILD:-} ]]; then
    BUILD=$root/target/release
    (cd "$root" && cargo build --release --workspace --bins --examples --target-dir target)
fi
BUILD=$(realpath -e "$BUILD")
[[ -x $BUILD/unstall && -x $BUILD/lab ]] || fail "$BUILD lacks unstall or lab"
export BUILD
work=$(mktemp -d)
trap 'rm -rf "$work" "$docs"/*.md.new' EXIT

failed=()
for name in "${wanted[@]}"; do
    echo "== [${SECONDS}s] $name" >&2
    if "$here/page/tables.sh" "$name" >"$work/table" && (($(grep -c '^|' "$work/table") > 2)); then
        replace "$name"
    else
        failed+=("$name")
    fi
done
if ((${#failed[@]})); then
    echo "page.sh: these failed, and keep their figures: ${failed[*]}" >&2
    exit 1
fi

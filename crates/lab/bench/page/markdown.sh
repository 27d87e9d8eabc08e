# shellcheck shell=bash
# Filters for Markdown tables. A heading is the line above a rule.

# Keeps only the tables, with an empty line between them.
tables() {
    awk '/^\|/ { if (has_ended) print ""; print; has_ended = 0; has_begun = 1; next }
        { has_ended = has_begun }'
}

# Makes one table of several with the same heading.
merge() {
    awk '!/^\|/ { next } ++lines <= 2 { top[$0]; print; next } !($0 in top)'
}

# label HEADING CELL: gives one table a new first column, with CELL in each row.
label() {
    heading=$1 cell=$2 awk '/^\|/ {
        lines++
        print (lines == 2 ? "|---" : "| " ENVIRON[lines == 1 ? "heading" : "cell"] " ") $0
    }'
}

# pick HEADING[=NEW]...: those columns of one table, in that order. Of two alike, the first counts.
pick() {
    wanted=$(printf '%s\n' "$@") awk -F '|' '
        BEGIN { count = split(ENVIRON["wanted"], wanted, "\n") }
        !/^\|/ { next }
        ++lines == 1 {
            for (i = NF; i > 1; i--) place[$i] = i
            for (n = 1; n <= count; n++) {
                last = split(wanted[n], names, "=")
                if (!(column[n] = place[" " names[1] " "])) {
                    print "there is no column " names[1] " in " $0 >"/dev/stderr"
                    exit 1
                }
                $column[n] = " " names[last] " "
            }
        }
        { for (n = 1; n <= count; n++) printf "|%s", $column[n]; print "|" }'
}

# reword OLD=NEW...: replaces each cell that is OLD, also in a heading.
reword() {
    pairs=$(printf '%s\n' "$@") awk -F '|' -v OFS='|' '
        BEGIN {
            for (n = split(ENVIRON["pairs"], pairs, "\n"); n; n--) {
                at = index(pairs[n], "=")
                words[" " substr(pairs[n], 1, at - 1) " "] = " " substr(pairs[n], at + 1) " "
            }
        }
        { for (i = 2; i < NF; i++) if ($i in words) $i = words[$i]; print }'
}

# medians KEYS: makes one row of all that agree in their first KEYS cells. Each other cell is the
# median of its numbers; of two, the larger.
medians() {
    awk -F '|' -v keys="$1" '
        function median(key, column,  i, j, cell, sorted) {
            for (i = 1; i <= runs[key]; i++) {
                cell = cells[key, column, i]
                for (j = i; j > 1 && sorted[j - 1] + 0 > cell + 0; j--) sorted[j] = sorted[j - 1]
                sorted[j] = cell
            }
            return sorted[int(runs[key] / 2) + 1]
        }
        !/^\|/ { next }
        ++lines <= 2 { print; width = NF; next }
        {
            key = ""
            for (i = 2; i <= keys + 1; i++) key = key "|" $i
            if (!runs[key]++) order[++rows] = key
            for (; i < NF; i++) cells[key, i, runs[key]] = $i
        }
        END {
            for (row = 1; row <= rows; row++) {
                printf "%s", order[row]
                for (i = keys + 2; i < width; i++) printf "|%s", median(order[row], i)
                print "|"
            }
        }'
}

# relative HEADING BASE NEW [%]: adds the column NEW, which is HEADING's figure over that in the latest
# row with a cell BASE. It is a factor, or a percentage.
relative() {
    heading=$1 base=$2 new=$3 awk -F '|' -v unit="${4:-}" '
        function fail(message) { print message " in " $0 >"/dev/stderr"; exit 1 }
        !/^\|/ { next }
        ++lines == 1 {
            for (i = NF; i > 1; i--) if ($i == " " ENVIRON["heading"] " ") column = i
            if (!column) fail("there is no column " ENVIRON["heading"])
            print $0 " " ENVIRON["new"] " |"
            next
        }
        lines == 2 { print $0 "---:|"; next }
        index($0, "| " ENVIRON["base"] " |") { whole = $column + 0 }
        !whole || $column !~ /[0-9]/ { fail("there is nothing to compare") }
        unit { printf "%s %.1f%% |\n", $0, 100 * $column / whole; next }
        { printf "%s %.2f |\n", $0, $column / whole }'
}

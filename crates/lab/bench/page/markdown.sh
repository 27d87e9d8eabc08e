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

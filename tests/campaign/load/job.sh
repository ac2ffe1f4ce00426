#!/bin/sh
# Every job of the campaign. It testifies to what it finds and does, and forks little.
# usage: job.sh ROOT KIND TOKEN SECRET [JOBYARD]
root=$1 kind=$2 token=$3 jobyard=$5

testify() {
    printf '\n{"is":"%s","job":"%s","pid":%s,%s}' "$1" "$JOBYARD_JOB_ID" $$ "$2" >>"$root/testimony"
}

finish() {
    testify end "\"code\":$1,\"rows\":$row"
    exit "$1"
}

# A line of 32 bytes never straddles a page, so a full disk takes all of it or none.
say() {
    until printf '%-23s %07d\n' "$token" "$1"; do sleep 0.1; done 2>/dev/null
}

# Those up to its keeper. An orphan has none.
ancestors= pid=$PPID command=
until case $command in *runner.keeper*) ;; *) false ;; esac; do
    if [ "$pid" -le 1 ] || ! read -r status <"/proc/$pid/stat"; then
        ancestors=
        break
    fi
    read -r command <"/proc/$pid/cmdline"
    ancestors=$ancestors,$pid
    set -- ${status##*) }
    pid=$2
done 2>/dev/null

while read -r name uid _; do [ "$name" = Uid: ] && break; done </proc/$$/status
spool= reachable=
for path in "$root"/yard/spool/* "$root/yard/spool/$uid"/*; do
    [ -e "$path" ] && spool=$spool,\"${path##*/}\"
done
for path in "$root"/yard/manager "$root"/yard/*/[0-9]*/ "$root"/work/*; do
    [ -O "$path" ] || { [ -r "$path" ] || [ -w "$path" ] && reachable=$reachable,\"$path\"; }
done

row=0 state=$token.$JOBYARD_PROC.state
[ -e "$state" ] && read -r row <"$state"
testify start "\"kind\":\"$kind\",\"token\":\"$token\",\"uid\":$uid,\"from\":$row,\"ancestors\":[${ancestors#,}],\
\"attempt\":$((JOBYARD_TAG % (1 << 36))),\"directory\":\"$PWD\",\"spool\":[${spool#,}],\"reachable\":[${reachable#,}]"

# The code differs between attempts, so an outcome that is guessed or stale shows.
code=$(($$ % 3 ? 0 : 1 + $$ % 60))
case $kind in
lasting)
    until [ -e "$root/calm" ]; do sleep 0.2; done
    ;;
sandbox | node)
    sleep 0.$(($$ % 3))
    say $$ >"$token.$JOBYARD_PROC.result"
    [ "$kind" = node ] && code=0
    ;;
exiting | saving | boxed | enduring)
    while [ $row -lt 12 ] || { [ "$kind" = enduring ] && [ ! -e "$root/calm" ]; }; do
        row=$((row + 1))
        say $row
        say $row >>"$token.$JOBYARD_PROC.rows"
        [ "$kind" = enduring ] && sleep 0.2 || sleep 0.05
        [ $((row % 5)) = 0 ] || continue
        until echo $row >"$state"; do sleep 0.1; done 2>/dev/null
        [ "$kind" = saving ] || finish 85
        "$jobyard" checkpoint save 2>/dev/null
    done
    code=0
    ;;
sweep)
    [ $(($$ % 4)) = 0 ] && sleep 0.1
    ;;
*)
    sleep 0.$(($$ % 8))
    ;;
esac
finish $code

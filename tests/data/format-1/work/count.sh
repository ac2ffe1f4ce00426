# Counts to 9, with a checkpoint at 3 and at 6. It waits at 7 until the file $1 exists.
row=$(cat count.state 2>/dev/null || echo 0)
echo "$JOBYARD_JOB_ID from $row" >>"$1.starts"
while [ "$row" -lt 9 ]; do
    row=$((row + 1))
    echo "row $row" | tee -a count.rows
    case $row in
    3 | 6) echo $row >count.state; exit 85 ;;
    7) echo "$JOBYARD_JOB_ID waits" >>"$1.starts"; until [ -e "$1" ]; do sleep 0.05; done ;;
    esac
done

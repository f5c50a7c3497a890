# Runs in the client pod until /tmp/stop exists. Asks each question of /tmp/questions, whose lines are
# SQL|ANSWER, over and over and with no retry. Prints "ok" or "FAILED ..." for each.
while [[ ! -e /tmp/stop ]]; do
    while IFS='|' read -r sql expected; do
        if answer=$(tamis query --format csv --timeout 60s "$sql" 2>&1 </dev/null) &&
            [[ ${answer//$'\n'/ } == "$expected" ]]; then
            echo ok
        else
            echo "FAILED at $(printf '%(%T)T'): $sql gave: ${answer//$'\n'/ }"
        fi
    done </tmp/questions
done

#!/usr/bin/env bash
# Installs the chart with two brokers, three servers, TLS and MinIO into a new namespace of the cluster
# that kubectl points to. Then keeps checked queries running through pod deletions, a scale up and
# down and a rolling upgrade, and fails on any wrong or failed answer. Last, tries the trial mode.
#
#   IMAGE, TOOLS_IMAGE  The images of images.sh, which the cluster must have or be able to pull
#   STORAGE_CLASS       Gives pods persistent volumes of this class, in place of emptyDirs
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

image=${IMAGE:-localhost/tamis:test} tools_image=${TOOLS_IMAGE:-localhost/tools:test}
chart=../../deploy/helm/tamis namespace=tamis-test-$RANDOM rows=200000 patience=10m
scratch=$(mktemp -d)
settings=(--set "image.repository=${image%:*}" --set-string "image.tag=${image##*:}")
for role in server trial; do
    if [[ -n ${STORAGE_CLASS:-} ]]; then
        settings+=(--set "$role.volume.storageClass=$STORAGE_CLASS")
    else
        settings+=(--set "$role.volume.persistent=false")
    fi
done

kube() { kubectl --namespace "$namespace" "$@"; }
step() { printf '\n== [%d s] %s\n' "$SECONDS" "$*"; }
fail() { echo "FAILED: $*" >&2; exit 1; }
expect() { [[ $2 == "$3" ]] || fail "$1: expected '$3', got '$2'"; }
in_client() { kube exec -i client -- "$@"; }
put() { in_client bash -c "cat >/tmp/$1"; }
ask() { in_client tamis query --format csv "$1" </dev/null | tail -n +2; }
pods_of() { kube get pods --selector "app.kubernetes.io/component=$1" -o "${2:-name}"; }
answers() { grep -c '' "$scratch/answers" || true; }

finish() {
    local status=$?
    if ((status != 0)); then
        kube get pods -o wide || true
        kube logs --selector app.kubernetes.io/name=tamis --prefix --tail 20 || true
    fi
    kubectl delete namespace "$namespace" --wait=false || true
    rm -rf "$scratch"
    exit "$status"
}

# Takes what is awaited, and a command that succeeds once it has happened.
await() {
    local deadline=$((SECONDS + 600))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "gave up waiting until $1"
        sleep 1
    done
}

start_pod() {
    sed "s|TOOLS_IMAGE|$tools_image|" "$1.yaml" | kube apply -f -
    kube wait --for condition=Ready "pod/$1" --timeout "$patience"
}

install() {
    helm upgrade --install tamis "$chart" --namespace "$namespace" --hide-notes \
        --values values.yaml "${settings[@]}" --wait --timeout "$patience" "$@"
}

has_shape() {
    [[ $(pods_of broker | wc -l) == 2 && $(pods_of server | wc -l) == "$1" ]] &&
        [[ $(ask 'SHOW SERVERS' | grep -c ,true,) == "$1" ]]
}

has_answered() { (($(answers) >= $1)); }

# Waits for this many servers and no leftover pod, and then for more answers from that cluster.
settle() {
    kube rollout status deployment/tamis-broker --timeout "$patience"
    kube rollout status statefulset/tamis-server --timeout "$patience"
    await "there are two brokers and $1 servers" has_shape "$1"
    await "more queries are answered" has_answered $(($(answers) + 20))
    ! grep -v '^ok$' "$scratch/answers" || fail "these answers were wrong or missing"
    echo "$(answers) right answers so far"
}

# The expected answers are worked out here, apart from Tamis.
write_rows_and_questions() {
    awk -v rows=$rows -v questions="$scratch/questions" 'BEGIN {
        print "id,visitor,country,amount"
        for (id = 0; id < rows; id++) {
            visitor = id * 7919 % 100003; country = id % 7; amount = id * 31 % 1000
            print id "," visitor ",c" country "," amount
            total[country] += amount; spent[visitor] += amount; visits[visitor]++
        }
        for (visitor in spent) {
            visitors++
            if (spent[visitor] > most || (spent[visitor] == most && visitor + 0 < best)) {
                most = spent[visitor]; best = visitor + 0
            }
        }
        for (country = 0; country < 7; country++) totals = totals " c" country "," total[country]
        print "SELECT country, SUM(amount) s FROM sales GROUP BY 1 ORDER BY 1|country,s" totals > questions
        print "SELECT visitor, SUM(amount) s FROM sales GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1|visitor,s " best "," most > questions
        print "SELECT COUNT(DISTINCT visitor) n FROM sales|n " visitors > questions
        print "SELECT COUNT(*) n, SUM(amount) s FROM sales WHERE visitor = 4242|n,s " visits[4242] "," spent[4242] > questions
    }' >"$scratch/sales.csv"
}

kubectl create namespace "$namespace"
trap finish EXIT

step install
start_pod minio
install
start_pod client
await "there are three servers" has_shape 3
secrets=$(kube get secret tamis-auth tamis-tls -o jsonpath='{.items[*].data}')
refusal=$(in_client bash -c 'unset TAMIS_TOKEN; tamis query "SHOW TABLES"' </dev/null 2>&1) &&
    fail "a call with no token was answered"
[[ $refusal == *token* ]] || fail "a call with no token gave: $refusal"

step load
write_rows_and_questions
put sales.csv <"$scratch/sales.csv"
put questions <"$scratch/questions"
in_client tamis load sales /tmp/sales.csv --segment-rows 1000 --file-rows 10000 </dev/null
# Every broker must have heard of the table before any is asked about it.
sleep 2
: >"$scratch/answers"
put check.sh <check.sh
in_client bash /tmp/check.sh </dev/null >>"$scratch/answers" &
checker=$!
settle 3

step delete a server and a broker
kube delete pod/tamis-server-1 "$(pods_of broker | sed -n 1p)"
settle 3

step force-delete a server
kube delete pod/tamis-server-0 --grace-period 0 --force
settle 3

step scale up
install --set server.replicas=5
settle 5

step scale down
install
settle 3

step rolling upgrade
old_pods=$(for role in broker server; do pods_of $role 'jsonpath={.items[*].metadata.uid} '; done)
install --set env.TAMIS_SLOW_QUERY=5s
settle 3
for uid in $(kube get pods -o 'jsonpath={.items[*].metadata.uid}'); do
    [[ $old_pods != *$uid* ]] || fail "the upgrade left a pod as it was"
done
[[ $(kube get secret tamis-auth tamis-tls -o jsonpath='{.items[*].data}') == "$secrets" ]] ||
    fail "an upgrade changed a secret"
in_client tamis load later /tmp/sales.csv </dev/null
expect "a load after the upgrade" "$(ask 'SELECT COUNT(*) FROM later WHERE id % 2 = 0')" $((rows / 2))

put stop </dev/null
wait "$checker"
! grep -v '^ok$' "$scratch/answers" || fail "these answers were wrong or missing"

step trial mode
helm uninstall tamis --namespace "$namespace" --wait
kube delete pod client minio
install --set store.url=,store.existingSecret=,trial.enabled=true,trial.demo=false \
    --set trial.volume.sizeGiB=1,trial.resources.requests.cpu=100m,trial.resources.requests.memory=128Mi
start_pod client
put sales.csv <"$scratch/sales.csv"
await "the trial answers" ask 'SHOW SERVERS'
in_client tamis load sales /tmp/sales.csv </dev/null
expect "the trial" "$(ask 'SELECT COUNT(*) FROM sales WHERE id % 2 = 0')" $((rows / 2))

step "passed, with $(answers) checked answers and none wrong or failed"

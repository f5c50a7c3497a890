//! The metrics add up, and a real Prometheus finds all that the dashboard and the alerts name.

use std::{
    collections::BTreeSet,
    fs,
    net::TcpListener,
    path::Path,
    process::{Child, Command},
};

use serde_json::{Value, json};
use sysinfo::Signal;

use super::{Observed, TOP_K, get};
use crate::harness::{eventually, request};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SCRAPED: (&str, &str) = ("TAMIS_METRICS_LISTEN", "127.0.0.1:0");

#[tokio::test]
async fn counters_agree_with_the_queries_own_figures() {
    let cluster = Observed::start(&[SCRAPED]).await;
    let metric = async |series: &str| cluster.broker.metric(series).await as u64;
    let ended =
        async |outcome| metric(&format!("tamis_queries_total{{outcome=\"{outcome}\"}}")).await;
    let before = ended("ok").await;
    let mut expected = [0; 4];
    for sql in [
        "SELECT name FROM t WHERE v = 5",
        "SELECT v FROM t WHERE name = 'n2000'",
        "SELECT name FROM t ORDER BY v DESC LIMIT 1",
    ] {
        let stats = cluster.unary(request(sql)).await.unwrap().stats.unwrap();
        expected[0] += stats.segments_pruned_by_min_max;
        expected[1] += stats.segments_pruned_by_bloom;
        expected[2] += stats.segments_pruned_by_limit;
        expected[3] += stats.segments_scanned;
    }
    cluster.unary(request("SELECT nothing FROM t")).await.unwrap_err();
    cluster.unary(request("SELECT repeat(name, 1000) FROM t")).await.unwrap_err();

    for (pruner, expected) in ["min_max", "bloom", "limit"].into_iter().zip(expected) {
        assert!(expected > 0, "{pruner} pruned nothing");
        let series = format!("tamis_segments_pruned_total{{pruner=\"{pruner}\"}}");
        assert_eq!(metric(&series).await, expected, "{pruner}");
    }
    assert!(metric("tamis_segments_scanned_total").await >= expected[3]);
    for (outcome, count) in [("ok", before + 3), ("invalid", 1), ("too_large", 1), ("cancelled", 0)]
    {
        assert_eq!(ended(outcome).await, count, "{outcome}");
    }
    assert_eq!(metric(r#"tamis_changed_rows_total{kind="load"}"#).await, 3200);
    assert_eq!(metric("tamis_servers_healthy").await, 2);
    for logged in cluster.processes() {
        assert_eq!(logged.metric("tamis_memory_limit_bytes").await as u64, 2 << 30);
    }

    let endless = request("SELECT a.v, b.v AS other, c.v AS third FROM t a, t b, t c");
    let stream = cluster.query_service().stream_query(endless).await.unwrap();
    assert_eq!(metric("tamis_queries_running").await, 1);
    drop(stream);
    eventually("a hang-up is counted", async || ended("cancelled").await == 1).await;
    assert_eq!(metric("tamis_queries_running").await, 0);
}

#[tokio::test]
async fn probes_work_with_the_sdk_disabled_and_follow_the_servers() {
    let cluster = Observed::start(&[SCRAPED, ("OTEL_SDK_DISABLED", "true")]).await;
    for logged in cluster.processes() {
        assert_eq!(logged.get("/metrics").await, (200, String::new()));
        eventually("it is ready", async || logged.get("/readyz").await.0 == 200).await;
    }
    cluster.servers.iter().for_each(|server| server.process.signal(Signal::Kill));
    eventually("it is not ready", async || cluster.broker.get("/readyz").await.0 == 503).await;
    assert_eq!(cluster.broker.get("/healthz").await.0, 200);
}

struct Prometheus {
    address: String,
    process: Child,
}

impl Prometheus {
    async fn start(directory: &Path, targets: &[String]) -> Self {
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [format!("{ROOT}/deploy/helm/tamis/files/alerts.yaml")],
            "scrape_configs": [{"job_name": "tamis", "static_configs": [{"targets": targets}]}],
        });
        fs::write(directory.join("prometheus.yml"), config.to_string()).unwrap();
        let log = directory.join("prometheus.log");
        // Given port 0, it does not say which one it got.
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let process = Command::new("prometheus")
            .arg(format!("--web.listen-address={address}"))
            .current_dir(directory)
            .stderr(fs::File::create(&log).unwrap())
            .spawn()
            .expect("this test needs prometheus on PATH, such as conda-forge's");
        let mut prometheus = Self { address, process };
        let text = || fs::read_to_string(&log).unwrap();
        let is_ready = async || {
            assert_eq!(prometheus.process.try_wait().unwrap(), None, "{}", text());
            text().contains("ready to receive web requests")
        };
        eventually("Prometheus starts", is_ready).await;
        prometheus
    }

    async fn api(&self, path: &str, query: &[(&str, &str)]) -> Value {
        let (status, text) = get(&self.address, &format!("/api/v1/{path}"), query).await;
        assert_eq!(status, 200, "{query:?}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["data"].take()
    }

    async fn count_series(&self, expression: &str) -> usize {
        self.api("query", &[("query", expression)]).await["result"].as_array().unwrap().len()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("tamis_")).collect()
}

#[tokio::test]
async fn prometheus_finds_every_name_in_the_dashboard_the_alerts_and_the_manual() {
    let cluster = Observed::start(&[SCRAPED]).await;
    cluster.lines(TOP_K).await;
    let targets = futures::future::join_all(cluster.processes().map(|it| it.metrics_address()));
    let prometheus = Prometheus::start(cluster.directory.path(), &targets.await).await;
    let has_scraped = async || {
        prometheus.count_series("count_over_time(tamis_memory_used_bytes[5m]) > 1").await == 3
    };
    eventually("all are scraped twice", has_scraped).await;

    let read = |path| fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let dashboard = read("deploy/helm/tamis/files/dashboard.json");
    let alerts = read("deploy/helm/tamis/files/alerts.yaml");
    let known = prometheus.api("label/__name__/values", &[]).await.to_string();
    let known = metric_names(&known);
    let used = &metric_names(&dashboard) | &metric_names(&alerts);
    assert_eq!(&used - &known, BTreeSet::new());
    let families = prometheus.api("metadata", &[]).await.to_string();
    let manual = read("docs/observability.md");
    assert_eq!(&metric_names(&families) - &metric_names(&manual), BTreeSet::new());
    assert_eq!(&(&metric_names(&manual) - &metric_names(&families)) - &known, BTreeSet::new());

    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let expressions: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(expressions.len() >= 20);
    for expression in expressions {
        let filled = expression.replace("$__rate_interval", "5m");
        let filled = filled.replace("$namespace", ".*").replace("$job", "tamis");
        // Those that hide idle series must give some without that.
        assert!(prometheus.count_series(&filled.replace(" > 0", "")).await > 0, "{filled}");
    }

    let rules = async || prometheus.api("rules", &[]).await["groups"][0]["rules"].take();
    let have_run = async || items(&rules().await).all(|rule| rule["health"] != "unknown");
    eventually("the alerts are evaluated", have_run).await;
    let quiet = rules().await;
    assert_eq!(items(&quiet).count(), alerts.matches("- alert:").count());
    assert!(items(&quiet).all(|it| it["health"] == "ok" && it["state"] == "inactive"), "{quiet}");

    cluster.servers.iter().for_each(|server| server.process.signal(Signal::Kill));
    for (alert, count) in [("TamisNoServers", 1), ("TamisProcessDown", 2)] {
        let series = format!("ALERTS{{alertname=\"{alert}\"}}");
        eventually(alert, async || prometheus.count_series(&series).await == count).await;
    }
}

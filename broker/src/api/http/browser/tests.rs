use axum::http::Request;

use super::*;

fn head(headers: &[(&'static str, &str)]) -> Parts {
    let with = |request: axum::http::request::Builder, (name, value): &(&'static str, &str)| {
        request.header(*name, *value)
    };
    headers.iter().fold(Request::post("/v1/query"), with).body(()).unwrap().into_parts().0
}

fn from_page_at(host: &str, called: &str) -> Parts {
    let mut head = head(&[("host", host), ("origin", &format!("http://{host}"))]);
    let local_addr = Some(called.parse().unwrap());
    head.extensions.insert(TcpConnectInfo { local_addr, remote_addr: None });
    head
}

#[test]
fn only_the_brokers_own_origin_passes() {
    let passes = |origin| check_origin(&head(&[("host", "db:7400"), ("origin", origin)])).is_ok();
    assert!(passes("http://db:7400") && passes("https://DB:7400"));
    for other in ["null", "", "http://db", "http://db:7401", "http://db:7400.example.com"] {
        assert!(!passes(other), "{other}");
    }
    let proxied = |site| {
        let headers = [("host", "db"), ("origin", "https://db.example"), ("sec-fetch-site", site)];
        check_origin(&head(&headers)).is_ok()
    };
    assert!(proxied("same-origin") && !proxied("same-site") && !proxied("cross-site"));
}

#[test]
fn a_name_passes_only_if_no_stranger_can_own_it() {
    let passes = |host, called| check_host(&from_page_at(host, called)).is_ok();
    let (loopback, network) = ("[::ffff:127.0.0.1]:7400", "10.0.0.5:7400");
    for host in ["localhost:7400", "a.LOCALHOST", "127.0.0.1:7400", "[::1]:7400", "10.0.0.5"] {
        assert!(passes(host, loopback) && passes(host, network), "{host}");
    }
    for host in ["tamis:7400", "tamis.corp.internal", "tamis.data.svc.cluster.local:7400"] {
        assert!(!passes(host, loopback) && passes(host, network), "{host}");
    }
    for host in ["example.com:7400", "localhost.example.com", "127.0.0.1.example", "a.local"] {
        assert!(!passes(host, loopback) && !passes(host, network), "{host}");
    }
}

#[test]
fn programs_and_tls_may_use_any_name() {
    assert!(check_host(&head(&[("host", "example.com")])).is_ok());
    let mut encrypted = from_page_at("example.com", "10.0.0.5:7400");
    encrypted.extensions.insert(Encrypted);
    assert!(check_host(&encrypted).is_ok());
}

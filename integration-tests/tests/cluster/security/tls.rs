//! TLS and mutual TLS, with certificates made for each test.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tamis_proto::v1::{QueryRequest, query_service_client::QueryServiceClient};
use tonic::transport::{Certificate, ClientTlsConfig};

use super::{SECRET, SUM, Site, assert_fails, outcome};
use crate::harness::{LARGE_UNBOUNDED, Process, request};

/// Writes `NAME-ca.pem`, and `NAME.pem` and `NAME.key` for `host`. Returns the first.
fn issue(site: &Site, name: &str, host: &str) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &authority);
    site.write(&format!("{name}-ca.pem"), &authority.pem());
    site.write(&format!("{name}.pem"), &leaf.unwrap().pem());
    site.write(&format!("{name}.key"), &key.serialize_pem());
    authority.pem()
}

fn identity(name: &str) -> String {
    format!("--tls-cert {name}.pem --tls-key {name}.key")
}

#[tokio::test]
async fn a_cluster_works_over_mutual_tls() {
    let site = Site::new();
    let authority = issue(&site, "node", "tamis.test");
    let trust = "--tls-ca node-ca.pem --tls-name tamis.test";
    let node = format!("{} {trust} --cluster-secret {SECRET}", identity("node"));
    let servers = [(); 2].map(|()| site.server(&format!("{node} --tls-client-ca node-ca.pem")));
    let broker = site.broker(&servers.each_ref(), &node);
    site.load(&broker, trust, "t").unwrap();

    // Makes the servers exchange shards, and so call each other.
    let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority));
    let dialer =
        tamis_common::rpc::Dialer { tls: Some(tls.domain_name("tamis.test")), token: None };
    let sql = "SELECT v, COUNT(*) FROM t GROUP BY v";
    let grouping = QueryRequest { diagnostics: Some(LARGE_UNBOUNDED), ..request(sql) };
    let mut client = QueryServiceClient::new(dialer.dial(&broker.address).unwrap());
    let reply = client.query(grouping).await.unwrap().into_inner();
    assert_eq!((reply.rows.len(), reply.stats.unwrap().servers_queried), (3, 2));

    let anonymous = site.broker(&servers.each_ref(), &format!("{trust} --cluster-secret {SECRET}"));
    assert_fails(site.query(&anonymous, "", SUM), "no server is available");
}

#[test]
fn both_ends_check_certificates() {
    let site = Site::new();
    for name in ["node", "user", "stranger"] {
        issue(&site, name, "127.0.0.1");
    }
    let server = site.server("");
    let flags = format!("{} --tls-client-ca user-ca.pem", identity("node"));
    let broker = site.broker(&[&server], &flags);
    let user = format!("--tls-ca node-ca.pem {}", identity("user"));
    site.load(&broker, &user, "t").unwrap();
    assert_eq!(site.query(&broker, &user, SUM).unwrap(), "111");
    for flags in [
        String::new(),
        "--tls-ca node-ca.pem".to_owned(),
        format!("--tls-ca node-ca.pem {}", identity("stranger")),
        format!("--tls-ca stranger-ca.pem {}", identity("user")),
        format!("{user} --tls-name other.test"),
    ] {
        assert_fails(site.query(&broker, &flags, SUM), "UNAVAILABLE");
    }
}

#[test]
fn local_loads_its_files_behind_tokens_and_tls() {
    let site = Site::new();
    issue(&site, "node", "127.0.0.1");
    site.write("tokens", &format!("reader {SECRET} read"));
    let words = format!("local t.csv --tokens tokens --tls-ca node-ca.pem {}", identity("node"));
    let local = Process::start(&mut site.tamis(&words));
    let welcome = local.read_until("Serving until");
    assert!(welcome.contains(&format!("console at https://{}/", local.address)), "{welcome}");
    let invitation = welcome.lines().find_map(|line| line.strip_prefix("  tamis ")).unwrap();
    let (words, sql) = invitation.trim_end_matches('\'').rsplit_once(" '").unwrap();
    let mut invited = site.tamis(&words.replace('\'', ""));
    assert!(outcome(invited.arg(sql).env("TAMIS_TOKEN", SECRET)).unwrap().contains("100"));
    assert_fails(site.query(&local, "--tls-ca node-ca.pem", SUM), "UNAUTHENTICATED");
    let flags = format!("--tls-ca node-ca.pem --token {SECRET}");
    assert_eq!(site.query(&local, &flags, SUM).unwrap(), "111");
}

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::FutureExt;
use tamis_common::rpc;

use super::*;

const LONG: Duration = Duration::from_secs(60);

fn join(roster: &mut Roster, port: u16, incarnation: &'static str) -> Arc<Member> {
    let address = format!("127.0.0.1:{port}");
    let channel = rpc::Dialer::default().dial(&address).unwrap();
    let member = Arc::new(Member::new(address.clone(), &address, incarnation.into(), channel));
    roster.admit(member.clone());
    member
}

fn serving(roster: &mut Roster) -> Vec<Bytes> {
    roster.refresh_view();
    let members = roster.view.members.iter();
    Vec::from_iter(members.map(|member| member.incarnation.clone()).collect::<BTreeSet<_>>())
}

#[tokio::test]
async fn two_addresses_of_one_server_count_once() {
    let mut roster = Roster::new();
    join(&mut roster, 1, "a");
    join(&mut roster, 2, "a");
    assert_eq!(serving(&mut roster), ["a"]);
    assert_eq!(roster.servers().len(), 1);
}

#[tokio::test]
async fn a_newcomer_warms_first_unless_there_is_no_other() {
    let mut roster = Roster::new();
    roster.is_starting = false;
    let first = join(&mut roster, 1, "a");
    assert_eq!(serving(&mut roster), ["a"]);
    let second = join(&mut roster, 2, "b");
    join(&mut roster, 3, "c");
    assert_eq!(serving(&mut roster), ["a"]);
    roster.finish_warming(&second);
    assert_eq!(serving(&mut roster), ["a", "b"]);
    roster.hear(&first, true);
    roster.hear(&second, true);
    assert_eq!(serving(&mut roster), ["c"]);
    assert!(first.lost().now_or_never().is_none(), "a draining server keeps its work");
}

#[tokio::test]
async fn a_restart_loses_the_old_member() {
    let mut roster = Roster::new();
    let old = join(&mut roster, 1, "a");
    let new = join(&mut roster, 1, "b");
    assert_eq!(serving(&mut roster), ["b"]);
    assert!(old.lost().now_or_never().is_some());
    assert!(new.lost().now_or_never().is_none());
}

#[tokio::test]
async fn silence_counts_only_while_another_server_answers() {
    let mut roster = Roster::new();
    join(&mut roster, 1, "silent");
    let other = join(&mut roster, 2, "other");
    let asked = Instant::now();
    assert!(!roster.is_hung(asked, LONG));

    tokio::time::sleep(Duration::from_millis(1)).await;
    roster.hear(&other, false);
    assert!(!roster.is_hung(asked, PATIENCE / 2));
    assert!(roster.is_hung(asked, PATIENCE));

    other.note_wait(PATIENCE, PATIENCE);
    assert!(!roster.is_hung(asked, PATIENCE * 2));

    roster.hear(&other, true);
    assert!(!roster.is_hung(asked, LONG));
}

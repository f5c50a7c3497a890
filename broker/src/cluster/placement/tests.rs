use super::*;

fn name_of(file: u32) -> &'static str {
    format!("{file}.seg").leak()
}

fn place(servers: u64, rows: impl IntoIterator<Item = u64>) -> Placement {
    let seeds = (0..servers).map(|server| xxh3_64(&server.to_le_bytes()));
    let mut placement = Placement::new(seeds.collect());
    for (file, rows) in rows.into_iter().enumerate() {
        placement.push(file as u32, name_of(file as u32), rows);
    }
    placement
}

#[test]
fn a_few_files_reach_every_server() {
    for servers in 1..20 {
        let placement = place(servers, (0..servers).map(|file| 1_000_000 >> file));
        assert!(placement.servers.iter().all(|server| server.owned.len() == 1));
    }
}

#[test]
fn rows_are_evened_out() {
    let placement = place(7, (0..2000).map(|file| 1 + file * 7919 % 1000));
    let most = placement.servers.iter().map(|server| server.rows).max().unwrap();
    assert!(most * 7 < placement.rows * 103 / 100, "{most} of {}", placement.rows);
}

#[test]
fn a_new_server_moves_about_its_share() {
    let (before, after) = (place(9, [100; 10_000]), place(10, [100; 10_000]));
    let kept = |server| before.owned_by(server).intersection_len(after.owned_by(server));
    let moved = 10_000 - (0..9).map(kept).sum::<u64>();
    assert!((900..1600).contains(&moved), "{moved} files moved");
}

#[test]
fn brokers_agree_after_a_removal_and_few_files_move() {
    let (before, mut after) = (place(5, [100; 1000]), place(5, [100; 1000]));
    let (live, mut newcomer): (RoaringBitmap, _) = ((10..1010).collect(), place(5, []));
    after.follow(&live, |file| (name_of(file), 100));
    newcomer.follow(&live, |file| (name_of(file), 100));
    assert!((0..5).all(|server| after.owned_by(server) == newcomer.owned_by(server)));
    let kept = |server| before.owned_by(server).intersection_len(after.owned_by(server));
    let moved = 990 - (0..5).map(kept).sum::<u64>();
    assert!(moved < 100, "{moved} files moved");
}

#[test]
fn each_file_goes_to_one_usable_server() {
    let placement = place(4, [10; 500]);
    let files: RoaringBitmap = (0..600).step_by(3).collect();
    for mask in 1..16 {
        let usable: Vec<_> = (0..4).map(|server| mask >> server & 1 == 1).collect();
        let shares = placement.split(&files, &usable, name_of);
        assert_eq!(shares.iter().map(RoaringBitmap::len).sum::<u64>(), files.len());
        assert_eq!(shares.iter().fold(RoaringBitmap::new(), |all, share| all | share), files);
        for (server, share) in shares.iter().enumerate() {
            let own = &files & placement.owned_by(server);
            assert!(if usable[server] { share.is_superset(&own) } else { share.is_empty() });
        }
    }
}

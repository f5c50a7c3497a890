use super::*;

const CHEAP: u64 = u64::MAX;

type Entered = Result<(u64, Option<oneshot::Receiver<()>>)>;

fn enter(lanes: &mut Lanes, shape: u64, now: Instant) -> Entered {
    enter_as(lanes, Grant::unlimited(""), shape, now)
}

fn enter_as(lanes: &mut Lanes, grant: Grant, shape: u64, now: Instant) -> Entered {
    let caller = Caller { grant: Arc::new(grant), address: None, trace: Default::default() };
    let control = Control::new(Duration::from_secs(60));
    lanes.enter(Entry::new(caller, String::new(), shape, control, now))
}

#[test]
fn overload_is_refused_and_the_queue_is_served_in_order() {
    let (mut lanes, now) = (Lanes::default(), Instant::now());
    let mut entered: Vec<_> =
        (0..QUICK_SLOTS + QUEUE_PLACES).map(|_| enter(&mut lanes, 0, now).unwrap()).collect();
    assert_eq!(entered.iter().filter(|(_, turn)| turn.is_none()).count(), QUICK_SLOTS);
    assert!(matches!(enter(&mut lanes, 0, now), Err(Error::Overloaded(_))));

    // One that leaves the queue frees no slot.
    lanes.leave(entered[QUICK_SLOTS].0, now);
    lanes.leave(entered[0].0, now);
    let mut has_turn = |index: usize| entered[index].1.as_mut().unwrap().try_recv().is_ok();
    assert!(has_turn(QUICK_SLOTS + 1));
    assert!(!has_turn(QUICK_SLOTS + 2));

    entered.iter().for_each(|(id, _)| lanes.leave(*id, now));
    assert_eq!(lanes.entries().count(), 0);
}

#[test]
fn a_flood_of_one_heavy_shape_leaves_the_quick_lane_free() {
    let (mut lanes, now) = (Lanes::default(), Instant::now());
    while enter(&mut lanes, 0, now).is_ok() {}
    let later = now + QUICK_TIME;
    assert!(matches!(enter(&mut lanes, 0, later), Err(Error::Overloaded(_))));
    assert!(matches!(enter(&mut lanes, CHEAP, later), Ok((_, None))));
    assert!(lanes.evicted.is_empty());
}

#[test]
fn heavy_queries_of_many_shapes_are_bounded_and_make_way() {
    let (mut lanes, mut now) = (Lanes::default(), Instant::now());
    for shape in 0..MOST_LONG + QUICK_SLOTS {
        now += QUICK_TIME;
        assert!(matches!(enter(&mut lanes, shape as u64, now), Ok((_, None))));
    }
    assert!(lanes.evicted.is_empty());

    let (_, turn) = enter(&mut lanes, CHEAP, now).unwrap();
    lanes.reclassify(now + QUICK_TIME);
    assert!(turn.unwrap().try_recv().is_ok());
    assert_eq!(lanes.evicted.len(), 1);
    assert!(lanes.evicted[0].control.check().is_err());
}

#[test]
fn a_token_keeps_to_its_share_of_slots_and_queue() {
    let (mut lanes, now) = (Lanes::default(), Instant::now());
    let quarter = || Grant { share_percent: 25, ..Grant::unlimited("quarter") };
    while enter_as(&mut lanes, quarter(), 0, now).is_ok() {}
    let held = |lanes: &Lanes| (lanes.quick.running.len(), lanes.quick.waiting.len());
    assert_eq!(held(&lanes), (QUICK_SLOTS / 4, QUEUE_PLACES / 4));

    let (other, turn) = enter(&mut lanes, 0, now).unwrap();
    assert!(turn.is_none());
    lanes.leave(other, now);
    assert_eq!(held(&lanes), (QUICK_SLOTS / 4, QUEUE_PLACES / 4));
    lanes.leave(lanes.quick.running[0].id, now);
    assert_eq!(held(&lanes), (QUICK_SLOTS / 4, QUEUE_PLACES / 4 - 1));
}

#[test]
fn queries_that_turn_out_slow_keep_to_their_tokens_share_of_the_long_lane() {
    let (mut lanes, mut now) = (Lanes::default(), Instant::now());
    for shape in 0..LONG_SLOTS as u64 {
        now += QUICK_TIME;
        let quarter = Grant { share_percent: 25, ..Grant::unlimited("quarter") };
        enter_as(&mut lanes, quarter, shape, now).unwrap();
        lanes.reclassify(now + QUICK_TIME);
    }
    assert_eq!(lanes.long.running.len(), LONG_SLOTS / 4);
}

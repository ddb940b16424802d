use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;

use super::*;
use crate::wire::script::{Lane, Tree};

const PEER: Link = Link {
    peer: 7,
    lane: Lane::Plain,
};
const AMPLE: Duration = Duration::from_secs(60);

fn joined() -> [BTreeMap<Link, Connection>; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    [near, listener.accept().unwrap().0].map(|stream| {
        let connection = Connection::new(stream, "lo");
        connection.prepare(PEER.lane).unwrap();
        BTreeMap::from([(PEER, connection)])
    })
}

/// Runs two rounds against each other, the first as the barrier's root.
fn duet(rounds: [Vec<Step>; 2], span: Duration, own_load: &OwnLoad) -> [Report; 2] {
    let [first, second] = rounds;
    let [near, far] = joined();
    let play = |round, parent, children, mut links| {
        let program = Program {
            round,
            span,
            tree: Tree { parent, children },
            ..Program::default()
        };
        let watch = Watch::new(Arc::default(), AMPLE);
        // The links outlive both, or the first to end would reset the other.
        (perform(&program, &mut links, &watch, own_load), links)
    };
    thread::scope(|scope| {
        let child = scope.spawn(|| play(second, Some(PEER), vec![], far));
        let ends = [play(first, None, vec![PEER], near), child.join().unwrap()];
        ends.map(|(report, _)| report.unwrap())
    })
}

fn alone(links: &mut BTreeMap<Link, Connection>, watch: &Watch) -> Result<Report, Fault> {
    let program = Program {
        round: vec![Step::Receive(PEER, Bytes(1))],
        ..Program::default()
    };
    perform(&program, links, watch, &OwnLoad::default())
}

#[test]
fn both_ends_leave_after_the_same_round() {
    let size = Bytes(1000);
    let ask = vec![
        Step::Start,
        Step::Send(PEER, size),
        Step::Flush(PEER),
        Step::Barrier,
        Step::Mark(0),
    ];
    let answer = vec![Step::Receive(PEER, size), Step::Barrier];
    let (span, own_load) = (Duration::from_millis(30), OwnLoad::default());
    let [asker, answerer] = duet([ask, answer], span, &own_load);

    assert!(asker.elapsed >= span);
    assert_eq!(asker.sent, Bytes(1000 * asker.series(0).len() as u64));
    assert_eq!(answerer.received, asker.sent);
    assert!(own_load.traffic("lo").sent > asker.sent);
}

#[test]
fn an_exchange_larger_than_every_buffer_does_not_deadlock() {
    let size = Bytes(20 << 20);
    let both_ways = vec![Transfer::Out(PEER, size), Transfer::In(PEER, size, Some(2))];
    let round = vec![Step::Exchange(both_ways), Step::Barrier];
    for report in duet([round.clone(), round], Duration::ZERO, &OwnLoad::default()) {
        assert_eq!((report.sent, report.received), (size, size));
        assert_eq!(report.series(2).len(), 1);
    }
}

#[test]
fn marks_never_outgrow_a_frame() {
    let round = vec![Step::Repeat(150_000, vec![Step::Mark(0)]), Step::Barrier];
    let [report, _] = duet(
        [round, vec![Step::Barrier]],
        Duration::ZERO,
        &OwnLoad::default(),
    );
    assert_eq!(report.series(0).len(), MAX_MARKS);
    assert!(crate::wire::frame::encode(&report).is_ok());
}

#[test]
fn a_peer_that_goes_away_is_named() {
    let [mut near, far] = joined();
    drop(far);
    let fault = alone(&mut near, &Watch::new(Arc::default(), AMPLE)).unwrap_err();
    assert_eq!(fault.peer, Some(PEER.peer));
}

#[test]
fn a_silent_peer_ends_in_the_deadline_and_a_stop_in_a_report() {
    let [mut near, _far] = joined();
    let fault = alone(&mut near, &Watch::new(Arc::default(), GLANCE)).unwrap_err();
    assert!(fault.reason.contains("longer than planned"));

    let stopped = Watch::new(Arc::new(AtomicBool::new(true)), AMPLE);
    assert_eq!(alone(&mut near, &stopped).unwrap().received, Bytes(0));
}

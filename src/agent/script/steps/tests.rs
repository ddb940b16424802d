use std::net::{TcpListener, TcpStream};

use super::*;
use crate::wire::script::{BarrierTree, LinkClass};

const PEER: PeerLink = PeerLink {
    peer: 7,
    class: LinkClass::Plain,
};
const LONG_TIMEOUT: Duration = Duration::from_secs(60);

fn connected_pair() -> [BTreeMap<PeerLink, ScriptConnection>; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    [near, listener.accept().unwrap().0].map(|stream| {
        let connection = ScriptConnection::new(stream, "lo");
        connection.prepare(PEER.class).unwrap();
        BTreeMap::from([(PEER, connection)])
    })
}

/// Runs two rounds against each other, the first as the barrier's root.
fn run_pair(rounds: [Vec<Step>; 2], span: Duration, own_load: &OwnLoad) -> [ScriptReport; 2] {
    let [first, second] = rounds;
    let [near, far] = connected_pair();
    let run = |round, parent, children, mut links| {
        let program = Program {
            round,
            span,
            tree: BarrierTree { parent, children },
            ..Program::default()
        };
        let stop_condition = StopCondition::new(Arc::default(), LONG_TIMEOUT);
        // The connections outlive both scripts, or the first script to end would reset the other.
        (
            execute(&program, &mut links, &stop_condition, own_load),
            links,
        )
    };
    thread::scope(|scope| {
        let child = scope.spawn(|| run(second, Some(PEER), vec![], far));
        let ends = [run(first, None, vec![PEER], near), child.join().unwrap()];
        ends.map(|(report, _)| report.unwrap())
    })
}

fn receive_one(
    links: &mut BTreeMap<PeerLink, ScriptConnection>,
    stop_condition: &StopCondition,
) -> Result<ScriptReport, ScriptError> {
    let program = Program {
        round: vec![Step::Receive(PEER, Bytes(1))],
        ..Program::default()
    };
    execute(&program, links, stop_condition, &OwnLoad::default())
}

#[test]
fn both_ends_leave_after_the_same_round() {
    let size = Bytes(1000);
    let request = vec![
        Step::Start,
        Step::Send(PEER, size),
        Step::Flush(PEER),
        Step::Barrier,
        Step::Mark(0),
    ];
    let response = vec![Step::Receive(PEER, size), Step::Barrier];
    let (span, own_load) = (Duration::from_millis(30), OwnLoad::default());
    let [client, server] = run_pair([request, response], span, &own_load);

    assert!(client.elapsed >= span);
    assert_eq!(client.sent, Bytes(1000 * client.series(0).len() as u64));
    assert_eq!(server.received, client.sent);
    assert!(own_load.traffic("lo").sent > client.sent);
}

#[test]
fn an_exchange_larger_than_every_buffer_does_not_deadlock() {
    let size = Bytes(20 << 20);
    let both_ways = vec![Transfer::Out(PEER, size), Transfer::In(PEER, size, Some(2))];
    let round = vec![Step::Exchange(both_ways), Step::Barrier];
    for report in run_pair([round.clone(), round], Duration::ZERO, &OwnLoad::default()) {
        assert_eq!((report.sent, report.received), (size, size));
        assert_eq!(report.series(2).len(), 1);
    }
}

#[test]
fn marks_never_outgrow_a_frame() {
    let round = vec![Step::Repeat(150_000, vec![Step::Mark(0)]), Step::Barrier];
    let [report, _] = run_pair(
        [round, vec![Step::Barrier]],
        Duration::ZERO,
        &OwnLoad::default(),
    );
    assert_eq!(report.series(0).len(), MAX_MARKS);
    assert!(crate::wire::frame::encode(&report).is_ok());
}

#[test]
fn a_peer_that_goes_away_is_named() {
    let [mut near, far] = connected_pair();
    drop(far);
    let fault =
        receive_one(&mut near, &StopCondition::new(Arc::default(), LONG_TIMEOUT)).unwrap_err();
    assert_eq!(fault.peer, Some(PEER.peer));
}

#[test]
fn a_silent_peer_times_out_and_a_stopped_script_still_reports() {
    let [mut near, _far] = connected_pair();
    let fault = receive_one(
        &mut near,
        &StopCondition::new(Arc::default(), CHECK_INTERVAL),
    )
    .unwrap_err();
    assert!(fault.reason.contains("longer than planned"));

    let stopped = StopCondition::new(Arc::new(AtomicBool::new(true)), LONG_TIMEOUT);
    assert_eq!(receive_one(&mut near, &stopped).unwrap().received, Bytes(0));
}

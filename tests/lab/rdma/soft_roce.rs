//! The real libibverbs and perftest, over Soft-RoCE.

use crate::support::SoftRoce;

use super::stand_ins::assert_failed;

const SCRIPT: &str = "
by_hand before
without_perftest check verbs 4
by_hand between
without_verbs check perftest 2
by_hand after
check load 2 --load 4s
wrapper='prlimit --memlock=65536 setpriv --reuid=65534 --regid=65534 --clear-groups'
check memlock 2 --no-bandwidth
";

#[test]
fn soft_roce_is_measured_with_verbs_and_with_perftest_like_by_hand() {
    let Some(guest) = SoftRoce::run(SCRIPT) else {
        return;
    };
    for (tool, hosts, around) in [
        ("verbs", 4, ["before", "between"]),
        ("perftest", 2, ["between", "after"]),
    ] {
        let (report, by_hand) = (
            guest.report(tool),
            around.map(|name| guest.rate_by_hand(name)),
        );
        println!("by hand {by_hand:?} b/s, beside {report}");
        // A burst through verbs counts only if its data was read back intact.
        report.assert_measured(hosts * (hosts - 1));
        // The pairs of a sweep share the guest's two cores.
        let plausible =
            by_hand[0].min(by_hand[1]) / hosts as f64..=by_hand[0].max(by_hand[1]) * 3.0;
        for pair in report.pairs() {
            assert_eq!([&pair["transport"], &pair["rdma_tool"]], ["rdma", tool]);
            assert!(plausible.contains(&pair["bits_per_second"].as_f64().unwrap()));
        }
    }
    guest
        .report("perftest")
        .assert_note("libibverbs.so.1 can't be loaded");
    let loaded = guest.report("load");
    for host in loaded.json["load"]["hosts"].as_array().unwrap() {
        assert!(host["out_bits_per_second"].as_f64() > Some(1e6), "{host}");
    }
    let report = guest.report("memlock");
    let [from, to] = ["from", "to"].map(|end| report.pairs()[0][end].as_str().unwrap());
    assert_failed(&report, from, to, &["`ulimit -l` allows only 64 KiB"]);
}

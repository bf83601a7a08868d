//! The simulation repeats, finds bugs that it is given, and no longer finds those that were fixed.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ferryq_history::{History, Kind, Measurement, check, measure};
use tempfile::TempDir;

struct Run {
    passed: bool,
    folder: PathBuf,
    history: History,
    _out: TempDir,
}

fn simulate(seed: u64, flags: &str) -> Run {
    let out = TempDir::new().unwrap();
    // `scripts/test` names the optimized build, which is several times as fast.
    let binary = env::var_os("FERRYQ_SIM_BIN").unwrap_or(env!("CARGO_BIN_EXE_ferryq-sim").into());
    let mut command = Command::new(binary);
    command.arg(format!("--seed={seed}")).args(flags.split_whitespace()).env_remove("RUST_LOG");
    let output = command.arg("--out").arg(out.path()).output().unwrap();
    println!("{}", String::from_utf8_lossy(&output.stderr));
    let folder = out.path().join(format!("seed-{seed}"));
    let history = History::load(File::open(folder.join("history.jsonl")).unwrap()).unwrap();
    Run { passed: output.status.success(), folder, history, _out: out }
}

impl Run {
    fn files(&self) -> [Vec<u8>; 4] {
        let names = ["history.jsonl", "node-0.log", "node-1.log", "node-2.log"];
        names.map(|name| fs::read(self.folder.join(name)).unwrap())
    }

    /// What each fault was like for the clients of the nodes that it spared.
    fn for_the_others(&self) -> Vec<Measurement> {
        let measure = |fault: &ferryq_history::Fault| {
            let others = (0..self.history.header.nodes).filter(|it| !fault.impaired.contains(it));
            measure(&self.history, fault.start..fault.end, &Vec::from_iter(others))
        };
        self.history.faults().map(measure).collect()
    }
}

#[test]
fn a_seed_repeats_to_the_byte_and_another_differs() {
    let flags = "--nodes=3 --tempo=hectic --rounds=4";
    let (first, again, other) = (simulate(7, flags), simulate(7, flags), simulate(8, flags));
    assert!(first.passed && other.passed);
    assert!(first.files() == again.files());
    assert!(first.files() != other.files());
}

/// Some seed among the first few must show the bug, and pass without it.
fn assert_is_caught(bug: &str, flags: &str, as_one_of: &[Kind]) {
    let tempo = if flags.contains("--tempo") { "" } else { "--tempo=usual" };
    let flags = format!("{tempo} {flags}");
    let shows_bug = |&seed: &u64| {
        let run = simulate(seed, &format!("{flags} --bug={bug}"));
        !run.passed && check(&run.history).kinds().iter().any(|kind| as_one_of.contains(kind))
    };
    let seed = (1..=20).find(shows_bug).expect("no seed shows the bug");
    assert!(simulate(seed, &flags).passed);
}

#[test]
fn a_skipped_sync_is_caught() {
    assert_is_caught(
        "skip-sync",
        "--nodes=3 --faults=power-cut-all --rounds=1",
        &[Kind::FalseDamage],
    );
}

/// No peer is there to notice, so the loss reaches the clients.
#[test]
fn a_skipped_sync_on_a_lone_node_is_caught_as_lost_messages() {
    let flags = "--nodes=1 --faults=power-cut-all --workload=standard --rounds=1";
    assert_is_caught("skip-sync", flags, &[Kind::Lost]);
}

#[test]
fn a_log_purged_early_is_caught() {
    assert_is_caught("purge-early", "--nodes=3 --faults=kill --rounds=2", &[Kind::FalseDamage]);
}

#[test]
fn forgotten_request_ids_are_caught() {
    assert_is_caught(
        "forget-request-ids",
        "--nodes=3 --faults=deaf --workload=standard",
        &[Kind::StoredTwice],
    );
}

/// Only a follower that is asleep has this bug, so this also shows that the idle queues sleep.
#[test]
fn followers_that_sleep_through_the_loss_of_their_leader_are_caught() {
    let flags = "--nodes=3 --faults=kill --workload=idle --tempo=lasting";
    assert_is_caught("sleep-through-leader-loss", flags, &[Kind::PollLeftWaiting]);
}

/// The time is simulated, so this does not depend on the machine.
fn assert_others_carry_on(flags: &str, longest_pause: Duration) {
    for seed in 1..=3 {
        let run = simulate(seed, &format!("--nodes=3 --rounds=1 {flags}"));
        let faults = run.for_the_others();
        assert!(run.passed && faults.iter().any(|it| it.calls > 0));
        for measured in faults {
            assert!(measured.longest_pause <= longest_pause, "seed {seed}: {measured:?}");
        }
    }
}

#[test]
fn a_replica_that_has_just_restarted_can_be_handed_the_lead() {
    let flags = "--faults=rolling-restart --workload=partitions --tempo=usual";
    assert_others_carry_on(flags, Duration::from_millis(250));
}

#[test]
fn a_node_without_a_link_to_the_catalogs_leader_still_creates_queues() {
    let flags = "--faults=bridge --workload=queues --tempo=lasting";
    assert_others_carry_on(flags, Duration::from_secs(5));
}

#[test]
fn a_node_on_a_hung_disk_holds_nobody_up() {
    let flags = "--faults=hung-disk --workload=queues --tempo=lasting";
    assert_others_carry_on(flags, Duration::from_millis(2500));
}

/// In these seeds all three disks fill at one moment, before any node hears of the others' trouble.
#[test]
fn nodes_that_withdraw_together_return_without_waiting_for_their_disks() {
    for seed in [33, 43, 44] {
        let flags = "--nodes=3 --rounds=1 --faults=full-disk --workload=standard --tempo=usual";
        let run = simulate(seed, flags);
        let fault = run.history.faults().next().unwrap();
        assert!(run.passed && fault.impaired.len() == 3, "{fault:?}");
        let logs = run.files().map(|file| String::from_utf8(file).unwrap());
        let stayed_away = logs.iter().filter(|log| log.contains("its disk has recovered")).count();
        assert!(stayed_away <= 1, "seed {seed}");
    }
}

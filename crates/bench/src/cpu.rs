//! The CPU time of processes, as Linux counts it.

use std::time::Duration;

use anyhow::{Context, Result};

/// The unit of times in /proc, which does not depend on the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

/// The user and system time of all threads of these processes so far.
pub fn used_by(pids: &[u32]) -> Result<Duration> {
    let used = |pid| {
        let path = format!("/proc/{pid}/stat");
        let stat = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        parse_stat(&stat).with_context(|| format!("cannot parse {path}"))
    };
    pids.iter().map(used).sum()
}

fn parse_stat(stat: &str) -> Option<Duration> {
    // The second field is the command's name in parentheses, and may hold anything.
    let (_, from_third_field) = stat.rsplit_once(')')?;
    let mut fields = from_third_field.split_whitespace().skip(11);
    let user: u32 = fields.next()?.parse().ok()?;
    let system: u32 = fields.next()?.parse().ok()?;
    Some(TICK * user + TICK * system)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_user_and_system_time_whatever_the_name() {
        let stat = "42 (a) b) S 1 42 42 0 -1 4194304 900 0 7 0 150 25 3 4 20 0 9 0 1000";
        assert_eq!(parse_stat(stat), Some(Duration::from_millis(1750)));
    }
}

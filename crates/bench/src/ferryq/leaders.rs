//! Learns from the nodes' logs which of them leads each queue.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::ChildStderr;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Leaders {
    by_queue_name: Arc<Mutex<HashMap<String, usize>>>,
}

impl Leaders {
    /// Reads a node's log until the node ends, and keeps a copy of it.
    pub fn follow(&self, node: usize, log: ChildStderr, mut copy: File) {
        let by_queue_name = self.by_queue_name.clone();
        std::thread::spawn(move || {
            for mut line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
                if let Some(name) = queue_now_led(&String::from_utf8_lossy(&line)) {
                    by_queue_name.lock().insert(name.to_owned(), node);
                }
                line.push(b'\n');
                // Reading must go on without the copy, or a full pipe would stall the node.
                let _ = copy.write_all(&line);
            }
        });
    }

    /// The node that last said that it leads the queue.
    pub fn of(&self, queue_name: &str) -> Option<usize> {
        self.by_queue_name.lock().get(queue_name).copied()
    }
}

fn queue_now_led(line: &str) -> Option<&str> {
    let (_, value) = line.split_once("queue=").filter(|_| line.contains("leading partition"))?;
    value.trim_start_matches('"').split(['"', ' ', '}']).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_claim_to_lead_names_a_queue() {
        assert_eq!(queue_now_led("INFO leading partition queue=jobs-1 term=2"), Some("jobs-1"));
        assert_eq!(queue_now_led(r#"INFO leading partition queue="jobs-1""#), Some("jobs-1"));
        assert_eq!(queue_now_led("INFO replicas are complete queue=jobs-1"), None);
    }
}

//! The results that the docs quote. Times are reported, and never asserted.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

/// The headings of a table's columns.
pub struct Table(pub &'static [&'static str]);

static ROWS: Mutex<BTreeMap<&[&str], Vec<String>>> = Mutex::new(BTreeMap::new());

impl Table {
    #[track_caller]
    pub fn add(&self, cells: &[&str]) {
        assert_eq!(cells.len(), self.0.len());
        println!("{}", line(cells));
        ROWS.lock().unwrap().entry(self.0).or_default().push(line(cells));
    }
}

pub fn seconds(time: Duration) -> String {
    format!("{:.0} s", time.as_secs_f64())
}

/// Prints every table that has rows, as Markdown.
pub fn print_all() {
    for (headings, rows) in &*ROWS.lock().unwrap() {
        println!("{}\n{}|\n{}\n", line(headings), "|---".repeat(headings.len()), rows.join("\n"));
    }
}

fn line(cells: &[&str]) -> String {
    format!("| {} |", cells.join(" | "))
}

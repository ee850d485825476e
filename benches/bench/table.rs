//! The Markdown table that the benchmarks print.

use std::fmt;
use std::fs;
use std::time::Duration;

use test_support::Probe;

use crate::measure::proc_field;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Figure {
    Time(Duration),
    Mebibytes(f64),
    Count(f64),
}

impl Figure {
    pub fn bytes(bytes: u64) -> Self {
        Self::Mebibytes(bytes as f64 / f64::from(1 << 20))
    }

    fn times(self, factor: f64) -> Self {
        match self {
            Self::Time(time) => Self::Time(time.mul_f64(factor)),
            Self::Mebibytes(size) => Self::Mebibytes(size * factor),
            Self::Count(count) => Self::Count(count * factor),
        }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (value, unit) = match *self {
            Self::Time(time) if time.as_secs() == 0 => (time.as_secs_f64() * 1e3, " ms"),
            Self::Time(time) => (time.as_secs_f64(), " s"),
            Self::Mebibytes(size) => (size, " MiB"),
            Self::Count(count) => (count, ""),
        };
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        write!(f, "{value:.decimals$}{unit}")
    }
}

pub fn header() {
    let processor = proc_field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let cores = std::thread::available_parallelism().unwrap();
    let memory = proc_field("/proc/meminfo", "MemTotal").unwrap();
    let gibibytes = memory.trim_end_matches(" kB").parse::<f64>().unwrap() / f64::from(1 << 20);
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    println!("{processor}, {cores} cores, {gibibytes:.0} GiB, Linux {}\n", kernel.trim());
    println!("| what | ours | peer | target | result |\n|---|---|---|---|---|");
    eprintln!("measuring {}", Probe::binary().display());
}

#[must_use]
pub struct Row {
    what: String,
    ours: Figure,
    peers: Vec<String>,
    target: String,
    result: &'static str,
}

pub fn row(what: impl Into<String>, ours: impl Into<Figure>) -> Row {
    Row { what: what.into(), ours: ours.into(), peers: Vec::new(), target: String::new(), result: "" }
}

impl Row {
    pub fn peer(self, name: &str, figure: impl Into<Figure>) -> Self {
        self.optional_peer(name, Some(figure))
    }

    pub fn optional_peer(mut self, name: &str, figure: Option<impl Into<Figure>>) -> Self {
        let figure = figure.map_or("not measured, as it is not installed".into(), |figure| figure.into().to_string());
        self.peers.push(format!("{name}: {figure}"));
        self
    }

    pub fn at_most(mut self, limit: impl Into<Figure>) -> Self {
        let limit = limit.into();
        self.target = limit.to_string();
        self.result = if self.ours <= limit { "met" } else { "**missed**" };
        self
    }

    pub fn at_most_times(self, factor: f64, name: &str, base: impl Into<Figure>) -> Self {
        let mut row = self.at_most(base.into().times(factor));
        row.target = format!("{factor} × {name} = {}", row.target);
        row
    }

    /// Shows a peer. If it was measured, the target is its figure divided by `divisor`.
    pub fn at_most_share_of_peer(self, divisor: u8, name: &str, figure: Option<impl Into<Figure> + Copy>) -> Self {
        let row = self.optional_peer(name, figure);
        let Some(figure) = figure else { return row };
        let mut row = row.at_most(figure.into().times(1.0 / f64::from(divisor)));
        row.target = format!("the peer ÷ {divisor} = {}", row.target);
        row
    }

    pub fn print(self) {
        println!("| {} | {} | {} | {} | {} |", self.what, self.ours, self.peers.join("; "), self.target, self.result);
    }
}

/// `10000` as `10,000`.
pub fn grouped(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

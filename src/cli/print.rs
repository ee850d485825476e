//! Output that several commands share. Colour is written always, and dropped where it is not wanted.

use std::{fmt::Display, io::Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};

use crate::{
    health::{finding::Finding, restart::RestartSafety},
    text::{counted, one_line, truncated_join},
};

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Text for people, or one JSON document
    #[arg(short = 'o', long = "output", env = "PROBE_OUTPUT", value_name = "FORMAT", default_value = "text")]
    pub format: Format,
}

/// Lines on their way to standard output.
#[derive(Default)]
pub struct TextOutput(String);

impl TextOutput {
    pub fn line(&mut self, line: impl Display) {
        self.0.push_str(line.to_string().trim_end());
        self.0.push('\n');
    }

    pub fn finding(&mut self, finding: &Finding) {
        let style = if finding.is_error() { BAD } else { WARN };
        self.line(format_args!("{} {}", paint(style, finding.severity.as_str()), safe(&finding.headline())));
        self.explanation(&finding.details, Some(&finding.fix));
    }

    pub fn explanation(&mut self, details: &[String], fix: Option<&str>) {
        for detail in details {
            self.line(format_args!("    {}", safe(detail)));
        }
        if let Some(fix) = fix {
            self.line(format_args!("    {} {}", paint(BOLD, "fix:"), safe(fix)));
        }
    }

    pub fn print(self) -> Result<()> {
        // Through a buffer, or stripping the colours would write each line on its own.
        let mut out = AutoStream::new(Vec::new(), AutoStream::choice(&std::io::stdout()));
        out.write_all(self.0.as_bytes())?;
        finish(std::io::stdout().write_all(&out.into_inner()))
    }
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, value).map_err(std::io::Error::from);
    finish(written.and_then(|()| writeln!(out)).and_then(|()| out.flush()))
}

/// A reader such as `head` may leave early, and the exit code must still be the verdict.
fn finish(written: std::io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Text that others had a hand in.
pub fn safe(text: &str) -> String {
    one_line(text, 1000)
}

/// `1 error, 2 warnings`
pub fn tally(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    format!("{}, {}", counted(errors, "error"), counted(findings.len() - errors, "warning"))
}

pub fn restart(restart: &RestartSafety) -> String {
    if restart.safe {
        "safe".into()
    } else {
        format!("not safe: first {}", truncated_join(&restart.blockers, 3, ", and "))
    }
}

pub fn note(text: impl Display) {
    drop(writeln!(anstream::stderr(), "{}", safe(&text.to_string())));
}

pub fn error(error: &anyhow::Error) {
    // Many library errors repeat their cause in their own text.
    let causes = error.chain().map(ToString::to_string);
    let text = causes.reduce(|text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") });
    drop(writeln!(anstream::stderr(), "{} {}", paint(BAD, "error:"), safe(&text.unwrap_or_default())));
}

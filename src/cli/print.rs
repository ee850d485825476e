//! Output that several commands share. Colour codes are always added, and stripped on writing if colour is off.

use std::{fmt::Display, io::Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};

use crate::{
    health::{finding::Finding, restart::RestartSafety},
    text::{counted, one_line, truncated_join},
};

/// The style of a result that passed.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// The style of an error.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
/// The style of a warning, or of an unknown result.
pub const WARN: Style = AnsiColor::Yellow.on_default();
/// The style of a heading.
pub const BOLD: Style = Style::new().bold();
/// The style of a legend or a side note.
pub const DIM: Style = Style::new().dimmed();

/// The values of `--output`.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The `--output` flag.
#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Text for people, or one JSON document
    #[arg(short = 'o', long = "output", env = "PROBE_OUTPUT", value_name = "FORMAT", default_value = "text")]
    pub format: Format,
}

/// Writes a text to standard output as it is.
pub fn verbatim(text: &str) -> Result<()> {
    ignore_broken_pipe(std::io::stdout().write_all(text.as_bytes()))
}

/// A buffer of lines for standard output.
#[derive(Default)]
pub struct TextOutput(String);

impl TextOutput {
    /// Adds a line, without its trailing whitespace.
    pub fn line(&mut self, line: impl Display) {
        self.0.push_str(line.to_string().trim_end());
        self.0.push('\n');
    }

    /// Adds a finding: its severity and headline, then its details and fix.
    pub fn finding(&mut self, finding: &Finding) {
        let style = if finding.is_error() { BAD } else { WARN };
        self.line(format_args!("{} {}", paint(style, finding.severity.as_str()), safe(&finding.headline())));
        self.explanation(&finding.details, Some(&finding.fix));
    }

    /// Adds indented details, and the fix if there is one.
    pub fn explanation(&mut self, details: &[String], fix: Option<&str>) {
        for detail in details {
            self.line(format_args!("    {}", safe(detail)));
        }
        if let Some(fix) = fix {
            self.line(format_args!("    {} {}", paint(BOLD, "fix:"), safe(fix)));
        }
    }

    /// Writes the lines to standard output.
    pub fn print(self) -> Result<()> {
        // Through a buffer, or stripping the colours would write each line on its own.
        let mut out = AutoStream::new(Vec::new(), AutoStream::choice(&std::io::stdout()));
        out.write_all(self.0.as_bytes())?;
        ignore_broken_pipe(std::io::stdout().write_all(&out.into_inner()))
    }
}

/// Writes `value` to standard output as one indented JSON document.
pub fn json(value: &impl serde::Serialize) -> Result<()> {
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, value).map_err(std::io::Error::from);
    ignore_broken_pipe(written.and_then(|()| writeln!(out)).and_then(|()| out.flush()))
}

/// Treats a closed pipe as success. A reader such as `head` may exit early, and that must not change the exit code.
fn ignore_broken_pipe(written: std::io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Wraps `text` in the terminal codes for `style`.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Makes text from a cluster or a file safe to print: one line of limited length, with no control characters.
pub fn safe(text: &str) -> String {
    one_line(text, 1000)
}

/// Counts findings by severity, as in `1 error, 2 warnings`.
pub fn tally(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    format!("{}, {}", counted(errors, "error"), counted(findings.len() - errors, "warning"))
}

/// Says whether a restart is safe and, if not, what to fix first.
pub fn restart(restart: &RestartSafety) -> String {
    if restart.safe {
        "safe".into()
    } else {
        format!("not safe: first {}", truncated_join(&restart.blockers, 3, ", and "))
    }
}

/// Writes a line to standard error.
pub fn note(text: impl Display) {
    write_to_stderr(safe(&text.to_string()));
}

/// Writes an error and its causes to standard error, on one line.
pub fn error(error: &anyhow::Error) {
    // Many library errors repeat their cause in their own text.
    let causes = error.chain().map(ToString::to_string);
    let text = causes.reduce(|text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") });
    write_to_stderr(format_args!("{} {}", paint(BAD, "error:"), safe(&text.unwrap_or_default())));
}

/// Writes one line. A failure is ignored, because there is nowhere left to report it.
fn write_to_stderr(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

//! Flags that take manifests as kubectl's `-f` does: files, folders and standard input.

use std::{
    fs, io,
    marker::PhantomData,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::Source;
use crate::text::truncated_list;

/// The name and help of a flag that takes manifests.
pub trait PathFlag {
    /// The flag's name, variable and help. [`Paths`] adds how its values are parsed.
    fn arg() -> Arg;
}

/// The values of a [`PathFlag`]. They are kept apart for each use of the flag, which clap's derive cannot do.
#[derive(Clone, Debug, Default)]
pub struct Paths<F> {
    /// One list of paths for each use of the flag.
    pub groups: Vec<Vec<PathBuf>>,
    flag: PhantomData<F>,
}

impl<F: PathFlag> clap::Args for Paths<F> {
    fn augment_args(command: Command) -> Command {
        let path = clap::value_parser!(PathBuf);
        command.arg(F::arg().value_name("PATH").value_parser(path).num_args(1..).action(ArgAction::Append))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<F: PathFlag> clap::FromArgMatches for Paths<F> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let uses = matches.get_occurrences::<PathBuf>(F::arg().get_id().as_str()).into_iter().flatten();
        Ok(Self { groups: uses.map(|paths| paths.cloned().collect()).collect(), flag: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl<F> Paths<F> {
    /// Passes each file to `read`, which returns whether the file had anything relevant. `wanted` describes that in the
    /// error.
    ///
    /// A folder or a glob may include unrelated files. But each use of the flag must yield something, because a failed
    /// export leaves an empty file.
    pub fn read_each(&self, limit: u64, wanted: &str, mut read: impl FnMut(&Source) -> Result<bool>) -> Result<()> {
        for group in &self.groups {
            let mut found = false;
            for path in group {
                for file in files_at(path).with_context(|| format!("cannot read {}", path.display()))? {
                    found |= read(&Source::read(&file, limit)?)?;
                }
            }
            let names = truncated_list(group.iter().map(|path| Source::name_of(path)), 3);
            let verb = if group.len() == 1 { "holds" } else { "hold" };
            let in_folder = group.iter().any(|path| path.is_dir());
            let hint = if in_folder { " (only .yaml, .yml and .json files are read, and no subfolder)" } else { "" };
            ensure!(found, "{names}: {verb} no {wanted}{hint}");
        }
        Ok(())
    }
}

/// Whether the name ends in `.yaml`, `.yml` or `.json`.
pub fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|known| extension == *known))
}

/// The manifests directly in a folder, sorted by name; or the path itself, if it is not a folder.
fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| has_manifest_extension(file) && !file.is_dir());
    files.sort();
    Ok(files)
}

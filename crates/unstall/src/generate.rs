//! `unstall generate`: writes man pages and shell completions from the definitions of the flags.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use unstall_text::printable;

const NAME: &str = "unstall";
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/unstall"),
    (Shell::Zsh, "zsh/site-functions/_unstall"),
    (Shell::Fish, "fish/vendor_completions.d/unstall.fish"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write under, such as ~/.local/share
    #[arg(value_name = "DIR")]
    share: PathBuf,
}

pub fn main(args: Args, whole: &Command) -> Result<ExitCode> {
    for (name, content) in files(whole)? {
        let path = args.share.join(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))
            .and_then(|()| fs::write(&path, content))
            .with_context(|| printable(&path))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Each file's path under a `share` folder, and its content.
fn files(whole: &Command) -> Result<Vec<(String, Vec<u8>)>> {
    let mut command = without_hidden(whole);
    command.build();
    let mut files = Vec::new();
    for page in command.get_subcommands().chain([&command]) {
        let man = Man::new(page.clone())
            .source(concat!("unstall ", env!("CARGO_PKG_VERSION")))
            .manual("User Commands");
        let mut text = Vec::new();
        man.render(&mut text)?;
        files.push((
            format!("man/man1/{}", man.get_filename()),
            unfilled(&String::from_utf8(text)?).into(),
        ));
    }
    for (shell, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, NAME, &mut script);
        files.push((name.into(), script));
    }
    Ok(files)
}

/// Keeps indented lines, which are examples, from being reflowed.
fn unfilled(page: &str) -> String {
    let lines: Vec<_> = page.split_inclusive('\n').collect();
    let is_example = |line: &str| line.starts_with("  ");
    (lines.chunk_by(|one, next| is_example(one) == is_example(next)))
        .map(|run| match is_example(run[0]) {
            true => format!(".nf\n{}.fi\n", run.concat()),
            false => run.concat(),
        })
        .collect()
}

/// The completion scripts would offer hidden commands too, and clap cannot remove one.
fn without_hidden(whole: &Command) -> Command {
    let text = |text: Option<&clap::builder::StyledStr>| text.cloned().into();
    let [about, long_about, after]: [clap::builder::Resettable<_>; 3] =
        [whole.get_about(), whole.get_long_about(), whole.get_after_help()].map(text);
    Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about(about)
        .long_about(long_about)
        .after_help(after)
        .args(whole.get_arguments().cloned())
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
        .subcommand_required(true)
        .disable_help_subcommand(true)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_flag_is_in_its_page_and_in_each_script_and_nothing_hidden_is() {
        let whole = crate::Cli::command();
        let files: BTreeMap<_, _> = (files(&whole).unwrap().into_iter())
            .map(|(name, text)| (name, String::from_utf8(text).unwrap().replace("\\-", "-")))
            .collect();
        for command in whole.get_subcommands().filter(|command| !command.is_hide_set()) {
            let page = format!("man/man1/unstall-{}.1", command.get_name());
            assert!(files["man/man1/unstall.1"].contains(command.get_name()));
            let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
            for flag in shown.filter_map(|flag| flag.get_long()) {
                for name in COMPLETIONS.map(|(_, name)| name).into_iter().chain([page.as_str()]) {
                    assert!(files[name].contains(flag), "{name} lacks --{flag}");
                }
            }
        }
        assert!(files["man/man1/unstall-run.1"].contains("Examples:\n.nf\n  unstall run"));
        assert!(files.values().all(|text| !text.contains("bench-helper")));
    }
}

//! The commands that the docs and the help show, held against the real definitions.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;

use clap::{Command, CommandFactory, Parser};

use crate::Cli;

/// The name and text of the README and of each page under docs/.
fn pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let listed = ["docs", "docs/guides"].map(|folder| fs::read_dir(root.join(folder)).unwrap());
    let paths = listed.into_iter().flatten().map(|entry| entry.unwrap().path());
    let paths = paths.chain([root.join("README.md")]);
    let pages = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect()
}

/// Each piece of code in a page, and whether it is to be typed as it stands.
fn code(page: &str) -> Vec<(String, bool)> {
    let mut all = Vec::new();
    for (at, part) in page.split("```").enumerate() {
        if at % 2 == 0 {
            all.extend(part.split('`').skip(1).step_by(2).map(|span| (span.into(), false)));
            continue;
        }
        for line in part.replace("\\\n", " ").lines() {
            match line.strip_prefix("$ ") {
                Some(typed) => all.push((typed.into(), true)),
                None => all.push((line.into(), part.starts_with("sh\n"))),
            }
        }
    }
    all
}

/// The calls of unstall in a line of shell.
fn calls(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_default();
    let commands = words.split(|word| word.starts_with(['|', '&', '>', '<', ';']));
    let call = |command: &[String]| {
        let at = command.iter().position(|word| word == "unstall")?;
        (at == 0 || command[at - 1] == "sudo").then(|| command[at..].to_vec())
    };
    commands.filter_map(call).collect()
}

fn built() -> Command {
    let mut cli = Cli::command();
    cli.build();
    cli
}

fn assert_parses(call: &[String], place: &str) {
    if let Some(error) = Cli::try_parse_from(call).err().filter(clap::Error::use_stderr) {
        panic!("{place}: {}\n{error}", call.join(" "));
    }
}

/// For a synopsis or a mention, whose values are placeholders.
fn assert_names_exist(cli: &Command, call: &[String], place: &str) {
    let Some(name) = call.get(1).filter(|it| it.bytes().all(|c| c.is_ascii_lowercase())) else {
        return;
    };
    let command = cli.find_subcommand(name).unwrap_or_else(|| panic!("{place}: no {name}"));
    let words = call.iter().map(|word| word.trim_matches(['[', ']']));
    for flag in words.take_while(|word| *word != "--").filter_map(|word| word.strip_prefix("--")) {
        let is_known = command.get_arguments().any(|it| it.get_long() == Some(flag));
        assert!(is_known, "{place}: {name} has no --{flag}");
    }
}

#[test]
fn every_command_in_the_docs_is_understood() {
    let (cli, mut typed) = (built(), 0);
    for (place, page) in pages() {
        for (line, is_typed) in code(&page) {
            assert!(!is_typed || shlex::split(&line).is_some(), "{place}: {line}");
            for call in calls(&line) {
                if is_typed {
                    assert_parses(&call, &place);
                    typed += 1;
                } else {
                    assert_names_exist(&cli, &call, &place);
                }
            }
        }
    }
    assert!(typed > 50, "only {typed} commands were found");
}

fn visible(cli: &Command) -> impl Iterator<Item = &Command> {
    cli.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help")
}

#[test]
fn every_help_has_examples_that_are_understood() {
    let cli = built();
    for command in visible(&cli).chain([&cli]) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = help.lines().filter(|it| it.starts_with("  ")).collect();
        assert!(!examples.is_empty(), "{} has no example", command.get_name());
        for example in examples {
            let calls = calls(example);
            assert!(!calls.is_empty(), "{example}");
            calls.iter().for_each(|call| assert_parses(call, command.get_name()));
        }
    }
}

#[test]
fn every_option_is_on_the_page_of_its_command() {
    let (cli, pages) = (built(), pages());
    for command in visible(&cli) {
        let name = command.get_name();
        let is_own = |path: &str| {
            path.ends_with(&format!("docs/{name}.md"))
                || (name == "explain"
                    && ["fleet.md", "formats.md"].iter().any(|it| path.ends_with(it)))
        };
        let own = pages.iter().filter(|(path, _)| is_own(path));
        let text: String = own.map(|(_, text)| text.as_str()).collect();
        for option in command.get_arguments().filter(|it| !it.is_hide_set()) {
            let Some(long) = option.get_long().filter(|long| *long != "help") else { continue };
            assert!(text.contains(&format!("--{long}")), "docs/{name}.md lacks --{long}");
        }
    }
}

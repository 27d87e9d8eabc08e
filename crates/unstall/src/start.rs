//! What to type next, for somebody who does not know the commands yet.

use clap::error::{ContextKind, ContextValue, ErrorKind};

pub const HELP: &str = "\
Where to start:
  sudo unstall guard                             # no writer should stall this machine
  unstall run -- cp big.iso /media/stick/        # a copy to a slow stick freezes the desktop
  unstall drain /media/stick                     # how long until I can unplug it?
  unstall watch                                  # the machine stalls now
  unstall explain /var/log/sysstat/sa24          # it stalled last night
  unstall run --share 50% -- pg_dump -f out shop # a backup hurts the database
  sudo unstall run -- dd if=os.img of=/dev/sdX   # write an image to an SD card
  unstall check                                  # how bad could the next stall be?
  unstall status                                 # is guard running, and did it help?

Only tune --apply, tune --measure, guard and undo change settings, and they take root.
Sizes are binary, such as 64M. Times have a unit, such as 250ms, 2s or 10m.
`unstall COMMAND --help` has options and examples.";

/// What was probably meant by a word that is no command, unless it is a misspelt one.
pub fn hint(error: &clap::Error) -> Option<&'static str> {
    if error.kind() != ErrorKind::InvalidSubcommand {
        return None;
    }
    let ContextValue::String(word) = error.get(ContextKind::InvalidSubcommand)? else {
        return None;
    };
    match word.as_str() {
        "sync" | "flush" | "eject" => Some("to write out what is waiting: unstall drain [PATH]"),
        "top" => Some("to see the backlog: unstall watch"),
        _ if error.get(ContextKind::SuggestedSubcommand).is_some() => None,
        _ => Some("to pace a command: unstall run -- CMD...; to read a file: unstall explain FILE"),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    fn hint(word: &str) -> &'static str {
        let error = crate::Cli::try_parse_from(["unstall", word]).err();
        error.as_ref().and_then(super::hint).unwrap_or("none")
    }

    #[test]
    fn a_word_that_is_no_command_leads_to_one() {
        assert!(hint("cp").contains("unstall run --"));
        assert!(hint("/var/log/sa/sa24").contains("unstall explain"));
        assert!(hint("sync").contains("unstall drain"));
        assert_eq!([hint("wacth"), hint("--help")], ["none"; 2]);
    }
}

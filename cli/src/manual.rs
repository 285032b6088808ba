//! `tapmalloc completions` and `tapmalloc manual`, which follow from the definition of the arguments.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Arg, Command};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::settings::SETTINGS;

const STATUS: &str = "run and record become the program, so the status is its own. If it cannot \
    start, they exit with 127 (not found), 126 (not executable) or 125. report exits with 1 if more \
    than --max-leaked has leaked. Any other error gives 2.";
const CACHE: &str = "The unpacked library, and links to recorded programs. It is safe to delete \
    between runs. XDG_CACHE_HOME moves it.";

pub fn completions(mut command: Command, shell: Shell) -> Result<()> {
    // Through a buffer, since the generators panic when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "tapmalloc", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// One page for all the commands.
pub fn page(command: Command) -> Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let mut page = Vec::new();
    let man = Man::new(command.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    for subcommand in command.get_subcommands() {
        describe(subcommand, &mut page)?;
    }

    let mut rest = Roff::new();
    rest.control("SH", ["ENVIRONMENT"]);
    for &(name, default, summary) in SETTINGS {
        rest.control("TP", []).text([bold(name)]);
        rest.text([roman(format!("{summary} Default: {default}."))]);
    }
    rest.control("SH", ["EXIT STATUS"]).text([roman(STATUS)]);
    rest.control("SH", ["FILES"]).control("TP", []);
    rest.text([bold("~/.cache/tapmalloc")]).text([roman(CACHE)]);
    rest.to_writer(&mut page)?;
    Ok(io::stdout().write_all(&page)?)
}

fn describe(subcommand: &Command, page: &mut Vec<u8>) -> Result<()> {
    let usage = subcommand.clone().render_usage().to_string();
    let about = subcommand.get_about().unwrap_or_default();
    let mut heading = Roff::new();
    heading.control("SS", [usage.trim_start_matches("Usage: ")]);
    heading.text([roman(format!("{about}."))]);
    heading.to_writer(page)?;

    let mut options = Vec::new();
    let without_help = subcommand.clone().mut_arg("help", |help| help.hide(true));
    Man::new(without_help.mut_args(with_choices_in_line)).render_options_section(&mut options)?;
    Ok(page.write_all(
        String::from_utf8(options)?
            .replace(".SH OPTIONS\n", "")
            .as_bytes(),
    )?)
}

/// Bare words, which would otherwise take a paragraph each.
fn with_choices_in_line(argument: Arg) -> Arg {
    let choices = argument.get_possible_values();
    if choices.is_empty() || choices.iter().any(|choice| choice.get_help().is_some()) {
        return argument;
    }
    let names: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
    let help = argument.get_help().unwrap_or_default();
    let help = format!("{help}: {}", names.join(", "));
    argument.help(help).hide_possible_values(true)
}

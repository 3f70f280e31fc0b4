//! Where text is only printed, searched for or recorded, so that a phrase in it does no harm.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Output, index, lists, output_of};
use crate::policy::value::Arg;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operands {
    Live,
    /// The first is a pattern, unless an option gave one.
    Pattern,
    Quiet,
}

struct Quiet {
    programs: &'static str,
    /// Empty for all of them.
    subcommands: &'static str,
    /// Options whose value is quiet.
    options: &'static str,
    /// Other options that take a value, which must not be mistaken for the pattern.
    valued: &'static str,
    operands: Operands,
}

const fn row(
    programs: &'static str,
    subcommands: &'static str,
    options: &'static str,
    operands: Operands,
) -> Quiet {
    Quiet {
        programs,
        subcommands,
        options,
        valued: "",
        operands,
    }
}

const GIVES_PATTERN: &str = "-e -f --regexp --expression --file --from-file";
const SEARCH_OPTIONS: &str = "-e --regexp --exclude --exclude-dir";
const SEARCH_VALUED: &str =
    "-A -B -C -f -g -m -t --file --glob --include --max-count --type --context";

const QUIET: &[Quiet] = &[
    row(
        "echo printf : [ test true logger say notify-send man help apropos which type declare local readonly typeset",
        "",
        "",
        Operands::Quiet,
    ),
    Quiet {
        valued: SEARCH_VALUED,
        ..row(
            "grep egrep fgrep zgrep rg ag ack",
            "",
            SEARCH_OPTIONS,
            Operands::Pattern,
        )
    },
    row("findstr fd locate pgrep", "", "", Operands::Pattern),
    Quiet {
        valued: "-f --file",
        ..row("sed", "", "-e --expression", Operands::Pattern)
    },
    Quiet {
        valued: "-f -F -v --from-file",
        ..row("awk gawk mawk jq yq", "", "", Operands::Pattern)
    },
    row(
        "find",
        "",
        "-name -iname -path -ipath -regex -iregex -printf",
        Operands::Live,
    ),
    row("tar rsync zip du diff", "", "--exclude", Operands::Live),
    Quiet {
        valued: SEARCH_VALUED,
        ..row("git", "grep", SEARCH_OPTIONS, Operands::Pattern)
    },
    row(
        "git",
        "log show diff shortlog rev-list reflog",
        "--grep -S -G --author --format --pretty",
        Operands::Live,
    ),
    row(
        "git hg svn jj",
        "commit ci tag merge stash notes revert describe",
        "-m --message --trailer --author",
        Operands::Live,
    ),
    row(
        "gh glab",
        "pr issue release mr search",
        "-t -b -m -n -d -S --title --body --message --notes --description --search",
        Operands::Live,
    ),
    row("pytest", "", "-k", Operands::Live),
    row("journalctl", "", "-g --grep", Operands::Live),
];

/// Programs that only count, show, compare or store their input.
const QUIET_READERS: &str = "wc less more nl fold fmt column diff cmp md5sum sha1sum sha256sum shasum base64 pbcopy \
    xclip mapfile dd sponge";

static BY_NAME: LazyLock<FxHashMap<&str, Vec<&Quiet>>> =
    LazyLock::new(|| index(QUIET, |quiet| quiet.programs));

/// The row for a command, and the index of the first argument that the row describes.
fn row_for(program: &str, args: &[Arg]) -> Option<(&'static Quiet, usize)> {
    BY_NAME.get(program)?.iter().find_map(|&quiet| {
        if quiet.subcommands.is_empty() {
            return Some((quiet, 1));
        }
        let operands =
            super::Options::parse(args.get(1..)?, "-C -c -R --git-dir --work-tree --repo").operands;
        lists(quiet.subcommands, &operands.first()?.text)
            .then_some((quiet, args.len() - operands.len() + 1))
    })
}

/// Whether a phrase in the command's input reaches something that may act on it.
pub(in crate::policy) fn searches_input(program: &str, args: &[Arg]) -> bool {
    output_of(program) == Output::Unknown
        && !lists(QUIET_READERS, program)
        && row_for(program, args).is_none()
}

/// The arguments, with the name, in which a phrase counts.
pub(in crate::policy) fn handed_args<'a>(program: &str, args: &'a [Arg]) -> Vec<&'a Arg> {
    let Some((quiet, start)) = row_for(program, args) else {
        return args.iter().collect();
    };
    let (mut handed, mut operands): (Vec<&Arg>, Vec<&Arg>) =
        (args[..start].iter().collect(), Vec::new());
    let mut wants_pattern = quiet.operands == Operands::Pattern;
    let mut rest = args[start..].iter();
    while let Some(arg) = rest.next() {
        if quiet.operands == Operands::Quiet {
            break;
        }
        if arg.text == "--" {
            operands.extend(rest.by_ref());
        } else if !arg.text.starts_with('-') && quiet.operands == Operands::Pattern {
            operands.push(arg);
        } else if let Some((option, has_value)) = valued_option(&arg.text, quiet) {
            wants_pattern &= !lists(GIVES_PATTERN, option);
            let value = if has_value { None } else { rest.next() };
            if !lists(quiet.options, option) {
                handed.extend(std::iter::once(arg).chain(value));
            }
        } else {
            handed.push(arg);
        }
    }
    handed.extend(operands.into_iter().skip(wants_pattern.into()));
    handed
}

/// The option in `word` that takes a value, and whether the word holds the value too.
fn valued_option(word: &str, quiet: &Quiet) -> Option<(&'static str, bool)> {
    let options = || {
        quiet
            .options
            .split_ascii_whitespace()
            .chain(quiet.valued.split_ascii_whitespace())
    };
    let name = word.split('=').next()?;
    if let Some(option) = options().find(|option| *option == name) {
        return Some((option, name.len() < word.len()));
    }
    let letters = word
        .strip_prefix('-')
        .filter(|letters| !letters.starts_with('-'))?;
    letters
        .bytes()
        .take_while(u8::is_ascii_alphabetic)
        .enumerate()
        .find_map(|(at, letter)| {
            Some((
                options().find(|option| option.as_bytes() == [b'-', letter])?,
                at + 1 < letters.len(),
            ))
        })
}

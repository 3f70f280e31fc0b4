//! Where text is only printed, searched for or recorded, so that a phrase in it does no harm.

use std::sync::LazyLock;

use super::options::Options;
use super::output::{Output, output_of};
use super::table::{Index, index, list_has};
use crate::policy::value::Arg;

/// What a program does with its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operands {
    /// It may act on any of them.
    Active,
    /// The first is a pattern, unless an option gave one.
    Pattern,
    /// It acts on none of its arguments.
    Inert,
}

/// Which arguments of a command are inert.
struct Row {
    programs: &'static str,
    /// Empty for all of them.
    subcommands: &'static str,
    /// Options whose value is inert.
    inert_options: &'static str,
    /// Other options that take a value, which must not be mistaken for the pattern.
    valued_options: &'static str,
    operands: Operands,
}

const fn row(
    programs: &'static str,
    subcommands: &'static str,
    inert_options: &'static str,
    operands: Operands,
) -> Row {
    Row {
        programs,
        subcommands,
        inert_options,
        valued_options: "",
        operands,
    }
}

/// Options that give the pattern, so that the first operand is none.
const PATTERN_OPTIONS: &str = "-e -f --regexp --expression --file --from-file";
const SEARCH_INERT_OPTIONS: &str = "-e --regexp --exclude --exclude-dir";
const SEARCH_VALUED_OPTIONS: &str =
    "-A -B -C -f -g -m -t --file --glob --include --max-count --type --context";

const ROWS: &[Row] = &[
    row(
        "echo printf : [ test true logger say notify-send man help apropos which type declare \
         local readonly typeset",
        "",
        "",
        Operands::Inert,
    ),
    Row {
        valued_options: SEARCH_VALUED_OPTIONS,
        ..row(
            "grep egrep fgrep zgrep rg ag ack",
            "",
            SEARCH_INERT_OPTIONS,
            Operands::Pattern,
        )
    },
    row("findstr fd locate pgrep", "", "", Operands::Pattern),
    Row {
        valued_options: "-f --file",
        ..row("sed", "", "-e --expression", Operands::Pattern)
    },
    Row {
        valued_options: "-f -F -v --from-file",
        ..row("awk gawk mawk jq yq", "", "", Operands::Pattern)
    },
    row(
        "find",
        "",
        "-name -iname -path -ipath -regex -iregex -printf",
        Operands::Active,
    ),
    row("tar rsync zip du diff", "", "--exclude", Operands::Active),
    Row {
        valued_options: SEARCH_VALUED_OPTIONS,
        ..row("git", "grep", SEARCH_INERT_OPTIONS, Operands::Pattern)
    },
    row(
        "git",
        "log show diff shortlog rev-list reflog",
        "--grep -S -G --author --format --pretty",
        Operands::Active,
    ),
    row(
        "git hg svn jj",
        "commit ci tag merge stash notes revert describe",
        "-m --message --trailer --author",
        Operands::Active,
    ),
    row(
        "gh glab",
        "pr issue release mr search",
        "-t -b -m -n -d -S --title --body --message --notes --description --search",
        Operands::Active,
    ),
    row("pytest", "", "-k", Operands::Active),
    row("journalctl", "", "-g --grep", Operands::Active),
];

/// Programs that only count, show, compare or store their input.
const INERT_READERS: &str = "\
    wc less more nl fold fmt column diff cmp md5sum sha1sum sha256sum shasum base64 pbcopy xclip \
    mapfile dd sponge";

/// Options that take a value, and may stand before a subcommand.
const GLOBAL_OPTIONS: &str = "-C -c -R --git-dir --work-tree --repo";

static BY_NAME: LazyLock<Index<Row>> = LazyLock::new(|| index(ROWS, |row| row.programs));

/// Whether a phrase in the command's input reaches something that may act on it.
pub(in crate::policy) fn may_act_on_input(program: &str, args: &[Arg]) -> bool {
    output_of(program) == Output::Unknown
        && !list_has(INERT_READERS, program)
        && row_for(program, args).is_none()
}

/// The arguments, with the name, in which a phrase counts.
pub(in crate::policy) fn active_args<'a>(program: &str, args: &'a [Arg]) -> Vec<&'a Arg> {
    let Some((row, start)) = row_for(program, args) else {
        return args.iter().collect();
    };
    let mut active: Vec<&Arg> = args[..start].iter().collect();
    if row.operands == Operands::Inert {
        return active;
    }
    let mut operands: Vec<&Arg> = Vec::new();
    let mut first_operand_is_pattern = row.operands == Operands::Pattern;
    let mut rest = args[start..].iter();
    while let Some(arg) = rest.next() {
        if arg.text == "--" {
            operands.extend(rest.by_ref());
        } else if !arg.text.starts_with('-') && row.operands == Operands::Pattern {
            operands.push(arg);
        } else if let Some(option) = row.valued_option(&arg.text) {
            if list_has(PATTERN_OPTIONS, option.name) {
                first_operand_is_pattern = false;
            }
            let separate_value = if option.holds_value {
                None
            } else {
                rest.next()
            };
            if !list_has(row.inert_options, option.name) {
                active.push(arg);
                active.extend(separate_value);
            }
        } else {
            active.push(arg);
        }
    }
    let patterns = usize::from(first_operand_is_pattern);
    active.extend(operands.into_iter().skip(patterns));
    active
}

/// The row for a command, and the index of the first argument that the row describes.
fn row_for(program: &str, args: &[Arg]) -> Option<(&'static Row, usize)> {
    let rows = BY_NAME.get(program)?;
    rows.iter()
        .find_map(|&row| Some((row, row.first_described(args)?)))
}

/// An option that takes a value.
struct ValuedOption {
    name: &'static str,
    /// The value is in the same word.
    holds_value: bool,
}

impl Row {
    /// The index of the argument after the name and the subcommand, if the row is for this command.
    fn first_described(&self, args: &[Arg]) -> Option<usize> {
        if self.subcommands.is_empty() {
            return Some(1);
        }
        let operands = Options::parse(args.get(1..)?, GLOBAL_OPTIONS).operands;
        let (subcommand, rest) = operands.split_first()?;
        list_has(self.subcommands, &subcommand.text).then_some(args.len() - rest.len())
    }

    /// The option in `word` that takes a value, if there is one.
    fn valued_option(&self, word: &str) -> Option<ValuedOption> {
        let listed = || {
            let quiet = self.inert_options.split_ascii_whitespace();
            quiet.chain(self.valued_options.split_ascii_whitespace())
        };
        let written = word.split('=').next()?;
        if let Some(name) = listed().find(|&option| option == written) {
            let holds_value = written.len() < word.len();
            return Some(ValuedOption { name, holds_value });
        }
        // It may be one of several letters, as the `m` in `-am`.
        let letters = word.strip_prefix('-')?;
        for (at, letter) in letters
            .bytes()
            .take_while(u8::is_ascii_alphabetic)
            .enumerate()
        {
            if let Some(name) = listed().find(|option| option.as_bytes() == [b'-', letter]) {
                let holds_value = at + 1 < letters.len();
                return Some(ValuedOption { name, holds_value });
            }
        }
        None
    }
}

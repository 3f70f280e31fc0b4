//! What the policy knows about particular programs. The knowledge is in tables, and the code only
//! reads them.
//!
//! A list in a table is one string of names, separated by spaces.

mod files;
mod find;
mod flags;
mod grammar;
mod hooks;
mod hosted;
mod inert;
mod inline;
mod known;
mod launch;
mod launchers;
mod name;
mod options;
mod output;
mod spellings;
mod table;
mod wrapper;
mod wrapper_table;

pub(super) use files::{reads_input_as_operand, written_files};
pub(super) use find::surely_found;
pub(super) use flags::{Argument, Arguments};
pub(super) use grammar::{Grammar, is_shell};
pub(super) use hooks::hooks;
pub(super) use hosted::{hosted, plugin};
pub(super) use inert::{active_args, may_act_on_input};
pub(super) use inline::{InlineCode, inline_code, runs_input};
pub(super) use known::{is_builtin, is_well_known, is_windows_style};
pub(super) use launch::{Context, Launch, Payload, PerItem};
pub(super) use launchers::launch;
pub(super) use name::{dotted_prefix, family_of, lower_case, name_of};
pub(super) use options::Options;
pub(super) use output::{Output, output_of};
pub(super) use table::list_has;

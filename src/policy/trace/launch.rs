//! Commands that run other commands: wrappers, shells, `eval`, `xargs` and `find`.

use std::ops::Range;
use std::rc::Rc;

use super::invoke::Lookup;
use super::observer::{Flow, Reach};
use super::scope::ARGUMENT_ZERO;
use super::script::OnError;
use super::shell_value::Value;
use super::tracer::{Mode, Tracer};
use crate::policy::path;
use crate::policy::programs::{Context, Grammar, Launch, Payload, PerItem};
use crate::policy::syntax::Span;
use crate::policy::value::{Arg, Stream, Taint, UNKNOWN, UNKNOWN_TEXT};

impl Tracer<'_> {
    /// Walks what a launcher runs. `args` are the whole command.
    pub(super) fn launch(&mut self, launch: &Launch, args: &[Arg], span: Span) -> Flow {
        if let Some(why) = launch.why_opaque {
            self.observer.opaque(why, span)?;
        }
        if launch.context == Context::SameShell {
            return self.payload(launch, args, span);
        }
        self.isolated(|tracer| {
            tracer.enter_launched_process(launch)?;
            tracer.payload(launch, args, span)
        })
    }

    fn enter_launched_process(&mut self, launch: &Launch) -> Flow {
        if launch.context == Context::Elsewhere {
            self.scope.enter_unknown();
        } else {
            self.scope.enter_process();
        }
        if launch.context == Context::Prepared {
            self.scope.frame.unset_is_unknown = true;
        }
        if let Some(directory) = &launch.directory {
            self.change_directory(directory);
        }
        for setting in &launch.settings {
            let (name, value) = match setting.text.split_once('=') {
                Some((name, text)) => (name, Some(Value::scalar(text, setting.taint.clone()))),
                None => (setting.text.as_str(), None),
            };
            self.assign(name, value, Reach::Programs, setting.span)?;
        }
        Ok(())
    }

    fn payload(&mut self, launch: &Launch, args: &[Arg], span: Span) -> Flow {
        let rest = args.get(launch.own_args..).unwrap_or_default();
        let is_same_shell = launch.context == Context::SameShell;
        let grammar = launch.grammar.unwrap_or(self.grammar);
        match &launch.payload {
            Payload::Command if is_same_shell => {
                self.invoke(rest, span_of(rest), Lookup::BuiltinOrProgram)
            }
            Payload::Command => self.invoke(rest, span_of(rest), Lookup::Program),
            Payload::Task => self.invoke(rest, span_of(rest), Lookup::ProgramOrTask),
            Payload::Script {
                code,
                first_parameter,
            } => {
                if !is_same_shell {
                    let parameters = first_parameter.and_then(|first| args.get(first..));
                    self.set_script_parameters(parameters.unwrap_or_default());
                }
                // Another machine's shell, or the arguments that a tool fills in, may make sense of
                // what we cannot.
                let on_error = match launch.context {
                    Context::Elsewhere => OnError::Skip,
                    _ => OnError::Refuse,
                };
                self.script(code, grammar, on_error)
            }
            Payload::Scripts => {
                for code in rest {
                    self.isolated(|tracer| tracer.script(code, grammar, OnError::Skip))?;
                }
                Ok(())
            }
            Payload::Deferred(code) => {
                self.deferred(|tracer| tracer.script(code, grammar, OnError::Refuse))
            }
            Payload::Input => {
                if !is_same_shell {
                    self.scope.frame.positional = Some(Value::from_args(rest));
                }
                self.script_from(&Rc::clone(&self.input), grammar, span)
            }
            // A sourced file can `return` before its end.
            Payload::File(file) => {
                self.conditionally(|tracer| tracer.script_file(&args[*file], grammar, span))
            }
            Payload::PerItem(per_item) => self.per_item(per_item, rest, span),
            Payload::Find { commands, found } => self.find(args, commands, found.as_deref()),
        }
    }

    /// The words after `sh -c SCRIPT` become `$0`, then `$1` and on.
    fn set_script_parameters(&mut self, words: &[Arg]) {
        let zero = words.get(..1).map(Value::from_args);
        let positional = words.get(1..).unwrap_or_default();
        self.scope.set(ARGUMENT_ZERO, zero);
        self.scope.frame.positional = Some(Value::from_args(positional));
    }

    fn script_file(&mut self, file: &Arg, grammar: Grammar, span: Span) -> Flow {
        if let Some(content) = &file.content {
            return self.script_from(content, grammar, span);
        }
        if path::is_standard_input(&file.text) {
            return self.script_from(&Rc::clone(&self.input), grammar, span);
        }
        let resolved = path::resolve(self.scope.directory(), &file.text);
        if !file.is_known() || resolved.starts_with("/dev/") || resolved.starts_with("/proc/") {
            let why = "a shell would read commands from a stream";
            self.observer.opaque(why, file.span)?;
        }
        // A sourced file may set any variable.
        self.scope.frame.unset_is_unknown = true;
        self.input.partly_read.set(true);
        self.emit_unknown();
        Ok(())
    }

    /// Walks `xargs` or one of its kin, which add the items that they read to a command. `words`
    /// are those after the launcher's own.
    fn per_item(&mut self, per_item: &PerItem, words: &[Arg], span: Span) -> Flow {
        // The launcher reads the input, so the commands get none.
        let mut input = std::mem::take(&mut self.input);
        let mut template = words;
        // `parallel` also takes its items after `:::`.
        if per_item.as_script
            && let Some(marker) = words.iter().position(|word| word.text == ":::")
        {
            template = &words[..marker];
            input = Rc::new(one_to_a_line(&words[marker + 1..]));
        }
        self.check_input_length(&input.taint, span)?;
        input.partly_read.set(true);
        let text = match self.followed_text(&input) {
            Some(text) if !text.trim().is_empty() => text,
            _ => UNKNOWN_TEXT,
        };
        if template.is_empty() {
            // With no command, `parallel` runs its items, and `xargs` prints them.
            if per_item.as_script {
                return self.script_from(&input, Grammar::Sh, span);
            }
            self.emit(Stream::unknown(input.taint.clone()));
            return Ok(());
        }
        let items = Items {
            text,
            taint: &input.taint,
            span,
        };
        let commands = self.commands_per_item(per_item, template, &items)?;
        self.budget.charge(Arg::total_len(template), span)?;
        self.conditionally(|tracer| {
            for command in &commands {
                if per_item.as_script {
                    tracer.script(&Arg::join(command), Grammar::Sh, OnError::Skip)?;
                } else {
                    tracer.invoke(command, span_of(template), Lookup::Program)?;
                }
            }
            Ok(())
        })
    }

    fn commands_per_item(
        &mut self,
        per_item: &PerItem,
        template: &[Arg],
        items: &Items<'_>,
    ) -> Flow<Vec<Vec<Arg>>> {
        // `parallel` adds the items at the end if the command does not use its placeholder.
        let is_used = |placeholder| template.iter().any(|arg| arg.text.contains(placeholder));
        let placeholder = match per_item.placeholder.as_deref() {
            Some(placeholder) if !per_item.as_script || is_used(placeholder) => placeholder,
            _ => {
                self.hold_args(template, items.span)?;
                let mut command = template.to_vec();
                for word in items.text.split_whitespace() {
                    self.push_arg(&mut command, items.arg(word.trim_matches(['\'', '"'])))?;
                }
                return Ok(vec![command]);
            }
        };
        let cost = Arg::total_len(template).saturating_mul(items.text.len());
        let text = if self.budget.afford(cost) {
            items.text
        } else {
            UNKNOWN_TEXT
        };
        let mut commands = Vec::new();
        for line in text.lines() {
            let mut command = fill(template, placeholder, &items.arg(line.trim()));
            // A later option such as `-L` cancels the placeholder, and the items go at the end
            // after all.
            if self.mode == Mode::Certain {
                command.push(items.arg(UNKNOWN_TEXT));
            }
            self.hold_args(&command, items.span)?;
            commands.push(command);
        }
        Ok(commands)
    }

    /// Walks the commands of `find`. `found` is a path that `{}` is sure to stand for.
    fn find(&mut self, args: &[Arg], commands: &[Range<usize>], found: Option<&str>) -> Flow {
        self.emit_unknown();
        let found = found.and_then(|path| self.absolute_listed_path(path));
        for range in commands {
            let template = args.get(range.clone()).unwrap_or_default();
            let span = span_of(template);
            let template_bytes: usize = template.iter().map(|arg| arg.text.len()).sum();
            self.budget.charge(template_bytes, span)?;
            let path = match &found {
                Some(path)
                    if self.mode == Mode::Likely
                        && self
                            .budget
                            .afford(template_bytes.saturating_mul(path.len())) =>
                {
                    path
                }
                _ => UNKNOWN_TEXT,
            };
            let command = fill(template, "{}", &Arg::new(path, Span::default()));
            self.hold_args(&command, span)?;
            // `-execdir` and `-okdir` run the command in the directory of each file.
            let action = args.get(..range.start).and_then(<[Arg]>::last);
            let changes_directory = action.is_some_and(|action| action.text.ends_with("dir"));
            self.isolated(|tracer| {
                if changes_directory {
                    tracer.scope.frame.directory = None;
                }
                tracer.conditionally(|tracer| tracer.invoke(&command, span, Lookup::Program))
            })?;
        }
        Ok(())
    }
}

/// What a launcher such as `xargs` reads.
struct Items<'a> {
    text: &'a str,
    taint: &'a Taint,
    /// The launcher's own, since the items may stand nowhere in the line.
    span: Span,
}

impl Items<'_> {
    /// One of the items, as an argument.
    fn arg(&self, item: &str) -> Arg {
        Arg {
            taint: self.taint.clone(),
            may_expand: item.contains(UNKNOWN),
            ..Arg::new(item, self.span)
        }
    }
}

fn one_to_a_line(args: &[Arg]) -> Stream {
    let lines: Vec<&str> = args.iter().map(Arg::as_ref).collect();
    Stream::new(lines.join("\n"), span_of(args), Taint::of_all(args))
}

/// `template`, with `item` in place of each `placeholder`.
fn fill(template: &[Arg], placeholder: &str, item: &Arg) -> Vec<Arg> {
    let mut command = template.to_vec();
    for arg in &mut command {
        if !placeholder.is_empty() && arg.text.contains(placeholder) {
            arg.text = arg.text.replace(placeholder, &item.text);
            arg.taint.merge(&item.taint);
        }
    }
    command
}

fn span_of(args: &[Arg]) -> Span {
    args.iter()
        .fold(Span::default(), |span, arg| span.cover(arg.span))
}

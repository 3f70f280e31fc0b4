//! Commands that run other commands: wrappers, shells, `eval`, `xargs` and `find`.

use std::ops::Range;
use std::rc::Rc;

use super::invoke::Lookup;
use super::parameter::ZERO;
use super::scope::Items;
use super::script::OnError;
use super::{Flow, Reach, Stance, Tracer};
use crate::policy::path;
use crate::policy::programs::{Context, Grammar, Launch, Payload, PerItem};
use crate::policy::syntax::Span;
use crate::policy::value::{Arg, Marks, Stream, UNKNOWN, UNKNOWN_TEXT};

impl Tracer<'_> {
    pub(super) fn launch(&mut self, launch: &Launch, args: &[Arg], span: Span) -> Flow {
        if let Some(why) = launch.why_opaque {
            self.observer.opaque(why, span)?;
        }
        if launch.context == Context::SameShell {
            return self.payload(launch, args, span);
        }
        self.isolated(|tracer| {
            if launch.context == Context::Elsewhere {
                tracer.scope.enter_unknown();
            } else {
                tracer.scope.enter_process();
                tracer.scope.frame.uncertain |= launch.context == Context::Prepared;
            }
            if let Some(directory) = &launch.directory {
                tracer.change_directory(directory);
            }
            for setting in &launch.settings {
                let (name, value) = setting.text.split_once('=').unzip();
                let value = value.map(|value| Items::one(value, setting.marks.clone()));
                tracer.assign(
                    name.unwrap_or(&setting.text),
                    value,
                    Reach::Programs,
                    setting.span,
                )?;
            }
            tracer.payload(launch, args, span)
        })
    }

    fn payload(&mut self, launch: &Launch, args: &[Arg], span: Span) -> Flow {
        let rest = args.get(launch.own_args..).unwrap_or_default();
        let same_shell = launch.context == Context::SameShell;
        let grammar = launch.grammar.unwrap_or(self.grammar);
        match &launch.payload {
            Payload::Command => {
                let lookup = if same_shell {
                    Lookup::BuiltinOrProgram
                } else {
                    Lookup::Program
                };
                self.invoke(rest, span_of(rest), lookup)
            }
            Payload::Task => self.invoke(rest, span_of(rest), Lookup::ProgramOrTask),
            Payload::Script {
                code,
                first_parameter,
            } => {
                if !same_shell {
                    self.set_parameters(
                        args.get(first_parameter.unwrap_or(args.len())..)
                            .unwrap_or_default(),
                    );
                }
                // Another machine's shell, or the arguments that a tool fills in, may make sense of what we cannot.
                let on_error = if launch.context == Context::Elsewhere {
                    OnError::Skip
                } else {
                    OnError::Refuse
                };
                self.script(code, grammar, on_error)
            }
            Payload::Scripts => rest.iter().try_for_each(|code| {
                self.isolated(|tracer| tracer.script(code, grammar, OnError::Skip))
            }),
            Payload::Deferred(code) => {
                self.deferred(|tracer| tracer.script(code, grammar, OnError::Refuse))
            }
            Payload::Input => {
                if !same_shell {
                    self.scope.frame.positional = Some(rest.into());
                }
                self.script_from(&Rc::clone(&self.input), grammar, span)
            }
            // A sourced file can `return` before its end.
            Payload::File(file) => {
                self.conditionally(|tracer| tracer.script_file(&args[*file], grammar, span))
            }
            Payload::PerItem(PerItem {
                placeholder,
                as_script,
            }) => self.per_item(rest, placeholder.as_deref(), *as_script, span),
            Payload::Find { commands, found } => self.find(args, commands, found.as_deref()),
        }
    }

    /// The words after `sh -c SCRIPT`: `$0`, then `$1` and on.
    fn set_parameters(&mut self, words: &[Arg]) {
        let (zero, rest) = words.split_at(words.len().min(1));
        self.scope
            .set(ZERO, (!zero.is_empty()).then(|| zero.into()), false);
        self.scope.frame.positional = Some(rest.into());
    }

    fn script_file(&mut self, file: &Arg, grammar: Grammar, span: Span) -> Flow {
        if let Some(content) = &file.content {
            return self.script_from(content, grammar, span);
        }
        if path::is_standard_input(&file.text) {
            return self.script_from(&Rc::clone(&self.input), grammar, span);
        }
        let resolved = path::resolve(self.scope.frame.directory.as_deref(), &file.text);
        if !file.is_known() || resolved.starts_with("/dev/") || resolved.starts_with("/proc/") {
            self.observer
                .opaque("a shell would read commands from a stream", file.span)?;
        }
        // A sourced file may set any variable.
        self.scope.frame.uncertain = true;
        self.input.disturbed.set(true);
        self.emit(Stream::unknown(Marks::default()));
        Ok(())
    }

    /// `xargs` and its kin, which add what they read to a command.
    fn per_item(
        &mut self,
        template: &[Arg],
        placeholder: Option<&str>,
        as_script: bool,
        span: Span,
    ) -> Flow {
        let mut input = std::mem::take(&mut self.input);
        // `parallel` also takes its items after `:::`.
        let (template, listed) = template.split_at(
            template
                .iter()
                .position(|arg| as_script && arg.text == ":::")
                .unwrap_or(template.len()),
        );
        if let [_, items @ ..] = listed {
            let text = items
                .iter()
                .map(|item| item.text.as_str())
                .collect::<Vec<_>>()
                .join("\n");
            input = Rc::new(Stream {
                text,
                ..Arg::join(items).into()
            });
        }
        self.check_input_length(&input.marks, span)?;
        input.disturbed.set(true);
        let is_usable =
            self.stance == Stance::Likely && !input.approximate && self.afford(input.text.len());
        let text = if is_usable && !input.text.trim().is_empty() {
            input.text.as_str()
        } else {
            UNKNOWN_TEXT
        };
        let item = |text: &str| Arg {
            marks: input.marks.clone(),
            loose: text.contains(UNKNOWN),
            ..Arg::new(text, span)
        };
        if template.is_empty() && as_script {
            return self.script_from(&input, Grammar::Sh, span);
        }
        if template.is_empty() {
            self.emit(Stream::unknown(input.marks.clone()));
            return Ok(());
        }
        let weight: usize = template.iter().map(|arg| arg.text.len() + 1).sum();
        let placeholder =
            placeholder.filter(|it| !as_script || template.iter().any(|arg| arg.text.contains(it)));
        let mut commands: Vec<Vec<Arg>> = Vec::new();
        match placeholder {
            Some(placeholder) => {
                let affordable = self.afford(weight.saturating_mul(text.len()).min(usize::MAX / 2));
                let lines = if affordable { text } else { UNKNOWN_TEXT }.lines();
                commands.extend(lines.map(|line| fill(template, placeholder, &item(line.trim()))));
            }
            None => commands.push(
                template
                    .iter()
                    .cloned()
                    .chain(
                        text.split_whitespace()
                            .map(|word| item(word.trim_matches(['\'', '"']))),
                    )
                    .collect(),
            ),
        }
        // A later option such as `-L` cancels the placeholder, and the items go at the end after all.
        if self.stance == Stance::Certain && placeholder.is_some() {
            commands
                .iter_mut()
                .for_each(|command| command.push(item(UNKNOWN_TEXT)));
        }
        self.charge(weight, span)?;
        self.conditionally(|tracer| {
            commands.iter().try_for_each(|command| match as_script {
                true => tracer.script(&Arg::join(command), Grammar::Sh, OnError::Skip),
                false => tracer.invoke(command, span_of(template), Lookup::Program),
            })
        })
    }

    fn find(&mut self, args: &[Arg], commands: &[Range<usize>], found: Option<&str>) -> Flow {
        self.emit(Stream::unknown(Marks::default()));
        let found = found.and_then(|path| self.absolute(path));
        for range in commands {
            let template = args.get(range.clone()).unwrap_or_default();
            let weight: usize = template.iter().map(|arg| arg.text.len()).sum();
            self.charge(weight, span_of(template))?;
            let found = found.as_deref().filter(|path| {
                self.stance == Stance::Likely && self.afford(weight.saturating_mul(path.len()))
            });
            let command = fill(
                template,
                "{}",
                &Arg::new(found.unwrap_or(UNKNOWN_TEXT), Span::default()),
            );
            self.isolated(|tracer| {
                if range
                    .start
                    .checked_sub(1)
                    .and_then(|action| args.get(action))
                    .is_some_and(|it| it.text.ends_with("dir"))
                {
                    tracer.scope.frame.directory = None;
                }
                tracer.conditionally(|tracer| {
                    tracer.invoke(&command, span_of(template), Lookup::Program)
                })
            })?;
        }
        Ok(())
    }
}

fn fill(template: &[Arg], placeholder: &str, item: &Arg) -> Vec<Arg> {
    let filled = |arg: &Arg| {
        let mut arg = arg.clone();
        if !placeholder.is_empty() && arg.text.contains(placeholder) {
            arg.text = arg.text.replace(placeholder, &item.text);
            arg.marks.merge(&item.marks);
        }
        arg
    };
    template.iter().map(filled).collect()
}

fn span_of(args: &[Arg]) -> Span {
    args.iter()
        .fold(Span::default(), |span, arg| span.cover(arg.span))
}

//! One command: decides whether it is a function, a builtin or a program, and reports it.

use std::rc::Rc;

use super::budget::STEP_COST;
use super::memory::arg_bytes;
use super::observer::{Call, Flow, Place};
use super::script::OnError;
use super::tracer::{Mode, Tracer};
use crate::policy::path;
use crate::policy::programs::{self, Grammar, InlineCode, Launch};
use crate::policy::syntax::Span;
use crate::policy::value::{Arg, Taint, UNKNOWN};
use crate::policy::verdict::{Objection, Reason};

/// What a command's name may refer to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookup {
    Anything,
    /// After a variable that came to nothing: `$RUFF format` was meant as a subcommand.
    AnythingOrTask,
    /// After `command` and `builtin`, which skip functions.
    BuiltinOrProgram,
    Program,
    /// After `uv run` or `docker run IMAGE`, where the tool may give the name a meaning of its own.
    ProgramOrTask,
}

impl Lookup {
    fn finds_functions(self) -> bool {
        matches!(self, Self::Anything | Self::AnythingOrTask)
    }

    fn finds_builtins(self) -> bool {
        !matches!(self, Self::Program | Self::ProgramOrTask)
    }

    fn finds_tasks(self) -> bool {
        matches!(self, Self::AnythingOrTask | Self::ProgramOrTask)
    }
}

impl Tracer<'_> {
    /// Walks the command that `args` make up, name first.
    pub(super) fn invoke(&mut self, args: &[Arg], span: Span, lookup: Lookup) -> Flow {
        let modifiers = std::mem::take(&mut self.modifiers);
        self.check_room_to_read(args, span)?;
        let Some((name, after_name)) = args.split_first() else {
            return Ok(());
        };
        if !name.is_known() {
            self.report_computed_name(name, span)?;
        }
        if lookup.finds_functions() {
            self.follow_alias(&name.text, after_name, span)?;
            let is_function = self.follow_function(&name.text, after_name, span)?;
            if is_function {
                return Ok(());
            }
        }

        let program = programs::name_of(&name.text, self.grammar);
        let launch = programs::launch(&program, args, self.grammar);
        let inline_code = programs::inline_code(&program, args);
        let is_path = name.text.contains('/');
        let by_shell = lookup.finds_builtins() && !is_path;
        let call = Call {
            program: &program,
            args,
            own_args: launch.as_ref().map(|launch| launch.own_args),
            inner_command: launch.as_ref().and_then(Launch::inner_command),
            script: launch.as_ref().and_then(Launch::script_file),
            inline_code: inline_code.as_ref(),
            by_shell,
            modifiers,
            may_be_task: lookup.finds_tasks() || (is_path && !path::is_absolute(&name.text)),
            input: &self.input,
            output_is_read: self.output.is_some(),
            files: &self.files,
            place: Place {
                directory: self.scope.directory(),
                home: (self.environment)("HOME"),
            },
            span,
        };
        let mut output_taint = Taint::default();
        self.observer.call(&call, &mut output_taint)?;
        self.follow_hooks(&program, args)?;

        if let Some(launch) = &launch {
            self.budget.charge(args.len() + STEP_COST, span)?;
            if let Some(capture) = &mut self.output {
                capture.stream.taint.merge(&output_taint);
            }
            return self.nested(span, |tracer| tracer.launch(launch, args, span));
        }
        if by_shell {
            self.builtin(name, after_name, span)?;
        }
        if let Some(inline_code) = &inline_code {
            self.follow_inline_code(inline_code, span)?;
        }
        self.write_output(&program, after_name, output_taint, span);
        self.input.partly_read.set(true);
        Ok(())
    }

    fn report_computed_name(&mut self, name: &Arg, span: Span) -> Flow {
        self.check_input_length(&name.taint, span)?;
        let why = "the command's name is computed";
        self.observer.opaque(why, name.span)?;
        let is_wholly_unknown = !name.text.is_empty() && name.text.trim_matches(UNKNOWN).is_empty();
        if is_wholly_unknown {
            // As in `eval "$(direnv export bash)"`, it may set any variable.
            self.scope.frame.unset_is_unknown = true;
            self.shell_reads_stdin |= name.taint.from_caller;
            self.observer.runs_tainted(&name.taint, span)?;
        }
        Ok(())
    }

    /// Follows the commands in a program's options.
    fn follow_hooks(&mut self, program: &str, args: &[Arg]) -> Flow {
        // To an allowlist they are part of what the listed program does.
        if self.mode == Mode::Certain {
            return Ok(());
        }
        for code in &programs::hooks(program, args) {
            self.deferred(|tracer| tracer.script(code, Grammar::Sh, OnError::Skip))?;
        }
        Ok(())
    }

    /// Follows the commands that a program in another language starts from string literals.
    fn follow_inline_code(&mut self, inline: &InlineCode, interpreter: Span) -> Flow {
        let input = Rc::clone(&self.input);
        let mut sources: Vec<(&str, Span)> = Vec::new();
        for code in &inline.texts {
            self.check_input_length(&code.taint, interpreter)?;
            sources.push((&code.text, code.span));
        }
        if inline.reads_input {
            self.check_input_length(&input.taint, interpreter)?;
            if self.budget.afford(input.text.len()) {
                sources.push((&input.text, input.span));
            }
        }
        for (code, span) in sources {
            let span = if span.is_empty() { interpreter } else { span };
            let Some(commands) = inline.language.commands(code, self.memory_left()) else {
                return Err(Objection::new(Reason::TooLarge, span));
            };
            let words = commands.iter().flatten();
            let bytes = words.map(|word| arg_bytes(word.len(), &Taint::default()));
            self.hold(bytes.sum(), span)?;
            for command in commands {
                self.isolated(|tracer| tracer.inline_command(&command, span))?;
            }
        }
        Ok(())
    }

    /// `command` is one string for a shell, or a program and its arguments.
    fn inline_command(&mut self, command: &[String], span: Span) -> Flow {
        self.scope.enter_process();
        // The interpreter may have changed its environment first.
        self.scope.frame.unset_is_unknown = true;
        self.scope.frame.positional = None;
        self.input = Rc::default();
        let args: Vec<Arg> = command.iter().map(|word| Arg::new(word, span)).collect();
        self.conditionally(|tracer| {
            if let [line] = &args[..] {
                return tracer.script(line, Grammar::Sh, OnError::Skip);
            }
            let bytes = command.iter().map(String::len).sum();
            tracer.budget.charge(bytes, span)?;
            tracer.nested(span, |tracer| tracer.invoke(&args, span, Lookup::Program))
        })
    }
}

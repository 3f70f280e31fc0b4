//! One command: decides whether it is a function, a builtin or a program, and reports it.

use std::rc::Rc;

use super::script::OnError;
use super::{Call, Flow, Place, STEP_COST, Stance, Tracer};
use crate::policy::path;
use crate::policy::programs::{self, Grammar, InlineCode, Launch};
use crate::policy::syntax::Span;
use crate::policy::value::{Arg, Marks, UNKNOWN};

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

impl Tracer<'_> {
    pub(super) fn invoke(&mut self, args: &[Arg], span: Span, lookup: Lookup) -> Flow {
        let Some(name) = args.first() else {
            return Ok(());
        };
        if !name.is_known() {
            self.check_input_length(&name.marks, span)?;
            self.observer
                .opaque("the command's name is computed", name.span)?;
        }
        if name.text.starts_with(UNKNOWN) && name.text.trim_matches(UNKNOWN).is_empty() {
            // As in `eval "$(direnv export bash)"`, it may set any variable.
            self.scope.frame.uncertain = true;
            self.shell_reads_stdin |= name.marks.from_caller;
            self.observer.runs_marked(&name.marks, span)?;
        }
        if matches!(lookup, Lookup::Anything | Lookup::AnythingOrTask) {
            self.follow_alias(&name.text, &args[1..], span)?;
            if self.follow_function(&name.text, &args[1..], span)? {
                return Ok(());
            }
        }

        let program = programs::name_of(&name.text, self.grammar);
        let by_shell =
            !matches!(lookup, Lookup::Program | Lookup::ProgramOrTask) && !name.text.contains('/');
        let launch = programs::launch(&program, args, self.grammar);
        let inline = programs::inline_code(&program, args);
        let call = Call {
            program: &program,
            args,
            own_args: launch.as_ref().map(|launch| launch.own_args),
            inner_command: launch.as_ref().and_then(Launch::inner_command),
            script: launch.as_ref().and_then(|launch| launch.script_file()),
            inline_code: inline.as_ref(),
            by_shell,
            may_be_namesake: matches!(lookup, Lookup::ProgramOrTask | Lookup::AnythingOrTask)
                || (name.text.contains('/') && !path::is_absolute(&name.text)),
            input: &self.input,
            output_is_read: self.output.is_some(),
            files: &self.files,
            place: Place {
                directory: self.scope.frame.directory.as_deref(),
                home: (self.environment)("HOME"),
            },
            span,
        };
        let mut marks = Marks::default();
        self.observer.call(&call, &mut marks)?;
        self.hooks(&program, args)?;

        if let Some(launch) = launch {
            self.charge(args.len() + STEP_COST, span)?;
            self.output
                .iter_mut()
                .for_each(|capture| capture.stream.marks.merge(&marks));
            return self.nested(span, |tracer| tracer.launch(&launch, args, span));
        }
        if by_shell {
            self.builtin(args, span)?;
        }
        if let Some(inline) = inline {
            self.inline_code(inline, span)?;
        }
        self.write_output(&program, args, marks, span);
        self.input.disturbed.set(true);
        Ok(())
    }

    /// Follows the commands in a program's options. To an allowlist they are part of what the listed program does.
    fn hooks(&mut self, program: &str, args: &[Arg]) -> Flow {
        if self.stance == Stance::Certain {
            return Ok(());
        }
        let hooks = programs::hooks(program, args);
        hooks.iter().try_for_each(|code| {
            self.deferred(|tracer| tracer.script(code, Grammar::Sh, OnError::Skip))
        })
    }

    /// Follows the commands that a program in another language starts from string literals.
    fn inline_code(&mut self, inline: InlineCode, span: Span) -> Flow {
        let input = Rc::clone(&self.input);
        let mut texts = inline.texts;
        for code in &texts {
            self.check_input_length(&code.marks, span)?;
        }
        if inline.reads_input {
            self.check_input_length(&input.marks, span)?;
        }
        if inline.reads_input && self.afford(input.text.len()) {
            texts.push(Arg::new(&input.text, input.span));
        }
        for Arg { text, span: at, .. } in texts {
            let at = if at.is_empty() { span } else { at };
            for command in inline.language.commands(&text) {
                self.isolated(|tracer| {
                    tracer.scope.enter_process();
                    // The program may have changed its environment or its directory first.
                    (tracer.scope.frame.uncertain, tracer.scope.frame.positional) = (true, None);
                    tracer.input = Rc::default();
                    tracer.conditionally(|tracer| match &command[..] {
                        [line] => tracer.script(&Arg::new(line, at), Grammar::Sh, OnError::Skip),
                        argv => {
                            tracer.charge(argv.iter().map(String::len).sum(), at)?;
                            let argv: Vec<Arg> =
                                argv.iter().map(|word| Arg::new(word, at)).collect();
                            tracer.nested(at, |tracer| tracer.invoke(&argv, at, Lookup::Program))
                        }
                    })
                })?;
            }
        }
        Ok(())
    }
}

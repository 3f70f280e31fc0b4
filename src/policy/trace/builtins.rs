//! Builtins that change what later commands mean.

use std::rc::Rc;

use super::output::printf;
use super::scope::Items;
use super::{Flow, Reach, STEP_COST, Stance, Tracer};
use crate::policy::path;
use crate::policy::programs::{Grammar, Options};
use crate::policy::syntax::{Span, is_name};
use crate::policy::value::{Arg, Marks, UNKNOWN, UNKNOWN_TEXT};

/// A directory with a longer path counts as unknown, because every relative operand is joined to it.
const MAX_DIRECTORY_BYTES: usize = 512;
const NAMES_CODE: &str = "a variable's name is evaluated as code";

/// Builtins that store what they read: name, options with a value, the option that names a variable, the default.
const READERS: [(&str, &str, &str, &str); 3] = [
    ("read", "-a -d -i -n -N -p -t -u", "-a", "REPLY"),
    ("mapfile", "-d -n -O -s -u -C -c", "", "MAPFILE"),
    ("readarray", "-d -n -O -s -u -C -c", "", "MAPFILE"),
];

impl Tracer<'_> {
    pub(super) fn builtin(&mut self, args: &[Arg], span: Span) -> Flow {
        let Some((name, rest)) = args.split_first() else {
            return Ok(());
        };
        if self.grammar == Grammar::Cmd {
            return self.cmd_builtin(&name.text.to_ascii_lowercase(), rest, span);
        }
        match name.text.as_str() {
            "cd" | "pushd" => self.cd(rest),
            // Shell functions that activate an environment, and so may set any variable.
            "conda" | "mamba" | "micromamba" | "module" | "nvm" | "workon" => {
                self.scope.frame.uncertain = true
            }
            "sleep" => self.note_guard(),
            "popd" => self.scope.frame.directory = None,
            "alias" if self.stance == Stance::Certain => {
                self.observer.opaque("an alias renames commands", span)?
            }
            "alias" => {
                let definitions = rest.iter().filter_map(|arg| arg.text.split_once('='));
                self.scope
                    .aliases
                    .extend(definitions.map(|(name, value)| (name.to_owned(), value.into())));
            }
            "declare" | "export" | "local" | "readonly" | "typeset" => {
                self.declare(&name.text, rest)?
            }
            "getopts" => match Options::parse(rest, "").operands {
                [letters, ..] if !letters.is_known() => {
                    self.observer.opaque(NAMES_CODE, letters.span)?
                }
                [_, name, ..] => self.store(name, Items::unknown())?,
                _ => {}
            },
            "let" => {
                for expression in rest {
                    if !expression.is_known() {
                        self.observer.opaque(NAMES_CODE, expression.span)?;
                    }
                    self.evaluate(&expression.text, expression.span)?;
                }
            }
            "printf" | "wait" => {
                self.stores_by_option(if name.text == "wait" { "-p" } else { "-v" }, rest)?
            }
            "set" => self.set(rest, span)?,
            "shift" => self.shift(rest),
            "test" | "[" => self.test_builtin(rest)?,
            "unset" => self.unset(rest)?,
            other => {
                if let Some(&(_, valued, naming, default)) =
                    READERS.iter().find(|reader| reader.0 == other)
                {
                    self.read(
                        &Options::parse(rest, valued),
                        naming,
                        &name.with_text(default),
                    )?;
                }
            }
        }
        Ok(())
    }

    fn cmd_builtin(&mut self, name: &str, args: &[Arg], span: Span) -> Flow {
        let operands = &args[args
            .iter()
            .take_while(|arg| arg.text.len() == 2 && arg.text.starts_with('/'))
            .count()..];
        let text = Arg::join(operands).text;
        match (name, text.split_once('=')) {
            ("cd" | "chdir" | "pushd", _) if !text.is_empty() => {
                self.change_directory(&text.replace('\\', "/"))
            }
            // `set /a` can assign several variables in one expression.
            ("set", Some(_)) if operands.len() < args.len() => {
                self.observer.opaque(NAMES_CODE, span)?
            }
            ("set", Some((name, value))) => {
                let value = Items::one(value, Marks::default());
                self.assign(
                    &name.to_ascii_uppercase(),
                    Some(value),
                    Reach::Programs,
                    span,
                )?;
            }
            ("set", None) if text.contains(UNKNOWN) => self.observer.opaque(NAMES_CODE, span)?,
            _ => {}
        }
        Ok(())
    }

    fn cd(&mut self, args: &[Arg]) {
        let target = match Options::parse(args, "").operands.first() {
            Some(target) if target.text == "-" => self.variable("OLDPWD"),
            Some(target) if target.loose => None,
            Some(target) => Some(Items::one(&target.text, Marks::default())),
            None => self.variable("HOME"),
        };
        let old = self
            .scope
            .frame
            .directory
            .as_deref()
            .map(|old| Items::one(old, Marks::default()));
        self.scope
            .set("OLDPWD", old.or_else(|| Some(Items::unknown())), false);
        match target {
            Some(target) => self.change_directory(target.first()),
            None => self.scope.frame.directory = None,
        }
    }

    pub(super) fn change_directory(&mut self, target: &str) {
        let directory = &mut self.scope.frame.directory;
        if target.len() > MAX_DIRECTORY_BYTES {
            *directory = None;
        } else if !target.is_empty() {
            let path = path::resolve(directory.as_deref(), target);
            let is_known = path::is_absolute(&path)
                && !path.contains(UNKNOWN)
                && path.len() <= MAX_DIRECTORY_BYTES;
            *directory = is_known.then(|| path.into());
        }
    }

    fn declare(&mut self, builtin: &str, args: &[Arg]) -> Flow {
        let (is_export, options) = (builtin == "export", Options::parse(args, ""));
        if options.has("-f -F") {
            let exports = args.first().filter(|_| is_export || options.has("-x"));
            let why = "an exported function runs without the functions that it calls";
            return exports.map_or(Ok(()), |arg| self.observer.opaque(why, arg.span));
        }
        if options.has("-p") && options.operands.iter().all(|arg| is_name(&arg.text)) {
            return Ok(());
        }
        let (evaluates, makes_array, transforms) = (
            options.has("-n -i"),
            options.has("-a -A"),
            options.has("-n -i -l -u -A"),
        );
        let is_local =
            !self.functions.is_empty() && !is_export && builtin != "readonly" && !options.has("-g");
        let has_unknown_options = options.are_computed();
        let reach = if is_export || options.has("-x") {
            Reach::Programs
        } else {
            Reach::Shell
        };
        for arg in options.operands {
            // References and integers evaluate what they are given. An array parses and expands a value like `(…)`.
            let may_be_array = !is_export || makes_array;
            let may_be_list = arg.loose
                || arg
                    .text
                    .split_once('=')
                    .is_some_and(|(_, value)| value.starts_with(['(', UNKNOWN]));
            if (!is_export && evaluates) || (may_be_array && may_be_list) || has_unknown_options {
                self.observer
                    .opaque("a variable's value is evaluated as code", arg.span)?;
            }
            if is_local && let Some(function) = self.functions.last_mut() {
                function.shadowed.push(
                    self.scope
                        .save(arg.text.split(['=', '+']).next().unwrap_or_default()),
                );
            }
            match arg.text.split_once('=') {
                Some((name, value)) => {
                    let appended_to = name.strip_suffix('+');
                    let is_plain = appended_to.is_none() && !transforms;
                    let value = match arg.elements.as_deref() {
                        _ if !is_plain => Items::unknown(),
                        Some(elements) => elements.into(),
                        None => Items::one(value, arg.marks.clone()),
                    };
                    self.store_as(
                        &arg.with_text(appended_to.unwrap_or(name)),
                        Some(value),
                        reach,
                    )?;
                }
                None => {
                    let value = self.variable(&arg.text).filter(|_| !is_local);
                    let value = value.map(|value| {
                        if self.afford_items(&value) {
                            value
                        } else {
                            Items::unknown()
                        }
                    });
                    let value = value.or_else(|| self.scope.frame.uncertain.then(Items::unknown));
                    self.store_as(arg, value, reach)?;
                }
            }
        }
        Ok(())
    }

    fn store(&mut self, name: &Arg, value: Items) -> Flow {
        self.store_as(name, Some(value), Reach::Shell)
    }

    /// Assigns to a name that a builtin got as an argument.
    fn store_as(&mut self, name: &Arg, value: Option<Items>, reach: Reach) -> Flow {
        if is_name(&name.text) {
            return self.assign(&name.text, value, reach, name.span);
        }
        self.observer.opaque(NAMES_CODE, name.span)?;
        // As in `export $(cat .env)`.
        self.scope.frame.uncertain |= name.text.contains(UNKNOWN);
        self.expand_subscripts(&name.text, name.span)
    }

    /// `printf -v NAME` and `wait -p NAME`.
    fn stores_by_option(&mut self, option: &str, args: &[Arg]) -> Flow {
        let options = Options::parse(args, option);
        let may_assign = match options.operands {
            [first, ..] if could_be_option(first) || first.loose => true,
            [format, _, ..] => may_count(&format.text),
            _ => false,
        };
        if may_assign || options.are_computed() {
            self.observer.opaque(NAMES_CODE, Arg::join(args).span)?;
        }
        let Some(name) = options.values(option).last() else {
            return Ok(());
        };
        let printed =
            printf(options.operands).filter(|text| option == "-v" && self.afford(text.len()));
        self.store(
            &name,
            printed.map_or_else(Items::unknown, |text| Items::one(text, Marks::default())),
        )
    }

    fn read(&mut self, options: &Options<'_>, naming_option: &str, default: &Arg) -> Flow {
        if options.has("-C") || options.are_computed() {
            self.observer.opaque(NAMES_CODE, default.span)?;
        }
        let mut names: Vec<Arg> = options
            .values(naming_option)
            .chain(options.operands.iter().cloned())
            .collect();
        self.note_guard();
        let input = Rc::clone(&self.input);
        let is_followed =
            self.stance == Stance::Likely && !input.approximate && self.afford(input.text.len());
        // All the lines stand in for the one that a loop reads at a time.
        let mut rest = Some(input.text.as_str())
            .filter(|_| is_followed)
            .map(str::trim)
            .unwrap_or_default();
        let value = |text: &str| {
            Items::one(
                if text.is_empty() { UNKNOWN_TEXT } else { text },
                input.marks.clone(),
            )
        };
        let Some(last) = names.pop() else {
            self.note_assignment(&default.text, Some(&Items::unknown()));
            self.scope.set(&default.text, Some(value(rest)), false);
            return Ok(());
        };
        if options.has("-a") && !rest.is_empty() && self.afford(rest.len() * STEP_COST) {
            let fields = rest.split_whitespace().map(str::to_owned).collect();
            return self.store(&last, Items::new(fields, input.marks.clone()));
        }
        for name in &names {
            let (field, others) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            self.store(name, value(field))?;
            rest = others.trim_start();
        }
        self.store(&last, value(rest))
    }

    fn set(&mut self, args: &[Arg], span: Span) -> Flow {
        let options = Options::parse_for_shell(args, "-o +o");
        self.scope.frame.uncertain |= options.turns_on("-u", "nounset");
        self.scope.frame.exports_all |= options.turns_on("-a", "allexport");
        if options.changes_parsing()
            || (!options.has_end_marker && options.operands.first().is_some_and(could_be_option))
        {
            self.observer
                .opaque("a shell option changes what later words mean", span)?;
        }
        if options.has_end_marker || !options.operands.is_empty() {
            self.scope.frame.positional = Some(options.operands.into());
        }
        Ok(())
    }

    fn shift(&mut self, args: &[Arg]) {
        let count = args
            .first()
            .map_or(Some(1), |count| count.text.parse::<usize>().ok());
        let all = self
            .scope
            .frame
            .positional
            .take()
            .filter(|all| self.afford_items(all));
        self.scope.frame.positional = all.zip(count).and_then(|(all, count)| {
            let (dropped, kept) = all.texts.split_at_checked(count)?;
            dropped
                .iter()
                .all(|text| !text.contains(UNKNOWN))
                .then(|| Items::new(kept.into(), all.marks.clone()))
        });
    }

    /// `test -v NAME` evaluates a subscript in the name, and unknown words could spell both.
    fn test_builtin(&mut self, args: &[Arg]) -> Flow {
        self.note_guard();
        if let Some(loose) = args.iter().find(|arg| arg.loose && arg.text != "]") {
            self.observer
                .opaque("an unquoted word in a test could be any test", loose.span)?;
        }
        for pair in args.windows(2) {
            let is_name_test = pair[0].text == "-v"
                || (could_be_option(&pair[0]) && pair[1].text.contains(['[', UNKNOWN]));
            if is_name_test {
                self.tests_name(&pair[1])?;
            }
        }
        Ok(())
    }

    fn unset(&mut self, args: &[Arg]) -> Flow {
        let options = Options::parse(args, "");
        let names_functions = options.has("-f") || options.are_computed();
        for name in options.operands {
            // Calls that were judged as the function's may now reach a program, in a loop or in another function.
            if names_functions || self.scope.function(&name.text).is_some() {
                self.observer
                    .opaque("removing a function changes what its name runs", name.span)?;
                self.scope.define(&name.text, None, false);
            }
            if !names_functions {
                self.store_as(name, None, Reach::Shell)?;
            }
        }
        Ok(())
    }
}

fn could_be_option(arg: &Arg) -> bool {
    !arg.is_known() && arg.text.starts_with([UNKNOWN, '-', '*', '?', '['])
}

/// Whether a `printf` format may hold `%n`, which assigns to the variable that its argument names.
fn may_count(format: &str) -> bool {
    let is_modifier = |character| "-+ #'.*0123456789hjlLtz".contains(character);
    format.contains(UNKNOWN)
        || format
            .split('%')
            .skip(1)
            .any(|it| it.trim_start_matches(is_modifier).starts_with('n'))
}

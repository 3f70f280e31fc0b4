//! Builtins that change what later commands mean.

use std::rc::Rc;

use super::budget::STEP_COST;
use super::observer::{Flow, NAME_IS_CODE, Reach};
use super::print::{format_may_assign, printf};
use super::shell_value::Value;
use super::tracer::{Mode, Tracer};
use crate::policy::path;
use crate::policy::programs::{Grammar, Options};
use crate::policy::syntax::Span;
use crate::policy::value::{Arg, UNKNOWN, UNKNOWN_TEXT};

/// A directory with a longer path counts as unknown, because every relative operand is joined to
/// it.
const MAX_DIRECTORY_BYTES: usize = 512;

/// A builtin that stores what it reads.
struct Reader {
    valued_options: &'static str,
    /// The option whose value names a variable to store in, if there is one.
    variable_option: &'static str,
    default_variable: &'static str,
}

const READ: Reader = Reader {
    valued_options: "-a -d -i -n -N -p -t -u",
    variable_option: "-a",
    default_variable: "REPLY",
};
const MAPFILE: Reader = Reader {
    valued_options: "-d -n -O -s -u -C -c",
    variable_option: "",
    default_variable: "MAPFILE",
};

impl Tracer<'_> {
    /// If `name` is one of these builtins, follows what it changes. `args` are those after it.
    pub(super) fn builtin(&mut self, name: &Arg, args: &[Arg], span: Span) -> Flow {
        if self.grammar == Grammar::Cmd {
            return self.cmd_builtin(&name.text.to_ascii_lowercase(), args, span);
        }
        match name.text.as_str() {
            "alias" => self.alias(args, span)?,
            "cd" | "pushd" => self.cd(args),
            // Shell functions that activate an environment, and so may set any variable.
            "conda" | "mamba" | "micromamba" | "module" | "nvm" | "workon" => {
                self.scope.frame.unset_is_unknown = true;
            }
            "declare" | "export" | "local" | "readonly" | "typeset" => {
                self.declare(&name.text, args)?;
            }
            "getopts" => self.getopts(args)?,
            "let" => self.let_builtin(args)?,
            "mapfile" | "readarray" => self.read(&MAPFILE, args, name.span)?,
            "popd" => self.scope.frame.directory = None,
            "printf" => self.printf_builtin(args)?,
            "read" => self.read(&READ, args, name.span)?,
            "set" => self.set(args, span)?,
            "shift" => self.scope.frame.positional = self.shifted_positional(args),
            "sleep" => self.note_recursion_guard(),
            "test" | "[" => self.test_builtin(args)?,
            "unset" => self.unset(args)?,
            "wait" => self.wait(args)?,
            _ => {}
        }
        Ok(())
    }

    fn cmd_builtin(&mut self, name: &str, args: &[Arg], span: Span) -> Flow {
        let is_switch = |arg: &&Arg| arg.text.len() == 2 && arg.text.starts_with('/');
        let switch_count = args.iter().take_while(is_switch).count();
        let operand = Arg::join(&args[switch_count..]).text;
        match name {
            "cd" | "chdir" | "pushd" => self.change_directory(&operand.replace('\\', "/")),
            "set" => match operand.split_once('=') {
                // `set /a` can assign several variables in one expression.
                Some(_) if switch_count > 0 => self.observer.opaque(NAME_IS_CODE, span)?,
                Some((variable, text)) => {
                    let variable = variable.to_ascii_uppercase();
                    self.assign(&variable, Some(Value::plain(text)), Reach::Programs, span)?;
                }
                None if operand.contains(UNKNOWN) => self.observer.opaque(NAME_IS_CODE, span)?,
                None => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn alias(&mut self, args: &[Arg], span: Span) -> Flow {
        if self.mode == Mode::Certain {
            return self.observer.opaque("an alias renames commands", span);
        }
        for arg in args {
            if let Some((name, replacement)) = arg.text.split_once('=') {
                self.scope
                    .aliases
                    .insert(name.to_owned(), replacement.into());
            }
        }
        Ok(())
    }

    fn cd(&mut self, args: &[Arg]) {
        let target = match Options::parse(args, "").operands.first() {
            Some(target) if target.text == "-" => self.variable("OLDPWD"),
            Some(target) if target.may_expand => None,
            Some(target) => Some(Value::plain(&target.text)),
            None => self.variable("HOME"),
        };
        let old = Value::plain(self.scope.directory().unwrap_or(UNKNOWN_TEXT));
        self.scope.set("OLDPWD", Some(old));
        match target {
            Some(target) => self.change_directory(target.text()),
            None => self.scope.frame.directory = None,
        }
    }

    pub(super) fn change_directory(&mut self, target: &str) {
        if target.is_empty() {
            return;
        }
        if target.len() > MAX_DIRECTORY_BYTES {
            self.scope.frame.directory = None;
            return;
        }
        let path = path::resolve(self.scope.directory(), target);
        let is_known = path::is_absolute(&path)
            && !path.contains(UNKNOWN)
            && path.len() <= MAX_DIRECTORY_BYTES;
        self.scope.frame.directory = is_known.then(|| path.into());
    }

    fn getopts(&mut self, args: &[Arg]) -> Flow {
        match Options::parse(args, "").operands {
            // It may split, and so supply the variable's name too.
            [letters, ..] if !letters.is_known() => {
                self.observer.opaque(NAME_IS_CODE, letters.span)
            }
            [_letters, variable, ..] => self.store(variable, Value::unknown()),
            _ => Ok(()),
        }
    }

    fn let_builtin(&mut self, expressions: &[Arg]) -> Flow {
        for expression in expressions {
            if !expression.is_known() {
                self.observer.opaque(NAME_IS_CODE, expression.span)?;
            }
            self.evaluate(&expression.text, expression.span)?;
        }
        Ok(())
    }

    fn printf_builtin(&mut self, args: &[Arg]) -> Flow {
        let options = Options::parse(args, "-v");
        self.report_hidden_assignment(&options, args)?;
        let Some(variable) = options.values("-v").last() else {
            return Ok(());
        };
        let value = match printf(options.operands) {
            Some(text) if self.budget.afford(text.len()) => Value::plain(text),
            _ => Value::unknown(),
        };
        self.store(&variable, value)
    }

    fn wait(&mut self, args: &[Arg]) -> Flow {
        let options = Options::parse(args, "-p");
        self.report_hidden_assignment(&options, args)?;
        if let Some(variable) = options.values("-p").last() {
            self.store(&variable, Value::unknown())?;
        }
        Ok(())
    }

    /// Reports arguments of `printf` or `wait` that could assign to a variable that we cannot name.
    fn report_hidden_assignment(&mut self, options: &Options<'_>, args: &[Arg]) -> Flow {
        let operands_may_assign = match options.operands {
            [first, ..] if could_be_option(first) || first.may_expand => true,
            [format, _, ..] => format_may_assign(&format.text),
            _ => false,
        };
        if operands_may_assign || options.are_computed() {
            self.observer.opaque(NAME_IS_CODE, Arg::join(args).span)?;
        }
        Ok(())
    }

    fn read(&mut self, reader: &Reader, args: &[Arg], name_span: Span) -> Flow {
        let options = Options::parse(args, reader.valued_options);
        // `mapfile -C` runs a callback.
        if options.has("-C") || options.are_computed() {
            self.observer.opaque(NAME_IS_CODE, name_span)?;
        }
        let mut variables: Vec<Arg> = options.values(reader.variable_option).collect();
        variables.extend_from_slice(options.operands);
        self.note_recursion_guard();
        let input = Rc::clone(&self.input);
        // All the lines stand in for the one that a loop reads at a time.
        let mut unread = self.followed_text(&input).unwrap_or_default().trim();
        let value_of = |field: &str| {
            let text = if field.is_empty() {
                UNKNOWN_TEXT
            } else {
                field
            };
            Value::scalar(text, input.taint.clone())
        };
        let Some((last, earlier)) = variables.split_last() else {
            self.note_numeric_assignment(reader.default_variable, &Value::unknown());
            self.scope
                .set(reader.default_variable, Some(value_of(unread)));
            return Ok(());
        };
        if options.has("-a") && !unread.is_empty() && self.budget.afford(unread.len() * STEP_COST) {
            let fields = unread.split_whitespace().map(str::to_owned).collect();
            return self.store(last, Value::array(fields, input.taint.clone()));
        }
        // Each variable gets a field, and the last one all that remains.
        for variable in earlier {
            let (field, rest) = unread
                .split_once(char::is_whitespace)
                .unwrap_or((unread, ""));
            self.store(variable, value_of(field))?;
            unread = rest.trim_start();
        }
        self.store(last, value_of(unread))
    }

    fn set(&mut self, args: &[Arg], span: Span) -> Flow {
        let options = Options::parse_for_shell(args, "-o +o");
        self.scope.frame.unset_is_unknown |= options.turns_on("-u", "nounset");
        self.scope.frame.exports_all |= options.turns_on("-a", "allexport");
        let may_have_more_options =
            !options.has_end_marker && options.operands.first().is_some_and(could_be_option);
        if options.changes_parsing() || may_have_more_options {
            let why = "a shell option changes what later words mean";
            self.observer.opaque(why, span)?;
        }
        if options.has_end_marker || !options.operands.is_empty() {
            self.scope.frame.positional = Some(Value::from_args(options.operands));
        }
        Ok(())
    }

    /// The positional parameters after `shift ARGS`, if they can be known.
    fn shifted_positional(&mut self, args: &[Arg]) -> Option<Value> {
        let all = self.scope.frame.positional.as_ref()?;
        if !self.budget.afford_texts(&all.texts) {
            return None;
        }
        let count = match args.first() {
            Some(count) => count.text.parse().ok()?,
            None => 1,
        };
        let (dropped, kept) = all.texts.split_at_checked(count)?;
        // An unknown word may be several.
        if dropped.iter().any(|text| text.contains(UNKNOWN)) {
            return None;
        }
        Some(Value::array(kept.into(), all.taint.clone()))
    }

    /// `test -v NAME` evaluates a subscript in the name, and unknown words could spell both.
    fn test_builtin(&mut self, args: &[Arg]) -> Flow {
        self.note_recursion_guard();
        if let Some(unquoted) = args.iter().find(|arg| arg.may_expand && arg.text != "]") {
            let why = "an unquoted word in a test could be any test";
            self.observer.opaque(why, unquoted.span)?;
        }
        for (operator, operand) in args.iter().zip(args.iter().skip(1)) {
            let may_have_subscript = || operand.text.contains(['[', UNKNOWN]);
            if operator.text == "-v" || (could_be_option(operator) && may_have_subscript()) {
                self.test_is_set(operand)?;
            }
        }
        Ok(())
    }
}

/// Whether a word that is not known could expand to one that begins with a dash.
fn could_be_option(arg: &Arg) -> bool {
    !arg.is_known() && arg.text.starts_with([UNKNOWN, '-', '*', '?', '['])
}

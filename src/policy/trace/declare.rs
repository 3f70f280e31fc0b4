//! `declare` and its kin, `unset`, and how any builtin assigns to a variable that it is told of.

use super::observer::{Flow, NAME_IS_CODE, Reach, VALUE_IS_CODE};
use super::shell_value::Value;
use super::tracer::Tracer;
use crate::policy::programs::Options;
use crate::policy::syntax::is_name;
use crate::policy::value::{Arg, UNKNOWN};

/// What a declaring builtin and its options do to each variable that they are given.
struct Declaration {
    reach: Reach,
    is_local: bool,
    /// The value is evaluated, as that of a reference or an integer is.
    may_evaluate: bool,
    /// A value like `(…)` is parsed and expanded as an array's elements.
    may_be_array: bool,
    /// What is stored is not the value as it is written.
    transforms: bool,
}

impl Declaration {
    /// Whether declaring `operand` could run code that is in its value.
    fn may_run_code(&self, operand: &Arg) -> bool {
        let value = operand
            .text
            .split_once('=')
            .map_or("", |(_name, value)| value);
        let may_be_list = operand.may_expand || value.starts_with(['(', UNKNOWN]);
        self.may_evaluate || (self.may_be_array && may_be_list)
    }
}

impl Tracer<'_> {
    /// Follows `declare`, `export`, `local`, `readonly` or `typeset`.
    pub(super) fn declare(&mut self, builtin: &str, args: &[Arg]) -> Flow {
        let options = Options::parse(args, "");
        let is_export = builtin == "export";
        let exports = is_export || options.has("-x");
        if options.has("-f -F") {
            if exports && let Some(first) = args.first() {
                let why = "an exported function runs without the functions that it calls";
                self.observer.opaque(why, first.span)?;
            }
            return Ok(());
        }
        let only_prints =
            options.has("-p") && options.operands.iter().all(|arg| is_name(&arg.text));
        if only_prints {
            return Ok(());
        }
        let is_global = is_export || builtin == "readonly" || options.has("-g");
        let declaration = Declaration {
            reach: if exports {
                Reach::Programs
            } else {
                Reach::Shell
            },
            is_local: !is_global && !self.call_stack.is_empty(),
            may_evaluate: (!is_export && options.has("-n -i")) || options.are_computed(),
            may_be_array: !is_export || options.has("-a -A"),
            transforms: options.has("-n -i -l -u -A"),
        };
        for operand in options.operands {
            self.declare_one(&declaration, operand)?;
        }
        Ok(())
    }

    /// `operand` is `name`, `name=value` or `name+=value`.
    fn declare_one(&mut self, declaration: &Declaration, operand: &Arg) -> Flow {
        if declaration.may_run_code(operand) {
            self.observer.opaque(VALUE_IS_CODE, operand.span)?;
        }
        if declaration.is_local
            && let Some(function) = self.call_stack.last_mut()
        {
            let name = operand.text.split(['=', '+']).next().unwrap_or_default();
            function.shadowed.push(self.scope.save(name));
        }
        let Some((target, text)) = operand.text.split_once('=') else {
            let value = self.value_kept_by(declaration, &operand.text);
            return self.assign_by_argument(operand, value, declaration.reach);
        };
        let value = if declaration.transforms || target.ends_with('+') {
            Value::unknown()
        } else if let Some(elements) = &operand.elements {
            Value::from_args(elements)
        } else {
            Value::scalar(text, operand.taint.clone())
        };
        let name = operand.with_text(target.strip_suffix('+').unwrap_or(target));
        self.assign_by_argument(&name, Some(value), declaration.reach)
    }

    /// What a variable holds once it is declared without a value. A local one starts out unset.
    fn value_kept_by(&mut self, declaration: &Declaration, name: &str) -> Option<Value> {
        let old = if declaration.is_local {
            None
        } else {
            self.variable(name)
        };
        match old {
            Some(old) if self.budget.afford_texts(&old.texts) => Some(old),
            None if !self.scope.frame.unset_is_unknown => None,
            _ => Some(Value::unknown()),
        }
    }

    pub(super) fn unset(&mut self, args: &[Arg]) -> Flow {
        let options = Options::parse(args, "");
        let names_functions = options.has("-f") || options.are_computed();
        for name in options.operands {
            // Calls that were judged as the function's may now reach a program, in a loop or in
            // another function.
            if names_functions || self.scope.function(&name.text).is_some() {
                let why = "removing a function changes what its name runs";
                self.observer.opaque(why, name.span)?;
                self.scope.remove_function(&name.text);
            }
            if !names_functions {
                self.assign_by_argument(name, None, Reach::Shell)?;
            }
        }
        Ok(())
    }

    /// Stores a builtin's result in the variable that one of its arguments names.
    pub(super) fn store(&mut self, name: &Arg, value: Value) -> Flow {
        self.assign_by_argument(name, Some(value), Reach::Shell)
    }

    /// Assigns to a name that a builtin got as an argument, and that may be computed or have a
    /// subscript.
    fn assign_by_argument(&mut self, name: &Arg, value: Option<Value>, reach: Reach) -> Flow {
        if is_name(&name.text) {
            return self.assign(&name.text, value, reach, name.span);
        }
        self.observer.opaque(NAME_IS_CODE, name.span)?;
        // As in `export $(cat .env)`.
        self.scope.frame.unset_is_unknown |= name.text.contains(UNKNOWN);
        self.expand_subscripts(&name.text, name.span)
    }
}

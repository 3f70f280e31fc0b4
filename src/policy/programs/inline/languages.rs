//! Interpreters that take code inline, and how each language starts a command.

/// Ways to quote that use a word and delimiters of the writer's choice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum QuoteOperators {
    None,
    /// `q(…)`, `qx{…}`, `s/…/…/` and the like.
    Perl,
    /// `%x(…)`.
    Ruby,
}

pub(in crate::policy) struct Language {
    pub(super) programs: &'static str,
    /// The word that must come first, as in `deno eval`.
    pub(super) subcommand: &'static str,
    /// Options whose value is code; if empty, the first operand is.
    pub(super) code_options: &'static str,
    /// Options that take a value.
    pub(super) valued_options: &'static str,
    /// Options with which it reads no code from standard input.
    pub(super) no_input_options: &'static str,
    /// Functions that always start a command.
    pub(super) calls: &'static str,
    /// Functions with everyday names, which count only if the code mentions one of `modules`.
    pub(super) module_calls: &'static str,
    pub(super) modules: &'static str,
    /// Functions that run a string as code of the same language.
    pub(super) evaluators: &'static str,
    pub(super) comment_start: &'static str,
    /// Quotes inside which `$name` or `${…}` is replaced.
    pub(super) interpolating_quotes: &'static str,
    pub(super) quote_operators: QuoteOperators,
    /// Text in backticks is a shell command.
    pub(super) backticks_run: bool,
    pub(super) has_regex_literals: bool,
    /// `print | "command"` and `"command" | getline`.
    pub(super) pipes_strings: bool,
}

/// What most of the languages have in common.
const SCRIPTING: Language = Language {
    programs: "",
    subcommand: "",
    code_options: "-e -E",
    valued_options: "-e -E -I -M -m -i? -F?",
    no_input_options: "-h -v -V --help --version",
    calls: "system exec readpipe",
    module_calls: "",
    modules: "",
    evaluators: "eval",
    comment_start: "#",
    interpolating_quotes: "\"`",
    quote_operators: QuoteOperators::None,
    backticks_run: true,
    has_regex_literals: true,
    pipes_strings: false,
};

const JAVASCRIPT: Language = Language {
    programs: "node bun tsx",
    code_options: "-e -p -pe --eval --print",
    valued_options: "-e -p -pe -r --eval --print --require --import --input-type",
    no_input_options: "-h -v --help --version --run --test",
    calls: "execSync execFileSync spawnSync",
    module_calls: "exec execFile spawn",
    modules: "child_process Bun. Deno.",
    comment_start: "//",
    interpolating_quotes: "`",
    backticks_run: false,
    ..SCRIPTING
};

/// Functions, in any of the languages, whose string arguments are only searched for or put in a
/// match's place.
pub(super) const SEARCHING_CALLS: &str = "\
    count endswith endsWith findall finditer gsub includes indexOf match preg_match preg_replace \
    RegExp replace replaceAll search startswith startsWith str_replace sub subn";
/// Those whose string arguments are only printed or written to a file that is already chosen.
pub(super) const WRITING_CALLS: &str = "echo log print printf puts say write write_text";

/// Interpreters whose code is not looked into, and which run their standard input.
pub(super) const OTHER_INTERPRETERS: &str = "\
    clickhouse-client deno duckdb ed ex expect gdb ghci ipython irb jshell julia mariadb mongo \
    mongosh mysql osascript psql py r redis-cli sftp sqlcmd sqlite3 sqlplus tclsh ts-node";

pub(super) const LANGUAGES: &[Language] = &[
    Language {
        programs: "perl",
        quote_operators: QuoteOperators::Perl,
        ..SCRIPTING
    },
    Language {
        programs: "ruby",
        valued_options: "-e -I -r -C",
        calls: "system exec spawn popen capture2 capture3",
        quote_operators: QuoteOperators::Ruby,
        ..SCRIPTING
    },
    Language {
        programs: "lua",
        valued_options: "-e -l",
        calls: "execute popen",
        comment_start: "--",
        interpolating_quotes: "",
        backticks_run: false,
        has_regex_literals: false,
        ..SCRIPTING
    },
    Language {
        programs: "php",
        code_options: "-r",
        valued_options: "-r -d -c",
        no_input_options: "-f -h -i -m -S -v --help --version",
        calls: "system exec shell_exec passthru popen proc_open",
        has_regex_literals: false,
        ..SCRIPTING
    },
    Language {
        programs: "python pypy",
        code_options: "-c",
        valued_options: "-c -m -W -X",
        no_input_options: "-h -m -V --help --version",
        calls: "system popen execl execlp execv execvp spawn create_subprocess_shell \
            create_subprocess_exec",
        module_calls: "run call check_call check_output Popen getoutput getstatusoutput",
        modules: "subprocess",
        evaluators: "eval exec",
        interpolating_quotes: "",
        backticks_run: false,
        has_regex_literals: false,
        ..SCRIPTING
    },
    JAVASCRIPT,
    Language {
        programs: "deno",
        subcommand: "eval",
        code_options: "",
        valued_options: "--ext",
        module_calls: "exec execFile spawn Command run",
        ..JAVASCRIPT
    },
    Language {
        programs: "rscript",
        valued_options: "-e",
        calls: "system system2",
        interpolating_quotes: "",
        backticks_run: false,
        has_regex_literals: false,
        ..SCRIPTING
    },
    Language {
        programs: "awk",
        code_options: "",
        valued_options: "-F -v -f",
        no_input_options: "-f --help --version",
        calls: "system",
        interpolating_quotes: "",
        backticks_run: false,
        pipes_strings: true,
        ..SCRIPTING
    },
];

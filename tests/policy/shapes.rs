//! Lines that can be made any length, each aimed at something that could take more than linear
//! time, or much memory.

/// A name, and the parts of the line: an opening, a piece to repeat, a middle, a second piece to
/// repeat, a closing.
pub type Shape = (&'static str, [&'static str; 5]);

const fn repeat(
    name: &'static str,
    opening: &'static str,
    piece: &'static str,
    closing: &'static str,
) -> Shape {
    (name, [opening, piece, "", "", closing])
}

/// Lines that must be allowed, up to the length at which they are too large to check.
pub const HARMLESS: &[Shape] = &[
    repeat("commands", "", "echo a; ", ""),
    repeat("lines", "", "ls -l\n", ""),
    repeat("conditions", "", "a && ", "a"),
    repeat("pipeline", "echo a", " | cat", ""),
    repeat("operands", "rm -rf ", "a/b ", ""),
    repeat("flags", "rm -", "rf", " a"),
    repeat("quoted braces", "echo '", "{", "'"),
    repeat("bare braces", "echo ", "{", ""),
    repeat("brace groups", "echo ", "{a,b}", ""),
    repeat("quoted JSON", "curl -d \"", "{\\\"a\\\":[", "\""),
    repeat("substitutions", "echo \"", "$(a) ", "\""),
    repeat("backticks", "echo ", "`a` ", ""),
    repeat(
        "here-document",
        "cat > f <<'E'\n",
        "fn main() { it's\n",
        "E\n",
    ),
    repeat(
        "expanding here-document",
        "cat > f <<E\n",
        "$a ${b:-c} {\n",
        "E\n",
    ),
    repeat("here-documents", "", "cat <<E\nx\nE\n", ""),
    repeat("script on input", "bash <<'E'\n", "ls -l\n", "E\n"),
    repeat(
        "inline code",
        "python3 - <<'E'\n",
        "os.system('ls')\n",
        "E\n",
    ),
    repeat("doubling variable", "a=xx; ", "a=$a$a; ", "echo $a"),
    repeat("growing array", "", "a+=(x); ", ""),
    repeat("directories", "", "cd a; rm -rf b; ", ""),
    repeat("redirections", "ls ", ">a ", ""),
    repeat("find actions", "find . ", "-exec ls {} + ", ""),
    repeat("array elements", "a=(x); ", "a[1]=y; a+=(z); ", ""),
    repeat("local variables", "f() { ", "local a=1; ", "}; f"),
    repeat(
        "inline variables",
        "python3 -c '",
        "c = \"ls\"; os.system(c); ",
        "'",
    ),
    repeat("wrapper options", "docker run ", "-e a --rm ", "image"),
    (
        "big variable, often trimmed",
        ["a=", "x", "; ", "echo ${a%*y*}; ", ""],
    ),
    repeat("commands in options", "git ", "-c core.pager=cat ", "log"),
    repeat("listings", "", "ls | xargs rm -rf; ", ""),
    repeat("prompts", "", "PS4='$(date) '; ", ""),
    repeat("continuations", "a", "\\\n", ""),
    (
        "big variable, often used",
        ["a='", "x ", "'; ", "echo $a; ", ""],
    ),
    (
        "big separator, often used",
        ["IFS='", "x", "'; ", "echo $a; ", ""],
    ),
    (
        "big function, often called",
        ["f() { ", "ls; ", "}; ", "f; ", ""],
    ),
    (
        "big alias, often used",
        ["alias f='", "ls; ", "'; ", "f; ", ""],
    ),
    ("big loop", ["for i in ", "a ", "; do ", "ls; ", "done"]),
    (
        "big input, often read",
        ["{ ", "cat | a; ", "} <<E\n", "text\n", "E\n"],
    ),
    (
        "many variables, many subshells",
        ["", "a=1 ", "; ", "(b=1); ", ""],
    ),
    (
        "many arguments, often shifted",
        ["set -- ", "a ", "; ", "shift; ", ""],
    ),
    (
        "big variable, often exported",
        ["a=", "x", "; ", "export a; ", ""],
    ),
    (
        "many options, many names",
        ["declare ", "-r ", "", "a=1 ", ""],
    ),
    (
        "many doubtful values",
        ["a=1; b && a=2; ", "echo $(echo $a); ", "", "", ""],
    ),
    ("big format", ["printf '%s", "x", "' ", "a ", "| cat"]),
    (
        "big template",
        ["echo '", "a\n", "' | xargs -I{} ls ", "{} ", ""],
    ),
    (
        "big redirection, many commands",
        ["{ ", "ls; ", "} > ", "a/", "b"],
    ),
];

/// Lines that may be refused, but only quickly.
pub const HOSTILE: &[Shape] = &[
    ("nested substitutions", ["", "$(", "a", ")", ""]),
    ("nested subshells", ["", "( ", "a", " )", ""]),
    ("nested parentheses", ["", "(", "a", ") ", ""]),
    ("nested groups", ["", "{ ", "a", "; }", ""]),
    ("nested arithmetic", ["", "$((", "1", ") )", ""]),
    ("nested parameters", ["echo ", "\"${a:-", "b", "}\"", ""]),
    ("nested subscripts", ["", "a[$(", "b", ")]", ""]),
    ("nested arrays", ["", "a=(", "b", ")", ""]),
    ("nested braces", ["echo ", "{a,", "b", "}", ""]),
    (
        "nested loops",
        ["", "for i in a b c; do ", "ls", "; done", ""],
    ),
    ("nested functions", ["", "f() { ", "ls", "; }", ""]),
    repeat("nested here-documents", "", "cat <<E\n$(", ""),
    repeat("nested shells on input", "", "sh <<E\n", ""),
    repeat("unclosed parentheses", "", "(", ""),
    repeat("unclosed brackets", "", "a[ ;", ""),
    repeat("errors in a remote script", "ssh h '", "a[ $(( \n", "'"),
    repeat("evals", "", "eval ", "ls"),
    repeat("wrappers", "", "env ", "ls"),
    repeat("coprocesses", "", "coproc ", "ls"),
    repeat("negations", "", "! time ", "ls"),
    repeat("self-evaluation", "a='eval $a; eval $a'; ", "eval $a; ", ""),
    repeat(
        "self-assigning prompt",
        "a='$(PS4=$a; PS4=$a)'; ",
        "PS4=$a; ",
        "",
    ),
    (
        "big script, often read",
        ["{ ", "sh; ", "} <<E\n", "ls\n", "E\n"],
    ),
];

/// Lines that take the most memory for their length, each in a different structure.
pub const DENSE: &[Shape] = &[
    repeat("tiny commands", "", "a;", ""),
    repeat("tiny commands in a group", "{ ", "a;", "}"),
    repeat("tiny commands before a document", "a <<E;", "a;", "\nE\n"),
    repeat("tiny pipeline", "", "a|", "a"),
    repeat("tiny subshells", "{ ", "(a);", "}"),
    repeat("tiny case", "case a in ", "a);;", "esac"),
    repeat("tiny operands", "rm ", "a ", ""),
    repeat("tiny operands and input", "cat <f ", "a ", ""),
    repeat("tiny operands of wrappers", "eval xargs env ", "a ", ""),
    repeat("tiny loop", "for i in ", "a ", "; do :; done"),
    repeat("tiny elements", "a=(", "a ", ")"),
    repeat("tiny parts", "echo ", "a''", ""),
    repeat("tiny parameters", "echo ", "$a", ""),
    repeat("tiny backticks", "echo ", "``", ""),
    repeat("tiny redirections", "a", ">a", ""),
    repeat("tiny documents", "a", "<<a", ""),
    repeat("tiny assignments", "", "a=\n", ""),
    repeat("tiny prefix assignments", "", "a= ", "a"),
    repeat("tiny functions", "", "f()(a)\n", ""),
    repeat("arithmetic assignments", "((", "a=", "1))"),
    repeat("letters of a wrapper", "env -", "v", " a"),
    repeat("switches", "del ", "/a", ""),
    repeat("commas", "echo {", ",", "}"),
    repeat("sequences", "echo ", "{a..z}{a..z} ", ""),
    repeat("fields", "a='", "a ", "'; rm $a $a $a"),
    repeat("fields in one word", "a='", "a ", "'; rm $a$a$a"),
    repeat("fields read", "read -a a <<E\n", "a ", "\nE\n"),
    repeat("items", "xargs rm <<E\n", "a ", "\nE\n"),
    repeat("tokens", "python3 - <<'E'\nos.system", "(", "\nE\n"),
    repeat("inline commands", "perl - <<'E'\n", "`a`", "\nE\n"),
    repeat("printed directories", "a=$(", "pwd;", ")"),
    repeat("commands of cmd", "cmd /c '", "a&", "'"),
    repeat("parameters in a prompt", "PS4='", "$a", "'"),
    repeat(
        "commands that evaluate themselves",
        "a='{ eval \"$a\";",
        "b;",
        "}'; eval \"$a\"",
    ),
    repeat("shell and commands", "{ sh;", "a;", "}"),
    repeat("copies of input", "cat ", "- ", "| cat | cat | sh"),
    (
        "empty items",
        ["echo '", "\n", "a' | xargs -I{} a ", "'' ", ""],
    ),
    (
        "arguments, often copied",
        ["set -- ", "a ", "; a ", "\"$@\"", ""],
    ),
    (
        "arguments, often kept",
        ["set -- ", "a ", "; ", "a+=(\"$@\");", ""],
    ),
];

pub fn line_of((_, [opening, first, middle, second, closing]): &Shape, bytes: usize) -> String {
    let count = bytes / (first.len() + second.len());
    [
        *opening,
        &first.repeat(count),
        middle,
        &second.repeat(count),
        closing,
    ]
    .concat()
}

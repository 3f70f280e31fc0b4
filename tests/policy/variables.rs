//! The names of variables, and patterns for them.

use terminald::policy::{Rules, is_variable_name, name_matches};

use crate::fixture::{compile, strings};

#[test]
fn a_wildcard_anywhere_matches_any_text() {
    for (pattern, name, matches) in [
        ("APP", "APP", true),
        ("APP", "APP_MODE", false),
        ("APP_*", "APP_MODE", true),
        ("APP_*", "APP_", true),
        ("APP_*", "MY_APP_MODE", false),
        ("*_LEVEL", "LOG_LEVEL", true),
        ("*_LEVEL", "LOG_LEVELS", false),
        ("APP_*_URL", "APP_DB_URL", true),
        ("APP_*_URL", "APP_URL", false),
        ("*", "ANY", true),
        ("*_DB_*", "APP_DB_URL", true),
        ("*_DB_*", "APP_DB", false),
        ("A*_B*_C", "A1_B2_B3_C", true),
        ("A*_B*_C*", "A_C_B", false),
        ("A*B*B", "AB", false),
        ("APP**", "APP_MODE", true),
    ] {
        assert_eq!(name_matches(pattern, name), matches, "{pattern} {name}");
        let policy = compile(Rules {
            allowlist: Some(Vec::new()),
            settable: strings(&[pattern]),
            ..Rules::default()
        });
        assert_eq!(policy.may_set(name, Some("1")), matches, "{pattern} {name}");
    }
}

#[test]
fn no_pattern_makes_a_variable_that_runs_code_settable() {
    let policy = compile(Rules {
        allowlist: Some(Vec::new()),
        settable: strings(&["*_ENV"]),
        ..Rules::default()
    });
    assert!(policy.may_set("NODE_ENV", Some("test")));
    assert!(!policy.may_set("BASH_ENV", Some("test")));
}

#[test]
fn a_name_is_ascii_letters_digits_and_underscores_with_no_digit_first() {
    for name in ["a", "_", "A_1"] {
        assert!(is_variable_name(name), "{name}");
    }
    for name in ["", "1A", "A-B", "A=", "É"] {
        assert!(!is_variable_name(name), "{name}");
    }
}

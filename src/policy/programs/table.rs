//! Reads the lists of names that the tables are made of.

use rustc_hash::FxHashMap;

/// A table's rows by name. The rows that share a name are in the table's order.
pub(super) type Index<Row> = FxHashMap<&'static str, Vec<&'static Row>>;

/// Whether `name` is one of the space-separated names in `list`.
pub(in crate::policy) fn list_has(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == name)
}

/// Indexes a table by each of the names in a row's list.
pub(super) fn index<Row>(
    rows: &'static [Row],
    names: impl Fn(&'static Row) -> &'static str,
) -> Index<Row> {
    let mut index = Index::default();
    for row in rows {
        for name in names(row).split_ascii_whitespace() {
            index.entry(name).or_default().push(row);
        }
    }
    index
}

/// Makes a map from a table in which each row gives a list of names and their one value.
pub(super) fn by_name<Value: Copy>(
    rows: &[(&'static str, Value)],
) -> FxHashMap<&'static str, Value> {
    let mut map = FxHashMap::default();
    for &(names, value) in rows {
        for name in names.split_ascii_whitespace() {
            map.insert(name, value);
        }
    }
    map
}

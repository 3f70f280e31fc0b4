//! The environment of one command.

use std::{collections::BTreeMap, sync::Arc};

use super::profile::{Profile, canonical_name};

/// A profile's environment with one command's changes on top.
pub struct Environment {
    profile: Arc<Profile>,
    /// `None` unsets.
    changes: BTreeMap<String, Option<String>>,
}

impl Environment {
    pub fn of(profile: Arc<Profile>) -> Self {
        Self {
            profile,
            changes: BTreeMap::new(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        match self.changes.get(name) {
            Some(changed) => changed.as_deref(),
            None => self.profile.environment.get(name).map(String::as_str),
        }
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.changes
            .insert(canonical_name(name), Some(value.into()));
    }

    pub fn unset(&mut self, name: &str) {
        self.changes.insert(canonical_name(name), None);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let configured = self.profile.environment.iter();
        let kept = configured.filter(|(name, _)| !self.changes.contains_key(*name));
        let changed = self
            .changes
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)));
        kept.chain(changed)
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// `NAME=value`, each followed by a NUL.
    pub fn to_block(&self) -> String {
        let mut block = String::with_capacity(2048);
        for (name, value) in self.iter() {
            block.extend([name, "=", value, "\0"]);
        }
        block
    }
}

//! Where a command's output goes: a bounded capture, a live feed, or a job's spool. Memory stays
//! flat in all three.

mod capture;
mod feed;
mod plain;
mod spool;

pub use capture::{Capture, Captured};
pub use feed::{FeedCutter, FeedReader, FeedWriter, feed};
pub use plain::Stripper;
pub use spool::{Spool, SpoolLimits, SpoolSpace};

/// One of a command's two outputs. Its number indexes the pairs that are kept per stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout = 0,
    Stderr = 1,
}

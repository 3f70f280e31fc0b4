//! The stretches of code that may be skipped or repeated: arms, loop bodies, what follows `&&`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Region {
    /// How many other regions enclose it.
    depth: usize,
    id: usize,
}

/// The regions that enclose the current command.
#[derive(Default)]
pub(super) struct Regions {
    open: Vec<Region>,
    last_id: usize,
}

impl Regions {
    pub fn enter(&mut self) {
        self.last_id += 1;
        self.open.push(Region {
            depth: self.depth(),
            id: self.last_id,
        });
    }

    pub fn leave(&mut self) {
        self.open.pop();
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn innermost(&self) -> Option<Region> {
        self.open.last().copied()
    }

    pub fn is_inside(&self, region: Region) -> bool {
        self.open.get(region.depth) == Some(&region)
    }
}

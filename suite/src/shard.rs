//! One share of a run that is split over several machines.

use std::{fmt, str::FromStr};

/// Share `I` of `N`, written `I/N` and counted from 1. Every numbered item belongs to exactly one of the `N`.
///
/// ```
/// let shard: mcp_assay::Shard = "2/3".parse()?;
/// assert_eq!((0..7).filter(|&item| shard.owns(item)).collect::<Vec<_>>(), [1, 4]);
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// The only share of a run that is not split.
    pub const WHOLE: Self = Self { index: 1, count: 1 };

    /// Whether the item at `position`, counted from 0, belongs to this share.
    pub fn owns(self, position: u64) -> bool {
        position % self.count == self.index - 1
    }

    /// How many of the first `items` belong to this share.
    pub fn share_of(self, items: u64) -> u64 {
        items / self.count + u64::from(items % self.count >= self.index)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self::WHOLE
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err("write it as I/N with I from 1 to N, such as 2/4".to_owned()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_share_that_exists_is_read() {
        for text in ["0/2", "3/2", "1/0", "1", "-1/2", "a/b"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}

//! Which version of an operator a file must ask for, and which runtimes have it.

use std::fmt;
use std::str::FromStr;

use super::kernel::{Instance, types};
use crate::{Graph, Node, Op, Quantization, Type};

/// A release of the runtime: major, minor and patch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release([u32; 3]);

impl Release {
    const fn named(name: &str) -> Self {
        let (mut numbers, mut part, mut rest) = ([0; 3], 0, name.as_bytes());
        while let [first, tail @ ..] = rest {
            match first {
                b'.' => part += 1,
                digit => numbers[part] = numbers[part] * 10 + (*digit - b'0') as u32,
            }
            rest = tail;
        }
        Self(numbers)
    }
}

/// From one to three numbers, as in `2.16` or `2.16.1`.
impl FromStr for Release {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let mut numbers = [0; 3];
        for (place, part) in name.split('.').enumerate() {
            *numbers.get_mut(place).ok_or(())? = part.parse().or(Err(()))?;
        }
        Ok(Self(numbers))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// A version of an operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version {
    /// What a file states.
    pub number: i32,
    /// The first runtime that has it.
    pub release: Release,
}

/// What makes an operator need a version. Types match whether or not they are quantized.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Need {
    Always,
    /// Only a source file that asks for it.
    Stated,
    /// The subject has one of these types.
    On(u64),
    /// The operand at this position has one of these types.
    Operand(usize, u64),
    /// Any operand or result has one of these types.
    Involves(u64),
    /// The subject has one of the first types, and the second operand one of the others.
    Mixes(u64, u64),
    /// An operand or a result has more axes than this.
    RankAbove(usize),
    When(fn(Instance<'_>) -> bool),
    All(&'static [Need]),
}

/// Whether the second operand has a scale for each channel.
pub(crate) const PER_CHANNEL: Need = Need::When(|x| is_per_axis(x.ty(1)));

/// Whether a float operator has 8-bit weights.
pub(crate) const HYBRID: Need = Need::Mixes(types::F32, types::I8);

pub(crate) fn is_per_axis(ty: &Type) -> bool {
    let quantization = ty.quantization.as_deref();
    matches!(quantization, Some(Quantization::PerAxis { .. }))
}

impl Need {
    fn holds(&self, x: Instance<'_>) -> bool {
        let among = |ty: &Type, set: u64| set & types::plain(ty.dtype) != 0;
        let on = |set| (x.graph.subject(x.node)).is_some_and(|v| among(x.graph.ty(v), set));
        match *self {
            Self::Always => true,
            Self::Stated => false,
            Self::On(set) => on(set),
            Self::Operand(position, set) => among(x.ty(position), set),
            Self::Involves(set) => x.types().any(|ty| among(ty, set)),
            Self::Mixes(subject, second) => on(subject) && among(x.ty(1), second),
            Self::RankAbove(rank) => x.rank() > rank,
            Self::When(condition) => condition(x),
            Self::All(needs) => needs.iter().all(|need| need.holds(x)),
        }
    }
}

/// One line of an operator's history.
#[derive(Debug)]
pub(crate) struct Revision {
    version: Version,
    need: Need,
}

impl Revision {
    pub const fn new(number: i32, release: &str, need: Need) -> Self {
        let release = Release::named(release);
        let version = Version { number, release };
        Self { version, need }
    }
}

impl Graph {
    /// The lowest version of an operator that has all that it uses.
    pub fn version(&self, node: Node) -> Version {
        let (op, x) = (self.op(node), Instance { graph: self, node });
        let stated = match op {
            Op::Opaque(opaque) => Some(opaque.version),
            _ => op.get::<super::Custom>().map(|custom| custom.version),
        };
        let revisions = op.spec().versions.iter();
        let needed = revisions.filter(|revision| match stated {
            Some(stated) => revision.version.number <= stated,
            None => revision.need.holds(x),
        });
        // A later version may have come out before an earlier one.
        let (number, release) = needed.fold((1, Release::default()), |(number, release), next| {
            let next = next.version;
            (next.number.max(number), next.release.max(release))
        });
        let number = stated.unwrap_or(number);
        Version { number, release }
    }
}

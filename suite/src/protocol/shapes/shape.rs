//! The vocabulary that the table is written in.

use super::Constraint;
use crate::protocol::{Revision, Revisions};

/// What a JSON value must look like, and which rules say so.
///
/// A shape without a rule falls under that of the nearest enclosing shape.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The type of the value.
    pub kind: Kind,
    /// Further demands on a value of the right type.
    pub checks: &'static [Check],
    /// The demand on each key of an object.
    pub(super) keys: Option<&'static Check>,
    /// Governs the value and what it holds.
    pub(super) rule: Option<&'static str>,
    /// Governs what the value holds, in place of `rule`.
    pub(super) inner_rule: Option<&'static str>,
}

/// The type of a JSON value.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Any value.
    Any,
    /// `true` or `false`.
    Boolean,
    /// Any number.
    Number,
    /// A number or null.
    NumberOrNull,
    /// A number with no fraction, however it is written.
    Integer,
    /// A string.
    String,
    /// A string or an integer, as request ids and progress tokens are.
    Id,
    /// A JSON Schema: an object or a boolean.
    Schema,
    /// One of these strings.
    Choice(&'static [&'static str]),
    /// An array of one shape.
    Array(&'static Shape),
    /// A value of this shape, or an array of them.
    OneOrMany(&'static Shape),
    /// An object with any keys, and values of one shape.
    Map(&'static Shape),
    /// An object with these groups of members, and any others. [`Shape::members`] lists those of one revision.
    Object(&'static [&'static [Member]]),
    /// An object whose shape the value of one member selects.
    Tagged(&'static Union),
    /// An object with the shape of the first variant whose name is one of its keys.
    Either(&'static [Member]),
}

/// A member of an object, or a variant of a union.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// The member's key, or what selects the variant.
    pub name: &'static str,
    /// The shape of the member's value, or of the whole variant.
    pub shape: Shape,
    /// The revisions that define it.
    pub revisions: Revisions,
    /// Whether it must be present.
    pub required: bool,
    /// Governs its presence, in place of the rule of the enclosing object.
    pub(super) presence_rule: Option<&'static str>,
}

/// Objects told apart by the value of one member.
#[derive(Clone, Copy, Debug)]
pub struct Union {
    /// The key of that member.
    pub tag: &'static str,
    /// The variants, each named by the tag's value.
    pub variants: &'static [Member],
    /// Whether an object without the tag is the first variant.
    pub tag_optional: bool,
    /// Governs the use of a variant that only a later revision defines.
    pub(super) too_new_rule: Option<&'static str>,
}

/// A constraint, with the revisions and the rule that impose it.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    /// What is demanded.
    pub constraint: Constraint,
    /// The revisions that demand it.
    pub revisions: Revisions,
    pub(super) rule: Option<&'static str>,
}

impl Shape {
    pub(super) const fn of(kind: Kind) -> Self {
        Self { kind, checks: &[], keys: None, rule: None, inner_rule: None }
    }

    pub(super) const fn rule(self, rule: &'static str) -> Self {
        Self { rule: Some(rule), ..self }
    }

    pub(super) const fn inside(self, rule: &'static str) -> Self {
        Self { inner_rule: Some(rule), ..self }
    }

    pub(super) const fn with(self, checks: &'static [Check]) -> Self {
        Self { checks, ..self }
    }

    pub(super) const fn keys(self, check: &'static Check) -> Self {
        Self { keys: Some(check), ..self }
    }

    /// The members that `revision` defines, if this is a [`Kind::Object`].
    pub fn members(&self, revision: Revision) -> impl Iterator<Item = &'static Member> + use<> {
        let groups = if let Kind::Object(groups) = self.kind { groups } else { &[] };
        groups.iter().copied().flatten().filter(move |member| member.revisions.contains(revision))
    }

    /// The variants that `revision` defines, if this is a [`Kind::Tagged`] or a [`Kind::Either`].
    pub fn variants(&self, revision: Revision) -> impl Iterator<Item = &'static Member> + use<> {
        let variants = match self.kind {
            Kind::Tagged(union) => union.variants,
            Kind::Either(variants) => variants,
            _ => &[],
        };
        variants.iter().filter(move |variant| variant.revisions.contains(revision))
    }
}

impl Member {
    pub(super) const fn during(self, revisions: Revisions) -> Self {
        Self { revisions, ..self }
    }

    pub(super) const fn demanded_by(self, rule: &'static str) -> Self {
        Self { presence_rule: Some(rule), ..self }
    }
}

impl Check {
    pub(super) const fn during(self, revisions: Revisions) -> Self {
        Self { revisions, ..self }
    }

    pub(super) const fn rule(self, rule: &'static str) -> Self {
        Self { rule: Some(rule), ..self }
    }
}

pub(super) const ANY: Shape = Shape::of(Kind::Any);
pub(super) const BOOLEAN: Shape = Shape::of(Kind::Boolean);
pub(super) const NUMBER: Shape = Shape::of(Kind::Number);
pub(super) const STRING: Shape = Shape::of(Kind::String);
pub(super) const STRINGS: Shape = array(&STRING);
pub(super) const ID: Shape = Shape::of(Kind::Id);
pub(super) const OBJECT: Shape = object(&[]);

pub(super) const fn choice(values: &'static [&'static str]) -> Shape {
    Shape::of(Kind::Choice(values))
}

pub(super) const fn array(item: &'static Shape) -> Shape {
    Shape::of(Kind::Array(item))
}

pub(super) const fn map(value: &'static Shape) -> Shape {
    Shape::of(Kind::Map(value))
}

pub(super) const fn object(groups: &'static [&'static [Member]]) -> Shape {
    Shape::of(Kind::Object(groups))
}

pub(super) const fn either(variants: &'static [Member]) -> Shape {
    Shape::of(Kind::Either(variants))
}

pub(super) const fn tagged(union: &'static Union) -> Shape {
    Shape::of(Kind::Tagged(union))
}

pub(super) const fn by(tag: &'static str, variants: &'static [Member]) -> Union {
    Union { tag, variants, tag_optional: false, too_new_rule: None }
}

pub(super) const fn optional(name: &'static str, shape: Shape) -> Member {
    Member { name, shape, revisions: Revisions::ALL, required: false, presence_rule: None }
}

pub(super) const fn required(name: &'static str, shape: Shape) -> Member {
    Member { required: true, ..optional(name, shape) }
}

pub(super) const fn variant(name: &'static str, shape: Shape) -> Member {
    optional(name, shape)
}

pub(super) const fn check(constraint: Constraint) -> Check {
    Check { constraint, revisions: Revisions::ALL, rule: None }
}

//! Fills serde types from a [`Node`]. Every error points at its value, and unknown or repeated keys are errors.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{Node, Scalar, scalar, spaces};
use crate::diagnostic::InputError;
use crate::scenario::Late;

/// The newtype name by which a field of type [`Node`] asks for the tree itself.
const RAW: &str = "$kubematrix::Node";
/// The newtype name by which a field asks for the tree if a variable in it has no value yet, and else for its value.
const UNLESS_LATER: &str = "$kubematrix::Late";

thread_local! {
    /// serde's visitors take only serde's own data model, so the node is handed over beside the call.
    static HANDED_OVER: Cell<Option<Node>> = const { Cell::new(None) };
}

impl Node {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        self.read_beside(&[])
    }

    /// Reads a struct from a map that also holds `others`, which are someone else's keys.
    pub(crate) fn read_beside<T: DeserializeOwned>(&self, others: &[&str]) -> Result<T, InputError> {
        T::deserialize(Reader { node: self, others }).map_err(|error| {
            let error = error.or_at(&self.span);
            let is_in_value = error.span.as_ref().is_some_and(|span| spaces::false_space_in(span.text()).is_some());
            if is_in_value { spaces::explain(error) } else { error }
        })
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(RAW, de::IgnoredAny)?;
        HANDED_OVER.take().ok_or_else(|| de::Error::custom("a node can be read only from a node"))
    }
}

/// A `T`, or the node that it has to be read from once its variables have values.
pub(crate) fn read_unless_later<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<Late<T>, D::Error> {
    struct Either<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
        type Value = Late<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a value")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
            Ok(Late::Known(Arc::new(T::deserialize(from)?)))
        }

        fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
            HANDED_OVER.take().map(Late::Later).ok_or_else(|| E::custom("a node can be read only from a node"))
        }
    }

    from.deserialize_newtype_struct(UNLESS_LATER, Either(PhantomData))
}

impl de::Error for InputError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn unknown_variant(found: &str, choices: &'static [&'static str]) -> Self {
        Self::new(format!("unknown value `{found}`")).suggest(found, choices)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("`{key}` is missing"))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    others: &'a [&'a str],
}

impl<'a> Reader<'a> {
    fn expected(self, what: &str) -> InputError {
        if self.node.is_later() {
            return self.node.too_early();
        }
        self.node.span.error(format!("expected {what}, found {}", self.node.described()))
    }

    fn text(self) -> Result<&'a str, InputError> {
        self.node.text().filter(|_| !self.node.is(Scalar::Null)).ok_or_else(|| self.expected("text"))
    }

    fn child<'de, S: DeserializeSeed<'de>>(seed: S, node: &Node) -> Result<S::Value, InputError> {
        seed.deserialize(Reader { node, others: &[] }).map_err(|error| error.or_at(&node.span))
    }

    fn entries<'de, V: Visitor<'de>>(self, known: Option<&[&str]>, visitor: V) -> Result<V::Value, InputError> {
        if !self.node.is_map() {
            return Err(self.expected("a map"));
        }
        let mut seen = HashSet::new();
        let mut entries = Vec::new();
        for (name, key, value) in self.node.entries() {
            if key.is_later() {
                return Err(key.too_early());
            } else if !seen.insert(name) {
                return Err(key.span.error(format!("`{name}` is given twice")));
            }
            match known {
                _ if self.others.contains(&name) => {}
                Some(known) if !known.contains(&name) => {
                    let error = key.span.error(format!("unknown key `{name}`"));
                    return Err(error.suggest(name, known.iter().chain(self.others)));
                }
                _ => entries.extend([key, value]),
            }
        }
        visitor.visit_map(Children(entries.into_iter()))
    }
}

macro_rules! read_integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
            match self.node.text().map(scalar::resolve) {
                Some(Scalar::Int(value)) if value >= 0 => visitor.visit_i64(value),
                _ => Err(self.expected("a whole number, 0 or more")),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = InputError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        self.node.to_json()?.deserialize_any(visitor).map_err(de::Error::custom)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        match self.node.text().map(scalar::resolve) {
            Some(Scalar::Bool(value)) => visitor.visit_bool(value),
            _ => Err(self.expected("true or false")),
        }
    }

    read_integers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        self.deserialize_str(visitor)
    }

    /// A key without a value is not the same as no key: `error:` alone must not turn a check off.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, InputError> {
        let hand_over = name == RAW || (name == UNLESS_LATER && self.node.has_later());
        if !hand_over {
            return visitor.visit_newtype_struct(self);
        }
        HANDED_OVER.set(Some(self.node.clone()));
        visitor.visit_unit()
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        visitor.visit_seq(Children(self.node.items().iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        self.entries(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, keys: &[&str], visitor: V) -> Result<V::Value, InputError> {
        self.entries(Some(keys), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, InputError> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any
    }
}

/// The items of a list, or the keys and values of a map in turn.
struct Children<I>(I);

impl<'de, 'a, I: Iterator<Item = &'a Node>> de::SeqAccess<'de> for Children<I> {
    type Error = InputError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, InputError> {
        self.0.next().map(|node| Reader::child(seed, node)).transpose()
    }
}

impl<'de, 'a, I: Iterator<Item = &'a Node>> de::MapAccess<'de> for Children<I> {
    type Error = InputError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, InputError> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, InputError> {
        Reader::child(seed, self.0.next().expect("a value follows each key"))
    }
}

/// The keys of a struct that derives `Deserialize`.
pub(crate) fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut keys: &[&str] = &[];
    let _ = T::deserialize(KeyProbe(&mut keys));
    keys
}

struct KeyProbe<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for KeyProbe<'_> {
    type Error = InputError;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, InputError> {
        Err(InputError::new(""))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, InputError> {
        *self.0 = keys;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

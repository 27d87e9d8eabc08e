//! A block's content into values. Fields that are missing get their defaults; extra ones are skipped.

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

use super::{ABSENT, CLOSE, LISTS_MAX, NUMBER, OPEN, TEXT, Unfit, take_varint};

/// The content of one block, and how far it has been read.
#[derive(Default)]
pub struct Decoder {
    content: Vec<u8>,
    position: usize,
    previous: Vec<u64>,
}

impl Decoder {
    /// Goes back to the start, and lends the content so that it can be replaced.
    pub fn restart(&mut self) -> &mut Vec<u8> {
        self.position = 0;
        self.previous.clear();
        &mut self.content
    }

    pub fn is_done(&self) -> bool {
        self.position == self.content.len()
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, Unfit> {
        let mut rest = &self.content[self.position..];
        let shape = take_sized(&mut rest)?;
        let mut parts = Parts { shape, rest, previous: &mut self.previous, numbers: 0, lists: 0 };
        let value = T::deserialize(&mut parts);
        self.position = self.content.len() - parts.rest.len();
        value
    }
}

#[inline]
fn take_sized<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Unfit> {
    let size = usize::try_from(take_varint(bytes)?).map_err(|_| Unfit)?;
    bytes.split_off(..size).ok_or(Unfit)
}

struct Parts<'a> {
    shape: &'a [u8],
    /// The numbers, and the values after this one.
    rest: &'a [u8],
    previous: &'a mut Vec<u64>,
    numbers: usize,
    lists: usize,
}

impl<'a> Parts<'a> {
    #[inline]
    fn is_at(&self, tag: u8) -> bool {
        self.shape.first() == Some(&tag)
    }

    #[inline]
    fn expect(&mut self, tag: u8) -> Result<(), Unfit> {
        if self.shape.split_off_first() == Some(&tag) { Ok(()) } else { Err(Unfit) }
    }

    #[inline]
    fn number(&mut self) -> Result<u64, Unfit> {
        self.expect(NUMBER)?;
        let change = take_varint(&mut self.rest)?;
        if self.numbers == self.previous.len() {
            self.previous.push(0);
        }
        let number = &mut self.previous[self.numbers];
        *number = number.wrapping_add(change >> 1 ^ (change & 1).wrapping_neg());
        self.numbers += 1;
        Ok(*number)
    }

    #[inline]
    fn text(&mut self) -> Result<&'a str, Unfit> {
        self.expect(TEXT)?;
        str::from_utf8(take_sized(&mut self.shape)?).map_err(|_| Unfit)
    }

    #[inline]
    fn list<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Unfit>) -> Result<T, Unfit> {
        self.expect(OPEN)?;
        self.lists += 1;
        if self.lists > LISTS_MAX {
            return Err(Unfit);
        }
        let value = read(self)?;
        if !self.is_at(CLOSE) {
            self.skip_unknown_fields()?;
        }
        self.expect(CLOSE)?;
        Ok(value)
    }

    #[cold]
    fn skip_unknown_fields(&mut self) -> Result<(), Unfit> {
        let mut depth = 0_usize;
        loop {
            match *self.shape.first().ok_or(Unfit)? {
                CLOSE if depth == 0 => return Ok(()),
                CLOSE => self.expect(CLOSE).map(|()| depth -= 1)?,
                OPEN => self.expect(OPEN).map(|()| depth += 1)?,
                NUMBER => self.number().map(drop)?,
                TEXT => self.text().map(drop)?,
                _ => self.expect(ABSENT)?,
            }
        }
    }
}

type Name = &'static str;

macro_rules! methods {
    ($($($name:ident($($type:ty),*))|+ = |$parts:pat_param, $visitor:pat_param| $body:expr;)*) => {$($(
        #[inline]
        fn $name<V: Visitor<'de>>(self, $(_: $type,)* $visitor: V) -> Result<V::Value, Unfit> {
            let $parts = self;
            $body
        }
    )+)*};
}

impl<'de> de::Deserializer<'de> for &mut Parts<'_> {
    type Error = Unfit;

    methods! {
        deserialize_bool() = |parts, visitor| visitor.visit_bool(parts.number()? != 0);
        deserialize_u8() | deserialize_u16() | deserialize_u32() | deserialize_u64()
            = |parts, visitor| visitor.visit_u64(parts.number()?);
        deserialize_i8() | deserialize_i16() | deserialize_i32() | deserialize_i64()
            = |parts, visitor| visitor.visit_i64(parts.number()? as i64);
        deserialize_f32() | deserialize_f64()
            = |parts, visitor| visitor.visit_f64(f64::from_bits(parts.number()?));
        deserialize_str() | deserialize_string() = |parts, visitor| visitor.visit_str(parts.text()?);
        deserialize_enum(Name, &'static [Name])
            = |parts, visitor| visitor.visit_enum(StrDeserializer::new(parts.text()?));
        deserialize_newtype_struct(Name) = |parts, visitor| visitor.visit_newtype_struct(parts);
        deserialize_seq() | deserialize_tuple(usize) | deserialize_tuple_struct(Name, usize)
            | deserialize_struct(Name, &'static [Name])
            = |parts, visitor| parts.list(|parts| visitor.visit_seq(parts));
        deserialize_map() = |parts, visitor| parts.list(|parts| visitor.visit_map(parts));
        deserialize_option() = |parts, visitor| if parts.is_at(ABSENT) {
            parts.expect(ABSENT).and_then(|()| visitor.visit_none())
        } else {
            visitor.visit_some(parts)
        };
        deserialize_any() = |_, _| Err(Unfit);
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct identifier ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for Parts<'_> {
    type Error = Unfit;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Unfit> {
        if self.is_at(CLOSE) { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_> {
    type Error = Unfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Unfit> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Unfit> {
        seed.deserialize(self)
    }
}

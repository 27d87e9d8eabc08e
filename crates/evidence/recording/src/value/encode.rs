//! Values into a block's content.

use serde::Serialize;
use serde::ser::{self, Impossible};

use super::{ABSENT, CLOSE, LISTS_MAX, NUMBER, OPEN, TEXT, Unfit, put_varint};

/// The content of one block.
#[derive(Default)]
pub struct Encoder {
    content: Vec<u8>,
    previous: Vec<u64>,
}

impl Encoder {
    /// Adds a value, or changes nothing.
    pub fn put(&mut self, value: &impl Serialize) -> Result<(), Unfit> {
        let mut parts = Parts::default();
        value.serialize(&mut parts)?;
        put_varint(&mut self.content, parts.shape.len() as u64);
        self.content.extend(parts.shape);
        self.previous.resize(self.previous.len().max(parts.numbers.len()), 0);
        for (number, previous) in parts.numbers.into_iter().zip(&mut self.previous) {
            let change = number.wrapping_sub(*previous) as i64;
            put_varint(&mut self.content, (change << 1 ^ change >> 63) as u64);
            *previous = number;
        }
        Ok(())
    }

    pub fn content(&self) -> &[u8] {
        &self.content
    }
}

#[derive(Default)]
struct Parts {
    shape: Vec<u8>,
    numbers: Vec<u64>,
    lists: usize,
}

type Done = Result<(), Unfit>;
type Never = Impossible<(), Unfit>;
type Name = &'static str;

impl Parts {
    fn tag(&mut self, tag: u8) -> Done {
        self.shape.push(tag);
        Ok(())
    }

    fn open(&mut self) -> Result<&mut Self, Unfit> {
        self.lists += 1;
        self.shape.push(OPEN);
        if self.lists > LISTS_MAX { Err(Unfit) } else { Ok(self) }
    }
}

macro_rules! methods {
    ($($name:ident($($argument:tt: $type:ty),*) -> $result:ty = |$parts:pat_param| $body:expr;)*) => {$(
        fn $name(self, $($argument: $type),*) -> Result<$result, Unfit> {
            let $parts = self;
            $body
        }
    )*};
}

impl ser::Serializer for &mut Parts {
    type Ok = ();
    type Error = Unfit;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    methods! {
        serialize_bool(value: bool) -> () = |parts| parts.serialize_u64(value.into());
        serialize_u8(value: u8) -> () = |parts| parts.serialize_u64(value.into());
        serialize_u16(value: u16) -> () = |parts| parts.serialize_u64(value.into());
        serialize_u32(value: u32) -> () = |parts| parts.serialize_u64(value.into());
        serialize_i8(value: i8) -> () = |parts| parts.serialize_i64(value.into());
        serialize_i16(value: i16) -> () = |parts| parts.serialize_i64(value.into());
        serialize_i32(value: i32) -> () = |parts| parts.serialize_i64(value.into());
        serialize_i64(value: i64) -> () = |parts| parts.serialize_u64(value as u64);
        serialize_f32(value: f32) -> () = |parts| parts.serialize_f64(value.into());
        serialize_f64(value: f64) -> () = |parts| parts.serialize_u64(value.to_bits());
        serialize_none() -> () = |parts| parts.tag(ABSENT);
        serialize_unit_variant(_: Name, _: u32, name: Name) -> () = |parts| parts.serialize_str(name);
        serialize_seq(_: Option<usize>) -> Self = |parts| parts.open();
        serialize_tuple(_: usize) -> Self = |parts| parts.open();
        serialize_tuple_struct(_: Name, _: usize) -> Self = |parts| parts.open();
        serialize_map(_: Option<usize>) -> Self = |parts| parts.open();
        serialize_struct(_: Name, _: usize) -> Self = |parts| parts.open();
        serialize_char(_: char) -> () = |_| Err(Unfit);
        serialize_bytes(_: &[u8]) -> () = |_| Err(Unfit);
        serialize_unit() -> () = |_| Err(Unfit);
        serialize_unit_struct(_: Name) -> () = |_| Err(Unfit);
        serialize_tuple_variant(_: Name, _: u32, _: Name, _: usize) -> Never = |_| Err(Unfit);
        serialize_struct_variant(_: Name, _: u32, _: Name, _: usize) -> Never = |_| Err(Unfit);
    }

    fn serialize_u64(self, value: u64) -> Done {
        self.numbers.push(value);
        self.tag(NUMBER)
    }

    fn serialize_str(self, text: &str) -> Done {
        self.shape.push(TEXT);
        put_varint(&mut self.shape, text.len() as u64);
        self.shape.extend(text.as_bytes());
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized>(self, _: Name, _: u32, _: Name, _: &T) -> Done {
        Err(Unfit)
    }
}

macro_rules! lists {
    ($($kind:ident: $($name:ident($($key:ty)?)),*;)*) => {$(
        impl ser::$kind for &mut Parts {
            type Ok = ();
            type Error = Unfit;

            $(fn $name<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Done {
                value.serialize(&mut **self)
            })*

            fn end(self) -> Done {
                self.tag(CLOSE)
            }
        }
    )*};
}

lists! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(Name);
}

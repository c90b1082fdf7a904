//! Writing JSON, and failing at NaN or an infinity.

use std::fmt::Display;

use serde::ser::{self, Error, Serialize, Serializer};
use serde_json::value::RawValue;

use super::scan::path_after;

/// Appends `value` to `out`. An error names the field.
pub fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> serde_json::Result<()> {
    let start = out.len();
    serde_json::to_writer(&mut *out, &Finite(value)).map_err(|error| with_path(&out[start..], error))
}

/// `value` as JSON. An error names the field.
pub fn to_raw(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Box<RawValue>> {
    serde_json::value::to_raw_value(&Finite(value))
        .map_err(|error| write(&mut Vec::new(), value).err().unwrap_or(error))
}

fn with_path(written: &[u8], error: serde_json::Error) -> serde_json::Error {
    match path_after(written) {
        path if path.is_empty() => error,
        path => Error::custom(format_args!("{path}: {error}")),
    }
}

/// Wraps a value, a serializer or one of its compounds, and passes on all but the floats that JSON lacks.
struct Finite<T>(T);

impl<T: Serialize + ?Sized> Serialize for Finite<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Finite(serializer))
    }
}

type Name = &'static str;

macro_rules! pass_on {
    (floats: $($method:ident($type:ty))*) => {$(
        fn $method(self, value: $type) -> Result<S::Ok, S::Error> {
            if value.is_finite() { self.0.$method(value) } else { Err(not_finite(value.into())) }
        }
    )*};
    (scalars: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
    (wrappers: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($name: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &Finite(value))
        }
    )*};
    (compounds: $($method:ident($($name:ident: $type:ty),*) -> $compound:ident)*) => {$(
        type $compound = Finite<S::$compound>;

        fn $method(self, $($name: $type),*) -> Result<Self::$compound, S::Error> {
            self.0.$method($($name),*).map(Finite)
        }
    )*};
}

fn not_finite<E: Error>(value: f64) -> E {
    E::custom(format_args!("{value} cannot be sent as JSON"))
}

impl<S: Serializer> Serializer for Finite<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    pass_on!(floats: serialize_f32(f32) serialize_f64(f64));
    pass_on!(scalars:
        serialize_i8(value: i8) serialize_i16(value: i16) serialize_i32(value: i32) serialize_i64(value: i64)
        serialize_u8(value: u8) serialize_u16(value: u16) serialize_u32(value: u32) serialize_u64(value: u64)
        serialize_i128(value: i128) serialize_u128(value: u128)
        serialize_bool(value: bool) serialize_char(value: char) serialize_str(value: &str) serialize_bytes(value: &[u8])
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    );
    pass_on!(wrappers:
        serialize_some()
        serialize_newtype_struct(name: Name)
        serialize_newtype_variant(name: Name, index: u32, variant: Name)
    );
    pass_on!(compounds:
        serialize_seq(length: Option<usize>) -> SerializeSeq
        serialize_tuple(length: usize) -> SerializeTuple
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant
        serialize_map(length: Option<usize>) -> SerializeMap
        serialize_struct(name: Name, length: usize) -> SerializeStruct
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant
    );

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.collect_str(value)
    }
}

macro_rules! compounds {
    ($($compound:ident { $($method:ident($($key:ident)?))* })*) => {$(
        impl<C: ser::$compound> ser::$compound for Finite<C> {
            type Ok = C::Ok;
            type Error = C::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), C::Error> {
                self.0.$method($($key,)? &Finite(value))
            })*

            fn end(self) -> Result<C::Ok, C::Error> {
                self.0.end()
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}

//! Thrift's binary protocol as plain values, which spares us generated code for Storm's definitions.

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier,
    TMessageIdentifier, TMessageType, TOutputProtocol, TType,
};
use thrift::{ApplicationError, ApplicationErrorKind, ProtocolErrorKind, TConfiguration, new_protocol_error};

/// Storm's deepest struct has nine levels.
const DEPTH_MAX: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    I32(i32),
    /// Also a string.
    Binary(Vec<u8>),
    Struct(Struct),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
    /// Of a type that nothing here reads.
    Skipped,
}

/// Fields by their ids. One of the wrong type counts as absent, as it does in generated code.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Struct(pub Vec<(i16, Value)>);

impl Value {
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::Binary(bytes) = self { Some(bytes) } else { None }
    }

    pub fn number(&self) -> Option<i32> {
        if let Self::I32(number) = self { Some(*number) } else { None }
    }

    pub fn fields(&self) -> Option<&Struct> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I32(_) => TType::I32,
            Self::Binary(_) => TType::String,
            Self::Struct(_) | Self::Skipped => TType::Struct,
            Self::List(_) => TType::List,
            Self::Map(_) => TType::Map,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Binary(text.into())
    }
}

impl<const N: usize> From<[(i16, Value); N]> for Value {
    fn from(fields: [(i16, Value); N]) -> Self {
        Self::Struct(Struct(fields.into()))
    }
}

impl Struct {
    pub fn get(&self, id: i16) -> Option<&Value> {
        self.0.iter().rfind(|(known, _)| *known == id).map(|(_, value)| value)
    }

    pub fn text(&self, id: i16) -> Option<&str> {
        self.get(id)?.text()
    }

    pub fn number(&self, id: i16) -> Option<i32> {
        self.get(id)?.number()
    }

    /// An absent struct has no fields.
    pub fn fields(&self, id: i16) -> &Struct {
        static EMPTY: Struct = Struct(Vec::new());
        self.get(id).and_then(Value::fields).unwrap_or(&EMPTY)
    }

    pub fn list(&self, id: i16) -> &[Value] {
        if let Some(Value::List(items)) = self.get(id) { items } else { &[] }
    }

    pub fn map(&self, id: i16) -> &[(Value, Value)] {
        if let Some(Value::Map(entries)) = self.get(id) { entries } else { &[] }
    }
}

/// What a call gives: its value in field 0, or a declared exception in another.
pub type Outcome = Result<Struct, ApplicationError>;

/// A client's call.
pub struct Call {
    header: TMessageIdentifier,
}

impl Call {
    /// Also gives its arguments, unless they are damaged. Fails if there is no header, which leaves no way to answer.
    pub fn read(frame: &[u8]) -> thrift::Result<(Self, Result<Struct, ApplicationError>)> {
        let limits = TConfiguration::builder().max_string_size(Some(frame.len())).build()?;
        let mut input = TBinaryInputProtocol::with_config(frame, false, limits);
        let header = input.read_message_begin()?;
        let arguments = match header.message_type {
            TMessageType::Call => read_struct(&mut input, 0).map_err(|_| damaged("the arguments are damaged")),
            _ => Err(ApplicationError::new(ApplicationErrorKind::InvalidMessageType, "this is not a call")),
        };
        Ok((Self { header }, arguments))
    }

    pub fn method(&self) -> &str {
        &self.header.name
    }

    /// The reply's frame.
    pub fn reply(&self, result: Outcome) -> thrift::Result<Vec<u8>> {
        let mut frame = Vec::new();
        let output = &mut TBinaryOutputProtocol::new(&mut frame, true);
        let message_type = if result.is_ok() { TMessageType::Reply } else { TMessageType::Exception };
        output.write_message_begin(&TMessageIdentifier { message_type, ..self.header.clone() })?;
        match result {
            Ok(fields) => write(output, &Value::Struct(fields)),
            Err(error) => thrift::Error::write_application_error_to_out_protocol(&error, output),
        }?;
        Ok(frame)
    }
}

pub fn damaged(message: &str) -> ApplicationError {
    ApplicationError::new(ApplicationErrorKind::ProtocolError, message)
}

fn read_struct(input: &mut impl TInputProtocol, depth: usize) -> thrift::Result<Struct> {
    let mut fields = Vec::new();
    loop {
        let field = input.read_field_begin()?;
        let Some(id) = field.id.filter(|_| field.field_type != TType::Stop) else { return Ok(Struct(fields)) };
        fields.push((id, read(input, field.field_type, depth + 1)?));
    }
}

/// Every value takes at least a byte of the frame, and none is allocated ahead, so the frame bounds time and memory.
fn read(input: &mut impl TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Value> {
    if depth > DEPTH_MAX {
        return Err(new_protocol_error(ProtocolErrorKind::DepthLimit, "nested too deeply"));
    }
    Ok(match kind {
        TType::Bool => Value::Bool(input.read_bool()?),
        TType::I32 => Value::I32(input.read_i32()?),
        TType::String => Value::Binary(input.read_bytes()?),
        TType::Struct => Value::Struct(read_struct(input, depth)?),
        TType::List | TType::Set => {
            let list = input.read_list_begin()?;
            Value::List((0..list.size).map(|_| read(input, list.element_type, depth + 1)).collect::<Result<_, _>>()?)
        }
        TType::Map => {
            let map = input.read_map_begin()?;
            let [key, value] = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::Stop));
            let entry = |_| Ok((read(input, key, depth + 1)?, read(input, value, depth + 1)?));
            Value::Map((0..map.size).map(entry).collect::<thrift::Result<_>>()?)
        }
        TType::Stop | TType::Void => return Err(new_protocol_error(ProtocolErrorKind::InvalidData, "no type")),
        _ => input.skip(kind).map(|()| Value::Skipped)?,
    })
}

fn write(output: &mut impl TOutputProtocol, value: &Value) -> thrift::Result<()> {
    // Every list in Storm's replies is of structs.
    let kind_of = |first: Option<&Value>| first.map_or(TType::Struct, Value::kind);
    match value {
        Value::Bool(value) => output.write_bool(*value),
        Value::I32(value) => output.write_i32(*value),
        Value::Binary(bytes) => output.write_bytes(bytes),
        Value::Struct(Struct(fields)) => {
            for (id, value) in fields {
                output.write_field_begin(&TFieldIdentifier::new("", value.kind(), *id))?;
                write(output, value)?;
            }
            output.write_field_stop()
        }
        Value::List(items) => {
            output.write_list_begin(&TListIdentifier::new(kind_of(items.first()), items.len() as i32))?;
            items.iter().try_for_each(|item| write(output, item))
        }
        Value::Map(entries) => {
            let (key, value) = entries.first().map(|(key, value)| (key, value)).unzip();
            output.write_map_begin(&TMapIdentifier::new(kind_of(key), kind_of(value), entries.len() as i32))?;
            entries.iter().try_for_each(|(key, value)| write(output, key).and_then(|()| write(output, value)))
        }
        Value::Skipped => output.write_field_stop(),
    }
}

//! What a file says about its contents.

/// NetCDF's own limit.
pub(super) const MOST_NAME_BYTES: usize = 256;
/// Of one variable, as in HDF5.
pub(super) const MOST_DIMENSIONS: usize = 32;
pub(super) const MOST_VARIABLES: usize = 1 << 14;

type Decode = fn(&[u8], &mut Vec<f64>);

/// The type in which values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the numbers are named as Rust's are")]
pub enum Kind {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    /// Characters, or NetCDF-4's strings.
    Text,
}

use Kind::*;

impl Kind {
    /// In the order of the codes that classic files have for them, which start at 1.
    pub(super) const BY_CODE: [Self; 11] = [I8, Text, I16, I32, F32, F64, U8, U16, U32, I64, U64];

    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    /// What stands where nothing was written, unless a variable has a `_FillValue`.
    pub fn default_fill(self) -> f64 {
        match self {
            I8 => -127.0,
            U8 => 255.0,
            I16 => -32_767.0,
            U16 => 65_535.0,
            I32 => -2_147_483_647.0,
            U32 => u32::MAX.into(),
            I64 => (i64::MIN + 2) as f64,
            U64 => (u64::MAX - 1) as f64,
            F32 | F64 => 9.969_209_968_386_869e36,
            Text => 0.0,
        }
    }

    pub(super) fn code(self) -> u32 {
        let earlier = Self::BY_CODE.iter().take_while(|&&kind| kind != self);
        1 + earlier.count() as u32
    }

    /// The type that it is written as, since the first classic formats have only six.
    pub(super) fn written_as(self) -> Self {
        match self {
            U8 => I16,
            U16 => I32,
            U32 | I64 | U64 => F64,
            _ => self,
        }
    }

    /// Appends a value of a type that is [written](Self::written_as).
    pub(super) fn encode(self, value: f64, out: &mut Vec<u8>) {
        match self {
            I8 => out.push(value as i8 as u8),
            Text => out.push(value as u8),
            I16 => out.extend_from_slice(&(value as i16).to_be_bytes()),
            I32 => out.extend_from_slice(&(value as i32).to_be_bytes()),
            F32 => out.extend_from_slice(&(value as f32).to_be_bytes()),
            _ => out.extend_from_slice(&value.to_be_bytes()),
        }
    }

    pub(super) fn bytes(self) -> u64 {
        self.decoder().0 as u64
    }

    /// The bytes of one value in a classic file, and how to append values.
    pub(super) fn decoder(self) -> (usize, Decode) {
        macro_rules! of {
            ($number:ty) => {
                (size_of::<$number>(), |bytes, out| {
                    let words = bytes.as_chunks().0.iter();
                    out.extend(words.map(|&word| <$number>::from_be_bytes(word) as f64));
                })
            };
        }
        match self {
            I8 => of!(i8),
            U8 | Text => of!(u8),
            I16 => of!(i16),
            U16 => of!(u16),
            I32 => of!(i32),
            U32 => of!(u32),
            I64 => of!(i64),
            U64 => of!(u64),
            F32 => of!(f32),
            F64 => of!(f64),
        }
    }
}

/// A named axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// Variables that share the name share the axis.
    pub name: String,
    /// Its present length.
    pub length: usize,
    /// Whether it can grow.
    pub is_unlimited: bool,
}

impl Dimension {
    /// One of fixed length.
    pub fn new(name: impl Into<String>, length: usize) -> Self {
        Self {
            name: name.into(),
            length,
            is_unlimited: false,
        }
    }

    /// The one along which a file's records lie.
    pub fn unlimited(name: impl Into<String>, length: usize) -> Self {
        Self {
            is_unlimited: true,
            ..Self::new(name, length)
        }
    }
}

/// An attribute's value.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Text. Several strings are joined by line ends.
    Text(String),
    /// Numbers, with the type in which they are stored.
    Numbers(Kind, Vec<f64>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<f32> for Value {
    fn from(number: f32) -> Self {
        Self::Numbers(Kind::F32, vec![number.into()])
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Numbers(Kind::F64, vec![number])
    }
}

/// The attributes of a file or a variable, in their order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(pub(super) Vec<(String, Value)>);

impl Attributes {
    /// The one of this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(key, _)| *key == name).map(|pair| pair.1)
    }

    /// Its text without the padding around it, unless that leaves nothing.
    pub fn text(&self, name: &str) -> Option<&str> {
        let Value::Text(text) = self.get(name)? else {
            return None;
        };
        Some(text.trim_matches(|c: char| c == '\0' || c.is_whitespace())).filter(|t| !t.is_empty())
    }

    /// Its numbers, also one that is written as text. There are none if it is absent.
    pub fn numbers(&self, name: &str) -> Vec<f64> {
        match self.get(name) {
            Some(Value::Numbers(_, numbers)) => numbers.clone(),
            _ => Vec::from_iter(self.text(name).and_then(|text| text.parse().ok())),
        }
    }

    /// Its first number.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.numbers(name).first().copied()
    }

    /// Replaces an attribute, or adds it at the end.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        match self.0.iter_mut().find(|(key, _)| key == name) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((name.into(), value.into())),
        }
    }

    /// Keeps those whose names pass the test.
    pub fn retain(&mut self, mut is_kept: impl FnMut(&str) -> bool) {
        self.0.retain(|(name, _)| is_kept(name));
    }

    /// The names and values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

/// A named array.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// Its name in the file.
    pub name: String,
    /// How it is stored.
    pub kind: Kind,
    /// Its axes. The last varies fastest.
    pub dimensions: Vec<Dimension>,
    /// Its units, packing and so on.
    pub attributes: Attributes,
}

impl Variable {
    /// One without attributes.
    pub fn new(name: &str, kind: Kind, dimensions: impl IntoIterator<Item = Dimension>) -> Self {
        Self {
            name: name.into(),
            kind,
            dimensions: dimensions.into_iter().collect(),
            attributes: Attributes::default(),
        }
    }

    /// Sets an attribute.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.attributes.set(name, value);
        self
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.dimensions.iter().map(|axis| axis.length).collect()
    }

    /// The position of the axis with this name.
    pub fn axis(&self, name: &str) -> Option<usize> {
        self.dimensions.iter().position(|axis| axis.name == name)
    }
}

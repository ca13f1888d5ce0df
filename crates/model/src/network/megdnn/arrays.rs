//! The NumPy arrays that a pickle's calls would have made.

use super::super::ModelError;
use super::pickle::{Global, Id, Object, Pickle, little_endian};

/// With one or two axes, none of them empty.
pub(super) struct Array {
    pub shape: Vec<usize>,
    /// The first axis varies fastest.
    pub values: Vec<f32>,
}

impl Pickle<'_> {
    pub fn field(&self, name: &str) -> Result<Id, ModelError> {
        let Object::Dictionary(items) = &self.objects[self.root] else {
            return Err(ModelError::new("the pickle does not hold a dictionary"));
        };
        let is_named = |pair: &&[Id]| self.string(pair[0]) == Some(name.as_bytes());
        let value = items.chunks(2).rfind(is_named).map(|pair| pair[1]);
        value.ok_or_else(|| ModelError::new(format_args!("the pickle has no {name:?}")))
    }

    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        match &self.objects[id] {
            Object::Sequence(items) => Some(items),
            _ => None,
        }
    }

    pub fn array(&self, id: Id, name: &str) -> Result<Array, ModelError> {
        self.try_array(id).ok_or_else(|| {
            ModelError::new(format_args!(
                "{name:?} is not made of whole NumPy arrays of real numbers, with one or two axes"
            ))
        })
    }

    fn string(&self, id: Id) -> Option<&[u8]> {
        match &self.objects[id] {
            Object::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The function, the arguments and the state.
    fn call(&self, id: Id) -> Option<(Global, &[Id], &[Id])> {
        let Object::Call {
            function,
            arguments,
            state,
        } = self.objects[id]
        else {
            return None;
        };
        let Object::Global(function) = self.objects[function] else {
            return None;
        };
        let state = state.map_or(Some(&[][..]), |state| self.sequence(state))?;
        Some((function, self.sequence(arguments)?, state))
    }

    fn bytes(&self, id: Id) -> Option<Vec<u8>> {
        match self.call(id) {
            Some((Global::Encode, &[text, codec], [])) if self.string(codec)? == b"latin1" => {
                let text = str::from_utf8(self.string(text)?).ok()?;
                text.chars().map(|code| code.try_into().ok()).collect()
            }
            _ => self.string(id).map(Vec::from),
        }
    }

    /// In the order in which they are stored.
    fn elements(&self, element_type: Id, data: Id) -> Option<Vec<f32>> {
        let (Global::ElementType, &[name, ..], &[_, order, ..]) = self.call(element_type)? else {
            return None;
        };
        let (size, value): (_, fn(u64) -> f32) = match self.string(name)? {
            b"f2" => (2, |bits| half::f16::from_bits(bits as u16).into()),
            b"f4" => (4, |bits| f32::from_bits(bits as u32)),
            b"f8" => (8, |bits| f64::from_bits(bits) as f32),
            b"i4" => (4, |bits| bits as i32 as f32),
            b"i8" => (8, |bits| bits as i64 as f32),
            _ => return None,
        };
        let mut data = self.bytes(data).filter(|data| data.len() % size == 0)?;
        match self.string(order)? {
            b"<" => {}
            b">" => data.chunks_mut(size).for_each(<[u8]>::reverse),
            _ => return None,
        }
        Some(data.chunks(size).map(little_endian).map(value).collect())
    }

    fn try_array(&self, id: Id) -> Option<Array> {
        let (shape, by_columns, stored) = match self.call(id)? {
            (Global::Reconstruct, _, &[_, shape, element_type, by_columns, data]) => {
                let by_columns = self.objects[by_columns] == Object::Integer(1);
                (shape, by_columns, self.elements(element_type, data)?)
            }
            (Global::FromBuffer, &[data, element_type, shape, order], []) => {
                let by_columns = self.string(order)? == b"F";
                (shape, by_columns, self.elements(element_type, data)?)
            }
            _ => return None,
        };
        let length = |&id: &Id| match self.objects[id] {
            Object::Integer(length @ 1..) => usize::try_from(length).ok(),
            _ => None,
        };
        let shape: Vec<_> = (self.sequence(shape)?.iter().map(length)).collect::<Option<_>>()?;
        let (rows, columns) = match shape[..] {
            [rows] => (rows, 1),
            [rows, columns] => (rows, columns),
            _ => return None,
        };
        let value = |index: usize| match by_columns {
            true => stored[index],
            false => stored[index % rows * columns + index / rows],
        };
        (rows.checked_mul(columns)? == stored.len()).then(|| Array {
            values: (0..stored.len()).map(value).collect(),
            shape,
        })
    }
}

//! The few opcodes of Python's pickle format that a dictionary of NumPy arrays needs, read as data.
//!
//! Nothing is called: a call is only noted. Objects refer to each other by index, so a file that
//! nests deeply, repeats an object or holds a cycle costs no more than its length.

use std::collections::HashMap;

use super::super::ModelError;
use super::super::error::require;

/// A position among a [`Pickle`]'s objects.
pub(super) type Id = usize;

#[derive(Debug, PartialEq)]
pub(super) enum Object<'a> {
    None,
    Bool(bool),
    Integer(i64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// A tuple or a list.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dictionary(Vec<Id>),
    Global(Global),
    Call {
        function: Id,
        arguments: Id,
        state: Option<Id>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Global {
    Reconstruct,
    Array,
    ElementType,
}

pub(super) struct Pickle<'a> {
    pub objects: Vec<Object<'a>>,
    pub root: Id,
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    /// Heights of the stack.
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Pickle<'_>, ModelError> {
    let mut machine = Machine {
        rest: bytes,
        ..Machine::default()
    };
    require!(
        matches!(bytes, [0x80, 2..=5, ..]),
        "this is not a pickle of protocol 2 to 5"
    );
    loop {
        match machine.take(1)?[0] {
            b'.' => break,
            opcode => machine.step(opcode)?,
        }
    }
    require!(machine.rest.is_empty(), "more data follows the pickle");
    Ok(Pickle {
        root: machine.pop(1)?[0],
        objects: machine.objects,
    })
}

fn malformed() -> ModelError {
    ModelError::new("the pickle is malformed")
}

impl<'a> Machine<'a> {
    fn step(&mut self, opcode: u8) -> Result<(), ModelError> {
        let object = match opcode {
            b'N' => Object::None,
            0x88 | 0x89 => Object::Bool(opcode == 0x88),
            b'K' => Object::Integer(self.number(1)? as i64),
            b'M' => Object::Integer(self.number(2)? as i64),
            b'J' => Object::Integer((self.number(4)? as i32).into()),
            0x8c => Object::Text(self.counted(1)?),
            b'X' => Object::Text(self.counted(4)?),
            b'C' => Object::Bytes(self.counted(1)?),
            b'B' => Object::Bytes(self.counted(4)?),
            b')' | b']' => Object::Sequence(Vec::new()),
            0x85..=0x87 => Object::Sequence(self.pop(usize::from(opcode - 0x84))?),
            b't' => Object::Sequence(self.pop_to_mark()?),
            b'}' => Object::Dictionary(Vec::new()),
            b'c' => global(self.line()?, self.line()?)?,
            0x93 => {
                let names = self.pop(2)?;
                match (&self.objects[names[0]], &self.objects[names[1]]) {
                    (Object::Text(module), Object::Text(name)) => global(module, name)?,
                    _ => return Err(malformed()),
                }
            }
            b'R' => {
                let parts = self.pop(2)?;
                Object::Call {
                    function: parts[0],
                    arguments: parts[1],
                    state: None,
                }
            }
            _ => return self.rearrange(opcode),
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Ok(())
    }

    /// The opcodes that make no new object.
    fn rearrange(&mut self, opcode: u8) -> Result<(), ModelError> {
        let index_bytes = if matches!(opcode, b'q' | b'h') { 1 } else { 4 };
        match opcode {
            // The protocol's number, and a frame's length.
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            b'(' => self.marks.push(self.stack.len()),
            b'q' | b'r' | 0x94 => {
                let index = match opcode {
                    0x94 => self.memo.len(),
                    _ => self.number(index_bytes)?,
                };
                self.memo.insert(index, self.top()?);
            }
            b'h' | b'j' => {
                let index = self.number(index_bytes)?;
                (self.stack).push(*self.memo.get(&index).ok_or_else(malformed)?);
            }
            b'a' | b'e' | b's' | b'u' | b'b' => {
                let new = match opcode {
                    b'a' | b'b' => self.pop(1)?,
                    b's' => self.pop(2)?,
                    _ => self.pop_to_mark()?,
                };
                let top = self.top()?;
                match (opcode, &mut self.objects[top]) {
                    (b'a' | b'e', Object::Sequence(items)) => items.extend(new),
                    (b's' | b'u', Object::Dictionary(items)) if new.len() % 2 == 0 => {
                        items.extend(new);
                    }
                    (b'b', Object::Call { state, .. }) => *state = Some(new[0]),
                    _ => return Err(malformed()),
                }
            }
            _ => {
                let refusal =
                    format!("the pickle has opcode {opcode:#04x}, which weights never need");
                return Err(ModelError::new(refusal));
            }
        }
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], ModelError> {
        require!(count <= self.rest.len(), "the pickle ends early");
        let taken;
        (taken, self.rest) = self.rest.split_at(count);
        Ok(taken)
    }

    /// Little-endian, of up to four bytes.
    fn number(&mut self, bytes: usize) -> Result<usize, ModelError> {
        let bytes = self.take(bytes)?.iter();
        Ok(bytes.rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn counted(&mut self, count_bytes: usize) -> Result<&'a [u8], ModelError> {
        let count = self.number(count_bytes)?;
        self.take(count)
    }

    fn line(&mut self) -> Result<&'a [u8], ModelError> {
        let length = self.rest.iter().take_while(|&&byte| byte != b'\n').count();
        Ok(&self.take(length + 1)?[..length])
    }

    fn top(&self) -> Result<Id, ModelError> {
        self.stack.last().copied().ok_or_else(malformed)
    }

    fn pop(&mut self, count: usize) -> Result<Vec<Id>, ModelError> {
        let start = self.stack.len().checked_sub(count).ok_or_else(malformed)?;
        Ok(self.stack.split_off(start))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>, ModelError> {
        let count = (self.marks.pop()).and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop(count.ok_or_else(malformed)?)
    }
}

fn global<'a>(module: &[u8], name: &[u8]) -> Result<Object<'a>, ModelError> {
    Ok(Object::Global(match (module, name) {
        // NumPy 2 renamed the module.
        (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"_reconstruct") => {
            Global::Reconstruct
        }
        (b"numpy", b"ndarray") => Global::Array,
        (b"numpy", b"dtype") => Global::ElementType,
        _ => {
            let full = [module, b".", name].concat();
            let shown = String::from_utf8_lossy(&full[..full.len().min(60)]);
            let refusal = format!("the pickle names {shown:?}, and only NumPy arrays are allowed");
            return Err(ModelError::new(refusal));
        }
    }))
}

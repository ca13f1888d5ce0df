//! The few opcodes of Python's pickle format that a dictionary of NumPy arrays needs, read as data.
//!
//! Nothing is called: a call is only noted. Objects refer to each other by index, so a file that
//! nests deeply, repeats an object or holds a cycle costs no more than its length.

use std::borrow::Cow;
use std::collections::HashMap;

use super::super::ModelError;
use super::super::error::require;
use super::escapes;

/// A position among a [`Pickle`]'s objects.
pub(super) type Id = usize;

#[derive(Debug, PartialEq)]
pub(super) enum Object<'a> {
    /// `None`, a float, or an integer too large for a length.
    Unused,
    /// Or a truth value.
    Integer(i64),
    /// Bytes, or text in UTF-8. Python 2 has one type for both.
    String(Cow<'a, [u8]>),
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
    /// What makes an array in protocol 5.
    FromBuffer,
    Array,
    Scalar,
    ElementType,
    /// What makes bytes in protocols 0 to 2, from text in Latin-1.
    Encode,
    OrderedDictionary,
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
    // Protocols 0 and 1 have no header, so they are known by how a dictionary starts.
    let starts: [&[u8]; 3] = [b"(d", b"}", b"ccollections\n"];
    require!(
        matches!(bytes, [0x80, 2..=5, ..]) || starts.iter().any(|start| bytes.starts_with(start)),
        "this is not a pickle of protocol 0 to 5"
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
            b'N' => Object::Unused,
            b'F' => self.line().map(|_| Object::Unused)?,
            b'G' => self.take(8).map(|_| Object::Unused)?,
            0x88 | 0x89 => Object::Integer((opcode == 0x88).into()),
            b'I' | b'L' => decimal(self.line()?).map_or(Object::Unused, Object::Integer),
            0x8a => match self.counted(1)? {
                digits @ ([] | [.., 0..0x80]) if digits.len() <= 8 => {
                    Object::Integer(little_endian(digits) as i64)
                }
                _ => Object::Unused,
            },
            b'K' => Object::Integer(self.number(1)? as i64),
            b'M' => Object::Integer(self.number(2)? as i64),
            b'J' => Object::Integer((self.number(4)? as i32).into()),
            0x8c | b'C' | b'U' => Object::String(self.counted(1)?.into()),
            b'X' | b'B' | b'T' => Object::String(self.counted(4)?.into()),
            0x96 => Object::String(self.counted(8)?.into()),
            b'S' => Object::String(escapes::quoted(self.line()?).ok_or_else(malformed)?.into()),
            b'V' => Object::String(escapes::text(self.line()?).ok_or_else(malformed)?.into()),
            b')' | b']' => Object::Sequence(Vec::new()),
            0x85..=0x87 => Object::Sequence(self.pop(usize::from(opcode - 0x84))?),
            b't' | b'l' => Object::Sequence(self.pop_to_mark()?),
            b'}' => Object::Dictionary(Vec::new()),
            b'd' => {
                let items = self.pop_to_mark()?;
                require!(items.len() % 2 == 0, "{}", malformed());
                Object::Dictionary(items)
            }
            b'c' => global(self.line()?, self.line()?)?,
            0x93 => {
                let names = self.pop(2)?;
                match (&self.objects[names[0]], &self.objects[names[1]]) {
                    (Object::String(module), Object::String(name)) => global(module, name)?,
                    _ => return Err(malformed()),
                }
            }
            b'R' => {
                let parts = self.pop(2)?;
                match self.objects[parts[0]] {
                    Object::Global(Global::OrderedDictionary) => Object::Dictionary(Vec::new()),
                    _ => Object::Call {
                        function: parts[0],
                        arguments: parts[1],
                        state: None,
                    },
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
        match opcode {
            // The protocol's number, and a frame's length.
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            b'(' => self.marks.push(self.stack.len()),
            b'p' | b'q' | b'r' | 0x94 => {
                let index = self.memo_index(opcode)?;
                self.memo.insert(index, self.top()?);
            }
            b'g' | b'h' | b'j' => {
                let index = self.memo_index(opcode)?;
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

    fn memo_index(&mut self, opcode: u8) -> Result<usize, ModelError> {
        match opcode {
            b'p' | b'g' => decimal(self.line()?).ok_or_else(malformed),
            b'q' | b'h' => self.number(1),
            b'r' | b'j' => self.number(4),
            _ => Ok(self.memo.len()),
        }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], ModelError> {
        require!(count <= self.rest.len(), "the pickle ends early");
        let taken;
        (taken, self.rest) = self.rest.split_at(count);
        Ok(taken)
    }

    fn number(&mut self, bytes: usize) -> Result<usize, ModelError> {
        usize::try_from(little_endian(self.take(bytes)?)).map_err(|_| malformed())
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

/// Of up to eight bytes.
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    (bytes.iter()).rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn decimal<T: std::str::FromStr>(line: &[u8]) -> Option<T> {
    str::from_utf8(line)
        .ok()?
        .trim_end_matches('L')
        .parse()
        .ok()
}

fn global<'a>(module: &[u8], name: &[u8]) -> Result<Object<'a>, ModelError> {
    Ok(Object::Global(match (module, name) {
        // NumPy 2 renamed the module.
        (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"_reconstruct") => {
            Global::Reconstruct
        }
        (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"scalar") => Global::Scalar,
        (b"numpy.core.numeric" | b"numpy._core.numeric", b"_frombuffer") => Global::FromBuffer,
        (b"_codecs", b"encode") => Global::Encode,
        (b"collections", b"OrderedDict") => Global::OrderedDictionary,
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
